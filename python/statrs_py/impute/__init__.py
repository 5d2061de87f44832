"""Filling missing cells, with the interface of ``sklearn.impute``."""

from statrs_py._base.peer_names import refer_to_peer
from statrs_py.impute._knn import KNNImputer

__all__ = ["KNNImputer"]

refer_to_peer(__name__)
