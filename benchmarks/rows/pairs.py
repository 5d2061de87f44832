"""Pairs in a box, from the points: building the tree is timed too, as vesin's cell list is."""

import importlib
import operator
from functools import partial

import numpy as np

from benchmarks.row import OURS, Row
from benchmarks.rows.neighbors import clustered

# SciPy's fastest settings. They change nothing for us.
TREE_OPTIONS = {"leafsize": 16, "balanced_tree": False, "compact_nodes": False}


def gas(n_points):
    return np.random.default_rng(0).random((n_points, 3))


def clumps(n_points):
    return clustered(n_points, 3, 0)[0] / 40 % 1


def radius_for(n_neighbors, n_points):
    """At which a point of a gas has that many neighbours."""
    return (n_neighbors / n_points / (4 / 3 * np.pi)) ** (1 / 3)


def on_a_tree(module, use, periodic, points):
    build = partial(importlib.import_module(module).KDTree, **TREE_OPTIONS)
    return lambda: use(build(points, boxsize=1 if periodic else None))


def tree_contenders(use, periodic):
    modules = {OURS: "statrs_py.spatial", "SciPy": "scipy.spatial"}
    return {name: partial(on_a_tree, module, use, periodic) for name, module in modules.items()}


def with_vesin(r, periodic, with_distances, points):
    from vesin import NeighborList

    # It keeps its buffers from one call to the next, and lends them out without a copy.
    search = NeighborList(cutoff=r, full_list=with_distances)
    quantities = "Pd" if with_distances else "P"
    return lambda: search.compute(points, np.eye(3), periodic, quantities, copy=False)[0]


def list_row(shape, data, r, periodic, with_distances=False):
    def use(tree):
        if with_distances:
            return tree.sparse_distance_matrix(tree, r, output_type="ndarray")
        return tree.query_pairs(r, output_type="ndarray")

    def n_pairs(points, found):
        # Trees pair each point with itself too.
        return len(found) - (len(points) if found.dtype.names else 0)

    contenders = tree_contenders(use, periodic)
    contenders["vesin"] = partial(with_vesin, r, periodic, with_distances)
    return Row("pairs/lists", shape, data, contenders, n_pairs, operator.eq, 2)


def count_row(shape, data, radii, periodic):
    contenders = tree_contenders(lambda tree: tree.count_neighbors(tree, radii), periodic)
    return Row("pairs/counts", shape, data, contenders, lambda _, found: found, np.array_equal, 2)


ROWS = [
    list_row("1e5, 50 each, open", partial(gas, 10**5), radius_for(50, 10**5), False),
    list_row("1e5, 50 each, periodic", partial(gas, 10**5), radius_for(50, 10**5), True),
    list_row("3e3, 100 each, periodic", partial(gas, 3000), radius_for(100, 3000), True),
    list_row("5e5, 5 each, periodic", partial(gas, 500_000), radius_for(5, 500_000), True),
    list_row("clumps 5e4, periodic", partial(clumps, 50_000), 0.005, True),
    list_row("3e4, 50 each, distances", partial(gas, 30_000), radius_for(50, 30_000), True, True),
    count_row("2e4, 20 radii, periodic", partial(gas, 20_000), np.linspace(0.01, 0.2, 20), True),
]
