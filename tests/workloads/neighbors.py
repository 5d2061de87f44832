from functools import partial

import numpy as np
from scipy import sparse

from statrs_py.impute import KNNImputer
from statrs_py.neighbors import KDTree, KNeighborsClassifier, LocalOutlierFactor, NearestNeighbors


def points(*shape):
    return np.random.default_rng(0).normal(size=shape)


def tree():
    X = points(30_000, 3)
    tree = KDTree(X)
    return [*tree.query(X[:2000] + 0.1, 5), *tree.query_radius(X[:200], 0.2)]


def brute_force():
    X = points(2000, 40)
    model = KNeighborsClassifier(weights="distance", algorithm="brute").fit(X, X[:, 0] > 0)
    return [*model.kneighbors(X[:300]), model.predict_proba(X[:100] + 1)]


def other_metrics():
    X = points(200, 36).clip(0.5) - 0.5
    return [
        NearestNeighbors(algorithm="brute", **metric).fit(rows).kneighbors(rows[:40])[0]
        for metric in ({"p": 1}, {"p": 1.5}, {"metric": "cosine"})
        for rows in (X, sparse.csr_array(X))
    ]


def with_gaps(*shape):
    X = points(*shape)
    return np.where(X[::-1] > 1, np.nan, X)


def missing_cells():
    X = with_gaps(500, 9)
    search = NearestNeighbors(metric="nan_euclidean").fit(X)
    return [KNNImputer(weights="distance").fit_transform(X), *search.kneighbors()]


def outliers():
    return [LocalOutlierFactor().fit(points(5000, 2)).negative_outlier_factor_]


def endless_imputation():
    X = with_gaps(200_000, 24)
    return partial(KNNImputer().fit(X).transform, X)


def endless(**parameters):
    def prepare():
        model = NearestNeighbors(**parameters).fit(points(200_000, 24).astype(np.float32))
        return model.kneighbors

    return prepare


REPEATABLE = {
    "tree": tree,
    "brute force": brute_force,
    "other metrics": other_metrics,
    "missing cells": missing_cells,
    "outliers": outliers,
}
ENDLESS = {
    "tree": endless(algorithm="kd_tree"),
    "screen": endless(algorithm="brute"),
    "scan": endless(algorithm="brute", p=1),
    "imputation": endless_imputation,
}
