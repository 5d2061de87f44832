"""Baum-Welch from several starts: all run for a while, and the best run on to the end."""

from dataclasses import dataclass, field

import numpy as np

from statrs_py._progress import Bar
from statrs_py._statrs import hmm as _core
from statrs_py._types import Floats, Integers
from statrs_py.hmm._arrays import Data, Model
from statrs_py.hmm._monitor import ConvergenceMonitor

# The first round gives each start about this much work, reckoned from sizes and not by the clock.
_FIRST_ROUND_NANOSECONDS = 4e6
_FIRST_ROUND_ITERATIONS = (10, 24)
_FINALISTS = 3

# Log-likelihoods this close, in all or for each row, are a tie: the larger of the two.
_TIE, _TIE_PER_ROW = 1e-4, 1e-7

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
class Search:
    starts: list[Model]
    data: Data
    labels: Integers | None
    rules: Rules
    n_iter: int
    tol: float

    def best(self, monitor: ConvergenceMonitor) -> tuple[Model, bool]:
        """The winner, and whether it converged. Its iterations are reported to ``monitor``."""
        is_custom = type(monitor) is not ConvergenceMonitor
        # One start follows the textbook. Under a prior, the likelihood cannot judge a leap.
        leaps = len(self.starts) > 1 and not is_custom and self.rules.is_maximum_likelihood()
        with Bar() as bar:
            run = self._winner([_core.Run(start, leaps) for start in self.starts])
            while True:
                for log_likelihood in run.history(len(monitor.history)):
                    monitor.report(log_likelihood)
                if is_custom:
                    run.converged = run.iterations > 0 and monitor.converged
                if run.converged or run.iterations >= self.n_iter:
                    return self._shaped(run.arrays()), run.converged
                # A verbose fit prints its own progress, which a bar would cut into.
                if not monitor.verbose:
                    bar.show(None)
                stepwise = is_custom or monitor.verbose
                self._advance([run], run.iterations + 1 if stepwise else self.n_iter)

    def _winner(self, runs: list[_core.Run]) -> _core.Run:
        if len(runs) == 1:
            return runs[0]
        work = len(self.data.X) * _nanoseconds_per_row(self.starts[0])
        first_round = int(np.clip(_FIRST_ROUND_NANOSECONDS / work, *_FIRST_ROUND_ITERATIONS))
        self._advance(runs, min(first_round, self.n_iter))
        others = runs.copy()
        finalists = [self._take_best(others) for _ in runs[:_FINALISTS]]
        self._advance(finalists, min(3 * first_round, self.n_iter))
        return self._take_best(runs)

    def _take_best(self, runs: list[_core.Run]) -> _core.Run:
        """Ties go to the earliest. Many starts reach one optimum, each with its states in its own
        order, and rounding must not choose among them.
        """
        merits = [_merit(run) for run in runs]
        is_sound, best = max(merits)
        good_enough = is_sound, best - max(_TIE, _TIE_PER_ROW * len(self.data.X))
        return runs.pop([merit >= good_enough for merit in merits].index(True))

    def _advance(self, runs: list[_core.Run], until: int) -> None:
        """Takes the unconverged runs to that iteration."""
        _core.fit(runs, self.data, self.labels, self.rules, until, self.tol)

    def _shaped(self, arrays: list[Floats]) -> Model:
        kind, start, transitions, emission = self.starts[0]
        shapes = [array.shape for array in (start, transitions, *emission)]
        start, transitions, *emission = map(np.ndarray.reshape, arrays, shapes)
        return Model(kind, start, transitions, emission)


def _merit(run: _core.Run) -> tuple[bool, float]:
    """A spike on a row or two has a high likelihood and no meaning, so it ranks last."""
    return not run.degenerate, run.history(run.iterations - 1)[0]


def _nanoseconds_per_row(model: Model) -> float:
    """A rough cost of one iteration."""
    n = len(model.start)
    if model.kind == "categorical":
        return 2 * n + n * n / 8
    return 2 * n + n * n / 8 + 2 * model.emission[0].size + model.emission[-1].size / 3
