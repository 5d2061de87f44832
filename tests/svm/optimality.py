"""The optimality conditions of a fitted model, checked from its public attributes alone."""

from itertools import combinations

import numpy as np
import scipy.sparse

from tests.reference import svm as reference


def dense(matrix):
    return matrix.toarray() if scipy.sparse.issparse(matrix) else np.asarray(matrix)


def blobs(n_rows, n_cols, n_classes=2, seed=0, spread=1.0):
    """Overlapping classes, each of which has a row."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_rows) % n_classes)
    centres = rng.normal(size=(n_classes, n_cols)) * spread * np.sqrt(2 / n_cols)
    return rng.normal(size=(n_rows, n_cols)) + centres[y], y


def gram_of(model, X, Y, weights=None):
    """The model's kernel, where it was fitted on ``Y``."""
    X, Y, gamma = dense(X), dense(Y).astype(float), model.gamma
    if gamma == "scale":
        deviations = Y - np.average(Y, axis=0, weights=weights)
        gamma = 1 / np.average(deviations**2, axis=0, weights=weights).sum()
    return reference.gram(X, Y, model.kernel, gamma, model.degree, model.coef0)


def machines(model, n_rows, y=None, weights=None):
    """Each machine as (multipliers, intercept, targets, lower bounds, upper bounds, their sum)."""
    weights = np.ones(n_rows) if weights is None else np.asarray(weights, dtype=float)
    coefficients, zeros = dense(model.dual_coef_), np.zeros(n_rows)

    def spread(values):
        beta = zeros.copy()
        beta[model.support_] = values
        return beta

    if hasattr(model, "nu"):
        total = model.nu * weights.sum()
        yield spread(coefficients[0]), model.intercept_[0], zeros, zeros, weights, total
    elif hasattr(model, "epsilon"):
        yield (
            spread(coefficients[0]),
            model.intercept_[0],
            y,
            -model.C * weights,
            model.C * weights,
            0,
        )
    else:
        lines = reference.pair_multipliers(coefficients, model.n_support_)
        pairs = list(combinations(model.classes_, 2))
        bounds = model.C * weights * model.class_weight_[np.searchsorted(model.classes_, y)]
        for line, intercept, pair in zip(lines, model.intercept_, pairs, strict=True):
            up, down = pair[::-1] if len(pairs) == 1 else pair
            lower, upper = np.where(y == down, -bounds, 0), np.where(y == up, bounds, 0)
            yield spread(line), intercept, np.where(y == up, 1.0, -1.0), lower, upper, 0


def assert_optimal(model, K, y=None, weights=None):
    """Asserts feasibility, and the KKT conditions with the intercept, to the model's ``tol``."""
    assert model.converged_
    assert model.violation_ <= model.tol
    for beta, intercept, targets, lower, upper, total in machines(model, len(K), y, weights):
        assert (lower <= beta).all()
        assert (beta <= upper).all()
        assert abs(beta.sum() - total) <= 1e-10 * max(1, np.abs(beta).sum())
        residuals = targets - K @ beta - intercept
        epsilon = getattr(model, "epsilon", 0)
        rising, falling = reference.slopes(residuals, beta, lower, upper, epsilon)
        slack = model.tol + 1e-15 * (np.abs(K) @ np.abs(beta)).max()
        assert rising.max() - falling.min() <= slack
        assert max(rising.max(), -falling.min()) <= slack
