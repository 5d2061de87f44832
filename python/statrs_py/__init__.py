"""Classical statistical learning and sampling, on a Rust core.

Each family is a module of its own, such as ``statrs_py.svm``, loaded on first use.
"""

import importlib
import importlib.util
from typing import Any

from statrs_py._base.export import to_sklearn
from statrs_py._base.saving import load, save
from statrs_py._config import show_config
from statrs_py._progress import set_progress
from statrs_py._statrs import __version__

__all__ = ["__version__", "load", "save", "set_progress", "show_config", "to_sklearn"]


def __getattr__(name: str) -> Any:
    if name.isidentifier() and importlib.util.find_spec(f"{__name__}.{name}"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _blank(family: str, name: str) -> Any:
    """An instance for pickle to fill. Pickles name this function, so it must stay here."""
    return object.__new__(getattr(importlib.import_module(f"{__name__}.{family}"), name))
