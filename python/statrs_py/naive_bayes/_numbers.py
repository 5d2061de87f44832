"""Data that holds numbers only, as the core reads it."""

from typing import Any

import numpy as np

from statrs_py._inputs.categories import is_from
from statrs_py._inputs.tables import check_numbers
from statrs_py._types import Array, Matrix

# From here on, a call for each column of a frame is quicker than a copy into one array.
_MANY_ROWS = 8192


class NumberColumns(list[Array]):
    """The columns of a data frame, each where it lies and in its own dtype."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self[0]), len(self)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{column.dtype for column in self})


def read_numbers(estimator: Any, X: Matrix, *, reset: bool, sparse: bool) -> Matrix:
    """As `check_numbers`, but a long frame is not copied."""
    columns = None if type(X) is np.ndarray else _columns_in_place(X)
    if columns is None:
        return check_numbers(estimator, X, reset=reset, sparse=sparse)
    check_numbers(estimator, X.head(1), reset=reset)
    return columns


def _columns_in_place(X: Matrix) -> NumberColumns | None:
    if is_from("pandas", X, "DataFrame") and len(X) >= _MANY_ROWS:
        series = [column for _, column in X.items()]
        is_numeric = all(isinstance(s.dtype, np.dtype) and s.dtype.kind in "biuf" for s in series)
    elif is_from("polars", X, "DataFrame") and len(X) >= _MANY_ROWS:
        series = X.get_columns()
        is_numeric = all(s.dtype.is_float() or s.dtype.is_integer() for s in series)
    else:
        return None
    columns = NumberColumns(column.to_numpy() for column in series if is_numeric)
    return columns if columns and all(column.flags.c_contiguous for column in columns) else None
