"""Fitting a proposal q to g = |f| b, in rounds of draws.

Each round weighs its draws by w = g / q, and fits the next q to them. Far from g a few weights
swamp the rest, so they are tempered to wᵝ, which stands for q¹⁻ᵝ gᵝ (Korba and Portier, 2022). Each
component's draws get their own β and a fair share of the fit, so that a peak is climbed even while
another looks higher. *Scouts*, narrow laws at points that q does not explain, start further climbs.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from statrs_py._progress import Bar
from statrs_py._statrs import montecarlo as _core
from statrs_py._stats.integrand import Integrand
from statrs_py._stats.sobol import SobolSet
from statrs_py._types import Array, Floats
from statrs_py.montecarlo._proposal import Proposal
from statrs_py.montecarlo._space import Draws, Space
from statrs_py.montecarlo._valleys import Candidates

_MOST_COMPONENTS = 16
_MOST_SCOUTS = 6
_MOST_ROUNDS = 60

# The fewest draws at which f is not 0 that can be fitted.
_LEAST_HITS = 12

# A component has reached its peak once β is this high.
_ARRIVED = 0.6

# Once q is good, a climb that still finds no mass is given up after so many rounds.
_PATIENCE = 6

_NOTHING = Proposal([], [])


class _Round(NamedTuple):
    draws: Draws
    log_weights: Floats
    weights: Floats
    """They sum to 1, or are all 0."""
    log_units: Floats
    """What each output of f was divided by."""

    @property
    def efficiency(self) -> float:
        """The effective share of the draws."""
        return 1 / (len(self.weights) * float(self.weights @ self.weights) or math.inf)

    @property
    def heights(self) -> Floats:
        """ln g"""
        return self.log_weights + self.draws.log_densities


class Learner:
    """Keeps what it has learnt, so that a longer run can go on from there."""

    _last: _Round

    def __init__(self, f: Integrand, space: Space, rng: np.random.Generator) -> None:
        self._f, self._space, self._rng = f, space, rng
        self._explorers = space.explorers()
        self._fitted = self._scouts = _NOTHING
        self.calls = 0
        self.is_settled = False
        """Whether every climb has ended."""

    @property
    def has_found_mass(self) -> bool:
        return bool(self._fitted.components or self._scouts.components)

    def proposal(self) -> Proposal:
        """What has been learnt, with a little of an ordinary law to bound the weights."""
        ordinary = Proposal(self._explorers.components[:1], [1.0])
        return Proposal.blend((self._fitted, 1), (self._scouts, 1 / 8), (ordinary, 1 / 64))

    def learn(self, size: int, most_calls: int, bar: Bar) -> None:
        """Runs rounds that suit an estimate from ``size`` values, until q stops improving."""
        d = self._space.dimension
        # The draws of an ordinary round, of the last, and of the first.
        usual = power_of_two(min(max(size / 64, 512, 64 * d), max(2048, 256 * d), size / 8))
        longest = max(power_of_two(min(size / 16, 1 << 15, (1 << 22) / d)), usual)
        widest = max(power_of_two(min(size / 12, 1 << 15, (1 << 22) / d)), usual)
        self.is_settled, self._scouts, known = False, _NOTHING, len(self._fitted.shares)
        if not self._explore(widest, most_calls, bar):
            return
        first = self._last
        heights = np.where(first.draws.labels >= known, first.heights, -np.inf)
        # Where the explorers' draws are already good, no peak stands out.
        calls = 0 if first.efficiency > 0.3 and not known else min(size // 10, 4 * widest)
        height = partial(self._heights, first.log_units)
        candidates = Candidates(height, first.draws.free_forms, heights, calls)
        previous, is_final, good_rounds = 0.0, False, 0
        for _ in range(_MOST_ROUNDS):
            count = min(usual * power_of_two(1 + len(self._fitted.shares) / 6), longest)
            count = longest if is_final and self.calls + longest <= most_calls else count
            if self.calls + count > most_calls:
                return
            bar.show(None)
            parts = (self._fitted, 1), (self._scouts, 1), (self._explorers, 1 / 32)
            self._last = self._draw(Proposal.blend(*parts), count)
            efficiency = self._last.efficiency
            good_rounds += efficiency > 0.4
            climbers = len(self._fitted.shares) + len(self._scouts.shares)
            self._refit(may_split=efficiency < 0.8, is_patient=good_rounds <= _PATIENCE)
            if self.is_settled and candidates and self.calls + candidates.calls_left <= most_calls:
                self._search(candidates, climbers)
                good_rounds = 0
            if is_final and self.is_settled:
                return
            is_final = self.is_settled and (efficiency > 0.5 or efficiency < 1.25 * previous)
            previous = efficiency

    def plain_efficiency(self) -> float:
        """The effective share that draws from the base density would have."""
        draws, weights = self._last.draws, self._last.weights
        if not self._space.is_probability:
            return 0.0
        hits = np.flatnonzero(weights)
        ratios = np.exp(np.minimum(draws.log_densities[hits] - draws.log_bases[hits], 300))
        return 1 / (len(weights) * float(weights[hits] ** 2 @ ratios) or math.inf)

    def share_at_edge(self) -> float:
        """The share of the mass that is about as far out as can be computed."""
        return float(self._last.weights @ self._space.is_at_edge(self._last.draws))

    def _explore(self, count: int, most_calls: int, bar: Bar) -> bool:
        """Looks for mass everywhere, until there is some. Returns whether there is."""
        failures = 0
        while self.calls + count <= most_calls:
            bar.show(None)
            explorers = self._space.explorers(failures) if failures else self._explorers
            self._last = self._draw(Proposal.blend((self._fitted, 1), (explorers, 1)), count)
            if self._last.weights.any():
                self._refit(may_split=False, is_patient=True)
                return True
            failures += 1
        return False

    def _draw(self, proposal: Proposal, count: int) -> _Round:
        seed = self._rng.integers(2**63, size=4).tolist()
        uniforms = SobolSet(self._space.dimension, seed).draw(count, count)
        draws, values = self._space.evaluate(self._f, proposal, uniforms, with_free_forms=True)
        logs = self._logs(draws.free_forms, draws.log_bases, values) - draws.log_densities
        # Each output counts alike, whatever its units.
        log_units = np.nan_to_num(logs.max(axis=1, keepdims=True), neginf=0)
        if len(logs) > 1:
            log_units += np.log(np.maximum(np.exp(logs - log_units).sum(axis=1, keepdims=True), 1))
        log_weights = np.logaddexp.reduce(logs - log_units)
        weights = np.exp(log_weights)
        return _Round(draws, log_weights, weights / (weights.sum() or 1), log_units)

    def _heights(self, log_units: Floats, free_forms: Floats) -> Floats:
        logs = self._logs(free_forms, *self._space.evaluate_at(self._f, free_forms))
        heights: Floats = np.logaddexp.reduce(logs - log_units)
        return heights

    def _logs(self, free_forms: Floats, log_bases: Floats, values: Array) -> Floats:
        """ln |f| b, with a row for each output."""
        self.calls += len(values)
        with np.errstate(divide="ignore", invalid="ignore"):
            logs: Floats = np.log(np.abs(values.reshape(len(values), -1).T, dtype=np.float64))
            logs += log_bases
        logs[:, self._space.is_out_of_reach(free_forms)] = -np.inf
        return logs

    def _refit(self, may_split: bool, is_patient: bool) -> None:
        """Fits q to the last round."""
        batch, climbers = self._last, len(self._fitted.shares) + len(self._scouts.shares)
        # The explorers make one group, the last.
        groups = np.minimum(batch.draws.labels, climbers).astype(np.int8)
        groups[batch.log_weights == -np.inf] = -1
        weights, is_climbing = np.zeros(len(groups)), np.zeros(len(groups), bool)
        for group in range(climbers + 1):
            members = np.flatnonzero(groups == group)
            if len(members) < _LEAST_HITS:
                continue
            power, tempered = _temper(batch.log_weights[members])
            mass, has_arrived = float(batch.weights[members].sum()), power >= _ARRIVED
            if group == climbers:
                # They start a component only where they have most of the mass.
                groups[members] = group if mass > 0.5 else -1
                is_climbing[members] = mass > 0.5 and not has_arrived
                weights[members] = mass * tempered
            elif mass > 1e-8 or (is_patient and not has_arrived):
                is_climbing[members] = not has_arrived
                weights[members] = max(mass, (0.05 if has_arrived else 0.5) / climbers) * tempered
        if (hits := np.flatnonzero(weights)).size:
            sample = batch.draws.free_forms[hits], weights[hits] / weights.max(), groups[hits]
            most = min(len(self._fitted.shares) + 4, _MOST_COMPONENTS) if may_split else 0
            self._fitted = Proposal(*_core.fit_mixture(*sample, most)).largest(_MOST_COMPONENTS)
        # A heavy draw that no climb explains is a sign of mass that q lacks.
        heavy = np.flatnonzero((batch.weights > max(0.01, 50 / len(groups))) & ~is_climbing)
        centres = batch.draws.free_forms[heavy[np.argsort(-batch.weights[heavy])[:2]]]
        self._scouts = _scouts_at(centres, batch.draws.free_forms, rank=4, reach=1)
        self.is_settled = not (heavy.size or is_climbing.any())

    def _search(self, candidates: Candidates, climbers: int) -> None:
        """Sends scouts to the peaks on which no component of the last round stands."""
        draws, heights = self._last.draws, self._last.heights
        best = [np.where(draws.labels == k, heights, -np.inf).argmax() for k in range(climbers)]
        tops = draws.free_forms[best or [heights.argmax()]]
        centres = candidates.new_peaks(tops, _MOST_SCOUTS)
        self._scouts = _scouts_at(centres, tops, rank=0, reach=0.3)
        self.is_settled = not len(centres)


def power_of_two(most: float) -> int:
    """The largest that is at most ``most``."""
    return 1 << int(most).bit_length() - 1


def _temper(log_weights: Floats) -> tuple[float, Floats]:
    """A power β that leaves about a fifth of the draws effective, and their weights wᵝ."""
    count = len(log_weights)
    ranks = [count - 1 - min(max(count // 5, 20), 2 * count // 3), count - 1 - max(count // 100, 2)]
    low, high = np.partition(log_weights, ranks)[ranks]
    power = 2 / max(high - low, 2)
    weights = np.exp(np.minimum(power * (log_weights - high), math.log(count) / 4))
    return power, weights / weights.sum()


def _scouts_at(centres: Floats, others: Floats, rank: int, reach: float) -> Proposal:
    """A round law at each centre, whose draws ``reach`` that share of the way to the one of
    ``others`` that has this ``rank`` in nearness."""
    scales = np.empty_like(centres)
    for centre, row in zip(centres, scales, strict=True):
        squares = np.partition(((others - centre) ** 2).mean(axis=1), rank)[rank]
        row[:] = reach * math.sqrt(squares) + 1e-12 * np.abs(centre) + 1e-100
    return Proposal.of_normals(centres, scales, [1 / len(centres) for _ in centres])
