"""From a stream of values to an estimate, in constant memory."""

import copy
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from statrs_py._statrs import montecarlo as _core
from statrs_py._stats.estimate import Estimate, MonteCarloWarning
from statrs_py._stats.extremes import Extremes
from statrs_py._stats.pareto import pareto_shape, tail_length
from statrs_py._types import Array, Floats

# The most values kept to judge the tail by, and the fewest that can tell.
_MOST_TAIL_SAMPLE = 1 << 14
_LEAST_TAIL_SAMPLE = 500

# An event never seen in n draws may have a probability of 3.7 / n: two standard errors of this.
_UNSEEN_STEPS = 1.85

# Residuals are sparse if under this share of them is above a third of their root mean square.
_SPARSE_SHARE = 0.05

# A tail is looked at if one value makes this share of the variance.
_SUSPECT_SHARE = 0.02

_BETTER_PROPOSAL = (
    "Use more draws, or importance sampling with a proposal that visits the large values more often"
)
_MORE_DRAWS = (
    "Use more draws, or expectation with adaptive=True, which visits the large values more often"
)


class Column(NamedTuple):
    """What the core knows of some values. Each field is a number, or an array for many columns."""

    mean: Any
    scale: Any
    squares: Any
    """The sum of the squared deviations, in units of ``scale``; and ``cubes`` likewise."""
    cubes: Any
    least: Any
    most: Any
    binary: Any
    """How many values are 0 or 1."""

    @classmethod
    def of(cls, values: Floats) -> "Column":
        return cls._make(_core.summarize(values[:, None])[0].tolist())

    def stderr(self, size: int) -> Any:
        """That of the mean of ``size`` independent values."""
        pairs = size * (size - 1)
        return self.scale * (self.squares / pairs) ** 0.5 if pairs else self.scale + math.inf

    @property
    def skewness(self) -> Any:
        """That of the mean."""
        return self.cubes / (self.squares + (self.squares == 0)) ** 1.5

    def events(self, size: int) -> Any:
        """How many values are 1, if all others are 0; otherwise NaN."""
        if isinstance(self.binary, float):
            return float(round(self.mean * size)) if self.binary == size else math.nan
        return np.where(self.binary == size, np.rint(self.mean.clip(0, 1) * size), np.nan)

    def largest_share(self) -> Any:
        """The share of the variance that one value makes."""
        above, below = (self.most - self.mean) / self.scale, (self.mean - self.least) / self.scale
        return (above + below + abs(above - below)) ** 2 / 4 / (self.squares + (self.squares == 0))


def summarize_draws(values: Array, stacklevel: int) -> Estimate:
    """The estimate from independent draws, which lie along the first axis."""
    table, shape = np.asarray(values, np.float64).reshape(len(values), -1), values.shape[1:]
    size, summaries = len(table), _core.summarize(table)
    fields = summaries.T.reshape(-1, *shape) if shape else summaries[0].tolist()
    column = Column(*fields)
    if size >= _LEAST_TAIL_SAMPLE:
        for index in np.flatnonzero(column.largest_share() >= _SUSPECT_SHARE):
            if warning := heavy_tail(Column(*summaries[index]), size, table[:, index], _MORE_DRAWS):
                warnings.warn(warning, MonteCarloWarning, stacklevel=stacklevel + 1)
    return Estimate(
        mean=column.mean,
        stderr=column.stderr(size),
        size=size,
        dof=np.full(shape, size - 1) if shape else size - 1,
        events=column.events(size),
        is_constant=column.least == column.most,
        is_event=values.dtype.kind == "b",
        skewness=column.skewness,
    )


def heavy_tail(
    column: Column, size: int, values: Floats, remedy: str = _BETTER_PROPOSAL
) -> str | None:
    """Whether single values dominate the variance, which then may not exist."""
    if size < _LEAST_TAIL_SAMPLE or column.binary == size:
        return None
    share = column.largest_share()
    if share < _SUSPECT_SHARE:
        return None
    sample = np.ascontiguousarray(values[:_MOST_TAIL_SAMPLE])
    shape = pareto_shape(sample, centred=True)
    # The variance is infinite from a shape of 1/2, where the estimate has this much noise.
    noise = 1.5 / math.sqrt(tail_length(len(sample)))
    if share < 0.9 and not 0.5 + 2 * noise < shape < math.inf:
        return None
    return (
        f"one value of {size} makes {share:.0%} of the variance, which may be infinite: the "
        f"error bar cannot be trusted. {remedy}"
    )


