"""Draws against their law, and an estimate as it settles."""

from itertools import accumulate
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from statrs_py._inputs.parameters import check_integer
from statrs_py._stats.tally import Tally
from statrs_py._types import Floats
from statrs_py.montecarlo import Estimate
from statrs_py.plot._canvas import axes_or_new, finite_vector, legend

# Up to this many integers each get a bar of their own.
_MOST_BARS = 120


def samples(
    draws: ArrayLike, law: Any = None, *, bins: int | None = None, ax: Axes | None = None
) -> Axes:
    """A histogram of draws, with their exact density or masses over it.

    Far outliers lie outside the picture, but count in the bars' scale.

    Parameters
    ----------
    draws : array of shape (n,)
    law : optional
        One of ``statrs_py.distributions``, a frozen SciPy one, or a normalised density as a NumPy
        function.
    bins : int, optional
    ax : matplotlib.axes.Axes, optional
    """
    values = finite_vector("draws", draws)
    # SciPy's newer random variables have both, and the continuous ones a mass of 0 everywhere.
    has_masses = hasattr(law, "pmf") and (not hasattr(law, "pdf") or law.pmf(law.median()) > 0)
    exact = law.pmf if has_masses else getattr(law, "pdf", law)
    if exact is not None and not callable(exact):
        raise TypeError(f"law must have a pdf or pmf, or be a function; got {law!r}")
    is_discrete = has_masses or (law is None and bool(np.all(values % 1 == 0)))
    bins = (
        int(np.clip(2 * len(values) ** (1 / 3), 8, 100))
        if bins is None
        else check_integer("bins", bins, 1, 10_000)
    )

    least, most = _fences(values)
    low, high = max(values.min(), least), min(values.max(), most)
    if is_discrete:
        if hasattr(law, "ppf"):
            # A small sample may not reach values that the law makes likely.
            likely = law.ppf([0.0005, 0.9995])
            low, high = min(low, max(likely[0], least)), max(high, min(likely[1], most))
        low, high = np.floor(low), np.ceil(high)
        step = 1 if high - low < _MOST_BARS else np.ceil((high - low) / bins)
        edges = np.arange(low, high + step + 1, step) - 0.5
        x = np.unique(np.linspace(low, high, 400).round())
    else:
        edges = np.histogram_bin_edges([low, high], bins)
        x = np.linspace(edges[0], edges[-1], 802)[1:-1]
    heights = np.histogram(values, edges)[0] / (len(values) * np.diff(edges))

    ax = axes_or_new(ax)
    handles: list[Any] = [ax.stairs(heights, edges, fill=True, alpha=0.5)]
    labels = [f"{len(values):,} draws"]
    if exact is not None:
        density = np.asarray(exact(x))
        handles += ax.plot(x, density, "k." if is_discrete and len(x) <= _MOST_BARS else "k-")
        labels.append("exact")
        # A pole would flatten everything else.
        ax.set_ylim(0, 1.1 * max(heights.max(), min(np.nanmax(density), 1.5 * heights.max())))
    if is_discrete:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_ylabel("probability" if is_discrete else "density")
    legend(ax, handles, labels, "best")
    return ax


def _fences(values: Floats) -> tuple[float, float]:
    """Where outliers begin: far from the quartiles, and past any mode with 4% of the draws."""
    left, first, third, right = np.quantile(values, [0.04, 0.25, 0.75, 0.96])
    far, margin = 6 * (third - first) or np.inf, (right - left) / 2
    return min(first - far, left - margin), max(third + far, right + margin)


def running_estimate(
    values: ArrayLike, *, level: float = 0.95, truth: float | None = None, ax: Axes | None = None
) -> Axes:
    """The mean of the first n independent values as n grows, with its confidence band.

    Parameters
    ----------
    values : array of shape (n,)
        Numbers, or booleans for a probability.
    level : float
        Of the band, which holds at each n by itself and not along the whole curve.
    truth : float, optional
        Drawn as a dashed line.
    ax : matplotlib.axes.Axes, optional
    """
    column = finite_vector("values", values)
    if len(column) < 2:
        raise ValueError("values must hold at least two draws")
    sizes = np.unique(
        np.geomspace(min(10, len(column) // 2 + 1), len(column), 300).round().astype(int)
    )
    is_event = np.asarray(values).dtype.kind == "b"
    stretches = (_estimate(stretch, is_event) for stretch in np.split(column, sizes[:-1]))
    estimates = list(accumulate(stretches, Estimate.merge))
    low, high = np.transpose([estimate.interval(level) for estimate in estimates])

    ax = axes_or_new(ax)
    (line,) = ax.plot(sizes, [estimate.mean for estimate in estimates])
    band = ax.fill_between(sizes, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    handles, labels = [line, band], [estimates[-1], f"{100 * level:g}% interval"]
    if truth is not None:
        handles.append(ax.axhline(truth, color="k", linestyle="--", linewidth=1))
        labels.append("truth")
    ax.set(xscale="log", xlabel="draws", ylabel="mean")
    legend(ax, handles, labels, "best")
    return ax


def _estimate(values: Floats, is_event: bool) -> Estimate:
    """Without the warnings of ``summarize``, which would repeat for every stretch."""
    tally = Tally(is_event=is_event)
    tally.add_values([values])
    return tally.estimate()
