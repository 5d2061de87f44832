"""What mixtures and truncated laws share: from arrays of any shape to flat runs, and back."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._inputs.arrays import Shape
from statrs_py._stats.seeds import as_generator
from statrs_py._types import Array, Floats, RandomSource
from statrs_py.distributions._arguments import require
from statrs_py.distributions._base import Discrete, Distribution, Univariate
from statrs_py.distributions._blend import Blend
from statrs_py.distributions._parts import Whole

# Temporaries of about this many values stay in the cache, and Ctrl-C is seen between runs.
_RUN_LENGTH = 1 << 15
_DRAWS_AT_ONCE = 1 << 17

# An expectation takes a few hundred values for each part.
_PARTS_AT_ONCE = 256


def check_law(name: str, law: Any) -> Univariate:
    if isinstance(law, Univariate):
        return law
    kind = "a law of one number" if isinstance(law, Distribution) else "one of our laws"
    raise TypeError(
        f"{name} must be {kind}, such as statrs_py.distributions.Normal(0, 1); got {law!r}"
    )


def flat_rows(own: Shape, shape: Shape) -> Any:
    """For each place of ``shape``, the flat index into an array of shape ``own`` laid over it."""
    return np.broadcast_to(np.arange(math.prod(own)).reshape(own), shape).flat


def flatten(law: Univariate, shape: Shape) -> Blend:
    """Any law as a row of blends for that batch shape, with a copy of its array parameters."""
    if isinstance(law, Combined):
        blend = law._blend
    else:
        blend = Blend([Whole(law)], np.ones((1, 1)), np.zeros((1, 1)))
    return blend.pick(flat_rows(law.batch_shape, shape)[:]) if law.batch_shape else blend


class Combined(Univariate):
    """The base of the laws that are made of other laws."""

    _domains = ()
    _blend: Blend

    def _become(self, like: Univariate, continuous: type, discrete: type) -> None:
        """Takes the subclass that is of the same kind as ``like``, unless the user made one."""
        if issubclass(continuous, type(self)) or issubclass(discrete, type(self)):
            self.__class__ = discrete if isinstance(like, Discrete) else continuous

    def _runs(self, shape: Shape, length: int) -> Iterator[tuple[slice, Blend]]:
        """Cuts a flat array of that shape into runs, each with its row of laws."""
        size, blend = math.prod(shape), self._blend
        if not self._shape:
            return ((slice(i, i + length), blend) for i in range(0, size, length))
        # A row of categorical laws has a table for each.
        length = max(1, min(length, 64 * _RUN_LENGTH // max(blend.categories, 1)))
        rows, runs = flat_rows(self._shape, shape), range(0, size, length)
        return ((slice(i, i + length), blend.pick(rows[i : i + length])) for i in runs)

    def _draw(self, shape: Shape | None, rng: RandomSource) -> Any:
        generator, whole = as_generator(rng), (1,) if shape is None else shape
        draws = np.empty(whole, np.int64 if self._blend.is_discrete else np.float64)
        flat = draws.reshape(-1)
        with np.errstate(all="ignore"):
            for run, blend in self._runs(whole, _DRAWS_AT_ONCE):
                flat[run] = blend.draw(len(flat[run]), generator)
        return draws.item() if shape is None else draws

    def _evaluate(self, function: str, name: str, points: ArrayLike) -> Any:
        array = self._spread(name, points)
        x, values = array.reshape(-1), np.empty(array.size)
        length = _RUN_LENGTH
        if name == "q":
            outside = x[(x < 0) | (x > 1)]
            require(outside.size == 0, "q must be in [0, 1]", *outside[:1])
            # A continuous search holds a row for each part, and a discrete one shares a table.
            parts = len(self._blend.parts)
            length = 4 * length if self._blend.is_discrete else max(length // parts, 1024)
        with np.errstate(all="ignore"):
            for run, blend in self._runs(array.shape, length):
                values[run] = (_quantiles if name == "q" else _values)(blend, function, x[run])
        return values.reshape(array.shape)[()]

    def _for_each_law(self, summary: Callable[[Blend, int], Floats]) -> Any:
        values = np.empty(math.prod(self._shape))
        # Moments of whole parts are formulas, which need no short runs.
        is_plain = summary is not Blend.entropy and all(
            isinstance(part, Whole) for part in self._blend.parts
        )
        length = _RUN_LENGTH if is_plain else max(_PARTS_AT_ONCE // len(self._blend.parts), 1)
        with np.errstate(all="ignore"):
            for run, blend in self._runs(self._shape, length):
                values[run] = summary(blend, len(values[run]))
        return values.reshape(self._shape)[()]

    def mean(self) -> Any:
        """The mean; infinite where one tail makes it so, and NaN where both do."""
        return self._for_each_law(Blend.mean)

    def var(self) -> Any:
        """The variance; NaN where there is no mean, and inf where it diverges."""
        return self._for_each_law(Blend.variance)

    def entropy(self) -> Any:
        """The entropy in nats; for a continuous law, the differential entropy."""
        return self._for_each_law(Blend.entropy)

    if TYPE_CHECKING:
        # An instance is `Continuous` or `Discrete`, as its parts are, and has two of these.
        def pdf(self, x: ArrayLike) -> Any: ...
        def logpdf(self, x: ArrayLike) -> Any: ...
        def pmf(self, x: ArrayLike) -> Any: ...
        def logpmf(self, x: ArrayLike) -> Any: ...


def _values(blend: Blend, function: str, x: Floats) -> Floats:
    """Many counts in a short range share a table."""
    if blend.is_discrete and blend.is_one_law and len(x) >= 256:
        first, last = x.min(), x.max()
        if last - first < len(x) / 2 and abs(first) < 2**52 and (x == np.floor(x)).all():
            table = blend.at(function, np.arange(first, last + 1))
            return table.take((x - first).astype(np.intp))
    return blend.at(function, x)


def _quantiles(blend: Blend, function: str, q: Floats) -> Floats:
    """The levels 0 and 1 give the ends of the support, and NaN gives NaN."""
    inside: Array = (q > 0) & (q < 1)
    if inside.all():
        return blend.at(function, q)
    x = np.where(np.isnan(q), q, np.where(q == (function == "isf"), *blend.ends))
    (rows,) = inside.nonzero()
    if len(rows):
        x[rows] = blend.pick(rows).at(function, q[rows])
    return x
