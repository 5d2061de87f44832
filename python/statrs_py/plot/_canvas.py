"""Axes, colours, vectors of data, and text that is shown as it was written."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from statrs_py._inputs.arrays import as_floats
from statrs_py._types import Floats

# Matplotlib would read a label such as "$5 to $10" as a formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

_LONGEST_LEGEND = 30


def axes_or_new(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    if ax is None:
        return new_grid(1, 1, size)[0, 0]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be a Matplotlib Axes or None, got {type(ax).__name__}")
    return ax


def new_grid(rows: int, columns: int, size: tuple[float, float] | None, **sharing: Any) -> Any:
    # Only here, so that a server that brings its own figure never starts a back end.
    from matplotlib import pyplot

    options: dict[str, Any] = {"figsize": size, "layout": "constrained", "squeeze": False}
    return pyplot.subplots(rows, columns, **options, **sharing)[1]


def colours(count: int) -> Floats:
    """A different RGBA colour for each of ``count`` things."""
    if count <= 10:
        return matplotlib.colormaps["tab10"](np.arange(count))
    return matplotlib.colormaps["turbo"](np.linspace(0.03, 0.97, count))


def legend(
    ax: Axes, handles: Sequence[Artist], labels: Sequence[Any], loc: Any = "upper right"
) -> None:
    """A legend, unless it would cover the picture."""
    if len(handles) > _LONGEST_LEGEND:
        return
    # Given straight to Matplotlib, a label that starts with "_" could be dropped.
    made = ax.legend(
        handles, [" "] * len(handles), loc=loc, ncols=1 + (len(handles) - 1) // 10, fontsize="small"
    )
    for text, label in zip(made.get_texts(), labels, strict=True):
        text.set(text=str(label), **LITERAL)


def finite_vector(name: str, values: ArrayLike) -> Floats:
    array = as_floats(name, values)
    if array.size == 0 or array.size != max(array.shape, default=0):
        raise ValueError(f"{name} must be a non-empty vector, got shape {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity, at index {np.isfinite(array).argmin()}")
    return array.ravel()
