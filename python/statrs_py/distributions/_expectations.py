"""Moments and entropy of a weighted sum of laws, by summing or integrating its density.

A continuous support is cut at anchors, which are the ends and the median of each law. From each
anchor a ray runs halfway to the next, or to infinity, and is integrated in u = ln(distance). There
a peak of any width, a pole and a heavy tail are all smooth. Closer to a pole or further out than
the floats reach, a density goes on as the power law that it follows at the last of them.
"""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from statrs_py._types import Array, Floats
from statrs_py.distributions._flat import Flat, log_add, take
from statrs_py.distributions._panels import integrate

# The last coefficients of a panel overstate the error of its total many times.
_TOLERANCE = 1e-11

# An integrand is followed until it has fallen by the exponential of this.
_DEPTH = 64.0

# A tail that is spent this far out in u, and follows no power law, is not followed further.
_LIGHT_REACH = 6.0

# A tail whose moment falls more slowly than this power is taken to diverge.
_LEAST_POWER = 1e-9

# The first cuts of a ray, in u, from the scale of the narrowest part.
_STEPS = np.concatenate([np.arange(0.5, 4, 0.5), [4, 6, 8, 12, 16, 24], 2.0 ** np.arange(5, 41)])
_LADDER = np.concatenate([-_STEPS[::-1], [0], _STEPS])

# From ln(density × dx), ln(density) and the sign and logarithm of x − median, to the integrands.
Integrand = Callable[[Floats, Floats, Floats, Floats], list[Floats]]


def moment(law: Flat, order: int, noise: Floats) -> Floats:
    """The mean or the variance of laws whose densities have that relative error."""

    def powers(log_mass: Floats, _: Floats, sign: Floats, log_offset: Floats) -> list[Floats]:
        return [sign**k * np.exp(log_mass + k * log_offset) for k in range(1, order + 1)]

    if law.is_discrete:
        totals, below, above = _sum([law], np.zeros((1, 1)), noise, powers, ()), np.inf, np.inf
    else:
        rays = _Rays([law], np.zeros((1, len(noise))))
        totals, (below, above) = rays.integrate(noise, powers, order), rays.tail_indices()
    # The mean is within one sd of the median, so the variance does not cancel.
    shift = totals[1] / totals[0]
    pull = [np.where(index < 1 + _LEAST_POWER, np.inf, 0) for index in (below, above)]
    mean = np.where(pull[0] + pull[1] > 0, pull[1] - pull[0], law.median + shift)
    if order == 1:
        return mean
    diverges = (np.minimum(below, above) < 2 + _LEAST_POWER) | np.isinf(totals[2])
    variance = np.where(diverges, np.inf, totals[2] / totals[0] - shift**2)
    return np.where(np.isnan(mean), mean, variance)


def entropy(
    parts: Sequence[Flat], log_weights: Floats, noise: Floats, cuts: Sequence[float]
) -> Floats:
    """−E ln(density). A sum over counts is also cut at ``cuts``."""

    def surprise(log_mass: Floats, log_density: Floats, *_: Floats) -> list[Floats]:
        return [np.where(log_density > -np.inf, -log_density * np.exp(log_mass), 0)]

    if parts[0].is_discrete:
        mass, total = _sum(parts, log_weights, noise, surprise, cuts)
    else:
        log_weights = np.broadcast_to(log_weights, (len(parts), len(noise)))
        mass, total = _Rays(parts, log_weights).integrate(noise, surprise, 0)
    return total / mass + np.log(mass)


def _columns(values: Sequence[Floats], log_weights: Floats, count: int) -> Floats:
    """A column for each of the parts' values, with NaN where a part has no weight."""
    rows = [np.where(w > -np.inf, x, np.nan) for x, w in zip(values, log_weights, strict=True)]
    return np.column_stack([np.broadcast_to(row, count) for row in rows])


def _checked(totals: Floats, noise: Floats) -> Floats:
    if not (whole := abs(totals[0] - 1) < 1e-6 + 100 * noise).all():
        raise ValueError(
            "floats cannot resolve this law's density, so its moments and entropy are out of "
            f"reach: it adds up to {totals[0][whole.argmin()]}"
        )
    return totals


