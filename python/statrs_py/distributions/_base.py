"""What the distributions share: parameters, sizes, broadcasting and the ends of the support.

A law of one variable supplies its formulas as methods that take a flat run of points and then each
parameter, as a number or a run of the same length. They run with NumPy's warnings off.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._progress import Bar
from statrs_py._statrs import distributions as _core
from statrs_py._types import Floats, RandomSource
from statrs_py.distributions._arguments import (
    Domain,
    Shape,
    Size,
    Values,
    as_floats,
    common_shape,
    output_shape,
    require,
)
from statrs_py.distributions._search import first_count

# Temporaries of this length stay in the cache, and Ctrl-C is seen between runs.
_RUN_LENGTH = 1 << 13

# Fewer quantiles than this are found sooner one by one than from a table.
_FEWEST_FOR_TABLE = 256


def in_runs(formula: Callable[..., Values], *operands: Values) -> Values:
    """``formula`` of the broadcast operands, a run at a time. Numbers are passed as they are."""
    arguments: list[Any] = [np.float64(x) if np.ndim(x) == 0 else x for x in operands]
    varying = [i for i, x in enumerate(operands) if i == 0 or np.ndim(x) > 0]
    runs = np.nditer(
        [*(operands[i] for i in varying), None],
        flags=["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[np.float64] * (len(varying) + 1),
        order="C",
        buffersize=_RUN_LENGTH,
    )
    with runs, np.errstate(all="ignore"), Bar() as bar:
        for *inputs, out in runs:
            if runs.iterindex:
                bar.show(runs.iterindex / runs.itersize)
            for i, run in zip(varying, inputs, strict=True):
                arguments[i] = run
            out[...] = formula(*arguments)
        result = runs.operands[-1]
    return result[()]


class Distribution(ABC):
    """The base of every distribution. Parameters are fixed once it is made.

    Each parameter can be read from ``parameters``, and as an attribute unless a method has its
    name.
    """

    _domains: ClassVar[tuple[Domain, ...]]
    _values: tuple[Values, ...]
    _shape: Shape = ()

    def __init_subclass__(cls) -> None:
        for index, domain in enumerate(cls.__dict__.get("_domains", ())):
            if not hasattr(cls, domain.name):
                setattr(cls, domain.name, property(partial(cls._value, index=index)))

    def _value(self, index: int) -> Values:
        return self._values[index]

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters by name."""
        return {domain.name: x for domain, x in zip(self._domains, self._values, strict=True)}

    @property
    def batch_shape(self) -> Shape:
        """The shape of the array of laws that the parameters describe; ``()`` for one law."""
        return self._shape

    @property
    def event_shape(self) -> Shape:
        """The shape of one draw; ``()`` for a number."""
        return ()

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in self.parameters.items())
        return f"{type(self).__name__}({shown})"

    def sample(self, size: Size = None, rng: RandomSource = None) -> Any:
        """Random draws.

        Parameters
        ----------
        size : int or tuple of ints, optional
            The shape of the array of draws, to which the parameters must broadcast. By default
            there is one draw for each set of parameters.
        rng : int or numpy.random.Generator, optional
            A seed gives the same draws on any number of threads and at any SIMD level. A generator
            advances, so that two calls differ. By default the system supplies a fresh seed.

        Returns
        -------
        ndarray, float or int
            Of shape ``size + event_shape``, in float64 or int64.
        """
        if not self._shape:
            if size is None:
                return self._draw(None, rng)
            if type(size) is int and 0 <= size < 2**62:
                return self._draw((size,), rng)
        return self._draw(output_shape(size, self._shape), rng)

    @abstractmethod
    def _draw(self, shape: Shape | None, rng: RandomSource) -> Any:
        """Draws for a checked shape, or one bare draw."""

    @abstractmethod
    def mean(self) -> Any:
        """The mean; NaN where there is none."""

    @abstractmethod
    def var(self) -> Any:
        """The variance, of each coordinate if there are several; NaN where there is none."""

    def std(self) -> Any:
        """The square root of the variance."""
        return np.sqrt(self.var())


