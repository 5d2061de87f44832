"""``SVCCV`` against ``GridSearchCV(n_jobs=-1)``: its default grid, five folds and the last fit."""

import importlib
from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.row import OURS, Row
from benchmarks.rows import svm


def sample(data, n_rows):
    X, _, y, _ = data()
    rows = np.random.default_rng(0).permutation(len(y))[:n_rows]
    return (X if hasattr(X, "tocsr") else np.asarray(X))[rows], np.asarray(y)[rows]


def grid(X):
    """Every contender gets the same numbers."""
    dense = X.toarray() if hasattr(X, "tocsr") else X
    return [0.1, 1, 10, 100, 1000], list(4.0 ** np.arange(-3, 2) / dense.var(axis=0).sum())


def ours(data):
    from statrs_py.svm import SVCCV

    return partial(SVCCV(*grid(data[0])).fit, *data)


def grid_search(module, data):
    from sklearn.model_selection import GridSearchCV

    model, (Cs, gammas) = importlib.import_module(module).SVC(), grid(data[0])
    # Starts the workers.
    GridSearchCV(model, {"C": Cs}, cv=2, n_jobs=-1).fit(data[0][:100], np.arange(100) % 2)
    return partial(GridSearchCV(model, {"C": Cs, "gamma": gammas}, n_jobs=-1).fit, *data)


def row(shape, data, n_rows, first="scikit-learn"):
    """``first`` is the peer that is likely to be faster."""
    peers = sorted(["scikit-learn", "intelex"], key=lambda peer: peer != first)
    return Row(
        work="svc/search",
        shape=shape,
        data=partial(sample, data, n_rows),
        contenders={OURS: ours} | {peer: partial(grid_search, svm.MODULES[peer]) for peer in peers},
        answer=lambda data, search: search.best_score_,
        agrees=lambda ours, theirs: abs(ours - theirs) <= 0.002,
        target=30,
    )


ROWS = [
    row("iris 120x4, 3 classes", svm.iris, 120),
    row("magic 2000x10", datasets.magic, 2000, "intelex"),
    row("digits 1000x64, 10 classes", svm.digits, 1000),
    row("letter 1500x16, 26 classes", datasets.letter, 1500),
    row("adult 1500x108", partial(svm.adult, 5000), 1500, "intelex"),
    row("splice 1000x240, 3 classes", svm.splice, 1000, "intelex"),
    row("sms_spam 1000 rows, sparse", svm.spam, 1000, "intelex"),
    row("1500x400", partial(svm.synthetic, 1500, 400), 1500, "intelex"),
]
