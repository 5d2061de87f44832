"""An integral in free coordinates y, each of which ranges over the whole line.

The mean or integral of f is that of f(x(y)) b(y) over y. For a region, the base density b is
|dx/dy|. For a law, b is the standard normal density, and x has the same quantiles as y.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from statrs_py._statrs import montecarlo as _core
from statrs_py._stats.integrand import Integrand
from statrs_py._stats.joint import JointLaw
from statrs_py._stats.law import Law
from statrs_py._types import Array, Floats
from statrs_py.montecarlo._proposal import Proposal
from statrs_py.montecarlo._region import Region


class _Axis(NamedTuple):
    scales: tuple[float, ...]
    """Those of the laws that explore it. The first is the most ordinary."""
    remote: float
    """The |y| that plain draws do not pass."""
    reach: float
    """The |y| past which nothing is counted."""


_EXPLORERS_SHARES = (0.5, 0.25, 0.125, 0.125)

# By how many of a side's ends are infinite.
_SIDES = (
    _Axis((1.8, 1.2, 3.0, 7.0), 20, _core.REACH),
    _Axis((1.5, 3.0, 6.0, 12.0), 20, _core.REACH),
    _Axis((1.0, 6.0, 40.0, 1000.0), 1e9, 1e60),
)


class Draws(NamedTuple):
    free_forms: Floats
    """Empty unless they were asked for."""
    points: Array
    log_densities: Floats
    """The proposal's."""
    log_bases: Floats
    labels: Array
    """The component that made each."""


class Space:
    """That of a region."""

    _has_overflowed = False

    def __init__(self, region: Region) -> None:
        self._sides, self._shape = region.sides, region.law.shape
        self._axes = [_SIDES[sum(map(math.isinf, side))] for side in region.sides]
        self.is_probability = region.is_bounded
        """Whether the base density sums to 1."""

    @property
    def dimension(self) -> int:
        return len(self._axes)

    def explorers(self, failures: int = 0) -> Proposal:
        """Laws of many scales. On the whole line, they move outwards while they find nothing."""
        scales = np.transpose([axis.scales for axis in self._axes])
        if failures:
            scales[:, [axis is _SIDES[2] for axis in self._axes]] *= 8.0 ** (failures % 6)
        return Proposal.of_normals(np.zeros_like(scales), scales, _EXPLORERS_SHARES)

    def evaluate(
        self, f: Integrand, proposal: Proposal, uniforms: Floats, with_free_forms: bool
    ) -> tuple[Draws, Array]:
        """The draws, and ``f`` at them. At a remote one, an overflow counts as 0."""

        def free_forms() -> Floats:
            return self._draw(proposal, uniforms, True).free_forms

        with np.errstate(all="ignore"):
            draws = self._draw(proposal, uniforms, with_free_forms)
            return draws, self._call(f, draws.points, free_forms)

    def evaluate_at(self, f: Integrand, free_forms: Floats) -> tuple[Floats, Array]:
        """ln b and ``f`` at given free forms."""
        with np.errstate(all="ignore"):
            points, log_bases = self._finish(*_core.to_region(self._sides, free_forms))
            return log_bases, self._call(f, points, lambda: free_forms)

    def weighted_values(self, f: Integrand, proposal: Proposal, uniforms: Floats) -> Floats:
        """The function whose mean over the unit cube is the integral of ``f``."""
        draws, values = self.evaluate(f, proposal, uniforms, with_free_forms=False)
        weights = np.exp(np.minimum(draws.log_bases - draws.log_densities, 700))
        weighted: Floats = (values.T * weights).T
        return weighted

    def is_out_of_reach(self, free_forms: Floats) -> Array:
        return self._passes(free_forms, self._reaches)

    def is_at_edge(self, draws: Draws) -> Array:
        """Whether each draw is nearly out of reach, or as near an end as float64 allows.

        Once f has overflowed at a remote point, its values at the others are in doubt too.
        """
        ends, points = np.array(self._sides), draws.points.reshape(draws.free_forms.shape)
        least, most = np.nextafter(ends, ends[:, ::-1]).T
        is_at_end = ((points <= least) | (points >= most)).any(axis=1)
        limits = self._remotes if self._has_overflowed else 0.9 * self._reaches
        is_at_edge: Array = is_at_end | self._passes(draws.free_forms, limits)
        return is_at_edge

    def _call(self, f: Integrand, points: Array, free_forms: Callable[[], Floats]) -> Array:
        values, has_failed = f.where_excused(
            points, lambda: self._passes(free_forms(), self._remotes)
        )
        self._has_overflowed |= has_failed
        return values

    def _draw(self, proposal: Proposal, uniforms: Floats, with_free_forms: bool) -> Draws:
        free_forms, mapped, log_densities, log_slopes, labels = _core.draw_proposal(
            *proposal, self._sides, uniforms, with_free_forms
        )
        points, log_bases = self._finish(mapped, log_slopes)
        return Draws(free_forms, points, log_densities, log_bases, labels)

    def _finish(self, mapped: Floats, log_slopes: Floats) -> tuple[Array, Floats]:
        """The user's points and ln b, from what the core has mapped to the sides."""
        return mapped.reshape(-1, *self._shape), log_slopes

    @cached_property
    def _remotes(self) -> Floats:
        return np.array([axis.remote for axis in self._axes])

    @cached_property
    def _reaches(self) -> Floats:
        return np.array([axis.reach for axis in self._axes])

    @staticmethod
    def _passes(free_forms: Floats, limits: Floats) -> Array:
        """Whether any coordinate of each passes its limit."""
        passes = np.zeros(len(free_forms), bool)
        passes[np.flatnonzero(~(np.abs(free_forms) < limits)) // len(limits)] = True
        return passes


class LawSpace(Space):
    """That of a law."""

    def __init__(self, law: Law | JointLaw) -> None:
        self._law, self.is_probability = law, True
        self._sides = [[-math.inf, math.inf]] * law.dimension
        self._axes = [_Axis((1.0, 2.0, 3.0, 4.5), 8.3, law.normal_reach)] * law.dimension

    def _finish(self, mapped: Floats, log_slopes: Floats) -> tuple[Array, Floats]:
        squares = np.einsum("ij,ij->i", mapped, mapped)
        log_bases = log_slopes - 0.5 * (squares + self.dimension * math.log(2 * math.pi))
        # No coordinate of any other row can be out of reach.
        far = np.flatnonzero(~(squares < self._law.normal_reach**2))
        lost = far[self.is_out_of_reach(mapped[far])]
        log_bases[lost], mapped[lost] = -np.inf, 0
        return self._law.from_normals(mapped), log_bases
