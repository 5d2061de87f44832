"""Solving a linear machine on rescaled columns, and telling whether that changed the answer."""

import numpy as np
import scipy.sparse

from statrs_py._kernel_model import as_dense
from statrs_py._types import Floats, Matrix

# Of the sum of the multipliers, which is at most twice the objective.
NEGLIGIBLE_SHARE = 1e-7


def column_spreads(X: Matrix, bounds: Floats) -> Floats:
    """Each column's range over the rows that count. It is not finite where the data are not."""
    rows = X[bounds > 0].astype(np.float64, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        return (as_dense(rows.max(axis=0)) - as_dense(rows.min(axis=0))).ravel()


def scale_columns(X: Matrix, factors: Floats) -> Matrix:
    return X.multiply(factors).tocsr() if scipy.sparse.issparse(X) else X * factors


def can_absorb(rows: Floats, excess: Floats, free: tuple[Floats, Floats], total: float) -> bool:
    """Whether a slight, feasible fall ``δ`` of some multipliers gives ``δ @ rows = excess``.

    ``free`` has those multipliers and their bounds, and ``total`` is the sum of all. What ``δ``
    leaves over widens the duality gap by half its square.
    """
    multipliers, bounds = free
    if len(rows) == 0:
        return bool(abs(excess).max() <= np.sqrt(NEGLIGIBLE_SHARE * total))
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
        and abs(left * spreads).max() <= np.sqrt(NEGLIGIBLE_SHARE * total)
    )
