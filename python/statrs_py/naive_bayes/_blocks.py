"""Sparse input for the models in which a zero is a value like any other."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from statrs_py._inputs.sparse import checked_csr
from statrs_py._types import Array, Matrix

_CELLS_PER_BLOCK = 1 << 20


class DenseBlocks:
    """A sparse matrix that is written out, and read by a model, a few rows at a time."""

    def __init__(self, X: Matrix, read: Callable[[Array], Any]) -> None:
        self._matrix, self._read, self.shape = checked_csr("X", X), read, X.shape

    def first_row(self) -> Array:
        return self._matrix[:1].toarray()

    def runs(self) -> list[slice]:
        step = _CELLS_PER_BLOCK // self.shape[1] + 1
        return [slice(start, start + step) for start in range(0, self.shape[0], step)]

    @contextmanager
    def reading(self, rows: slice) -> Iterator[Any]:
        try:
            yield self._read(self._matrix[rows].toarray())
        except ValueError as error:
            if not rows.start:
                raise
            raise ValueError(f"{error} (counting rows from row {rows.start} of X)") from error
