"""The SIMD level, the thread limit and the cores."""

import ctypes
import os
import platform
import sys
import threading

import threadpoolctl

from statrs_py._statrs import __version__, runtime


def show_config() -> None:
    """Print the version, the SIMD level in use and the number of threads."""
    print(f"statrs_py {__version__} on Python {platform.python_version()}, {platform.machine()}")
    supported = ", ".join(runtime.supported_simd_levels())
    print(f"SIMD level: {runtime.simd_level()} (this processor runs {supported})")
    print(f"threads: {runtime.thread_limit()}")


class _Inherited(int):
    """A limit that a thread only follows. threadpoolctl hands it back when a block ends."""


class _ThreadController(threadpoolctl.LibController):
    """Lets ``threadpoolctl.threadpool_limits`` reach our pool.

    Each thread has its own limit, as in OpenMP, so that blocks in several threads may overlap. One
    that has set none follows the main thread.
    """

    # Programs limit scikit-learn's threads as "openmp", and must still do so after the switch.
    user_api = "openmp"
    internal_api = "statrs_py"
    filename_prefixes = ("_statrs.",)

    def get_num_threads(self) -> int:
        is_own = _on_main_thread() or runtime.own_thread_limit() is not None
        return runtime.thread_limit() if is_own else _Inherited(runtime.thread_limit())

    def set_num_threads(self, num_threads: int) -> None:
        threads = max(num_threads, 1)
        if _on_main_thread():
            runtime.set_thread_limit(threads)
            # It has one of its own if it forked this process.
            runtime.set_own_thread_limit(None)
        else:
            runtime.set_own_thread_limit(None if isinstance(num_threads, _Inherited) else threads)

    def get_version(self) -> str:
        return __version__


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _thread_count(variable: str) -> int:
    """0 unless the variable holds a count. Of a list, by level of nesting, the outermost."""
    first = os.environ.get(variable, "").partition(",")[0].strip()
    return min(int(first), sys.maxsize) if first.isdecimal() else 0


def _openmp_binds_threads() -> bool:
    binding = os.environ.get("OMP_PROC_BIND", "").strip().lower()
    places = os.environ.get("OMP_PLACES") or os.environ.get("GOMP_CPU_AFFINITY")
    return binding != "false" and bool(binding or places)


def _openmp_cores() -> set[int]:
    """The cores in the places of each loaded OpenMP runtime, which are within the job's own."""
    cores: set[int] = set()
    runtimes = threadpoolctl.ThreadpoolController().select(internal_api="openmp")
    for library in (controller.dynlib for controller in runtimes.lib_controllers):
        # Places came with OpenMP 4.5.
        for place in range(getattr(library, "omp_get_num_places", lambda: 0)()):
            members = (ctypes.c_int * library.omp_get_place_num_procs(place))()
            library.omp_get_place_proc_ids(place, members)
            cores.update(members)
    return cores


def _read_environment() -> None:
    """Once, at import: Dask's ``LocalCluster`` later sets variables that are meant for workers."""
    if threads := _thread_count("OMP_NUM_THREADS"):
        runtime.set_thread_limit(threads)
    if threads := _thread_count("OMP_THREAD_LIMIT"):
        runtime.lower_thread_ceiling(threads)
    if sys.platform == "linux" and _openmp_binds_threads():
        # libgomp binds the thread that loads it to one place, before this import or after it.
        runtime.set_job_cores(sorted(os.sched_getaffinity(0) | _openmp_cores()))
    if level := os.environ.get("STATRS_PY_SIMD"):
        try:
            runtime.limit_simd_level(level)
        except ValueError as error:
            raise ValueError(f"STATRS_PY_SIMD: {error}") from None


_read_environment()
threadpoolctl.register(_ThreadController)
