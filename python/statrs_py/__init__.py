"""Classical statistical learning and sampling, on a Rust core.

Each family is a module of its own, such as ``statrs_py.svm``, loaded on first use.
"""

import importlib
import importlib.util
from types import ModuleType

from statrs_py._config import show_config
from statrs_py._progress import set_progress
from statrs_py._statrs import __version__

__all__ = ["__version__", "set_progress", "show_config"]


def __getattr__(name: str) -> ModuleType:
    if name.isidentifier() and importlib.util.find_spec(f"{__name__}.{name}"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
