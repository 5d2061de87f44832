"""What a model needs to know of some rows, and how two such summaries become one."""

from itertools import count, pairwise
from numbers import Number
from typing import NamedTuple

import numpy as np

from statrs_py._inputs.categories import factorize
from statrs_py._statrs import naive_bayes as _core
from statrs_py._types import Array, Floats


class CategoryCounts(NamedTuple):
    """Each column's name for messages, its categories, and all their counts side by side."""

    names: list[str]
    categories: list[Array]
    counts: Floats

    def merged(self, later: "CategoryCounts") -> "CategoryCounts":
        """The counts of both, over the categories of either."""
        places = self._places_of(later)
        if places is not None:
            counts = self.counts.copy()
            counts[:, places] += later.counts
            return CategoryCounts(later.names, self.categories, counts)
        columns = zip(self.by_column(), later.by_column(), later.names, strict=True)
        pairs = [_merge_column(*column) for column in columns]
        counts = np.hstack([later.counts[:, :0], *(table for _, table in pairs)])
        return CategoryCounts(later.names, [categories for categories, _ in pairs], counts)

    def _places_of(self, later: "CategoryCounts") -> list[int] | None:
        """Where each of the later categories lies among these, unless one is new."""
        places: list[int] = []
        first = 0
        for known, values in zip(self.categories, later.categories, strict=True):
            if known.dtype != values.dtype:
                return None
            index = dict(zip(known.tolist(), count(first)))
            places += [index.get(value, -1) for value in values.tolist()]
            first += len(known)
        return None if -1 in places or first != self.counts.shape[1] else places

    def by_column(self) -> list[tuple[Array, Floats]]:
        return list(zip(self.categories, split(self.counts, self.categories), strict=True))


class Statistics(NamedTuple):
    """By class, for each kind of column that the model has."""

    sums: Floats | None = None
    moments: Floats | None = None
    categories: CategoryCounts | None = None

    def merged(self, later: "Statistics") -> "Statistics":
        """The statistics of both sets of rows."""
        sums, moments, categories = self
        if sums is not None and later.sums is not None:
            sums = sums + later.sums
        if moments is not None and later.moments is not None:
            moments = _core.merge_moments(moments, later.moments)[0]
        if categories is not None and later.categories is not None:
            categories = categories.merged(later.categories)
        return Statistics(sums, moments, categories)


def split(table: Floats, categories: list[Array]) -> tuple[Floats, ...]:
    bounds = np.cumsum([0, *map(len, categories)]).tolist()
    return tuple(table[:, start:end] for start, end in pairwise(bounds))


def is_text(values: Array) -> bool:
    return len(values) > 0 and isinstance(values[0], str | bytes)


def _type_of(values: Array) -> type:
    """Values of two of these types are never equal."""
    if values.dtype.kind in "mM":
        return object
    if isinstance(values[0], Number | np.bool_):
        return Number
    return next(kind for kind in (str, bytes, object) if isinstance(values[0], kind))


def require_same_type(known: Array, values: Array, name: str) -> None:
    """Numbers for strings or intervals, or strings for bytes, would all count as new categories."""
    if len(known) > 0 and len(values) > 0 and _type_of(known) is not _type_of(values):
        (new,), (old,) = values[:1].tolist(), known[:1].tolist()
        raise ValueError(f"{name} holds values such as {new!r}, but was fitted on such as {old!r}")


def _merge_column(
    old: tuple[Array, Floats], new: tuple[Array, Floats], name: str
) -> tuple[Array, Floats]:
    """One column's categories and counts from two chunks."""
    if old[0].tolist() == new[0].tolist():
        return old[0], old[1] + new[1]
    # Categories that only ``min_categories`` declared are declared afresh.
    occurs = old[1].any(axis=0)
    known, earlier = old[0][occurs], old[1][:, occurs]
    if len(known) == 0 or len(new[0]) == 0:
        return (known, earlier) if len(known) > 0 else new
    require_same_type(known, new[0], name)
    categories, places = factorize(np.concatenate([known, new[0]]), name)
    counts = np.zeros((len(earlier), len(categories)))
    counts[:, places[: len(known)]] = earlier
    counts[:, places[len(known) :]] += new[1]
    return categories, counts
