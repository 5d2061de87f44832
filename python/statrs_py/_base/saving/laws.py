"""Distributions, which are saved as a call of their constructor, and so are checked by it."""

from typing import Any

from statrs_py import distributions

_BASES = ("Distribution", "Univariate", "Continuous", "Discrete")

# A name in a file is only ever a key of this table.
LAWS = {name: getattr(distributions, name) for name in distributions.__all__ if name not in _BASES}


def _name(value: Any) -> str | None:
    """``Mixture`` and ``Truncated`` make instances of private subclasses. A user's has no name."""
    kind = type(value)
    if not kind.__module__.startswith("statrs_py.distributions."):
        return None
    return next((base.__name__ for base in kind.__mro__ if base.__name__ in LAWS), None)


def is_law(value: Any) -> bool:
    return _name(value) is not None


def law_parts(law: Any) -> list[Any]:
    return [_name(law), law.parameters, law.standard_errors]


def build_law(parts: list[Any]) -> Any:
    name, parameters, standard_errors = parts
    if name not in LAWS:
        raise ValueError(f"it has a distribution of the unknown kind {name!r}")
    law = LAWS[name](**parameters)
    law.standard_errors = standard_errors
    return law
