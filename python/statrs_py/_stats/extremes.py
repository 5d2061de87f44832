"""The least and greatest values of a stream, and how far out the next one would lie."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from statrs_py._statrs import montecarlo as _core
from statrs_py._types import Floats

# A tail is judged by its values around the ranks r, 4r and 16r, with r at most this.
_FIRST_RANK = 8
_KEPT = 24 * _FIRST_RANK

# Added to the fitted shape, over √r, since too light a tail is the costlier mistake.
_CAUTION = 0.4

# No tail is extended as if it were heavier than this Pareto shape.
_HEAVIEST = 0.8


class Extremes(NamedTuple):
    """Of some draws, those that are among the least or greatest in any of their columns."""

    size: int
    """How many draws they were chosen from."""
    columns: Floats

    @classmethod
    def of(cls, columns: Sequence[Floats]) -> Self:
        kept = [_core.extreme_indices(column, _KEPT) for column in columns]
        rows = kept[0] if len(kept) == 1 else np.unique(np.concatenate(kept))
        return cls(len(columns[0]), np.array([column[rows] for column in columns]))

    def merged(self, other: Self) -> Self:
        return self.extended(list(other.columns))._replace(size=self.size + other.size)

    def extended(self, columns: Sequence[Floats]) -> Self:
        # With the known extremes in front, nearly every new value is dismissed by one comparison.
        both = self.of([np.concatenate(pair) for pair in zip(self.columns, columns, strict=True)])
        return both._replace(size=self.size + len(columns[0]))

    def mean_excesses(self, weights: Floats) -> tuple[float, float]:
        """For a weighted sum of the columns: by how much, on average, a value that is below or
        above all those seen would pass them."""
        below, above = self._both_ends(weights @ self.columns)
        if len(weights) > 1:
            # Terms that cancel over the draws still part beyond them, if their tails differ.
            terms = weights[:, None] * self.columns
            first, others = self._both_ends(terms[0]), self._both_ends(-terms[1:].sum(axis=0))
            left_below, left_above = first[0] - others[0], first[1] - others[1]
            below, above = max(below, left_below, -left_above), max(above, left_above, -left_below)
        return below, above

    def _both_ends(self, values: Floats) -> tuple[float, float]:
        ordered, rank = np.sort(values), min(max(self.size // 128, 1), _FIRST_RANK)
        return _mean_excess(-ordered, rank), _mean_excess(ordered[::-1], rank)


def _mean_excess(descending: Floats, rank: int) -> float:
    """Under a generalised Pareto tail of shape k, fitted as by Pickands (1975).

    The value at rank r is u + σ (r⁻ᵏ − 1) / k, so two gaps give k and σ, and the mean excess over u
    is σ / (1 − k). The first few values, whose luck is the very error to allow for, are left out.
    """
    groups = [descending[r // 2 : 3 * r // 2] for r in (rank, 4 * rank, 16 * rank)]
    if not len(groups[-1]):
        return 0.0
    first, second, third = (float((group - descending[0]).sum()) / len(group) for group in groups)
    outer, inner = first - second, second - third
    if not 0 < outer < math.inf:
        return 0.0
    # Ties give no shape, and count as an exponential tail.
    fitted = math.log(outer / inner, 4) if inner > 1e-9 * outer else 0
    shape = min(max(fitted + _CAUTION / math.sqrt(rank), -1), _HEAVIEST)
    gap_per_scale = -math.expm1(-shape * math.log(4)) / shape if shape else math.log(4)
    # A short run shows less of its tail, and the noise of the fit grows as 1 / √r.
    return outer * rank**shape / gap_per_scale / (1 - shape) * math.sqrt(_FIRST_RANK / rank)
