"""The Metropolis–Hastings sampler."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._inputs.arrays import as_floats
from statrs_py._stats.density import Density
from statrs_py._types import Floats, RandomSource
from statrs_py.mcmc._arguments import check_settings
from statrs_py.mcmc._result import Result, run
from statrs_py.mcmc._samplers import AdaptiveMetropolis, Gibbs, Sampler


def metropolis(
    log_density: Any,
    initial: ArrayLike,
    *,
    draws: int | None = None,
    warmup: int | None = None,
    chains: int | None = None,
    bounds: Any = None,
    vectorized: bool = False,
    args: tuple[Any, ...] = (),
    proposal: ArrayLike | Callable[[Floats, np.random.Generator], Any] | None = None,
    thin: int = 1,
    names: Sequence[str] | None = None,
    rng: RandomSource = None,
) -> Result:
    """Draw from a density by Metropolis–Hastings, with a proposal that warm-up fits to it.

    Parameters
    ----------
    log_density : callable
        The logarithm of the density, up to a constant; ``-inf`` rejects a proposal. A Python
        function of a float array of the parameters, or a compiled
        ``double f(int n, double *x, void *data)`` (a numba ``cfunc``, a ctypes function pointer or
        a ``scipy.LowLevelCallable``), for which the chains run on all cores.
    initial : array of shape (parameters,) or (chains, parameters)
        Where the chains start. Warm-up weighs every mode that one of them leads to.
    draws : int, optional
        The draws to keep of each chain. By default 20,000 in all and at least 1,000 per chain,
        doubled up to five times if the run has not converged.
    warmup : int, optional
        The transitions of each chain that tune the proposal, and are not kept. By default as many
        as the target needs, or 1,000 with a ``proposal``.
    chains : int, optional
        By default one per row of ``initial``; or else 4, or 32 if ``vectorized``.
    bounds : sequence of (low, high), optional
        One pair per parameter; an end may be infinite or None. The density is never called outside
        them, and needs no Jacobian.
    vectorized : bool, default False
        Whether ``log_density`` takes chains × parameters, and returns one value per chain.
    args : tuple
        Further arguments of ``log_density``. For a compiled one, a single array, whose address it
        gets as ``data``.
    proposal : float, array or callable, optional
        In place of the fitted proposal: the standard deviation of a plain normal walk, for all the
        parameters or for each; or a function ``proposal(x, rng)`` of one chain's point and its
        ``numpy.random.Generator``. That returns the proposed point ``y`` if it is symmetric, and
        otherwise the tuple ``(y, log q(x | y) - log q(y | x))``. Discrete states are floats.
    thin : int, default 1
        The transitions per kept draw.
    names : sequence of str, optional
        The parameters' names, for the summary and warnings.
    rng : int or numpy.random.Generator, optional
        A seed gives the same chains on any number of threads.

    Returns
    -------
    Result
        After Ctrl-C, with the draws made so far.

    Warns
    -----
    ConvergenceWarning
        If the draws should not be trusted.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py import mcmc
    >>> def log_gamma(x):
    ...     return 2 * np.log(x[0]) - x[0]
    >>> result = mcmc.metropolis(log_gamma, [1.0], bounds=[(0, np.inf)], rng=0)
    >>> result.summary()["mean"].round(1)
    array([3.])
    """
    density = Density(log_density, vectorized=vectorized, args=args)
    settings = check_settings(
        initial,
        draws=draws,
        warmup=warmup,
        chains=chains,
        bounds=bounds,
        thin=thin,
        names=names,
        # A NumPy function costs little more for 32 rows than for 4.
        usual_chains=32 if density.vectorized and not density.is_compiled else 4,
    )
    chains, parameters = settings.initial.shape
    everything = list(range(parameters))
    sampler: Sampler
    if proposal is None:
        sampler = AdaptiveMetropolis(density, settings, rng)
    elif callable(proposal):
        advice = "If that is not enough, look at acceptance_rate and change the proposal."
        sampler = Gibbs(density, settings, rng, [(everything, "proposal", proposal)], advice)
    else:
        steps = _check_steps(proposal, parameters)
        advice = "Change the step size in proposal=, or leave it out to have it tuned."
        sampler = Gibbs(density, settings, rng, [(everything, "fixed walk", None)], advice, steps)
    return run(sampler, settings, usual_draws=max(1000, 20_000 // chains))


def _check_steps(proposal: Any, parameters: int) -> Floats:
    steps = as_floats("proposal, unless it is a function,", proposal)
    if steps.shape not in ((), (parameters,)) or not np.all((steps > 0) & np.isfinite(steps)):
        raise ValueError(
            f"proposal must be a positive step size, one for each of the {parameters} parameters, "
            f"or a function; got {proposal!r}"
        )
    return np.full(parameters, steps)