class Univariate(Distribution):
    """The base of the distributions of one number."""

    _law: ClassVar[str]
    """The name of the sampler in the core."""

    def __init__(self, *values: Any) -> None:
        self._values = values
        # Plain numbers pass without a call, for a law may be made for each single draw.
        for index, domain in enumerate(self._domains):
            x = values[index]
            plain = type(x) is int or type(x) is domain.kind
            if not (plain and domain.least <= values[index] <= domain.most):
                self._convert_parameters()
                break

    def _convert_parameters(self) -> None:
        self._values = tuple(map(Domain.check, self._domains, self._values))
        if np.ndarray in map(type, self._values):
            named = zip(self._domains, self._values, strict=True)
            self._shape = common_shape({d.name: getattr(x, "shape", ()) for d, x in named})

    def _laid_over(self, shape: Shape | None) -> Sequence[Any]:
        if not self._shape or shape is None:
            return self._values
        return [d.lay_over(x, shape) for d, x in zip(self._domains, self._values, strict=True)]

    def _operands(self) -> tuple[Values, ...]:
        """What the formulas take after the points."""
        return self._values

    def _evaluate(self, formula: Callable[..., Values], name: str, points: ArrayLike) -> Values:
        array = as_floats(name, points)
        if self._shape:
            common_shape({name: array.shape, "the parameters": self._shape})
        return in_runs(formula, array, *self._operands())

    def _summary(self, formula: Callable[..., Values]) -> Values:
        """A function of the parameters alone."""
        return self._evaluate(lambda _, *operands: formula(*operands), "x", 0.0)

    def support(self) -> tuple[Any, Any]:
        """The least and the greatest possible value, either of which may be infinite."""
        return (
            self._summary(lambda *operands: self._ends(*operands)[0]),
            self._summary(lambda *operands: self._ends(*operands)[1]),
        )

    def mean(self) -> Any:
        """The mean; NaN where there is none."""
        return self._summary(self._mean)

    def var(self) -> Any:
        """The variance; NaN where there is no mean, and inf where it diverges."""
        return self._summary(self._variance)

    def cdf(self, x: ArrayLike) -> Any:
        """P(X ≤ x)."""
        return self._evaluate(partial(self._tail_anywhere, False), "x", x)

    def sf(self, x: ArrayLike) -> Any:
        """P(X > x), which keeps its digits where ``1 - cdf(x)`` would not."""
        return self._evaluate(partial(self._tail_anywhere, True), "x", x)

    def ppf(self, q: ArrayLike) -> Any:
        """The least x in the support with ``cdf(x) >= q``, as a float."""
        return self._invert(False, q)

    def isf(self, q: ArrayLike) -> Any:
        """The least x in the support with ``sf(x) <= q``, as a float."""
        return self._invert(True, q)

    def _invert(self, upper: bool, q: ArrayLike) -> Values:
        return self._evaluate(partial(self._quantile_anywhere, self._quantile, upper), "q", q)

    def _tail_anywhere(self, upper: bool, x: Floats, *operands: Values) -> Floats:
        low, high = self._ends(*operands)
        tail = self._tail(upper, np.minimum(np.maximum(x, low), high), *operands)
        tail[(x < low) | (x == -np.inf)] = upper
        tail[x >= high] = not upper
        return tail

    def _quantile_anywhere(
        self, quantile: Callable[..., Floats], upper: bool, q: Floats, *operands: Values
    ) -> Floats:
        if q.min() > 0 and q.max() < 1:
            return quantile(upper, q, *operands)
        at = np.flatnonzero(~((q > 0) & (q < 1)))
        extreme, interior = q[at], q.copy()
        outside = extreme[(extreme < 0) | (extreme > 1)]
        require(outside.size == 0, "q must be in [0, 1]", *outside[:1])
        interior[at] = 0.5
        x = quantile(upper, interior, *operands)
        low, high = (np.broadcast_to(end, q.shape)[at] for end in self._ends(*operands))
        x[at] = np.where(np.isnan(extreme), np.nan, np.where(extreme == upper, low, high))
        return x

    def _density_anywhere(self, logarithm: bool, x: Floats, *operands: Values) -> Floats:
        low, high = self._ends(*operands)
        density = (self._log_density if logarithm else self._density)(x, *operands)
        density[(x < low) | (x > high) | np.isinf(x)] = -np.inf if logarithm else 0.0
        return density

    # The formulas. Each law names its own parameters, so the signatures here are left open.

    _log_density: Callable[..., Floats]
    """Of ``(x, *parameters)``. What it returns outside the support is discarded."""

    _tail: Callable[..., Floats]
    """Of ``(upper, x, *parameters)``: P(X > x) if ``upper``, else P(X ≤ x), within the support."""

    _quantile: Callable[..., Floats]
    """Of ``(upper, q, *parameters)``: the inverse of that, for 0 < q < 1."""

    _mean: Callable[..., Values]
    _variance: Callable[..., Values]

    def _ends(self, *operands: Any, **_: Any) -> tuple[Values, Values]:
        return -np.inf, np.inf

    def _density(self, x: Floats, *operands: Any, **_: Any) -> Floats:
        return np.exp(self._log_density(x, *operands))


