"""Living in someone else's process: its thread settings, its memory limit and its exit."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from statrs_py._statrs import runtime

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def output_of(code, **environment):
    """Of a fresh interpreter, which must end cleanly."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


DAEMONS = """
import ctypes, threading, time
import numpy as np
import statrs_py
from statrs_py import _progress
from statrs_py._stats.density import Density
from statrs_py.distributions import Normal
from statrs_py.mcmc import metropolis

def stay(*_):
    inside.add(threading.current_thread().name)
    while True:
        time.sleep(0.001)

class Points:
    __array__ = lambda self, **_: stay()

def through_c(function):
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(function)

def busy(x):
    inside.add("busy")
    return -x * x

_progress.Bar.show = lambda *_: threading.current_thread().name == "poll" and stay()
points = np.zeros(10**6)
calls = {
    "scalar": lambda: Density(stay, vectorized=False)(points),
    "batched": lambda: Density(stay, vectorized=True)(points),
    "ctypes": lambda: Density(through_c(stay), vectorized=True)(points),
    "busy": lambda: [Density(through_c(busy), vectorized=True)(points) for _ in range(10**4)],
    "conversion": lambda: Density(abs, vectorized=True)(Points()),
    "proposal": lambda: metropolis(through_c(lambda x: -x * x), [0.0], proposal=stay),
    "poll": lambda: Density(through_c(abs), vectorized=True)(np.zeros(10**7)),
}
inside = set()
for name, call in calls.items():
    threading.Thread(target=call, name=name, daemon=True).start()
while len(inside) < len(calls):
    time.sleep(0.01)

class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

statrs_py.slow_exit = SlowExit()
"""


def test_python_exits_cleanly_while_daemon_threads_are_in_calls():
    assert output_of(DAEMONS, OMP_NUM_THREADS="4") == ""


def test_the_thread_variables_are_read_at_import():
    code = """
import os, statrs_py, threadpoolctl
os.environ["OMP_NUM_THREADS"] = os.environ["OMP_THREAD_LIMIT"] = "1"
print(statrs_py._statrs.runtime.thread_limit())
threadpoolctl.threadpool_limits(9)
print(statrs_py._statrs.runtime.thread_limit())
"""
    assert output_of(code, OMP_NUM_THREADS="3,2", OMP_THREAD_LIMIT="5").split() == ["3", "5"]


BOUND = """
import ctypes, os, pathlib
os.sched_setaffinity(0, {cores})
{imports}
assert len(os.sched_getaffinity(0)) == 1
from statrs_py.distributions import Normal
import threadpoolctl, time
print(statrs_py._statrs.runtime.thread_limit())
with threadpoolctl.threadpool_limits(2):
    Normal().sample(10**6)

def workers():
    tasks = pathlib.Path("/proc/self/task").iterdir()
    return [int(task.name) for task in tasks if "statrs_py-" in (task / "comm").read_text()]

while [os.sched_getaffinity(worker) for worker in workers()] != [{cores}] * 2:
    time.sleep(0.01)
"""


@on_linux
@pytest.mark.parametrize(
    ("imports", "environment", "n_cores"),
    [
        ("{gomp}; import statrs_py", {"OMP_PROC_BIND": "true"}, 2),
        ("import statrs_py; {gomp}", {"OMP_PLACES": "threads"}, 2),
        ("{gomp}; import statrs_py", {"OMP_PLACES": "cores"}, 1),
    ],
)
def test_openmp_binding_leaves_us_the_cores_of_the_job(imports, environment, n_cores):
    import sklearn  # noqa: F401

    cores = set(sorted(os.sched_getaffinity(0))[:n_cores])
    libraries = [info["filepath"] for info in threadpool_info() if info["prefix"] == "libgomp"]
    if len(cores) < n_cores or not libraries:
        pytest.skip("needs two cores and libgomp")
    imports = imports.format(gomp=f"ctypes.CDLL({libraries[0]!r})")
    assert output_of(BOUND.format(cores=cores, imports=imports), **environment) == str(n_cores)


def test_limits_in_two_threads_may_overlap():
    before, turn = runtime.thread_limit(), threading.Barrier(2, timeout=60)

    def later_block():
        seen = [runtime.thread_limit()]
        with threadpool_limits(1, user_api="openmp"):
            turn.wait()
            turn.wait()
            seen.append(runtime.thread_limit())
        return [*seen, runtime.thread_limit()]

    with ThreadPoolExecutor(1) as pool:
        with threadpool_limits(7, user_api="openmp"):
            other = pool.submit(later_block)
            turn.wait()
            assert runtime.thread_limit() == 7
        turn.wait()
        assert other.result() == [7, 1, before]
    assert runtime.thread_limit() == before


@on_linux
def test_summarize_runs_out_of_memory_without_an_abort():
    code = """
import resource, numpy as np
from statrs_py.montecarlo import summarize
values, outcomes = np.eye(3, 1 << 18), set()
for spare in range(1, 100, 7):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20), -1))
    try:
        outcomes.add(summarize(values).size)
    except MemoryError:
        outcomes.add(0)
    resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
print(sorted(outcomes))
"""
    assert output_of(code) == "[0, 3]"
