"""A weighted sum of parts, and its quantiles.

To solve Σ wⱼ Fⱼ(x) = q, each part whose median is below x is written by its upper tail:

    A − B = q − Σ wⱼ over the parts behind x,
    A = Σ wⱼ Fⱼ(x) over the parts ahead,  B = Σ wⱼ Sⱼ(x) over the parts behind.

The constant joins the side on which it is positive, and Newton's method finds ln A = ln B. Nothing
cancels or underflows, in a far tail or in the valley between two distant parts.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Self

import numpy as np

from statrs_py._statrs import distributions as _core
from statrs_py._types import Array, Floats
from statrs_py.distributions._arguments import LARGEST
from statrs_py.distributions._categorical import Categorical
from statrs_py.distributions._expectations import entropy
from statrs_py.distributions._flat import Flat, log_add, take
from statrs_py.distributions._parts import LOG_TAILS, Part, Whole
from statrs_py.distributions._roots import search_counts, solve

# The table that starts a search has this many quantiles to a unit of log-odds, out to this far.
_TABLE_DENSITY, _TABLE_REACH = 64, 12


class Blend(Flat):
    """Parts, with a row of weights for each. One that underflows still counts in logarithms."""

    def __init__(self, parts: Sequence[Part], weights: Floats, log_weights: Floats) -> None:
        self.parts, self.weights, self.log_weights = parts, weights, log_weights
        self.is_discrete = parts[0].is_discrete
        self.is_one_law = weights.shape[1] == 1 and all(part.is_one_law for part in parts)

    @classmethod
    def of(cls, parts: Sequence[Part], weights: Floats, log_weights: Floats) -> Self:
        """Without the parts that have no weight in any of the laws."""
        kept = np.flatnonzero((log_weights > -np.inf).any(axis=1)).tolist()
        if 0 < len(kept) < len(parts):
            return cls([parts[j] for j in kept], weights[kept], log_weights[kept])
        return cls(parts, weights, log_weights)

    def _picked(self, rows: Array) -> Self:
        parts = [part.pick(rows) for part in self.parts]
        picked = type(self)(parts, take(self.weights, rows), take(self.log_weights, rows))
        picked.is_one_law = False
        return picked

    @cached_property
    def _lacks_parts(self) -> bool:
        return bool((self.log_weights == -np.inf).any())

    def _present(self, values: Iterable[Floats], otherwise: float) -> Iterable[Floats]:
        """Each part's values, replaced in the laws where it has no weight."""
        if not self._lacks_parts:
            return values
        pairs = zip(values, self.log_weights, strict=True)
        return (np.where(log_weight > -np.inf, x, otherwise) for x, log_weight in pairs)

    def _least(self, values: Iterable[Floats]) -> Floats:
        return reduce(np.minimum, self._present(values, np.inf))

    def _greatest(self, values: Iterable[Floats]) -> Floats:
        return reduce(np.maximum, self._present(values, -np.inf))

    def _average(self, values: Iterable[Floats]) -> Floats:
        """The division makes an average of ones exactly 1."""
        terms = (w * x for w, x in zip(self._factors, self._present(values, 0), strict=True))
        return reduce(np.add, terms) / self._total

    @cached_property
    def _factors(self) -> Floats:
        """The weights, raised from 0 so that an infinite value stays so."""
        return np.maximum(self.weights, 5e-324)

    @cached_property
    def _total(self) -> Floats:
        return reduce(np.add, self._factors)

    def _logs(self, logs: Iterable[Floats]) -> Iterable[Floats]:
        return (w + x for w, x in zip(self.log_weights, self._present(logs, 0), strict=True))

    @cached_property
    def ends(self) -> tuple[Floats, Floats]:  # type: ignore[override]
        least, most = zip(*(part.ends for part in self.parts), strict=True)
        return self._least(least), self._greatest(most)

    def at(self, function: str, x: Floats) -> Floats:
        if len(self.parts) == 1:
            values = self.parts[0].at(function, x)
        elif function in ("ppf", "isf"):
            values = self._quantile(function == "isf", x)
        elif function.startswith("log"):
            values = self._log_of_sum(function, x)
        else:
            values = self._average(part.at(function, x) for part in self.parts)
        if function in LOG_TAILS:
            # Near 0 the digits are in the other tail.
            (rows,) = (values > -0.01).nonzero()
            if len(rows):
                other = "sf" if function == "logcdf" else "cdf"
                values[rows] = np.log1p(0 - self.pick(rows).at(other, x[rows]))
        return values

    def _log_of_sum(self, function: str, x: Floats) -> Floats:
        """Summed in logarithms only where the plain sum is out of range."""
        logs = np.log(self.at(function.removeprefix("log"), x))
        (rows,) = (abs(logs) > 600).nonzero()
        if len(rows):
            blend, x = self.pick(rows), x[rows]
            logs[rows] = reduce(log_add, blend._logs(p.at(function, x) for p in blend.parts))
        return logs

    def _quantile(self, upper: bool, q: Floats) -> Floats:
        if self.is_discrete:
            return search_counts(self, upper, q, lambda q: self._range(upper, q))
        if not self.is_one_law:
            return self._solve(upper, q, *self._bracket(upper, q))
        odds = np.log(q / (1 - q))
        place = (_TABLE_REACH + (-odds if upper else odds)) * _TABLE_DENSITY
        index = place.astype(np.intp)
        low, high, *cubic = self._table.take(index, axis=1, mode="clip")
        share = place - index
        x = np.fmin(np.fmax(reduce(lambda value, c: value * share + c, cubic), low), high)
        (outside,) = (abs(odds) > _TABLE_REACH - 2 / _TABLE_DENSITY).nonzero()
        if len(outside):
            x[outside], low[outside], high[outside] = self._bracket(upper, q[outside])
        return self._solve(upper, q, x, low, high)

    @cached_property
    def _table(self) -> Floats:
        """For each step of the log-odds: a bracket, with a step to spare, and Hermite's cubic."""
        steps = _TABLE_REACH * _TABLE_DENSITY
        q = 1 / (1 + np.exp(-np.arange(-steps, steps + 1) / _TABLE_DENSITY))
        # The parts' own quantiles, a little further out, show roughly where the blend's are.
        odds = np.linspace(-_TABLE_REACH - 1, _TABLE_REACH + 1, 27 + len(q) // len(self.parts))
        nodes = np.sort([part.at("ppf", 1 / (1 + np.exp(odds))) for part in self.parts], axis=None)
        start = np.interp(q, self.at("cdf", nodes), nodes.clip(-LARGEST / 2, LARGEST / 2))
        x = self._solve(False, q, start, np.full(len(q), nodes[0]), np.full(len(q), nodes[-1]))
        slopes = q * (1 - q) / self.at("pdf", x) / _TABLE_DENSITY
        rise, first, last, padded = np.diff(x), slopes[:-1], slopes[1:], np.pad(x, 1, "edge")
        cubic = [first + last - 2 * rise, 3 * rise - 2 * first - last, first, x[:-1]]
        return np.stack([padded[:-3], padded[3:], *cubic])

    def _range(self, upper: bool, q: Floats) -> tuple[Floats, Floats]:
        """The least and greatest of the parts' quantiles, between which the blend's lies."""
        quantiles = [part.at("isf" if upper else "ppf", q) for part in self.parts]
        return self._least(quantiles), self._greatest(quantiles)

    def _bracket(self, upper: bool, q: Floats) -> tuple[Floats, Floats, Floats]:
        """A start and a bracket. The start is where one part first fills the smaller tail alone."""
        low, high = self._range(upper, q)
        from_top, tail = (q > 0.5) != upper, np.minimum(q, 1 - q)
        sign = np.where(from_top, -1.0, 1.0)
        x = sign * np.where(from_top, low, high)
        for part, weight in zip(self.parts, self.weights, strict=True):
            fills = tail < weight
            alone = part.at_either(("ppf", "isf"), from_top, np.where(fills, tail / weight, 0.5))
            x = np.where(fills, np.minimum(x, sign * alone), x)
        return (sign * x).clip(low, high), low, high

    def _solve(self, upper: bool, q: Floats, x: Floats, low: Floats, high: Floats) -> Floats:
        return solve(lambda rows, x: self.pick(rows)._residual(upper, q[rows], x), x, low, high)

    def _residual(self, upper: bool, q: Floats, x: Floats) -> tuple[Floats, Floats]:
        """ln A − ln B, and its slope."""
        behind = np.array([x > part.median for part in self.parts])
        pairs = zip(self.parts, behind, strict=True)
        tails = np.array([*self._logs(part.at_either(LOG_TAILS, side, x) for part, side in pairs)])
        densities = np.array([*self._logs(part.at("logpdf", x) for part in self.parts)])
        # The density of an angle repeats beyond its support.
        densities[tails == -np.inf] = -np.inf
        ahead = ~behind
        inside, outside = (reduce(np.add, self.weights * side) for side in (behind, ahead))
        if upper:
            inside, outside = outside, inside
        excess = np.where(outside < 0.01, (1 - q) - outside, inside - q)
        excess = -excess if upper else excess
        size = np.log(abs(excess))

        # Each side is summed relative to its largest term.
        sides = (
            (ahead, np.where(excess > 0, size, -np.inf)),
            (behind, np.where(excess < 0, size, -np.inf)),
        )
        tops = [
            np.maximum(np.where(side, tails, -LARGEST).max(axis=0), np.maximum(constant, -LARGEST))
            for side, constant in sides
        ]
        shifts = np.where(behind, tops[1], tops[0])
        tails, densities = np.exp(tails - shifts), np.exp(densities - shifts)
        a, b = (
            reduce(np.add, tails * side, np.exp(constant - top))
            for (side, constant), top in zip(sides, tops, strict=True)
        )
        slope = reduce(np.add, densities * ahead) / a + reduce(np.add, densities * behind) / b
        return tops[0] - tops[1] + np.log(a / b), slope

    @cached_property
    def _chooser(self) -> Categorical:
        return Categorical(self.weights[:, 0] if self.weights.shape[1] == 1 else self.weights.T)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        if len(self.parts) == 1:
            return self.parts[0].draw(count, rng)
        labels = self._chooser.sample(count, rng)
        counts = _core.count_labels(labels, len(self.parts))
        draws = [np.empty(0, np.int64)] * len(self.parts)
        for j in np.flatnonzero(counts).tolist():
            part = self.parts[j]
            part = part if part.is_one_law else part.pick(np.flatnonzero(labels == j))
            draws[j] = part.draw(counts[j], rng).view(np.int64)
        return _core.interleave(labels, draws).view(np.int64 if self.is_discrete else np.float64)

    def restrict(self, low: Floats, high: Floats) -> tuple[Self, Floats]:
        """The laws on [low, high], and the logarithm of their mass there."""
        if len(self.parts) == 1:
            part, log_mass = self.parts[0].restrict(low, high)
            return type(self)([part], self.weights, self.log_weights), log_mass
        parts, masses = zip(*(part.restrict(low, high) for part in self.parts), strict=True)
        logs = np.array(np.broadcast_arrays(*self._logs(masses)))
        top = logs.max(axis=0)
        weights = np.exp(logs - top)
        total = reduce(np.add, weights)
        blend = self.of(parts, weights / total, logs - top - np.log(total))
        return blend, np.where(top > -np.inf, np.minimum(top + np.log(total), 0), top)

    def mean(self, count: int) -> Floats:
        return self._average(part.moment(1, count) for part in self.parts)

    def variance(self, count: int) -> Floats:
        if len(self.parts) == 1:
            return self.parts[0].moment(2, count)
        means = [part.moment(1, count) for part in self.parts]
        mean = self._average(means)
        pairs = zip(self.parts, means, strict=True)
        variance = self._average(part.moment(2, count) + (m - mean) ** 2 for part, m in pairs)
        return np.where(np.isinf(mean), np.inf, variance)

    def entropy(self, count: int) -> Floats:
        if len(self.parts) == 1 and isinstance(self.parts[0], Whole):
            return self.parts[0].law.entropy()
        # A part's noise counts as much as the part does.
        noise = np.broadcast_to(self._average(part.noise for part in self.parts), count)
        # Categories follow no curve, so their panels must be short enough to be added in full.
        return entropy(self.parts, self.log_weights, noise, range(-1, self.categories, 16))

    @cached_property
    def categories(self) -> int:
        """The length of the longest categorical part."""
        laws = (part.law for part in self.parts if isinstance(part, Whole))
        return max(
            (law._masses.shape[1] for law in laws if isinstance(law, Categorical)), default=0
        )
