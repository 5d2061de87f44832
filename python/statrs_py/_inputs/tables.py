"""An estimator's ``X``: its numbers, and the count and names of its columns.

scikit-learn's validation costs more than predicting one row does, so clean arrays and numeric
frames go around it. Everything else goes through it, and so gets the conversions and messages that
users know.
"""

import warnings
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_array, check_is_fitted

from statrs_py._inputs.categories import is_from
from statrs_py._inputs.parameters import require_unmasked
from statrs_py._inputs.sparse import checked_csr
from statrs_py._statrs import columns as _core
from statrs_py._types import Matrix

_FLOAT_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))

# The number of cells from which the work per cell outweighs the work per call.
_LARGE = 4096


def require_fitted(estimator: Any, attribute: str = "n_features_in_") -> None:
    """Raises ``NotFittedError`` unless the estimator has the attribute."""
    if attribute not in estimator.__dict__:
        check_is_fitted(estimator, attribute)


def check_rows(estimator: Any, X: Matrix, *, reset: bool, sparse: bool = True) -> Matrix:
    """``X`` as a non-empty float32 or float64 matrix, dense or CSR.

    ``reset`` records the number and names of the columns; otherwise they are checked. Finding NaN
    and infinity is left to the core, which does it on all threads.
    """
    X = check_numbers(estimator, X, reset=reset, sparse=sparse)
    if type(X) is np.ndarray and X.size >= _LARGE and X.flags.fnc:
        return _core.transpose(X.T)
    if X.dtype in _FLOAT_DTYPES:
        return X
    if _is_csr(X):
        # ``astype`` would also copy and sort the indices.
        return type(X)((X.data.astype(np.float64), X.indices, X.indptr), shape=X.shape)
    return X.astype(np.float64, order="C")


def check_numbers(estimator: Any, X: Matrix, *, reset: bool, sparse: bool = True) -> Matrix:
    """As :func:`check_rows`, but integers, booleans and column-major order stay as they are."""
    if not reset:
        require_fitted(estimator)
    names = column_names(X)
    check_column_names(estimator, names, reset=reset)
    numbers = X if names is None else _frame_values(X)
    if not _is_clean(numbers, sparse):
        numbers = _convert(estimator, X, sparse)
    check_column_count(estimator, numbers.shape[1], reset=reset)
    return numbers


def _convert(estimator: Any, X: Matrix, sparse: bool) -> Matrix:
    if sparse and issparse(X) and X.ndim == 2:
        X = checked_csr("X", X)
        if _is_clean(X, sparse):
            return X
    require_unmasked("X", X)
    return check_array(
        X,
        accept_sparse="csr" if sparse else False,
        dtype=_FLOAT_DTYPES,
        ensure_all_finite=False,
        estimator=estimator,
        input_name="X",
    )


def column_names(X: Matrix) -> list[Any] | None:
    """The names of a data frame's columns, or None if ``X`` is not a frame."""
    if type(X) is np.ndarray:
        return None
    if is_from("pandas", X, "DataFrame"):
        return X.columns.tolist()
    if is_from("pyarrow", X, "Table", "RecordBatch"):
        return X.column_names
    return list(X.columns) if hasattr(X, "columns") else None


def check_column_names(estimator: Any, names: list[Any] | None, *, reset: bool) -> None:
    """Records or checks ``feature_names_in_``. Only strings count as names."""
    fitted = estimator.__dict__.get("feature_names_in_")
    if fitted is None and names is None:
        return
    if not reset and fitted is not None and names == list(fitted):
        return
    are_strings = {isinstance(name, str) for name in names or ()}
    if len(are_strings) == 2:
        raise TypeError(
            "Feature names are only supported if all input features have string names: "
            "convert them, for example with X.columns = X.columns.astype(str)"
        )
    named = names if True in are_strings else None
    owner = type(estimator).__name__
    if reset:
        estimator.__dict__.pop("feature_names_in_", None)
        if named:
            estimator.feature_names_in_ = np.array(named, dtype=object)
    elif named and fitted is not None:
        raise ValueError(_describe_mismatch(named, list(fitted)))
    elif named:
        message = f"X has feature names, but {owner} was fitted without feature names"
        warnings.warn(message, stacklevel=2)
    elif fitted is not None:
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        warnings.warn(message, stacklevel=2)


def check_column_count(estimator: Any, n_columns: int, *, reset: bool) -> None:
    """Records or checks ``n_features_in_``."""
    if reset:
        estimator.n_features_in_ = n_columns
    elif n_columns != estimator.n_features_in_:
        raise ValueError(
            f"X has {n_columns} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )


def _describe_mismatch(names: list[str], fitted: list[str]) -> str:
    """The headings are those that scikit-learn's estimator checks look for."""
    problems = {
        "Feature names unseen at fit time:": sorted(set(names) - set(fitted)),
        "Feature names seen at fit time, yet now missing:": sorted(set(fitted) - set(names)),
    }
    if not any(problems.values()):
        problems["Feature names must be in the same order as they were in fit."] = [
            f"column {index} is {name!r}, but was {expected!r}"
            for index, (name, expected) in enumerate(zip_longest(names, fitted))
            if name != expected
        ]
    message = "The feature names should match those that were passed during fit.\n"
    for heading, items in problems.items():
        if items:
            shown = items if len(items) <= 5 else [*items[:5], "..."]
            message += heading + "\n" + "".join(f"- {item}\n" for item in shown)
    return message


def _frame_values(frame: Any) -> Any:
    """The frame as an array of numbers where that is quick. Otherwise it is not clean."""
    if is_from("polars", frame, "DataFrame"):
        numeric = all(dtype.is_numeric() or dtype.to_python() is bool for dtype in frame.dtypes)
        return frame.to_numpy() if numeric else frame
    if not is_from("pandas", frame, "DataFrame"):
        return frame
    if frame.shape[0] * frame.shape[1] < _LARGE:
        # Asking for the dtypes would take longer than a conversion in vain.
        values = frame.to_numpy()
        if values.dtype.kind != "O":
            return values
    dtypes = set(frame.dtypes)
    if dtypes and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return frame.to_numpy(dtype=np.result_type(*dtypes))
    return frame


def _is_clean(X: Matrix, sparse: bool) -> bool:
    if type(X) is not np.ndarray and not (sparse and _is_csr(X)):
        return False
    return X.ndim == 2 and (X.dtype in _FLOAT_DTYPES or X.dtype.kind in "biu") and 0 not in X.shape


def _is_csr(X: Matrix) -> bool:
    return type(X).__name__ in ("csr_array", "csr_matrix")
