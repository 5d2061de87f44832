"""Runs cases in a forked process, so that a crash or a hang is a finding and not the end."""

import io
import math
import multiprocessing
import resource
import signal
import sys
import time
import warnings
from pathlib import Path

MEMORY_CAP = 1 << 30
# Filling this much before a MemoryError shows that the size was not checked first.
MEMORY_WASTED = 1 << 28

# The inputs are tiny. Limits are on processor time, so that a busy machine cannot exceed them.
SECONDS_TO_FINISH = 3
SECONDS_TO_STOP = 3
# Only a deadlock uses no processor time.
SECONDS_ON_THE_CLOCK = 300


class OutOfTime(BaseException):
    pass


def find_faults(make_case, numbers):
    """Yields a line about each case that ends badly. ``make_case(number)`` returns a `Case`."""
    processes = multiprocessing.get_context("fork")
    position = processes.RawValue("q", 0)
    while position.value < len(numbers):
        receiver, sender = processes.Pipe(duplex=False)
        child = processes.Process(target=_run, args=(make_case, numbers, position, sender))
        child.start()
        sender.close()
        try:
            fault = receiver.recv()
        except EOFError:
            fault = None
        child.join()
        if child.exitcode:
            is_hang = -child.exitcode in (signal.SIGXCPU, signal.SIGALRM)
            fault = "a hang that Ctrl-C cannot stop" if is_hang else f"a crash ({child.exitcode})"
        if fault:
            number = numbers[position.value]
            yield f"case {number}: {make_case(number).description}: {fault}"
        position.value += 1


def _run(make_case, numbers, position, sender):
    """Stops at the first fault, with ``position`` at its case."""
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, _stop)
    sys.stdout = sys.stderr = io.StringIO()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    _limit(resource.RLIMIT_AS, pages * resource.getpagesize() + MEMORY_CAP)
    while position.value < len(numbers):
        if fault := _fault_of(make_case(numbers[position.value])):
            sender.send(fault)
            return
        position.value += 1


def _fault_of(case):
    _limit(
        resource.RLIMIT_CPU, math.ceil(time.process_time()) + SECONDS_TO_FINISH + SECONDS_TO_STOP
    )
    signal.alarm(SECONDS_ON_THE_CLOCK)
    signal.setitimer(signal.ITIMER_PROF, 0.1 if case.may_be_long else SECONDS_TO_FINISH)
    try:
        for step in case.steps:
            peak = _peak_memory()
            try:
                step()
            except MemoryError:
                if _peak_memory() - peak > MEMORY_WASTED and not case.may_be_long:
                    return "memory was filled before the size was refused"
            except Exception as error:
                if "internal error" in str(error):
                    return f"a panic ({error})"
    except OutOfTime:
        return None if case.may_be_long else "a hang"
    except BaseException as error:
        return f"a panic ({error!r})"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _stop(*_):
    raise OutOfTime


def _limit(kind, value):
    resource.setrlimit(kind, (value, resource.getrlimit(kind)[1]))


def _peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
