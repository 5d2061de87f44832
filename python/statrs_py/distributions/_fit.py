"""Maximum-likelihood fits of the laws of one number: checks the arguments, and builds the law."""

import math
from collections.abc import Sequence
from functools import lru_cache
from types import MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from statrs_py._inputs.arrays import as_floats, as_numbers
from statrs_py._statrs import fitting as _core
from statrs_py._types import Array, Floats
from statrs_py.distributions._arguments import Domain, require

WHOLE_LINE = (-math.inf, math.inf)


if TYPE_CHECKING:
    class_or_instance_method = classmethod
else:

    class class_or_instance_method(classmethod):
        """Gives the method the instance if it is called on one, and else the class."""

        def __get__(self, instance, owner=None):
            return MethodType(self.__func__, owner if instance is None else instance)


def structure_of(law: Any) -> dict[str, Any]:
    """The whole numbers and the ends of a named law."""
    return {
        domain.name: law.parameters[domain.name]
        for domain in law._domains
        if domain.kind is int or domain.name in ("low", "high")
    }


def check_data(
    data: Any, weights: Any, censored: Any
) -> tuple[Floats, Floats | None, Array | None]:
    """The three as vectors. The core checks their lengths and values."""
    marks = None if censored is None else _as_marks(censored)
    return _as_vector("data", as_floats("data", data)), check_weights(weights), marks


def check_weights(weights: Any) -> Floats | None:
    return None if weights is None else _as_vector("weights", as_floats("weights", weights))


def _as_vector(name: str, array: Array) -> Array:
    if array.ndim == 1:
        return array
    if array.shape[1:] != (1,):
        raise ValueError(f"{name} must be a vector or one column, got shape {array.shape}")
    return array[:, 0]


def _as_marks(censored: Any) -> Array:
    marks = np.asarray(censored)
    if marks.dtype.kind != "b" or isinstance(censored, np.ma.MaskedArray):
        marks = as_numbers("censored", censored)
        require((marks == 0) | (marks == 1), "censored must be True or False for each value", marks)
    return _as_vector("censored", marks.astype(bool, copy=False))


def check_names(kind: Any, fixed: dict[str, Any]) -> None:
    names = [domain.name for domain in kind._domains]
    for name in fixed:
        if name not in names:
            raise TypeError(
                f"{kind.__name__} has no parameter {name!r}. A keyword of fit holds one of "
                f"{', '.join(names)} at the given value; none is a starting value"
            )


def check_fixed(domain: Domain, value: Any) -> Any:
    checked = domain.check(value)
    if isinstance(checked, np.ndarray):
        raise ValueError(f"{domain.name} must be one number in a fit, got shape {checked.shape}")
    return checked


def with_errors(law: Any, errors: Sequence[Any]) -> Any:
    law.standard_errors = dict(zip(law.parameters, errors, strict=False))
    return law


class Template:
    """A kind of law with some parameters fixed, in a window whose free ends are None."""

    def __init__(
        self, kind: Any, fixed: dict[str, Any], window: Sequence[float | None] = WHOLE_LINE
    ) -> None:
        if fixed:
            check_names(kind, fixed)
        self.kind, self.names = kind, [domain.name for domain in kind._domains]
        self.fixed = [
            check_fixed(domain, fixed[domain.name]) if domain.name in fixed else None
            for domain in kind._domains
        ]
        named = list(zip(self.names, self.fixed, strict=True))
        self.model = (kind._law, kind.__name__, named, window)
        if kind._law == "truncated_normal":
            if window is not WHOLE_LINE:
                raise TypeError("to fit a truncated TruncatedNormal, truncate Normal instead")
            self.model = ("normal", kind.__name__, named[:2], self.fixed[2:])

    def build(self, found: Sequence[list[float]]) -> Any:
        """The law, from the core's fit of ``model``."""
        values, errors, window, window_errors = found
        if self.kind._law == "truncated_normal":
            values, errors = values[:2] + window, errors[:2] + window_errors
        parts = zip(self.kind._domains, self.fixed, values, strict=False)
        law = self.kind(*[d.kind(value) if held is None else held for d, held, value in parts])
        law.standard_errors = dict(zip(self.names, errors, strict=False))
        return law


@lru_cache
def _free_template(kind: Any) -> Template:
    return Template(kind, {})


def fit_univariate(kind: Any, data: Any, weights: Any, censored: Any, fixed: dict[str, Any]) -> Any:
    if not hasattr(kind, "_law"):
        raise TypeError(f"{kind.__name__} has no formula to fit: call fit on a law such as Normal")
    template = Template(kind, fixed) if fixed else _free_template(kind)
    return template.build(_core.fit(template.model, check_data(data, weights, censored)))
