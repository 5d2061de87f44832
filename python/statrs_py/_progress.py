"""Progress bars for long calls."""

import os
import sys
import threading
import time
import warnings
from types import FrameType
from typing import Any, Self

from statrs_py._inputs.parameters import check_flag

# A call shows nothing until it has run this many seconds.
_DELAY = 2.0

_KNOWN = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
_UNKNOWN = "{desc}: working, {elapsed}"

_choice: bool | None = None


def set_progress(show: bool | None) -> None:
    """Choose whether calls that take more than two seconds show a progress bar.

    Parameters
    ----------
    show : bool or None
        True always shows bars, on standard error, and False never does. With None, the default,
        they show in an interactive terminal or a notebook, and not in its worker processes or
        threads. Nothing shows while the variable ``TQDM_DISABLE`` is set.
    """
    global _choice
    _choice = None if show is None else check_flag("show", show)


class _Outermost(threading.local):
    bar: "Bar | None" = None


_outermost = _Outermost()


class Bar:
    """The progress of one call. The core makes its own; a loop in Python uses ``with Bar()``.

    A bar made while another is open only keeps that one's clock running.
    """

    def __init__(self) -> None:
        self._maker = sys._getframe(1)
        self._started = time.monotonic()
        self._share: float | None = None
        self._display: Any = None
        # Ctrl-C can strike where nothing closes a bar, so one whose maker has ended does not count.
        outer = _outermost.bar
        self._outer = outer if outer and _is_running(outer._maker) else None
        _outermost.bar = self._outer or self

    def show(self, share: float | None) -> None:
        """``share`` is how much of the work is done, from 0 to 1, if that is known."""
        if self._outer is not None:
            self._outer.show(self._outer._share)
            return
        self._share = share
        elapsed = time.monotonic() - self._started
        if self._display is None:
            if elapsed < _DELAY or not _is_wanted():
                return
            self._display = _open_display(share, elapsed)
        if self._display.disable:
            return
        self._display.bar_format = _UNKNOWN if share is None else _KNOWN
        self._display.update(min(share or 0.0, 1.0) - self._display.n)

    def close(self) -> None:
        _outermost.bar = self._outer
        # The frame refers to this bar, and the cycle would keep its arrays alive.
        del self._maker
        if self._display is not None:
            # In a notebook, a bar that ends short of its total turns red and stays.
            self._display.total = None
            self._display.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _is_running(frame: FrameType) -> bool:
    caller: FrameType | None = sys._getframe(1)
    while caller and caller is not frame:
        caller = caller.f_back
    return caller is frame


def _is_wanted() -> bool:
    # tqdm's notebook bar ignores the variable.
    if sys.stderr is None or os.environ.get("TQDM_DISABLE"):
        return False
    if _choice is not None:
        return _choice
    import multiprocessing

    if threading.current_thread() is not threading.main_thread():
        return False
    if multiprocessing.parent_process() is not None:
        return False
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or sys.stderr.isatty()


def _open_display(share: float | None, elapsed: float) -> Any:
    with warnings.catch_warnings():
        # In a notebook without ipywidgets, tqdm says so and draws the bar as text.
        warnings.simplefilter("ignore")
        from tqdm.auto import tqdm

    layout = _UNKNOWN if share is None else _KNOWN
    display = tqdm(
        desc=_public_call(), total=1.0, bar_format=layout, leave=False, miniters=0, smoothing=0
    )
    if not display.disable:
        # The clock and the forecast count from the start of the call.
        display.start_t -= elapsed
    return display


def _public_call() -> str:
    """The name of the call by which the user's code entered this package, such as "SVC.fit"."""
    name = "statrs_py"
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith("statrs_py."):
        function = frame.f_code.co_qualname
        if "<locals>" not in function:
            owner = frame.f_locals.get("self")
            method = frame.f_code.co_name
            name = function if owner is None else f"{type(owner).__name__}.{method}"
        frame = frame.f_back
    return name.removesuffix(".__init__")
