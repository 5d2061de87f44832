"""The categorical columns of a model: their categories, counts and log probabilities.

The columns' tables lie side by side in one array of classes × categories, so that the core gets a
single argument however many columns there are. The core sees whole numbers only: the data itself
if every column holds them in a short range, and otherwise each category's code.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from statrs_py._base.state import State
from statrs_py._inputs.frames import Columns
from statrs_py._inputs.kinds import find_categories
from statrs_py._inputs.text import warn_of_variants
from statrs_py._inputs.unseen import FEWEST_UNSEEN, Known, category_codes
from statrs_py._statrs import naive_bayes as _core
from statrs_py._types import Array, Floats, Integers, Matrix
from statrs_py.naive_bayes._discrete import split_limit
from statrs_py.naive_bayes._statistics import CategoryCounts, split
from statrs_py.naive_bayes._terms import CategoricalTerm, Labels, Terms

# Whole numbers below this, and their differences, are exact as floats.
_LARGEST_WHOLE = 2**50

# Enough to notice a column most of whose cells are new.
_SAMPLED_ROWS = 64


class CategoryColumns:
    """The frequency of each category in each class, for each categorical column."""

    n_categories_: Integers
    _categories: list[Array]
    _counts: Floats
    _log_probs: Floats

    @property
    def categories_(self) -> tuple[Array, ...]:
        """Each column's sorted categories."""
        return tuple(self._categories)

    @property
    def category_count_(self) -> tuple[Floats, ...]:
        """For each column, the weight of each class and category."""
        return self._by_column(self._counts)

    @category_count_.setter
    def category_count_(self, tables: Sequence[Floats]) -> None:
        self._counts = self._side_by_side("category_count_", tables)

    @property
    def feature_log_prob_(self) -> tuple[Floats, ...]:
        """For each column, the log probability of each category in each class."""
        return self._by_column(self._log_probs)

    @feature_log_prob_.setter
    def feature_log_prob_(self, tables: Sequence[Floats]) -> None:
        self._log_probs = self._side_by_side("feature_log_prob_", tables)

    def _by_column(self, table: Floats) -> tuple[Floats, ...]:
        return split(table, self._categories)

    def _side_by_side(self, name: str, tables: Sequence[Floats]) -> Floats:
        shapes = [np.shape(table) for table in tables]
        expected = [table.shape for table in self._by_column(self._counts)]
        if shapes != expected:
            raise ValueError(f"{name} must have the shapes {expected}, got {shapes}")
        return np.hstack([self._counts[:, :0], *tables])

    def _learn_categories(
        self, chunk: CategoryCounts, alpha: Floats, least: Integers, *, first: bool
    ) -> None:
        """``alpha`` and ``least``, the fewest categories, have one entry per column."""
        if not first:
            chunk = CategoryCounts(chunk.names, self._categories, self._counts).merged(chunk)
        names, categories, counts = chunk
        if least.any():
            categories, tables = list(categories), list(split(counts, categories))
            for j in np.flatnonzero(least).tolist():
                categories[j], tables[j] = _fill_numbering(categories[j], tables[j], least[j])
            counts = np.hstack([counts[:, :0], *tables])
        are_new = first or categories is not self._categories
        self._categories, self._counts = categories, counts

        sizes = np.array([len(known) for known in categories], dtype=np.int64)
        self.n_categories_ = np.maximum(sizes, least)
        totals = np.zeros((len(counts), len(sizes)))
        totals[:, sizes > 0] = np.add.reduceat(counts, (sizes.cumsum() - sizes)[sizes > 0], axis=1)
        # A class without counts is uniform for any alpha, and so in the limit.
        added = np.where(totals > 0, alpha, 1.0)
        self._totals = totals + added * self.n_categories_
        self._log_probs = _core.log(counts + added.repeat(sizes, axis=1))
        self._log_probs -= _core.log(self._totals).repeat(sizes, axis=1)
        if are_new:
            self._index_categories()
            for index, known in enumerate(categories):
                warn_of_variants(known, partial(self._weights_in, index), names[index])

    def _weights_in(self, column: int) -> Floats:
        return self.category_count_[column].sum(axis=0)

    def _index_categories(self) -> None:
        sizes = np.array([len(known) for known in self._categories], dtype=np.int64)
        self._known = list(map(Known, self._categories))
        self._slots_of_codes = _slots(_codes_in_turn(sizes), sizes)
        self._slots_of_values = _slots_of_values(self._categories, sizes)

    def _get_state(self) -> State:
        derived = "_known", "_slots_of_codes", "_slots_of_values"
        return {name: value for name, value in vars(self).items() if name not in derived}

    def _set_state(self, state: State) -> None:
        vars(self).update(state)
        if "_categories" in state:
            self._index_categories()

    def _categorical_term(self, X: Columns) -> CategoricalTerm:
        matrix, slots = X.numeric_matrix(), self._slots_of_values
        if matrix is not None and slots is not None and _needs_no_matching(matrix, *slots):
            return CategoricalTerm(matrix, *slots, self._log_probs)
        codes = category_codes(X, self._known)
        return CategoricalTerm(codes, *self._slots_of_codes, self._log_probs)

    def _name_bad_column(self, X: Matrix, table: Columns) -> None:
        """A categorical column's errors have its name already."""

    def _limit_terms(self, terms: Terms) -> tuple[Terms, Terms] | None:
        if terms.categorical is None:
            return None
        totals = self._totals.repeat([len(known) for known in self._categories], axis=1)
        return terms.in_the_limit(*split_limit(self._log_probs, totals), terms.offsets)


