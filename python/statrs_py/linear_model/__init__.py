"""Linear classifiers."""

from statrs_py.linear_model._logistic import LogisticRegression
from statrs_py.linear_model._perceptron import Perceptron

__all__ = ["LogisticRegression", "Perceptron"]
