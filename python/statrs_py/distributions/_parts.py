"""What any nest of mixtures and truncations comes down to: named laws, whole or on an interval.

With F and S the tails of a law, its window from a to b has the mass Z = F(b) − F(a) = S(a) − S(b).
Each difference is taken in logarithms, from the tail that is the smaller at the window's edge.
Where it would still cancel, the density is integrated. A quantile is the law's own, at F(a) + q Z
or at S(b) + (1 − q) Z.
"""

import math
import sys
from abc import abstractmethod
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from statrs_py._types import Array, Floats
from statrs_py.distributions._base import Discrete, Univariate
from statrs_py.distributions._categorical import Categorical
from statrs_py.distributions._closed_form import Normal, Uniform
from statrs_py.distributions._expectations import moment
from statrs_py.distributions._flat import Flat, take
from statrs_py.distributions._panels import integrate
from statrs_py.distributions._roots import search_counts, solve
from statrs_py.distributions._truncated_normal import TruncatedNormal
from statrs_py.distributions._von_mises import VonMises

# Below this, the rounding of a logarithm would leave a window's density under seven digits.
LEAST_LOG_MASS = -1e9

# With less of the mass than this, inversion is faster than rejection.
_LEAST_ACCEPTANCE = 0.2

# How many integrals share their arrays.
_INTEGRALS_AT_ONCE = 2048

_ARGUMENTS = {"ppf": "q", "isf": "q", "ppf_of_log": "log_q", "isf_of_log": "log_q"}
LOG_TAILS = ("logcdf", "logsf")


class Part(Flat):
    """One term of a mixture."""

    noise: Floats
    """The relative error of the density that comes from the rounding of logarithms."""

    @abstractmethod
    def moment(self, order: int, count: int) -> Floats:
        """The mean or the variance of each of ``count`` laws."""

    @abstractmethod
    def restrict(self, low: Floats, high: Floats) -> tuple["Part", Floats]:
        """The laws on [low, high], and the logarithm of their mass there.

        One that has none stays as it is.
        """


class Whole(Part):
    """A named law, whose parameters are numbers or flat arrays."""

    noise = np.zeros(1)

    def __init__(self, law: Univariate) -> None:
        self.law, self.is_discrete = law, isinstance(law, Discrete)
        self.is_one_law, self.is_periodic = not law.batch_shape, isinstance(law, VonMises)

    @cached_property
    def ends(self) -> tuple[Floats, Floats]:  # type: ignore[override]
        return self.at_level("ppf", 0.0), self.at_level("ppf", 1.0)

    def at(self, function: str, x: Floats) -> Floats:
        return self.law._evaluate(function, _ARGUMENTS.get(function, "x"), x)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.law._draw((count,), rng)

    def _picked(self, rows: Array) -> Self:
        law, picked = self.law, object.__new__(type(self.law))
        picked._shape = rows.shape
        if isinstance(law, Categorical) and isinstance(picked, Categorical):
            picked._masses = law._masses[rows]
            picked._values = (picked._masses,)
        else:
            picked._values = tuple(
                np.broadcast_to(x, law.batch_shape).reshape(-1)[rows] if np.ndim(x) else x
                for x in law._values
            )
        return type(self)(picked)

    def moment(self, order: int, count: int) -> Floats:
        return np.atleast_1d(self.law.mean() if order == 1 else self.law.var())

    def restrict(self, low: Floats, high: Floats) -> tuple[Part, Floats]:
        law = self.law
        if self.is_discrete:
            low, high = np.ceil(low), np.floor(high)
        low, high = np.maximum(low, self.ends[0]), np.minimum(high, self.ends[1])
        if ((low == self.ends[0]) & (high == self.ends[1])).all() and not self.is_periodic:
            return self, np.zeros(1)
        if isinstance(law, Categorical):
            k = np.arange(law._masses.shape[1])
            masses = law._masses * ((low[:, None] <= k) & (k <= high[:, None]))
            total = masses.sum(axis=1, keepdims=True)
            p = np.where(total > 0, masses / total, law._masses)
            return Whole(Categorical(p[0] if len(p) == 1 else p)), np.log(total[:, 0])

        # The normal has a truncated form of its own, which is exact in any tail.
        is_normal = isinstance(law, Normal | TruncatedNormal)
        window = Window.of(self, low, high)
        has_mass = window.log_mass > (-1e299 if is_normal else LEAST_LOG_MASS)
        log_mass = np.where(has_mass, window.log_mass, -np.inf)
        if not has_mass.all():
            low, high = (
                np.where(has_mass, low, self.ends[0]),
                np.where(has_mass, high, self.ends[1]),
            )
            window = Window.of(self, low, high)
        if is_normal:
            ends = (x if len(x) != 1 or not self.is_one_law else x.item() for x in window.ends)
            return Whole(TruncatedNormal(*law._values[:2], *ends)), log_mass
        return window, log_mass


