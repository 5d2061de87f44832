"""The ways to place points: independently, in antithetic pairs, or as scrambled Sobol sets."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from statrs_py._progress import Bar
from statrs_py._stats.estimate import Estimate
from statrs_py._stats.law import Law
from statrs_py._stats.tally import Tally
from statrs_py._types import Array, Floats
from statrs_py.montecarlo._sobol import SobolSet

Function = Callable[[Array], Floats]

# Numbers per batch of points: enough to spread a call's cost, few enough to stay in cache.
_BATCH_NUMBERS = 1 << 16
_LEAST_BATCH = 1 << 8


class IndependentRun:
    """Independent draws, each with its mirror image if ``antithetic``."""

    def __init__(
        self,
        f: Function,
        law: Law,
        controls: Sequence[tuple[Function, float]],
        antithetic: bool,
        rng: np.random.Generator,
    ) -> None:
        self.f, self.law, self.controls, self.antithetic, self.rng = (
            f,
            law,
            controls,
            antithetic,
            rng,
        )
        self.size = 0
        self.tallies: list[Tally] = []
        self.output_shape: tuple[int, ...] = ()

    def extend_to(self, size: int, bar: Bar, goal: float) -> None:
        """Draws until there are at least ``size`` values, showing the way to ``goal`` of them."""
        for count in self._batches(math.ceil((size - self.size) / (1 + self.antithetic))):
            bar.show(self.size / goal)
            if not self.antithetic:
                self._evaluate(self.law.draw(count, self.rng))
                continue
            pair_means = _means(*map(self._evaluate, self.law.draw_pairs(count, self.rng)))
            for tally, columns in zip(self.tallies, pair_means, strict=True):
                tally.add_replicates(columns)

    def next_size(self, wanted: int, most: int) -> int:
        """The size to extend to, given a cap; no more than now if the cap is reached."""
        return min(wanted, most)

    def estimate(self, unit: float) -> Estimate:
        return Estimate._stack([tally.estimate(unit) for tally in self.tallies], self.output_shape)

    def _batches(self, count: int) -> Iterator[int]:
        """Sizes that add up to ``count``; powers of two if that is one."""
        most = max(_BATCH_NUMBERS >> (self.law.dimension - 1).bit_length(), _LEAST_BATCH)
        return (min(most, count - start) for start in range(0, count, most))

    def _evaluate(self, points: Array) -> list[list[Floats]]:
        """Tallies the values at ``points``. Returns each output's column, with the controls'."""
        controls = [control(points) for control, _ in self.controls]
        if controls and any(control.ndim > 1 for control in controls):
            raise ValueError("each control must return one number per point")
        values = self.f(points)
        if not self.tallies:
            self.output_shape = values.shape[1:]
            means = [mean for _, mean in self.controls]
            self.tallies += [Tally(means) for _ in range(math.prod(self.output_shape))]
        if values.shape[1:] != self.output_shape or not self.tallies:
            raise ValueError(f"f must return the same outputs for every point, got {values.shape}")
        outputs = [[output, *controls] for output in values.reshape(len(points), -1).T]
        for tally, columns in zip(self.tallies, outputs, strict=True):
            tally.add_values(columns)
        self.size += len(points)
        return outputs


def _means(outputs: list[list[Floats]], mirrored: list[list[Floats]]) -> list[list[Floats]]:
    """The mean of each value and its mirror image's."""
    return [
        [(a + b) * 0.5 for a, b in zip(*pair, strict=True)]
        for pair in zip(outputs, mirrored, strict=True)
    ]


class SobolRun(IndependentRun):
    """Independently scrambled Sobol sets of 2^m points, whose means give the error."""

    SETS = 16

    def __init__(
        self,
        f: Function,
        law: Law,
        controls: Sequence[tuple[Function, float]],
        antithetic: bool,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(f, law, controls, antithetic, rng)
        seeds = rng.integers(2**63, size=(self.SETS + len(controls), 4)).tolist()
        self._sets = [SobolSet(law.dimension, seed) for seed in seeds]
        # By set, output and column.
        self._means: list[Floats | float] = [0.0] * len(self._sets)

    def extend_to(self, size: int, bar: Bar, goal: float) -> None:
        least = math.ceil(size / (len(self._sets) * (1 + self.antithetic)))
        self._extend_sets(1 << (least - 1).bit_length(), bar, goal)
        for tally, columns in zip(self.tallies, np.stack(self._means, axis=-1), strict=True):
            tally.add_replicates(list(columns), replace=True)

    def _extend_sets(self, per_set: int, bar: Bar, goal: float) -> None:
        for index, points in enumerate(self._sets):
            for count in self._batches(per_set - points.size):
                bar.show(self.size / goal)
                uniforms = points.draw(count, per_set)
                outputs = self._evaluate(self.law.from_uniforms(uniforms))
                if self.antithetic:
                    outputs = _means(outputs, self._evaluate(self.law.from_uniforms(1 - uniforms)))
                means = (
                    np.array([[column.sum() for column in output] for output in outputs]) / count
                )
                self._means[index] += (means - self._means[index]) * (count / points.size)

    def next_size(self, wanted: int, most: int) -> int:
        return 2 * self.size if 2 * self.size <= most else self.size
