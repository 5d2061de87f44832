from functools import partial

import numpy as np

from statrs_py.neighbors import KernelDensity
from statrs_py.spatial import KDTree


def points(*shape):
    return np.random.default_rng(0).random(shape)


def periodic_box():
    X = points(6000, 3)
    tree = KDTree(X, boxsize=1)
    return [
        *tree.query(X[:500] + 0.3, 5),
        tree.query_pairs(0.05, output_type="ndarray"),
        tree.sparse_distance_matrix(tree, 0.05, 1.5, "ndarray"),
        tree.count_neighbors(tree, [0.02, 0.05, 0.1], weights=X[:, 0]),
    ]


def densities():
    X = points(1500, 2)
    settings = [{}, {"kernel": "cosine"}, {"metric": "haversine", "rtol": 1e-3}]
    return [KernelDensity(bandwidth=0.05, **s).fit(X).score_samples(X[:200]) for s in settings]


def endless_counts():
    tree = KDTree(points(400_000, 8))
    return partial(tree.count_neighbors, tree, np.linspace(0, 2, 50))


def endless_lists():
    return partial(KDTree(points(400_000, 24)).query_pairs, 0.5)


def endless_density():
    X = points(400_000, 8)
    return partial(KernelDensity().fit(X).score_samples, X)


REPEATABLE = {"periodic box": periodic_box, "densities": densities}
ENDLESS = {"counts": endless_counts, "lists": endless_lists, "density": endless_density}
