"""One column of a table: what kind of values it holds, and its numbers. Does not load scikit-learn.

A column is a one-dimensional array, a pandas or polars series, or an Arrow column.
"""

import sys
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain, pairwise
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from statrs_py._inputs.categories import is_from, is_missing
from statrs_py._types import Array, Floats

# "category" is a type that the user chose for the column. "unknown" is one of objects, all missing.
Kind: TypeAlias = Literal[
    "flag", "number", "time", "text", "category", "nested", "other", "unknown"
]

ENCODING_ADVICE = "if it holds categories, encode it with statrs_py.preprocessing.TableEncoder"


def column_kind(column: Any) -> Kind:
    """By the column's type; for objects, by the first that is not missing."""
    if is_from("polars", column, "Series"):
        if is_from("polars", column.dtype, "Categorical", "Enum"):
            return "category"
        own = list if column.dtype.is_nested() else column.dtype.to_python()
    elif is_from("pyarrow", column, "ChunkedArray", "Array"):
        if is_from("pyarrow", column.type, "DictionaryType"):
            return "category"
        own = list if column.type.num_fields > 0 else np.asarray(column[:0]).dtype.type
    else:
        own = column.dtype.type
        if own.__name__ == "CategoricalDtypeType":
            return "category"
    if own not in (np.object_, object, type(None)):
        return _kind_of_type(own)
    for start, end in pairwise(chain([0], range(4, len(column) + 256, 256))):
        some = np.asarray(getattr(column, "iloc", column)[start:end])
        if np.ndarray in map(type, some):
            return "nested"
        present = some[~is_missing(some)]
        if len(present) > 0:
            return _kind_of_type(type(present[0]))
    return "unknown"


def _kind_of_type(own: type) -> Kind:
    # Times come first, since NumPy's durations count as integers.
    period = getattr(sys.modules.get("pandas"), "Period", None)
    if own is period or issubclass(own, date | time | timedelta | np.datetime64 | np.timedelta64):
        return "time"
    if issubclass(own, bool | np.bool_):
        return "flag"
    if issubclass(own, Real | Decimal):
        return "number"
    if issubclass(own, list | dict | set):
        return "nested"
    return "text" if issubclass(own, str | bytes) else "other"


def times_error(name: str) -> ValueError:
    return ValueError(
        f"{name} holds times or durations, which are not numbers until they have a unit: convert "
        "them, as with (dates - start) / np.timedelta64(1, 'D'), or .dt.total_seconds() for "
        "durations"
    )


def describe_wrong_dtype(name: str, dtype: np.dtype[Any], *, is_table: bool) -> str:
    advice = f": {ENCODING_ADVICE}" if is_table and dtype.kind in "SUT" else ""
    return f"{name} must hold real numbers, got dtype {dtype}{advice}"


def column_numbers(column: Any, name: str, advice: str = ENCODING_ADVICE) -> Array:
    """The column as booleans, integers or floats, with NaN where a value is missing.

    ``advice`` is for a column that has text.
    """
    # NumPy takes ten times as long to find a polars column's conversion.
    values = column.to_numpy() if is_from("polars", column, "Series") else np.asarray(column)
    if values.dtype.kind in "mM":
        raise times_error(name)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    if np.ma.isMaskedArray(column):
        values = np.where(np.ma.getmaskarray(column), np.nan, values)
    if values.dtype.kind in "biuf":
        return values
    if (numbers := plain_floats(values)) is not None:
        return numbers
    return np.array([_number(cell, row, name, advice) for row, cell in enumerate(values.tolist())])


def plain_floats(cells: Array) -> Floats | None:
    """An array as floats, unless some cell needs a closer look."""
    if cells.dtype.kind not in "biufOSUT":
        return None
    # NumPy would turn its own times into counts of their unit.
    if cells.dtype.kind == "O" and {np.datetime64, np.timedelta64} & set(map(type, cells.flat)):
        return None
    try:
        return cells.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        return None


def _number(cell: Any, row: int, name: str, advice: str) -> float:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return np.nan
    if type(cell) is not float and _kind_of_type(type(cell)) == "time":
        raise times_error(name)
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError) as error:
        if isinstance(cell, str | bytes):
            raise ValueError(
                f"{name} must hold real numbers, but has text such as {cell[:40]!r} at row {row}. "
                "Convert it when reading the file (na_values, decimal and thousands in "
                f"pandas.read_csv); or, {advice}"
            ) from None
        # As in NumPy, rows of unequal length are a ValueError.
        is_row = isinstance(cell, list | tuple | np.ndarray)
        kind = TypeError if isinstance(error, TypeError) and not is_row else ValueError
        raise kind(f"{name} holds no real number at row {row} ({error}): convert it") from None
