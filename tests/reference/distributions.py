"""The textbook formulas of each law, in arbitrary precision where doubles would cancel."""

import mpmath as mp
import numpy as np

DIGITS = 80


def _beta_tails(a, b, x, y):
    """(Iₓ(a, b), its complement), with y = 1 − x, by the continued fraction of the smaller."""
    if x > (a + 1) / (a + b + 2):
        return _beta_tails(b, a, y, x)[::-1]
    c, d = 1, 1 / (1 - (a + b) * x / (a + 1))
    fraction, m = d, 0
    while abs(c * d - 1) > mp.mpf(10) ** -35 or m == 0:
        m += 1
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in even, odd:
            c, d = 1 + term / c, 1 / (1 + term * d)
            fraction *= c * d
    lower = x**a * y**b / (a * mp.beta(a, b)) * fraction
    return lower, 1 - lower


def _gamma_tails(a, x):
    """(P(a, x), Q(a, x)), by the series or the continued fraction."""
    front = mp.exp(a * mp.log(x) - x - mp.loggamma(a))
    if x < a + 3 * mp.sqrt(a) + 10:
        lower = front / a * mp.hyp1f1(1, a + 1, x, maxterms=10**7)
        return lower, 1 - lower
    fraction = 0
    for m in range(200, 0, -1):
        fraction = m * (a - m) / (x + 2 * m + 1 - a + fraction)
    upper = front / (x + 1 - a + fraction)
    return 1 - upper, upper


def _normal_mass(a, b):
    return mp.ncdf(-a) - mp.ncdf(-b) if a > 0 else mp.ncdf(b) - mp.ncdf(a)


# Each gives (density, P(X ≤ x), P(X > x)) at a point within the support.


def _uniform(x, low, high):
    return 1 / (high - low), (x - low) / (high - low), (high - x) / (high - low)


def _normal(x, mean, sd):
    return mp.npdf(x, mean, sd), mp.ncdf((x - mean) / sd), mp.ncdf((mean - x) / sd)


def _truncated_normal(x, mean, sd, low, high):
    a, z, b = ((point - mean) / sd for point in (low, x, high))
    total = _normal_mass(a, b)
    return mp.npdf(z) / sd / total, _normal_mass(a, z) / total, _normal_mass(z, b) / total


def _log_normal(x, mean, sigma):
    density, lower, upper = _normal(mp.log(x), mean, sigma)
    return density / x, lower, upper


def _weibull(x, a, scale=1):
    z = (x / scale) ** a
    return a * z / x * mp.exp(-z), -mp.expm1(-z), mp.exp(-z)


def _gamma(x, shape, scale=1):
    z = x / scale
    return mp.exp(shape * mp.log(z) - z - mp.loggamma(shape)) / x, *_gamma_tails(shape, z)


def _beta(x, a, b):
    return x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b), *_beta_tails(a, b, x, 1 - x)


def _student_t(x, df, loc=0, scale=1):
    x = (x - loc) / scale
    density = (1 + x * x / df) ** (-(df + 1) / 2) / (scale * mp.sqrt(df) * mp.beta(df / 2, 0.5))
    beyond = _beta_tails(df / 2, mp.mpf(0.5), df / (df + x * x), x * x / (df + x * x))[0] / 2
    return (density, beyond, 1 - beyond) if x < 0 else (density, 1 - beyond, beyond)


def _cauchy(x, loc, scale):
    z = (x - loc) / scale
    return 1 / (mp.pi * scale * (1 + z * z)), mp.atan2(1, -z) / mp.pi, mp.atan2(1, z) / mp.pi


def _laplace(x, loc, scale):
    beyond = mp.exp(-abs(x - loc) / scale) / 2
    return (beyond / scale, beyond, 1 - beyond) if x < loc else (beyond / scale, 1 - beyond, beyond)


def _inverse_gamma(x, shape, scale):
    density, lower, upper = _gamma(scale / x, shape)
    return density * scale / x**2, upper, lower


