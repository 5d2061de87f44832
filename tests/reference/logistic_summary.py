"""Maximum likelihood for the multinomial logit, with the first class as the reference."""

import numpy as np
from scipy import special


def estimates(X, y, repeats=None, *, robust=False, class_weights=None, fit_intercept=True):
    """The coefficients and their standard errors: class after class, each intercept first."""
    Z = np.column_stack([np.ones(len(X)), X]) if fit_intercept else X
    repeats = np.ones(len(X)) if repeats is None else repeats
    factors = np.ones(len(X)) if class_weights is None else np.asarray(class_weights)[y]
    observed = np.eye(y.max() + 1)[y][:, 1:]
    coef = np.zeros((observed.shape[1], Z.shape[1]))
    for _ in range(30):
        p = special.softmax(np.column_stack([np.zeros(len(X)), Z @ coef.T]), axis=1)[:, 1:]
        scores = np.einsum("i,ik,ij->ikj", factors, observed - p, Z).reshape(len(X), -1)
        curvatures = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :])
        information = np.einsum("i,ikl,ij,im->kjlm", repeats * factors, curvatures, Z, Z)
        covariance = np.linalg.inv(information.reshape(coef.size, coef.size))
        coef += (covariance @ (repeats @ scores)).reshape(coef.shape)
    if robust:
        covariance = covariance @ (scores.T * repeats) @ scores @ covariance
    return coef.ravel(), np.sqrt(covariance.diagonal())
