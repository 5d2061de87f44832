"""scikit-learn's common classification scores, for many settings of a model at once.

Its own functions take longer to inspect their arguments than our models take to fit. Here every
function takes the rows' classes as codes 0, 1, …, the models' responses with a setting on the first
axis and a row on the second, and the rows' weights. It returns a score for each setting.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from statrs_py._types import Array, Floats


class Metric(NamedTuple):
    method: str
    """Whose responses it scores. Those of "predict" are codes."""

    score: Callable[[Array, Array, Floats], Floats]

    perfect: float = 1.0
    """No score is higher."""


class _Counts(NamedTuple):
    """Weights of rows, for each setting and class."""

    hits: Floats
    predicted: Floats
    actual: Floats
    occurs: Array
    """Whether any row has the class or is given it, even a row without weight."""


def _count(truth: Array, predicted: Array, weights: Floats) -> _Counts:
    shape = (len(predicted), max(2, int(truth.max()) + 1, int(predicted.max()) + 1))
    cells = (predicted + shape[1] * np.arange(shape[0])[:, None]).ravel()

    def total(values: Array | None) -> Array:
        return np.bincount(cells, values, shape[0] * shape[1]).reshape(shape)

    return _Counts(
        hits=total(((predicted == truth) * weights).ravel()),
        predicted=total(np.tile(weights, shape[0])),
        actual=np.broadcast_to(np.bincount(truth, weights, shape[1]), shape),
        occurs=total(None) + np.bincount(truth, minlength=shape[1]) > 0,
    )


def _ratio(above: Floats, below: Floats) -> Floats:
    """0 where ``below`` is."""
    return np.divide(above, below, out=np.zeros(np.shape(above)), where=below > 0)


def _mean(values: Array, weights: Array) -> Floats:
    return _ratio((values * weights).sum(axis=-1), weights.sum(axis=-1))


def _accuracy(truth: Array, predicted: Array, weights: Floats) -> Floats:
    return _mean(predicted == truth, weights)


def _balanced_accuracy(truth: Array, predicted: Array, weights: Floats) -> Floats:
    counts = _count(truth, predicted, weights)
    return _mean(_ratio(counts.hits, counts.actual), counts.actual > 0)


def _matthews(truth: Array, predicted: Array, weights: Floats) -> Floats:
    hits, given, actual, _ = _count(truth, predicted, weights)
    total = given.sum(axis=1)
    covariance = hits.sum(axis=1) * total - (given * actual).sum(axis=1)
    variances = [counts.sum(axis=1) ** 2 - (counts**2).sum(axis=1) for counts in (given, actual)]
    return _ratio(covariance, np.sqrt(np.maximum(variances[0] * variances[1], 0)))


# One class's score, from its hits, the weight that is given it and the weight that has it.
_PER_CLASS: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "precision": lambda hits, predicted, _: _ratio(hits, predicted),
    "recall": lambda hits, _, actual: _ratio(hits, actual),
    "f1": lambda hits, predicted, actual: _ratio(2 * hits, predicted + actual),
    "jaccard": lambda hits, predicted, actual: _ratio(hits, predicted + actual - hits),
}


def _averaged(
    truth: Array, predicted: Array, weights: Floats, *, name: str, average: str | int
) -> Floats:
    """``average`` is "micro", "macro", "weighted", or the code of the one class that counts."""
    counts = _count(truth, predicted, weights)
    if average == "micro":
        return _PER_CLASS[name](*(count.sum(axis=1) for count in counts[:3]))
    scores = _PER_CLASS[name](*counts[:3])
    if isinstance(average, int):
        return scores[:, average]
    return _mean(scores, counts.occurs if average == "macro" else counts.actual)


def _roc_auc(truth: Array, decisions: Floats, weights: Floats) -> Floats:
    """The chance that a positive row is ranked above a negative one, with ties as a half."""
    positives, negatives = weights * truth, weights * (1 - truth)
    if not (pairs := positives.sum() * negatives.sum()):
        return np.full(len(decisions), np.nan)
    areas = []
    for values in decisions:
        order = values.argsort()
        ties = np.flatnonzero(np.diff(values[order], prepend=-np.inf))
        above, level = (np.add.reduceat(part[order], ties) for part in (positives, negatives))
        areas.append((above * (level.cumsum() - level / 2)).sum())
    return np.array(areas) / pairs


def _neg_log_loss(truth: Array, probabilities: Floats, weights: Floats) -> Floats:
    least = np.finfo(probabilities.dtype).eps
    own = probabilities[:, np.arange(len(truth)), truth]
    return _mean(np.log(own.clip(least, 1 - least)), weights)


def _neg_brier(truth: Array, probabilities: Floats, weights: Floats) -> Floats:
    n_classes = probabilities.shape[2]
    squares = np.square(probabilities - (truth[:, None] == np.arange(n_classes))).sum(axis=2)
    return -_mean(squares, weights) / (2 if n_classes == 2 else 1)


_METRICS = {
    "accuracy": Metric("predict", _accuracy),
    "balanced_accuracy": Metric("predict", _balanced_accuracy),
    "matthews_corrcoef": Metric("predict", _matthews),
    "neg_log_loss": Metric("predict_proba", _neg_log_loss, 0.0),
    "neg_brier_score": Metric("predict_proba", _neg_brier, 0.0),
} | {
    f"{name}_{average}": Metric("predict", partial(_averaged, name=name, average=average))
    for name in _PER_CLASS
    for average in ("micro", "macro", "weighted")
}


def find_metric(name: str, classes: Array) -> Metric | None:
    """The metric of that name, if it is here. One that cannot score these classes is an error."""
    if name != "roc_auc" and name not in _PER_CLASS:
        return _METRICS.get(name)
    other = "roc_auc_ovr" if name == "roc_auc" else f"{name}_macro"
    if len(classes) != 2:
        raise ValueError(
            f"scoring={name!r} is for 2 classes, but y has {len(classes)}: use {other!r}"
        )
    if name == "roc_auc":
        return Metric("decision_function", _roc_auc)
    if 1 not in (labels := classes.tolist()):
        raise ValueError(
            f"scoring={name!r} is that of the class 1, but the classes are {labels}: use "
            f"{other!r}, or make_scorer({name}_score, pos_label={labels[1]!r})"
        )
    return Metric("predict", partial(_averaged, name=name, average=labels.index(1)))