class Continuous(Univariate):
    """The base of the distributions of one real number."""

    def _draw(self, shape: Shape | None, rng: RandomSource) -> Any:
        parameters = self._laid_over(shape) if self._shape else self._values
        return _core.sample_continuous(self._law, parameters, shape, rng)

    def pdf(self, x: ArrayLike) -> Any:
        """The density."""
        return self._evaluate(partial(self._density_anywhere, False), "x", x)

    def logpdf(self, x: ArrayLike) -> Any:
        """The logarithm of the density, finite even where the density underflows."""
        return self._evaluate(partial(self._density_anywhere, True), "x", x)


class Discrete(Univariate):
    """The base of the distributions of one whole number."""

    def _draw(self, shape: Shape | None, rng: RandomSource) -> Any:
        parameters = self._laid_over(shape) if self._shape else self._values
        return _core.sample_discrete(self._law, parameters, shape, rng)

    def pmf(self, x: ArrayLike) -> Any:
        """P(X = x)."""
        return self._evaluate(partial(self._density_anywhere, False), "x", x)

    def logpmf(self, x: ArrayLike) -> Any:
        """The logarithm of P(X = x), finite even where that underflows."""
        return self._evaluate(partial(self._density_anywhere, True), "x", x)

    def _at_counts(self, formula: Callable[..., Floats], x: Floats, *operands: Values) -> Floats:
        """``formula`` at the whole part of ``x``, worked out once for each if many are alike."""
        k = np.floor(x)
        least, most = k.min(), k.max()
        if self._shape or not (most - least < k.size / 2 and abs(most) < 2**52):
            values = formula(k, *operands)
            values[np.isnan(k)] = np.nan
            return values
        return formula(np.arange(least, most + 1), *operands)[(k - least).astype(np.intp)]

    def _tail_anywhere(self, upper: bool, x: Floats, *operands: Values) -> Floats:
        return self._at_counts(partial(super()._tail_anywhere, upper), x, *operands)

    def _density_anywhere(self, logarithm: bool, x: Floats, *operands: Values) -> Floats:
        density = self._at_counts(partial(super()._density_anywhere, logarithm), x, *operands)
        density[x > np.floor(x)] = -np.inf if logarithm else 0.0
        return density

    def _invert(self, upper: bool, q: ArrayLike) -> Values:
        levels = as_floats("q", q)
        if self._shape or levels.size < _FEWEST_FOR_TABLE:
            return super()._invert(upper, levels)
        operands = map(np.float64, self._operands())
        with np.errstate(all="ignore"):
            x = self._quantile_anywhere(self._look_up, upper, levels.ravel(), *operands)
        return x.reshape(levels.shape)

    def _look_up(self, upper: bool, q: Floats, *operands: Values) -> Floats:
        """Quantiles of one law, from a table of its tail over the range that ``q`` spans."""
        first, last = np.sort(self._quantile(upper, np.array([q.min(), q.max()]), *operands))
        if last - first > q.size / 2 or last >= 2**53:
            return in_runs(partial(self._quantile, upper), q, *operands)
        tail = partial(self._tail_anywhere, upper)
        steps = in_runs(tail, np.arange(first, last + 1), *operands)
        monotone = (np.minimum if upper else np.maximum).accumulate(steps)
        return _core.search_steps(monotone, upper, first, q)

    def _search(self, upper: bool, q: Floats, guess: Floats, *operands: Values) -> Floats:
        """Quantiles that agree exactly with ``cdf`` and ``sf``, found outwards from a guess."""

        def reaches(k: Floats, q: Floats, *operands: Values) -> Values:
            tail = self._tail_anywhere(upper, k, *operands)
            return tail <= q if upper else tail >= q

        return first_count(reaches, guess, *self._ends(*operands), q, *operands)
