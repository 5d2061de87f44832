"""The incomplete gamma and beta functions and their inverses, on runs of points.

They are SciPy's, except in the regions where those lose their digits. ``scipy.special`` is loaded
by its first use.
"""

import math

import numpy as np
import scipy
from numpy.polynomial.polynomial import polyval

from statrs_py._statrs import distributions as _core
from statrs_py._types import Floats
from statrs_py.distributions._arguments import Values
from statrs_py.distributions._search import repair_quantiles, take

LN_SQRT_2PI = 0.5 * math.log(2 * math.pi)

# Past this shape a difference of log-gammas has lost three digits, so densities take another form.
LARGE_SHAPE = 100.0

# Past this shape SciPy cuts its series short in the lower tail: by 4% at 1e7.
_HUGE_SHAPE = 1e5

# Past these two shapes SciPy's continued fraction takes ever more steps near the mean.
_HUGE_BETA_SHAPES = 1e8

# Temme's c₀, c₁ and c₂, as Taylor series in η.
_TEMME_SERIES = (
    (-1 / 3, 1 / 12, -2 / 135, 1 / 864, 1 / 2835, -139 / 777600, 1 / 25515, -571 / 261273600),
    (-1 / 540, -1 / 288, 1 / 378, -77 / 77760, 1 / 4860),
    (25 / 6048, -139 / 51840),
)


def full_runs(*values: Values) -> list[Floats]:
    """Numbers and runs, all as contiguous runs of one length."""
    shape = np.broadcast(*values).shape or (1,)
    return [np.ascontiguousarray(x) if np.shape(x) == shape else np.full(shape, x) for x in values]


def ln_poisson(x: Values, mean: Values) -> Floats:
    """ln(meanˣ e^(−mean) / x!) for real x, without cancellation."""
    return _core.ln_poisson(*full_runs(x, mean))


def ln_binomial(successes: Values, failures: Values, p: Values) -> Floats:
    """The binomial log-probability for real counts, without cancellation."""
    return _core.ln_binomial(*full_runs(successes, failures, p))


def normal_quantile(upper: bool, q: Floats) -> Floats:
    z = scipy.special.ndtri(q)
    return -z if upper else z


def gamma_tail(upper: bool, x: Values, shape: Values) -> Floats:
    """The regularised incomplete gamma function Q(shape, x) if ``upper``, else P."""
    ordinary = scipy.special.gammaincc if upper else scipy.special.gammainc
    if not np.any(shape > _HUGE_SHAPE):
        return ordinary(shape, x)
    x, shape = full_runs(x, shape)
    tail, rest = _huge_gamma_tail(upper, x, shape), shape <= _HUGE_SHAPE
    tail[rest] = ordinary(shape[rest], x[rest])
    return tail


def _huge_gamma_tail(upper: bool, x: Floats, a: Values) -> Floats:
    """Temme's expansion Q = Φ(−η√a) + φ(η√a) Σ cₖ(η) / a^(k + ½), with η²/2 = μ − ln(1 + μ)."""
    # Beyond this the tail underflows.
    mu = np.clip((x - a) / a, -0.15, 0.15)
    eta = mu * np.sqrt(polyval(-mu, 2 / np.arange(2, 21)))
    z = eta * np.sqrt(a)
    c0, c1, c2 = (polyval(eta, series) for series in _TEMME_SERIES)
    return _corrected_normal_tail(upper, z, (c0 + (c1 + c2 / a) / a) / np.sqrt(a))


def _corrected_normal_tail(upper: bool, z: Floats, correction: Floats) -> Floats:
    """Φ(−z) + φ(z) × correction if ``upper``, else its complement."""
    shift = np.exp(-z * z / 2 - LN_SQRT_2PI) * correction
    tail = scipy.special.ndtr(-z) + shift if upper else scipy.special.ndtr(z) - shift
    return np.maximum(tail, 0.0)


def gamma_quantile(upper: bool, q: Floats, shape: Values) -> Floats:
    """The inverse of ``gamma_tail``."""
    ordinary = scipy.special.gammainccinv if upper else scipy.special.gammaincinv
    huge = np.broadcast_to(shape > _HUGE_SHAPE, q.shape)
    if not huge.any():
        return ordinary(shape, q)
    x = np.empty(q.shape)
    x[~huge] = ordinary(*take(~huge, shape, q))
    z = normal_quantile(upper, q)
    for side, on_side in (False, huge & (z < 0)), (True, huge & (z >= 0)):
        x[on_side] = _huge_gamma_quantile(side, *take(on_side, z, shape))
    return x


