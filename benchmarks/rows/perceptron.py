"""The perceptron, for the same five shuffled epochs as scikit-learn's."""

from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.row import OURS, Row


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


def ours():
    from statrs_py.linear_model import Perceptron

    return Perceptron


def scikit_learn():
    from sklearn.linear_model import Perceptron

    return partial(Perceptron, n_jobs=-1)


def fit(library, options, data):
    model = library()(max_iter=5, tol=None, **options)
    return lambda: model.fit(*data)


def predict_rows(library, data):
    X, y = data
    model = library()(max_iter=5, tol=None).fit(X, y)
    rows = [X[i : i + 1] for i in range(1000)]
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
    )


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
    row("predict", "1,000 single rows", partial(dense, 2000, 20, 3), 20, predict_rows),
]
