"""Running out of memory is a ``MemoryError``, never an abort.

Each job runs under a limit on its address space that rises step by step until the job fits, so
that each allocation which raises the peak is the one to fail at some step.
"""

import json
import os
import resource
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

# The searches import this when they first need it, which would fail under a limit.
import sklearn.model_selection  # noqa: F401
from sklearn.base import clone

from statrs_py import (
    distributions,
    hmm,
    impute,
    mcmc,
    montecarlo,
    naive_bayes,
    neighbors,
    preprocessing,
    spatial,
    svm,
)
from tests import models
from tests.contract.problems import MODELS, problem

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and tunes glibc")

LARGE = 1 << 17
FIRST_HEADROOM, GROWTH, MOST_HEADROOM = 2 * LARGE, 1.5, 1 << 29


def many_rows(model):
    is_quadratic = "kernel" in model.get_params() or "radius" in model.get_params()
    return problem(model, 1000 if is_quadratic else 20_000)[:2]


def many_columns(_):
    rng = np.random.default_rng(0)
    cells = np.arange(1000) // 10, rng.integers(0, 1 << 18, 1000)
    return scipy.sparse.csr_array((np.ones(1000), cells), (100, 1 << 18)), np.arange(100) % 3


def fit_and_answer(model, shape):
    rows, labels = shape(model)
    return lambda: models.answers(models.fit(clone(model), rows, labels), rows[:1500])


def takes_wide_rows(model):
    """The others treat a zero as a value like any other, and so read every cell."""
    reads_every_cell = naive_bayes.GaussianNB | naive_bayes.CategoricalNB | naive_bayes.MixedNB
    reads_every_cell |= impute.KNNImputer | neighbors.KernelDensity
    return not isinstance(model, hmm.BaseHMM | reads_every_cell | preprocessing.TableEncoder)


def values(*shape):
    return np.random.default_rng(0).normal(size=shape)


def call(function, *shape):
    argument = values(*shape)
    return lambda: function(argument)


JOBS = {
    **{f"{name}, tall": lambda m=m: fit_and_answer(m, many_rows) for name, m in MODELS.items()},
    **{
        f"{name}, wide": lambda m=m: fit_and_answer(m, many_columns)
        for name, m in MODELS.items()
        if takes_wide_rows(m)
    },
    "tree": lambda: call(lambda x: spatial.KDTree(x).query_ball_point(x[:20_000], 0.02), 50_000, 2),
    "pairs": lambda: call(lambda x: spatial.KDTree(x % 1, boxsize=1).query_pairs(0.004), 50_000, 2),
    "summarize": lambda: call(montecarlo.summarize, 1_000_000),
    "summarize, wide": lambda: call(montecarlo.summarize, 20, 50_000),
    "diagnostics": lambda: call(mcmc.ess, 4, 100_000),
    "categorical": lambda: call(
        lambda x: distributions.Categorical(x * 0 + 1e-5).sample(10**5), 10**5
    ),
    "dense algebra": lambda: call(lambda x: svm.LinearSVC().fit(x, x[:, 0] > x[:, 1]), 1500, 300),
}


def outcome_within(job, headroom):
    """0 if the job fits, 1 for a MemoryError, 2 for another exception, or minus a signal."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    code = 2
    try:
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        limit = pages * resource.getpagesize() + int(headroom)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        job()
        code = 0
    except MemoryError:
        code = 1
    finally:
        os._exit(code)


def last_outcome(job):
    headroom = FIRST_HEADROOM
    while (code := outcome_within(job, headroom)) == 1 and headroom < MOST_HEADROOM:
        headroom *= GROWTH
    return code


@pytest.fixture(scope="module")
def outcomes():
    """From a fresh process, in which every large block is mapped by itself."""
    settings = {"MALLOC_MMAP_THRESHOLD_": str(LARGE), "OMP_NUM_THREADS": "1"}
    root = Path(__file__).parents[2]
    command = [sys.executable, "-m", __name__]
    return json.loads(subprocess.check_output(command, env=os.environ | settings, cwd=root))


def test_each_job_finishes_or_raises_a_memory_error(outcomes):
    assert outcomes == dict.fromkeys(JOBS, 0)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Holes in the heap, which serve the small allocations that no input sizes.
    walls = [bytearray(LARGE // 2) for _ in range(400)][::2]
    chosen = [name for name in JOBS if "".join(sys.argv[1:]) in name]
    print(json.dumps({name: last_outcome(JOBS[name]()) for name in chosen}))
