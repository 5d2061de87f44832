"""Penalised linear classifiers: their objectives, optimality conditions and Newton's method.

``y`` holds class numbers. ``coef`` has one row for two classes, and otherwise one per class.
"""

import itertools

import numpy as np
from scipy import optimize, special


def signs(y, n_outputs):
    """+1 where a row belongs to an output's class, else −1."""
    classes = np.arange(n_outputs) if n_outputs > 1 else np.array([1])
    return np.where(y[:, None] == classes, 1.0, -1.0)


def losses(loss, scores, y):
    """Each row's loss, and its derivatives in the scores (a subgradient for the hinges)."""
    sign = signs(y, scores.shape[1])
    if loss == "logistic" and scores.shape[1] > 1:
        log_p = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
        return -log_p[sign > 0], np.exp(log_p) - (sign > 0)
    if loss == "logistic":
        return np.logaddexp(0, -sign * scores)[:, 0], -sign * np.exp(
            -np.logaddexp(0, sign * scores)
        )
    if loss == "crammer_singer":
        shortfalls = scores - scores[sign > 0][:, None] + (sign < 0)
        return shortfalls.max(axis=1), np.eye(sign.shape[1])[shortfalls.argmax(axis=1)] - (sign > 0)
    shortfalls = np.maximum(1 - sign * scores, 0)
    if loss == "hinge":
        return shortfalls.sum(axis=1), -sign * (shortfalls > 0)
    return (shortfalls**2).sum(axis=1), -2 * sign * shortfalls


def objective(loss, X, y, coef, intercept, C=1.0, l1_ratio=0.0, weights=None):
    """The weighted mean loss, plus the penalty over ``C Σ w``."""
    weights = np.ones(len(y)) if weights is None else weights
    penalty = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2
    return (weights @ losses(loss, X @ coef.T + intercept, y)[0] + penalty / C) / weights.sum()


def violation(loss, X, y, coef, intercept, C=1.0, l1_ratio=0.0, weights=None, fit_intercept=True):
    """The largest entry of the least subgradient of `objective`, for a smooth loss."""
    weights = np.ones(len(y)) if weights is None else weights
    derivatives = weights[:, None] * losses(loss, X @ coef.T + intercept, y)[1]
    smooth, lasso = (X.T @ derivatives).T + (1 - l1_ratio) * coef / C, l1_ratio / C
    least = np.where(coef == 0, smooth - smooth.clip(-lasso, lasso), smooth + lasso * np.sign(coef))
    of_intercept = np.abs(derivatives.sum(axis=0)).max() if fit_intercept else 0
    return max(np.abs(least).max(), of_intercept) / weights.sum()


def newton_logistic(X, y, C=1.0, steps=30):
    """The coefficients and intercept of binary logistic regression with a ridge penalty."""
    design = np.column_stack([X, np.ones(len(X))])
    ridge = np.diag([1 / C] * X.shape[1] + [0])
    theta = np.zeros(design.shape[1])
    for _ in range(steps):
        p = np.exp(-np.logaddexp(0, -design @ theta))
        hessian = design.T @ (design * (p * (1 - p))[:, None]) + ridge
        theta -= np.linalg.solve(hessian, design.T @ (p - y) + ridge @ theta)
    return theta[:-1], theta[-1]


def logistic_lower_bound(X, y, coef, C, l1_ratio):
    """A value of the dual, below the least `objective` of two classes without an intercept."""
    signed = signs(y, 1) * X
    shares = np.exp(-np.logaddexp(0, signed @ coef))

    def entropy(shares):
        return C * (special.entr(shares) + special.entr(1 - shares)).sum()

    pulls = np.abs(C * shares @ signed)
    best = entropy(shares * min(1, l1_ratio / pulls.max()))
    if l1_ratio < 1:
        excess = np.maximum(pulls - l1_ratio, 0)
        best = max(best, entropy(shares) - excess @ excess / (2 - 2 * l1_ratio))
    return best / (C * len(y))