def _f(x, dfnum, dfden):
    a, b = dfnum / 2, dfden / 2
    share, rest = a * x / (a * x + b), b / (a * x + b)
    return share**a * rest**b / mp.beta(a, b) / x, *_beta_tails(a, b, share, rest)


def _pareto(x, a, scale):
    return a / x * (scale / x) ** a, -mp.expm1(a * mp.log(scale / x)), (scale / x) ** a


def _extreme_value(x, c, loc, scale):
    z = (x - loc) / scale
    t = mp.exp(mp.log1p(-c * z) / c if c else -z)
    return t ** (1 - c) * mp.exp(-t) / scale, mp.exp(-t), -mp.expm1(-t)


def _von_mises(x, mu, kappa):
    """The tails stop at the ends of the support as they are rounded to doubles."""
    angle, gap = abs(x - mu), min(x - (float(mu) - np.pi), float(mu) + np.pi - x)
    density = mp.exp(kappa * mp.cos(angle)) / (2 * mp.pi * mp.besseli(0, kappa))
    # Beyond this, the density has fallen by e⁻⁶⁰.
    level = mp.cos(angle) - 60 / kappa if kappa else -1
    width = mp.acos(level) - angle if level > -1 else gap
    nodes, weights = np.polynomial.legendre.leggauss(50)
    falls = (mp.cos(angle) - mp.cos(angle + width * (1 + node) / 2) for node in nodes)
    beyond = density * width / 2 * mp.fdot(weights, (mp.exp(-kappa * fall) for fall in falls))
    return (density, beyond, 1 - beyond) if x < mu else (density, 1 - beyond, beyond)


def _hypergeometric(k, good, bad, drawn):
    def mass(k):
        return mp.binomial(good, k) * mp.binomial(bad, drawn - k) / mp.binomial(good + bad, drawn)

    def up_to(k, good, bad):
        """The sum of the masses from k down, over the first."""
        term = total = 1
        while term > 1e-20:
            term *= k * (bad - drawn + k) / ((good - k + 1) * (drawn - k + 1))
            total, k = total + term, k - 1
        return total

    if k < good * drawn / (good + bad):
        lower = mass(k) * up_to(k, good, bad)
        return mass(k), lower, 1 - lower
    upper = mass(k + 1) * up_to(drawn - k - 1, bad, good) if k < min(good, drawn) else 0
    return mass(k), 1 - upper, upper


def _binomial(k, n, p):
    mass = mp.binomial(n, k) * p**k * (1 - p) ** (n - k)
    return (mass, 1, 0) if k == n else (mass, *_beta_tails(n - k, k + 1, 1 - p, p))


def _poisson(k, lam):
    return mp.exp(k * mp.log(lam) - lam - mp.loggamma(k + 1)), *_gamma_tails(k + 1, lam)[::-1]


def _negative_binomial(k, n, p):
    return mp.binomial(n + k - 1, k) * p**n * (1 - p) ** k, *_beta_tails(n, k + 1, p, 1 - p)


FORMULAS = {
    "Uniform": _uniform,
    "Normal": _normal,
    "TruncatedNormal": _truncated_normal,
    "LogNormal": _log_normal,
    "Exponential": lambda x, scale: _weibull(x, 1, scale),
    "Gamma": _gamma,
    "Beta": _beta,
    "ChiSquared": lambda x, df: _gamma(x, df / 2, 2),
    "StudentT": _student_t,
    "Cauchy": _cauchy,
    "Laplace": _laplace,
    "Weibull": _weibull,
    "InverseGamma": _inverse_gamma,
    "F": _f,
    "Pareto": _pareto,
    "GeneralizedExtremeValue": _extreme_value,
    "VonMises": _von_mises,
    "Hypergeometric": _hypergeometric,
    "Bernoulli": lambda k, p: _binomial(k, 1, p),
    "Binomial": _binomial,
    "Poisson": _poisson,
    "Geometric": lambda k, p: (p * (1 - p) ** (k - 1), 1 - (1 - p) ** k, (1 - p) ** k),
    "NegativeBinomial": _negative_binomial,
}