class _Edge(NamedTuple):
    """Where a window starts or stops, and the logarithms of the law's tails there."""

    x: Floats
    log_below: Floats
    log_above: Floats

    def pick(self, rows: Array) -> "_Edge":
        return _Edge(*(take(values, rows) for values in self))


class Window(Part):
    """A named law on the values above the first edge, up to the second."""

    def __init__(self, whole: Whole, edges: tuple[_Edge, _Edge], log_mass: Floats) -> None:
        self.whole, self.edges, self.log_mass = whole, edges, log_mass
        self.is_discrete = whole.is_discrete
        self.is_one_law = whole.is_one_law and len(log_mass) == 1
        self.ends = edges[0].x + self.is_discrete, edges[1].x
        self.noise = 4 * sys.float_info.epsilon * abs(log_mass)

    @classmethod
    def of(cls, whole: Whole, low: Floats, high: Floats) -> Self:
        """The window on [low, high], whose mass is 0 if that is empty."""
        start = low - whole.is_discrete
        x = np.empty((2, max(len(low), len(high)) if len(low) and len(high) else 0))
        x[0], x[1] = start, np.maximum(start, high)
        first, last = map(_Edge, x, whole.at("logcdf", x), whole.at("logsf", x))
        return cls(whole, (first, last), _log_mass(whole, first, last.x))

    def _picked(self, rows: Array) -> Self:
        edges = self.edges[0].pick(rows), self.edges[1].pick(rows)
        return type(self)(self.whole.pick(rows), edges, take(self.log_mass, rows))

    def restrict(self, low: Floats, high: Floats) -> tuple[Part, Floats]:
        part, log_mass = self.whole.restrict(
            np.maximum(low, self.ends[0]), np.minimum(high, self.ends[1])
        )
        return part, log_mass - self.log_mass

    def at(self, function: str, x: Floats) -> Floats:
        if function in ("ppf", "isf"):
            return self._quantile(function == "isf", x)
        if function in ("pdf", "logpdf"):
            logs = self.whole.at("logpdf", x) - self.log_mass
            np.putmask(logs, (x < self.ends[0]) | (x > self.ends[1]), -np.inf)
        else:
            upper = function.endswith("sf")
            x = np.floor(x) if self.is_discrete else x
            x = np.minimum(np.maximum(x, self.edges[0].x), self.edges[1].x)
            logs = np.minimum(_log_mass(self.whole, self.edges[upper], x) - self.log_mass, 0)
            np.putmask(logs, x == self.edges[not upper].x, 0)
        return logs if function.startswith("log") else np.exp(logs, out=logs)

    def log_densities(self, rows: Array, x: Floats) -> Floats:
        least, most, log_mass = (take(c, rows)[:, None] for c in (*self.ends, self.log_mass))
        logs = self.whole.log_densities(rows, x) - log_mass
        np.putmask(logs, (x < least) | (x > most), -np.inf)
        return logs

    def _quantile(self, upper: bool, q: Floats) -> Floats:
        if len(q) == 1:
            q = q.repeat(len(self.log_mass))
        if self.is_discrete:
            return search_counts(self, upper, q, lambda q: (self._invert(upper, q)[0],) * 2)
        x, tail = self._invert(upper, q)
        # A share that is small beside the law's tail has lost digits in the sum. That shows in x
        # only near 0, where the floats are closer together than the law's own quantile resolves.
        (rows,) = (np.minimum(q, 1 - q) < 1e-3 * tail).nonzero()
        if len(rows):
            rows = rows[abs(x[rows]) * self.pick(rows).at("pdf", x[rows]) < 0.01 * tail[rows]]
        if len(rows):
            x[rows] = self.pick(rows)._solve(upper, q[rows])
        return x

    def _invert(self, upper: bool, q: Floats) -> tuple[Floats, Floats]:
        """The quantile by way of the law's own, and the law's smaller tail there over the mass."""
        below = np.exp(self.edges[0].log_below - self.log_mass) + (1 - q if upper else q)
        above = np.exp(self.edges[1].log_above - self.log_mass) + (q if upper else 1 - q)
        tail = np.minimum(below, above)
        log_tail = np.minimum(np.log(tail) + self.log_mass, 0)
        x = self.whole.at_either(("ppf_of_log", "isf_of_log"), above < below, log_tail)
        return np.minimum(np.maximum(x, self.ends[0]), self.ends[1]), tail

    def _solve(self, upper: bool, q: Floats) -> Floats:
        """The quantile from the window's own tail, for a density that is nearly level up to it."""
        from_top, share = (q > 0.5) != upper, np.minimum(q, 1 - q)
        sign = np.where(from_top, -1.0, 1.0)
        low, high = (np.broadcast_to(end, q.shape) for end in self.ends)

        def residual(rows: Array, x: Floats) -> tuple[Floats, Floats]:
            window = self.pick(rows)
            log_tail = window.at_either(LOG_TAILS, from_top[rows], x)
            miss = sign[rows] * (log_tail - np.log(share[rows]))
            return miss, np.exp(window.at("logpdf", x) - log_tail)

        end = np.where(from_top, high, low)
        return solve(
            residual, (end + sign * share / self.at("pdf", end)).clip(low, high), low, high
        )

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        if not self.is_one_law or self.log_mass[0] < math.log(_LEAST_ACCEPTANCE):
            x = self.at("ppf", np.maximum(Uniform().sample(count, rng), 2.0**-53))
            return x.astype(np.int64) if self.is_discrete else x
        # Whole numbers compare exactly, and faster, with their own kind.
        low, high = (int(min(x[0], 2**63 - 1)) if self.is_discrete else x[0] for x in self.ends)
        kept: list[Array] = []
        lacking = count
        while lacking > 0 or not kept:
            tries = (lacking + 3 * math.sqrt(lacking)) / math.exp(self.log_mass[0])
            x = self.whole.draw(math.ceil(tries), rng)
            kept.append(x.compress((x >= low) & (x <= high))[:lacking])
            lacking -= len(kept[-1])
        return kept[0] if len(kept) == 1 else np.concatenate(kept)

    def moment(self, order: int, count: int) -> Floats:
        return moment(self, order, np.broadcast_to(self.noise, count))


