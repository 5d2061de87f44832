"""Monte Carlo means with their standard errors."""

import numpy as np
from scipy import stats


def estimate(values):
    return values.mean(), values.std(ddof=1) / np.sqrt(len(values))


def interval(values, level):
    """Student's interval, with Hall's end on the side of a tail that is clearly long."""
    (mean, stderr), n = estimate(values), len(values)
    t, skewness = stats.t.isf((1 - level) / 2, n - 1), stats.skew(values) / np.sqrt(n)
    s, reach = abs(skewness), [t, t]
    if s > 2 * np.sqrt(6) / (n + 3):
        reach[int(skewness > 0)] = max(t, 3 / s * (1 - np.cbrt(1 - s * (t + s / 6))))
    return mean - reach[0] * stderr, mean + reach[1] * stderr


def antithetic_estimate(values, mirrored):
    return estimate((values + mirrored) / 2)


def control_estimate(values, controls, means):
    """The intercept of the least-squares fit to the centred controls, one per column."""
    design = np.column_stack([np.ones(len(values)), controls - means])
    coefficients, residual, *_ = np.linalg.lstsq(design, values)
    variance = residual[0] / (len(values) - design.shape[1])
    return coefficients[0], np.sqrt(variance * np.linalg.inv(design.T @ design)[0, 0])


def pareto_shape(values):
    """Zhang and Stephens's estimate from the largest values, drawn a little toward 1/2."""
    n = int(np.ceil(min(len(values) / 5, 3 * np.sqrt(len(values)))))
    ordered = np.sort(values)
    excess, points = ordered[-n:] - ordered[-n - 1], 30 + int(np.sqrt(n))
    steps = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    thetas = 1 / excess[-1] + steps / (3 * excess[int(n / 4 + 0.5) - 1])
    shapes = np.log1p(-np.outer(thetas, excess)).mean(axis=1)
    logs = n * (np.log(-thetas / shapes) - shapes - 1)
    theta = np.average(thetas, weights=np.exp(logs - logs.max()))
    return (np.log1p(-theta * excess).sum() + 5) / (n + 10)
