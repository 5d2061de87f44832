"""Class labels as codes 0, 1, … for the core."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from statrs_py._types import Array


def check_target(y: Any, n_rows: int) -> Array:
    """``y`` as a vector with one entry per row."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    if type(y) is not np.ndarray or y.ndim != 1:
        y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {n_rows} rows, y has {len(y)}"
        )
    return y


def encode_labels(y: Any, n_rows: int) -> tuple[Array, NDArray[np.int32]]:
    """The sorted distinct labels, in ``y``'s dtype, and each row's index among them."""
    y = check_target(y, n_rows)
    if y.dtype.kind not in "biuU":
        check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    return classes, codes.astype(np.int32)
