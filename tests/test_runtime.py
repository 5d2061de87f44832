"""The promises that hold for every family: SIMD levels, threads, fork and Ctrl-C."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_limits

import statrs_py
from statrs_py._statrs import runtime
from tests.interrupts import assert_ctrl_c_stops
from tests.workloads import collect, fingerprint

each_workload = pytest.mark.parametrize("name", collect("REPEATABLE"))


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@each_workload
def test_same_bits_at_each_simd_level(name):
    original, results = runtime.simd_level(), set()
    try:
        for level in runtime.supported_simd_levels():
            runtime.limit_simd_level(level)
            results.add(fingerprint(name))
    finally:
        runtime.limit_simd_level(original)
    assert len(results) == 1


@each_workload
def test_same_bits_on_any_number_of_threads(name):
    expected = fingerprint(name)
    for threads in (1, 5):
        with threadpool_limits(threads, user_api="openmp"):
            assert runtime.thread_limit() == threads
            assert fingerprint(name) == expected


# A workload's own filter does not hold while other threads change the filters too.
@pytest.mark.filterwarnings("ignore:Perceptron did not converge")
@each_workload
def test_same_bits_from_several_python_threads(name):
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(fingerprint, [name] * 3)) == {fingerprint(name)}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@each_workload
def test_same_bits_after_fork(name):
    expected = fingerprint(name)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fingerprint, [name]).get(timeout=120) == expected


@pytest.mark.parametrize("name", collect("ENDLESS"))
def test_ctrl_c_stops_a_long_call(name):
    assert_ctrl_c_stops(collect("ENDLESS")[name](), after=0.3)


def test_environment_sets_simd_level_and_threads():
    lowest = runtime.supported_simd_levels()[0]
    code = "import statrs_py; statrs_py.show_config()"
    shown = run_python(code, STATRS_PY_SIMD=lowest, OMP_NUM_THREADS="3").stdout
    assert f"statrs_py {statrs_py.__version__}" in shown
    assert f"SIMD level: {lowest}" in shown
    assert "threads: 3" in shown
    assert "STATRS_PY_SIMD" in run_python(code, STATRS_PY_SIMD="fastest").stderr
