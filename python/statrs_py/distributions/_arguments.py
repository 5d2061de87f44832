"""Checks of parameters and points, and how a parameter is laid over an output."""

import math
import sys
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from statrs_py._inputs.arrays import Shape, as_floats, as_numbers
from statrs_py._statrs import distributions as _core
from statrs_py._types import Array, Floats

# A number or an array, which the same formula serves.
Values: TypeAlias = Any

LARGEST = sys.float_info.max
SMALLEST = math.ulp(0.0)

# The core cycles through a shorter array more slowly than through copies of it.
_SHORT_CYCLE = 256


def first_failure(holds: Values, *values: Values) -> str:
    """The values, and their index if they have one, at the first place where ``holds`` is false."""
    holds, *arrays = np.broadcast_arrays(holds, *values)
    index = tuple(int(i) for i in np.unravel_index(np.argmin(holds), holds.shape))
    shown = " and ".join(str(array[index]) for array in arrays)
    return f"{shown} at index {index[0] if len(index) == 1 else index}" if index else shown


def require(holds: Values, requirement: str, *values: Values) -> None:
    """Raises an error that shows the ``values`` unless ``holds`` is true throughout."""
    if holds is not True and not np.asarray(holds).all():
        raise ValueError(f"{requirement}, got {first_failure(holds, *values)}")


@dataclass(frozen=True, slots=True)
class Domain:
    """A parameter's name and the closed range of its values."""

    name: str
    least: float
    most: float
    description: str
    kind: type = float

    def check(self, value: Any) -> Values:
        """``value`` as a Python number, or as an array, which is not copied if it need not be."""
        plain = isinstance(value, int) or (isinstance(value, float) and self.kind is float)
        if plain and self.least <= value <= self.most:
            return self.kind(value)
        array = as_numbers(self.name, value)
        if self.kind is float:
            array = array.astype(np.float64, copy=False)
            if not _core.all_within(array, self.least, self.most):
                self._require((array >= self.least) & (array <= self.most), array)
        else:
            whole = array.dtype.kind != "f" or array == np.floor(array)
            # Only unsigned and floating types can pass the end of int64.
            fits = array.dtype.kind in "bi" or array < np.uint64(self.most + 1)
            self._require((array >= self.least) & whole & fits, array)
            array = array.astype(np.int64, copy=False)
        return array if array.ndim else array.item()

    def _require(self, holds: Values, array: Array) -> None:
        require(holds, f"{self.name} must be {self.description}", array)

    def lay_over(self, values: Values, shape: Shape) -> Any:
        """The parameter as the core takes it for an output of ``shape``.

        That is a number, or a flat array to cycle through, how often to repeat each element, and
        the range. Only an axis that is broadcast between two of the array's own makes a copy.
        """
        if not isinstance(values, np.ndarray):
            return values
        if 0 in shape:
            return self.most
        if values.shape == shape[-values.ndim :]:
            if values.size < _SHORT_CYCLE < math.prod(shape) // 64:
                values = values.reshape(1, -1).repeat(4 * _SHORT_CYCLE // values.size, axis=0)
            return values.ravel(), 1, self.least, self.most
        padded = (1,) * (len(shape) - values.ndim) + values.shape
        own = [axis for axis, length in enumerate(padded) if length > 1] or [0]
        first, end = own[0], own[-1] + 1
        if padded[first:end] != shape[first:end]:
            values = np.broadcast_to(values.reshape(padded[first:end]), shape[first:end])
        return values.ravel(), math.prod(shape[end:]), self.least, self.most


def finite(name: str) -> Domain:
    return Domain(name, -LARGEST, LARGEST, "finite")


def positive(name: str) -> Domain:
    return Domain(name, SMALLEST, LARGEST, "positive and finite")


def concentration(name: str) -> Domain:
    """The shape of a gamma variate whose logarithm, and sum with others, must not overflow."""
    return Domain(name, 1e-300, 1e300, "positive, from 1e-300 to 1e300")


def probability(name: str) -> Domain:
    return Domain(name, 0.0, 1.0, "in [0, 1]")


def share(name: str) -> Domain:
    """A probability among others. Their sum is checked apart, with an allowance for rounding."""
    return Domain(name, 0.0, 1.05, "in [0, 1]")


def count(name: str) -> Domain:
    return Domain(name, 0, 2**63 - 1, "a whole number from 0 to 2**63 - 1", int)


def check_vectors(domain: Domain, value: Any) -> Floats:
    """``value`` as an array with vectors along its last axis."""
    vectors = domain.check(value)
    if not isinstance(vectors, np.ndarray) or vectors.shape[-1] == 0:
        raise ValueError(f"{domain.name} must be a vector with at least one element, got {value!r}")
    return vectors


def rounding_allowance(value: Array) -> float:
    """How far from exact a sum or a symmetry may be, given the precision it was held in."""
    short = value.dtype.kind == "f" and value.itemsize < 8
    return math.sqrt(np.finfo(value.dtype).eps if short else sys.float_info.epsilon)


def check_probabilities(domain: Domain, value: Any) -> Floats:
    """``value`` as vectors of probabilities, rescaled to remove the rounding in their sums."""
    given = as_numbers(domain.name, value)
    if given.ndim == 0 or given.shape[-1] == 0:
        check_vectors(domain, given)
    rescaled, error = _core.rescale_probabilities(given.astype(np.float64, copy=False))
    if error > 1e-8 and error > rounding_allowance(given):
        totals = check_vectors(domain, given).sum(axis=-1)
        errors = abs(totals - 1)
        require(errors < errors.max(), f"{domain.name} must sum to 1", totals)
    rescaled.setflags(write=False)
    return rescaled


def check_points(x: Any, width: int) -> Floats:
    """``x`` as points of a multivariate law."""
    points = as_floats("x", x)
    if points.shape[-1:] != (width,):
        raise ValueError(
            f"x must have {width} values along its last axis, got shape {points.shape}"
        )
    return points


def common_shape(shapes: dict[str, Shape]) -> Shape:
    distinct = set(shapes.values()) - {()}
    if len(distinct) < 2:
        return distinct.pop() if distinct else ()
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        shown = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(f"the shapes do not broadcast together: {shown}") from None
