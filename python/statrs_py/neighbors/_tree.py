"""The tree, with the interface of ``sklearn.neighbors.KDTree``."""

import math
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from statrs_py._base.state import Persistent, State
from statrs_py._inputs.parameters import check_integer
from statrs_py._inputs.points import check_bin_edges, check_point_rows, check_radii
from statrs_py._inputs.weights import check_sample_weight
from statrs_py._statrs import pairs as _pairs
from statrs_py._types import Array, Floats, Integers
from statrs_py.neighbors._chunks import Chunk, in_chunks
from statrs_py.neighbors._distance import NAMES, TREE_NAMES, Distance, Metric, check_distance
from statrs_py.neighbors._kernel_means import (
    KernelMeans,
    Tolerance,
    Window,
    check_bandwidth,
    check_kernel,
    check_tolerance,
)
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
    sample_weight : array-like of shape (n_samples,), optional
        The points' weights in :meth:`kernel_density`. Nothing else depends on them.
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
        metric: Metric = "minkowski",
        sample_weight: Any = None,
        **kwargs: Any,
    ) -> None:
        check_integer("leaf_size", leaf_size, 1)
        distance = self._check_metric(metric, kwargs)
        points = check_point_rows("X", X)
        if distance.name != "minkowski":
            # Most other distances are measured on the rows themselves.
            points = points.copy()
        weights = check_sample_weight(sample_weight, len(points))
        self._build(points, distance, None if weights is None else weights.copy())
        distance.warn_unless_radians(points)

    def _get_state(self) -> State:
        """The points stand for the tree, which loading builds again."""
        points = self._index.rows().astype(self._dtype, copy=False)
        weights = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        return {"points": points, "distance": dict(vars(self._distance)), **weights}

    def _set_state(self, state: State) -> None:
        weights = check_sample_weight(state.get("sample_weight"), len(state["points"]))
        self._build(state["points"], Distance(**state["distance"]), weights)

    def _check_metric(self, metric: Any, params: dict[str, Any]) -> Distance:
        distance = check_distance(metric, 2, params)
        if not kd_tree_accepts(distance):
            raise ValueError(
                f"a KDTree cannot search under metric={metric!r}: use BallTree or NearestNeighbors"
            )
        return distance

    def _build(self, points: Array, distance: Distance, weights: Floats | None) -> None:
        self._index: Any = (
            distance.index(points, "kd_tree", 1, None)
            if kd_tree_accepts(distance)
            else _GeneralIndex(Searcher(points, distance, "auto", 1, None))
        )
        self._distance, self._dtype, self._n_samples = distance, points.dtype, len(points)
        self._n_columns = points.shape[1]
        self._weights = weights

    def _queries(self, X: Any) -> Array:
        queries = check_point_rows("X", X)
        if (found := queries.shape[1]) != self._n_columns:
            raise ValueError(f"X has {found} columns, but the tree's data has {self._n_columns}")
        self._distance.warn_unless_radians(queries)
        return queries

    @cached_property
    def data(self) -> Array:
        """The points in their original order, read out of the tree on first use."""
        points = self._index.rows().view()
        points.flags.writeable = False
        return points

    @property
    def sample_weight(self) -> Floats | None:
        """The points' weights, if they were given."""
        if self._weights is None:
            return None
        weights = self._weights.view()
        weights.flags.writeable = False
        return weights

    @property
    def sum_weight(self) -> float:
        """The total of the weights, or without any the number of points."""
        return float(self._n_samples if self._weights is None else self._weights.sum())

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

    def kernel_density(
        self,
        X: Any,
        h: float,
        kernel: str = "gaussian",
        atol: float = 0,
        rtol: float = 1e-8,
        breadth_first: bool = True,
        return_log: bool = False,
    ) -> Floats:
        """At each row of ``X``, the weighted sum of one kernel of bandwidth ``h`` for each point.

        That is the density of :class:`KernelDensity` times :attr:`sum_weight`, to within ``atol``
        plus ``rtol`` times the sum. With ``return_log`` it is the logarithm, which does not
        underflow. ``breadth_first`` changes nothing.
        """
        window = Window(check_kernel(kernel), check_bandwidth("h", h))
        (absolute, relative), total = check_tolerance(atol, rtol), self.sum_weight
        log_sums = self._log_densities(X, window, Tolerance(absolute / total, relative))
        log_sums += math.log(total)
        return log_sums if return_log else np.exp(log_sums)

    def _log_densities(self, X: Any, window: Window, tolerance: Tolerance) -> Floats:
        return self._kernel_means.log_densities(self._queries(X), window, tolerance)

    @cached_property
    def _kernel_means(self) -> KernelMeans:
        return KernelMeans(self._index, self._distance, self._weights)

    def two_point_correlation(self, X: Any, r: Any, dualtree: bool = False) -> Integers:
        """For each radius in ``r``, the number of pairs of a row of ``X`` and a point within it.

        ``dualtree`` changes nothing.
        """
        queries, radii = self._queries(X), check_bin_edges("r", r)
        order = np.argsort(radii)
        if self._distance.name == "minkowski" and self._distance.weights is None:
            others = self._distance.index(queries, "kd_tree", 1, None)
            counts = _pairs.counts(others, self._index, radii[order])
        else:
            counts = self._count_by_listing(queries, radii[order])
        counts[order] = counts.cumsum()
        return counts

    def _count_by_listing(self, queries: Array, radii: Floats) -> Integers:
        """The number of pairs within each of the rising ``radii``, but not the one before."""
        counts = np.zeros(len(radii), np.int64)

        def add(chunk: Chunk) -> None:
            found = self._index.within(chunk.queries, radii[-1:], None, with_distances=True)
            # Sorting is several times as fast as a search among the radii for each distance.
            counts[:] += np.diff(np.sort(found[0]).searchsorted(radii, side="right"), prepend=0)

        if len(radii):
            in_chunks(queries, None, lambda: _MOST_LISTED // self._n_samples + 1, add)
        return counts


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


def kd_tree_accepts(distance: Distance) -> bool:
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
