"""The fitted rows and their index."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import assert_all_finite

from statrs_py._types import Array, Floats, Integers, Matrix
from statrs_py.neighbors._chunks import Chunk, in_chunks
from statrs_py.neighbors._distance import FARTHEST, Distance
from statrs_py.neighbors._images import Whitener

T = TypeVar("T")

# Distances held at once for a metric that the core does not know. One call cannot be interrupted.
_PAIRWISE_CELLS = 1 << 20

# Candidates held at once for the Mahalanobis distance, should every row tie.
_MOST_TIES = 1 << 24

# Dense rows are copied up to this size. Beyond it a copy would cost much of a search's time and
# most of its memory, so the core checks each row that it reads for changes instead.
_MOST_BYTES_COPIED = 1 << 23


class Lists(NamedTuple):
    """Each query's neighbours: the rows of two matrices, or with offsets, as in a CSR matrix."""

    distances: Floats
    indices: Integers
    offsets: Integers | None = None

    @property
    def n_queries(self) -> int:
        return len(self.indices) if self.offsets is None else len(self.offsets) - 1

    def as_csr(self, values: Array) -> tuple[Array, Integers, Integers]:
        """One value per neighbour, as the three arrays of a CSR matrix."""
        offsets = self.offsets
        if offsets is None:
            offsets = np.arange(0, self.indices.size + 1, self.indices.shape[1])
        return values.ravel(), self.indices.ravel(), offsets

    def split(self, values: Array) -> Array:
        """One value per neighbour, in scikit-learn's layout: a matrix, or an array of arrays."""
        if self.offsets is None:
            return values
        bounds = self.offsets.tolist()
        parts = map(values.__getitem__, map(slice, bounds, bounds[1:]))
        return np.fromiter(parts, object, len(bounds) - 1)