def lasso_hinge_minimum(X, y, C, weights=None, fit_intercept=True):
    """The least `objective` of a hinge with an L1 penalty, as a linear programme."""
    weights = np.ones(len(y)) if weights is None else weights
    signed = signs(y, 1) * np.column_stack([X, np.full(len(y), float(fit_intercept))])
    costs = [*([1] * X.shape[1] + [0]) * 2, *C * weights]
    margins = np.column_stack([signed, -signed, np.eye(len(y))])
    return optimize.linprog(costs, -margins, -np.ones(len(y))).fun / (C * weights.sum())


def hard_margin_penalty(X, y):
    """The least ``‖coef‖² / 2`` that separates a few rows, trying all rows on the margin."""
    sign, least = signs(y, 1)[:, 0], np.inf
    centred = X - np.median(X, axis=0)
    for size in range(2, len(y) + 1):
        for rows in map(list, itertools.combinations(range(len(y)), size)):
            first, *others = sorted(rows, key=lambda row: np.abs(centred[row]).max())
            steps = X[others] - X[first]
            lengths = np.linalg.norm(steps, axis=1)
            coef = np.linalg.pinv(steps / lengths[:, None]) @ (
                (sign[others] - sign[first]) / lengths
            )
            if (sign * ((X - X[first]) @ coef + sign[first])).min() > 1 - 1e-7:
                least = min(least, coef @ coef / 2)
    return least


def descend(loss, X, y, coef, intercept, C=1.0, l1_ratio=0.0, weights=None):
    """The `objective` of a smooth loss that SciPy's L-BFGS-B reaches from these coefficients.

    Each is split into a positive and a negative part, which makes the L1 term linear.
    """
    weights = np.ones(len(y)) if weights is None else weights

    def evaluate(parts):
        rise, fall = parts[: 2 * coef.size].reshape(2, *coef.shape)
        values, derivatives = losses(loss, X @ (rise - fall).T + parts[2 * coef.size :], y)
        derivatives = weights[:, None] * derivatives
        smooth = (X.T @ derivatives).T + (1 - l1_ratio) * (rise - fall) / C
        penalty = l1_ratio * (rise + fall).sum() + (1 - l1_ratio) * ((rise - fall) ** 2).sum() / 2
        slopes = [l1_ratio / C + smooth, l1_ratio / C - smooth, derivatives.sum(axis=0)]
        return weights @ values + penalty / C, np.concatenate(slopes, axis=None)

    start = np.concatenate([coef.clip(0), (-coef).clip(0), intercept], axis=None)
    bounds = optimize.Bounds(np.repeat([0, -np.inf], [2 * coef.size, len(coef)]), np.inf)
    options = {"ftol": 1e-14, "gtol": 0, "maxiter": 150}
    found = optimize.minimize(evaluate, start, jac=True, bounds=bounds, options=options)
    return found.fun / weights.sum()


def newton_minimum(loss, X, y, C=1.0, weights=None):
    """The least `objective` of a smooth loss with a ridge penalty, by damped Newton steps."""
    weights = np.ones(len(y)) if weights is None else weights
    design = np.column_stack([X, np.ones(len(X))])
    theta = np.zeros((y.max() + 1 if y.max() > 1 else 1, design.shape[1]))
    ridge = np.tile([1 / C] * X.shape[1] + [0], len(theta))

    def value(theta):
        return objective(loss, X, y, theta[:, :-1], theta[:, -1], C, 0, weights)

    for _ in range(100):
        derivatives = losses(loss, design @ theta.T, y)[1]
        p = np.abs(derivatives + (signs(y, len(theta)) > 0) * (len(theta) > 1))
        own = p if loss == "logistic" else 2.0 * (derivatives != 0)
        second = own[:, :, None] * np.eye(len(theta))
        second -= (loss == "logistic") * p[:, :, None] * p[:, None, :]
        hessian = np.einsum("i,ikl,ia,ib->kalb", weights, second, design, design, optimize=True)
        hessian = hessian.reshape(theta.size, -1) + np.diag(ridge + 1e-12)
        gradient = ((weights * derivatives.T) @ design).ravel() + ridge * theta.ravel()
        step = np.linalg.solve(hessian, gradient).reshape(theta.shape)
        best = min((theta - step / 2**k for k in range(25)), key=value)
        if value(best) >= value(theta) * (1 - 1e-13):
            break
        theta = best
    return value(theta)
