"""What a model needs to know of some rows, and how two such summaries become one."""

from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statrs_py._inputs.categories import factorize
from statrs_py._inputs.unseen import match_values, require_same_type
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


class NumberSummary(NamedTuple):
    """The statistics of Gaussian columns."""

    # The weight, mean and standard deviation of each class in each column.
    moments: Floats
    # The values of the columns, end to end, and the number of each column's. A column with more
    # than ``MOST_LEVELS`` distinct ones lists none.
    levels: Floats
    level_counts: NDArray[np.uint8]

    def merged(self, later: "NumberSummary") -> "NumberSummary":
        return NumberSummary(*_core.merge_summaries(self, later))


class Statistics(NamedTuple):
    """The weight of each class, and its statistics for each kind of column that the model has."""

    totals: Floats
    sums: Floats | None = None
    numbers: NumberSummary | None = None
    categories: CategoryCounts | None = None

    def merged(self, later: "Statistics") -> "Statistics":
        """The statistics of both sets of rows."""
        totals, sums, numbers, categories = self
        if sums is not None and later.sums is not None:
            sums = sums + later.sums
        if numbers is not None and later.numbers is not None:
            numbers = numbers.merged(later.numbers)
        if categories is not None and later.categories is not None:
            categories = categories.merged(later.categories)
        return Statistics(totals + later.totals, sums, numbers, categories)


def split(table: Floats, categories: list[Array]) -> tuple[Floats, ...]:
    bounds = np.cumsum([0, *map(len, categories)]).tolist()
    return tuple(table[:, start:end] for start, end in pairwise(bounds))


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
    values = new[0]
    if values.dtype != known.dtype and "f" in (values.dtype.kind, known.dtype.kind):
        # A category keeps the precision that it first came in.
        matches = match_values(values, known, name)
        values = np.where(matches < 0, values, known[matches])
    categories, places = factorize(np.concatenate([known, values]), name)
    counts = np.zeros((len(earlier), len(categories)))
    counts[:, places[: len(known)]] = earlier
    np.add.at(counts.T, places[len(known) :], new[1].T)
    return categories, counts
