"""Monte Carlo: each task tallies its own draws, and the tallies merge."""

import copy
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from statrs_py._inputs.parameters import check_flag
from statrs_py._progress import Bar
from statrs_py._stats.integrand import Control, Integrand, check_controls
from statrs_py._stats.joint import as_law
from statrs_py._stats.runs import IndependentRun, Problem, SobolRun
from statrs_py._stats.seeds import as_generator
from statrs_py._stats.stopping import finish
from statrs_py._stats.tally import Tally
from statrs_py._types import RandomSource
from statrs_py.distributed._cluster import compute, current_client, each, merged
from statrs_py.montecarlo import Estimate

# The number of tasks follows from the size alone, so a seed gives one answer on any cluster.
_DRAWS_PER_TASK = 1 << 24
_LEAST_TASKS, _MOST_TASKS = 64, 4096


def expectation(
    f: Any,
    distribution: Any,
    size: int | None = None,
    *,
    rng: RandomSource = None,
    tol: float | None = None,
    rtol: float | None = None,
    max_size: int = 10**9,
    antithetic: bool = False,
    controls: Control | Sequence[Control] = (),
    sobol: bool = False,
    vectorized: bool = True,
) -> Estimate:
    """The mean of ``f(X)``, with the draws of ``X`` spread over the workers.

    Parameters
    ----------
    f, distribution, size, rng, tol, rtol, max_size, antithetic, controls, sobol, vectorized
        As for `statrs_py.montecarlo.expectation`. The functions must be ones that can be pickled.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> from dask.distributed import Client
    >>> from statrs_py import distributed
    >>> from statrs_py.distributions import Normal
    >>> local = {"host": "tcp://127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    >>> with Client(processes=False, **local):
    ...     estimate = distributed.expectation(lambda x: x**2, Normal(0, 1), 10**6, rng=0)
    >>> round(estimate.mean, 1)
    1.0
    """
    current_client()
    integrand, known = Integrand(f, vectorized, "f"), check_controls(controls, vectorized)
    law, paired = as_law(distribution, "distribution"), check_flag("antithetic", antithetic)
    kind = _SpreadSobolRun if check_flag("sobol", sobol) else _SpreadRun
    run = kind(Problem(integrand, law, known, paired), as_generator(rng))
    return finish(run, 1.0, size, tol, rtol, max_size)


class _Share(NamedTuple):
    """What a run has found."""

    size: int
    output_shape: tuple[int, ...]
    tallies: list[Tally]

    @classmethod
    def of(cls, run: IndependentRun) -> "_Share":
        return cls(run.size, run.output_shape, run.tallies)

    def merged(self, other: "_Share") -> "_Share":
        if other.output_shape != self.output_shape:
            raise ValueError("f must return the same outputs for every point")
        tallies = [a.merged(b) for a, b in zip(self.tallies, other.tallies, strict=True)]
        return _Share(self.size + other.size, self.output_shape, tallies)

    def add_to(self, run: IndependentRun) -> None:
        """This side goes first: a Sobol share has no replicates, and so drops the outdated ones."""
        run.size, run.output_shape, run.tallies = self.merged(self.of(run)) if run.size else self


class _SpreadRun(IndependentRun):
    def extend_to(self, size: int, bar: Bar, goal: float) -> None:
        bar.show(self.size / goal if self.size else None)
        per_draw = self.problem.values_per_draw
        count = math.ceil((size - self.size) / per_draw)
        n_tasks = min(count, max(count // _DRAWS_PER_TASK, _LEAST_TASKS), _MOST_TASKS)
        sizes = [per_draw * ((count + task) // n_tasks) for task in range(n_tasks)]
        seeds = self.rng.integers(2**63, size=(n_tasks, 4))
        draw = partial(_draw, self.problem)
        (share,) = compute(merged(_Share.merged, each(draw, sizes, seeds)))
        share.add_to(self)


def _draw(problem: Problem, size: int, seed: Any) -> _Share:
    run = IndependentRun(problem, np.random.default_rng(seed))
    with Bar() as bar:
        run.extend_to(size, bar, size)
    return _Share.of(run)


class _SpreadSobolRun(SobolRun):
    """A task for each set, on the same points as on one machine."""

    def extend_sets(self, per_set: int, bar: Bar, goal: float) -> None:
        bar.show(self.size / goal if self.size else None)
        blank = copy.copy(self)
        blank.size = 0
        (results,) = compute(each(partial(_extend_set, blank, per_set), range(len(self.sets))))
        self.sets, self.means, shares = map(list, zip(*results, strict=True))
        for share in shares:
            share.add_to(self)


def _extend_set(blank: SobolRun, per_set: int, index: int) -> tuple[Any, Any, _Share]:
    run = copy.copy(blank)
    run.sets, run.means = copy.deepcopy(([blank.sets[index]], [blank.means[index]]))
    run.tallies = []
    with Bar() as bar:
        SobolRun.extend_sets(run, per_set, bar, per_set)
    return run.sets[0], run.means[0], _Share.of(run)
