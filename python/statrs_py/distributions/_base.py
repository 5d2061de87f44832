"""What the distributions share: parameters, sizes and broadcasting.

The core draws from a law of one variable, and evaluates its density, tails and quantiles.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._inputs.arrays import Shape, Size, as_floats, output_shape
from statrs_py._statrs import distributions as _core
from statrs_py._types import Floats, RandomSource
from statrs_py.distributions._arguments import SMALLEST, Domain, Values, common_shape, probability
from statrs_py.distributions._fit import class_or_instance_method, fit_univariate, structure_of
from statrs_py.distributions._summaries import count_entropy

# Temporaries of this length stay in the cache, and Ctrl-C is seen between runs.
_RUN_LENGTH = 1 << 13
_LAWS_PER_SUM = 1 << 7


class Distribution(ABC):
    """The base of every distribution. Parameters are fixed once it is made.

    Each parameter can be read from ``parameters``, and as an attribute unless a method has its
    name.
    """

    _domains: ClassVar[tuple[Domain, ...]]
    _values: tuple[Values, ...]
    _shape: Shape = ()
    _fit: ClassVar[Callable[..., Any]] = staticmethod(fit_univariate)

    standard_errors: dict[str, Any] | None = None
    """Of each parameter, if the law came from ``fit``."""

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

    @class_or_instance_method
    def fit(
        cls,
        data: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        censored: ArrayLike | None = None,
        **fixed: Any,
    ) -> Self:
        """The maximum-likelihood law, with the ``standard_errors`` of its parameters.

        Data outside the support, or a likelihood without a maximum, is a ``ValueError``. Called on
        a law, it keeps a number of trials or the ends of a truncation.

        Parameters
        ----------
        data : array_like of shape (n,), or (n, d) for a law of vectors
        weights : array_like of shape (n,), optional
            How many times each value counts.
        censored : array_like of bool, of shape (n,), optional
            True where the value is only a lower bound: the true one is at least that.
        **fixed
            Parameters to hold at the given values.

        Examples
        --------
        >>> from statrs_py.distributions import Exponential
        >>> law = Exponential.fit([1, 2, 3, 6], censored=[False, False, False, True])
        >>> round(law.scale, 6), round(law.standard_errors["scale"], 3)
        (4.0, 2.309)
        """
        if not isinstance(cls, type):
            kept = structure_of(cls)
            # A uniform or hypergeometric law would have nothing left to fit.
            fixed = kept | fixed if len(kept) < len(cls._domains) else fixed
            cls = type(cls)
        return cls._fit(cls, data, weights, censored, fixed)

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
    """Its name in the core."""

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

    def _draw(self, shape: Shape | None, rng: RandomSource) -> Any:
        parameters = self._laid_over(shape) if self._shape else self._values
        return _core.sample(self._law, parameters, shape, rng)

    def _evaluate(self, function: str, name: str, points: ArrayLike) -> Any:
        if type(points) is float and not self._shape:
            return np.float64(_core.evaluate(self._law, function, self._values, points))
        array = self._spread(name, points)
        return _core.evaluate(self._law, function, self._laid_over(array.shape), array)[()]

    def _spread(self, name: str, points: ArrayLike) -> Floats:
        """The points, broadcast against the parameters."""
        array = as_floats(name, points)
        if not self._shape or array.shape == self._shape:
            return array
        shape = common_shape({name: array.shape, "the parameters": self._shape})
        return array if array.shape == shape else np.broadcast_to(array, shape).copy()

    def _summary(self, formula: Callable[..., Values]) -> Values:
        """A function of the parameters, each a number or a flat run, with NumPy's warnings off."""
        with np.errstate(all="ignore"):
            if not self._shape:
                return np.float64(np.ravel(formula(*map(np.float64, self._values)))[0])
            runs = np.nditer(
                [*self._values, None],
                flags=["external_loop", "buffered", "zerosize_ok"],
                op_dtypes=[np.float64] * (len(self._values) + 1),
                order="C",
                buffersize=_RUN_LENGTH,
            )
            with runs:
                for *parameters, out in runs:
                    out[...] = formula(*parameters)
                return runs.operands[-1]

    def support(self) -> tuple[Any, Any]:
        """The least and the greatest possible value, either of which may be infinite."""
        return self.ppf(0.0), self.ppf(1.0)

    def mean(self) -> Any:
        """The mean; NaN where there is none."""
        return self._summary(self._mean)

    def var(self) -> Any:
        """The variance; NaN where there is no mean, and inf where it diverges."""
        return self._summary(self._variance)

    def median(self) -> Any:
        """``ppf(0.5)``."""
        return self.ppf(0.5)

    def interval(self, confidence: ArrayLike) -> tuple[Any, Any]:
        """The ends of the interval that leaves at most ``(1 - confidence) / 2`` on each side."""
        tail = (1 - probability("confidence").check(confidence)) / 2
        common_shape({"confidence": np.shape(tail), "the parameters": self._shape})
        return self.ppf(tail), self.isf(tail)

    def entropy(self) -> Any:
        """The mean of minus the logarithm of the density or probability, in nats."""
        return self._summary(self._entropy)

    def cdf(self, x: ArrayLike) -> Any:
        """P(X ≤ x)."""
        return self._evaluate("cdf", "x", x)

    def sf(self, x: ArrayLike) -> Any:
        """P(X > x), which keeps its digits where ``1 - cdf(x)`` would not."""
        return self._evaluate("sf", "x", x)

    def logcdf(self, x: ArrayLike) -> Any:
        """The logarithm of P(X ≤ x), with its digits where that underflows or rounds to 1."""
        return self._evaluate("logcdf", "x", x)

    def logsf(self, x: ArrayLike) -> Any:
        """The logarithm of P(X > x), with its digits where that underflows or rounds to 1."""
        return self._evaluate("logsf", "x", x)

    def ppf(self, q: ArrayLike) -> Any:
        """The least x in the support with ``cdf(x) >= q``, as a float."""
        return self._evaluate("ppf", "q", q)

    def isf(self, q: ArrayLike) -> Any:
        """The least x in the support with ``sf(x) <= q``, as a float."""
        return self._evaluate("isf", "q", q)

    # Each law names its own parameters, so the signatures here are left open.
    _mean: Callable[..., Values]
    _variance: Callable[..., Values]
    _entropy: Callable[..., Values]


