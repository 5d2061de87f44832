import numpy as np
from scipy import sparse

from statrs_py.linear_model import LogisticRegressionCV
from tests.linear.problems import make


def searched(X, y, **parameters):
    model = LogisticRegressionCV(cv=3, use_legacy_attributes=False, **parameters).fit(X, y)
    return [model.coefs_paths_, model.scores_, model.coef_]


def paths():
    X, y = make(300, 700, density=0.03)
    found = searched(sparse.csr_array(X), y, Cs=np.logspace(-0.5, 0.5, 8), l1_ratios=[0, 1])
    found += searched(*make(60, 900), Cs=np.logspace(-1, 0, 8), l1_ratios=[0, 1])
    return found + searched(*make(3000, 6, 3), Cs=4)


def long_search():
    X, y = make(2000, 400, 3)
    return lambda: LogisticRegressionCV(Cs=300, l1_ratios=[0.9, 1], cv=5, tol=1e-9).fit(X, y)


REPEATABLE = {"paths": paths}
ENDLESS = {"search": long_search}
