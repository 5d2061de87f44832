"""What the models share: the estimator protocol, versioned state, saving and scoring."""
