"""Whether Markov chains agree, and what they found."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes

from statrs_py._inputs.arrays import as_floats
from statrs_py._inputs.parameters import check_integer
from statrs_py._types import Floats
from statrs_py.plot._canvas import LITERAL, colours, new_grid

Parameters: TypeAlias = int | str | Sequence[int | str] | None

# Without a choice of parameters, the first ones are drawn, up to this many.
_USUAL_PARAMETERS = 6

_MOST_CHAINS = 16
_MOST_POINTS = 5000
_RANK_BINS = 20


def trace(result: Any, parameters: Parameters = None, *, ax: Any = None) -> Any:
    """Each chain's draws in order. Chains that have mixed overlap in one even band.

    Parameters
    ----------
    result
        From ``statrs_py.mcmc``, or an array of shape (chains, draws, parameters). The first 16
        chains are drawn.
    parameters : name, index or list of them, optional
        By default the first six, or as many as ``ax`` has room for.
    ax : Axes or array of Axes, optional
        One for each parameter.

    Returns
    -------
    Axes, or an array of them for several parameters.
    """
    chosen, panels = _column_of_panels(result, parameters, ax)
    for (name, draws), panel in zip(chosen, panels, strict=True):
        shown = draws[:_MOST_CHAINS]
        for chain, colour in zip(shown, colours(len(shown)), strict=True):
            panel.plot(chain, color=colour, linewidth=0.5, alpha=0.7)
        panel.set_ylabel(name, **LITERAL)
        panel.margins(x=0)
    panels[-1].set_xlabel("draw")
    return _returned(panels, ax)


def ranks(result: Any, parameters: Parameters = None, *, ax: Any = None) -> Any:
    """For each chain, a histogram of its draws' ranks among all chains'. Each should be flat.

    The parameters and the result are those of `trace`.
    """
    from scipy.stats import rankdata

    chosen, panels = _column_of_panels(result, parameters, ax)
    edges = np.linspace(0, 1, _RANK_BINS + 1)
    for (name, draws), panel in zip(chosen, panels, strict=True):
        shares = ((rankdata(draws).reshape(draws.shape) - 0.5) / draws.size)[:_MOST_CHAINS]
        counts = np.array([np.histogram(chain, edges)[0] for chain in shares])
        scale = 0.9 / counts.max()
        for row, colour in enumerate(colours(len(counts))):
            panel.stairs(
                row + scale * counts[row], edges, baseline=row, fill=True, color=colour, alpha=0.6
            )
            panel.hlines(row + scale * draws.shape[1] / _RANK_BINS, 0, 1, "k", "--", linewidth=0.7)
        panel.set_ylabel(name, **LITERAL)
        panel.set(yticks=[], xlim=(0, 1))
    panels[-1].set_xlabel("rank among all draws, one row per chain")
    return _returned(panels, ax)


def pairs(result: Any, parameters: Parameters = None, *, ax: Any = None) -> Any:
    """Each pair of parameters against each other, with divergent draws in red.

    Parameters
    ----------
    result
        From ``statrs_py.mcmc``, or an array of shape (chains, draws, parameters).
    parameters : list of names or indices, optional
        By default the first six, or as many as ``ax`` has room for.
    ax : Axes or square array of Axes, optional
        For k parameters, k − 1 by k − 1.

    Returns
    -------
    Axes for two parameters, or a square array of them.
    """
    chosen = _choose(
        result, parameters, _USUAL_PARAMETERS if ax is None else len(np.atleast_2d(ax)) + 1
    )
    side = len(chosen) - 1
    if side < 1:
        raise ValueError("pairs needs at least two parameters")
    size = (2 + 1.6 * side,) * 2
    panels = (
        new_grid(side, side, size, sharex="col", sharey="row")
        if ax is None
        else _given(ax, side * side)
    )
    panels = panels.reshape(side, side)
    diverging = np.flatnonzero(getattr(result, "diverging", []))
    step = 1 + chosen[0][1].size // _MOST_POINTS
    for (row, column), panel in np.ndenumerate(panels):
        if column > row:
            panel.set_axis_off()
            continue
        (x_name, x), (y_name, y) = chosen[column], chosen[row + 1]
        panel.plot(x.flat[::step], y.flat[::step], ".", markersize=2, alpha=0.3)
        panel.plot(x.flat[diverging], y.flat[diverging], "r.", markersize=4)
        if row == side - 1:
            panel.set_xlabel(x_name, **LITERAL)
        if column == 0:
            panel.set_ylabel(y_name, **LITERAL)
    return _returned(panels, ax)


def _choose(result: Any, parameters: Parameters, room: int) -> list[tuple[str, Floats]]:
    """The name and the draws, chain by chain, of each chosen parameter."""
    draws = as_floats("result", getattr(result, "draws", result))
    if draws.ndim not in (2, 3) or draws.size == 0:
        raise ValueError(f"result must have shape (chains, draws, parameters), got {draws.shape}")
    draws = np.atleast_3d(draws)
    names = list(getattr(result, "names", None) or (f"x[{i}]" for i in range(draws.shape[2])))
    if parameters is None:
        parameters = range(min(len(names), room))
    chosen = []
    for wanted in np.atleast_1d(np.array(parameters, dtype=object)):
        if isinstance(wanted, str) and wanted not in names:
            raise ValueError(f"parameters has {wanted!r}, which is not among {names}")
        index = (
            names.index(wanted)
            if isinstance(wanted, str)
            else check_integer("parameters", wanted, 0, len(names) - 1)
        )
        chosen.append((names[index], draws[:, :, index]))
    if not chosen:
        raise ValueError("parameters must not be empty")
    return chosen


def _column_of_panels(
    result: Any, parameters: Parameters, ax: Any
) -> tuple[list[tuple[str, Floats]], Any]:
    chosen = _choose(result, parameters, _USUAL_PARAMETERS if ax is None else np.size(ax))
    if ax is None:
        return chosen, new_grid(len(chosen), 1, (8, 1 + 1.5 * len(chosen)), sharex=True)[:, 0]
    return chosen, _given(ax, len(chosen))


def _given(ax: Any, count: int) -> Any:
    panels = np.ravel(ax)
    if len(panels) != count or not all(isinstance(panel, Axes) for panel in panels):
        raise ValueError(f"ax must hold {count} Matplotlib Axes for these parameters, got {ax!r}")
    return panels


def _returned(panels: Any, ax: Any) -> Any:
    if ax is not None:
        return ax
    return panels.item() if panels.size == 1 else panels
