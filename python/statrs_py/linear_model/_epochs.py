"""What the models that learn in epochs share: targets, limits, the order of rows, and endings."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from statrs_py._base.linear_classifier import WeightedClasses
from statrs_py._inputs.labels import require_few_classes
from statrs_py._inputs.parameters import check_flag, check_integer
from statrs_py._inputs.weights import check_sample_weight, class_weights
from statrs_py._stats.seeds import estimator_generator
from statrs_py._types import Array, Floats
from statrs_py._warn import warn_caller

Reports = list[tuple[str, int, int]]
"""Per output: how it ended, after how many epochs, and with how many mistakes in the last."""

Weights = tuple[Floats, Floats]
"""The coefficients and the intercepts."""

Split = tuple[Array, Array]
"""The training and the validation rows."""

_MISTAKES = "After {epochs} epochs it still made {mistakes} mistakes per epoch, and "
_OTHER_MODEL = "{other_model}, which allows classes to overlap."
_EXPLANATIONS = {
    "overlapping": _MISTAKES + "always would: the classes are not separable, to within rounding. "
    "It keeps its averaged weights. Consider " + _OTHER_MODEL,
    "stalled": _MISTAKES + "had stopped making progress: the classes are not separable, or only by "
    "a tiny margin. It keeps its averaged weights. Set max_iter to go on, or use " + _OTHER_MODEL,
    "out of epochs": _MISTAKES + "reached its limit of epochs: the classes may not be separable. "
    "Standardise X and set a higher max_iter, or use " + _OTHER_MODEL,
    "imprecise": "It separated the classes, but so narrowly that rounding puts a training row on "
    "the wrong side. Subtract any large offset from the columns of X, or use " + _OTHER_MODEL,
}


class Targets(NamedTuple):
    """Each row's class and weight, and each output's factors on its negative and positive rows."""

    labels: Array
    weights: Floats | None
    class_weights: Floats


class Descent(NamedTuple):
    """The loss and the rates of gradient descent. Visits to rows are counted from 1."""

    loss: str
    epsilon: float
    learning_rate: str
    alpha: float
    power: float
    first_visit: float
    first_averaged: float | None


def count_outputs(classes: Array) -> int:
    """One for two classes, and otherwise one per class."""
    if len(classes) < 2:
        raise ValueError(f"y must have at least two classes, got 1 class: {classes.tolist()}")
    return 1 if len(classes) == 2 else len(classes)


def check_targets(estimator: Any, codes: Array, sample_weight: Any) -> Targets:
    """For all of ``classes_``, as suits one piece of a stream."""
    return _targets(codes, *_check_weights(estimator, codes, sample_weight))


def weighted_targets(
    estimator: Any, codes: Array, sample_weight: Any
) -> tuple[Targets, WeightedClasses]:
    """For the classes that have any weight."""
    weights, factors = _check_weights(estimator, codes, sample_weight)
    if not factors.all():
        weights = np.where(factors[codes] > 0, 1.0 if weights is None else weights, 0.0)
    classes = WeightedClasses.of(len(factors), codes, weights)
    if classes.n_weighted == 0:
        raise ValueError("class_weight and sample_weight leave no row with a non-zero weight")
    if classes.n_weighted == 1:
        # There is nothing to learn, and rows without weight take no step.
        return _targets(classes.renumber(codes), np.zeros(len(codes)), np.ones(2)), classes
    return _targets(classes.renumber(codes), weights, factors[classes.has_weight]), classes


def _check_weights(
    estimator: Any, codes: Array, sample_weight: Any
) -> tuple[Floats | None, Floats]:
    """Those of the rows, and those of the classes."""
    count_outputs(estimator.classes_)
    require_few_classes(estimator, estimator.classes_)
    weights = check_sample_weight(sample_weight, len(codes))
    factors = class_weights(estimator.class_weight, estimator.classes_, codes, weights)
    if not factors.any():
        raise ValueError("class_weight must give some class a non-zero weight")
    return weights, factors


def _targets(codes: Array, weights: Floats | None, factors: Floats) -> Targets:
    if len(factors) == 2:
        return Targets(codes, weights, factors[None])
    pairs = np.ones((len(factors), 2))
    pairs[:, 1] = factors
    return Targets(codes, weights, pairs)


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
    """For a perceptron."""
    if estimator.converged_:
        return
    outcomes = {outcome for outcome, _, _ in reports}
    text = next(text for outcome, text in _EXPLANATIONS.items() if outcome in outcomes)
    mistakes = sum(mistakes for _, _, mistakes in reports)
    warn_caller(
        f"{type(estimator).__name__} did not converge. "
        + text.format(epochs=estimator.n_iter_, mistakes=mistakes, other_model=other_model),
        ConvergenceWarning,
    )
