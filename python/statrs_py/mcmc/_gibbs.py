"""The Gibbs sampler."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from statrs_py._inputs.parameters import check_integer
from statrs_py._stats.density import Density
from statrs_py._types import RandomSource
from statrs_py.mcmc._arguments import check_settings
from statrs_py.mcmc._result import Result, run
from statrs_py.mcmc._samplers import Block, Gibbs, flat


def gibbs(
    conditionals: Sequence[Any] | Mapping[Any, Any],
    initial: ArrayLike,
    *,
    log_density: Any = None,
    draws: int | None = None,
    warmup: int | None = None,
    chains: int | None = None,
    bounds: Any = None,
    vectorized: bool = False,
    args: tuple[Any, ...] = (),
    thin: int = 1,
    names: Sequence[str] | None = None,
    rng: RandomSource = None,
) -> Result:
    """Draw each block of parameters in turn from its law given the others.

    Parameters
    ----------
    conditionals : sequence or dict
        One function per parameter; or a dict from blocks to functions, or a list of such pairs,
        where a block is a parameter's index or name, or a tuple of them. ``function(x, rng)`` gets
        one chain's whole point and its ``numpy.random.Generator``, and returns the block's new
        values. A block whose function is None, and each parameter in no block, takes a tuned
        Metropolis step instead.
    initial : array of shape (parameters,) or (chains, parameters)
    log_density : callable, optional
        The joint log-density, as for :func:`metropolis`. Only Metropolis steps need it.
    draws : int, optional
        The sweeps to keep of each chain. By default 2,000, doubled up to five times if the run has
        not converged.
    warmup : int, optional
        The sweeps of each chain that are not kept. By default 1,000.
    chains : int, optional
        By default one per row of ``initial``, or else 4.
    bounds : sequence of (low, high), optional
        One pair per parameter. A Metropolis step outside them is rejected.
    vectorized, args
        These apply to ``log_density``, as for :func:`metropolis`.
    thin, names, rng
        As for :func:`metropolis`.

    Returns
    -------
    Result
        Its acceptance rate is that of the Metropolis steps, or 1 if there are none.

    Warns
    -----
    ConvergenceWarning
        If the draws should not be trusted.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py import mcmc
    >>> conditionals = [
    ...     lambda x, rng: rng.normal(0.6 * x[1], 0.8),
    ...     lambda x, rng: rng.normal(0.6 * x[0], 0.8),
    ... ]
    >>> draws = mcmc.gibbs(conditionals, [0.0, 0.0], rng=0).draws
    >>> np.cov(draws.reshape(-1, 2).T).round(1)
    array([[1. , 0.6],
           [0.6, 1. ]])
    """
    settings = check_settings(
        initial,
        draws=draws,
        warmup=warmup,
        chains=chains,
        bounds=bounds,
        thin=thin,
        names=names,
        usual_chains=4,
    )
    blocks = _blocks(conditionals, settings.names)
    if log_density is not None:
        density = Density(log_density, vectorized=vectorized, args=args)
    elif walked := [settings.names[i] for block, _, draw in blocks if draw is None for i in block]:
        raise ValueError(f"without a conditional for {', '.join(walked)}, log_density is needed")
    elif args:
        raise ValueError("args are for log_density, which is None; conditionals take only (x, rng)")
    else:
        density = Density(flat, vectorized=False)
    advice = "If that is not enough, put parameters that are correlated in one block."
    sampler = Gibbs(density, settings, rng, blocks, advice)
    return run(sampler, settings, usual_draws=2000, has_density=log_density is not None)


def _blocks(conditionals: Any, names: tuple[str, ...]) -> list[Block]:
    blocks: list[Block] = []
    places = {name: index for index, name in enumerate(names)}
    for key, function in _pairs(conditionals, len(names)):
        if function is not None and not callable(function):
            raise TypeError(f"conditionals[{key!r}] must be a function or None, got {function!r}")
        members = key if isinstance(key, Iterable) and not isinstance(key, str) else [key]
        indices = [_index(member, places) for member in members]
        if not indices or len(set(indices)) < len(indices):
            raise ValueError(f"a block of conditionals must list different parameters, got {key!r}")
        blocks.append((indices, "tuned walk" if function is None else "conditional", function))
    covered = {index for indices, _, _ in blocks for index in indices}
    return blocks + [([i], "tuned walk", None) for i in range(len(names)) if i not in covered]


def _pairs(conditionals: Any, parameters: int) -> list[Any]:
    """``conditionals`` as (block, function) pairs."""
    if isinstance(conditionals, Mapping):
        return list(conditionals.items())
    if not isinstance(conditionals, Iterable):
        raise TypeError(f"conditionals must be a list or a dict, got {conditionals!r}")
    entries = list(conditionals)
    if entries and all(isinstance(entry, tuple) and len(entry) == 2 for entry in entries):
        return entries
    if len(entries) != parameters:
        raise ValueError(
            f"conditionals has {len(entries)} entries for {parameters} parameters: give one "
            "function or None for each, or a dict from blocks to functions"
        )
    return list(enumerate(entries))


def _index(member: Any, places: dict[str, int]) -> int:
    if not isinstance(member, str):
        return check_integer("a parameter's index in conditionals", member, 0, len(places) - 1)
    if member not in places:
        raise ValueError(f"conditionals has {member!r}, which is not in names")
    return places[member]
