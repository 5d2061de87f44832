"""Linear classifiers."""

from statrs_py._base.peer_names import refer_to_peer
from statrs_py.linear_model._kernel_perceptron import KernelPerceptron
from statrs_py.linear_model._logistic import LogisticRegression
from statrs_py.linear_model._logistic_cv import LogisticRegressionCV
from statrs_py.linear_model._perceptron import Perceptron
from statrs_py.linear_model._sgd import SGDClassifier
from statrs_py.linear_model._summary import CoefficientSummary

__all__ = [
    "CoefficientSummary",
    "KernelPerceptron",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Perceptron",
    "SGDClassifier",
]

refer_to_peer(__name__)
