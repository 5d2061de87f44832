"""Baum-Welch from several starts: all run for a while, and the best run on to the end."""

import contextlib
from dataclasses import dataclass, field

import numpy as np

from statrs_py._progress import Bar
from statrs_py._statrs import hmm as _core
from statrs_py._types import Floats, Integers
from statrs_py.hmm._arrays import Data, Model, normalised
from statrs_py.hmm._monitor import ConvergenceMonitor

# The first round gives each start about this much work, reckoned from sizes and not by the clock.
_FIRST_ROUND_NANOSECONDS = 1.5e7
_FINALISTS = 3

_ITERATIONS_PER_LEAP = 6
_ITERATIONS_TO_SETTLE = 4
_LONGEST_STRETCH = 256.0

# Leaps take no transition below this, since a tiny one slows the recursions down.
_SMALL_TRANSITION = 1e-12

# A run's flat arrays, its further log-likelihoods, and whether it is converged and degenerate.
Outcome = tuple[list[Floats], list[float], bool, bool]

_ZERO, _ONE = np.zeros(()), np.ones(())


@dataclass
class Rules:
    """What is learnt, and the priors: each is one number, or has its parameter's shape."""

    letters: str
    start: Floats
    transitions: Floats
    probabilities: Floats = field(default_factory=lambda: _ONE)
    mean: Floats = field(default_factory=lambda: _ZERO)
    mean_weight: Floats = field(default_factory=lambda: _ZERO)
    scatter: Floats = field(default_factory=lambda: _ZERO)
    scatter_weight: Floats = field(default_factory=lambda: _ZERO)
    floor: Floats = field(default_factory=lambda: _ZERO)
    tie: str = "nothing"

    def is_maximum_likelihood(self) -> bool:
        dirichlet = [prior - 1 for prior in (self.start, self.transitions, self.probabilities)]
        others = [self.mean, self.mean_weight, self.scatter, self.scatter_weight]
        return not any(prior.any() for prior in dirichlet + others)


@dataclass
class Run:
    model: Model
    history: list[float] = field(default_factory=list)
    converged: bool = False
    degenerate: bool = False

    def merit(self) -> tuple[bool, float]:
        """A spike on a row or two has a high likelihood and no meaning, so it ranks last."""
        return not self.degenerate, self.history[-1] if self.history else 0.0


@dataclass
class Search:
    data: Data
    labels: Integers | None
    rules: Rules
    n_iter: int
    tol: float

    def best(self, starts: list[Model], monitor: ConvergenceMonitor) -> Run:
        """The winning run, whose iterations are reported to ``monitor``."""
        with Bar() as bar:
            return self._best([Run(model) for model in starts], monitor, bar)

    def _best(self, runs: list[Run], monitor: ConvergenceMonitor, bar: Bar) -> Run:
        if len(runs) > 1:
            work = len(self.data.X) * _nanoseconds_per_row(runs[0].model)
            first_round = int(np.clip(_FIRST_ROUND_NANOSECONDS / work, 10, 200))
            self._advance(runs, first_round)
            runs = sorted(runs, key=Run.merit, reverse=True)
            self._advance(runs[:_FINALISTS], 3 * first_round)
        run = max(runs, key=Run.merit)
        is_custom, stretch = type(monitor) is not ConvergenceMonitor, 1.0
        # Leaps are judged by the likelihood, which under a prior is not the objective.
        leaps = len(runs) > 1 and not is_custom and self.rules.is_maximum_likelihood()
        while True:
            for log_likelihood in run.history[len(monitor.history) :]:
                monitor.report(log_likelihood)
            if is_custom:
                run.converged = bool(run.history) and monitor.converged
            if run.converged or len(run.history) >= self.n_iter:
                return run
            # A verbose fit prints its own progress, which a bar would cut into.
            if not monitor.verbose:
                bar.show(None)
            if leaps:
                stretch = self._advance_and_leap(run, stretch)
            else:
                stepwise = is_custom or monitor.verbose
                self._advance([run], len(run.history) + 1 if stepwise else self.n_iter)

    def _advance_and_leap(self, run: Run, stretch: float) -> float:
        """Runs a few iterations, then tries going ``stretch`` times as far again in one leap.

        Baum-Welch creeps along ridges in a nearly straight line. A leap is kept, as one iteration,
        if it has gained once it has settled. Returns the stretch to try next.
        """
        before = run.model
        self._advance([run], len(run.history) + _ITERATIONS_PER_LEAP)
        if run.converged or len(run.history) >= self.n_iter:
            return stretch
        trial = Run(_extrapolated(before, run.model, stretch, self.rules.letters))
        # A leap may land on a covariance that is not positive definite.
        with contextlib.suppress(ValueError):
            self._advance([trial], _ITERATIONS_TO_SETTLE)
        if len(trial.history) < 2 or not trial.merit() > run.merit():
            return max(stretch / 4, 0.5)
        run.model, run.degenerate = trial.model, trial.degenerate
        run.history.append(trial.history[-1])
        return min(2 * stretch, _LONGEST_STRETCH)

    def _advance(self, runs: list[Run], until: int) -> None:
        """Takes the unconverged runs, which are equally far along, to that iteration."""
        runs = [run for run in runs if not run.converged]
        iterations = min(until, self.n_iter) - len(runs[0].history) if runs else 0
        if iterations <= 0:
            return
        outcomes = self._iterate(runs, iterations)
        for run, (arrays, history, converged, degenerate) in zip(runs, outcomes, strict=True):
            kind, start, transitions, emission = run.model
            before = [start, transitions, *emission]
            after = [new.reshape(old.shape) for new, old in zip(arrays, before, strict=True)]
            run.model, run.degenerate = Model(kind, after[0], after[1], after[2:]), degenerate
            run.history += history
            run.converged = converged or (
                len(run.history) > 1 and abs(run.history[-1] - run.history[-2]) < self.tol
            )

    def _iterate(self, runs: list[Run], iterations: int) -> list[Outcome]:
        models = [run.model for run in runs]
        return _core.fit(models, self.data, self.labels, self.rules, iterations, self.tol)


def _nanoseconds_per_row(model: Model) -> float:
    """A rough cost of one iteration."""
    n = len(model.start)
    if model.kind == "categorical":
        return 3 * n + n * n / 7
    return 3 * n + n * n / 7 + 4 * model.emission[0].size + model.emission[-1].size / 2


def _extrapolated(before: Model, after: Model, stretch: float, letters: str) -> Model:
    """Only what is learnt moves. A positive number falls at most to a quarter, so it stays so."""

    def move(letter: str, old: Floats, new: Floats) -> Floats:
        if letter not in letters:
            return new
        moved = new + stretch * (new - old)
        if letter == "m" or (letter == "c" and after.kind == "full"):
            return moved
        moved = np.maximum(moved, new / 4)
        return normalised(moved) if letter in "stew" else moved

    own = {"poisson": "l", "diagonal": "wmc", "full": "wmc"}.get(after.kind, "e")
    start = move("s", before.start, after.start)
    transitions = move("t", before.transitions, after.transitions)
    transitions = np.maximum(transitions, np.minimum(after.transitions, _SMALL_TRANSITION))
    return Model(after.kind, start, transitions, [*map(move, own, before.emission, after.emission)])
