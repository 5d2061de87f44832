"""The perceptron as a textbook writes it, for signs ``y`` of ±1 and rows taken in order."""

import numpy as np


def primal(X, y, epochs, rate=1.0, weights=None, fit_intercept=True, average=False):
    w, b, history = np.zeros(X.shape[1]), 0.0, []
    for _ in range(epochs):
        for x, sign, weight in zip(
            X, y, np.ones(len(y)) if weights is None else weights, strict=True
        ):
            if sign * (np.cumsum(w * x)[-1] + b) <= 0:
                w = w + rate * sign * weight * x
                b += rate * sign * weight * fit_intercept
            history.append((w, b))
    return _mean(history) if average else (w, b)


def dual(gram, y, epochs, rate=1.0, weights=None, fit_intercept=True, average=False):
    alpha, b, history = np.zeros(len(y)), 0.0, []
    for _ in range(epochs):
        for i, weight in enumerate(np.ones(len(y)) if weights is None else weights):
            if y[i] * ((alpha * y) @ gram[:, i] + b) <= 0:
                alpha = alpha.copy()
                alpha[i] += rate * weight
                b += rate * y[i] * weight * fit_intercept
            history.append((alpha, b))
    return _mean(history) if average else (alpha, b)


def _mean(history):
    return tuple(np.mean(part, axis=0) for part in zip(*history, strict=True))


def signs(labels):
    """One row of ±1 per output: the second of two classes, or each class against the rest."""
    classes = np.unique(labels)
    return np.where(labels == classes[1 if len(classes) == 2 else 0 :, None], 1.0, -1.0)
