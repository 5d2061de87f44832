"""The textbook's maximum likelihood, on SciPy's densities: the sum, Newton's method and EM."""

import numpy as np
from scipy import stats

LAWS = {
    "Normal": stats.norm,
    "Cauchy": stats.cauchy,
    "Laplace": stats.laplace,
    "Uniform": lambda low, high: stats.uniform(low, high - low),
    "LogNormal": lambda mean, sigma: stats.lognorm(sigma, scale=np.exp(mean)),
    "Exponential": lambda scale: stats.expon(scale=scale),
    "Weibull": lambda a, scale: stats.weibull_min(a, scale=scale),
    "Gamma": lambda shape, scale: stats.gamma(shape, scale=scale),
    "InverseGamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
    "Pareto": lambda a, scale: stats.pareto(a, scale=scale),
    "ChiSquared": stats.chi2,
    "Beta": stats.beta,
    "F": stats.f,
    "StudentT": stats.t,
    "GeneralizedExtremeValue": stats.genextreme,
    "VonMises": lambda mu, kappa: stats.vonmises(kappa, mu),
    "Bernoulli": stats.bernoulli,
    "Binomial": stats.binom,
    "Poisson": stats.poisson,
    "Geometric": stats.geom,
    "NegativeBinomial": stats.nbinom,
    "Hypergeometric": lambda good, bad, drawn: stats.hypergeom(good + bad, good, drawn),
}


def log_terms(law, x, censored=False, low=-np.inf, high=np.inf):
    """Each point's log-probability under a frozen SciPy law in a window."""
    step = int(hasattr(law, "pmf"))
    with np.errstate(all="ignore"):
        terms = law.logpmf(x) if step else law.logpdf(x)
        if np.any(censored):
            terms = np.where(censored, np.log(law.sf(x - step) - law.sf(high)), terms)
        if np.isfinite([low, high]).any():
            terms = terms - np.log(law.sf(low - step) - law.sf(high))
    return terms


def derivatives(function, at, steps):
    """The gradient and the Hessian, by central differences."""
    moves = np.diag(steps)
    gradient = [function(at + a) - function(at - a) for a in moves] / (2 * steps)
    hessian = np.empty(moves.shape)
    for i, j in zip(*np.tril_indices(len(at)), strict=True):
        a, b = moves[i] / 2, moves[j] / 2
        corners = function(at + a + b) - function(at + a - b) - function(at - a + b)
        hessian[i, j] = hessian[j, i] = (corners + function(at - a - b)) / (steps[i] * steps[j])
    return gradient, hessian


def newton(log_likelihood, start, scales, steps=1):
    """The maximum near ``start`` and its standard errors, whose size is roughly ``scales``."""
    at = np.array(start, float)
    for _ in range(steps):
        gradient, hessian = derivatives(log_likelihood, at, 0.005 * np.array(scales))
        at -= np.linalg.solve(hessian, gradient)
    return at, np.sqrt(np.diag(np.linalg.inv(-hessian)))


def normal_mixture(x, means, sds, shares, steps):
    """The parameters after some steps of EM."""
    for _ in range(steps):
        chances = shares / sds * np.exp(-0.5 * ((x[:, None] - means) / sds) ** 2)
        chances /= chances.sum(axis=1, keepdims=True)
        counts = chances.sum(axis=0)
        means, shares = x @ chances / counts, counts / len(x)
        sds = np.sqrt((chances * (x[:, None] - means) ** 2).sum(axis=0) / counts)
    return means, sds, shares
