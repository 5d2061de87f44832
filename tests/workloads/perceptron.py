import warnings
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from statrs_py.linear_model import KernelPerceptron, Perceptron, SGDClassifier
from tests.perceptron.common import noisy


def primal(shape, storage=np.asarray, **options):
    X, y = noisy(*shape)
    model = Perceptron(**options).partial_fit(storage(X * (X > 0)), y, classes=np.unique(y))
    return [model.coef_, model.intercept_]


def descent(shape, storage=np.asarray, **options):
    X, y = noisy(*shape)
    model = SGDClassifier(alpha=0.01, tol=0.1, n_iter_no_change=1, random_state=0, **options)
    model.fit(storage(X * (X > 0)), y)
    return [model.coef_, model.intercept_]


def solved(shape):
    X, _ = noisy(*shape)
    model = Perceptron().fit(X + 100, X.sum(axis=1) > 0.5)
    return [model.coef_, model.intercept_]


def averaged(shape):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = Perceptron().fit(*noisy(*shape))
    return [model.coef_, model.intercept_]


def dual(shape):
    X, y = noisy(*shape)
    model = KernelPerceptron().fit(X, y)
    return [model.alpha_, model.decision_function(X)]


def endless(model, n_rows):
    X, y = noisy(n_rows, 2)
    return lambda: model.fit(X, y)


REPEATABLE = {
    "binary": partial(primal, (35_000, 6)),
    "elastic net": partial(primal, (3000, 30, 9), penalty="elasticnet"),
    "sparse": partial(primal, (9000, 30, 9), sparse.csr_array),
    "logistic descent": partial(descent, (3000, 70, 5), loss="log_loss", penalty="elasticnet"),
    "sparse descent": partial(descent, (9000, 30, 5), sparse.csr_array, average=True),
    "hulls": partial(solved, (9000, 21)),
    "relaxation": partial(solved, (1500, 301)),
    "averaged": partial(averaged, (9000, 6, 5)),
    "dual": partial(dual, (300, 40, 3)),
    "dual in blocks": partial(dual, (1500, 12)),
}
ENDLESS = {
    "primal": partial(endless, Perceptron(max_iter=10**9), 50_000),
    "descent": partial(endless, SGDClassifier(max_iter=10**9, tol=None), 50_000),
    "dual": partial(endless, KernelPerceptron(max_iter=10**9), 5000),
}
