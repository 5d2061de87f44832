"""Scrambled Sobol points, from SciPy's direction numbers."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from statrs_py._statrs import montecarlo as _core
from statrs_py._types import Floats

# In one set. SciPy reaches no further direction numbers.
MOST_POINTS = 1 << 32


@lru_cache(maxsize=16)
def _directions(dimension: int, depth: int) -> Floats:
    """The first ``depth`` direction numbers. Number k is the unscrambled point 2^(k + 1) − 1."""
    from scipy.stats import qmc

    engine = qmc.Sobol(dimension, scramble=False, bits=max(depth, 30))
    rows = [engine.random(2)[1]]
    for k in range(1, depth):
        engine.fast_forward(2**k - 1)
        rows.append(engine.random(1)[0])
    return np.array(rows)


@dataclass
class SobolSet:
    """One randomly scrambled sequence, whose points are never 0 or 1."""

    dimension: int
    seed: list[int]
    size: int = 0

    def draw(self, count: int, final_size: int) -> Floats:
        """The next ``count`` points, on the way to ``final_size`` in all."""
        directions = _directions(self.dimension, max((final_size - 1).bit_length(), 1))
        points = _core.sobol_points(directions, self.seed, self.size, count)
        self.size += count
        return points
