"""Warnings that point at the user's own line."""

import sys
import warnings
from types import FrameType


def warn_caller(message: str, category: type[Warning]) -> None:
    """Attributes the warning to the nearest caller outside this package."""
    frame: FrameType | None = sys._getframe()
    stacklevel = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("statrs_py."):
        frame, stacklevel = frame.f_back, stacklevel + 1
    warnings.warn(message, category, stacklevel=stacklevel)