def _log_mass(whole: Whole, edge: _Edge, x: Floats) -> Floats:
    """The logarithm of the probability between the edge and each x."""
    at_edge = np.minimum(edge.log_below, edge.log_above)
    at_x = whole.at_either(LOG_TAILS, edge.log_above < edge.log_below, x)
    if (at_edge == -np.inf).all():
        return at_x
    # `fmin` removes the NaN that two equal infinities make.
    gap = np.fmin(abs(at_x - at_edge), np.inf)
    logs = np.maximum(at_x, at_edge) + np.log(-np.expm1(-gap))
    # The error of the gap is about 1e-16 of the logarithms, and must stay small beside it.
    (close,) = ((gap < np.fmin(1e-3 + 1e-5 * abs(at_edge), 1)) & (x != edge.x)).nonzero()
    for start in range(0, len(close), _INTEGRALS_AT_ONCE):
        rows = close[start : start + _INTEGRALS_AT_ONCE]
        cuts = np.sort(np.column_stack(np.broadcast_arrays(take(edge.x, rows), take(x, rows))))
        logs[rows] = _log_integral(whole.pick(rows), cuts)
    return logs


def _log_integral(whole: Whole, cuts: Floats) -> Floats:
    """The logarithm of the density's integral, or sum, between the two cuts of each row."""
    top = np.maximum(whole.at("logpdf", cuts[:, 0]), whole.at("logpdf", cuts[:, 1]))
    top[~np.isfinite(top)] = 0

    def density(rows: Array, x: Floats) -> Floats:
        return np.exp(whole.log_densities(rows, x) - top[rows, None])[None]

    tolerance = 1e-12 + 4 * sys.float_info.epsilon * abs(top)
    owners = np.arange(len(cuts))
    return top + np.log(integrate(density, cuts, owners, tolerance, whole.is_discrete)[0])
