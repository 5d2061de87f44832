"""Importance sampling."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from statrs_py._inputs.arrays import Size, output_shape
from statrs_py._inputs.parameters import check_count
from statrs_py._progress import Bar
from statrs_py._stats.density import Density
from statrs_py._stats.estimate import Estimate, MonteCarloWarning
from statrs_py._stats.integrand import Integrand
from statrs_py._stats.law import Law, show_point
from statrs_py._stats.pareto import pareto_shape
from statrs_py._stats.seeds import as_generator
from statrs_py._stats.tally import Column, heavy_tail
from statrs_py._types import Array, Floats, RandomSource
from statrs_py.distributions import Categorical
from statrs_py.sampling._tail_check import log_unreached_mass

# From this Pareto shape the weights have no variance, and so the error bars no meaning.
_HEAVY = 0.5

# With fewer effective draws than this, the sample says little about its own error.
_FEW_EFFECTIVE = 10

_BATCH_NUMBERS = 1 << 16


class ImportanceSample:
    """Points from a proposal, weighted to stand for a target. `importance_sample` makes one.

    Attributes
    ----------
    points : ndarray of shape (size,) or (size, d)
    log_weights : ndarray of shape (size,)
        The log-density of the target less that of the proposal.
    weights : ndarray of shape (size,)
        Normalised to sum to 1.
    ess : float
        The effective sample size, ``1 / sum(weights**2)``.
    pareto_k : float
        The shape of the weights' tail. Above 0.5 the error bars are too small, and above 0.7 the
        estimates themselves are unreliable.
    log_normalizing_constant : Estimate
        The logarithm of the integral of the target, which is in range when that is not.
    """

    def __init__(self, points: Array, log_weights: Floats) -> None:
        self.points, self.log_weights = points, log_weights
        self._shift, size = float(log_weights.max()), len(points)
        if self._shift == -math.inf:
            raise ValueError(f"log_density is -inf at all {size} points: the proposal misses it")
        weights = log_weights - self._shift
        summary = Column.of(np.exp(weights, out=weights))
        self.pareto_k = pareto_shape(weights)
        mean, stderr = summary.mean, summary.stderr(size)
        self._has_zeros = summary.least / (mean * size) == 0
        self.weights = np.divide(weights, mean * size, out=weights)
        self.ess = size / (1 + (size - 1) * (stderr / mean) ** 2)
        self.log_normalizing_constant = Estimate(
            self._shift + math.log(mean), stderr / mean, size, size - 1, skewness=summary.skewness
        )

    @property
    def normalizing_constant(self) -> Estimate:
        """The integral of the target, as an `Estimate`."""
        logarithm = self.log_normalizing_constant
        if abs(logarithm.mean) > 700:
            raise OverflowError(
                f"the normalizing constant is exp({logarithm}), outside the range of a float: use "
                "log_normalizing_constant"
            )
        mean = math.exp(logarithm.mean)
        return replace(logarithm, mean=mean, stderr=mean * logarithm.stderr)

    def estimate(self, f: Any = None, *, vectorized: bool = True) -> Estimate:
        """The target's mean of ``f(x)``, or of ``x``. ``f`` is called only where there is weight.

        The estimate is μ = Σ w f, with the delta method's variance Σ w² (f − μ)².
        """
        points, weights = self.points, self.weights
        if self._has_zeros:
            points, weights = points[weights > 0], weights[weights > 0]
        values = points if f is None else Integrand(f, vectorized, "f")(points)
        outputs = []
        for column in values.reshape(len(points), -1).T:
            estimate, warning = self._weighted_mean(column, weights)
            if warning:
                warnings.warn(warning, MonteCarloWarning, stacklevel=2)
            outputs.append(estimate)
        return Estimate._stack(outputs, values.shape[1:])

    def _weighted_mean(self, values: Array, weights: Floats) -> tuple[Estimate, str | None]:
        size, count = len(self.weights), len(weights)
        # Measured from a typical value, so that a large offset costs no digits.
        pivot = float(values[weights.argmax()])
        terms = values - pivot
        offset = float(np.einsum("i,i", terms, weights))
        terms -= offset
        spread = Column.of(np.multiply(terms, weights, out=terms))
        # An event never seen may have a probability of about 1 / ess, not 1 / size.
        estimate = Estimate(
            mean=pivot + offset,
            stderr=spread.stderr(count) * count,
            size=size,
            dof=max(min(self.ess, size - 1) - 1, 1),
            unit=size / self.ess,
            is_constant=spread.least == spread.most,
            skewness=spread.skewness,
            is_event=values.dtype.kind == "b",
        )
        # Uneven weights have had their own warning, but f may have a heavy tail by itself.
        return estimate, None if self._is_too_uneven else heavy_tail(spread, count, terms)

    @property
    def _is_too_uneven(self) -> bool:
        # Nearly equal weights can have a tail of any shape, and it does not matter.
        is_uneven = self.ess < 0.95 * len(self.points)
        return bool(is_uneven and (self.pareto_k > _HEAVY or self.ess < _FEW_EFFECTIVE))

    def _share_missed(self, log_mass: float) -> float:
        """A mass that was not drawn as a share of the whole; 0 if it is lost in the error."""
        total = self.log_normalizing_constant
        odds = math.exp(min(log_mass - total.mean, 700))
        return odds / (1 + odds) if odds > max(total.stderr / 4, 3 / total.size) else 0.0

    def resample(self, size: Size = None, rng: RandomSource = None) -> Any:
        """Points drawn with replacement by weight: unweighted, approximate draws of the target."""
        shape = output_shape(size, ())
        draws = self.points[Categorical(self.weights).sample(math.prod(shape), rng=rng)]
        draws = draws.reshape((*shape, *self.points.shape[1:]))
        return draws if draws.ndim else draws.item()

    def __repr__(self) -> str:
        return (
            f"<ImportanceSample: {len(self.points)} points, effective size {self.ess:.0f}, "
            f"Pareto k {self.pareto_k:.2f}>"
        )


def importance_sample(
    log_density: Any, proposal: Any, size: int, rng: RandomSource = None, *, vectorized: bool = True
) -> ImportanceSample:
    """Draws from ``proposal``, weighted to stand for the target.

    Warns if the weights are too uneven for the estimates and their errors to be trusted, or if the
    target has mass beyond the proposal's reach. To see that, it is called at some farther points.

    Parameters
    ----------
    log_density : callable
        The logarithm of the target, normalised or not; −inf where it is 0. It is a NumPy function
        of a batch of points, shape (n,) or (n, d); a function of one point, if
        ``vectorized=False``; or a compiled one.
    proposal
        One of ``statrs_py.distributions``, or a frozen SciPy one. Its support must cover the
        target's, and its tails should be heavier.
    size : int
    rng : int, numpy.random.Generator or None
    vectorized : bool

    Examples
    --------
    >>> from statrs_py.distributions import Normal
    >>> from statrs_py.sampling import importance_sample
    >>> sample = importance_sample(lambda x: -(x**2) / 2, Normal(0, 2), 100_000, rng=0)
    >>> round(sample.estimate(lambda x: x**2).mean, 1), round(sample.normalizing_constant.mean, 1)
    (1.0, 2.5)
    """
    law = Law(proposal, "proposal")
    target = law.target(log_density, vectorized, "log_density")
    points = law.draw(check_count("size", size, 2), as_generator(rng))
    log_weights = np.empty(len(points))
    batch = _BATCH_NUMBERS // law.dimension + 1
    with Bar() as bar:
        for start in range(0, len(points), batch):
            bar.show(start / len(points))
            rows = slice(start, start + batch)
            log_weights[rows] = _log_weights(target, law, points[rows])
    sample = ImportanceSample(points, log_weights)
    if sample._is_too_uneven:
        warnings.warn(
            f"the importance weights are too uneven to trust: their Pareto shape is "
            f"{sample.pareto_k:.2f} (it should be below {_HEAVY}) and the effective size is "
            f"{sample.ess:.0f} of {len(points)}. Use a proposal closer to the target and with "
            "heavier tails, or more draws",
            MonteCarloWarning,
            stacklevel=2,
        )
        return sample
    try:
        missed = sample._share_missed(log_unreached_mass(target, law, points, sample._shift))
    except MemoryError:
        raise
    except Exception as error:
        # A density need not work where no draw falls, and the sample may well be right.
        warnings.warn(
            f"the check for mass beyond the proposal's reach was skipped: {error!r} was raised at "
            "points farther out than the draws. Have log_density return -inf where the target is 0",
            MonteCarloWarning,
            stacklevel=2,
        )
        return sample
    if missed:
        warnings.warn(
            f"about {missed:.1g} of the target's mass lies in tails that the proposal is too light "
            "to reach, so the estimates are biased and their errors too small. Use a proposal with "
            "heavier tails",
            MonteCarloWarning,
            stacklevel=2,
        )
    return sample


def _log_weights(target: Density, law: Law, points: Array) -> Floats:
    values = target(points)
    with np.errstate(invalid="ignore"):
        log_weights = values - law.log_density(points)
    if not log_weights.max() < math.inf:
        # A draw rounded onto the edge of the proposal's support, where both densities are 0.
        log_weights[values == -math.inf] = -math.inf
        if not (valid := log_weights < math.inf).all():
            index = valid.argmin()
            raise ValueError(f"log_density is {values[index]} at x = {show_point(points[index])}")
    return log_weights
