import numpy as np

from statrs_py.preprocessing import TableEncoder


def encoded(sparse_output):
    def work():
        rng = np.random.default_rng(0)
        X = np.hstack([rng.normal(1e6, 1, (30_000, 5)), rng.integers(0, 6, (30_000, 2))])
        X[rng.random(X.shape) < 0.05] = np.nan
        kinds = dict.fromkeys([5, 6], "categorical")
        rows = TableEncoder(kinds=kinds, drop="first", sparse_output=sparse_output).fit_transform(X)
        return [rows.data, rows.indices, rows.indptr] if sparse_output else [rows]

    return work


REPEATABLE = {"dense": encoded(False), "sparse": encoded(True)}

# One pass over whatever fits in memory is short.
ENDLESS = {}
