import functools

import numpy as np
from scipy import sparse

from statrs_py.linear_model import LogisticRegression
from statrs_py.svm import LinearSVC, LinearSVR
from tests.linear.problems import make

problem = functools.cache(make)


def fitted(model, X, y):
    model.fit(X, y)
    return [model.coef_, model.intercept_, model.decision_function(X)]


def logistic():
    X, y = problem(12_000, 13)
    X_wide, y_wide = problem(600, 700, 3, density=0.1)
    wide = LogisticRegression(C=0.1, l1_ratio=0.5)
    found = fitted(LogisticRegression(), X, y) + fitted(wide, sparse.csr_array(X_wide), y_wide)
    return [*found, wide.predict_proba(X_wide)]


def svc():
    X, y = problem(3000, 6, 3)
    X_wide, y_wide = problem(600, 700, 3, density=0.1)
    joint = LinearSVC(multi_class="crammer_singer", tol=1e-2)
    return fitted(joint, np.float32(X), y) + fitted(LinearSVC(C=0.01), X_wide, y_wide)


def svr():
    X, y = problem(3000, 6, 3)
    X_wide, y_wide = problem(600, 700, 3, density=0.1)
    return [LinearSVR().fit(X, y).coef_, LinearSVR(C=0.01).fit(X_wide, y_wide).coef_]


def wide():
    X, y = problem(70, 2100, 3)
    X_sparse, y_sparse = problem(600, 700, 2, density=0.02)
    found = fitted(LogisticRegression(), X, y) + fitted(LogisticRegression(), X, y == 0)
    found += fitted(LinearSVC("l1"), X, y)
    return found + fitted(LinearSVC("l1"), sparse.csr_array(X_sparse), y_sparse)


def gradient_descent():
    X, y = make(50_000, 40)
    X = X[:, :1] + X * np.logspace(0, -6, 40)
    return lambda: LogisticRegression(C=1e12, solver="gd", tol=0, max_iter=10**9).fit(X, y)


REPEATABLE = {"logistic": logistic, "svc": svc, "svr": svr, "wide linear": wide}
ENDLESS = {"gradient descent": gradient_descent}
