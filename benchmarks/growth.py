"""Times each job at two sizes, to see that its time and memory grow as the algorithm says.

Run it with ``python -m benchmarks.growth``.
"""

import math
from functools import partial

import numpy as np
import scipy.sparse

from benchmarks.measure import measure_call
from benchmarks.results import duration, megabytes, table_line
from statrs_py import (
    distributions,
    hmm,
    kernels,
    linear_model,
    mcmc,
    montecarlo,
    naive_bayes,
    neighbors,
    svm,
)

FACTOR = 10


def classes(n_rows, n_cols=20):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, n_rows)
    return rng.standard_normal((n_rows, n_cols)) + 0.5 * y[:, None], y


def fit(model, n_cols=20):
    return lambda n: partial(model.fit, *classes(n, n_cols))


def fit_sparse(model):
    def prepare(n):
        X = scipy.sparse.random_array((n, 20_000), density=0.002, format="csr", rng=0)
        return partial(model.fit, X, X @ np.cos(np.arange(20_000)) > 0)

    return prepare


def search(n_cols):
    def prepare(n):
        X = classes(n, n_cols)[0]
        return partial(neighbors.NearestNeighbors().fit(X).kneighbors, X)

    return prepare


def svc_predict(n):
    return partial(svm.SVC().fit(*classes(3000)).predict, classes(n)[0])


def spectrum(n):
    letters = np.random.default_rng(0).choice(list("ACGT"), (n, 200))
    return partial(kernels.SpectrumKernel(6), strings := list(map("".join, letters)), strings)


def chain(method):
    def prepare(n):
        model = hmm.GaussianHMM(8, n_iter=3, tol=-np.inf, init_params="")
        model.startprob_, model.transmat_ = np.full(8, 1 / 8), 0.6 * np.eye(8) + 0.05
        model.means_, model.covars_ = np.arange(8.0)[:, None], np.ones((8, 1))
        return partial(getattr(model, method), model.sample(n, random_state=0)[0])

    return prepare


def walk(n):
    def log_density(x):
        return -(x * x).sum(axis=1) / 2

    return partial(mcmc.metropolis, log_density, np.zeros(5), draws=n, vectorized=True, rng=0)


NORMAL = distributions.Normal()

# By name: the call at a size, the smaller size, and how time and memory should grow with it.
JOBS = {
    "kd-tree build, 3 columns": (
        lambda n: partial(neighbors.KDTree, classes(n, 3)[0]),
        500_000,
        "n log n; n",
    ),
    "Neighbours of every row, 3 columns": (search(3), 100_000, "n log n; the result"),
    "Neighbours of every row, 64 columns": (search(64), 5_000, "n²; the result"),
    "SVC fit": (fit(svm.SVC()), 6_000, "n²; n, within `cache_size`"),
    "SVC predict": (svc_predict, 50_000, "n; the result"),
    "Spectrum kernel": (spectrum, 600, "n²; the result"),
    "LinearSVC": (fit(svm.LinearSVC()), 200_000, "n; n"),
    "Logistic regression": (fit(linear_model.LogisticRegression()), 200_000, "n; n"),
    "Logistic regression, sparse": (fit_sparse(linear_model.LogisticRegression()), 30_000, "n; n"),
    "Perceptron, 5 epochs": (fit(linear_model.Perceptron(max_iter=5)), 200_000, "n; n"),
    "GaussianNB": (fit(naive_bayes.GaussianNB()), 200_000, "n; the labels"),
    "HMM score, 8 states": (chain("score"), 1_000_000, "n; constant"),
    "HMM Viterbi": (chain("decode"), 1_000_000, "n; n"),
    "HMM Baum-Welch": (chain("fit"), 500_000, "n; at most n"),
    "Gamma draws": (
        lambda n: partial(distributions.Gamma(2.5).sample, n, rng=0),
        3_000_000,
        "n; the result",
    ),
    "Monte Carlo expectation": (
        lambda n: partial(montecarlo.expectation, np.square, NORMAL, n, rng=0),
        3_000_000,
        "n; constant",
    ),
    "Metropolis, draws per chain": (walk, 2_000, "n log n; n"),
}


def prepare(name, size):
    return JOBS[name][0](size), lambda _: None


def main():
    headings = [
        "Job",
        "n",
        "Time at n",
        f"At {FACTOR} n",
        "Exponent",
        "Peak MB",
        "Expected time; memory",
    ]
    print(table_line(*headings), "|---" * len(headings) + "|", sep="\n")
    for name, (_, size, expected) in JOBS.items():
        small, large = (measure_call(partial(prepare, name, n), 60) for n in (size, FACTOR * size))
        exponent = math.log(large.seconds / small.seconds, FACTOR)
        memory = f"{megabytes(small)}, {megabytes(large)}"
        timings = duration(small.seconds), duration(large.seconds)
        print(
            table_line(name, f"{size:,}", *timings, f"{exponent:.2f}", memory, expected), flush=True
        )


if __name__ == "__main__":
    main()