class Continuous(Univariate):
    """The base of the distributions of one real number."""

    def pdf(self, x: ArrayLike) -> Any:
        """The density."""
        return self._evaluate("pdf", "x", x)

    def logpdf(self, x: ArrayLike) -> Any:
        """The logarithm of the density, finite even where the density underflows."""
        return self._evaluate("logpdf", "x", x)


class Discrete(Univariate):
    """The base of the distributions of one whole number."""

    def pmf(self, x: ArrayLike) -> Any:
        """P(X = x)."""
        return self._evaluate("pdf", "x", x)

    def logpmf(self, x: ArrayLike) -> Any:
        """The logarithm of P(X = x), finite even where that underflows."""
        return self._evaluate("logpdf", "x", x)

    def _summed_entropy(self, *parameters: Values) -> Values:
        """The entropy of a law that has no formula for it."""
        columns = np.reshape(parameters, (len(parameters), -1, 1))
        starts = range(0, columns.shape[1], _LAWS_PER_SUM)
        return np.concatenate(
            [self._entropy_of_batch(columns[:, i : i + _LAWS_PER_SUM]) for i in starts]
        )

    def _entropy_of_batch(self, columns: Floats) -> Floats:
        def at(function: str, points: Floats) -> Any:
            laid = [
                d.lay_over(x, points.shape) for d, x in zip(self._domains, columns, strict=True)
            ]
            return _core.evaluate(self._law, function, laid, points)

        # If nearly all the mass is on one count, the entropy comes from the little that is not.
        low = at("ppf", np.full(columns.shape[1:], 1e-40))
        high = at("isf", np.maximum(1e-20 * at("sf", low), SMALLEST))
        return count_entropy(partial(at, "logpdf"), low, high)
