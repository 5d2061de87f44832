"""The box of an integral, as a uniform law."""

import math

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._inputs.arrays import as_floats
from statrs_py._stats.law import Law
from statrs_py._stats.runs import Function
from statrs_py._types import Array, Floats
from statrs_py.distributions import Uniform


class Region:
    """A box. An infinite side is mapped from (0, 1), by x = a + t / (1 − t) from a finite end a,
    and otherwise by x = 1 / (1 − t) − 1 / t."""

    def __init__(self, bounds: ArrayLike) -> None:
        ends = as_floats("bounds", bounds)
        if ends.ndim not in (1, 2) or ends.shape[-1] != 2 or ends.size == 0:
            raise ValueError(f"bounds must be (low, high) or a list of such pairs, got {bounds!r}")
        self.sides: list[list[float]] = ends.reshape(-1, 2).tolist()
        if not all(low < high for low, high in self.sides):
            raise ValueError(f"each low in bounds must be below its high, got {bounds!r}")
        box = [side if all(map(math.isfinite, side)) else [0.0, 1.0] for side in self.sides]
        self.is_bounded = box == self.sides
        self.volume = math.prod(high - low for low, high in box)
        if not 0 < self.volume < math.inf:
            raise ValueError(f"the volume of bounds is {self.volume} in float64; rescale them")
        is_cube = box.count(box[0]) == len(box)
        self.law = Law(Uniform(*box[0]) if is_cube else Uniform(*np.transpose(box)), "bounds")
        self.law.shape = ends.shape[:-1]

    def pull_back(self, f: Function) -> Function:
        """The function whose mean under ``law``, times ``volume``, is the integral of ``f``."""
        if self.is_bounded:
            return f

        def with_jacobian(points: Array) -> Floats:
            x, jacobian = points.reshape(len(points), -1).copy(), np.ones(len(points))
            for t, (low, high) in zip(x.T, self.sides, strict=True):
                if math.isinf(low) and math.isinf(high):
                    jacobian *= (1 - t) ** -2 + t**-2
                    t[:] = 1 / (1 - t) - 1 / t
                elif math.isinf(low) or math.isinf(high):
                    jacobian *= (1 - t) ** -2
                    t[:] = low + t / (1 - t) if math.isinf(high) else high - t / (1 - t)
            return (f(x.reshape(points.shape)).T * jacobian).T

        return with_jacobian
