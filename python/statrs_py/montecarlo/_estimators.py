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
from statrs_py._stats.joint import as_law
from statrs_py._stats.runs import IndependentRun, Problem, Run, SobolRun
from statrs_py._stats.seeds import as_generator
from statrs_py._stats.stopping import finish
from statrs_py._stats.tally import summarize_draws
from statrs_py._types import RandomSource
from statrs_py.montecarlo._adaptive import AdaptiveRun
from statrs_py.montecarlo._region import Region
from statrs_py.montecarlo._space import LawSpace, Space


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
    rtol: float | None = None,
    max_size: int = 10**9,
    adaptive: bool = False,
    antithetic: bool = False,
    controls: Control | Sequence[Control] = (),
    sobol: bool | None = None,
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
        A list of them makes points of shape (n, d), with independent columns.
    size : int, default 100_000
        The number of draws. It is rounded up to whole pairs, or to whole Sobol sets. With
        ``adaptive=True`` it counts every call of ``f``, and is rounded down.
    rng : int, numpy.random.Generator or None
    tol : float, optional
        In place of ``size``: draw until the whole width of the 95% interval is at most this.
    rtol : float, optional
        The same, as a share of the estimate. With both, the first to be met ends the run.
    max_size : int
        A run to ``tol`` or ``rtol`` stops here, with a warning.
    adaptive : bool
        Learn where ``f`` matters, and then draw there. For peaks, long tails and rare events.
    antithetic : bool
        Pair each draw with its mirror image, which helps when ``f`` is monotone.
    controls : (g, mean) or a list of them
        Control variates: functions like ``f`` whose means are known.
    sobol : bool, optional
        Use 16 independently scrambled Sobol sets, which helps when ``f`` is smooth. They hold
        at most 2**36 draws. By default they are used if ``adaptive`` is true.
    vectorized : bool

    Examples
    --------
    >>> from statrs_py.distributions import Normal
    >>> from statrs_py.montecarlo import expectation
    >>> estimate = expectation(lambda x: x**2, Normal(0, 1), tol=0.01, rng=0)
    >>> low, high = estimate.interval()
    >>> high - low <= 0.01, round(estimate.mean, 1)
    (True, 1.0)
    >>> rare = expectation(lambda x: x > 6, Normal(0, 1), adaptive=True, rng=0)
    >>> f"{rare.mean:.2e}"
    '9.87e-10'
    """
    law = as_law(distribution, "distribution")
    integrand, known = Integrand(f, vectorized, "f"), check_controls(controls, vectorized)
    problem = Problem(integrand, law, known, check_flag("antithetic", antithetic))
    space = LawSpace(law) if check_flag("adaptive", adaptive) else None
    return finish(
        _start(problem, integrand, known, space, sobol, rng), 1.0, size, tol, rtol, max_size
    )


def integrate(
    f: Any,
    bounds: ArrayLike,
    size: int | None = None,
    *,
    rng: RandomSource = None,
    tol: float | None = None,
    rtol: float | None = None,
    max_size: int = 10**9,
    adaptive: bool = False,
    antithetic: bool = False,
    controls: Control | Sequence[Control] = (),
    sobol: bool | None = None,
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
    size, rng, tol, rtol, max_size, adaptive, antithetic, sobol, vectorized
        As for `expectation`.

    Examples
    --------
    >>> from statrs_py.montecarlo import integrate
    >>> disc = integrate(lambda x: (x**2).sum(axis=1) < 1, [(-1, 1), (-1, 1)], 10**6, rng=0)
    >>> round(disc.mean, 1)
    3.1
    """
    region = Region(bounds)
    integrand, known = Integrand(f, vectorized, "f"), check_controls(controls, vectorized)
    means = [(region.pull_back(g), integral / region.volume) for g, integral in known]
    paired = check_flag("antithetic", antithetic)
    problem = Problem(region.pull_back(integrand), region.law, means, paired)
    space = Space(region) if check_flag("adaptive", adaptive) else None
    run = _start(problem, integrand, known, space, sobol, rng)
    estimate = finish(run, region.volume, size, tol, rtol, max_size)
    if not (adaptive or region.is_bounded) and np.any(estimate.is_constant & (estimate.mean == 0)):
        warnings.warn(
            f"f is 0 at all {estimate.size} points, which says nothing of an infinite region: "
            "most points fall near 0 or a finite end. Pass adaptive=True, or finite bounds around "
            "the mass of f",
            MonteCarloWarning,
            stacklevel=2,
        )
    return estimate


def _start(
    problem: Problem,
    f: Integrand,
    controls: list[tuple[Integrand, float]],
    space: Space | None,
    sobol: bool | None,
    rng: RandomSource,
) -> Run:
    """A run that adapts if it has a ``space`` to do so in."""
    sobol = space is not None if sobol is None else check_flag("sobol", sobol)
    if space is not None:
        return AdaptiveRun(problem, f, [g for g, _ in controls], space, sobol, as_generator(rng))
    return (SobolRun if sobol else IndependentRun)(problem, as_generator(rng))
