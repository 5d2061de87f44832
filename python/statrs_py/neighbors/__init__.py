"""Exact nearest neighbours, with the interface of ``sklearn.neighbors``."""

from statrs_py.neighbors._classification import KNeighborsClassifier, RadiusNeighborsClassifier
from statrs_py.neighbors._cross_validation import KNeighborsClassifierCV
from statrs_py.neighbors._regression import KNeighborsRegressor, RadiusNeighborsRegressor
from statrs_py.neighbors._tree import BallTree, KDTree
from statrs_py.neighbors._unsupervised import (
    NearestNeighbors,
    kneighbors_graph,
    radius_neighbors_graph,
)

__all__ = [
    "BallTree",
    "KDTree",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
