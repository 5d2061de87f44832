"""LogisticRegressionCV on ten values of C and five folds. The lasso path has its own benchmark."""

import warnings
from functools import partial as of

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import scale

from benchmarks import datasets
from benchmarks.row import OURS, Row
from benchmarks.rows.linear import dense, fitting, sms_spam, splice
from tests.reference.linear import objective


def standardised(load):
    X, y = load()
    return np.ascontiguousarray(scale(X)), y


def encoded_adult():
    from statrs_py.preprocessing import TableEncoder

    table = datasets.frame("adult")
    y = table.pop("income")
    return TableEncoder().fit_transform(table), y


def searching(module, **parameters):
    def prepare(data):
        warnings.simplefilter("ignore")
        settings = {"use_legacy_attributes": False, **parameters}
        return fitting(module, "LogisticRegressionCV", **settings)(data)

    return prepare


def objectives(data, model):
    """Those of the first fold's fits."""
    X, y = data[0], np.unique(data[1], return_inverse=True)[1]
    train, _ = next(StratifiedKFold(5).split(X, y))
    fits = zip(model.coefs_paths_[0, 0], model.Cs_, strict=True)
    return [objective("logistic", X[train], y[train], f[:, :-1], f[:, -1], C, 0) for f, C in fits]


def are_as_low(ours, theirs):
    return np.all(np.array(ours) <= np.array(theirs) * (1 + 1e-6))


def search(work, shape, data, **parameters):
    contenders = {
        OURS: searching("statrs_py.linear_model"),
        "scikit-learn": searching("sklearn.linear_model", **parameters),
    }
    return Row(f"logistic_cv/{work}", shape, data, contenders, objectives, are_as_low, 12)


SHAPES = {
    "breast cancer": of(standardised, of(load_breast_cancer, return_X_y=True)),
    "digits": of(standardised, of(load_digits, return_X_y=True)),
    "magic": of(standardised, lambda: datasets.arrays("magic").values()),
    "adult, encoded": encoded_adult,
    "splice, one-hot": splice,
    "sms_spam": sms_spam,
    "1e5 x 50": of(dense, 100_000, 50),
    "2e4 x 200 correlated": of(dense, 20_000, 200, correlated=True),
    "1e4 x 50, 5 classes": of(dense, 10_000, 50, 5),
    "500 x 5,000": of(dense, 500, 5000),
}

# By default scikit-learn takes no step at the largest values of C, and ends far from their minima.
ROWS = [search("default", shape, data) for shape, data in SHAPES.items()] + [
    search("to the minima", shape, SHAPES[shape], tol=1e-8, max_iter=10_000)
    for shape in ("digits", "splice, one-hot", "sms_spam")
]
