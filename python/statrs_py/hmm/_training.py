"""A fit as the core takes it, and the reports of its iterations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from statrs_py._inputs.sequences import Sequences
from statrs_py._progress import Bar
from statrs_py._statrs import hmm as _core
from statrs_py._types import Floats, Integers
from statrs_py.hmm._arrays import Model
from statrs_py.hmm._monitor import ConvergenceMonitor

SumStatistics: TypeAlias = Callable[[list[Any]], Sequence[Floats]]
"""From models to each one's expected counts, summed over the partitions of the data."""

# The iterations that choose among the starts before a monitor of the user's own takes over.
_UNMONITORED_ITERATIONS = 30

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
    spike_below: float = 1.0
    """A Gaussian whose rows vary by less than this share of the floor sits on equal values."""
    resolution: Floats = field(default_factory=lambda: _ZERO)
    """So does one with less variance than this in a column."""
    tie: str = "nothing"


@dataclass
class Training:
    """Either ``data`` or ``sum_statistics`` is given."""

    data: Sequences | None
    labels: Integers | None
    sum_statistics: SumStatistics | None
    rules: Rules
    rows: int
    n_iter: int
    tol: float

    def best_run(
        self,
        starts: list[Model],
        may_rearrange: bool,
        rng: np.random.Generator | None,
        monitor: ConvergenceMonitor,
    ) -> tuple[_core.Run, bool]:
        """The best run, and whether it converged. Its iterations are reported to ``monitor``."""
        is_custom = type(monitor) is not ConvergenceMonitor
        training = replace(self, tol=0.0) if is_custom else self
        with Bar() as bar:
            if len(starts) == 1:
                run = _core.Run(starts[0])
            else:
                n_iter = min(self.n_iter, _UNMONITORED_ITERATIONS) if is_custom else self.n_iter
                run = _core.search(training, starts, n_iter, may_rearrange, rng)
            while True:
                for log_likelihood in run.history(len(monitor.history)):
                    monitor.report(log_likelihood)
                if is_custom:
                    converged = run.iterations > 0 and monitor.converged
                else:
                    converged = run.has_converged(self.tol)
                if converged or run.iterations >= self.n_iter:
                    return run, converged
                # A verbose fit prints its own progress, which a bar would cut into.
                if not monitor.verbose:
                    bar.show(None)
                stepwise = is_custom or monitor.verbose
                run.advance(training, run.iterations + 1 if stepwise else self.n_iter)
