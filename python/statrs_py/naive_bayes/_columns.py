"""A table whose columns may differ in type, read without converting it as a whole."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from statrs_py._inputs.categories import is_from, is_missing
from statrs_py._inputs.tables import (
    check_column_count,
    check_column_names,
    column_names,
    require_fitted,
)
from statrs_py._types import Array, Matrix

# Up to here Python objects are quicker than a call to NumPy or pandas for each column.
FEW_ROWS = 16


@dataclass(slots=True)
class Columns:
    """An array or a data frame, and which of its columns are meant."""

    source: Any
    names: list[Any] | None
    chosen: Sequence[int]
    # A pandas frame's columns, which are several times slower to get one by one.
    series: list[Any]

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape[0], len(self.chosen)

    def select(self, indices: Sequence[int]) -> "Columns":
        return Columns(self.source, self.names, indices, self.series)

    def name(self, index: int) -> str:
        """For messages."""
        position = self.chosen[index]
        return f"column {position if self.names is None else self.names[position]!r} of X"

    def column(self, index: int) -> Any:
        position = self.chosen[index]
        if isinstance(self.source, np.ndarray):
            return self.source[:, position]
        if is_from("polars", self.source, "DataFrame"):
            return self.source.to_series(position)
        return self.series[position]

    def numeric_matrix(self) -> Array | None:
        """The whole table, if it is meant and is an array of numbers."""
        source = self.source
        is_numeric = type(source) is np.ndarray and source.dtype.kind in "biuf"
        return source if is_numeric and len(self.chosen) == source.shape[1] else None

    def numbers(self) -> Array | list[Array]:
        """The columns as numbers, with NaN where one is missing."""
        matrix = self.numeric_matrix()
        if matrix is not None:
            return matrix
        if self.shape[0] <= FEW_ROWS and type(self.source) is np.ndarray:
            # Whatever is amiss gets its message below.
            with suppress(TypeError, ValueError):
                matrix = np.array(self.source.take(self.chosen, axis=1).tolist(), dtype=np.float64)
                if not np.isinf(matrix).any():
                    return matrix
        columns = [self._as_numbers(index) for index in range(len(self.chosen))]
        for index, values in enumerate(columns):
            # The core would find it too, but knows neither the column's name nor its position.
            if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
                raise ValueError(f"{self.name(index)} contains infinity at row {infinite.argmax()}")
        return columns

    def _as_numbers(self, index: int) -> Array:
        column = self.column(index)
        values = np.asarray(column)
        if np.ma.isMaskedArray(column):
            values = np.where(np.ma.getmaskarray(column), np.nan, values)
        if values.dtype.kind in "biuf":
            return values
        try:
            if values.dtype.kind in "mMc":
                raise ValueError(f"its dtype is {values.dtype}")
            try:
                return values.astype(np.float64)
            except TypeError:
                # NumPy takes None as NaN, but not pandas' NA.
                return np.where(is_missing(values), np.nan, values).astype(np.float64)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(
                f"{self.name(index)} is modelled as Gaussian, but does not hold real numbers "
                f"({error}): convert it, or choose another kind"
            ) from None

    def kind(self, index: int) -> str:
        """The model that suits the column's type."""
        column = self.column(index)
        if is_from("polars", column, "Series"):
            own = column.dtype.to_python()
        elif column.dtype.name == "category":
            return "categorical"
        elif column.dtype.name == "object":
            own = _type_of_objects(np.asarray(column))
        else:
            own = {"b": bool, "i": int, "u": int, "f": float}.get(column.dtype.kind, str)
        if _holds_times(column):
            raise ValueError(
                f"{self.name(index)} holds times: convert them to numbers, "
                "or declare the column 'categorical' in kinds"
            )
        if issubclass(own, bool | np.bool_):
            return "bernoulli"
        return "gaussian" if issubclass(own, Real | Decimal) else "categorical"


def _type_of_objects(values: Array) -> type:
    """The type of the first value that is not missing."""
    for start in range(0, len(values), 256):
        some = values[start : start + 256]
        present = some[~is_missing(some)]
        if len(present) > 0:
            return type(present[0])
    return object


def _holds_times(column: Any) -> bool:
    if is_from("polars", column, "Series"):
        return column.dtype.is_temporal()
    return column.dtype.kind in "mM"


def read_columns(estimator: Any, X: Matrix, *, reset: bool) -> Columns:
    """``X`` with the number and names of its columns recorded (``reset``) or checked."""
    if not reset:
        require_fitted(estimator)
    names = column_names(X)
    check_column_names(estimator, names, reset=reset)
    source = X if type(X) is np.ndarray else _array_or_frame(X, keeps_types=reset)
    shape = source.shape
    if len(shape) != 2 or 0 in shape or hasattr(source, "tocsr"):
        # Raises the message that users know.
        check_array(source, dtype=None, ensure_all_finite=False, estimator=estimator)
    if type(source) is np.ndarray and source.dtype.kind == "c":
        raise ValueError("Complex data not supported in X")
    check_column_count(estimator, shape[1], reset=reset)
    series = [column for _, column in source.items()] if hasattr(source, "items") else []
    return Columns(source, names, range(shape[1]), series)


def _as_objects(frame: Any) -> Array:
    """``to_numpy`` takes several times as long for a block of columns as ``iat`` for a cell."""
    n_rows, n_cols = frame.shape
    # pandas does not publish this number, which decides only the speed.
    n_blocks = getattr(getattr(frame, "_mgr", None), "nblocks", 0)
    if n_rows != 1 or n_blocks < 4 or 2 * n_blocks < n_cols:
        return frame.to_numpy(dtype=object)
    cells, row = frame.iat, np.empty((1, n_cols), dtype=object)
    for index in range(n_cols):
        cell = cells[0, index]
        is_number = isinstance(cell, np.generic) and cell.dtype.kind in "biuf"
        row[0, index] = cell.item() if is_number else cell
    return row


def _array_or_frame(X: Matrix, *, keeps_types: bool) -> Any:
    """An array wherever that loses nothing and saves time."""
    if is_from("pyarrow", X, "Table", "RecordBatch"):
        X = X.to_pandas()
    if is_from("pandas", X, "DataFrame"):
        if len(X) <= FEW_ROWS and not keeps_types:
            return _as_objects(X)
        dtypes = X.dtypes.tolist()
        is_numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
        return X.to_numpy() if is_numeric and len(set(dtypes)) == 1 else X
    if is_from("polars", X, "DataFrame"):
        if 0 < len(X) <= FEW_ROWS and not keeps_types:
            return np.array(X.rows(), dtype=object)
        dtypes = set(X.dtypes)
        is_uniform = len(dtypes) == 1 and dtypes.pop().to_python() in (int, float)
        return X.to_numpy() if is_uniform and not any(X.null_count().row(0)) else X
    if np.ma.isMaskedArray(X) or hasattr(X, "tocsr"):
        return X
    array = np.asarray(X)
    if not isinstance(X, list | tuple):
        return array
    # As one array, a list's booleans would become numbers, and its numbers strings.
    is_whole = array.dtype.kind in "biu" and array.ndim == 2
    is_faithful = is_whole and (not keeps_types or len(set(map(type, X[0]))) == 1)
    return array if is_faithful else np.array(X, dtype=object)