def count_categories(X: Columns, labels: Labels) -> CategoryCounts:
    """Each column's categories of non-zero weight, and their counts side by side."""
    if X.shape[1] == 0:
        return CategoryCounts([], [], np.zeros((labels.n_classes, 0)))
    candidates, counts = _count_whole_numbers(X, labels) or _count_codes(X, labels)
    ends = _last_slots(np.array([len(values) for values in candidates]))
    occurs = counts.max(axis=0) > 0
    occurs[ends] = False
    categories = [
        values[occurs[end - len(values) : end]]
        for values, end in zip(candidates, ends.tolist(), strict=True)
    ]
    names = [X.name(index) for index in range(X.shape[1])]
    return CategoryCounts(names, categories, counts.compress(occurs, axis=1))


def _last_slots(sizes: Integers) -> Integers:
    """Each column ends with a slot for the cells that are missing or out of its range."""
    return (sizes + 1).cumsum() - 1


def _count_whole_numbers(X: Columns, labels: Labels) -> tuple[list[Array], Floats] | None:
    """A range of numbers for each column and the counts of their slots, if short ranges do."""
    matrix = X.numeric_matrix()
    if matrix is None:
        return None
    # The counts must not take much more room than the data.
    longest = max(64, 2 * len(matrix) // min(labels.n_classes, 16))
    # A guess from a sample, with a margin, mostly spares a pass over the data.
    ranges = _short_ranges(matrix[:: 16 + len(matrix) // 512], longest)
    if ranges is not None:
        ranges += [-8, 24]
        counts = _core.count_slots(matrix, ranges, labels)
    if ranges is None or counts[:, _last_slots(ranges[:, 1])].any():
        ranges = _short_ranges(matrix, longest)
        if ranges is None:
            return None
        counts = _core.count_slots(matrix, ranges, labels)
    lowest, sizes = ranges.T
    numbers = (_codes_in_turn(sizes) + lowest.repeat(sizes)).astype(matrix.dtype)
    return [numbers[start:end] for start, end in pairwise([0, *sizes.cumsum().tolist()])], counts


def _short_ranges(matrix: Array, longest: int) -> Integers | None:
    """Each column's lowest value and the length of its range, if all values are whole."""
    extremes = _core.whole_number_ranges(matrix)
    if not np.abs(extremes).max() < _LARGEST_WHOLE:
        return None
    ranges = extremes.astype(np.int64)
    ranges[:, 1] -= ranges[:, 0] - 1
    return ranges if ranges[:, 1].max() <= longest else None


def _count_codes(X: Columns, labels: Labels) -> tuple[list[Array], Floats]:
    categories, codes = zip(*[find_categories(X, j) for j in range(X.shape[1])], strict=True)
    ranges = np.array([(0, len(values)) for values in categories])
    return list(categories), _core.count_slots(list(codes), ranges, labels)


def _fill_numbering(categories: Array, counts: Floats, least: int) -> tuple[Array, Floats]:
    """Categories from among 0 to ``least - 1`` are taken to be a part of that numbering."""
    if len(categories) == 0 or not _are_whole(categories):
        return categories, counts
    if categories[0] < 0 or int(categories[-1]) >= least:
        return categories, counts
    filled = np.zeros((len(counts), least))
    filled[:, categories.astype(np.int64)] = counts
    is_flag = categories.dtype.kind == "b" and least == 2
    return np.array([False, True]) if is_flag else np.arange(least), filled


def _are_whole(values: Array) -> bool:
    if values.dtype.kind not in "biuf":
        return False
    numbers = values.astype(np.float64, copy=False)
    return bool(((np.floor(numbers) == numbers) & (np.abs(numbers) < _LARGEST_WHOLE)).all())


def _codes_in_turn(sizes: Integers) -> Integers:
    """0, 1, … for each column's categories."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)


def _slots_of_values(categories: list[Array], sizes: Integers) -> tuple[Integers, Integers] | None:
    """None unless the categories are whole numbers that lie close together."""
    if any(values.dtype.kind not in "biuf" for values in categories) or not sizes.any():
        return None
    floats = np.concatenate(categories, dtype=np.float64)
    if not _are_whole(floats):
        return None
    numbers = floats.astype(np.int64)
    if _ranges(numbers, sizes)[:, 1].sum() > 256 * len(sizes) + 32 * len(numbers):
        return None
    return _slots(numbers, sizes)


def _ranges(numbers: Integers, sizes: Integers) -> Integers:
    """Each column's lowest number and the length of its range, from all their sorted numbers."""
    ranges = np.zeros((len(sizes), 2), dtype=np.int64)
    used = sizes > 0
    lowest, highest = numbers[(sizes.cumsum() - sizes)[used]], numbers[sizes.cumsum()[used] - 1]
    ranges[used, 0], ranges[used, 1] = lowest, highest - lowest + 1
    return ranges


def _slots(numbers: Integers, sizes: Integers) -> tuple[Integers, Integers]:
    """The columns' ranges, and for each slot the index of its category among all, or -1."""
    ranges = _ranges(numbers, sizes)
    lowest, lengths = ranges.T
    first_slots = _last_slots(lengths) - lengths
    columns = np.full((lengths + 1).sum(), -1)
    columns[numbers + (first_slots - lowest).repeat(sizes)] = np.arange(len(numbers))
    return ranges, columns


def _needs_no_matching(matrix: Array, ranges: Integers, columns: Integers) -> bool:
    """False if the dtype may have rounded a category, or a sample of the rows has many new ones."""
    if matrix.dtype.char in "ef" and np.abs(ranges).max() > 2 ** np.finfo(matrix.dtype).nmant:
        return False
    if len(matrix) < FEWEST_UNSEEN:
        return True
    sample = matrix[:: len(matrix) // _SAMPLED_ROWS | 1].copy()
    return _core.largest_unseen_share(sample, ranges, columns) <= 0.25
