"""Overlapping classes in any number, as counts, which every model takes."""

import warnings

import numpy as np
from sklearn.base import clone

from tests import models

MODELS = models.TRAINABLE | models.VARIANTS


def named(condition):
    return [name for name, model in MODELS.items() if condition(model)]


def problem(model, n_rows=150, seed=0):
    """Rows, labels and queries. Labels come in runs, which gives an HMM something to find."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) // 10 % 3
    rows = rng.poisson(2 + 3 * np.eye(3)[labels]).astype(float)
    rows = models.columns_for(model, rows)
    return rows, labels, rows[: n_rows // 3 : 2].copy()


def fitted(model, rows, labels, **arguments):
    """A fitted clone. A perceptron warns that it cannot separate the classes."""
    model = clone(model)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="statrs_py|tests", category=UserWarning)
        return models.fit(model, rows, labels, **arguments)


def assert_same_answers(found, expected, tolerance=0.0):
    assert found.keys() == expected.keys()
    assert expected
    for method in expected:
        np.testing.assert_allclose(
            found[method], expected[method], rtol=0, atol=tolerance, err_msg=method
        )
