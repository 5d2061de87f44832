"""Checks of parameters, points and sizes, and how a parameter is laid over an output."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from statrs_py._parameters import check_integer
from statrs_py._types import Array, Floats

Shape: TypeAlias = tuple[int, ...]
Size: TypeAlias = int | np.integer[Any] | Sequence[int] | None

# A number or an array, which the same formula serves.
Values: TypeAlias = Any

LARGEST = sys.float_info.max
SMALLEST = math.ulp(0.0)


def as_numbers(name: str, value: Any) -> Array:
    """``value`` as an array of integers or floats."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries: fill or drop them")
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and not any(x is None or isinstance(x, str) for x in array.flat):
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a number or an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        found = f"dtype {array.dtype}" if array.ndim else repr(value)
        raise TypeError(f"{name} must be a real number or an array of them, got {found}")
    return array


def as_floats(name: str, value: Any) -> Floats:
    return as_numbers(name, value).astype(np.float64, copy=False)


def first_failure(holds: Values, *values: Values) -> str:
    """The values, and their index if they have one, at the first place where ``holds`` is false."""
    holds, *arrays = np.broadcast_arrays(holds, *values)
    index = tuple(int(i) for i in np.unravel_index(np.argmin(holds), holds.shape))
    shown = " and ".join(str(array[index]) for array in arrays)
    return f"{shown} at index {index[0] if len(index) == 1 else index}" if index else shown


def require(holds: Values, requirement: str, *values: Values) -> None:
    """Raises an error that shows the ``values`` unless ``holds`` is true throughout."""
    if holds is not True and not np.all(holds):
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
        if type(value) is self.kind and self.least <= value <= self.most:
            return value
        if isinstance(value, (int, self.kind)) and self.least <= value <= self.most:
            return self.kind(value)
        array = as_floats(self.name, value) if self.kind is float else as_numbers(self.name, value)
        requirement = f"{self.name} must be {self.description}"
        if array.size and not self.least <= array.min().item() <= array.max().item() <= self.most:
            exact = array.astype(object)
            with np.errstate(invalid="ignore"):
                require((exact >= self.least) & (exact <= self.most), requirement, array)
        if self.kind is int:
            if array.dtype.kind == "f":
                require(array == np.floor(array), requirement, array)
            array = array.astype(np.int64, copy=False)
        return array if array.ndim else array.item()

    def lay_over(self, values: Values, shape: Shape) -> Any:
        """The parameter as the core takes it for an output of ``shape``.

        That is a number, or a flat array to cycle through, how often to repeat each element, and
        the range. Only an axis that is broadcast between two of the array's own makes a copy.
        """
        if not isinstance(values, np.ndarray):
            return values
        if 0 in shape:
            return self.most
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


def count(name: str) -> Domain:
    return Domain(name, 0, 2**63 - 1, "a whole number from 0 to 2**63 - 1", int)


def check_vectors(domain: Domain, value: Any) -> Floats:
    """``value`` as an array with vectors along its last axis."""
    vectors = domain.check(value)
    if np.ndim(vectors) == 0 or vectors.shape[-1] == 0:
        raise ValueError(f"{domain.name} must be a vector with at least one element, got {value!r}")
    return vectors


def rounding_allowance(value: Array) -> float:
    """How far from exact a sum or a symmetry may be, given the precision it was held in."""
    precision = np.finfo(value.dtype).eps if value.dtype.kind == "f" else 0.0
    return math.sqrt(max(precision, sys.float_info.epsilon))


def check_probabilities(name: str, value: Any) -> Floats:
    """``value`` as vectors of probabilities, rescaled to remove the rounding in their sums."""
    given = as_numbers(name, value)
    vectors = check_vectors(Domain(name, 0.0, LARGEST, "finite and not negative"), given)
    with np.errstate(over="ignore"):
        total = np.ascontiguousarray(vectors).sum(axis=-1)
    require(abs(total - 1) <= rounding_allowance(given), f"{name} must sum to 1", total)
    return np.divide(vectors, total[..., None], order="C")


def check_points(x: Any, width: int) -> Floats:
    """``x`` as points of a multivariate law."""
    points = as_floats("x", x)
    if points.shape[-1:] != (width,):
        raise ValueError(
            f"x must have {width} values along its last axis, got shape {points.shape}"
        )
    return points


def common_shape(shapes: dict[str, Shape]) -> Shape:
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        shown = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(f"the shapes do not broadcast together: {shown}") from None


def output_shape(size: Size, parameter_shape: Shape) -> Shape:
    """The shape that ``size`` asks for, to which the parameters must broadcast."""
    if size is None:
        return parameter_shape
    several = isinstance(size, tuple | list) or (isinstance(size, np.ndarray) and size.ndim > 0)
    lengths: Any = size if several else [size[()] if isinstance(size, np.ndarray) else size]
    shape = tuple([check_integer("size", length) for length in lengths])
    trailing = zip(reversed(parameter_shape), reversed(shape), strict=False)
    if len(parameter_shape) > len(shape) or any(own not in (1, length) for own, length in trailing):
        raise ValueError(f"parameters of shape {parameter_shape} do not broadcast to size {shape}")
    return shape
