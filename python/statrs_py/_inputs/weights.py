"""``sample_weight`` and ``class_weight``, as scikit-learn defines them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from statrs_py._inputs.frames import as_reals
from statrs_py._inputs.parameters import check_real
from statrs_py._types import Array, Floats


def check_sample_weight(sample_weight: Any, n_rows: int) -> Floats | None:
    """One finite, non-negative weight per row, not all zero; or None for equal weights."""
    if sample_weight is None:
        return None
    weights = as_reals("sample_weight", sample_weight).astype(np.float64, copy=False)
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


def class_weights(
    class_weight: Any, classes: Array, codes: Array, weights: Floats | None
) -> Floats:
    """One factor per class. "balanced" gives every class the same total of ``weights``."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights, minlength=len(classes))
        present = totals > 0
        even_share = totals.sum() / present.sum()
        return np.divide(even_share, totals, out=np.ones(len(classes)), where=present)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, got {class_weight!r}")
    labels = classes.tolist()
    # A label absent from y is normal in a fold of cross-validation. With a class left over as well,
    # it is more likely misspelt.
    unweighted = [label for label in labels if label not in class_weight]
    if unweighted and len(labels) - len(unweighted) < len(class_weight):
        unknown = [label for label in class_weight if label not in labels]
        raise ValueError(
            f"The classes, {unweighted}, are not in class_weight, and its {unknown} are not in y"
        )
    return np.array(
        [
            check_real(f"class_weight[{label!r}]", class_weight.get(label, 1.0), 0, ends="[)")
            for label in labels
        ]
    )


def row_weights(
    sample_weight: Any, class_weight: Any, classes: Array, codes: Array
) -> Floats | None:
    """Each row's sample weight times its class's weight; or None if neither is given."""
    weights = check_sample_weight(sample_weight, len(codes))
    if class_weight is None:
        return weights
    factors = class_weights(class_weight, classes, codes, weights)[codes]
    if weights is not None:
        factors *= weights
    if not factors.any():
        raise ValueError("class_weight and sample_weight leave no row with a non-zero weight")
    return factors
