"""Kernel machines as a textbook has them.

All maximise ``t·β − ε Σ|β| − ½ βᵀKβ`` subject to ``lower ≤ β ≤ upper`` and a fixed ``Σβ``. The
ν-machines fix ``Σ|β|`` in place of ``ε``.
"""

from itertools import combinations

import numpy as np


def gram(X, Y, kernel="rbf", gamma=1.0, degree=3, coef0=0.0):
    X, Y = np.asarray(X, dtype=float), np.asarray(Y, dtype=float)
    if kernel == "rbf":
        squares = sum(np.subtract.outer(x, y) ** 2 for x, y in zip(X.T, Y.T, strict=True))
        return np.exp(-gamma * squares)
    if kernel == "linear":
        return X @ Y.T
    shifted = gamma * (X @ Y.T) + coef0
    return shifted**degree if kernel == "poly" else np.tanh(shifted)


def slopes(residuals, beta, lower, upper, epsilon=0.0):
    """The objective's slope in each multiplier that can rise, and in each that can fall."""
    rising = np.where(beta < upper, residuals - np.where(beta >= 0, epsilon, -epsilon), -np.inf)
    falling = np.where(beta > lower, residuals - np.where(beta > 0, epsilon, -epsilon), np.inf)
    return rising, falling


def objective(K, targets, beta, epsilon=0.0):
    return targets @ beta - epsilon * np.abs(beta).sum() - beta @ K @ beta / 2


def smo(K, targets, lower, upper, epsilon=0.0, start=None, tol=1e-7):
    """The multipliers, by optimising the most violating pair until there is none."""
    beta = np.zeros(len(K)) if start is None else start.copy()
    while True:
        rising, falling = slopes(targets - K @ beta, beta, lower, upper, epsilon)
        i, j = rising.argmax(), falling.argmin()
        if rising[i] - falling[j] <= tol:
            return beta
        # The objective has a kink at 0, so a step stops there.
        end_i, end_j = upper[i] if beta[i] >= 0 else 0, lower[j] if beta[j] <= 0 else 0
        ideal = (rising[i] - falling[j]) / max(K[i, i] + K[j, j] - 2 * K[i, j], 1e-12)
        step = min(ideal, end_i - beta[i], beta[j] - end_j)
        beta[i], beta[j] = min(beta[i] + step, end_i), max(beta[j] - step, end_j)


def quadratic_programme(Q, gains, upper, A, totals):
    """The ``a`` that maximises ``gains·a − ½ aᵀQa`` over ``0 ≤ a ≤ upper`` with ``A a = totals``,
    and the equations' Lagrange multipliers, by a primal-dual interior-point method."""
    n, m = len(Q), len(A)
    slacks, prices, levels = np.array([upper, upper]) / 2, np.ones((2, n)), np.zeros(m)
    for _ in range(200):
        a, barrier = slacks[0], 0.2 * np.mean(slacks * prices)
        if barrier < 1e-12 * upper.max():
            break
        pull = gains - Q @ a - A.T @ levels + barrier / slacks[0] - barrier / slacks[1]
        system = np.block(
            [[Q + np.diag((prices / slacks).sum(axis=0)), A.T], [A, np.zeros((m, m))]]
        )
        step = np.linalg.solve(system, np.r_[pull, totals - A @ a])
        of_slacks = np.array([step[:n], -step[:n]])
        of_prices = (barrier - prices * of_slacks) / slacks - prices
        length = 0.99 / max(1, (-of_slacks / slacks).max(), (-of_prices / prices).max())
        slacks, prices = slacks + length * of_slacks, prices + length * of_prices
        levels = levels + length * step[n:]
    return slacks[0], levels


def nu_classifier(K, signs, weights, nu):
    """The multipliers before they are divided by the margin, and that margin."""
    A, totals = np.array([signs, np.ones(len(K))]), np.array([0, nu * weights.sum()])
    a, levels = quadratic_programme(K * np.outer(signs, signs), 0, weights, A, totals)
    return signs * a, -levels[1]


