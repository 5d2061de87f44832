"""Data against a law, quantile by quantile."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from statrs_py._inputs.arrays import as_floats
from statrs_py._inputs.parameters import check_real
from statrs_py._types import Floats
from statrs_py.distributions import Beta, Mixture, VonMises
from statrs_py.plot._canvas import axes_or_new, finite_vector, legend

# Of more points, this many are drawn: all those in the tails, and a share of the middle.
_MOST_POINTS = 2000


def quantiles(
    data: ArrayLike,
    law: Any,
    *,
    weights: ArrayLike | None = None,
    censored: ArrayLike | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """A quantile plot: the sorted data against the law's quantiles, on the diagonal if it fits.

    Parameters
    ----------
    data : array of shape (n,)
    law
        One of ``statrs_py.distributions``, such as the result of ``fit``, or a frozen SciPy one.
    weights, censored : arrays of shape (n,), optional
        As for ``fit``. A censored value is not drawn, but moves the later ones to higher quantiles.
    level : float
        Of the band, which holds for each point by itself if the data are drawn from ``law``. Points
        stray less from a law that was fitted to them.
    ax : matplotlib.axes.Axes, optional
    """
    x = finite_vector("data", data)
    if not callable(getattr(law, "ppf", None)) or isinstance(law, type):
        raise TypeError(f"law must be a law with a ppf, such as Gamma.fit(data); got {law!r}")
    if np.ndim(law.ppf(0.5)):
        raise ValueError("law must be one law, but its parameters are arrays")
    tail = (1 - check_real("level", level, 0, 1)) / 2
    counts, marks = _column("weights", weights, 1.0, x), _column("censored", censored, 0.0, x)
    if (counts < 0).any():
        raise ValueError("weights must not be negative")
    if not np.isin(marks, (0, 1)).all():
        raise ValueError("censored must be True or False for each value")
    if not (counts * (1 - marks)).any():
        raise ValueError("data has no value that has weight and is not censored")

    x = _unwrapped(x, law)
    x, levels, sizes = _positions(x, counts, marks == 1, is_discrete=hasattr(law, "pmf"))
    if len(x) > _MOST_POINTS:
        ranks = np.geomspace(1, len(x) / 2, _MOST_POINTS // 2).astype(np.intp)
        kept = np.unique(np.concatenate([ranks - 1, len(x) - ranks]))
        x, levels, sizes = x[kept], levels[kept], sizes[kept]
    # The level of the k-th of n values has the law Beta(k, n + 1 − k).
    spread = Beta(sizes * levels + 0.5, sizes * (1 - levels) + 0.5)
    expected, low, high = law.ppf(levels), law.ppf(spread.ppf(tail)), law.ppf(spread.isf(tail))

    ax = axes_or_new(ax)
    (points,) = ax.plot(expected, x, ".", zorder=3)
    (diagonal,) = ax.plot(expected[[0, -1]], expected[[0, -1]], "k-", linewidth=1)
    # The band of a heavy tail would flatten everything else.
    limits = ax.get_ylim()
    band = ax.fill_between(expected, low, high, color="k", alpha=0.12, linewidth=0)
    ax.set(xlabel="quantile of the law", ylabel="data", ylim=limits)
    legend(ax, [points, diagonal, band], ["data", "law", f"{100 * level:g}% band"], "upper left")
    return ax


def _column(name: str, values: ArrayLike | None, default: float, x: Floats) -> Floats:
    if values is None:
        return np.full(len(x), default)
    column = finite_vector(name, as_floats(name, values))
    if len(column) != len(x):
        raise ValueError(f"{name} has {len(column)} values, but data has {len(x)}")
    return column


def _unwrapped(x: Floats, law: Any) -> Floats:
    """Angles moved by whole turns to where the law has its quantiles. Other data stay."""
    mixture = law if isinstance(law, Mixture) else None
    parts: Any = mixture.components if mixture else [law]
    if not all(isinstance(part, VonMises) for part in parts):
        return x
    shares = zip(mixture.weights if mixture else [1], parts, strict=True)
    likeliest = np.argmax([np.multiply(share, part.pdf(x)) for share, part in shares], axis=0)
    centres = np.take([part.mu for part in parts], likeliest)
    unwrapped: Floats = x - math.tau * np.round((x - centres) / math.tau)
    return unwrapped


def _positions(x: Floats, counts: Floats, is_bound: Any, is_discrete: bool) -> tuple[Floats, ...]:
    """The exact values in order, each with its level and the size of sample that gives its error.

    The level is the middle of the value's step in Kaplan and Meier's estimate, and the size
    follows from Greenwood's variance. Without weights or censoring they are (k − ½) / n and n.
    """
    # A count that is at least k may be k, so it tells nothing of that step.
    order = np.lexsort((is_bound != is_discrete, x))
    order = order[counts[order] > 0]
    x, counts, is_exact = x[order], counts[order], ~is_bound[order]
    at_risk = counts[::-1].cumsum()[::-1][is_exact]
    x, counts = x[is_exact], counts[is_exact]
    before = np.append(1, (1 - counts / at_risk)[:-1].cumprod())
    survival = before * (1 - counts / at_risk / 2)
    with np.errstate(divide="ignore"):
        earlier = np.append(0, (counts / at_risk / (at_risk - counts))[:-1].cumsum())
    relative_variance = earlier + counts / at_risk / (2 * at_risk - counts)
    levels = np.clip(1 - survival, 1e-16, 1 - 1e-16)
    return x, levels, levels / (1 - levels) / relative_variance
