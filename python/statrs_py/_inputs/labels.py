"""``y``: class labels as codes 0, 1, … for the core, and a regressor's targets."""

import warnings
from decimal import Decimal
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from statrs_py._inputs.categories import Codes, factorize, positions
from statrs_py._inputs.frames import as_reals, frame_columns
from statrs_py._inputs.text import warn_of_variants
from statrs_py._types import Array, Integers

_MOST_LABELS_SHOWN = 10

# For the models that solve a problem for each class, and for each pair of classes. Naive Bayes and
# the neighbours only count, and need no limit.
MOST_CLASSES = 30_000
MOST_PAIRED_CLASSES = 2_000


def check_target(y: Any, n_rows: int) -> Array:
    """A regressor's ``y`` as a vector of numbers with one entry per row."""
    column = _as_column(y, n_rows)
    if isinstance(next(iter(column), None), str | bytes):
        raise ValueError("y must hold numbers, got strings: for classes, use a classifier")
    return as_reals("y", column)


def encode_labels(y: Any, n_rows: int) -> tuple[Array, Codes]:
    """The sorted distinct labels, in ``y``'s dtype, and each row's index among them."""
    labels, codes = factorize_labels(_as_column(y, n_rows), "y")
    warn_of_variants(labels, lambda: np.bincount(codes), "y")
    return labels, codes


def encode_known_labels(y: Any, n_rows: int, classes: Array) -> Codes:
    """Each row's index in ``classes``. A label that is not there is an error."""
    labels, codes = encode_labels(y, n_rows)
    indices = positions(labels, classes)
    if (indices < 0).any():
        raise ValueError(
            f"y has the label(s) {_shown(labels[indices < 0])}, "
            f"which are not among the classes {_shown(classes)}"
        )
    return codes if np.array_equal(indices, np.arange(len(labels))) else indices[codes]


def require_few_classes(estimator: Any, classes: Array, limit: int = MOST_CLASSES) -> None:
    """Refuses a fit that would run for days, as when ``y`` holds identifiers or measurements."""
    if len(classes) > limit:
        raise ValueError(
            f"y has {len(classes):,} classes, but the limit for {type(estimator).__name__} is "
            f"{limit:,}. If y is a quantity, use a regressor; for so many true classes, use "
            "naive Bayes or KNeighborsClassifier"
        )


def partial_fit_classes(estimator: Any, classes: Any) -> Array:
    """The sorted classes for a call of ``partial_fit``; the caller stores them as ``classes_``.

    The first call must give them, and a later one may only repeat them.
    """
    known = getattr(estimator, "classes_", None)
    if classes is None:
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return known
    given, _ = factorize_labels(list(classes) if isinstance(classes, set) else classes, "classes")
    if len(given) == 0:
        raise ValueError("classes must not be empty")
    if known is None:
        return given
    if len(given) != len(known) or (positions(given, known) < 0).any():
        raise ValueError(
            f"classes={_shown(given)} is not the same as on the last call to partial_fit, "
            f"which had {_shown(known)}"
        )
    return known


def target_shape(y: Any) -> tuple[int, ...] | None:
    """The shape of ``y``, if that is known without converting it."""
    if isinstance(y, list | tuple) and (len(y) == 0 or np.ndim(y[0]) == 0):
        return (len(y),)
    return getattr(y, "shape", None)


def _as_column(y: Any, n_rows: int) -> Any:
    """A list, series or one-dimensional array of ``n_rows`` entries, not converted if it is one."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    if hasattr(y, "tocsr"):
        raise TypeError("y must be a dense vector, got a sparse matrix")
    if (shape := target_shape(y)) is None:
        y = np.asarray(y)
        shape = y.shape
    if len(shape) == 2 and shape[1] == 1:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Give y the shape "
            "(n_samples,), for example with ravel().",
            DataConversionWarning,
            stacklevel=4,
        )
        y = columns[0] if (columns := frame_columns(y)) else np.ravel(y)
    elif len(shape) != 1:
        raise ValueError(f"y should be a 1d array, got an array of shape {shape} instead.")
    if shape[0] != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {n_rows} rows, y has {shape[0]}"
        )
    return y


def factorize_labels(column: Any, name: str) -> tuple[Array, Codes]:
    """`factorize` for a column that must hold a discrete class in every row."""
    labels, codes = factorize(column, name)
    if codes.min(initial=0) < 0:
        raise ValueError(
            f"Input {name} contains NaN or another missing label, at row {codes.argmin()}"
        )
    if labels.dtype.kind in "fO":
        for label in labels.tolist():
            if isinstance(label, float | np.floating | Decimal) and not float(label).is_integer():
                cause = "infinity" if np.isinf(float(label)) else f"the continuous value {label}"
                raise ValueError(
                    f"Unknown label type: {name} contains {cause}, "
                    "but a classifier needs discrete classes"
                )
    return labels, codes


def _shown(labels: Array) -> str:
    more = ", …" if len(labels) > _MOST_LABELS_SHOWN else ""
    return f"[{', '.join(map(repr, labels[:_MOST_LABELS_SHOWN].tolist()))}{more}]"


def rows_by_class(codes: Array, counts: Integers) -> list[Integers]:
    """The rows of each class, in order, given how many it has."""
    return np.split(np.argsort(codes, kind="stable"), counts.cumsum()[:-1])
