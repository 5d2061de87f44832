"""The no-U-turn sampler."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from statrs_py._inputs.parameters import check_integer, check_real
from statrs_py._stats.density import Density
from statrs_py._types import RandomSource
from statrs_py.mcmc._arguments import check_settings
from statrs_py.mcmc._result import Result, run
from statrs_py.mcmc._samplers import NoUTurn


def nuts(
    log_density_and_gradient: Any,
    initial: ArrayLike,
    *,
    draws: int | None = None,
    warmup: int | None = None,
    chains: int | None = None,
    bounds: Any = None,
    vectorized: bool = False,
    args: tuple[Any, ...] = (),
    target_accept: float | None = None,
    max_depth: int = 10,
    thin: int = 1,
    names: Sequence[str] | None = None,
    rng: RandomSource = None,
) -> Result:
    """Draw from a smooth density of many parameters, with the no-U-turn sampler.

    Warm-up tunes the step size and the mass matrix, which is dense if the parameters are correlated
    and at most 500.

    Parameters
    ----------
    log_density_and_gradient : callable
        A Python function that returns the tuple (log-density, gradient), or a compiled
        ``double f(int n, double *x, double *gradient, void *data)`` that fills in the gradient.
    initial : array of shape (parameters,) or (chains, parameters)
    draws : int, optional
        The draws to keep of each chain. By default 1,000, doubled up to five times if the run has
        not converged.
    warmup : int, optional
        The transitions of each chain that are not kept. By default as many as the target needs.
    chains : int, optional
        By default one per row of ``initial``; or else 4, or 16 if ``vectorized``.
    bounds : sequence of (low, high), optional
        As for :func:`metropolis`. The gradient is still that of the bounded parameters.
    vectorized : bool, default False
        Whether the function takes chains × parameters, and returns a value and a gradient for each.
    args : tuple
        As for :func:`metropolis`.
    target_accept : float, optional
        The mean acceptance rate that the step size aims at. By default 0.8, or 0.97 if warm-up
        comes near to diverging.
    max_depth : int, default 10
        A trajectory has fewer than ``2**max_depth`` steps.
    thin, names, rng
        As for :func:`metropolis`.

    Returns
    -------
    Result
        After Ctrl-C, with the draws made so far.

    Warns
    -----
    ConvergenceWarning
        If the draws should not be trusted, as after any divergence.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py import mcmc
    >>> result = mcmc.nuts(lambda x: (-0.5 * x @ x, -x), np.zeros(30), rng=0)
    >>> result.divergences, round(float(result.draws.std()), 1)
    (0, 1.0)
    """
    name = "log_density_and_gradient"
    density = Density(
        log_density_and_gradient, vectorized=vectorized, args=args, name=name, gradient=True
    )
    settings = check_settings(
        initial,
        draws=draws,
        warmup=warmup,
        chains=chains,
        bounds=bounds,
        thin=thin,
        names=names,
        usual_chains=16 if density.vectorized and not density.is_compiled else 4,
    )
    if target_accept is not None:
        target_accept = check_real("target_accept", target_accept, 0, 1)
    max_depth = check_integer("max_depth", max_depth, 1, 30)
    return run(NoUTurn(density, settings, rng, target_accept, max_depth), settings, 1000)
