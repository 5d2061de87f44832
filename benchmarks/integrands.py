"""Integrals whose values are known: peaks, Genz's six families, option payoffs and rare events."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats


@dataclass(frozen=True)
class Integral:
    f: Callable
    """Of points of shape (n, dimension)."""

    dimension: int
    value: float

    over: str = "cube"
    """The unit "cube", all "space", or independent standard "normals"."""

    def ours(self, size=None, **options):
        from statrs_py.distributions import Normal
        from statrs_py.montecarlo import expectation, integrate

        if self.over == "normals":
            return expectation(self.f, Normal(np.zeros(self.dimension), 1), size, **options)
        side = (0, 1) if self.over == "cube" else (-np.inf, np.inf)
        return integrate(self.f, [side] * self.dimension, size, **options)

    def on_cube(self, u):
        """A function with the same integral over the unit cube."""
        if self.over == "space":
            slopes = np.pi / np.sin(np.pi * u) ** 2
            return self.f(np.tan(np.pi * (u - 0.5))) * slopes.prod(axis=1)
        return np.asarray(self.f(u if self.over == "cube" else special.ndtri(u)), float)

    def by_vegas(self, size, seed):
        """The mean and its error, from a third of the calls to adapt and the rest to estimate."""
        import vegas

        random = np.random.default_rng(seed).random
        integrator = vegas.Integrator([[0, 1]] * self.dimension, ran_array_generator=random)
        f = vegas.lbatchintegrand(lambda u: self.on_cube(u))
        integrator(f, nitn=8, neval=size // 24)
        result = integrator(f, nitn=3, neval=size * 2 // 9)
        return result.mean, result.sdev


def squares(x):
    return np.einsum("ij,ij->i", x, x)


def peaks(centres, widths):
    """Round normal peaks of equal mass."""
    centres = np.atleast_2d(centres)
    d, pairs = centres.shape[1], list(zip(centres, np.resize(widths, len(centres)), strict=True))

    def f(x):
        return sum(np.exp(squares(x - c) * (-0.5 / s**2)) / s**d for c, s in pairs)

    inside = sum(np.prod(special.ndtr((1 - c) / s) - special.ndtr(-c / s)) for c, s in pairs)
    return Integral(f, d, inside * (2 * np.pi) ** (d / 2))


def tilted(d, centre, width, over):
    """A normal peak whose neighbouring coordinates have a correlation of 0.9."""
    factor = np.linalg.cholesky(width**2 * 0.9 ** abs(np.arange(d)[:, None] - np.arange(d)))
    whiten, value = np.linalg.inv(factor).T, np.linalg.det(factor) * (2 * np.pi) ** (d / 2)
    return Integral(lambda x: np.exp(-0.5 * squares((x - centre) @ whiten)), d, value, over)


def genz(family, d, difficulty, seed=0):
    """One of the families of Genz (1984), with random parameters that sum to ``difficulty``."""
    rng = np.random.default_rng(seed)
    a, u = rng.uniform(0.2, 1.2, d), rng.uniform(0.1, 0.9, d)
    a *= difficulty / a.sum()
    if family == "oscillatory":
        value = (np.exp(2j * np.pi * u[0]) * np.prod(np.expm1(1j * a) / (1j * a))).real
        return Integral(lambda x: np.cos(2 * np.pi * u[0] + x @ a), d, value)
    if family == "product peak":
        value = np.prod(a * (np.arctan(a * (1 - u)) + np.arctan(a * u)))
        return Integral(lambda x: 1 / (a**-2 + (x - u) ** 2).prod(axis=1), d, value)
    if family == "corner peak":
        terms = ((-1) ** sum(v) / (1 + a @ v) for v in itertools.product((0, 1), repeat=d))
        value = math.fsum(terms) / math.factorial(d) / a.prod()
        return Integral(lambda x: (1 + x @ a) ** -(d + 1.0), d, value)
    if family == "Gaussian":
        value = np.prod((special.erf(a * (1 - u)) + special.erf(a * u)) * np.sqrt(np.pi) / (2 * a))
        return Integral(lambda x: np.exp(-squares((x - u) * a)), d, value)
    if family == "continuous":
        value = np.prod((2 - np.exp(-a * u) - np.exp(-a * (1 - u))) / a)
        return Integral(lambda x: np.exp(-abs(x - u) @ a), d, value)
    value = np.prod(np.expm1(a * np.r_[u[:2], np.ones(d - 2)]) / a)
    return Integral(lambda x: np.exp(x @ a) * ((x[:, 0] < u[0]) & (x[:, 1] < u[1])), d, value)


def option(kind, dates, volatility, strike):
    """On the geometric mean of a price that starts at 1, at so many dates in a year."""
    loadings = volatility * np.arange(dates, 0, -1) / dates**1.5
    mean, sd = -(volatility**2) * (dates + 1) / (4 * dates), np.linalg.norm(loadings)
    chance, share = special.ndtr((mean - math.log(strike)) / sd + np.array([0, sd]))
    forward = math.exp(mean + sd * sd / 2)
    call = forward * share - strike * chance
    payoff, value = {
        "call": (lambda price: np.maximum(price - strike, 0), call),
        "put": (lambda price: np.maximum(strike - price, 0), call - forward + strike),
        "digital": (lambda price: price > strike, chance),
    }[kind]
    return Integral(lambda z: payoff(np.exp(mean + z @ loadings)), dates, value, "normals")


def half_space(d):
    return Integral(lambda z: z.sum(axis=1) > 6 * d**0.5, d, special.ndtr(-6), "normals")


def banana(x):
    return np.exp(-0.5 * x[:, 0] ** 2 - 12.5 * (x[:, 1] - x[:, 0] ** 2) ** 2)


def shell(x):
    return np.exp(-0.5 * ((np.sqrt(squares(x - 0.5)) - 0.3) / 0.02) ** 2)


SPIKE = peaks([0.3] * 3, 0.02)

PEAKS = {
    "peak d=2": peaks([0.3, 0.6], 0.01),
    "narrow peak d=4": peaks([0.3, 0.6, 0.2, 0.8], 0.003),
    "peak d=8": peaks([0.5] * 8, 0.07),
    "peak d=20": peaks([0.4] * 20, 0.1),
    "tilted peak d=6": tilted(6, 0.5, 0.06, "cube"),
    "two peaks d=8": peaks([[1 / 3] * 8, [2 / 3] * 8], 0.07),
    "four peaks d=6": peaks(np.random.default_rng(1).uniform(0.15, 0.85, (4, 6)), 0.04),
    "unequal peaks d=4": peaks([[0.3] * 4, [0.7, 0.7, 0.3, 0.7]], [0.06, 0.02]),
    "peak on a plateau d=3": Integral(lambda x: SPIKE.f(x) + 15, 3, SPIKE.value + 15),
    "shell d=3": Integral(shell, 3, 4 * np.pi * 0.0904 * 0.02 * (2 * np.pi) ** 0.5),
    "ball d=5": Integral(lambda x: squares(x - 0.5) < 0.25, 5, np.pi**2 / 60),
    "poles d=3": Integral(lambda x: x.prod(axis=1) ** -0.5, 3, 8),
    "tilted in space d=5": tilted(5, 3, 2, "space"),
    "banana in space d=2": Integral(banana, 2, 0.4 * np.pi, "space"),
}

# For each family, a mild difficulty and a severe one.
_DIFFICULTIES = {
    "oscillatory": (9, 25),
    "product peak": (7.25, 60),
    "corner peak": (1.85, 12),
    "Gaussian": (7.03, 50),
    "continuous": (20.4, 80),
    "discontinuous": (4.3, 20),
}

GENZ = {
    f"Genz {family} d={d} {label}": genz(family, d, difficulty * min(d / 5, 1))
    for family, difficulties in _DIFFICULTIES.items()
    for d, label, difficulty in zip(
        (8, 5, 2), ("mild", "severe", "severe"), (*difficulties, difficulties[1]), strict=True
    )
}

OPTIONS = {
    "call, volatility 1.5": option("call", 1, 1.5, 1),
    "call, far out of the money": option("call", 1, 0.2, 2.5),
    "Asian call d=16": option("call", 16, 0.3, 1),
    "Asian call, far out d=16": option("call", 16, 0.3, 2),
    "Asian put d=8": option("put", 8, 0.5, 0.8),
    "Asian digital d=8": option("digital", 8, 0.3, 1.3),
}

RARE_EVENTS = {
    **{f"rare half-space d={d}": half_space(d) for d in (1, 10, 50)},
    "rare maximum d=5": Integral(
        lambda z: z.max(axis=1) > 6, 5, -math.expm1(5 * special.log_ndtr(6)), "normals"
    ),
    "rare corner d=4": Integral(
        lambda z: z.min(axis=1) > 2.5, 4, special.ndtr(-2.5) ** 4, "normals"
    ),
    "rare radius d=5": Integral(lambda z: squares(z) > 50, 5, stats.chi2(5).sf(50), "normals"),
}

INTEGRALS = PEAKS | GENZ | OPTIONS | RARE_EVENTS
