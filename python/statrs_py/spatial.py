"""The kd-tree of :mod:`statrs_py.neighbors`, with the interface of ``scipy.spatial.KDTree``."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from statrs_py._base.peer_names import refer_to_peer
from statrs_py._base.state import Persistent, State
from statrs_py._inputs.parameters import check_choice, check_count, check_integer, check_real
from statrs_py._inputs.points import check_bin_edges, check_point_rows, check_points, check_radii
from statrs_py._statrs import neighbors as _core
from statrs_py._statrs import pairs as _pairs
from statrs_py._types import Array, Floats, Integers

__all__ = ["KDTree", "cKDTree"]

_RECORD = np.dtype([("i", np.int64), ("j", np.int64), ("v", np.float64)], align=True)
_MATRIX_TYPES = ("dok_matrix", "dok_array", "coo_matrix", "coo_array", "dict", "ndarray")


class cKDTree(Persistent):
    """:class:`KDTree` under SciPy's older name. A single neighbour's index is a Python ``int``."""

    _index_type: ClassVar[type] = int

    def __init__(
        self,
        data: Any,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: Any = None,
    ) -> None:
        points = check_point_rows("data", data, allow_no_rows=True)
        leafsize = check_integer("leafsize", leafsize, 1)
        self._set_state({"points": points, "leafsize": leafsize, "boxsize": boxsize})

    def _get_state(self) -> State:
        """The points stand for the tree, which loading builds again."""
        points = self._index.rows().astype(self._dtype, copy=False)
        box = {} if self.boxsize is None else {"boxsize": self.boxsize}
        return {"points": points, "leafsize": self.leafsize, **box}

    def _set_state(self, state: State) -> None:
        points, self.leafsize = state["points"], state["leafsize"]
        self._index = _core.Index(points, "minkowski", 2.0, None, "kd_tree", 1, None)
        self._dtype = points.dtype
        self.n, self.m = points.shape
        self.boxsize = _check_boxsize(state.get("boxsize"), self.m)
        if self.boxsize is not None:
            self._index = _pairs.with_periods(self._index, self.boxsize)

    @cached_property
    def data(self) -> Floats:
        """The points in their original order, read out of the tree on first use."""
        points = self._index.rows()
        points.flags.writeable = False
        return points

    @property
    def mins(self) -> Floats:
        """The least value of each coordinate; 0 if there are no points."""
        return self.data.min(axis=0) if self.n else np.zeros(self.m)

    @property
    def maxes(self) -> Floats:
        """The greatest value of each coordinate; 0 if there are no points."""
        return self.data.max(axis=0) if self.n else np.zeros(self.m)

    def query(
        self,
        x: Any,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int | None = -1,
    ) -> tuple[Any, Any]:
        """The nearest points to each of ``x``, nearest first, and the lower index among equals.

        Parameters
        ----------
        x : array-like of shape (..., m)
        k : int or sequence of int
            The number of neighbours, or the ranks wanted, counted from 1.
        eps : float
            The error allowed. Results are exact whatever it is.
        p : float
            The Minkowski exponent, from 1 to infinity.
        distance_upper_bound : float
            Only points strictly nearer than this are returned.
        workers : int or None
            The number of threads; -1 or None is all.

        Returns
        -------
        distances, indices : arrays of shape (..., k)
            The last axis is dropped for ``k=1``. A missing neighbour has distance infinity and
            index ``n``.
        """
        index, (queries, shape) = self._under(p, eps), self._queries(x)
        one_count = type(k) is int or np.ndim(k) == 0
        ranks = [check_count("k", rank, 1) for rank in ([k] if one_count else k)]
        if not ranks:
            raise ValueError("k must be an integer or a non-empty sequence of integers")
        bound = check_real("distance_upper_bound", distance_upper_bound, 0, ends="[]")
        radius = bound if bound == math.inf else math.nextafter(bound, 0)
        most = ranks[0] if one_count else min(max(ranks), self.n + 1)
        distances, indices = index.nearest(queries, most, radius, None, _threads(workers))
        if bound == 0:
            distances[:], indices[:] = math.inf, self.n
        if not one_count:
            columns = np.minimum(ranks, most) - 1
            distances, indices = distances[:, columns], indices[:, columns]
        if not one_count or most > 1:
            shape += indices.shape[1:]
        if not shape:
            return distances[0, 0], self._index_type(indices[0, 0])
        return distances.reshape(shape), indices.reshape(shape)

    def query_ball_point(
        self,
        x: Any,
        r: Any,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int | None = -1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """The points at most ``r`` from each of ``x``, as lists of rising indices.

        One point gives a list, and several an object array of lists. ``r`` may be an array with one
        radius per point. With ``return_length`` only the lengths are returned, which is faster. The
        other parameters are those of :meth:`query`.
        """
        index, (queries, shape) = self._under(p, eps), self._queries(x)
        radii = check_radii("r", r, shape)
        if return_length:
            return index.count(queries, radii, _threads(workers)).reshape(shape)[()]
        _, indices, offsets = index.within(queries, radii, _threads(workers))
        if not shape:
            return indices.tolist()
        lists = _as_lists(indices, offsets, self.n)
        return np.fromiter(lists, object, len(queries)).reshape(shape)

    def query_ball_tree(
        self, other: "cKDTree", r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """For each point, the rising indices of the points of ``other`` at most ``r`` from it.

        As in every search between two trees, the periodic box is that of this one.
        """
        pairs = _pairs.within(self._under(p, eps), _index_of(other), _check_radius("r", r))
        offsets = np.searchsorted(pairs[:, 0], np.arange(self.n + 1))
        return list(_as_lists(pairs[:, 1], offsets, other.n))

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> Any:
        """The pairs ``(i, j)`` with ``i < j`` that are at most ``r`` apart.

        They come as a set, or with ``output_type="ndarray"`` as the sorted rows of an array.
        """
        check_choice("output_type", output_type, ("set", "ndarray"))
        index = self._under(p, eps)
        pairs = _pairs.within(index, index, _check_radius("r", r), later_only=True)
        return set(_as_tuples(pairs, self.n)) if output_type == "set" else pairs

    def count_neighbors(
        self, other: "cKDTree", r: Any, p: float = 2.0, weights: Any = None, cumulative: bool = True
    ) -> Any:
        """The number of pairs, of a point here and one of ``other``, that are at most ``r`` apart.

        Parameters
        ----------
        other : KDTree
            If it is this tree, each pair counts in both orders, and each point with itself.
        r : float or array-like of shape (n_radii,)
        p : float
            The Minkowski exponent, from 1 to infinity.
        weights : tuple or array-like, optional
            A weight for each point of this tree and of ``other``, where None is all ones. One
            array serves if ``other`` is this tree. A pair counts as the product of its two weights.
        cumulative : bool
            If False, each count leaves out the pairs within the radius before it, as a histogram
            does. The radii must then be in order.

        Returns
        -------
        int, float or ndarray of shape (n_radii,)
            Floats if there are weights.
        """
        trees, radii = (self._under(p, 0.0), _index_of(other)), check_bin_edges("r", r)
        if not cumulative and (radii[1:] < radii[:-1]).any():
            raise ValueError("r must be non-decreasing if cumulative is False")
        if not isinstance(weights, tuple):
            if weights is not None and other is not self:
                raise ValueError("weights must be a tuple of two arrays for two different trees")
            weights = (weights, weights)
        if len(weights) != 2:
            raise ValueError(f"a tuple of weights needs one item per tree, got {len(weights)}")
        ours, theirs = _check_weights(weights[0], self.n), _check_weights(weights[1], other.n)

        order = np.argsort(radii, kind="stable")
        counts: Array
        if ours is None and theirs is None:
            counts = _pairs.counts(*trees, radii[order])
        else:
            counts = _pairs.weighted_counts(*trees, radii[order], ours, theirs)
        if cumulative:
            counts[order] = counts.cumsum()
        return counts if np.ndim(r) else counts.item()

    def sparse_distance_matrix(
        self,
        other: "cKDTree",
        max_distance: float,
        p: float = 2.0,
        output_type: str = "dok_matrix",
    ) -> Any:
        """The distances from each point to those of ``other`` at most ``max_distance`` from it.

        ``output_type`` is "dok_matrix", "dok_array", "coo_matrix" or "coo_array" for a sparse
        matrix, which stores distances of 0 too; "dict" for one with keys ``(i, j)``; or "ndarray"
        for records with the fields "i", "j" and "v". They are sorted by ``i``, then ``j``. A DOK
        matrix or a dict takes far longer to fill than the search takes.
        """
        check_choice("output_type", output_type, _MATRIX_TYPES)
        index, radius = self._under(p, 0.0), _check_radius("max_distance", max_distance)
        found = _pairs.within(index, _index_of(other), radius, with_distances=True)
        return _as_matrix(found, (self.n, other.n), output_type)

    def _under(self, p: float, eps: float) -> "_core.Index":
        check_real("eps", eps, 0, ends="[]")
        p = check_real("p", p, 1, ends="[]")
        return self._index if p == 2 else self._index.with_p(p)

    def _queries(self, x: Any) -> tuple[Array, tuple[int, ...]]:
        """``x`` as rows, and the shape of the result."""
        points = check_points("x", x)
        if points.shape[-1:] != (self.m,) and (points.ndim, self.m) != (0, 1):
            raise ValueError(f"x has shape {points.shape}, but the data has {self.m} columns")
        return points.reshape(-1, self.m), points.shape[:-1]


class KDTree(cKDTree):
    """A kd-tree for exact neighbour searches, in SciPy's shapes.

    Parameters
    ----------
    data : array-like of shape (n, m)
        The points, if any. The tree keeps its own copy, in float32 if they are float32.
    leafsize, compact_nodes, copy_data, balanced_tree
        Accepted for SciPy's sake. They change no result, and the tree chooses its own layout.
    boxsize : float or array-like of shape (m,), optional
        The sides of a periodic box, in which a distance is that to the nearest image. The points
        must lie in ``[0, side)``, and queries may lie anywhere. A side of 0 leaves its axis open.

    Attributes
    ----------
    n, m : int
        The number of points and of dimensions.
    boxsize : ndarray of shape (m,) or None

    Examples
    --------
    >>> from statrs_py.spatial import KDTree
    >>> tree = KDTree([[0, 0], [3, 4], [0, 1]])
    >>> tree.query([3, 3], k=2)[1]
    array([1, 2])
    >>> tree.query_pairs(1.0)
    {(0, 2)}
    >>> KDTree([[0.5], [5.0], [9.5]], boxsize=10).query_pairs(1.0)
    {(0, 2)}
    """

    _index_type = np.intp


def _index_of(other: cKDTree) -> "_core.Index":
    if not isinstance(other, cKDTree):
        found = f"{type(other).__module__}.{type(other).__name__}"
        raise TypeError(f"other must be a statrs_py.spatial.KDTree, got a {found}")
    return other._index


def _check_boxsize(boxsize: Any, n_columns: int) -> Floats | None:
    """One side for each column. The core checks their values."""
    if boxsize is None:
        return None
    sides = check_points("boxsize", boxsize).astype(np.float64)
    if sides.shape not in ((), (1,), (n_columns,)):
        raise ValueError(f"boxsize has shape {sides.shape}, but the data has {n_columns} columns")
    sides = np.full(n_columns, sides)
    sides.flags.writeable = False
    return sides


def _check_radius(name: str, radius: Any) -> float:
    return float(check_radii(name, radius, ())[0])


def _check_weights(weights: Any, n_points: int) -> Floats | None:
    if weights is None:
        return None
    values = check_points("weights", weights).astype(np.float64, copy=False)
    if values.shape != (n_points,):
        raise ValueError(f"weights has shape {values.shape}, but its tree has {n_points} points")
    if not np.isfinite(values).all():
        raise ValueError("weights contains NaN or infinity")
    return values


def _shared(indices: Integers, n_points: int) -> Array:
    """Where indices repeat, one Python integer for each saves time, and half of the memory."""
    return np.arange(n_points).astype(object)[indices] if len(indices) > 2 * n_points else indices


def _as_lists(indices: Integers, offsets: Integers, n_points: int) -> Iterator[list[int]]:
    numbers = _shared(indices, n_points)
    return (numbers[start:end].tolist() for start, end in pairwise(offsets.tolist()))


def _as_tuples(pairs: Integers, n_points: int) -> Iterator[tuple[int, int]]:
    return zip(*(_shared(pairs[:, side], n_points).tolist() for side in (0, 1)), strict=True)


def _as_matrix(found: Integers, shape: tuple[int, int], output_type: str) -> Any:
    """The core's pairs, each with the bits of its distance, in one of SciPy's containers."""
    from scipy import sparse

    records = found.reshape(-1).view(_RECORD)
    if output_type == "ndarray":
        return records
    if output_type.startswith("coo"):
        rows, columns = (records[field].astype(np.int32) for field in "ij")
        matrix = getattr(sparse, output_type)((records["v"].copy(), (rows, columns)), shape=shape)
        matrix.has_canonical_format = True
        return matrix
    keys = _as_tuples(found, max(shape))
    if output_type == "dict":
        return dict(zip(keys, records["v"].tolist(), strict=True))
    matrix = getattr(sparse, output_type)(shape)
    # The public ways to fill it check or box every index, which takes twice as long or more.
    matrix._dict.update(zip(keys, records["v"], strict=True))
    return matrix


def _threads(workers: int | None) -> int | None:
    if workers is None:
        return None
    if check_integer("workers", workers, -1) == 0:
        raise ValueError("workers must not be 0: use 1 for one thread, -1 for all")
    return int(workers)


refer_to_peer(__name__)
