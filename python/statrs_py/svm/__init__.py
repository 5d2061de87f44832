"""Support vector machines."""

from statrs_py._base.peer_names import refer_to_peer
from statrs_py.svm._bounds import l1_min_c
from statrs_py.svm._classifier import SVC, NuSVC
from statrs_py.svm._cross_validation import SVCCV
from statrs_py.svm._linear import LinearSVC
from statrs_py.svm._linear_regressor import LinearSVR
from statrs_py.svm._one_class import OneClassSVM
from statrs_py.svm._regressor import SVR, NuSVR

__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "l1_min_c",
]

refer_to_peer(__name__)