def nu_regression(K, targets, bounds, nu):
    """The multipliers, and the half-width of the tube."""
    signs, upper = np.repeat([1.0, -1.0], len(K)), np.tile(bounds, 2)
    A, totals = np.array([signs, np.ones(len(signs))]), np.array([0, nu * bounds.sum()])
    Q, gains = np.block([[K, -K], [-K, K]]), np.r_[targets, -targets]
    a, levels = quadratic_programme(Q, gains, upper, A, totals)
    return a[: len(K)] - a[len(K) :], levels[1]


def tube_objective(X, y, coef, intercept, costs, epsilon, is_squared):
    """What linear support vector regression minimises."""
    outside = np.maximum(np.abs(y - X @ coef - intercept) - epsilon, 0)
    return np.sum(costs * outside ** (1 + is_squared)) + coef @ coef / 2


def tube_minimum(X, y, costs, epsilon, is_squared, fit_intercept=True):
    """The value of its dual, which is no more than the least objective."""
    K, signs, upper = X @ X.T, np.repeat([1.0, -1.0], len(X)), np.tile(costs, 2)
    Q, gains = np.block([[K, -K], [-K, K]]), np.r_[y, -y] - epsilon
    if is_squared:
        # No row's loss exceeds the whole objective of a model of 0, so these bounds are not met.
        Q, upper = Q + np.diag(0.5 / upper), 1 + 2 * np.sqrt(upper * np.sum(costs * y**2))
    A = signs[None][: int(fit_intercept)]
    a, _ = quadratic_programme(Q, gains, upper, A, np.zeros(len(A)))
    return gains @ a - a @ Q @ a / 2


def pair_multipliers(dual_coef, n_support):
    """For each pair of classes, the multiplier of every support vector: 0 for other classes."""
    owners = np.repeat(np.arange(len(n_support)), n_support)
    return np.array(
        [
            np.where(owners == a, dual_coef[b - 1], 0) + np.where(owners == b, dual_coef[a], 0)
            for a, b in combinations(range(len(n_support)), 2)
        ]
    )


def votes(pair_values, n_classes):
    counts = np.zeros((len(pair_values), n_classes))
    for values, (a, b) in zip(pair_values.T, combinations(range(n_classes), 2), strict=True):
        counts[:, a] += values > 0
        counts[:, b] += values <= 0
    return counts


def couple(pair_probabilities, n_classes):
    """The distribution that minimises ``Σ (r_ba p_a − r_ab p_b)²``, by a Lagrange multiplier."""
    pairs = combinations(range(n_classes), 2)
    A = np.zeros((len(pair_probabilities), n_classes))
    for row, r, (a, b) in zip(A, pair_probabilities, pairs, strict=True):
        row[a], row[b] = 1 - r, -r
    ones = np.ones((n_classes, 1))
    system = np.block([[A.T @ A, ones], [ones.T, np.zeros((1, 1))]])
    return np.linalg.solve(system, np.eye(n_classes + 1)[-1])[:-1]


def cross_validate(X, y, Cs, gammas, folds):
    """The Gaussian machine's accuracy on labels ±1, by fold, ``C`` and ``gamma``."""
    scores = np.empty((len(folds), len(Cs), len(gammas)))
    for (fold, i, j), _ in np.ndenumerate(scores):
        (train, test), K = folds[fold], gram(X, X, gamma=gammas[j])
        targets, own = y[train], K[np.ix_(train, train)]
        lower, upper = np.minimum(Cs[i] * targets, 0.0), np.maximum(Cs[i] * targets, 0.0)
        beta = smo(own, targets, lower, upper)
        rising, falling = slopes(targets - own @ beta, beta, lower, upper)
        values = K[np.ix_(test, train)] @ beta + (rising.max() + falling.min()) / 2
        scores[fold, i, j] = np.mean(np.sign(values) == y[test])
    return scores
