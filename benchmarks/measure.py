"""Times one contender on one row, in a fresh process."""

import multiprocessing
import os
import re
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.row import all_rows

# A call is repeated until it has had its runs and its time, or has used up the budget.
LEAST_RUNS = 3
LEAST_SECONDS = 0.2
BUDGET_SECONDS = 1.5

# Each process is forked from a server that has made these slow imports and done nothing else.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([__name__, "pandas", "scipy.stats", "sklearn.svm"])


@dataclass
class Measurement:
    seconds: float
    """The best run; if ``timed_out``, a lower bound."""

    peak_bytes: int | None = None
    """The rise in resident memory during the first run, result included. Linux only."""

    answer: Any = None
    timed_out: bool = False


class UnavailableError(Exception):
    """The contender is not installed, or the data set is absent."""


def measure(row_name: str, contender: str, limit: float, simd_level: str = "") -> Measurement:
    return measure_call(partial(_prepare_row, row_name, contender, simd_level), limit)


def _prepare_row(row_name, contender, simd_level):
    if simd_level:
        from statrs_py._statrs import runtime

        runtime.limit_simd_level(simd_level)
        # For the workers of a grid search.
        os.environ["STATRS_PY_SIMD"] = simd_level
    row = all_rows()[row_name]
    data = row.data()
    return row.contenders[contender](data), partial(row.answer, data)


def measure_call(prepare: Callable[[], tuple[Callable, Callable]], limit: float) -> Measurement:
    """``prepare`` returns the call to time, and a function from its result to an answer.

    The call is stopped if one run takes more than ``limit`` seconds.
    """
    receiver, sender = _PROCESSES.Pipe(duplex=False)
    process = _PROCESSES.Process(target=_serve, args=(prepare, sender))
    process.start()
    sender.close()
    try:
        message = receiver.recv()
        if message == "started":
            if not receiver.poll(limit):
                return Measurement(limit, timed_out=True)
            message = receiver.recv()
        if message == "ran once":
            message = receiver.recv()
    except EOFError:
        message = RuntimeError("the process died")
    finally:
        process.kill()
        process.join()
    if isinstance(message, Exception):
        raise message
    return message


def _serve(prepare, sender):
    warnings.simplefilter("ignore")
    try:
        call, summarise = prepare()
        sender.send("started")
        resident = _reset_peak_memory()
        first, result = _timed(call)
        peak = None if resident is None else _memory("VmHWM") - resident
        sender.send("ran once")
        answer = summarise(result)
        del result
        runs, best, total = 1, first, first
        while total < BUDGET_SECONDS and (runs < LEAST_RUNS or total - first < LEAST_SECONDS):
            seconds = _timed(call)[0]
            runs, best, total = runs + 1, min(best, seconds), total + seconds
        sender.send(Measurement(best, peak, answer))
    except (ModuleNotFoundError, FileNotFoundError) as error:
        sender.send(UnavailableError(str(error)))
    except Exception:
        sender.send(RuntimeError(traceback.format_exc()))


def _timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def _reset_peak_memory():
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return _memory("VmRSS")


def _memory(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