def _huge_gamma_quantile(upper: bool, z: Floats, a: Values) -> Floats:
    """Wilson and Hilferty's approximation, then Newton's steps on the normal scale."""
    root = 1 - 1 / (9 * a) + z / (3 * np.sqrt(a))
    x = a * root**3
    for _ in range(4):
        error = z - normal_quantile(upper, _huge_gamma_tail(upper, x, a))
        x += np.where(np.isfinite(error), error, 0.0) * np.sqrt(a) * root**2
    return x


def beta_tail(upper: bool, x: Values, a: Values, b: Values) -> Floats:
    """The regularised incomplete beta function Iₓ(a, b), or if ``upper`` its complement."""
    x, a, b = full_runs(x, a, b)
    huge = np.minimum(a, b) > _HUGE_BETA_SHAPES
    if not huge.any():
        return _ordinary_beta_tail(upper, x, a, b)
    tail = np.empty(x.shape)
    tail[huge] = _huge_beta_tail(upper, *take(huge, x, a, b))
    tail[~huge] = _ordinary_beta_tail(upper, *take(~huge, x, a, b))
    return tail


def _huge_beta_tail(upper: bool, x: Floats, a: Floats, b: Floats) -> Floats:
    """The first term of Temme's expansion, Φ(z) + φ(z) (1/z − 1/u), with an error like a^(−3/2).

    Here δ = (a + b) x − a, u = δ / σ is its standard score, and z = u √(1 + δκ) the signed root of
    the deviance.
    """
    sd = np.sqrt(a * (b / (a + b)))
    # Beyond 50 sd the tail underflows.
    excess = np.clip(((np.longdouble(a) + b) * x - a).astype(np.float64), -50 * sd, 50 * sd)
    # 2 (μ − ln(1 + μ)) = μ² (1 − μ series(−μ))
    series = 2 / np.arange(3, 11)
    kappa = (polyval(excess / b, series) * (a / b) - polyval(-excess / a, series) * (b / a)) / (
        a + b
    )
    root = np.sqrt(1 + excess * kappa)
    return _corrected_normal_tail(upper, excess / sd * root, kappa * sd / (root * (1 + root)))


def _ordinary_beta_tail(upper: bool, x: Floats, a: Floats, b: Floats) -> Floats:
    y = 1 - x
    # The quick function works with the rounded 1 − x, which a small x or a large count magnifies.
    # It also misses by an ulp the exact ties, such as a fair coin's median, that decide quantiles.
    magnified = (a + b > 1e6 * x) | ((a < 1) & (x < 0.01))
    may_tie = ((a + b <= 64) & (64 * x == np.floor(64 * x))) | ((a == b) & (x == 0.5))
    past_mean = x * (a + b) > a
    careful = may_tie | (magnified & (upper | past_mean))
    quick = (b, a, y) if upper else (a, b, x)
    if not careful.any():
        return scipy.special.betainc(*quick)
    tail = np.empty(x.shape)
    tail[~careful] = scipy.special.betainc(*take(~careful, *quick))
    # This one works in extended precision, where the processor has it.
    mirrored = careful & (1 - y == x) & (not upper)
    tail[mirrored] = scipy.special.betaincc(*take(mirrored, b, a, y))
    direct = careful & ~mirrored
    complement = scipy.special.betaincc(*take(direct, a, b, x))
    tail[direct] = complement if upper else 1 - complement
    return tail


def beta_quantile(upper: bool, q: Floats, a: Values, b: Values) -> Floats:
    """The inverse of ``beta_tail``."""
    x, huge = (
        np.full(q.shape, np.nan),
        np.broadcast_to(np.minimum(a, b) > _HUGE_BETA_SHAPES, q.shape),
    )
    inverse = scipy.special.betainccinv if upper else scipy.special.betaincinv
    x[~huge] = inverse(*take(~huge, a, b, q))
    # SciPy's can be NaN or far out in a deep tail, near underflow, and for large shapes.
    suspect = ~(x > 1e-300) | (np.minimum(q, 1 - q) < 1e-6) | (np.maximum(a, b) > 500)
    return repair_quantiles(beta_tail, upper, x, suspect, q, (0.0, 1.0), a, b)
