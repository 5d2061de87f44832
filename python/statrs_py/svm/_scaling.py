"""Solving a linear machine on rescaled columns, and telling whether that changed the answer."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from statrs_py._kernel_model import as_dense
from statrs_py._statrs import svm as _core
from statrs_py._types import Array, Floats, Matrix

# The largest multiplier times a column's squared spread that double precision handles with ease,
# and then the largest that it handles at all.
_LEVERAGES = (1e10, 1e13)

# Columns are narrowed to that only if one is this many times too wide.
_LEAST_EXCESS = 10

# Of the sum of the multipliers, which is at most twice the objective.
_NEGLIGIBLE_SHARE = 1e-7


def column_spreads(X: Matrix, bounds: Floats) -> Floats:
    """Each column's range over the rows that count. It is not finite where the data are not."""
    rows = X[bounds > 0].astype(np.float64, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        return (as_dense(rows.max(axis=0)) - as_dense(rows.min(axis=0))).ravel()


def scale_columns(X: Matrix, factors: Floats) -> Matrix:
    return X.multiply(factors).tocsr() if scipy.sparse.issparse(X) else X * factors


def narrowings(X: Matrix, bounds: Floats) -> Iterator[Floats]:
    """Factors to try on the columns, the strongest first. There are none unless one is too wide."""
    if not 0 < bounds.max() < np.inf:
        return
    values = X.data if scipy.sparse.issparse(X) else X
    largest = max(values.max(initial=0), -values.min(initial=0))
    for leverage in _LEVERAGES:
        widest = np.sqrt(leverage) / np.sqrt(bounds.max())
        if _LEAST_EXCESS * widest < largest:
            spreads = column_spreads(X, bounds)
            if _LEAST_EXCESS * widest < spreads.max() < 1e140 * widest:
                yield np.ldexp(1.0, -np.frexp(spreads / widest)[1].clip(0))


def is_harmless(
    weights: Floats, factors: Floats, free_rows: Matrix, multipliers: Floats, bounds: Floats
) -> bool:
    """Whether the rows on the margin, and not the raised penalty, hold narrowed columns' weights.

    A small added penalty alone does not show that. Where a column is wide only through an outlier,
    or two wide columns differ by little, narrowing hides what the optimum would use.
    """
    scaled, total, is_free = weights / factors, abs(multipliers).sum(), abs(multipliers) < bounds
    if not scaled.any():
        return True
    free = (multipliers[is_free], bounds[is_free])
    is_cheap = bool(scaled @ scaled <= _NEGLIGIBLE_SHARE * total)
    return is_cheap and _can_absorb(as_dense(free_rows), scaled / factors, free, total)


def _can_absorb(rows: Floats, excess: Floats, free: tuple[Floats, Floats], total: float) -> bool:
    """Whether a slight, feasible fall ``δ`` of some multipliers gives ``δ @ rows = excess``.

    ``free`` has those multipliers and their bounds, and ``total`` is the sum of all. What ``δ``
    leaves over widens the duality gap by half its square.
    """
    multipliers, bounds = free
    if len(rows) == 0:
        return bool(abs(excess).max() <= np.sqrt(_NEGLIGIBLE_SHARE * total))
    spreads = np.ptp(rows, axis=0)
    spreads[spreads == 0] = 1
    columns, wanted = ((rows - rows[0]) / spreads).T, excess / spreads
    # On centred columns the shortest change sums to 0.
    columns -= columns.mean(axis=1, keepdims=True)
    change = np.linalg.lstsq(columns, wanted, rcond=1e-10)[0]
    left = wanted - columns @ change
    left[abs(left) <= 1e-9 * abs(wanted).max()] = 0
    changed = (multipliers - change) * np.sign(multipliers)
    return bool(
        abs(change).max() <= 1e-3 * bounds.max()
        # A multiplier that cancels to rounding may have changed its sign.
        and ((changed >= 1e-9 * abs(multipliers)) & (changed <= bounds)).all()
        and abs(left * spreads).max() <= np.sqrt(_NEGLIGIBLE_SHARE * total)
    )


def merge_pairs(
    kept: dict[str, Any], new: dict[str, Any], is_kept: Array, tol: float
) -> dict[str, Any]:
    """A solution with some pairs of classes from ``kept`` and the rest from ``new``."""
    n_classes = len(new["counts"])
    pairs = np.array([outputs for _, outputs in _core.pair_groups(new["counts"])])
    keys, columns = [], []
    for solution, is_taken in ((kept, is_kept), (new, ~is_kept)):
        classes = np.repeat(np.arange(n_classes), solution["counts"])
        values = solution["coefficients"].reshape(n_classes - 1, -1).T * is_taken[pairs[classes]]
        is_used = values.any(axis=1)
        keys.append(np.column_stack([classes, solution["support"]])[is_used])
        columns.append(values[is_used])
    support, places = np.unique(np.concatenate(keys), axis=0, return_inverse=True)
    coefficients = np.zeros((n_classes - 1, len(support)))
    np.add.at(coefficients.T, places.ravel(), np.concatenate(columns))
    merged = {
        name: np.where(is_kept.repeat(len(new[name]) // len(is_kept)), kept[name], new[name])
        for name in ("intercepts", "gaps", "steps", "sigmoids")
    }
    return merged | {
        "support": support[:, 1].astype(new["support"].dtype),
        "counts": np.bincount(support[:, 0], minlength=n_classes).astype(new["counts"].dtype),
        "coefficients": coefficients,
        "failure": None if merged["gaps"].max() <= tol else new["failure"],
    }
