"""Tables whose columns may differ in type, read column by column. Does not load scikit-learn.

Converting a frame as a whole would turn its times into counts of their unit, and lose the name of
a column that fails. Each library has a branch of its own, since narwhals takes several times as
long to list the columns, and longer to open a frame than a model takes to predict one row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from statrs_py._inputs.categories import is_from
from statrs_py._inputs.columns import Kind, column_kind, column_numbers, plain_floats
from statrs_py._inputs.parameters import require_unmasked
from statrs_py._statrs import columns as _core
from statrs_py._types import Array, Matrix

# Up to here Python objects are quicker than a call to NumPy or pandas for each column.
FEW_ROWS = 16

# The number of cells from which the work per cell outweighs the work per call.
MANY_CELLS = 4096


def column_names(X: Matrix) -> list[Any] | None:
    """The names of a data frame's columns, or None if ``X`` is not a frame."""
    if type(X) is np.ndarray:
        return None
    if is_from("pandas", X, "DataFrame"):
        return X.columns.tolist()
    if is_from("pyarrow", X, "Table", "RecordBatch"):
        return X.column_names
    if is_from("polars", X, "LazyFrame"):
        raise TypeError("expected a data frame, got a LazyFrame: call its collect() first")
    # A pandas series offers its index's labels as attributes.
    return list(X.columns) if hasattr(type(X), "columns") else None


def frame_columns(X: Matrix) -> list[Any] | None:
    """The columns of a pandas, polars or Arrow frame in its own types; otherwise None."""
    if is_from("pandas", X, "DataFrame"):
        return [column for _, column in X.items()]
    if is_from("polars", X, "DataFrame"):
        return X.get_columns()
    return X.columns if is_from("pyarrow", X, "Table", "RecordBatch") else None


def bare_columns(X: Matrix) -> list[Any] | None:
    """As `frame_columns`, but from pandas their arrays: a series takes far longer to make."""
    # pandas does not publish this method, which decides only the speed.
    arrays = getattr(type(X), "_iter_column_arrays", None)
    return frame_columns(X) if arrays is None else list(arrays(X))


def frame_like(frame: Any, columns: dict[Any, Array]) -> Any:
    """A frame of the same library with these columns."""
    is_arrow = is_from("pyarrow", frame, "Table", "RecordBatch")
    return type(frame).from_pydict(columns) if is_arrow else type(frame)(columns)


def describe_column(table: str, names: Sequence[Any] | None, position: int) -> str:
    """For messages."""
    return f"column {position if names is None else names[position]!r} of {table}"


def as_reals(name: str, value: Any, names: Sequence[Any] | None = None) -> Array:
    """A frame, series, array or list as booleans, integers or floats of the same shape.

    A missing cell becomes NaN. ``names`` are those of an array's columns, for messages.
    """
    require_unmasked(name, value)
    if (whole := numeric_frame(value)) is not None:
        return whole
    columns = frame_columns(value)
    if columns:
        names = column_names(value)
    else:
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return array
        if (numbers := plain_floats(array)) is not None:
            return numbers
        if array.ndim != 2 or array.size == 0:
            heading = getattr(value, "name", None)
            name = describe_column(name, [heading], 0) if heading else name
            return column_numbers(array.ravel(), name).reshape(array.shape)
        columns = list(array.T)
    return np.array(
        [column_numbers(own, describe_column(name, names, j)) for j, own in enumerate(columns)]
    ).T


def numeric_frame(X: Matrix) -> Array | None:
    """A frame of plain numbers as one array, by its library's own conversion."""
    if is_from("polars", X, "DataFrame"):
        is_plain = all(dtype.to_python() in (bool, int, float) for dtype in X.dtypes)
        values = X.to_numpy() if is_plain else None
    elif not is_from("pandas", X, "DataFrame"):
        return None
    elif _is_small(X) and (values := X.to_numpy()).dtype.kind in "biuf":
        # Asking for the dtypes would take longer than a conversion in vain.
        return values
    else:
        dtypes = set(X.dtypes)
        is_plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
        values = X.to_numpy(dtype=np.result_type(*dtypes)) if dtypes and is_plain else None
    return values if values is not None and values.dtype.kind in "biuf" else None


