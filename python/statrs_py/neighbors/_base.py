"""What the estimators share: fitting an index, and searching it by count or by radius."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils import assert_all_finite

from statrs_py._base.estimator import Estimator
from statrs_py._base.state import State
from statrs_py._inputs.parameters import check_choice, check_integer, check_real
from statrs_py._inputs.points import check_radii
from statrs_py._inputs.tables import check_floats, check_rows, csr_class, require_fitted
from statrs_py._types import Matrix
from statrs_py.neighbors._chunks import Chunk, in_chunks
from statrs_py.neighbors._distance import Distance, Metric, check_distance
from statrs_py.neighbors._searcher import Lists, Searcher
from statrs_py.neighbors._tree import KDTree

T = TypeVar("T")

# Neighbours held at once by a prediction, which works through its queries in chunks.
_NEIGHBORS_AT_ONCE = 1 << 21

# The path for searches by radius is chosen as for this many neighbours.
TYPICAL_K = 10

GRAPH_MODES = ("connectivity", "distance")


class NeighborsBase(MultiOutputMixin, Estimator):
    def __init__(
        self,
        algorithm: str,
        leaf_size: int,
        p: float,
        metric: Metric,
        metric_params: dict[str, Any] | None,
        n_jobs: int | None,
    ) -> None:
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _get_state(self) -> State:
        """The rows stand for their index, which loading builds again."""
        state = dict(vars(self))
        if searcher := state.pop("_searcher", None):
            state["points"], state["search_settings"] = searcher.rows(), searcher.settings
            state["distance"] = dict(vars(searcher.distance))
        return state

    def _set_state(self, state: State) -> None:
        own = dict(state)
        if "points" in state:
            points, distance = own.pop("points"), Distance(**own.pop("distance"))
            self._searcher = Searcher(points, distance, *own.pop("search_settings"))
        super()._set_state(own)

    def _fit_rows(self, X: Matrix, k: int) -> None:
        """Indexes ``X`` for searches of about ``k`` neighbours."""
        algorithms = ("auto", "kd_tree", "ball_tree", "brute")
        algorithm = check_choice("algorithm", self.algorithm, algorithms)
        check_integer("leaf_size", self.leaf_size, 1)
        if self.n_jobs is not None:
            check_integer("n_jobs", self.n_jobs, -(2**62))
        distance = check_distance(self.metric, self.p, self.metric_params)
        if isinstance(X, NeighborsBase | KDTree):
            X = X.data if isinstance(X, KDTree) else X._fit_X
        if distance.name == "precomputed":
            check_graph_format(X)
        X = self._read(X, distance, reset=True)
        self._searcher = Searcher(X, distance, algorithm, k, self.n_jobs)
        if distance.name == "precomputed":
            if X.shape[0] != X.shape[1]:
                raise ValueError(f"a precomputed X must be square, got shape {X.shape}")
            if (X.data if sparse.issparse(X) else X).min(initial=0) < 0:
                raise ValueError("Negative values in data passed to X: distances are at least 0")
        distance.warn_unless_radians(X)
        self.effective_metric_, self.effective_metric_params_ = distance.describe()
        self.n_samples_fit_ = X.shape[0]

    @property
    def _fit_method(self) -> str:
        return "brute" if self._searcher.index.tree_bytes is None else "kd_tree"

    @property
    def _fit_X(self) -> Matrix:
        """The fitted rows, under the name by which scikit-learn's own code reads them."""
        require_fitted(self)
        return self._searcher.rows()

    def _read(self, X: Matrix, distance: Distance, *, reset: bool) -> Matrix:
        return (check_floats if distance.takes_nan else check_rows)(self, X, reset=reset)

    def _queries(self, X: Matrix | None) -> tuple[Matrix, int | None]:
        """The checked queries and their ``first_row``. None stands for the fitted rows."""
        require_fitted(self)
        if X is None:
            return self._searcher.rows(), 0
        if self.metric == "precomputed":
            check_graph_format(X)
            if type(X) is np.ndarray:
                # scikit-learn's checks want to hear of a NaN before a wrong shape.
                assert_all_finite(X, input_name="X")
        X = self._read(X, self._searcher.distance, reset=False)
        self._searcher.distance.warn_unless_radians(X)
        return X, None

    def _graph(self, lists: Lists, mode: str) -> Any:
        values = lists.distances if mode == "distance" else np.ones(lists.indices.size)
        return csr_class()(lists.as_csr(values), shape=(lists.n_queries, self._searcher.n_rows))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        tags.input_tags.sparse = not tags.input_tags.allow_nan
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


def check_graph_format(X: Matrix) -> None:
    if sparse.issparse(X) and X.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"a sparse precomputed X in {X.format!r} format cannot tell a distance of 0 from a "
            "missing one: build it in 'csr' format"
        )


