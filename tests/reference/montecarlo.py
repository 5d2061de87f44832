"""Monte Carlo means with their standard errors."""

import numpy as np


def estimate(values):
    return values.mean(), values.std(ddof=1) / np.sqrt(len(values))


def antithetic_estimate(values, mirrored):
    return estimate((values + mirrored) / 2)


def control_estimate(values, controls, means):
    """The intercept of the least-squares fit to the centred controls, one per column."""
    design = np.column_stack([np.ones(len(values)), controls - means])
    coefficients, residual, *_ = np.linalg.lstsq(design, values)
    variance = residual[0] / (len(values) - design.shape[1])
    return coefficients[0], np.sqrt(variance * np.linalg.inv(design.T @ design)[0, 0])