def _is_small(frame: Any) -> bool:
    """Not a single column, which pandas fails to convert if it holds Arrow dates."""
    n_rows, n_cols = frame.shape
    return n_cols > 1 and n_rows * n_cols < MANY_CELLS


def require_finite_frame(name: str, table: Matrix, numbers: Array) -> None:
    """`require_finite_cells` at the speed of memory, given the table as an array."""
    if numbers.dtype.kind != "f" or column_names(table) is None:
        return
    if not _core.all_finite(numbers.reshape(1, -1, order="A")):
        require_finite_cells(name, table)


def require_finite_cells(name: str, frame: Any) -> None:
    """Names the first column with NaN or infinity. The core finds these, but knows no names."""
    names = column_names(frame)
    for position, column in enumerate(frame_columns(frame) or ()):
        described = describe_column(name, names, position)
        values = column_numbers(column, described)
        if not (finite := np.isfinite(values)).all():
            row = finite.argmin()
            found = "NaN, a missing value," if np.isnan(values[row]) else "infinity"
            raise ValueError(
                f"{described} contains {found} at row {row}: drop such rows, or fill those cells, "
                "as SimpleImputer and statrs_py.preprocessing.TableEncoder do"
            ) from None


@dataclass(slots=True)
class Columns:
    """Some of the columns of ``X``, for a model that takes each in its own way."""

    # An array, or else the frame's columns.
    source: Array | list[Any]
    n_rows: int
    names: list[Any] | None
    chosen: Sequence[int]

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self.chosen)

    def select(self, positions: Sequence[int]) -> "Columns":
        return Columns(self.source, self.n_rows, self.names, positions)

    def name(self, index: int) -> str:
        return describe_column("X", self.names, self.chosen[index])

    def column(self, index: int) -> Any:
        position = self.chosen[index]
        return self.source[position] if isinstance(self.source, list) else self.source[:, position]

    def kind(self, index: int) -> Kind:
        return column_kind(self.column(index))

    def numeric_matrix(self) -> Array | None:
        """The whole table, if it is chosen and is an array of numbers."""
        source = self.source
        if type(source) is not np.ndarray or source.dtype.kind not in "biuf":
            return None
        return source if len(self.chosen) == source.shape[1] else None

    def few_rows(self) -> Array | None:
        """The chosen columns as one array, if they are short and lie in one."""
        if self.n_rows > FEW_ROWS or type(self.source) is not np.ndarray:
            return None
        return self.source.take(self.chosen, axis=1)

    def numbers(self, need: str) -> Array | list[Array]:
        """The columns as numbers, with NaN where missing. ``need`` tells a message why."""
        if (matrix := self.numeric_matrix()) is not None:
            return matrix
        if (cells := self.few_rows()) is not None and (matrix := plain_floats(cells)) is not None:
            return matrix
        advice = "if it holds categories, give its cells one type and fit it as 'categorical'"
        return [
            column_numbers(self.column(index), f"{self.name(index)} {need}, and", advice)
            for index in range(len(self.chosen))
        ]

    def require_no_infinity(self) -> None:
        """Names the first column of numbers that has one."""
        for index in range(len(self.chosen)):
            try:
                infinite = np.isinf(column_numbers(self.column(index), self.name(index)))
            except (TypeError, ValueError):
                continue
            if infinite.any():
                message = f"{self.name(index)} contains infinity at row {infinite.argmax()}"
                raise ValueError(message) from None


def array_or_frame(X: Matrix, *, keeps_types: bool) -> Any:
    """``X`` as an array wherever that loses nothing and saves time."""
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
    if is_from("pyarrow", X, "Table", "RecordBatch"):
        if 0 < len(X) <= FEW_ROWS and not keeps_types:
            return np.array([column.to_pylist() for column in X.columns], dtype=object).T
        return X
    if np.ma.isMaskedArray(X) or hasattr(X, "tocsr"):
        return X
    array = np.asarray(X)
    if not isinstance(X, list | tuple):
        return array
    # As one array, a list's booleans would become numbers, and its numbers strings.
    is_whole = array.dtype.kind in "biu" and array.ndim == 2
    is_faithful = is_whole and (not keeps_types or len(set(map(type, X[0]))) == 1)
    return array if is_faithful else np.array(X, dtype=object)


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
