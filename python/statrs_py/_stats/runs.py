"""The ways to place points: independently, in antithetic pairs, or as scrambled Sobol sets."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from statrs_py._progress import Bar
from statrs_py._stats.estimate import Estimate
from statrs_py._stats.joint import JointLaw
from statrs_py._stats.law import Law
from statrs_py._stats.sobol import MOST_POINTS, SobolSet
from statrs_py._stats.tally import Tally
from statrs_py._types import Array, Floats

Function = Callable[[Array], Array]

# Numbers per batch of points: enough to spread a call's cost, few enough to stay in cache.
_BATCH_NUMBERS = 1 << 16
_LEAST_BATCH = 1 << 8

_REMEDY = "Pass adaptive=True, which learns where the large values are and draws there more often"


class Problem(NamedTuple):
    """The mean of ``f`` under ``law``."""

    f: Function
    law: Law | JointLaw
    controls: Sequence[tuple[Function, float]]
    """Functions with their known means."""
    antithetic: bool
    """Whether each point is paired with its mirror image."""

    @property
    def values_per_draw(self) -> int:
        return 1 + self.antithetic


class Run(Protocol):
    """What it takes to be run to a size or a tolerance. `IndependentRun` explains each."""

    size_name: str
    LEAST_DRAWS: int
    MOST_DRAWS: int

    @property
    def size(self) -> int: ...
    @property
    def tallies(self) -> list[Tally]: ...
    def extend_to(self, size: int, bar: Bar, goal: float) -> None: ...
    def next_size(self, wanted: int, most: int) -> int: ...
    def estimate(self, unit: float) -> Estimate: ...
    def doubts(self) -> list[str]: ...


class IndependentRun:
    """Independent draws."""

    size_name = "size"
    """What a message calls the size."""
    LEAST_DRAWS = 1
    MOST_DRAWS = 10**14

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng = problem, rng
        self.size = 0
        self.tallies: list[Tally] = []
        self.output_shape: tuple[int, ...] = ()
        self._batch = max(_BATCH_NUMBERS >> (problem.law.dimension - 1).bit_length(), _LEAST_BATCH)

    def extend_to(self, size: int, bar: Bar, goal: float) -> None:
        """Draws until there are at least ``size`` values, showing the way to ``goal`` of them."""
        law = self.problem.law
        for count in self._batches(math.ceil((size - self.size) / self.problem.values_per_draw)):
            bar.show(self.size / goal)
            if not self.problem.antithetic:
                self._evaluate(law.draw(count, self.rng))
                continue
            pair_means = _pair_means(*map(self._evaluate, law.draw_pairs(count, self.rng)))
            for tally, columns in zip(self.tallies, pair_means, strict=True):
                tally.add_replicates(columns)

    def next_size(self, wanted: int, most: int) -> int:
        """The size to extend to, given a cap; no more than now if the cap is reached."""
        return min(wanted, most)

    def estimate(self, unit: float) -> Estimate:
        return Estimate._stack([tally.estimate(unit) for tally in self.tallies], self.output_shape)

    def doubts(self) -> list[str]:
        """Reasons not to trust the estimate."""
        return [doubt for tally in self.tallies for doubt in tally.doubts(_REMEDY)]

    def _batches(self, count: int) -> Iterator[int]:
        """Sizes that add up to ``count``; powers of two if that is one."""
        return (min(self._batch, count - start) for start in range(0, count, self._batch))

    def _evaluate(self, points: Array) -> list[list[Floats]]:
        """Tallies the values at ``points``. Returns each output's column, with the controls'."""
        controls = [np.asarray(g(points), np.float64) for g, _ in self.problem.controls]
        if controls and any(control.ndim > 1 for control in controls):
            raise ValueError("each control must return one number per point")
        values = self.problem.f(points)
        if not self.tallies:
            self.output_shape, is_event = values.shape[1:], values.dtype.kind == "b"
            means = [mean for _, mean in self.problem.controls]
            self.tallies += [Tally(means, is_event) for _ in range(math.prod(self.output_shape))]
        if values.shape[1:] != self.output_shape or not self.tallies:
            raise ValueError(f"f must return the same outputs for every point, got {values.shape}")
        table = np.asarray(values, np.float64).reshape(len(points), -1)
        outputs = [[output, *controls] for output in table.T]
        for tally, columns in zip(self.tallies, outputs, strict=True):
            tally.add_values(columns)
        self.size += len(points)
        return outputs


def _pair_means(outputs: list[list[Floats]], mirrored: list[list[Floats]]) -> list[list[Floats]]:
    """The mean of each value and its mirror image's."""
    return [
        [(a + b) * 0.5 for a, b in zip(*pair, strict=True)]
        for pair in zip(outputs, mirrored, strict=True)
    ]


class SobolRun(IndependentRun):
    """Independently scrambled Sobol sets of 2^m points, whose means give the error."""

    size_name = "size, with sobol=True,"
    SETS = 16
    MOST_DRAWS = SETS * MOST_POINTS

    def __init__(self, problem: Problem, rng: np.random.Generator, sets: int = SETS) -> None:
        super().__init__(problem, rng)
        seeds = rng.integers(2**63, size=(sets + len(problem.controls), 4)).tolist()
        self.sets = [SobolSet(problem.law.dimension, seed) for seed in seeds]
        # By set, output and column.
        self.means: list[Floats | float] = [0.0] * len(self.sets)

    def extend_to(self, size: int, bar: Bar, goal: float) -> None:
        least = math.ceil(size / (len(self.sets) * self.problem.values_per_draw))
        self.extend_sets(1 << (least - 1).bit_length(), bar, goal)
        for tally, columns in zip(self.tallies, np.stack(self.means, axis=-1), strict=True):
            tally.add_replicates(list(columns), replace=True)

    def extend_sets(self, per_set: int, bar: Bar, goal: float) -> None:
        missing = per_set - self.sets[0].size
        # Short sets share a batch.
        together = max(self._batch // missing, 1)
        for first in range(0, len(self.sets), together):
            group = self.sets[first : first + together]
            for count in self._batches(missing):
                bar.show(self.size / goal)
                parts = [points.draw(count, per_set) for points in group]
                outputs = self._evaluate_at(np.concatenate(parts) if len(parts) > 1 else parts[0])
                sums = [[c.reshape(-1, count).sum(axis=1) for c in columns] for columns in outputs]
                for index, means in enumerate(np.transpose(sums, (2, 0, 1)) / count, first):
                    self.means[index] += (means - self.means[index]) * (count / group[0].size)

    def next_size(self, wanted: int, most: int) -> int:
        return 2 * self.size if 2 * self.size <= most else self.size

    def _evaluate_at(self, uniforms: Floats) -> list[list[Floats]]:
        law = self.problem.law
        outputs = self._evaluate(law.from_uniforms(uniforms))
        if self.problem.antithetic:
            outputs = _pair_means(outputs, self._evaluate(law.from_uniforms(1 - uniforms)))
        for tally, columns in zip(self.tallies, outputs, strict=True):
            tally.add_extremes(columns)
        return outputs
