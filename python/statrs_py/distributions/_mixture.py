"""A weighted mixture of laws."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._types import Floats
from statrs_py.distributions._arguments import check_probabilities, common_shape, share
from statrs_py.distributions._base import Continuous, Discrete, Univariate
from statrs_py.distributions._blend import Blend
from statrs_py.distributions._combined import Combined, check_law, flat_rows, flatten
from statrs_py.distributions._fit_combined import FitsMixture


class Mixture(FitsMixture, Combined):
    """The law of a draw from one of the components, chosen with the given probabilities.

    It is ``Continuous``, with ``pdf`` and ``logpdf``, or ``Discrete``, with ``pmf`` and ``logpmf``,
    as its components are.

    Parameters
    ----------
    components : sequence of laws
        Laws of one number, all continuous or all discrete. They may be truncated laws or mixtures.
    weights : array_like of shape (..., len(components)), optional
        Probabilities that sum to 1 along the last axis; equal by default. Other axes broadcast
        against the components' parameters.

    Examples
    --------
    >>> from statrs_py.distributions import Normal, Poisson
    >>> float(Mixture([Normal(0, 1), Normal(100, 1)]).median())
    50.0
    >>> zero_inflated = Mixture([Poisson(0), Poisson(4)], [0.25, 0.75])
    >>> float(zero_inflated.mean())
    3.0
    """

    def __init__(self, components: Sequence[Univariate], weights: ArrayLike | None = None) -> None:
        laws = _check_components(components)
        self._become(laws[0], _ContinuousMixture, _DiscreteMixture)
        given = np.full(len(laws), 1 / len(laws)) if weights is None else weights
        shares = check_probabilities(share("weights"), given)
        if shares.shape[-1] != len(laws):
            raise ValueError(
                f"weights must have one value for each of the {len(laws)} components along its "
                f"last axis, got shape {shares.shape}"
            )
        self._values, stack = (laws, shares), shares.shape[:-1]
        shapes = {f"components[{j}]": law.batch_shape for j, law in enumerate(laws)}
        self._shape = common_shape(shapes | {"the stack of weights": stack})

        rows = shares.reshape(-1, len(laws)).T
        rows = rows[:, flat_rows(stack, self._shape)[:]] if stack else rows
        blends = [flatten(law, self._shape) for law in laws]
        products: list[Floats] = []
        logs: list[Floats] = []
        with np.errstate(divide="ignore", under="ignore"):
            for row, blend in zip(rows, blends, strict=True):
                products.extend(row * blend.weights)
                logs.extend(np.log(row) + blend.log_weights)
        parts = [part for blend in blends for part in blend.parts]
        self._blend = Blend.of(
            parts, *(np.array(np.broadcast_arrays(*x)) for x in (products, logs))
        )

    @property
    def components(self) -> tuple[Univariate, ...]:
        """The laws that are mixed."""
        return self._values[0]

    @property
    def weights(self) -> Floats:
        """Their probabilities, along the last axis."""
        return self._values[1]

    @property
    def parameters(self) -> dict[str, Any]:
        """The components and the weights, by name."""
        return {"components": self.components, "weights": self.weights}

    def __repr__(self) -> str:
        return f"Mixture(components={list(self.components)!r}, weights={self.weights!r})"


class _ContinuousMixture(Mixture, Continuous):
    pass


class _DiscreteMixture(Mixture, Discrete):
    pass


def _check_components(components: Any) -> tuple[Univariate, ...]:
    if not isinstance(components, Sequence | np.ndarray) or isinstance(components, str):
        raise TypeError(
            f"components must be a list of laws, such as [Normal(0, 1), Normal(5, 2)]; got "
            f"{components!r}"
        )
    laws = tuple(check_law(f"components[{j}]", law) for j, law in enumerate(components))
    if not laws:
        raise ValueError("components must hold at least one law")
    for j, law in enumerate(laws):
        if isinstance(law, Discrete) != isinstance(laws[0], Discrete):
            raise ValueError(
                "components must be all continuous or all discrete, or the mixture has no "
                f"density; components[0] is {laws[0]!r} and components[{j}] is {law!r}"
            )
    return laws
