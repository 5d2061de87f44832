"""The perceptron, for five shuffled epochs and with each library's defaults."""

from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.row import OURS, Row

CALLS = 200


def noisy_labels(X, n_classes, rng):
    """A linear rule with noise, so that about one row in seven is a mistake."""
    scores = X @ rng.normal(size=(X.shape[1], n_classes))
    return (scores + 0.3 * scores.std() * rng.normal(size=scores.shape)).argmax(axis=1)


def dense(n_rows, n_cols, n_classes=2, dtype=np.float64):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, n_cols), dtype=dtype)
    X -= 0.5
    return X, noisy_labels(X, n_classes, rng)


def sparse(n_rows, n_cols, n_classes=2, per_row=40):
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    columns = np.sort(n_cols ** rng.random((n_rows, per_row)), axis=1).astype(np.int32)
    offsets = per_row * np.arange(n_rows + 1, dtype=np.int32)
    X = csr_array((rng.normal(size=columns.size), columns.ravel(), offsets), (n_rows, n_cols))
    X.sum_duplicates()
    return X, noisy_labels(X, n_classes, rng)


def repeated(load, times):
    X, _, y, _ = load()
    return np.tile(X, (times, 1)), np.tile(y, times)


def separable(n_rows, n_cols):
    """With the thin margin that a hyperplane through a cloud leaves."""
    X = np.random.default_rng(1).normal(size=(n_rows, n_cols))
    return X, X.sum(axis=1) > 0.3 * n_cols**0.5


def bundled(name):
    import sklearn.datasets

    return getattr(sklearn.datasets, f"load_{name}")(return_X_y=True)


def splice():
    from sklearn.preprocessing import OneHotEncoder

    table = datasets.frame("splice")
    return OneHotEncoder().fit_transform(list(map(list, table["sequence"]))), table["class"]


def adult():
    import pandas as pd

    table = datasets.frame("adult")
    return pd.get_dummies(table.drop(columns="income")), table["income"]


def hashed(n_rows):
    X, y = sparse(n_rows, 50_000)
    return type(X)((X.data, X.indices * 335, X.indptr), (n_rows, 2**24)), y


def ours():
    from statrs_py.linear_model import Perceptron

    return Perceptron


def scikit_learn():
    from sklearn.linear_model import Perceptron

    return partial(Perceptron, n_jobs=-1)


def fit(library, options, data):
    model = library()(max_iter=5, tol=None, **options)
    return lambda: model.fit(*data)


def fit_by_default(library, data):
    # Starting scikit-learn's threads takes longer than a small fit.
    model = library()(n_jobs=-1 if len(data[1]) > 5000 else None)
    return lambda: model.fit(*data)


def stream(library, data):
    model = library()(n_jobs=None).partial_fit(*data, classes=np.unique(data[1]))
    return lambda: [model.partial_fit(*data) for _ in range(CALLS)] and model


def predict_rows(library, data):
    X, y = data
    model = library()(max_iter=5, tol=None).fit(X, y)
    rows = [X[i : i + 1] for i in range(CALLS)]
    return lambda: [model.predict(row) for row in rows] and model


def row(work, shape, data, target, setup=None, **options):
    setup = setup or (lambda library, data: fit(library, options, data))
    return Row(
        f"perceptron/{work}",
        shape,
        data,
        {OURS: partial(setup, ours), "scikit-learn": partial(setup, scikit_learn)},
        answer=lambda data, model: model.score(*data),
        # The orders differ, and the last iterate's accuracy swings with the last few rows.
        agrees=lambda accuracy, peer: accuracy >= peer - 0.12,
        target=target,
        units=(lambda _: CALLS) if setup in (stream, predict_rows) else None,
    )


default = partial(row, "default", target=2, setup=fit_by_default)


ROWS = [
    row("binary", "100,000 x 20", partial(dense, 100_000, 20), 8),
    row("binary", "1,000,000 x 10", partial(dense, 1_000_000, 10), 8),
    row("binary", "500,000 x 50", partial(dense, 500_000, 50), 8),
    row("binary", "300,000 x 100 float32", partial(dense, 300_000, 100, dtype=np.float32), 8),
    row("binary", "100,000 x 300", partial(dense, 100_000, 300), 8),
    row("binary", "magic x 10", partial(repeated, datasets.magic, 10), 8),
    row("binary", "sparse 200,000 x 50,000", partial(sparse, 200_000, 50_000), 8),
    row("binary", "100,000 x 50 elastic net", partial(dense, 100_000, 50), 8, penalty="elasticnet"),
    row("multiclass", "500,000 x 20, 3 classes", partial(dense, 500_000, 20, 3), 16),
    row("multiclass", "200,000 x 50, 10 classes", partial(dense, 200_000, 50, 10), 16),
    row("multiclass", "100,000 x 200, 5 classes", partial(dense, 100_000, 200, 5), 16),
    row("multiclass", "letter x 7, 26 classes", partial(repeated, datasets.letter, 7), 16),
    row(
        "multiclass", "sparse 100,000 x 50,000, 8 classes", partial(sparse, 100_000, 50_000, 8), 16
    ),
    row("predict", "one row", partial(dense, 2000, 20, 3), 20, predict_rows),
    row("partial_fit", "100 x 20, 3 classes", partial(dense, 100, 20, 3), 1, stream),
    default("wine", partial(bundled, "wine")),
    default("breast cancer", partial(bundled, "breast_cancer")),
    default("digits", partial(bundled, "digits")),
    default("adult, frame", adult),
    default("splice, sparse", splice),
    default("10,000 x 50, separable", partial(separable, 10_000, 50)),
    default("10,000 x 50, overlapping", partial(dense, 10_000, 50)),
    default("5,000 x 200, overlapping", partial(dense, 5000, 200)),
    default("sparse 20,000 x 5,000, separable", partial(sparse, 20_000, 5000)),
    default("sparse 30,000 x 2,000, 8 classes, overlapping", partial(sparse, 30_000, 2000, 8)),
    default("sparse 5,000 x 16,777,216", partial(hashed, 5000)),
]
