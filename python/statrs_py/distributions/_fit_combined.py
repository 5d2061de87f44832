"""Maximum-likelihood fits of truncated laws and of mixtures."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._statrs import fitting as _core
from statrs_py.distributions._arguments import Domain
from statrs_py.distributions._base import Univariate
from statrs_py.distributions._fit import (
    Template,
    check_data,
    check_fixed,
    class_or_instance_method,
    structure_of,
    with_errors,
)

_ENDS = {"low": -math.inf, "high": math.inf}


class _TruncatedTemplate(Template):
    def __init__(self, truncated: Any, fixed: dict[str, Any]) -> None:
        fixed = dict(fixed)
        if "law" not in fixed:
            raise TypeError("give the law to truncate, as in Truncated.fit(data, law=Gamma, low=1)")
        window = [
            check_fixed(Domain(name, -math.inf, math.inf, "a number"), fixed.pop(name))
            if name in fixed
            else None
            for name in _ENDS
        ]
        law: Any = fixed.pop("law")
        if isinstance(law, Univariate):
            fixed = law.parameters | fixed
            law = type(law)
        super().__init__(_check_kind("law", law), fixed, window)
        self.truncated = truncated

    def build(self, found: Sequence[list[float]]) -> Any:
        law, (_, _, window, window_errors) = super().build(found), found
        return with_errors(self.truncated(law, *window), [law.standard_errors, *window_errors])


def _check_kind(name: str, kind: Any) -> Any:
    if not (isinstance(kind, type) and issubclass(kind, Univariate)):
        raise TypeError(
            f"{name} must be one of our laws of one number, such as Normal; got {kind!r}"
        )
    if not hasattr(kind, "_law"):
        shown = next(base.__name__ for base in kind.__mro__ if not base.__name__.startswith("_"))
        raise TypeError(f"{name} cannot be a {shown} in a fit")
    return kind


def _structure(law: Any) -> dict[str, Any]:
    """What a law keeps when it is fitted again: its whole numbers, and where it is truncated."""
    if isinstance(law, FitsTruncated):
        inner, low, high = law.parameters.values()  # type: ignore[attr-defined]
        return _structure(inner) | {"law": type(inner), "low": low, "high": high}
    return structure_of(law)


class FitsTruncated:
    """Gives ``Truncated`` its ``fit``."""

    @class_or_instance_method
    def fit(
        cls: Any,
        data: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        censored: ArrayLike | None = None,
        **fixed: Any,
    ) -> Any:
        """The maximum-likelihood truncated law, with its ``standard_errors``.

        Called on a truncated law, it takes that law's kind, ends and whole numbers as given.

        Parameters
        ----------
        data, weights, censored
            As for any law.
        **fixed
            ``law``, a class such as ``Gamma``; the ends ``low`` and ``high``; and any of the law's
            parameters that are to be held. An end that is left out goes to the data's extreme.

        Examples
        --------
        >>> from statrs_py.distributions import Poisson, Truncated
        >>> found = Truncated.fit([1, 1, 1, 2, 3], law=Poisson, low=1, high=float("inf"))
        >>> round(found.law.lam, 3)
        1.027
        """
        if not isinstance(cls, type):
            cls, fixed = type(cls), _structure(cls) | fixed
        template = _TruncatedTemplate(cls, fixed)
        return template.build(_core.fit(template.model, check_data(data, weights, censored)))


class FitsMixture:
    """Gives ``Mixture`` its ``fit``."""

    @class_or_instance_method
    def fit(
        cls: Any,
        data: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        censored: ArrayLike | None = None,
        **fixed: Any,
    ) -> Any:
        """The maximum-likelihood mixture, with its ``standard_errors``.

        Called on a mixture, it fits the same kinds of component, with that mixture as a start.
        Their whole numbers and the ends of their truncation are kept.

        Parameters
        ----------
        data, weights, censored
            As for any law. These ``weights`` are the data's: the components' are always fitted.
        components : sequence
            Each is a class, such as ``Normal``; a class and its fixed parameters, such as
            ``(Binomial, {"n": 10})``; or a law, which is held as it is. Those that are given alike
            come back in the order of their medians.

        Examples
        --------
        >>> from statrs_py.distributions import Mixture, Normal
        >>> draws = Mixture([Normal(0, 1), Normal(8, 2)], [0.3, 0.7]).sample(5000, rng=0)
        >>> Mixture.fit(draws, components=[Normal, Normal]).weights.round(1)
        array([0.3, 0.7])
        """
        components = fixed.pop("components", None)
        if fixed:
            raise TypeError(
                f"Mixture.fit takes components, and no {next(iter(fixed))}: hold a parameter with "
                "its component, as in components=[(Normal, {'sd': 1}), Normal]"
            )
        own = None if isinstance(cls, type) or components is not None else cls
        kind = cls if isinstance(cls, type) else type(cls)
        if own is not None:
            if own.batch_shape:
                raise ValueError(
                    f"only one mixture can be fitted, got a batch of {own.batch_shape}"
                )
            components = [(type(law), _structure(law)) for law in own.components]
        if not isinstance(components, Sequence) or isinstance(components, str):
            raise TypeError(
                f"components must be a list such as [Normal, Normal], got {components!r}"
            )
        templates = [_template(f"components[{j}]", given) for j, given in enumerate(components)]
        guess = own and [
            (_values(law), w) for law, w in zip(own.components, own.weights, strict=True)
        ]
        models = [template.model for template in templates]
        found, shares, errors = _core.fit_mixture(
            models, check_data(data, weights, censored), guess
        )

        laws = [template.build(each) for template, each in zip(templates, found, strict=True)]
        order = _order(models, laws, own.components if own else None)
        mixture = kind([laws[j] for j in order], np.take(shares, order))
        each = tuple(law.standard_errors for law in mixture.components)
        return with_errors(mixture, [each, np.take(errors, order)])


def _template(name: str, given: Any) -> Template:
    kind, fixed = given, {}
    if isinstance(given, Univariate):
        kind, fixed = type(given), given.parameters
    elif isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], Mapping):
        kind, fixed = given[0], dict(given[1])
    if isinstance(kind, type) and issubclass(kind, FitsTruncated):
        return _TruncatedTemplate(kind, fixed)
    return Template(_check_kind(name, kind), fixed)


def _values(law: Any) -> list[float]:
    """A component's parameters, as the core takes them."""
    inner = law.parameters.get("law", law)
    return [*map(float, inner.parameters.values()), 0.0, 0.0][:3]


def _order(models: list[Any], laws: list[Any], earlier: Sequence[Any] | None) -> list[int]:
    """Sorts components that could swap places by their medians, or as the ``earlier`` ones were."""
    order = list(range(len(laws)))
    for first, model in enumerate(models):
        places = [j for j, other in enumerate(models) if other == model]
        if len(places) > 1 and places[0] == first:
            ranked = sorted(places, key=lambda j: laws[j].median())
            if earlier:
                places.sort(key=lambda j: earlier[j].median())
            for place, j in zip(places, ranked, strict=True):
                order[place] = j
    return order