def _sum(
    parts: Sequence[Flat],
    log_weights: Floats,
    noise: Floats,
    integrand: Integrand,
    extra_cuts: Sequence[float],
) -> Floats:
    """The total mass and the totals of the integrands, over the counts."""

    def function(owners: Array, k: Floats) -> Floats:
        terms = zip(parts, log_weights, strict=True)
        logs = reduce(
            log_add, (take(w, owners)[:, None] + p.log_densities(owners, k) for p, w in terms)
        )
        offset = k - take(parts[0].median, owners)[:, None]
        return np.stack(
            [np.exp(logs), *integrand(logs, logs, np.sign(offset), np.log(abs(offset)))]
        )

    # Two more counts on each side hold the variance of a law that is all but certain.
    first = [np.maximum(p.at_level("ppf", 1e-25) - 2, p.ends[0]) - 1 for p in parts]
    last = [np.minimum(p.at_level("isf", 1e-25) + 2, p.ends[1]) for p in parts]
    count = len(noise)
    places = [_columns(x, log_weights, count) for x in (first, [p.median for p in parts], last)]
    cuts = np.sort(np.hstack([*places, np.broadcast_to(extra_cuts, (count, len(extra_cuts)))]))
    return _checked(integrate(function, cuts, np.arange(count), _TOLERANCE + noise, True), noise)


