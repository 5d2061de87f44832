"""What the two perceptrons share: their targets, limits and order of rows, and how they end."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from statrs_py._inputs.parameters import check_flag, check_integer
from statrs_py._inputs.weights import check_sample_weight, class_weights
from statrs_py._stats.seeds import estimator_generator
from statrs_py._types import Array, Floats

Targets = tuple[Array, Floats | None, Floats]
"""Each row's class and weight, and each output's factors on its negative and positive rows."""

Reports = list[tuple[str, int, int]]
"""Per output: how it ended, after how many epochs, and with how many mistakes in the last."""

_CAUSES = {
    "overlapping": "always would: the classes are not separable, to within rounding",
    "stalled": "had stopped making progress: the classes are not separable, "
    "or only by a tiny margin",
    "out of epochs": "reached its limit of epochs: the classes may not be separable",
}


def count_outputs(classes: Array) -> int:
    """One for two classes, and otherwise one per class."""
    if len(classes) < 2:
        raise ValueError(f"y must have at least two classes, got 1 class: {classes.tolist()}")
    return 1 if len(classes) == 2 else len(classes)


def check_targets(estimator: Any, codes: Array, sample_weight: Any) -> Targets:
    weights = check_sample_weight(sample_weight, len(codes))
    factors = class_weights(estimator.class_weight, estimator.classes_, codes, weights)
    if not factors.any():
        raise ValueError("class_weight must give some class a non-zero weight")
    if count_outputs(estimator.classes_) == 1:
        return codes, weights, factors[None]
    return codes, weights, np.column_stack([np.ones(len(factors)), factors])


def check_max_iter(max_iter: Any) -> int | None:
    return None if max_iter is None else check_integer("max_iter", max_iter, 1)


def shuffler(estimator: Any) -> np.random.Generator | None:
    """The source of each epoch's order, or None to take the rows as they lie."""
    if not check_flag("shuffle", estimator.shuffle):
        return None
    return estimator_generator(estimator.random_state)


def record_ending(estimator: Any, reports: Reports) -> None:
    """Sets ``n_iter_`` and ``converged_``."""
    estimator.n_iter_ = max(epochs for _, epochs, _ in reports)
    estimator.converged_ = all(outcome in ("separated", "levelled") for outcome, _, _ in reports)


def warn_unless_converged(estimator: Any, reports: Reports, other_model: str) -> None:
    if estimator.converged_:
        return
    outcomes = {outcome for outcome, _, _ in reports}
    cause = next(text for outcome, text in _CAUSES.items() if outcome in outcomes)
    remedy = (
        "Use" if "overlapping" in outcomes else "Standardise X and set a higher max_iter, or use"
    )
    warnings.warn(
        f"{type(estimator).__name__} did not converge. After {estimator.n_iter_} epochs it still "
        f"made {sum(mistakes for _, _, mistakes in reports)} mistakes per epoch, and {cause}. "
        f"{remedy} {other_model}, which allows classes to overlap.",
        ConvergenceWarning,
        stacklevel=4,
    )
