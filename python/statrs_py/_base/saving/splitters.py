"""scikit-learn's own splitters, which a self-tuning model may hold as its ``cv``."""

import inspect
from typing import Any

# A name in a file is only ever looked up in this set.
_NAMES = frozenset(
    [
        "KFold",
        "StratifiedKFold",
        "GroupKFold",
        "StratifiedGroupKFold",
        "RepeatedKFold",
        "RepeatedStratifiedKFold",
        "ShuffleSplit",
        "StratifiedShuffleSplit",
        "GroupShuffleSplit",
        "TimeSeriesSplit",
        "PredefinedSplit",
        "LeaveOneOut",
        "LeavePOut",
        "LeaveOneGroupOut",
        "LeavePGroupsOut",
    ]
)


def _find(name: str) -> Any:
    from sklearn import model_selection

    if name not in _NAMES:
        raise ValueError(f"it has a splitter of the unknown kind {name!r}")
    return getattr(model_selection, name)


def is_splitter(value: Any) -> bool:
    kind = type(value)
    return kind.__name__ in _NAMES and kind is _find(kind.__name__)


def splitter_parts(splitter: Any) -> list[Any]:
    """Its name and its arguments. A repeated splitter keeps some of those in ``cvargs``."""
    known = vars(splitter) | getattr(splitter, "cvargs", {})
    names = inspect.signature(type(splitter)).parameters
    return [type(splitter).__name__, {name: known[name] for name in names}]


def build_splitter(parts: list[Any]) -> Any:
    name, arguments = parts
    return _find(name)(**arguments)
