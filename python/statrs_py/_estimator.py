"""What every scikit-learn style estimator does before and after the arithmetic.

scikit-learn's validation costs more than predicting one row does, so clean arrays go around it.
Everything else goes through it, and so gets the conversions and messages that users know.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from statrs_py._types import Floats, Matrix

Method = TypeVar("Method", bound=Callable[..., Any])

_FLOAT_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))


def atomic(method: Method) -> Method:
    """Restores the object's attributes if the method raises or is interrupted.

    The method must rebind attributes, never change their arrays in place.
    """

    @functools.wraps(method)
    def restoring(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = self.__dict__.copy()
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, restoring)


def require_fitted(estimator: Any, attribute: str = "n_features_in_") -> None:
    """Raises ``NotFittedError`` unless the estimator has the attribute."""
    if attribute not in estimator.__dict__:
        check_is_fitted(estimator, attribute)


def check_rows(estimator: Any, X: Matrix, *, reset: bool, sparse: bool = True) -> Matrix:
    """``X`` as a non-empty float32 or float64 matrix, dense or CSR.

    ``reset`` records the number and names of the columns; otherwise they are checked. Finding NaN
    and infinity is left to the core, which does it on all threads.
    """
    if not reset:
        require_fitted(estimator)
    if _is_clean(X, sparse) and "feature_names_in_" not in estimator.__dict__:
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return X
    if np.ma.is_masked(X):
        raise ValueError("X has masked entries: fill or drop them")
    return validate_data(
        estimator,
        X,
        reset=reset,
        accept_sparse="csr" if sparse else False,
        dtype=_FLOAT_DTYPES,
        ensure_all_finite=False,
    )


def _is_clean(X: Matrix, sparse: bool) -> bool:
    if type(X) is not np.ndarray and not (sparse and _is_csr(X)):
        return False
    return X.ndim == 2 and X.dtype in _FLOAT_DTYPES and 0 not in X.shape


def _is_csr(X: Matrix) -> bool:
    return type(X).__name__ in ("csr_array", "csr_matrix")


def check_sample_weight(sample_weight: Any, n_rows: int) -> Floats | None:
    """One finite, non-negative weight per row, not all zero; or None for equal weights."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows")
    valid = np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        row = valid.argmin()
        raise ValueError(
            f"sample_weight must be finite and non-negative, got {weights[row]} at row {row}"
        )
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero weight")
    return weights
