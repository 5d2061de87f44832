"""Support vector machines."""

from statrs_py.svm._classifier import SVC
from statrs_py.svm._cross_validation import SVCCV
from statrs_py.svm._linear import LinearSVC
from statrs_py.svm._one_class import OneClassSVM
from statrs_py.svm._regressor import SVR

__all__ = ["SVC", "SVCCV", "SVR", "LinearSVC", "OneClassSVM"]
