"""Stochastic gradient descent: default fits, five epochs of other settings, and streams."""

from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.row import OURS, Row
from benchmarks.rows.perceptron import bundled, dense, repeated, sparse, splice

PIECES = 20


def standardised(load, *arguments):
    X, y = load(*arguments)
    return (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9), y


def hashed(n_rows):
    X, y = sparse(n_rows, 50_000)
    return type(X)((X.data, X.indices * 20, X.indptr), (n_rows, 2**20)), y


def ours(**options):
    from statrs_py.linear_model import SGDClassifier

    return SGDClassifier(random_state=0, **options)


def scikit_learn(**options):
    from sklearn.linear_model import SGDClassifier

    return SGDClassifier(random_state=0, **options)


def fit(library, options, data):
    # Starting scikit-learn's threads takes longer than a small fit.
    model = library(n_jobs=-1 if len(data[1]) > 5000 else None, **options)
    return lambda: model.fit(*data)


def stream(library, options, data):
    X, y = data
    pieces = [(X[rows], y[rows]) for rows in np.array_split(np.arange(len(y)), PIECES)]
    classes = np.unique(y)

    def learn():
        model = library(**options)
        for piece in pieces:
            model.partial_fit(*piece, classes=classes)
        return model

    return learn


def row(shape, data, setup=fit, **options):
    return Row(
        f"sgd/{setup.__name__}",
        shape,
        data,
        {
            OURS: partial(setup, ours, options),
            "scikit-learn": partial(setup, scikit_learn, options),
        },
        answer=lambda data, model: model.score(*data),
        # The orders differ, and the last iterate's accuracy swings with the last few rows.
        agrees=lambda accuracy, peer: accuracy >= peer - 0.05,
        target=6,
    )


five_epochs = partial(row, max_iter=5, tol=None)


ROWS = [
    row("50,000 x 20", partial(dense, 50_000, 20)),
    row("50,000 x 20, logistic", partial(dense, 50_000, 20), loss="log_loss"),
    row("20,000 x 300 float32", partial(dense, 20_000, 300, dtype=np.float32)),
    row("digits", partial(standardised, bundled, "digits")),
    row("magic, logistic", partial(standardised, repeated, datasets.magic, 1), loss="log_loss"),
    row("letter, 26 classes", partial(standardised, repeated, datasets.letter, 1)),
    row("splice, sparse", splice),
    row("sparse 20,000 x 50,000, logistic", partial(sparse, 20_000, 50_000), loss="log_loss"),
    five_epochs("50,000 x 50, elastic net", partial(dense, 50_000, 50), penalty="elasticnet"),
    five_epochs(
        "30,000 x 50, 10 classes, logistic, averaged",
        partial(dense, 30_000, 50, 10),
        loss="log_loss",
        average=True,
    ),
    row("20 x 1,000 x 50, 3 classes", partial(dense, 20_000, 50, 3), stream, average=True),
    row(
        "20 x 1,000 x 1,048,576 sparse, logistic", partial(hashed, 20_000), stream, loss="log_loss"
    ),
]
