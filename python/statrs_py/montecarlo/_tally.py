"""From a stream of values to an estimate, in constant memory."""

import copy
import math
import warnings
from collections.abc import Sequence

import numpy as np

from statrs_py._pareto import pareto_shape, tail_length
from statrs_py._statrs import montecarlo as _core
from statrs_py._types import Array, Floats
from statrs_py.montecarlo._estimate import Estimate, MonteCarloWarning

# The most values kept to judge the tail by, and the fewest that can tell.
_MOST_TAIL_SAMPLE = 1 << 14
_LEAST_TAIL_SAMPLE = 500

# An event never seen in n draws may have a probability of 3.7 / n: two standard errors of this.
_UNSEEN_STEPS = 1.85


class Tally:
    """The running summary of one output, and of the controls beside it.

    The error comes from independent *replicates*: single values, or the means of groups of values
    that depend on each other, such as antithetic pairs.
    """

    def __init__(self, control_means: Sequence[float] = ()) -> None:
        self.control_means = np.array(control_means, dtype=np.float64)
        self.values = _core.Moments()
        self.replicates = self.values
        self._tail_sample: Floats = np.empty(0)

    def add_values(self, columns: Sequence[Array]) -> None:
        """Takes the output's values, followed by each control's."""
        self.values.add(columns)
        if len(self._tail_sample) < min(len(columns[0]), _MOST_TAIL_SAMPLE):
            self._tail_sample = columns[0][:_MOST_TAIL_SAMPLE].astype(np.float64)

    def add_replicates(self, columns: Sequence[Array], *, replace: bool = False) -> None:
        """Takes the means of groups of the values, where those are not independent."""
        if replace or self.replicates is self.values:
            self.replicates = _core.Moments()
        self.replicates.add(columns)

    def merged(self, other: "Tally") -> "Tally":
        """The tally of both sets of draws, which are independent of each other."""
        both = copy.copy(self)
        both.values = both.replicates = self.values.merged(other.values)
        if self.replicates is not self.values:
            both.replicates = self.replicates.merged(other.replicates)
        samples = [self._tail_sample, other._tail_sample]
        both._tail_sample = np.concatenate(samples)[:_MOST_TAIL_SAMPLE].copy()
        return both

    def estimate(self, unit: float = 1.0) -> Estimate:
        """The mean, times ``unit``. With controls c it is the regression's value at their known
        means: ȳ − βᵀd, with d = c̄ − μ and variance s² (1/n + dᵀ S⁻¹ d)."""
        count = self.replicates.count
        (mean, scale, *_), *controls = self.replicates.columns
        products = np.reshape(self.replicates.products, (len(controls) + 1, -1))
        residual, dof, leverage = products[0, 0], count - 1, 1 / count
        if controls:
            control_means, control_scales, *_ = np.array(controls).T
            offsets = (control_means - self.control_means) / control_scales
            # A control that never varied, or repeats another, adds nothing.
            offsets[products.diagonal()[1:] == 0] = 0
            sides = np.column_stack([products[1:, 0], offsets])
            solution, _, rank, _ = np.linalg.lstsq(products[1:, 1:], sides, rcond=1e-12)
            mean -= scale * (solution[:, 0] @ offsets)
            leverage += solution[:, 1] @ offsets
            # The subtraction is exact only to rounding, even for a perfect control.
            residual = max(residual - solution[:, 0] @ products[1:, 0], 1e-15 * residual)
            dof -= int(rank)
        stderr = scale * math.sqrt(residual / dof * leverage) if dof > 0 else math.inf

        size = self.values.count
        frequency, _, least, most, binary = self.values.columns[0]
        if controls or self.replicates is not self.values:
            stderr = max(stderr, _UNSEEN_STEPS * self._step() / size)
        return Estimate(
            mean=float(mean * unit),
            stderr=stderr * unit,
            size=size,
            dof=dof,
            events=float(round(frequency * size)) if binary == size else math.nan,
            unit=unit,
            is_constant=least == most,
        )

    def _step(self) -> float:
        """The largest jump of a function whose values mostly repeat; 0 for any other.

        Variance reduction can cancel a jump in every replicate but a rare one. The replicates then
        agree exactly, though their mean is off.
        """
        _, _, least, most, _ = self.values.columns[0]
        levels = np.unique(self._tail_sample)
        if len(levels) > len(self._tail_sample) / 2:
            return 0.0
        return float(np.diff(levels).max()) if len(levels) > 1 else most - least

    def warn_if_unreliable(self, stacklevel: int) -> None:
        for doubt in (self._heavy_tail(), self._wrong_control()):
            if doubt:
                warnings.warn(doubt, MonteCarloWarning, stacklevel=stacklevel + 1)

    def _heavy_tail(self) -> str | None:
        """Whether single values dominate the variance, which then may not exist."""
        size, sample = self.values.count, self._tail_sample
        mean, scale, least, most, binary = self.values.columns[0]
        if size < _LEAST_TAIL_SAMPLE or binary == size or least == most:
            return None
        share = (max(most - mean, mean - least) / scale) ** 2 / self.values.products[0]
        if share < 0.02:
            return None
        shape = pareto_shape(np.abs(sample - np.median(sample)))
        # The variance is infinite from a shape of 1/2, where the estimate has this much noise.
        noise = 1.5 / math.sqrt(tail_length(len(sample)))
        if share < 0.9 and not 0.5 + 2 * noise < shape < math.inf:
            return None
        return (
            f"one value of {size} makes {share:.0%} of the variance, which may be infinite: the "
            "error bar cannot be trusted. Use more draws, or importance sampling with a proposal "
            "that visits the large values more often"
        )

    def _wrong_control(self) -> str | None:
        """A control's mean is taken on trust, and a wrong one shifts the answer."""
        size, products = self.values.count, self.values.products
        stride = len(self.control_means) + 2
        for index, (mean, scale, *_) in enumerate(self.values.columns[1:]):
            stderr = scale * math.sqrt(products[(index + 1) * stride]) / size
            stated = self.control_means[index]
            if size >= 100 and 0 < 7 * stderr < abs(mean - stated):
                return (
                    f"control {index} has mean {mean:.6g} ± {stderr:.2g} over the draws, far from "
                    f"the stated {stated:.6g}: the estimate is biased if that is wrong"
                )
        return None