class _Rays:
    """The rays of some laws, and how each part's density goes on at the ends of each ray."""

    def __init__(self, parts: Sequence[Flat], log_weights: Floats) -> None:
        self.parts, self.log_weights, self.count = parts, log_weights, log_weights.shape[1]
        columns = partial(_columns, log_weights=log_weights, count=self.count)
        places = zip(*((p.ends[0], _centre(p), p.ends[1]) for p in parts), strict=True)
        anchors = np.sort(np.hstack([columns(x) for x in places]))
        owners, gaps = np.nonzero(anchors[:, :-1] < anchors[:, 1:])
        low, high = anchors[owners, gaps], anchors[owners, gaps + 1]
        starts = np.concatenate([low, high])
        (kept,) = np.isfinite(starts).nonzero()
        self.owners, self.anchors = np.tile(owners, 2)[kept], starts[kept, None]
        self.signs = np.where(kept < len(low), 1.0, -1.0)[:, None]
        self.lengths = np.tile(np.log(high / 2 - low / 2), 2)[kept, None]

        # `lengths`, `scales` and `centres` are logarithms. The scale is the narrowest part's.
        spreads = columns([p.at_level("isf", 0.25) - p.at_level("ppf", 0.25) for p in parts])
        self.scales = np.log(np.fmin.reduce(spreads, axis=1).clip(1e-300, 1e300))[self.owners, None]
        medians = abs(columns([p.median for p in parts]))
        self.rounding = sys.float_info.epsilon * np.fmax.reduce(medians / spreads, axis=1)
        # The least distance that moves x, and the greatest u at which the density is evaluated.
        self.nearest = np.maximum(np.spacing(abs(self.anchors)), 1e-300)
        self.farthest = np.where(self.lengths < np.inf, np.inf, 700 + self.scales.clip(-350, 0))
        self.has_angles = any(part.is_periodic for part in parts)
        self.centres = np.minimum(self.scales, self.lengths)
        self._probe()

    def _probe(self) -> None:
        """Learns how the rays start and end, from a few values of each part on each ray."""
        parts, log_weights = self.parts, self.log_weights
        far, zero = np.exp(self.farthest), np.zeros(self.anchors.shape)
        distances = [zero, self.nearest, 16 * self.nearest, np.exp(self.centres)]
        distances += [np.exp(self.centres + _LIGHT_REACH), far / 1e9, far]
        x = self.anchors + self.signs * np.hstack(distances)
        logs = np.array([part.log_densities(self.owners, x) for part in parts])
        logs[log_weights[:, self.owners] == -np.inf] = -np.inf
        logs[[part.is_periodic for part in parts], :, -3:] = -np.inf
        at_anchor, nearest, near, centre, reach, far, farthest = np.split(logs, 7, axis=-1)

        # The exponents of each density at a pole, or else 0, and toward infinity.
        inner, outer = (near - nearest) / math.log(16), (farthest - far) / math.log(1e9)
        self.poles = np.where((at_anchor == np.inf) & np.isfinite(inner), inner, 0)
        self.tails = np.where(np.isfinite(outer), outer, -_DEPTH)

        # Where all are level at the anchor, u = ln(distance + offset) spares the way down to it.
        is_level = (abs(inner) < 1e-6) & (abs(centre - nearest) < 5)
        is_level |= np.maximum(centre, nearest) == -np.inf
        self.offsets = np.where(is_level.all(axis=0), np.exp(self.centres), 0)
        is_spent = (self.tails <= -_DEPTH) & (reach <= centre - 2 * _DEPTH)
        self.is_light = is_spent.all(axis=0) & (self.lengths == np.inf)

    def tail_indices(self) -> Floats:
        """The order from which moments diverge, in the lower and in the upper tail of each law."""
        indices = np.full((2, self.count), np.inf)
        sides = (self.signs[:, 0] > 0).astype(np.intp)
        np.minimum.at(indices, (sides, self.owners), -1 - self.tails.max(axis=0)[:, 0])
        return indices

    def integrate(self, noise: Floats, integrand: Integrand, order: int) -> Floats:
        """The total mass and the totals of the integrands, which grow as that power of x."""
        rise, decay = self.poles.min(axis=0) + 1, -1 - self.tails.max(axis=0) - order
        first = np.minimum(self.centres, np.log(self.nearest))
        first -= _DEPTH / np.maximum(rise, _LEAST_POWER)
        last = self.farthest + np.where(decay > _LEAST_POWER, _DEPTH / decay, 0)
        last = np.minimum(last, np.log(np.exp(self.lengths) + self.offsets))
        first = np.where(self.offsets > 0, self.centres, first)
        last = np.where(self.is_light, self.centres + _LIGHT_REACH, last)
        cuts = np.minimum(np.maximum(self.centres + _LADDER, first), last)
        tolerance = _TOLERANCE + noise + np.fmin(self.rounding, 1e-6)
        function = partial(self._values, integrand)
        return _checked(integrate(function, cuts, self.owners, tolerance, False), noise)

    def _values(self, integrand: Integrand, rays: Array, u: Floats) -> Floats:
        owners, anchors, signs = self.owners[rays], self.anchors[rays], self.signs[rays]
        beyond = np.maximum(u - self.farthest[rays], 0)
        distance = np.exp(np.minimum(u, self.farthest[rays])) - self.offsets[rays]
        x = anchors + signs * np.maximum(distance, self.nearest[rays])
        logs = drawn = None
        for j, part in enumerate(self.parts):
            term = self.log_weights[j, owners, None] + part.log_densities(owners, x)
            if (pole := self.poles[j, rays]).any():
                # This also undoes the rounding of x.
                term += pole * (u - beyond - np.log(abs(x - anchors)))
            term += self.tails[j, rays] * beyond
            logs = term if logs is None else log_add(logs, term)
            if self.has_angles:
                # An angle has a density on every turn, but is drawn from one.
                least, most = (take(end, owners)[:, None] for end in part.ends)
                term = np.where((least <= x) & (x <= most), term, -np.inf)
                drawn = term if drawn is None else log_add(drawn, term)
        assert logs is not None
        log_mass = (logs if drawn is None else drawn) + u
        offset = anchors - take(self.parts[0].median, owners)[:, None] + signs * distance
        log_offset = np.log(abs(offset)) + beyond
        return np.stack([np.exp(log_mass), *integrand(log_mass, logs, np.sign(offset), log_offset)])


def _centre(law: Flat) -> Floats:
    """The median, or the pole that it crowds."""
    centre = law.median
    for end in law.ends:
        crowds = abs(law.median - end) < 1e-3 * abs(end) + 1e-290
        if crowds.any():
            centre = np.where(crowds & (law.at("logpdf", end) == np.inf), end, centre)
    return centre
