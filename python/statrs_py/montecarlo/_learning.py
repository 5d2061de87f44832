"""Fitting a proposal q to g = |f| b, in rounds of draws.

Each round weighs its draws by w = g / q, and fits the next q to the tempered weights, so that its
components climb the peaks of g. A round also draws from *explorers*, wide laws of many scales, and
from *scouts*, narrow laws at points that q does not explain, which start further climbs.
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
from statrs_py.montecarlo._tempering import temper_groups
from statrs_py.montecarlo._valleys import Candidates

_MOST_COMPONENTS = 32
_MOST_SCOUTS = 12
_MOST_ROUNDS = 60

# A round adds at most so many components by splitting, up to so many in all, and doubles its draws
# for so many.
_MOST_SPLITS = 4
_MOST_AFTER_SPLITS = 16
_COMPONENTS_PER_DOUBLING = 6

# Shares of the draws, beside 1 for the fitted components: in a round, and in the estimate.
_EXPLORERS_SHARE = 1 / 32
_UNFINISHED_SCOUTS_SHARE = 1 / 8
_ORDINARY_SHARE = 1 / 64

# Efficiencies, from which: no peak stands out in the first round; q is of use; one long round is
# all that q still needs; and splitting is not worth trying.
_FLAT = 0.3
_USEFUL = 0.4
_GOOD = 0.5
_EXCELLENT = 0.8

# A round must raise the efficiency by this factor to count as progress.
_LEAST_PROGRESS = 1.25

# Once q is of use, a climb that still finds no mass is given up after so many rounds.
_PATIENCE = 6

# A climb that is this inefficient after so many rounds may straddle several peaks, so the search
# does not wait for it.
_STUCK = 0.05
_STUCK_ROUNDS = 6

# A draw is heavy if it has this share of the weight, and so many times the mean. The heaviest get
# scouts, which reach their neighbour of this rank.
_HEAVY_SHARE = 0.01
_HEAVY_MULTIPLE = 50
_MOST_HEAVY_SCOUTS = 2
_NEIGHBOUR_RANK = 4

# A scout on a new peak reaches this share of the way to the nearest known one.
_NEW_PEAK_REACH = 0.3

_NOTHING = Proposal([], [])


class _Sizes(NamedTuple):
    """Numbers of calls. Those of rounds are powers of two, for the Sobol sets."""

    first: int
    """The round that explores."""
    usual: int
    last: int
    """The round that refines q."""
    search: int
    """The search for further peaks."""


def _round_sizes(size: int, d: int) -> _Sizes:
    """For an estimate from ``size`` values. Together they take about a quarter of it."""
    enough_to_fit, plenty_to_fit = max(512, 64 * d), max(2048, 256 * d)
    usual = power_of_two(min(max(size / 64, enough_to_fit), plenty_to_fit, size / 8))
    fits_in_memory = min(1 << 15, (1 << 22) / d)
    first = max(power_of_two(min(size / 12, fits_in_memory)), usual)
    last = max(power_of_two(min(size / 16, fits_in_memory)), usual)
    return _Sizes(first, usual, last, search=min(size // 10, 4 * first))


class _Round(NamedTuple):
    draws: Draws
    log_weights: Floats
    weights: Floats
    """They sum to 1, or are all 0."""
    log_units: Floats
    """What each output of f was divided by: the sum of its weights."""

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
        """Whether every climb has ended, and the search for further peaks too."""

    @property
    def has_found_mass(self) -> bool:
        return bool(self._fitted.components or self._scouts.components)

    def proposal(self) -> Proposal:
        """What has been learnt, with a little of an ordinary law to bound the weights."""
        ordinary = Proposal(self._explorers.components[:1], [1.0])
        return Proposal.blend(
            (self._fitted, 1), (self._scouts, _UNFINISHED_SCOUTS_SHARE), (ordinary, _ORDINARY_SHARE)
        )

    def learn(self, size: int, most_calls: int, bar: Bar) -> None:
        """Runs rounds that suit an estimate from ``size`` values, until q stops improving."""
        sizes = _round_sizes(size, self._space.dimension)
        self.is_settled, self._scouts, known = False, _NOTHING, len(self._fitted.shares)
        if not self._explore(sizes.first, most_calls, bar):
            return
        candidates = self._candidates(known, sizes.search)
        previous, is_final, good_rounds = 0.0, False, 0
        # The components at the last search. It is repeated for as long as it leads to more.
        searched_with = 0 if candidates else _MOST_COMPONENTS
        for number in range(1, _MOST_ROUNDS + 1):
            growth = power_of_two(1 + len(self._fitted.shares) / _COMPONENTS_PER_DOUBLING)
            is_long = is_final and self.calls + sizes.last <= most_calls
            count = sizes.last if is_long else min(sizes.usual * growth, sizes.last)
            if self.calls + count > most_calls:
                return
            bar.show(None)
            parts = (self._fitted, 1), (self._scouts, 1), (self._explorers, _EXPLORERS_SHARE)
            self._last = self._draw(Proposal.blend(*parts), count)
            efficiency = self._last.efficiency
            good_rounds += efficiency > _USEFUL
            climbers = len(self._fitted.shares) + len(self._scouts.shares)
            self._refit(may_split=efficiency < _EXCELLENT, is_patient=good_rounds <= _PATIENCE)
            is_stuck = number == _STUCK_ROUNDS and efficiency < _STUCK and not searched_with
            known = len(self._fitted.shares)
            if is_stuck or (self.is_settled and known > searched_with):
                if self.calls + candidates.calls_to_search > most_calls:
                    self.is_settled = False
                    return
                if self._search(candidates, climbers):
                    self.is_settled, searched_with = False, min(known, _MOST_COMPONENTS - 1)
                elif not is_stuck:
                    searched_with = _MOST_COMPONENTS
                good_rounds = 0
            if is_final and self.is_settled:
                return
            has_stalled = efficiency < _LEAST_PROGRESS * previous
            is_final = self.is_settled and (efficiency > _GOOD or has_stalled)
            previous = efficiency

    def plain_efficiency(self) -> float:
        """The effective share that draws from the base density would have."""
        draws, weights = self._last.draws, self._last.weights
        if not self._space.is_probability:
            return 0.0
        hits = np.flatnonzero(weights)
        ratios = np.exp(np.minimum(draws.log_densities[hits] - draws.log_bases[hits], 300))
        return 1 / (len(weights) * float(weights[hits] ** 2 @ ratios) or math.inf)

    def mean_magnitudes(self) -> Floats:
        """A rough mean of |f|, for each output."""
        return np.exp(np.minimum(self._last.log_units.ravel(), 700)) / len(self._last.weights)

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

    def _candidates(self, known: int, calls: int) -> Candidates:
        """The explorers' draws in the round just made, which began with ``known`` components."""
        first = self._last
        heights = np.where(first.draws.labels >= known, first.heights, -np.inf)
        is_flat = first.efficiency > _FLAT and not known
        height = partial(self._heights, first.log_units)
        return Candidates(height, first.draws.free_forms, heights, 0 if is_flat else calls)

    def _draw(self, proposal: Proposal, count: int) -> _Round:
        seed = self._rng.integers(2**63, size=4).tolist()
        uniforms = SobolSet(self._space.dimension, seed).draw(count, count)
        draws, values = self._space.evaluate(self._f, proposal, uniforms, with_free_forms=True)
        logs = self._logs(draws.free_forms, draws.log_bases, values) - draws.log_densities
        # Each output counts alike, whatever its units.
        log_units = np.nan_to_num(logs.max(axis=1, keepdims=True), neginf=0)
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
        weights, groups, is_climbing = temper_groups(
            batch.log_weights, batch.weights, batch.draws.labels, climbers, is_patient
        )
        if (hits := np.flatnonzero(weights)).size:
            sample = batch.draws.free_forms[hits], weights[hits] / weights.max(), groups[hits]
            most = (
                min(len(self._fitted.shares) + _MOST_SPLITS, _MOST_AFTER_SPLITS) if may_split else 0
            )
            self._fitted = Proposal(*_core.fit_proposal(*sample, most)).largest(_MOST_COMPONENTS)
        # A heavy draw that no climb explains is a sign of mass that q lacks.
        least = max(_HEAVY_SHARE, _HEAVY_MULTIPLE / len(groups))
        heavy = np.flatnonzero((batch.weights > least) & ~is_climbing)
        centres = batch.draws.free_forms[
            heavy[np.argsort(-batch.weights[heavy])[:_MOST_HEAVY_SCOUTS]]
        ]
        self._scouts = _scouts_at(centres, batch.draws.free_forms, rank=_NEIGHBOUR_RANK, reach=1)
        self.is_settled = not (heavy.size or is_climbing.any())

    def _search(self, candidates: Candidates, climbers: int) -> bool:
        """Sends scouts to any peaks on which no component of the last round stands."""
        draws, heights = self._last.draws, self._last.heights
        best = [np.where(draws.labels == k, heights, -np.inf).argmax() for k in range(climbers)]
        tops = draws.free_forms[best or [heights.argmax()]]
        centres = candidates.new_peaks(tops, _MOST_SCOUTS)
        if len(centres):
            self._scouts = _scouts_at(centres, tops, rank=0, reach=_NEW_PEAK_REACH)
        return len(centres) > 0


def power_of_two(most: float) -> int:
    """The largest that is at most ``most``."""
    return 1 << int(most).bit_length() - 1


def _scouts_at(centres: Floats, others: Floats, rank: int, reach: float) -> Proposal:
    """A round law at each centre, whose draws ``reach`` that share of the way to the one of
    ``others`` that has this ``rank`` in nearness."""
    scales = np.empty_like(centres)
    for centre, row in zip(centres, scales, strict=True):
        squares = np.partition(((others - centre) ** 2).mean(axis=1), rank)[rank]
        row[:] = reach * math.sqrt(squares) + 1e-12 * np.abs(centre) + 1e-100
    return Proposal.of_normals(centres, scales, [1 / len(centres) for _ in centres])
