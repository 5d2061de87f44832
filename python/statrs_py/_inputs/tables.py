"""An estimator's ``X``: its numbers, and the count and names of its columns.

scikit-learn's validation costs more than predicting one row does, so clean arrays and numeric
frames go around it. It is left the tables of a wrong shape, which get the messages that users know.
"""

import warnings
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.utils.validation import check_array, check_is_fitted

from statrs_py._inputs.categories import is_from
from statrs_py._inputs.frames import (
    MANY_CELLS,
    Columns,
    array_or_frame,
    as_reals,
    bare_columns,
    column_names,
    frame_columns,
    numeric_frame,
    require_finite_frame,
)
from statrs_py._inputs.sparse import checked_csr
from statrs_py._statrs import columns as _core
from statrs_py._types import Array, Matrix

_FLOAT_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))

# From here on, a call for each column of a frame is quicker than a copy into one array.
_MANY_ROWS = 8192


class NumberColumns(list[Array]):
    """The columns of a data frame, each where it lies and in its own dtype."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self[0]), len(self)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{column.dtype for column in self})


def require_fitted(estimator: Any, attribute: str = "n_features_in_") -> None:
    """Raises ``NotFittedError`` unless the estimator has the attribute."""
    if attribute not in estimator.__dict__:
        check_is_fitted(estimator, attribute)


def check_rows(estimator: Any, X: Matrix, *, reset: bool, sparse: bool = True) -> Matrix:
    """``X`` as a non-empty float32 or float64 matrix, dense or CSR.

    ``reset`` records the number and names of the columns; otherwise they are checked. Finding NaN
    and infinity is left to the core, except in a frame, whose column the message names.
    """
    rows = check_numbers(estimator, X, reset=reset, sparse=sparse)
    if rows is not X and type(rows) is np.ndarray:
        require_finite_frame("X", X, rows)
    if type(rows) is np.ndarray and rows.size >= MANY_CELLS and rows.flags.fnc:
        return _core.transpose(rows.T)
    if rows.dtype in _FLOAT_DTYPES:
        return rows
    if _is_csr(rows):
        # ``astype`` would also copy and sort the indices.
        data = rows.data.astype(np.float64)
        return type(rows)((data, rows.indices, rows.indptr), shape=rows.shape)
    return rows.astype(np.float64, order="C")


def check_numbers(estimator: Any, X: Matrix, *, reset: bool, sparse: bool = True) -> Matrix:
    """As :func:`check_rows`, but dtype and order stay, and nothing looks for NaN or infinity."""
    if not reset:
        require_fitted(estimator)
    names = column_names(X)
    check_column_names(estimator, names, reset=reset)
    numbers: Matrix = X if names is None else numeric_frame(X)
    if not _is_clean(numbers, sparse):
        numbers = _convert(estimator, X, sparse)
    check_column_count(estimator, numbers.shape[1], reset=reset)
    return numbers


def check_floats(estimator: Any, X: Matrix, *, reset: bool) -> Matrix:
    """As :func:`check_numbers`, in float64 unless it is float32."""
    X = check_numbers(estimator, X, reset=reset)
    return X if X.dtype == np.float32 else X.astype(np.float64, copy=False)


def read_numbers(estimator: Any, X: Matrix, *, reset: bool, sparse: bool) -> Matrix:
    """As :func:`check_numbers`, but a long frame is not copied: it becomes `NumberColumns`."""
    columns = None if type(X) is np.ndarray else _columns_in_place(X)
    if columns is None:
        return check_numbers(estimator, X, reset=reset, sparse=sparse)
    check_numbers(estimator, X.head(1), reset=reset)
    return columns


def read_columns(estimator: Any, X: Matrix, *, reset: bool) -> Columns:
    """As :func:`check_numbers`, for a dense table whose columns may hold anything."""
    if not reset:
        require_fitted(estimator)
    if isinstance(X[0] if type(X) is list and X else X, dict):
        raise TypeError(
            "X must be a table, not a dict or a list of dicts: make it a data frame, as with "
            "pandas.DataFrame(columns), or pandas.DataFrame([row]) for one row"
        )
    names = column_names(X)
    check_column_names(estimator, names, reset=reset)
    table = X if type(X) is np.ndarray else array_or_frame(X, keeps_types=reset)
    shape = table.shape
    if len(shape) != 2 or 0 in shape or hasattr(table, "tocsr"):
        # Raises the message that users know.
        table = np.empty(shape) if 0 in shape else table
        check_array(table, dtype=None, ensure_all_finite=False, estimator=estimator)
    if type(table) is np.ndarray and table.dtype.kind == "c":
        raise ValueError("Complex data not supported in X")
    check_column_count(estimator, shape[1], reset=reset)
    source = table if isinstance(table, np.ndarray) else bare_columns(table) or []
    return Columns(source, shape[0], names, range(shape[1]))


def csr_class() -> Any:
    """The class of a sparse result, which follows scikit-learn's configuration."""
    return csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix


def _columns_in_place(X: Matrix) -> NumberColumns | None:
    if is_from("pandas", X, "DataFrame") and len(X) >= _MANY_ROWS:
        is_numeric = all(isinstance(own, np.dtype) and own.kind in "biuf" for own in X.dtypes)
    elif is_from("polars", X, "DataFrame") and len(X) >= _MANY_ROWS:
        is_numeric = all(own.is_float() or own.is_integer() for own in X.dtypes)
    else:
        return None
    if not is_numeric:
        return None
    columns = NumberColumns(column.to_numpy() for column in frame_columns(X) or ())
    return columns if columns and all(column.flags.c_contiguous for column in columns) else None


def _convert(estimator: Any, X: Matrix, sparse: bool) -> Matrix:
    if issparse(X):
        X = checked_csr("X", X) if sparse and X.ndim == 2 else X
    elif not _is_sparse_frame(X):
        X = as_reals("X", X)
    if _is_clean(X, sparse):
        return X
    return check_array(
        X,
        accept_sparse="csr" if sparse else False,
        dtype=_FLOAT_DTYPES,
        ensure_all_finite=False,
        estimator=estimator,
        input_name="X",
    )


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


def _is_sparse_frame(X: Matrix) -> bool:
    """scikit-learn turns such a frame into a sparse matrix."""
    is_frame = is_from("pandas", X, "DataFrame")
    return is_frame and all(is_from("pandas", dtype, "SparseDtype") for dtype in X.dtypes)


def _is_clean(X: Matrix, sparse: bool) -> bool:
    if type(X) is not np.ndarray and not (sparse and _is_csr(X)):
        return False
    return X.ndim == 2 and (X.dtype in _FLOAT_DTYPES or X.dtype.kind in "biu") and 0 not in X.shape


def _is_csr(X: Matrix) -> bool:
    return type(X).__name__ in ("csr_array", "csr_matrix")
