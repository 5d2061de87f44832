"""The kd-tree of :mod:`statrs_py.neighbors`, with the interface of ``scipy.spatial.KDTree``."""

import math
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from statrs_py._base.state import Persistent, State
from statrs_py._inputs.parameters import check_choice, check_count, check_integer, check_real
from statrs_py._inputs.points import check_point_rows, check_points, check_radii
from statrs_py._statrs import neighbors as _core
from statrs_py._types import Array, Floats

__all__ = ["KDTree", "cKDTree"]


class KDTree(Persistent):
    """A kd-tree for exact neighbour searches, in SciPy's shapes.

    Parameters
    ----------
    data : array-like of shape (n, m)
        The points, if any. The tree keeps its own copy, in float32 if they are float32.
    leafsize, compact_nodes, copy_data, balanced_tree
        Accepted for SciPy's sake. They change no result, and the tree chooses its own layout.
    boxsize : None
        Periodic boxes are not supported.

    Attributes
    ----------
    n, m : int
        The number of points and of dimensions.

    Examples
    --------
    >>> from statrs_py.spatial import KDTree
    >>> tree = KDTree([[0, 0], [3, 4], [0, 1]])
    >>> tree.query([3, 3], k=2)[1]
    array([1, 2])
    >>> tree.query_pairs(1.0)
    {(0, 2)}
    """

    def __init__(
        self,
        data: Any,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: None = None,
    ) -> None:
        if boxsize is not None:
            raise NotImplementedError("boxsize is not supported: the tree has no periodic boxes")
        points = check_point_rows("data", data, allow_no_rows=True)
        self._set_state({"points": points, "leafsize": check_integer("leafsize", leafsize, 1)})

    def _get_state(self) -> State:
        """The points stand for the tree, which loading builds again."""
        points = self._index.rows().astype(self._dtype, copy=False)
        return {"points": points, "leafsize": self.leafsize}

    def _set_state(self, state: State) -> None:
        points, self.leafsize = state["points"], state["leafsize"]
        self._index = _core.Index(points, "minkowski", 2.0, None, "kd_tree", 1, None)
        self._dtype = points.dtype
        self.n, self.m = points.shape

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
        return distances.reshape(shape)[()], indices.reshape(shape)[()]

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
        lists = (indices[start:end].tolist() for start, end in pairwise(offsets.tolist()))
        return np.fromiter(lists, object, len(queries)).reshape(shape)

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> Any:
        """The pairs ``(i, j)`` with ``i < j`` that are at most ``r`` apart.

        They come as a set, or with ``output_type="ndarray"`` as the sorted rows of an array.
        """
        check_choice("output_type", output_type, ("set", "ndarray"))
        index, radii = self._under(p, eps), check_radii("r", r, ())
        _, later, offsets = index.within(index.rows(), radii, None, first_row=0, later_only=True)
        earlier = np.repeat(np.arange(self.n), np.diff(offsets))
        if output_type == "set":
            return set(zip(earlier.tolist(), later.tolist(), strict=True))
        return np.column_stack([earlier, later])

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


def _threads(workers: int | None) -> int | None:
    if workers is None:
        return None
    if check_integer("workers", workers, -1) == 0:
        raise ValueError("workers must not be 0: use 1 for one thread, -1 for all")
    return int(workers)


cKDTree = KDTree
