"""A run that first learns where its function matters.

The estimate uses only draws that were made after the proposal was fixed. So it is unbiased, and its
error bar is that of an ordinary run.
"""

import dataclasses
import math
from functools import partial

import numpy as np

from statrs_py._progress import Bar
from statrs_py._stats.estimate import Estimate
from statrs_py._stats.integrand import Integrand
from statrs_py._stats.law import Law
from statrs_py._stats.runs import IndependentRun, Problem, SobolRun
from statrs_py._stats.tally import Tally
from statrs_py.distributions import Uniform
from statrs_py.montecarlo._learning import Learner, power_of_two
from statrs_py.montecarlo._space import Space

# A run to a tolerance learns as if for the first of these sizes, and again if it gets far.
_PLANNED_SIZES = 1 << 16, 1 << 20
_MOST_LEARNING = 1 << 22

# Plain Sobol sets can beat any proposal on a smooth function, so both get a trial of this share.
_TRIAL_SHARE = 1 / 8

# A trial says nothing of plain draws unless so many of them would be effective.
_LEAST_TRIAL = 100

_REMEDY = "Use a larger size; if the warning stays, the integral may not exist"


class AdaptiveRun:
    """``plain`` is the problem as it would be run without adapting. ``f`` and ``controls`` are its
    functions of the user's points."""

    LEAST_DRAWS = 1 << 11

    def __init__(
        self,
        plain: Problem,
        f: Integrand,
        controls: list[Integrand],
        space: Space,
        sobol: bool,
        rng: np.random.Generator,
    ) -> None:
        self._plain, self._functions, self._space = plain, [f, *controls], space
        self._sobol, self._rng = sobol, rng
        self.MOST_DRAWS = (SobolRun if sobol else IndependentRun).MOST_DRAWS
        self.size_name = "size, with adaptive=True,"
        self._learner = Learner(f, space, rng)
        self._run = IndependentRun(plain, rng)
        self._planned = 0
        # The values of runs that were given up.
        self._discarded = 0

    @property
    def size(self) -> int:
        return self._learner.calls + self._discarded + self._run.size

    @property
    def tallies(self) -> list[Tally]:
        return self._run.tallies

    @property
    def _is_plain(self) -> bool:
        return self._run.problem is self._plain

    def extend_to(self, size: int, bar: Bar, goal: float) -> None:
        """The first call learns. Unless ``size`` is its ``goal``, learning may take more."""
        if not self._planned and size == goal:
            self._learn(size, size // 2, bar)
            self._start(size - self.size, bar)
        elif not self._planned:
            self._learn(int(min(_PLANNED_SIZES[0], goal)), int(goal) // 2, bar)
            self._start(int(min(max(size, self.size), goal - self.size)), bar)
        elif self._planned < _PLANNED_SIZES[1] <= 2 * size <= goal / 2:
            # Most of the run is still to come, so a better proposal repays a fresh start.
            self._discarded += self._run.size
            self._run = IndependentRun(self._plain, self._rng)
            self._learn(_PLANNED_SIZES[1], self._learner.calls + size // 2, bar)
            self._start(size // 2, bar)
        else:
            self._run.extend_to(size - (self.size - self._run.size), bar, goal)

    def next_size(self, wanted: int, most: int) -> int:
        spent = self.size - self._run.size
        return spent + self._run.next_size(wanted - spent, most - spent)

    def estimate(self, unit: float) -> Estimate:
        estimate = self._run.estimate(unit)
        if not self._learner.has_found_mass:
            return estimate
        # A few tail points decide most of a set's error, so the spread of the sets is less sure
        # than that of as many normal values.
        dof = estimate.dof / 2 if self._sobol else estimate.dof
        # Plain draws would be counted as events, but are now only a part of the size.
        events = estimate.events * math.nan
        return dataclasses.replace(estimate, size=self.size, dof=dof, events=events)

    def doubts(self) -> list[str]:
        if not self._learner.has_found_mass and not any(tally.span for tally in self.tallies):
            return [
                f"f is 0 at all {self.size} points, even far out, so there was nothing to adapt "
                "to. If it has mass somewhere, use a larger size, or move or narrow the region"
            ]
        doubts = [doubt for tally in self.tallies for doubt in tally.doubts(_REMEDY)]
        if not self._learner.is_settled and not self._is_plain:
            doubts.append(
                f"{self._learner.calls} calls were too few to learn where f matters, so part of "
                "it may be missed: the error bar cannot be trusted. Use a larger size"
            )
        share, errors = self._learner.share_at_edge(), np.ravel(self._run.estimate(1.0).stderr)
        if share > 1e-6 and np.any(share * self._learner.mean_magnitudes() > errors):
            doubts.append(
                f"{share:.2g} of the mass of f lies as far out, or as near an end, as float64 can "
                "follow: the integral may not exist or be larger, or f is rounding error there. "
                "Put a pole at 0, change the variable, or avoid cancellation, as with expm1"
            )
        return doubts

    def _learn(self, planned: int, most_calls: int, bar: Bar) -> None:
        self._planned = planned
        self._learner.learn(planned, min(most_calls, _MOST_LEARNING), bar)

    def _start(self, size: int, bar: Bar) -> None:
        """Makes the run, with at most ``size`` values."""
        problem = self._adapted() if self._learner.has_found_mass else self._plain
        if not self._sobol:
            self._run = IndependentRun(problem, self._rng)
            self._run.extend_to(size - size % problem.values_per_draw, bar, size)
            return
        has_trial = self._learner.plain_efficiency() * _TRIAL_SHARE * size > _LEAST_TRIAL
        usable = size / (1 + _TRIAL_SHARE * has_trial)
        # Sets hold powers of two, so their number is what fits the size.
        per_set = power_of_two(max(usable / (SobolRun.SETS + len(problem.controls)), 2))
        sets = max(int(usable / per_set) - len(problem.controls), SobolRun.SETS)
        self._run = SobolRun(problem, self._rng, sets)
        total = per_set * (sets + len(problem.controls))
        if has_trial:
            rival = SobolRun(self._plain, self._rng, sets)
            for run in (self._run, rival):
                run.extend_to(int(total * _TRIAL_SHARE), bar, size)
            self._discarded += rival.size
            if _is_better(rival.estimate(1.0), self._run.estimate(1.0)):
                self._run = rival
        self._run.extend_to(total, bar, size)

    def _adapted(self) -> Problem:
        """The same mean, as one over the unit cube."""
        proposal, cube = self._learner.proposal(), Law(Uniform(0, 1), "cube")
        cube.shape = (self._space.dimension,)
        f, *controls = (partial(self._space.weighted_values, g, proposal) for g in self._functions)
        means = [mean for _, mean in self._plain.controls]
        return Problem(f, cube, list(zip(controls, means, strict=True)), self._plain.antithetic)


def _is_better(plain: Estimate, adapted: Estimate) -> bool:
    """Whether the plain interval is the shorter for every output, and has missed nothing."""
    (low, high), (adapted_low, adapted_high) = plain.interval(), adapted.interval()
    width = adapted_high - adapted_low
    return bool(np.all((high - low < width) & (np.abs(plain.mean - adapted.mean) < 2 * width)))