class KNeighborsMixin(NeighborsBase):
    n_neighbors: Any

    def kneighbors(
        self, X: Matrix | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The nearest fitted rows to each row of ``X``, the lower index first among equals.

        Returns ``(distances, indices)``, each of shape (n_queries, n_neighbors), or without
        ``return_distance`` the indices alone. Without ``X`` the fitted rows are the queries, and
        each is left out of its own list.
        """
        queries, first_row = self._queries(X)
        k = self._check_k(n_neighbors, first_row)
        distances, indices, _ = self._searcher.nearest(queries, k, first_row, self.n_jobs)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Matrix | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """:meth:`kneighbors` as a CSR matrix of ones, or with ``mode="distance"`` of distances."""
        check_choice("mode", mode, GRAPH_MODES)
        return self._graph(Lists(*self.kneighbors(X, n_neighbors)), mode)

    def _default_k(self) -> int:
        return check_integer("n_neighbors", self.n_neighbors, 1)

    def _planned_k(self) -> int:
        """The number to fit for. With None, each search must name its own."""
        return TYPICAL_K if self.n_neighbors is None else self._default_k()

    def _check_k(self, k: int | None, first_row: int | None) -> int:
        k = self._default_k() if k is None else check_integer("n_neighbors", k, 1)
        n_rows = self._searcher.n_rows
        if k > (n_rows if first_row is None else n_rows - 1):
            raise ValueError(
                f"Expected n_neighbors {'<=' if first_row is None else '<'} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {n_rows}: X had {n_rows} sample(s)"
            )
        return k

    def _map_nearest(
        self, X: Matrix | None, use: Callable[[Lists, slice], T], k: int | None = None
    ) -> list[T]:
        """What ``use`` makes of the neighbours and the rows of successive chunks of queries."""
        return self._map_checked(*self._queries(X), use, k)

    def _map_checked(
        self,
        queries: Matrix,
        first_row: int | None,
        use: Callable[[Lists, slice], T],
        k: int | None,
    ) -> list[T]:
        k = self._check_k(k, first_row)

        def work(chunk: Chunk) -> T:
            return use(
                self._searcher.nearest(chunk.queries, k, chunk.first_row, self.n_jobs), chunk.rows
            )

        takes_nan = self._searcher.distance.takes_nan
        return in_chunks(queries, first_row, lambda: _NEIGHBORS_AT_ONCE // k + 1, work, takes_nan)


class RadiusNeighborsMixin(NeighborsBase):
    radius: float

    def radius_neighbors(
        self,
        X: Matrix | None = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """The fitted rows at most ``radius`` from each row of ``X``.

        Returns ``(distances, indices)``, each an object array of arrays, or without
        ``return_distance`` the indices alone. Indices rise, unless ``sort_results`` puts the
        nearest first. Without ``X`` the fitted rows are the queries, and each is left out of its
        own list.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        lists = self._within(X, radius, bool(return_distance), bool(sort_results))
        indices = lists.split(lists.indices)
        return (lists.split(lists.distances), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Matrix | None = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """:meth:`radius_neighbors` as a CSR matrix of ones, or of distances in that ``mode``."""
        check_choice("mode", mode, GRAPH_MODES)
        return self._graph(self._within(X, radius, mode == "distance", bool(sort_results)), mode)

    def _check_radius(self) -> float:
        return check_real("radius", self.radius, 0, ends="[]")

    def _within(
        self, X: Matrix | None, radius: Any, with_distances: bool, by_distance: bool
    ) -> Lists:
        queries, first_row = self._queries(X)
        radius = self._check_radius() if radius is None else radius
        radii = check_radii("radius", radius, queries.shape[:1])
        layout = {"with_distances": with_distances, "by_distance": by_distance}
        return self._searcher.within(queries, radii, first_row, self.n_jobs, **layout)

    def _map_within(
        self, X: Matrix | None, use: Callable[[Lists, slice], T], with_distances: bool
    ) -> list[T]:
        """As ``_map_nearest``, with each chunk sized by the density of the last."""
        queries, first_row = self._queries(X)
        radii = np.array([self._check_radius()])
        length = _NEIGHBORS_AT_ONCE // self._searcher.n_rows + 1

        def work(chunk: Chunk) -> T:
            nonlocal length
            lists = self._searcher.within(
                chunk.queries, radii, chunk.first_row, self.n_jobs, with_distances=with_distances
            )
            length = min(4 * length, length * _NEIGHBORS_AT_ONCE // (lists.indices.size + 1) + 1)
            return use(lists, chunk.rows)

        return in_chunks(
            queries, first_row, lambda: length, work, self._searcher.distance.takes_nan
        )
