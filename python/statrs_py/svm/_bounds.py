"""Where a path of L1 penalties begins."""

from typing import Any

import numpy as np
import scipy.sparse

from statrs_py._base.estimator import Estimator
from statrs_py._inputs.labels import encode_labels
from statrs_py._inputs.parameters import check_choice, check_flag, check_real
from statrs_py._inputs.sparse import densified
from statrs_py._inputs.tables import check_rows
from statrs_py._types import Array, Matrix

# Keeps a fit's own rounding from letting a coefficient in.
_SAFETY = 1e-10

# A difference of two sums that is a smaller share of them is rounding.
_ROUNDING = 1e-13


def l1_min_c(
    X: Matrix,
    y: Any,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """The largest ``C`` at which an L1 penalty keeps every coefficient at 0.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    loss : {"squared_hinge", "log"}, default="squared_hinge"
        That of :class:`LinearSVC` with ``penalty="l1"``, or that of ``LogisticRegression`` with
        ``l1_ratio=1``; without weights.
    fit_intercept : bool, default=True
        As in the model.
    intercept_scaling : float, default=1.0
        No effect, since the intercept is not penalised.

    Returns
    -------
    float

    Examples
    --------
    >>> from statrs_py.svm import l1_min_c
    >>> round(l1_min_c([[0], [1], [2], [3]], [0, 0, 1, 1]), 6)
    0.125
    """
    check_choice("loss", loss, ("squared_hinge", "log"))
    check_real("intercept_scaling", intercept_scaling, 0)
    is_centred = check_flag("fit_intercept", fit_intercept)
    X = check_rows(Estimator(), X, reset=True)
    classes, codes = encode_labels(y, X.shape[0])
    if len(classes) < 2:
        raise ValueError("l1_min_c needs at least 2 classes, but found only one class in y")

    # Without coefficients, the slope of a class's loss is Σ (share − [y is that class]) x, or four
    # times that for the squared hinge. The share is what the intercept alone predicts.
    if is_centred:
        shares = np.bincount(codes) / len(codes)
    else:
        shares = np.full(len(classes), 1 / len(classes) if loss == "log" else 0.5)
    with np.errstate(over="ignore", invalid="ignore"):
        if is_centred and not scipy.sparse.issparse(X):
            # A constant column becomes exactly 0, and a large offset cancels before the sums.
            X = np.subtract(X, X[0], dtype=np.float64)
        steepest = _steepest_slope(X, codes, shares) * (1 if loss == "log" else 4)
    if not np.isfinite(steepest):
        raise ValueError("X contains NaN, infinity or values that are too large to sum")
    if steepest == 0:
        raise ValueError(
            "l1_min_c is ill-posed: no column tells the classes apart, so every C leaves all "
            "coefficients at 0"
        )
    return (1 - _SAFETY) / steepest


def _steepest_slope(X: Matrix, codes: Array, shares: Array) -> float:
    rows = np.arange(len(codes))
    sums = scipy.sparse.csr_array((np.ones(len(codes)), (codes, rows))) @ X
    total = np.asarray(sums.sum(axis=0)).ravel()
    # Class by class, so that sparse sums are never all dense at once.
    steepest = np.zeros(len(total))
    for k, share in enumerate(shares):
        steepest = np.maximum(steepest, np.abs(share * total - densified("X", sums[[k]])[0]))
    return float(np.where(steepest < _ROUNDING * np.abs(total), 0, steepest).max())
