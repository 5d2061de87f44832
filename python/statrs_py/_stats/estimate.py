"""A Monte Carlo result and its uncertainty."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from scipy import special

from statrs_py._inputs.parameters import check_real

# With fewer hits or misses than this, the error of an event's frequency is far from normal.
_FEW_EVENTS = 30


class MonteCarloWarning(UserWarning):
    """A result, or its error bar, should not be trusted as it stands."""


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """An estimate of a mean. For a function with several outputs, the numbers are arrays.

    Attributes
    ----------
    mean : float
    stderr : float
        The standard error of ``mean``.
    size : int
        The number of draws.
    dof : float
        The degrees of freedom of ``stderr``: ``size - 1`` for independent draws.
    events : float
        If every value was 0 or ``unit``, how many were ``unit``; otherwise NaN.
    unit : float
        The value of an event: 1, or the volume of an integral's region.
    is_constant : bool
        Whether every value was the same.
    skewness : float
        That of ``mean`` itself: for independent draws, the values' over ``sqrt(size)``.
    is_event : bool
        Whether the values were booleans.
    unseen_below, unseen_above : float
        For Sobol sets, how far one value beyond all those seen would move ``mean``, on average.

    Examples
    --------
    >>> from statrs_py.montecarlo import summarize
    >>> estimate = summarize([2.0, 4.0, 3.0]).merge(summarize([5.0, 1.0]))
    >>> estimate
    3.00 ± 0.71
    >>> estimate.size, round(estimate.variance, 12)
    (5, 2.5)
    """

    mean: Any
    stderr: Any
    size: int
    dof: Any
    events: Any = math.nan
    unit: float = 1.0
    is_constant: Any = False
    skewness: Any = 0.0
    is_event: Any = False
    unseen_below: Any = 0.0
    unseen_above: Any = 0.0

    @property
    def variance(self) -> Any:
        """The variance per draw, ``size * stderr**2``: the sample variance of independent draws."""
        return self.size * self.stderr * self.stderr

    def __float__(self) -> float:
        return float(self.mean)

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """A confidence interval, as (low, high).

        It is Student's, lengthened on the side of a long tail. An event's frequency gets Clopper
        and Pearson's. Numbers that never varied give no scale, and so get (−inf, inf).
        """
        tail = (1 - check_real("level", level, 0, 1)) / 2
        quantile = -special.stdtrit(np.maximum(self.dof, 1), tail)
        # What has not been seen may have been due this many times.
        due = -self.size * math.expm1(math.log(tail) / self.size)
        event = self.unit / self.size * self.is_constant
        below, above = (
            np.hypot(self._reach(quantile, skewness) * self.stderr, due * (unseen + event))
            for skewness, unseen in [
                (-self.skewness, self.unseen_below),
                (self.skewness, self.unseen_above),
            ]
        )
        low, high = self.mean - below, self.mean + above

        hits, misses = self.events, self.size - self.events
        is_rare = np.minimum(hits, misses) < _FEW_EVENTS
        is_binomial = (hits >= 0) & (self._is_plain | is_rare)
        if np.any(is_binomial):
            least = np.where(hits > 0, special.betaincinv(hits, misses + 1, tail), 0)
            most = np.where(misses > 0, special.betainccinv(hits + 1, misses, tail), 1)
            # Control variates can move the mean away from the frequency.
            low = np.where(is_binomial, np.minimum(least * self.unit, self.mean), low)
            high = np.where(is_binomial, np.maximum(most * self.unit, self.mean), high)
        if np.any(unknown := self._has_no_scale):
            low, high = np.where(unknown, -np.inf, low), np.where(unknown, np.inf, high)
        return _plain(low), _plain(high)

    def merge(self, *others: "Estimate") -> "Estimate":
        """The estimate from the draws of this and of ``others``, which must be independent runs."""
        merged = self
        for other in others:
            if not isinstance(other, Estimate):
                raise TypeError(f"only an Estimate can be merged, got {other!r}")
            if np.shape(other.mean) != np.shape(self.mean):
                shapes = f"{np.shape(self.mean)} and {np.shape(other.mean)}"
                raise ValueError(f"estimates of shapes {shapes} cannot be merged")
            merged = merged._merge_one(other)
        return merged

    def _reach(self, quantile: Any, skewness: Any) -> Any:
        """How many standard errors the interval reaches upwards.

        A sample that misses a long tail has too low a mean and too small an error at once. Hall's
        transformation (1992) allows for that, where the skewness is past two of its own errors.
        """
        is_skewed = skewness > 2 * math.sqrt(6) / (self.dof + 4)
        if not np.any(is_skewed):
            return quantile
        s = np.where(is_skewed, skewness, 1)
        reach = 3 / s * (1 - np.cbrt(1 - s * (quantile + s / 6)))
        return np.where(is_skewed, np.maximum(reach, quantile), quantile)

    @property
    def _has_no_scale(self) -> Any:
        return np.logical_and(self.is_constant, np.logical_not(self.is_event))

    @property
    def _is_plain(self) -> Any:
        return self.dof == self.size - 1

    def _merge_one(self, other: "Estimate") -> "Estimate":
        size = self.size + other.size
        delta = other.mean - self.mean
        if np.all(self._is_plain & other._is_plain):
            # The pooled sum of squares, kept as its root so that it cannot overflow or underflow.
            within = [
                e.stderr * math.sqrt(e.size * (e.size - 1)) if e.size > 1 else 0
                for e in (self, other)
            ]
            between = delta * math.sqrt(self.size * other.size / size)
            root = np.hypot(np.hypot(within[0], within[1]), between)
            stderr = root / math.sqrt(size * (size - 1))
            a, b, gap = (part / (root + (root == 0)) for part in (*within, delta))
            share = other.size / size
            skewness = self.skewness * a**3 + other.skewness * b**3
            skewness += gap**3 * self.size * share * (1 - 2 * share)
            skewness += 3 * gap * ((1 - share) * b**2 - share * a**2)
            dof: Any = size - 1
        else:
            # A weighted mean of two estimates, with Welch's degrees of freedom.
            parts = [(e.stderr * e.size / size, e.dof) for e in (self, other)]
            stderr = np.hypot(parts[0][0], parts[1][0])
            with np.errstate(divide="ignore", invalid="ignore"):
                dof = 1 / sum((part / stderr) ** 4 / np.float64(dof) for part, dof in parts)
                a, b = (np.nan_to_num(part / stderr) for part, _ in parts)
            dof = np.fmin(dof, self.dof + other.dof)
            skewness = self.skewness * a**3 + other.skewness * b**3
        return Estimate(
            mean=self.mean + delta * (other.size / size),
            stderr=_plain(stderr),
            size=size,
            dof=_plain(dof),
            events=self.events + other.events + (0 if self.unit == other.unit else math.nan),
            unit=max(self.unit, other.unit),
            is_constant=self.is_constant & other.is_constant & (delta == 0),
            skewness=_plain(skewness),
            is_event=self.is_event & other.is_event,
            unseen_below=(self.unseen_below * self.size + other.unseen_below * other.size) / size,
            unseen_above=(self.unseen_above * self.size + other.unseen_above * other.size) / size,
        )

    @classmethod
    def _stack(cls, outputs: Sequence[Self], shape: tuple[int, ...]) -> Self:
        """One estimate from that of each output."""
        if not shape:
            return outputs[0]
        stacked = {
            field.name: np.reshape([getattr(output, field.name) for output in outputs], shape)
            for field in fields(cls)
            if field.name not in ("size", "unit")
        }
        return cls(**stacked, size=outputs[0].size, unit=outputs[0].unit)

    def __repr__(self) -> str:
        texts = np.vectorize(_format, otypes=[object])(self.mean, self.stderr, *self.interval())
        return np.array2string(np.asarray(texts), separator=", ", formatter={"all": str})


def _plain(value: Any) -> Any:
    """A Python number in place of a NumPy scalar."""
    return value if np.ndim(value) else np.asarray(value).item()


def _format(mean: float, stderr: float, low: float, high: float) -> str:
    """The standard error to two digits, and the mean to the same place."""
    if stderr == 0 and high == math.inf:
        return f"{mean:.15g} (never varied)"
    if stderr == 0 and low < high:
        place = _second_digit(high - low)
        digits = [max(_second_digit(end) - place + 2, 1) if end else 1 for end in (low, high)]
        return f"{mean:.15g} (95% interval {low:.{digits[0]}g} to {high:.{digits[1]}g})"
    if not 0 < stderr < math.inf:
        return f"{mean:.15g} ± {stderr:g}"
    place = _second_digit(stderr)
    if -9 <= place <= 3:
        decimals = max(-place, 0)
        return f"{round(mean, -place):z.{decimals}f} ± {round(stderr, -place):.{decimals}f}"
    decimals = _second_digit(mean) + 1 - place if mean else 0
    return f"{mean:.{min(max(decimals, 0), 16)}e} ± {stderr:.1e}"


def _second_digit(value: float) -> int:
    """The power of ten of the second significant digit, after rounding to it."""
    return int(f"{value:.1e}".partition("e")[2]) - 1
