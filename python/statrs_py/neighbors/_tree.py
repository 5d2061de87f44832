"""The tree, with the interface of ``sklearn.neighbors.KDTree``."""

import math
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from statrs_py._base.state import Persistent, State
from statrs_py._inputs.parameters import check_integer
from statrs_py._inputs.points import check_point_rows, check_radii
from statrs_py._types import Array, Floats, Integers
from statrs_py.neighbors._distance import NAMES, TREE_NAMES, Distance, check_distance
from statrs_py.neighbors._searcher import Lists, Searcher

# Rows within a radius that are held at once, where they can only be counted by listing them.
_MOST_LISTED = 1 << 22


class KDTree(Persistent):
    """A kd-tree for exact neighbour searches. Any number of threads may query it at once.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The points. The tree keeps its own copy, in float32 if they are float32.
    leaf_size : int
        Accepted for scikit-learn's sake. It changes no result, and the tree chooses its own.
    metric : str
        "minkowski", "euclidean", "manhattan", "chebyshev" or an alias of one; "cosine",
        "haversine", "hamming", "seuclidean" or "sqeuclidean". "canberra" and "braycurtis" are
        searched by brute force.
    sample_weight : array-like, optional
        Accepted for scikit-learn's sake. No search depends on it.
    **kwargs
        For the Minkowski distance, the exponent ``p`` and the column weights ``w``. For
        "seuclidean", the variances ``V``.

    Examples
    --------
    >>> from statrs_py.neighbors import KDTree
    >>> tree = KDTree([[0, 0], [3, 4], [0, 1]])
    >>> tree.query([[0, 0]], k=3)
    (array([[0., 1., 5.]]), array([[0, 2, 1]]))
    >>> tree.query_radius([[0, 0]], r=1, count_only=True)
    array([2])
    """

    valid_metrics: ClassVar[list[str]] = sorted(TREE_NAMES)

    def __init__(
        self,
        X: Any,
        leaf_size: int = 40,
        metric: str = "minkowski",
        sample_weight: Any = None,
        **kwargs: Any,
    ) -> None:
        check_integer("leaf_size", leaf_size, 1)
        distance = self._check_metric(metric, kwargs)
        points = check_point_rows("X", X)
        if distance.name != "minkowski":
            # Most other distances are measured on the rows themselves.
            points = points.copy()
        self._build(points, distance)
        distance.warn_unless_radians(points)

    def _get_state(self) -> State:
        """The points stand for the tree, which loading builds again."""
        points = self._index.rows().astype(self._dtype, copy=False)
        return {"points": points, "distance": dict(vars(self._distance))}

    def _set_state(self, state: State) -> None:
        self._build(state["points"], Distance(**state["distance"]))

    def _check_metric(self, metric: Any, params: dict[str, Any]) -> Distance:
        distance = check_distance(metric, 2, params)
        if not _suits_a_tree(distance):
            raise ValueError(
                f"a KDTree cannot search under metric={metric!r}: use BallTree or NearestNeighbors"
            )
        return distance

    def _build(self, points: Array, distance: Distance) -> None:
        self._index: Any = (
            distance.index(points, "kd_tree", 1, None)
            if _suits_a_tree(distance)
            else _GeneralIndex(Searcher(points, distance, "auto", 1, None))
        )
        self._distance, self._dtype, self._n_samples = distance, points.dtype, len(points)

    def _queries(self, X: Any) -> Array:
        queries = check_point_rows("X", X)
        self._distance.warn_unless_radians(queries)
        return queries

    @cached_property
    def data(self) -> Array:
        """The points in their original order, read out of the tree on first use."""
        points = self._index.rows().view()
        points.flags.writeable = False
        return points

    def query(
        self,
        X: Any,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """The ``k`` nearest points to each row of ``X``, the lower index first among equals.

        Returns ``(distances, indices)``, each of shape (n_queries, k), or without
        ``return_distance`` the indices alone. They are always sorted, and ``dualtree`` and
        ``breadth_first`` change nothing.
        """
        k = check_integer("k", k, 1)
        if k > self._n_samples:
            raise ValueError(f"k must be at most the number of points, {self._n_samples}; got {k}")
        distances, indices = self._index.nearest(self._queries(X), k, math.inf, None, None)
        return (distances, indices) if return_distance else indices

    def query_radius(
        self,
        X: Any,
        r: Any,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """The points at most ``r`` from each row of ``X``; ``r`` may give one radius per row.

        Returns an object array of index arrays; with ``return_distance``, ``(indices, distances)``
        in that order; with ``count_only``, their lengths. Indices rise, unless ``sort_results``
        puts the nearest first.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true")
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True")
        queries = self._queries(X)
        radii = check_radii("r", r, queries.shape[:1])
        if count_only:
            return self._index.count(queries, radii, None)
        found = self._index.within(
            queries,
            radii,
            None,
            with_distances=bool(return_distance),
            by_distance=bool(sort_results),
        )
        lists = Lists(*found)
        indices = lists.split(lists.indices)
        return (indices, lists.split(lists.distances)) if return_distance else indices


class BallTree(KDTree):
    """:class:`KDTree` for any distance that :class:`NearestNeighbors` takes, but "precomputed".

    A function of two rows may also be given as ``metric="pyfunc", func=function``. Distances that
    suit no tree are searched by brute force.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py.neighbors import BallTree
    >>> tree = BallTree(np.radians([[48.9, 2.4], [40.7, -74.0]]), metric="haversine")
    >>> tree.query(np.radians([[51.5, -0.1]]), return_distance=False)
    array([[0]])
    """

    valid_metrics: ClassVar[list[str]] = sorted({*NAMES, "pyfunc"} - {"precomputed"})

    def _check_metric(self, metric: Any, params: dict[str, Any]) -> Distance:
        distance = check_distance(metric, 2, params)
        if distance.name == "precomputed":
            raise ValueError(
                "a tree cannot search under metric='precomputed': use NearestNeighbors"
            )
        return distance


def _suits_a_tree(distance: Distance) -> bool:
    return distance.in_core and distance.name in TREE_NAMES


class _GeneralIndex:
    """A searcher behind the methods of the core's index."""

    def __init__(self, searcher: Searcher) -> None:
        self._searcher, self.rows = searcher, searcher.rows

    def nearest(self, queries: Array, k: int, *_: Any) -> tuple[Floats, Integers]:
        return self._searcher.nearest(queries, k, None, None)[:2]

    def within(self, queries: Array, radii: Floats, n_jobs: int | None, **layout: bool) -> Lists:
        return self._searcher.within(queries, radii, None, n_jobs, **layout)

    def count(self, queries: Array, radii: Floats, n_jobs: int | None) -> Integers:
        radii, step = (
            np.broadcast_to(radii, len(queries)),
            _MOST_LISTED // self._searcher.n_rows + 1,
        )
        chunks = (slice(start, start + step) for start in range(0, len(queries), step))
        found = (self.within(queries[rows], radii[rows], n_jobs) for rows in chunks)
        return np.concatenate([np.diff(lists.as_csr(lists.indices)[2]) for lists in found])
