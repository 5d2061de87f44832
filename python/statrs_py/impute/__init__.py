"""Filling missing cells, with the interface of ``sklearn.impute``."""

from statrs_py.impute._knn import KNNImputer

__all__ = ["KNNImputer"]
