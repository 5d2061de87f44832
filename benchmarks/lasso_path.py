"""The lasso path of logistic regression against adelie and glmnet, at the same accuracy.

    python -m benchmarks.lasso_path [--adelie PYTHON] [--glmnet RSCRIPT] [SHAPE ...]

The job is 100 penalties, down to a hundredth of the one that lets no column in, on five folds.
Every fit must be within a relative 1e-7 of its minimum, so each peer gets the loosest tolerance
that achieves that. A peer's time is that of its path function alone, on one thread, divided by the
number of cores, as if its folds ran side by side without loss. Ours is the whole of ``fit``.

Neither peer shares our environment, since adelie needs NumPy 1:

    python -m venv /tmp/adelie && /tmp/adelie/bin/pip install adelie "numpy<2"
    micromamba create -p /tmp/glmnet -c conda-forge r-glmnet
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.model_selection import StratifiedKFold

from benchmarks.rows.linear import sms_spam

ACCURACY = 1e-7

# Each reads a path's problem from the folder, as float64 files, and writes its coefficients there.
ADELIE = """
import sys, time, adelie, numpy as np, scipy.sparse
folder, tol = sys.argv[1], float(sys.argv[2])
read = lambda name: np.fromfile(f"{folder}/{name}")
y, (n, d) = read("y"), read("shape").astype(int)
indices, indptr = (read(name).astype(np.int32) for name in ("indices", "indptr"))
X = scipy.sparse.csc_matrix((read("data"), indices, indptr), shape=(n, d))
X = adelie.matrix.sparse(X, copy=True) if X.nnz < n * d / 2 else X.toarray(order="F")
seconds = []
for _ in range(2):
    start = time.perf_counter()
    path = adelie.grpnet(X, adelie.glm.binomial(y), lmda_path=read("lambdas"), tol=tol,
                         irls_tol=max(tol, 1e-9), early_exit=False, progress_bar=False)
    seconds.append(time.perf_counter() - start)
np.column_stack([path.betas.toarray(), path.intercepts]).tofile(f"{folder}/path")
print(min(seconds))
"""
GLMNET = """
suppressMessages(library(glmnet))
arguments <- commandArgs(TRUE)
read <- function(name) readBin(file.path(arguments[1], name), "double", 1e8)
X <- sparseMatrix(read("indices"), p = read("indptr"), x = read("data"), dims = read("shape"),
                  index1 = FALSE)
if (length(X@x) >= prod(dim(X)) / 2) X <- as.matrix(X)
y <- read("y"); lambdas <- read("lambdas"); seconds <- Inf
glmnet.control(fdev = 0, devmax = 1)
for (run in 1:2) seconds <- min(seconds, system.time(
  path <- glmnet(X, y, "binomial", lambda = lambdas, standardize = FALSE,
                 control = list(thresh = as.numeric(arguments[2]), maxit = 1e7)))["elapsed"])
writeBin(c(rbind(as.matrix(path$beta), path$a0)), file.path(arguments[1], "path"))
cat(seconds)
"""


def few_relevant(n_rows, n_cols, correlation=0.0):
    """Normal columns, each correlated with the one before, of which 20 matter."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_cols))
    for j in range(1, n_cols if correlation else 0):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    scores = X[:, rng.choice(n_cols, 20, replace=False)] @ rng.standard_normal(20)
    return X, scores + rng.logistic(size=n_rows) > 0


SHAPES = {
    "500x10000": lambda: few_relevant(500, 10_000),
    "correlated": lambda: few_relevant(1000, 3000, 0.8),
    "5000x500": lambda: few_relevant(5000, 500, 0.5),
    "sms_spam": sms_spam,
    "sms_spam_tf_idf": lambda: sms_spam(tf_idf=True),
}


class Job:
    def __init__(self, shape):
        self.X, labels = SHAPES[shape]()
        self.y = np.unique(labels, return_inverse=True)[1]
        self.folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(self.X, self.y))
        strongest = 0.8 * np.abs(self.X.T @ (self.y - self.y.mean())).max()
        self.Cs = np.logspace(0, 2, 100) / strongest

    def objectives(self, train, path):
        """``path`` has a row for each penalty: the coefficients, and then the intercept."""
        margins = (self.X[train] @ path[:, :-1].T + path[:, -1]).T * (2 * self.y[train] - 1)
        return np.logaddexp(0, -margins).sum(axis=1) + np.abs(path[:, :-1]).sum(axis=1) / self.Cs

    def run_peer(self, command, train, tol):
        """The seconds and the objectives of one fold."""
        X = sparse.csc_array(self.X[train])
        arrays = {name: getattr(X, name) for name in ("data", "indices", "indptr", "shape")}
        arrays |= {"y": self.y[train], "lambdas": 1 / (self.Cs * len(train))}
        with tempfile.TemporaryDirectory() as folder:
            for name, values in arrays.items():
                np.asarray(values, dtype=float).tofile(Path(folder, name))
            seconds = float(subprocess.check_output([*command, folder, str(tol)]))
            path = np.fromfile(Path(folder, "path")).reshape(len(self.Cs), -1)
        return seconds, self.objectives(train, path)

    def run_ours(self, **parameters):
        """The seconds and the objectives of all folds."""
        from statrs_py.linear_model import LogisticRegressionCV

        model = LogisticRegressionCV(
            Cs=self.Cs, l1_ratios=[1], cv=self.folds, use_legacy_attributes=False, **parameters
        )
        seconds = np.inf
        for _ in range(3):
            start = time.perf_counter()
            model.fit(self.X, self.y)
            seconds = min(seconds, time.perf_counter() - start)
        paths = zip(self.folds, model.coefs_paths_[:, 0, :, 0], strict=True)
        return seconds, np.array([self.objectives(train, path) for (train, _), path in paths])


def time_peer(job, command, minima):
    """The seconds for all folds, each at the loosest tolerance that is accurate enough."""
    total = 0.0
    for (train, _), minimum in zip(job.folds, minima, strict=True):
        for tol in 10.0 ** -np.arange(7, 15):
            seconds, values = job.run_peer(command, train, tol)
            if (values / minimum).max() <= 1 + ACCURACY:
                break
        total += seconds
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--adelie", metavar="PYTHON")
    parser.add_argument("--glmnet", metavar="RSCRIPT")
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    arguments = parser.parse_args()
    peers = {
        "adelie": [arguments.adelie, "-c", ADELIE],
        "glmnet": [arguments.glmnet, "-e", GLMNET.strip()],
    }
    peers = {name: command for name, command in peers.items() if command[0]}
    if not peers:
        parser.error("name at least one peer, which also finds the minima")
    for shape in arguments.shapes:
        job, oracle = Job(shape), next(iter(peers.values()))
        minima = np.array([job.run_peer(oracle, train, 1e-14)[1] for train, _ in job.folds])
        ours, values = job.run_ours()
        print(f"{shape}: {ours:.3f} s, within {(values / minima).max() - 1:.0e} of the minima")
        for name, command in peers.items():
            seconds = time_peer(job, command, minima) / min(os.cpu_count() or 1, len(job.folds))
            print(f"    {name}: {seconds:.3f} s, {seconds / ours:.1f} times ours")


if __name__ == "__main__":
    main()
