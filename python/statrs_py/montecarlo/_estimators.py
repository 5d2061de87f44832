"""Means of given values, expectations and integrals."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._inputs.arrays import as_numbers
from statrs_py._inputs.parameters import check_flag
from statrs_py._stats.estimate import Estimate, MonteCarloWarning
from statrs_py._stats.integrand import Control, Integrand, check_controls
from statrs_py._stats.law import Law
from statrs_py._stats.runs import IndependentRun, Problem, SobolRun
from statrs_py._stats.seeds import as_generator
from statrs_py._stats.stopping import finish
from statrs_py._stats.tally import summarize_draws
from statrs_py._types import RandomSource
from statrs_py.montecarlo._region import Region


def summarize(values: ArrayLike) -> Estimate:
    """The mean of independent values, with its error.

    Parameters
    ----------
    values : array of shape (n,) or (n, ...)
        One number, or one array of outputs, per draw. Booleans estimate a probability. The draws
        of a Markov chain are not independent: use ``statrs_py.mcmc.mcse`` for those.

    Examples
    --------
    >>> from statrs_py.montecarlo import summarize
    >>> summarize([9.8, 10.1, 10.0, 10.3])
    10.05 ± 0.10
    >>> summarize([False] * 1000)
    0 (95% interval 0 to 0.0037)
    """
    array = as_numbers("values", values)
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"values must hold at least one draw, got shape {array.shape}")
    return summarize_draws(array, stacklevel=2)


def expectation(
    f: Any,
    distribution: Any,
    size: int | None = None,
    *,
    rng: RandomSource = None,
    tol: float | None = None,
    max_size: int = 10**9,
    antithetic: bool = False,
    controls: Control | Sequence[Control] = (),
    sobol: bool = False,
    vectorized: bool = True,
) -> Estimate:
    """The mean of ``f(X)``, with ``X`` drawn from ``distribution``.

    Parameters
    ----------
    f : callable
        A NumPy function of a batch of points, shape (n,) or (n, d); a function of one point, if
        ``vectorized=False``; or a compiled one. A Python function may return several outputs.
    distribution
        One of ``statrs_py.distributions``, a frozen SciPy one or an ``InverseTransformSampler``.
    size : int, default 100_000
        The number of draws. It is rounded up to whole pairs, or to whole Sobol sets.
    rng : int, numpy.random.Generator or None
    tol : float, optional
        In place of ``size``: draw until the whole width of the 95% interval is at most this.
    max_size : int
        A run to ``tol`` stops here, with a warning.
    antithetic : bool
        Pair each draw with its mirror image, which helps when ``f`` is monotone.
    controls : (g, mean) or a list of them
        Control variates: functions like ``f`` whose means are known.
    sobol : bool
        Use 16 independently scrambled Sobol sets, which helps when ``f`` is smooth. They hold
        at most 2**36 draws.
    vectorized : bool

    Examples
    --------
    >>> from statrs_py.distributions import Normal
    >>> from statrs_py.montecarlo import expectation
    >>> estimate = expectation(lambda x: x**2, Normal(0, 1), tol=0.01, rng=0)
    >>> low, high = estimate.interval()
    >>> high - low <= 0.01, round(estimate.mean, 1)
    (True, 1.0)
    """
    law = Law(distribution, "distribution")
    integrand, known = Integrand(f, vectorized, "f"), check_controls(controls, vectorized)
    problem = Problem(integrand, law, known, check_flag("antithetic", antithetic))
    return finish(_start(problem, sobol, rng), 1.0, size, tol, max_size)


def integrate(
    f: Any,
    bounds: ArrayLike,
    size: int | None = None,
    *,
    rng: RandomSource = None,
    tol: float | None = None,
    max_size: int = 10**9,
    antithetic: bool = False,
    controls: Control | Sequence[Control] = (),
    sobol: bool = False,
    vectorized: bool = True,
) -> Estimate:
    """The integral of ``f`` over a box.

    Parameters
    ----------
    f : callable
        As for `expectation`.
    bounds : (low, high), or a list of d such pairs
        ``f`` gets points of shape (n,) for one pair, and (n, d) for a list. Ends may be infinite.
    controls : (g, integral) or a list of them
        Control variates: functions like ``f`` whose integrals over the box are known.
    size, rng, tol, max_size, antithetic, sobol, vectorized
        As for `expectation`.

    Examples
    --------
    >>> from statrs_py.montecarlo import integrate
    >>> disc = integrate(lambda x: (x**2).sum(axis=1) < 1, [(-1, 1), (-1, 1)], 10**6, rng=0)
    >>> round(disc.mean, 1)
    3.1
    """
    region = Region(bounds)
    known = [
        (region.pull_back(g), integral / region.volume)
        for g, integral in check_controls(controls, vectorized)
    ]
    integrand = region.pull_back(Integrand(f, vectorized, "f"))
    problem = Problem(integrand, region.law, known, check_flag("antithetic", antithetic))
    estimate = finish(_start(problem, sobol, rng), region.volume, size, tol, max_size)
    if not region.is_bounded and np.any(estimate.is_constant & (estimate.mean == 0)):
        warnings.warn(
            f"f is 0 at all {estimate.size} points, which says nothing of an infinite region: "
            "most points fall near 0 or a finite end. Pass finite bounds around the mass of f",
            MonteCarloWarning,
            stacklevel=2,
        )
    return estimate


def _start(problem: Problem, sobol: bool, rng: RandomSource) -> IndependentRun:
    kind = SobolRun if check_flag("sobol", sobol) else IndependentRun
    return kind(problem, as_generator(rng))
