"""For models that take each column in its own way: its kind, and the categories that it holds.

Each such model has a parameter ``kinds``, in which a column can be declared "categorical".
"""

from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from statrs_py._inputs.categories import factorize, narrowed, own_codes
from statrs_py._inputs.columns import Kind, times_error
from statrs_py._inputs.frames import Columns
from statrs_py._inputs.parameters import check_choice
from statrs_py._inputs.text import find_unparsed_number, is_text
from statrs_py._types import Array
from statrs_py._warn import warn_caller


def declared_kinds(X: Columns, kinds: Any, choices: Collection[str]) -> dict[int, str]:
    """The parameter ``kinds``, by the position of each column that it names."""
    n_columns = X.shape[1]
    if kinds is None:
        return {}
    if isinstance(kinds, Mapping):
        given = {column_position(X, key, "kinds"): kind for key, kind in kinds.items()}
    elif np.shape(kinds) == (n_columns,):
        given = dict(enumerate(kinds))
    else:
        raise ValueError(
            f"kinds must be a dict, or have one entry for each of the {n_columns} columns; "
            f"got {kinds!r}"
        )
    return {j: check_choice(f"the kind of {X.name(j)}", k, choices) for j, k in given.items()}


def column_position(X: Columns, key: Any, parameter: str) -> int:
    """Of the column that a parameter gives by name or by position."""
    if X.names is not None and key in X.names:
        return X.names.index(key)
    if isinstance(key, Integral) and 0 <= int(key) < X.shape[1]:
        return int(key)
    raise ValueError(f"{parameter} names the column {key!r}, which X does not have")


def undeclared_kind(X: Columns, index: int) -> Kind:
    """The column's own kind. Times and lists are refused, being neither numbers nor categories."""
    kind = X.kind(index)
    if kind == "time":
        raise ValueError(f"{times_error(X.name(index))}; or declare it 'categorical' in kinds")
    if kind == "nested":
        raise TypeError(
            f"{X.name(index)} has several values in a cell, where each argument must be a string "
            "or a number: spread them over columns, or drop the column"
        )
    return kind


def require_categories(X: Columns, index: int) -> None:
    """Numbers that a reader has left as text would each be a category, and tell nothing."""
    name = X.name(index)
    if (
        X.kind(index) == "text"
        and (cell := find_unparsed_number(X.column(index), name)) is not None
    ):
        raise ValueError(
            f"{name} seems to hold numbers, but is text, with cells such as {cell!r}. Convert it "
            "when reading the file (na_values, decimal and thousands in pandas.read_csv); or, if "
            "its values are categories, declare it 'categorical' in kinds"
        )


def warn_of_dates(X: Columns, index: int, categories: Array) -> None:
    """Dates that a reader has left as text are each a category, and new ones tell nothing."""
    if X.kind(index) == "text":
        warn_caller(
            f"{X.name(index)} seems to hold dates, such as {categories.item(0)!r}, but is text, so "
            "each is a level of its own. Parse them and convert them to numbers, as with "
            "(dates - start) / np.timedelta64(1, 'D'), or declare it 'categorical' in kinds",
            UserWarning,
        )


def find_categories(X: Columns, index: int) -> tuple[Array, Array]:
    """A column's sorted categories, which need not all occur, and each cell's code or -1."""
    column, name = X.column(index), X.name(index)
    values, codes = own_codes(column) or factorize(column, name)
    if values.dtype.kind == "O" and not is_text(values):
        values = narrowed(values, name)
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise ValueError(f"{name} contains infinity")
    # The codes of all columns are held at once, so they are kept small.
    return values, codes.astype(np.int8, copy=False) if len(values) < 128 else codes
