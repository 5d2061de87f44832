"""The levels of one categorical column: which are pooled as infrequent, and which is dropped."""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from statrs_py._inputs.parameters import check_integer, check_real
from statrs_py._inputs.unseen import match_values
from statrs_py._types import Array, Integers

# In a shorter column, levels that occur once may be ordinary ones.
_FEWEST_IDENTIFIERS = 100


class Levels(NamedTuple):
    categories: Array
    is_infrequent: Array
    # The index of a category, or None. To drop an infrequent one is to drop them all.
    dropped: int | None

    def outputs(self) -> Integers:
        """Each category's place among the column's outputs, or -1. The pooled ones come last."""
        places = np.arange(len(self.categories))
        if self.is_infrequent.any():
            places -= self.is_infrequent.cumsum()
            places[self.is_infrequent] = np.count_nonzero(~self.is_infrequent)
        if self.dropped is None:
            return places
        gap = places[self.dropped]
        return np.where(places == gap, -1, places - (places > gap))

    def labels(self) -> list[str]:
        """For each category, what its output is called after the column's name."""
        pairs = zip(self.categories, self.is_infrequent.tolist(), strict=True)
        return ["infrequent" if is_pooled else str(value) for value, is_pooled in pairs]


class Cap(NamedTuple):
    """``min_frequency`` as a number of rows, and ``max_categories``."""

    fewest_rows: float
    most_levels: int | None

    @classmethod
    def checked(cls, min_frequency: Any, max_categories: Any, n_rows: int) -> Self:
        fewest: float = 0
        if isinstance(min_frequency, Integral):
            fewest = check_integer("min_frequency", min_frequency, 1)
        elif min_frequency is not None:
            fewest = n_rows * check_real("min_frequency, as a share,", min_frequency, 0, 1)
        if max_categories is not None:
            max_categories = check_integer("max_categories", max_categories, 1)
        return cls(fewest, max_categories)

    @property
    def is_set(self) -> bool:
        return self.fewest_rows > 0 or self.most_levels is not None

    def infrequent(self, counts: Integers) -> Array:
        """Which levels are pooled. The pool is one of ``most_levels``, as in scikit-learn."""
        is_infrequent = counts < self.fewest_rows
        if self.most_levels is not None and np.count_nonzero(~is_infrequent) >= self.most_levels:
            rarest_first = np.argsort(counts, kind="stable")
            is_infrequent[rarest_first[: len(counts) - self.most_levels + 1]] = True
        return is_infrequent


def are_identifiers(counts: Integers) -> bool:
    """Whether nine cells in ten hold a value that occurs only once.

    That share is Good and Turing's estimate of the chance that a new row's value is unseen.
    """
    if len(counts) < _FEWEST_IDENTIFIERS:
        return False
    return bool(10 * np.count_nonzero(counts == 1) >= 9 * counts.sum())


def dropped_by_rule(rule: str | None, is_infrequent: Array) -> int | None:
    """For "first" and "if_binary", under which the pooled levels count as one, the last."""
    if rule is None or len(is_infrequent) == 0:
        return None
    n_levels = np.count_nonzero(~is_infrequent) + is_infrequent.any()
    return int(is_infrequent.argmin()) if rule == "first" or n_levels == 2 else None


def dropped_by_name(level: Any, categories: Array, is_infrequent: Array, name: str) -> int:
    (index,) = match_values(np.fromiter([level], object), categories, name).tolist()
    if index < 0:
        raise ValueError(
            f"drop names the level {level!r}, which {name} does not have: "
            f"it has such as {categories[:5].tolist()}"
        )
    if is_infrequent[index]:
        raise ValueError(f"drop names the level {level!r} of {name}, which is pooled as infrequent")
    return index
