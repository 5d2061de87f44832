"""Arrays of numbers, and the ``size`` of an output. Does not load scikit-learn."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from statrs_py._inputs.parameters import check_integer
from statrs_py._types import Array, Floats

Shape: TypeAlias = tuple[int, ...]
Size: TypeAlias = int | np.integer[Any] | Sequence[int] | None


def as_numbers(name: str, value: Any) -> Array:
    """``value`` as an array of integers or floats."""
    if type(value) is np.ndarray and value.dtype.kind in "fi":
        return value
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


def output_shape(size: Size, parameter_shape: Shape) -> Shape:
    """The shape that ``size`` asks for, to which the parameters must broadcast."""
    if size is None:
        return parameter_shape
    lengths: Any = size.tolist() if isinstance(size, np.ndarray) else size
    shape = tuple(lengths) if isinstance(lengths, (tuple, list)) else (lengths,)
    for length in shape:
        if type(length) is not int or not 0 <= length < 2**62:
            shape = tuple(check_integer("size", length) for length in shape)
            break
    if not parameter_shape:
        return shape
    trailing = zip(reversed(parameter_shape), reversed(shape), strict=False)
    if len(parameter_shape) > len(shape) or any(own not in (1, length) for own, length in trailing):
        raise ValueError(f"parameters of shape {parameter_shape} do not broadcast to size {shape}")
    return shape
