"""The plain grid search of logistic regression, with SciPy's L-BFGS-B for each fit."""

import itertools

import numpy as np
from scipy import optimize

from tests.reference.linear import losses


def fit(X, y, n_classes, C, l1_ratio, weights, fit_intercept=True):
    """A row for each output: its coefficients, and then its intercept.

    Each coefficient is split into a positive and a negative part, which makes the L1 term linear.
    """
    shape = (n_classes if n_classes > 2 else 1, X.shape[1])
    size = shape[0] * shape[1]

    def evaluate(parts):
        rise, fall = parts[: 2 * size].reshape(2, *shape)
        coef = rise - fall
        values, derivatives = losses("logistic", X @ coef.T + parts[2 * size :], y)
        derivatives = weights[:, None] * derivatives
        smooth = (X.T @ derivatives).T + (1 - l1_ratio) * coef / C
        penalty = l1_ratio * (rise + fall).sum() + (1 - l1_ratio) * (coef**2).sum() / 2
        slopes = [l1_ratio / C + smooth, l1_ratio / C - smooth, derivatives.sum(axis=0)]
        return weights @ values + penalty / C, np.concatenate(slopes, axis=None)

    bounds = [(0, None)] * (2 * size) + [(None, None) if fit_intercept else (0, 0)] * shape[0]
    options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 5000}
    start = np.zeros(len(bounds))
    parts = optimize.minimize(evaluate, start, jac=True, bounds=bounds, options=options).x
    rise, fall = parts[: 2 * size].reshape(2, *shape)
    return np.column_stack([rise - fall, parts[2 * size :]])


def neg_log_loss(fitted, X, y, weights):
    values, _ = losses("logistic", X @ fitted[:, :-1].T + fitted[:, -1], y)
    return -np.average(values, weights=weights)


def grid_search(X, y, weights, folds, Cs, l1_ratios, fit_intercept=True):
    """The fits and their held-out `neg_log_loss`, by fold, ``l1_ratio`` and ``C``."""
    fits, scores = [], []
    for (train, test), l1_ratio, C in itertools.product(folds, l1_ratios, Cs):
        fits.append(
            fit(X[train], y[train], y.max() + 1, C, l1_ratio, weights[train], fit_intercept)
        )
        scores.append(neg_log_loss(fits[-1], X[test], y[test], weights[test]))
    shape = len(folds), len(l1_ratios), len(Cs)
    return np.reshape(fits, shape + fits[0].shape), np.reshape(scores, shape)
