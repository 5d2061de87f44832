"""Exact nearest neighbours, with the interface of ``sklearn.neighbors``."""

from sklearn import neighbors as _peer

from statrs_py._base.peer_names import refer_to_peer
from statrs_py.neighbors._centroid import NearestCentroid
from statrs_py.neighbors._classification import KNeighborsClassifier, RadiusNeighborsClassifier
from statrs_py.neighbors._cross_validation import KNeighborsClassifierCV
from statrs_py.neighbors._density import KernelDensity
from statrs_py.neighbors._distance import NAMES as _NAMES
from statrs_py.neighbors._distance import SPARSE_NAMES as _SPARSE_NAMES
from statrs_py.neighbors._graph import (
    KNeighborsTransformer,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
    sort_graph_by_row_values,
)
from statrs_py.neighbors._outliers import LocalOutlierFactor
from statrs_py.neighbors._regression import KNeighborsRegressor, RadiusNeighborsRegressor
from statrs_py.neighbors._tree import BallTree, KDTree
from statrs_py.neighbors._unsupervised import NearestNeighbors

# The names that each path takes. An estimator takes all of "brute", whatever its `algorithm`.
VALID_METRICS = {
    "ball_tree": BallTree.valid_metrics,
    "kd_tree": KDTree.valid_metrics,
    "brute": sorted(_NAMES),
}
VALID_METRICS_SPARSE = {"ball_tree": [], "kd_tree": [], "brute": sorted(_SPARSE_NAMES)}

# imbalanced-learn's samplers choose what to do with an estimator by `isinstance`.
_peer.KNeighborsClassifier.register(KNeighborsClassifier)
_peer.NearestNeighbors.register(NearestNeighbors)

__all__ = [
    "VALID_METRICS",
    "VALID_METRICS_SPARSE",
    "BallTree",
    "KDTree",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "KernelDensity",
    "LocalOutlierFactor",
    "NearestCentroid",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
    "sort_graph_by_row_values",
]

refer_to_peer(__name__)
