"""Stochastic gradient descent as a textbook writes it, for signs ``y`` of ±1 and rows in order."""

import numpy as np
from scipy.special import expit


def derivative(loss, y, score, epsilon):
    """Of the loss, by the score."""
    margin, residual = y * score, score - y
    return {
        "hinge": -y * (margin <= 1),
        "perceptron": -y * (margin <= 0),
        "squared_hinge": -2 * y * max(1 - margin, 0),
        "modified_huber": -2 * y * np.clip(1 - margin, 0, 2),
        "log_loss": -y * expit(-margin),
        "squared_error": residual,
        "huber": np.clip(residual, -epsilon, epsilon),
        "epsilon_insensitive": np.sign(residual) * (abs(residual) > epsilon),
        "squared_epsilon_insensitive": 2 * (residual - np.clip(residual, -epsilon, epsilon)),
    }[loss]


def rate(model, t):
    if model.learning_rate == "optimal":
        return 1 / (model.alpha * (model.alpha**-0.75 + t - 1))
    return model.eta0 / (t**model.power_t if model.learning_rate == "invscaling" else 1)


def step(model, t, x, y, score):
    if model.learning_rate not in ("pa1", "pa2"):
        return -rate(model, t) * derivative(model.loss, y, score, model.epsilon)
    hinge = max(1 - y * score, 0)
    if model.learning_rate == "pa1":
        return y * min(model.eta0, hinge / (x @ x))
    return y * hinge / (x @ x + 0.5 / model.eta0)


def descend(model, X, y, weights, is_sparse):
    """The weights and then the intercept, for the parameters of the unfitted ``model``."""
    l1 = model.alpha * {"l1": 1, "elasticnet": model.l1_ratio}.get(model.penalty, 0)
    l2 = 0 if model.penalty is None else model.alpha - l1
    w, b, due, paid, history = np.zeros(X.shape[1]), 0.0, 0.0, np.zeros(X.shape[1]), []
    for t, i in enumerate(np.tile(np.arange(len(X)), model.max_iter), 1):
        change = weights[i] * step(model, t, X[i], y[i], w @ X[i] + b)
        w = w * max(1 - rate(model, t) * l2, 0) + change * X[i]
        b += change * model.fit_intercept * (0.01 if is_sparse else 1)
        # The cumulative L1 penalty of Tsuruoka, Tsujii and Ananiadou.
        due += rate(model, t) * l1
        truncated = np.sign(w) * np.maximum(np.abs(w) - due - np.sign(w) * paid, 0)
        truncated = np.where(X[i] != 0, truncated, w) if is_sparse else truncated
        w, paid = truncated, paid + truncated - w
        history.append(np.r_[w, b])
    averaged = history[model.average - 1 :] if model.average else []
    return np.mean(averaged, axis=0) if averaged else history[-1]
