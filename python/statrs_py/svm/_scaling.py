"""Solving a linear machine on other axes and scales, and telling whether that changed it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from statrs_py._base.kernel_model import as_dense
from statrs_py._statrs import svm as _core
from statrs_py._types import Array, Floats, Matrix

# The largest multiplier times a column's squared spread that double precision handles with ease,
# and then the largest that it handles at all.
_LEVERAGES = (1e10, 1e13)

# Columns are narrowed to that only if one is this many times too wide.
_LEAST_EXCESS = 10

# Of the sum of the multipliers, which is at most twice the objective.
_NEGLIGIBLE_SHARE = 1e-7

# Principal axes are taken from so many rows, of at most so many columns.
_AXES_SAMPLE = (512, 64)

# Where standardised columns spread along an axis by a share in this range, they nearly cancel.
_NEAR_CANCELLATION = (1e-14, 1e-2)


def column_spreads(X: Matrix, bounds: Floats) -> Floats:
    """Each column's range over the rows that count. It is not finite where the data are not."""
    rows = X[bounds > 0].astype(np.float64, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        return (as_dense(rows.max(axis=0)) - as_dense(rows.min(axis=0))).ravel()


def scale_columns(X: Matrix, factors: Floats) -> Matrix:
    return X.multiply(factors).tocsr() if scipy.sparse.issparse(X) else X * factors


def _widest_spreads(X: Matrix, bounds: Floats) -> list[float]:
    """The spread that each leverage allows, unless no value is large enough to need it."""
    values = X.data if scipy.sparse.issparse(X) else X
    largest = max(values.max(initial=0), -values.min(initial=0))
    widths = np.sqrt(_LEVERAGES) / np.sqrt(bounds.max())
    return [widest for widest in widths if _LEAST_EXCESS * widest < largest]


def narrowings(X: Matrix, bounds: Floats) -> Iterator[Floats]:
    """Factors to try on the columns, the strongest first. There are none unless one is too wide."""
    for widest in _widest_spreads(X, bounds) if 0 < bounds.max() < np.inf else ():
        spreads = column_spreads(X, bounds)
        if _LEAST_EXCESS * widest < spreads.max() < 1e140 * widest:
            yield np.ldexp(1.0, -np.frexp(spreads / widest)[1].clip(0))


def principal_axes(X: Matrix, bounds: Floats) -> Matrix | None:
    """A rotation that turns a small difference between wide columns into a column of its own.

    The linear kernel is the same after it, and narrowing then spares that difference, such as the
    time from a start to an end. It is ``None`` unless some columns are too wide and nearly cancel.
    """
    if not (bounds.max() > 0 and (widths := _widest_spreads(X, bounds))):
        return None
    spreads, rows = column_spreads(X, bounds), np.flatnonzero(bounds)
    wide = np.argsort(-spreads, kind="stable")[: min(_AXES_SAMPLE[1], len(rows) // 2)]
    wide = wide[spreads[wide] > widths[0]]
    if len(wide) < 2 or not spreads.max() < 1e140:
        return None
    columns = as_dense(X[:, wide][rows])
    sample = columns[:: len(rows) // _AXES_SAMPLE[0] + 1]
    sample = sample - sample.mean(axis=0)
    sizes = np.linalg.svd(sample / spreads[wide], compute_uv=False)
    least, most = sizes[0] * np.array(_NEAR_CANCELLATION)
    if not ((least < sizes) & (sizes < most)).any():
        return None
    block = np.linalg.svd(sample, full_matrices=False)[2].T
    # An axis that holds nothing but rounding is left out.
    rotated, rounding = columns @ block, 32 * np.finfo(float).eps * (abs(columns) @ abs(block))
    deviations = abs(rotated - np.median(rotated, axis=0))
    block *= (deviations > rounding + np.median(rounding, axis=0)).any(axis=0)
    axes = scipy.sparse.eye_array(X.shape[1], format="lil")
    axes[np.ix_(wide, wide)] = block
    return axes.tocsr()


def rotate(X: Matrix, axes: Matrix | None) -> Matrix:
    """``X @ axes``. Unlike a dense product's, a row's bits do not depend on the other rows."""
    if axes is None:
        return X
    rows = scipy.sparse.csr_array(X, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    return (rows @ axes).sorted_indices() if scipy.sparse.issparse(X) else (rows @ axes).toarray()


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
