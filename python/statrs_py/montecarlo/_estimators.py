"""Means of given values, expectations and integrals."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._inputs.arrays import as_floats
from statrs_py._inputs.parameters import check_count, check_flag, check_real
from statrs_py._progress import Bar
from statrs_py._stats.estimate import Estimate, MonteCarloWarning
from statrs_py._stats.integrand import Integrand
from statrs_py._stats.law import Law
from statrs_py._stats.seeds import as_generator
from statrs_py._stats.tally import summarize_table
from statrs_py._types import RandomSource
from statrs_py.montecarlo._region import Region
from statrs_py.montecarlo._runs import Function, IndependentRun, SobolRun

Control = tuple[Any, float]

_DEFAULT_SIZE = 100_000
_MOST_DRAWS = 10**14

# A run to a tolerance starts with this many draws, so that it does not stop on a lucky few.
_FIRST_SIZE = 1 << 13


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
    array = as_floats("values", values)
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"values must hold at least one draw, got shape {array.shape}")
    return summarize_table(array.reshape(len(array), -1), array.shape[1:], stacklevel=2)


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
        Use 16 independently scrambled Sobol sets, which helps when ``f`` is smooth.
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
    run = _start(
        Integrand(f, vectorized, "f"),
        law,
        check_controls(controls, vectorized),
        antithetic,
        sobol,
        rng,
    )
    return finish(run, 1.0, size, tol, max_size)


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
    run = _start(integrand, region.law, known, antithetic, sobol, rng)
    estimate = finish(run, region.volume, size, tol, max_size)
    if not region.is_bounded and np.any(estimate.is_constant & (estimate.mean == 0)):
        warnings.warn(
            f"f is 0 at all {estimate.size} points, which says nothing of an infinite region: "
            "most points fall near 0 or a finite end. Pass finite bounds around the mass of f",
            MonteCarloWarning,
            stacklevel=2,
        )
    return estimate


def check_controls(controls: Any, vectorized: bool) -> list[tuple[Integrand, float]]:
    if not isinstance(controls, tuple | list):
        raise TypeError(
            f"controls must be a (function, mean) pair or a list of them, got {controls!r}"
        )
    if not controls:
        return []
    pairs = [controls] if len(controls) == 2 and np.isscalar(controls[1]) else controls
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError(f"each of controls must be a (function, mean) pair, got {controls!r}")
    return [
        (Integrand(g, vectorized, f"control {i}"), check_real(f"the mean of control {i}", mean))
        for i, (g, mean) in enumerate(pairs)
    ]


def _start(
    f: Function,
    law: Law,
    controls: Sequence[tuple[Function, float]],
    antithetic: bool,
    sobol: bool,
    rng: RandomSource,
) -> IndependentRun:
    kind = SobolRun if check_flag("sobol", sobol) else IndependentRun
    return kind(f, law, controls, check_flag("antithetic", antithetic), as_generator(rng))


def finish(
    run: IndependentRun, unit: float, size: int | None, tol: float | None, max_size: int
) -> Estimate:
    if tol is None:
        size = check_count("size", _DEFAULT_SIZE if size is None else size, 1, _MOST_DRAWS)
        with Bar() as bar:
            run.extend_to(size, bar, size)
    elif size is not None:
        raise ValueError("pass size or tol, not both; max_size caps a run to tol")
    else:
        max_size = check_count("max_size", max_size, 1, _MOST_DRAWS)
        with Bar() as bar:
            _narrow(run, unit, check_real("tol", tol, 0), max_size, bar)
    for tally in run.tallies:
        tally.warn_if_unreliable(stacklevel=3)
    return run.estimate(unit)


def _narrow(run: IndependentRun, unit: float, tol: float, max_size: int, bar: Bar) -> None:
    """Extends the run until every output's 95% interval is at most ``tol`` wide."""
    run.extend_to(min(_FIRST_SIZE, max_size), bar, max_size)
    while True:
        low, high = run.estimate(unit).interval()
        width = float(np.max(high - low))
        if width <= tol:
            return
        # The width falls as 1/√n, or faster; so the run at most doubles before the next look.
        goal = run.size * 1.05 * min(width / tol, 1e9) ** 2
        size = run.next_size(math.ceil(min(goal, 2 * run.size)), max_size)
        if size <= run.size:
            warnings.warn(
                f"the 95% interval is still {width:.3g} wide after {run.size} draws, not "
                f"tol={tol:g}; raise max_size or tol, or reduce the variance",
                MonteCarloWarning,
                stacklevel=4,
            )
            return
        run.extend_to(size, bar, max(min(goal, max_size), size))
