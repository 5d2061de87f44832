import numpy as np
import pytest

may_not_converge = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TABLE = [[0, 0], [0, 1], [1, 0], [1, 1]]

ORDER_MATTERS = {
    f"check_sample_weight_equivalence_on_{storage}_data": "the result depends on the row order"
    for storage in ("dense", "sparse")
}


def noisy(n_rows, n_cols, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_cols))
    scores = X @ rng.normal(size=(n_cols, n_classes)) + rng.normal(size=(n_rows, n_classes))
    return X, scores.argmax(axis=1)


def every_class_weighted(rng, y):
    """Weights of 0, 1 and 2 that leave no class without any."""
    weights = rng.integers(3, size=len(y))
    weights[np.unique(y, return_index=True)[1]] = 1
    return weights