class Tally:
    """The running summary of one output, and of the controls beside it.

    The error comes from independent *replicates*: single values, or the means of groups of values
    that depend on each other, such as antithetic pairs.
    """

    def __init__(self, control_means: Sequence[float] = (), is_event: bool = False) -> None:
        self.is_event = is_event
        self.control_means = np.array(control_means, dtype=np.float64)
        self.values = _core.Moments()
        self.replicates = self.values
        self._extremes: Extremes | None = None
        # The first values, with a row for the output and one for each control.
        self._sample: Floats = np.empty((1 + len(control_means), 0))

    def add_values(self, columns: Sequence[Array]) -> None:
        """Takes the output's values, followed by each control's."""
        self.values.add(columns)
        if self._sample.shape[1] < min(len(columns[0]), _MOST_TAIL_SAMPLE):
            self._sample = np.array([column[:_MOST_TAIL_SAMPLE] for column in columns], np.float64)

    def add_replicates(self, columns: Sequence[Array], *, replace: bool = False) -> None:
        """Takes the means of groups of the values, where those are not independent."""
        if replace or self.replicates is self.values:
            self.replicates = _core.Moments()
        self.replicates.add(columns)

    def add_extremes(self, columns: Sequence[Floats]) -> None:
        """Takes the terms of the replicates' means, where those are too few to show a long tail."""
        known = self._extremes
        self._extremes = known.extended(columns) if known else Extremes.of(columns)

    def merged(self, other: "Tally") -> "Tally":
        """The tally of both sets of draws, which are independent of each other."""
        both = copy.copy(self)
        both.values = both.replicates = self.values.merged(other.values)
        if self.replicates is not self.values:
            both.replicates = self.replicates.merged(other.replicates)
        if self._extremes and other._extremes:
            both._extremes = self._extremes.merged(other._extremes)
        both._sample = np.hstack([self._sample, other._sample])[:, :_MOST_TAIL_SAMPLE].copy()
        return both

    def estimate(self, unit: float = 1.0) -> Estimate:
        """The mean, times ``unit``. With controls c it is the regression's value at their known
        means: ȳ − βᵀd, with d = c̄ − μ and variance s² (1/n + dᵀ S⁻¹ d)."""
        count, size, values = self.replicates.count, self.values.count, self._output
        output = values if self.replicates is self.values else Column(*self.replicates.columns[0])
        mean, residual, skewness = output.mean, output.squares, output.skewness
        dof, leverage, step = count - 1, 1 / count, 0.0
        weights = [1.0]
        if self.control_means.size:
            means, scales, *_ = np.array(self.replicates.columns[1:]).T
            products = self.replicates.products
            offsets = (means - self.control_means) / scales
            # A control that never varied, or repeats another, adds nothing.
            offsets[products.diagonal()[1:] == 0] = 0
            sides = np.column_stack([products[1:, 0], offsets])
            solution, _, rank, _ = np.linalg.lstsq(products[1:, 1:], sides, rcond=1e-12)
            mean -= output.scale * (solution[:, 0] @ offsets)
            leverage += solution[:, 1] @ offsets
            # The subtraction is exact only to rounding, even for a perfect control.
            residual = max(residual - solution[:, 0] @ products[1:, 0], 1e-15 * residual)
            dof -= int(rank)
            weights += list(-solution[:, 0] * output.scale / scales)
            skewness, step = self._judge_fit(output, solution[:, 0], means, scales, residual)
        stderr = output.scale * math.sqrt(residual / dof * leverage) if dof > 0 else math.inf
        if self.control_means.size or self.replicates is not self.values:
            stderr = max(stderr, _UNSEEN_STEPS * max(step, self._step()) / size)
        below = above = 0.0
        if self._extremes:
            excesses = self._extremes.mean_excesses(np.array(weights))
            below, above = (excess * unit / self._extremes.size for excess in excesses)
        return Estimate(
            mean=float(mean * unit),
            stderr=stderr * unit,
            size=size,
            dof=dof,
            events=values.events(size),
            unit=unit,
            is_constant=values.least == values.most,
            is_event=self.is_event,
            skewness=skewness,
            unseen_below=below,
            unseen_above=above,
        )

    def _judge_fit(
        self, output: Column, slopes: Array, means: Floats, scales: Floats, residual: float
    ) -> tuple[float, float]:
        """The skewness that the controls leave, and the size of a jump that they might hide.

        Where they match the function at nearly every draw, all the error lies in a region that was
        hardly seen, and there the two may differ by as much as the values do.
        """
        values, size = self._output, self.values.count
        left = (self._sample[0] - output.mean) / output.scale
        left -= slopes @ ((self._sample[1:] - means[:, None]) / scales[:, None])
        left -= left.mean()
        squares, share = left * left, len(left) / size
        total, is_plain = float(squares.sum()), self.replicates is self.values
        is_exact = total <= share * max(1e-13 * output.squares, 0.1 * residual * is_plain)
        is_sparse = np.count_nonzero(squares > 0.1 * total / len(left)) < _SPARSE_SHARE * len(left)
        reach = max(values.most - values.mean, values.mean - values.least)
        if is_exact:
            return 0.0, reach
        skewness = float(squares @ left) / total**1.5 * math.sqrt(share) if is_plain else 0.0
        return skewness, reach if is_sparse else 0.0

    @property
    def span(self) -> float:
        """The largest value less the smallest."""
        return float(self._output.most - self._output.least)

    @property
    def _output(self) -> Column:
        return Column._make(self.values.columns[0])

    def _step(self) -> float:
        """The largest jump of a function whose values mostly repeat; 0 for any other.

        Variance reduction can cancel a jump in every replicate but a rare one. The replicates then
        agree exactly, though their mean is off.
        """
        sample = self._sample[0]
        if len(set(first := sample[:256].tolist())) == len(first) > 1:
            return 0.0
        levels = np.unique(sample)
        if len(levels) > len(sample) / 2:
            return 0.0
        jumps = np.diff(levels)
        return float(jumps.max()) if jumps.size else self.span

    def doubts(self, remedy: str) -> list[str]:
        """Reasons not to trust the estimate. ``remedy`` is the advice for a heavy tail."""
        tail = heavy_tail(self._output, self.values.count, self._sample[0], remedy)
        control = self._wrong_control() if self.control_means.size else None
        return [doubt for doubt in (tail, control) if doubt]

    def _wrong_control(self) -> str | None:
        """A control's mean is taken on trust, and a wrong one shifts the answer."""
        size = self.values.count
        for index, (mean, scale, squares, *_) in enumerate(self.values.columns[1:]):
            stderr = scale * math.sqrt(squares) / size
            stated = self.control_means[index]
            if size >= 100 and 0 < 7 * stderr < abs(mean - stated):
                return (
                    f"control {index} has mean {mean:.6g} ± {stderr:.2g} over the draws, far from "
                    f"the stated {stated:.6g}: the estimate is biased if that is wrong"
                )
        return None
