"""A column's cells among the categories that a model knows. Does not load scikit-learn.

A category that the model has never seen is left out. So one that only looks new, because its type,
precision or spelling has changed, must be matched or reported.
"""

import warnings
from bisect import bisect_left
from datetime import date, time, timedelta
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np

from statrs_py._inputs.categories import Codes, encode, index_of, own_codes, positions
from statrs_py._inputs.frames import Columns
from statrs_py._inputs.text import by_folded_text, warn_of_new_variants
from statrs_py._types import Array

MISSING, UNSEEN = -1, -2

# Fewer new cells than this say nothing about their column.
FEWEST_UNSEEN = 3


class Known:
    """A column's sorted categories. Their indexes are kept, so that one new row costs little."""

    def __init__(self, values: Array) -> None:
        self.values = values

    @cached_property
    def index(self) -> dict[Any, int]:
        return index_of(self.values)

    @cached_property
    def by_folded_text(self) -> dict[str, Any]:
        return by_folded_text(self.values)


def category_codes(
    X: Columns, categories: list[Known], *, expects_unseen: bool = False
) -> Array | list[Array]:
    """`match_categories` for each column, as a matrix or a list of columns."""

    def column_codes(index: int) -> Array:
        column, known = X.column(index), categories[index]
        own = own_codes(column)
        if own and own[0].dtype == known.values.dtype and np.array_equal(own[0], known.values):
            return own[1]
        codes = match_categories(column, known, X.name(index), expects_unseen=expects_unseen)
        return codes.astype(np.int8) if len(known.values) < 128 else codes

    if (cells := X.few_rows()) is None:
        return list(map(column_codes, range(len(categories))))
    rows = [list(map(_quick_code, categories, row)) for row in cells.tolist()]
    codes = np.array(rows)
    if any(UNSEEN in row for row in rows):
        for index in np.flatnonzero(codes.min(axis=0) == UNSEEN).tolist():
            codes[:, index] = column_codes(index)
    return codes


def _quick_code(categories: Known, value: Any) -> int:
    """May call a value unseen that `match_categories` finds, or finds to be missing."""
    if value is None or (type(value) is float and value != value):
        return MISSING
    known = categories.values
    try:
        place = bisect_left(known, value)
        return place if place < len(known) and known.item(place) == value else UNSEEN
    except (TypeError, ValueError, ArithmeticError):
        return UNSEEN


def match_categories(column: Any, categories: Known, name: str, *, expects_unseen: bool) -> Codes:
    """Each row's index among the categories; or ``MISSING``, or ``UNSEEN``."""
    known = categories.values
    unseen: list[Array] = []

    def choose_codes(values: Array) -> Array:
        places = match_values(values, known, name, categories.index)
        unseen.append(values[places < 0])
        return np.where(places < 0, UNSEEN, places)

    codes = encode(column, name, choose_codes)
    if len(unseen[0]) > 0 and len(known) > 0:
        require_same_type(known, unseen[0], name)
        warn_of_new_variants(unseen[0], categories.by_folded_text, name)
        n_unseen, n_present = np.count_nonzero(codes == UNSEEN), np.count_nonzero(codes != MISSING)
        if n_unseen >= FEWEST_UNSEEN and 2 * n_unseen > n_present and not expects_unseen:
            warnings.warn(
                f"most cells of {name} ({n_unseen} of {n_present}) hold categories unseen in "
                f"fitting, and are left out: it has {unseen[0][:3].tolist()}, and was fitted on "
                f"such as {known[:3].tolist()}. Code it as it was then, or drop the column",
                stacklevel=2,
            )
    return codes


def match_values(
    values: Array, known: Array, name: str, index: dict[Any, int] | None = None
) -> Array:
    """As `positions`, but a number also matches itself rounded to a lower precision."""
    places = positions(values, known, index)
    is_narrow = values.dtype.char in "ef"
    if (places.min(initial=0) >= 0 and not is_narrow) or not _are_real(values, known):
        return places
    precision = np.float16 if "e" in (values.dtype.char, known.dtype.char) else np.float32
    new, old = values.astype(np.float64), known.astype(np.float64)
    with np.errstate(over="ignore"):
        new_rounded, old_rounded = new.astype(precision), old.astype(precision)
    first, end = (old_rounded.searchsorted(new_rounded, side) for side in ("left", "right"))
    first = np.minimum(first, len(known) - 1)
    is_rounding = (new == old_rounded[first]) | (old[first] == new_rounded) | (new == old[first])
    # Whole numbers, such as identifiers, are exact unless their dtype says otherwise.
    may_be_rounded = is_narrow | ((places < 0) & (new != np.floor(new)))
    matches = is_rounding & may_be_rounded & np.isfinite(new_rounded)
    for i in np.flatnonzero(matches & (end - first > 1)).tolist():
        raise ValueError(
            f"{name} has {values[i]}, which in {precision.__name__} could be any of the "
            f"categories {known[first[i] : end[i]][:3].tolist()}: keep its precision"
        )
    return np.where(matches, first, places)


def require_same_type(known: Array, values: Array, name: str) -> None:
    """Numbers for strings or intervals, or strings for bytes, would count as new categories."""
    if len(known) == 0:
        return
    examples = values if values.dtype.kind == "O" else values[:1]
    for own, index in {type(value): index for index, value in enumerate(examples)}.items():
        if _family(own) is not _family(type(known[0])):
            raise ValueError(
                f"{name} holds values such as {values.item(index)!r}, but was fitted on such as "
                f"{known.item(0)!r}: convert the whole column to that type"
            )


def _family(own: type) -> type:
    """Values of two of these types are never equal."""
    if issubclass(own, date | time | timedelta | np.datetime64 | np.timedelta64):
        return date
    if issubclass(own, Number | np.bool_):
        return Number
    return next(kind for kind in (str, bytes, object) if issubclass(own, kind))


def _are_real(*arrays: Array) -> bool:
    def is_real(values: Array) -> bool:
        if len(values) == 0 or _family(type(values[0])) is not Number:
            return False
        return values.dtype.kind != "O" or set(map(_family, set(map(type, values)))) == {Number}

    return all(map(is_real, arrays))
