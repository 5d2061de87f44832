"""Baum-Welch from several starts: all run for a while, and the best run on to the end."""

from dataclasses import dataclass, field

import numpy as np

from statrs_py._statrs import hmm as _core
from statrs_py._types import Floats, Integers
from statrs_py.hmm._arrays import Data, Model
from statrs_py.hmm._monitor import ConvergenceMonitor

# The first round gives each start about this much work, reckoned from sizes and not by the clock.
_FIRST_ROUND_NANOSECONDS = 1.5e7
_FINALISTS = 3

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
        runs = [Run(model) for model in starts]
        if len(runs) > 1:
            work = len(self.data.X) * _nanoseconds_per_row(starts[0])
            first_round = int(np.clip(_FIRST_ROUND_NANOSECONDS / work, 10, 200))
            self._advance(runs, first_round)
            runs = sorted(runs, key=Run.merit, reverse=True)
            self._advance(runs[:_FINALISTS], 3 * first_round)
        run = max(runs, key=Run.merit)
        is_custom = type(monitor) is not ConvergenceMonitor
        if not (monitor.verbose or is_custom):
            self._advance([run], self.n_iter)
        for log_likelihood in run.history:
            monitor.report(log_likelihood)
        while len(run.history) < self.n_iter:
            if is_custom:
                run.converged = bool(run.history) and monitor.converged
            if run.converged:
                break
            self._advance([run], len(run.history) + 1)
            monitor.report(run.history[-1])
        return run

    def _advance(self, runs: list[Run], until: int) -> None:
        """Takes the unconverged runs, which are equally far along, to that iteration."""
        runs = [run for run in runs if not run.converged]
        iterations = min(until, self.n_iter) - len(runs[0].history) if runs else 0
        if iterations <= 0:
            return
        models = [run.model for run in runs]
        outcomes = _core.fit(models, self.data, self.labels, self.rules, iterations, self.tol)
        for run, (arrays, history, converged, degenerate) in zip(runs, outcomes, strict=True):
            kind, start, transitions, emission = run.model
            before = [start, transitions, *emission]
            after = [new.reshape(old.shape) for new, old in zip(arrays, before, strict=True)]
            run.model, run.degenerate = Model(kind, after[0], after[1], after[2:]), degenerate
            run.history += history
            run.converged = converged or (
                len(run.history) > 1 and abs(run.history[-1] - run.history[-2]) < self.tol
            )


def _nanoseconds_per_row(model: Model) -> float:
    """A rough cost of one iteration."""
    n = len(model.start)
    if model.kind == "categorical":
        return 3 * n + n * n / 7
    return 3 * n + n * n / 7 + 4 * model.emission[0].size + model.emission[-1].size / 2
