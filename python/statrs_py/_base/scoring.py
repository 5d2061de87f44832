"""``score``, which a cross-validation calls once per fit.

scikit-learn's metrics take many times as long to inspect the targets as our models take to predict
them. So they are left only the unusual targets, for which they have the rules and the messages.
"""

import math
from typing import Any

import numpy as np
from sklearn import base

from statrs_py._inputs.categories import positions
from statrs_py._inputs.frames import as_reals
from statrs_py._inputs.labels import encode_labels, target_shape
from statrs_py._inputs.weights import check_sample_weight
from statrs_py._types import Array, Matrix


class ClassifierMixin(base.ClassifierMixin):
    def score(self, X: Matrix, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, or of their weight, whose label is predicted."""
        predicted = self.predict(X)
        if predicted.ndim != 1 or target_shape(y) != predicted.shape:
            from sklearn.metrics import accuracy_score

            return accuracy_score(y, predicted, sample_weight=sample_weight)
        hits = _hits(y, predicted, self.classes_)
        if sample_weight is None:
            return int(np.count_nonzero(hits)) / len(hits)
        return float(np.average(hits, weights=check_sample_weight(sample_weight, len(hits))))


class RegressorMixin(base.RegressorMixin):
    def score(self, X: Matrix, y: Any, sample_weight: Any = None) -> float:
        """R²: one minus the share of the variance of ``y`` that the predictions leave."""
        y, predicted = as_reals("y", y), self.predict(X)
        if sample_weight is None and y.ndim == 1 and y.shape == predicted.shape:
            targets = y.astype(np.float64, copy=False)
            if np.isfinite(targets).all():
                missed = np.square(targets - predicted).sum()
                spread = np.square(targets - targets.mean()).sum()
                if spread > 0 and math.isfinite(missed):
                    return float(1 - missed / spread)
        from sklearn.metrics import r2_score

        return r2_score(y, predicted, sample_weight=sample_weight)


def _hits(y: Any, predicted: Array, classes: Array) -> Array:
    """Which rows are right. A label that is no class is a miss."""
    if type(y) is np.ndarray and y.dtype.kind in "biu" and predicted.dtype.kind in "biu":
        return y == predicted
    labels, codes = encode_labels(y, len(predicted))
    if isinstance(labels[0], str) != isinstance(classes[0], str):
        raise ValueError(
            f"Mix of label types: y has {labels[:1].tolist()}, but the classes are like "
            f"{classes[:1].tolist()}"
        )
    places = positions(labels, classes)
    return (classes[places].take(codes) == predicted) & (places >= 0).take(codes)
