"""The process-wide settings: SIMD level and thread limit."""

import os
import platform

import threadpoolctl

from statrs_py._statrs import __version__, runtime


def show_config() -> None:
    """Print the version, the SIMD level in use and the number of threads."""
    print(f"statrs_py {__version__} on Python {platform.python_version()}, {platform.machine()}")
    supported = ", ".join(runtime.supported_simd_levels())
    print(f"SIMD level: {runtime.simd_level()} (this processor runs {supported})")
    print(f"threads: {runtime.thread_limit()}")


class _ThreadController(threadpoolctl.LibController):
    """Lets ``threadpoolctl.threadpool_limits`` reach our pool."""

    # Programs limit scikit-learn's threads as "openmp", and must still do so after the switch.
    user_api = "openmp"
    internal_api = "statrs_py"
    filename_prefixes = ("_statrs.",)

    def get_num_threads(self) -> int:
        return runtime.thread_limit()

    def set_num_threads(self, num_threads: int) -> None:
        runtime.set_thread_limit(max(num_threads, 1))

    def get_version(self) -> str:
        return __version__


threadpoolctl.register(_ThreadController)

if _level := os.environ.get("STATRS_PY_SIMD"):
    try:
        runtime.limit_simd_level(_level)
    except ValueError as error:
        raise ValueError(f"STATRS_PY_SIMD: {error}") from None