def exact(name, parameters, x):
    """The log-density, cdf and sf of the named law at x, each rounded once to a double."""
    # A point next to an end at 0 needs the digits to tell it from that end.
    with mp.workdps(400 if name == "TruncatedNormal" and abs(x) < 1e-30 else DIGITS):
        density, lower, upper = FORMULAS[name](mp.mpf(x), *map(mp.mpf, parameters))
        return float(mp.log(density)), float(lower), float(upper)


def log_tails(name, parameters, x):
    """The logarithms of the cdf and the sf, each from the smaller of the two."""
    with mp.workdps(400 if name == "TruncatedNormal" and abs(x) < 1e-30 else DIGITS):
        tails = FORMULAS[name](mp.mpf(x), *map(mp.mpf, parameters))[1:]
        pairs = tails, tails[::-1]
        return [float(mp.log(own) if own < other else mp.log1p(-other)) for own, other in pairs]


def entropy(name, parameters):
    """Of the laws whose formula cancels in doubles."""
    with mp.workdps(DIGITS):
        a, b = map(mp.mpf, parameters)
        if name == "Gamma":
            return float(a + mp.log(b) + mp.loggamma(a) + (1 - a) * mp.digamma(a))
        if name == "VonMises":
            return float(
                mp.log(2 * mp.pi * mp.besseli(0, b)) - b * mp.besseli(1, b) / mp.besseli(0, b)
            )
        shares = (a - 1) * mp.digamma(a) + (b - 1) * mp.digamma(b) - (a + b - 2) * mp.digamma(a + b)
        return float(mp.log(mp.beta(a, b)) - shares)


def truncated_normal_moments(mean, sd, low, high):
    with mp.workdps(DIGITS):
        a, b = (mp.mpf(low) - mean) / sd, (mp.mpf(high) - mean) / sd
        total = _normal_mass(a, b)
        shift = (mp.npdf(a) - mp.npdf(b)) / total
        ends = sum(sign * z * mp.npdf(z) for sign, z in ((1, a), (-1, b)) if mp.isfinite(z))
        return float(mean + sd * shift), float(sd**2 * (1 + ends / total - shift**2))


def count_masses(name, parameters, length):
    """P(0), …, P(length − 1), by the ratio of each to the one before."""
    k = np.arange(length - 1.0)
    if name == "Poisson":
        (lam,) = parameters
        first, ratios = -lam, lam / (k + 1)
    elif name == "Binomial":
        n, p = parameters
        first, ratios = n * np.log1p(-p), np.maximum(n - k, 0) / (k + 1) * p / (1 - p)
    else:
        n, p = parameters
        first, ratios = n * np.log(p), (n + k) / (k + 1) * (1 - p)
    with np.errstate(divide="ignore"):
        return np.exp(first + np.concatenate([[0], np.cumsum(np.log(ratios))]))


def inversion(masses, u):
    """The least k whose cumulative probability reaches u."""
    return np.searchsorted(np.cumsum(masses), u)


def multivariate_normal_logpdf(x, mean, cov):
    deviations = x - mean
    squares = np.sum(deviations * np.linalg.solve(cov, deviations.T).T, axis=-1)
    return -(squares + np.linalg.slogdet(2 * np.pi * cov)[1]) / 2


def dirichlet_logpdf(x, alpha):
    with mp.workdps(DIGITS):
        terms = (
            (mp.mpf(a) - 1) * mp.log(s) - mp.loggamma(a) for s, a in zip(x, alpha, strict=True)
        )
        return float(mp.loggamma(mp.fsum(alpha)) + mp.fsum(terms))


def multinomial_logpmf(counts, p):
    with mp.workdps(DIGITS):
        terms = (k * mp.log(share) - mp.loggamma(k + 1) for k, share in zip(counts, p, strict=True))
        return float(mp.loggamma(sum(counts) + 1) + mp.fsum(terms))
