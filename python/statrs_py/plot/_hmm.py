"""A hidden Markov model's states and transitions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from statrs_py._inputs.categories import is_from
from statrs_py._inputs.frames import column_names
from statrs_py._inputs.parameters import check_integer
from statrs_py._inputs.sequences import as_numbers, gather
from statrs_py._inputs.tables import require_fitted
from statrs_py.hmm import CategoricalHMM
from statrs_py.plot._canvas import LITERAL, axes_or_new, colours, legend

# With more states than this, names and numbers would overlap.
_MOST_NUMBERED = 12
_MOST_NAMED = 40

# Stretches of one state are drawn exactly up to this many, and at this many even steps beyond.
_MOST_STRETCHES = 20_000


def hmm_states(
    model: Any,
    X: Any,
    lengths: ArrayLike | None = None,
    *,
    times: Any = None,
    column: int = 0,
    names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A series over bands that show its most likely states.

    Parameters
    ----------
    model
        A fitted model of ``statrs_py.hmm``.
    X : array of shape (n,) or (n, d), or list of sequences
    lengths : array, optional
        Of the sequences in ``X``.
    times : array of shape (n,), optional
        Rising numbers or dates for the horizontal axis. By default the row numbers.
    column : int
        The column of ``X`` to draw.
    names : sequence, optional
        One for each state.
    ax : matplotlib.axes.Axes, optional
    """
    states = np.asarray(model.predict(X, lengths))
    labels = _state_names(model, names)
    table = gather(X, lengths, model._columns(model._check())).X
    if not isinstance(model, CategoricalHMM):
        table = as_numbers("X", table)
    series = table[:, check_integer("column", column, 0, table.shape[1] - 1)]
    if is_from("pandas", times, "PeriodIndex"):
        times = times.to_timestamp()
    times = np.arange(len(states)) if times is None else np.asarray(times)
    if times.shape != states.shape:
        raise ValueError(f"times has shape {times.shape}, but X has {len(states)} rows")

    ax, palette = axes_or_new(ax, (9, 3.2)), colours(len(labels))
    if series.dtype.kind in "biuf":
        (line,) = ax.plot(times, series, "k-", linewidth=0.7)
    else:
        symbols, codes = np.unique(series.astype(str), return_inverse=True)
        (line,) = ax.plot(times, codes, "k.", markersize=3)
        if len(symbols) <= _MOST_NAMED:
            _name_ticks(ax, "y", symbols.tolist())

    # Each step owns the time up to half way to its neighbours.
    x = np.asarray(line.get_xdata(orig=False))
    edges = np.concatenate([x[:1], (x[:-1] + x[1:]) / 2, x[-1:]])
    starts = np.flatnonzero(np.diff(states, prepend=-1))
    if len(starts) > _MOST_STRETCHES:
        starts = np.linspace(0, len(states), _MOST_STRETCHES, endpoint=False).astype(int)
    limits = ax.get_ylim()
    bands = palette[None, states[starts], :3] * 0.35 + 0.65
    ax.pcolormesh(edges[np.append(starts, len(states))], limits, bands, zorder=0, rasterized=True)
    ax.set_ylim(limits)
    if headings := column_names(X):
        ax.set_ylabel(str(headings[column]), **LITERAL)
    legend(ax, [Patch(color=colour, alpha=0.35) for colour in palette], labels)
    return ax


def transition_matrix(
    model: Any, *, names: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """The probabilities of going from each state (rows) to each state (columns).

    Parameters
    ----------
    model
        A fitted model of ``statrs_py.hmm``.
    names : sequence, optional
        One for each state.
    ax : matplotlib.axes.Axes, optional
    """
    labels = _state_names(model, names)
    matrix = np.asarray(model.transmat_)
    ax = axes_or_new(ax)
    image = ax.imshow(matrix, cmap="Blues", vmin=0, vmax=1)
    if len(matrix) <= _MOST_NUMBERED:
        for (row, column), value in np.ndenumerate(matrix):
            text = f"{value:.3f}" if value >= 0.0005 else f"{value:.0e}" if value else "0"
            shade = "white" if value > 0.6 else "black"
            ax.text(
                column,
                row,
                text,
                color=shade,
                ha="center",
                va="center",
                fontsize=min(11, 75 / len(matrix)),
            )
    else:
        ax.figure.colorbar(image, ax=ax)
    if len(matrix) <= _MOST_NAMED:
        rotation = 90 if len(matrix) > 6 else 0
        _name_ticks(ax, "x", labels, rotation=rotation)
        _name_ticks(ax, "y", labels)
    ax.set(xlabel="to", ylabel="from")
    return ax


def _name_ticks(ax: Axes, axis: str, labels: list[str], **style: Any) -> None:
    getattr(ax, f"{axis}axis").set_ticks(range(len(labels)), labels, **style)
    # Axes that share an axis share its labels, but each reads them in its own way.
    for sibling in getattr(ax, f"get_shared_{axis}_axes")().get_siblings(ax):
        for tick in getattr(sibling, f"{axis}axis").get_major_ticks(len(labels)):
            tick.label1.set(**LITERAL)
            tick.label2.set(**LITERAL)


def _state_names(model: Any, names: Sequence[Any] | None) -> list[str]:
    require_fitted(model, "transmat_")
    count = len(model.transmat_)
    if names is None:
        return [f"state {state}" for state in range(count)]
    if len(names) != count:
        raise ValueError(f"names has {len(names)} entries, but the model has {count} states")
    return [str(name) for name in names]