class Searcher:
    """Searches checked rows.

    ``first_row`` says that the queries are the fitted rows from that one on, so that each is left
    out of its own list.
    """

    def __init__(
        self, X: Matrix, distance: Distance, algorithm: str, k: int, n_jobs: int | None
    ) -> None:
        self.n_rows, self.dtype = X.shape[0], X.dtype
        self.distance = distance
        self.settings = (algorithm, k, n_jobs)
        self._in_core, self._takes_sparse = distance.in_core, distance.takes_sparse_rows
        self._check_form(X)
        self._mapper = distance.mapper(X)
        if self._in_core and self._mapper is None:
            may_change = not (issparse(X) or distance.takes_nan) and X.nbytes > _MOST_BYTES_COPIED
            # The core reads dense rows at every search, and must not convert them each time.
            X = np.require(X, requirements=["C", "A"]) if may_change else X.copy()
            self._rows, self.index = None, distance.index(X, *self.settings, may_change)
            return
        self._rows = X.copy()
        self._images = self._mapper(X) if self._mapper else self._rows
        if self._in_core:
            self.index = distance.index(self._images, *self.settings)
        else:
            self.index = Distance("precomputed").index(np.zeros((1, len(X))), *self.settings)

    def rows(self) -> Matrix:
        """The rows as they were fitted."""
        if self._rows is not None:
            return self._rows
        return self.index.rows().astype(self.dtype, copy=False)

    def nearest(self, queries: Matrix, k: int, first_row: int | None, n_jobs: int | None) -> Lists:
        images = self._images_of(queries)
        if isinstance(self._mapper, Whitener):
            return self._nearest_measured(self._mapper, queries, images, k, first_row, n_jobs)
        if self._in_core:
            lists = Lists(*self.index.nearest(images, k, math.inf, first_row, n_jobs))
        else:
            parts = self._map_pairwise(
                images,
                first_row,
                lambda matrix, chunk: self.index.nearest(
                    matrix, k, math.inf, chunk.first_row, n_jobs
                ),
            )
            distances, indices = zip(*parts, strict=True)
            lists = Lists(_join_distances(distances), np.concatenate(indices))
        if self.distance.name == "precomputed":
            found = (lists.indices < self.n_rows).sum(axis=1).min()
            if found < k:
                raise ValueError(
                    f"{k} neighbors per sample are required, but a row of the precomputed graph "
                    f"has only {found}: lower n_neighbors, or compute the graph with more"
                )
        return lists

    def within(
        self,
        queries: Matrix,
        radii: Floats,
        first_row: int | None,
        n_jobs: int | None,
        **layout: bool,
    ) -> Lists:
        images = self._images_of(queries)
        if isinstance(self._mapper, Whitener):
            reach = radii + self._mapper.slack(queries)
            found = Lists(*self.index.within(images, reach, n_jobs, first_row=first_row))
            return self._measured(
                self._mapper, queries, found, radii, layout.get("by_distance", False)
            )
        if self._in_core:
            return Lists(*self.index.within(images, radii, n_jobs, first_row=first_row, **layout))
        radii = np.broadcast_to(radii, queries.shape[0])
        parts = self._map_pairwise(
            images,
            first_row,
            lambda matrix, chunk: self.index.within(
                matrix, radii[chunk.rows], n_jobs, first_row=chunk.first_row, **layout
            ),
        )
        distances, indices, offsets = zip(*parts, strict=True)
        counts = np.concatenate([[0], *map(np.diff, offsets)])
        return Lists(_join_distances(distances), np.concatenate(indices), counts.cumsum())

    def _nearest_measured(
        self,
        whitener: Whitener,
        queries: Array,
        images: Array,
        k: int,
        first_row: int | None,
        n_jobs: int | None,
    ) -> Lists:
        """The true neighbours' images lie within twice the slack of the ``k`` nearest images."""
        rough, _ = self.index.nearest(images, k, math.inf, first_row, n_jobs)
        reach = rough[:, -1] + 2 * whitener.slack(queries)

        def search(chunk: Chunk) -> tuple[Floats, Integers]:
            rows = chunk.rows
            found = self.index.within(images[rows], reach[rows], n_jobs, first_row=chunk.first_row)
            lists = self._measured(whitener, chunk.queries, Lists(*found), reach[rows], True)
            firsts = lists.as_csr(lists.distances)[2][:-1, None] + np.arange(k)
            return lists.distances[firsts], lists.indices[firsts]

        parts = in_chunks(queries, first_row, lambda: max(_MOST_TIES // self.n_rows, 16), search)
        return Lists(*map(np.concatenate, zip(*parts, strict=True)))

    def _measured(
        self, whitener: Whitener, queries: Array, found: Lists, radii: Floats, by_distance: bool
    ) -> Lists:
        """Those of the candidates ``found`` among the images that are truly within the radii."""
        _, indices, offsets = found.as_csr(found.distances)
        owners = np.repeat(np.arange(len(queries)), np.diff(offsets))
        distances = whitener.measure(queries, self.rows(), owners, indices)
        kept = np.flatnonzero(distances <= np.broadcast_to(radii, len(queries))[owners])
        if by_distance:
            kept = kept[np.lexsort((distances[kept], owners[kept]))]
        offsets = np.searchsorted(owners[kept], np.arange(len(queries) + 1))
        return Lists(distances[kept], indices[kept], offsets)

    def _map_pairwise(
        self, queries: Matrix, first_row: int | None, search: Callable[[Floats, Chunk], T]
    ) -> list[T]:
        """What ``search`` finds in the distances from successive chunks of queries to all rows."""
        return in_chunks(
            queries,
            first_row,
            lambda: max(_PAIRWISE_CELLS // self._images.size, 16),
            lambda chunk: search(self.distance.pairwise(chunk.queries, self._images), chunk),
        )

    def _images_of(self, queries: Matrix) -> Matrix:
        self._check_form(queries)
        return self._mapper(queries) if self._mapper else queries

    def _check_form(self, X: Matrix) -> None:
        if self._takes_sparse:
            return
        if issparse(X):
            raise ValueError(f"metric={self.distance.name!r} needs a dense X, got a sparse one")
        if not self.distance.takes_nan:
            assert_all_finite(X, input_name="X")


def _join_distances(parts: tuple[Floats, ...]) -> Floats:
    distances = np.concatenate(parts)
    distances[distances == FARTHEST] = math.inf
    return distances
