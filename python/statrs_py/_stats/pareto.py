"""How heavy a sample's upper tail is."""

import math

from statrs_py._statrs import montecarlo as _core
from statrs_py._types import Floats


def tail_length(count: int) -> int:
    """How many of the largest values make the tail, as in Pareto smoothed importance sampling."""
    return math.ceil(min(count / 5, 3 * math.sqrt(count)))


def pareto_shape(values: Floats, *, centred: bool = False) -> float:
    """The shape k of a generalised Pareto law fitted to the tail of non-negative ``values``, or if
    ``centred`` of their distances from the median.

    Moments of order 1/k and above are infinite. It is −inf if the tail is flat, and +inf if too few
    values stand out to tell.
    """
    return _core.pareto_shape(values, tail_length(len(values)), centred)
