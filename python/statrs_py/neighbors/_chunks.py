"""Working through many queries a chunk at a time, to bound memory."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from scipy.sparse import issparse
from sklearn.utils import assert_all_finite

from statrs_py._inputs.sparse import checked_csr
from statrs_py._progress import Bar
from statrs_py._types import Matrix

T = TypeVar("T")


class Chunk(NamedTuple):
    """Some of the queries, their ``first_row``, and their place among all."""

    queries: Matrix
    first_row: int | None
    rows: slice


def in_chunks(
    queries: Matrix,
    first_row: int | None,
    length: Callable[[], int],
    work: Callable[[Chunk], T],
    allow_nan: bool = False,
) -> list[T]:
    """The results of ``work`` on successive chunks. ``length`` is asked before each."""
    n_queries = queries.shape[0]
    if length() >= n_queries:
        return [work(Chunk(queries, first_row, slice(0, n_queries)))]
    if issparse(queries):
        queries = checked_csr("X", queries)
    # The core would find a NaN too, but number its row within the chunk.
    assert_all_finite(queries, allow_nan=allow_nan, input_name="X")
    results, start = [], 0
    with Bar() as bar:
        while start < n_queries:
            bar.show(start / n_queries)
            rows = slice(start, min(start + length(), n_queries))
            row = None if first_row is None else first_row + start
            results.append(work(Chunk(queries[rows], row, rows)))
            start = rows.stop
    return results
