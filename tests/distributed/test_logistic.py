import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from statrs_py import distributed
from statrs_py.linear_model import LogisticRegression
from tests.distributed.helpers import assert_same_state, both_fits, spread, table

PATH = ("n_iter_", "loss_curve_", "violation_")


def assert_same_fit(ours, expected, X):
    assert ours.converged_
    assert_same_state(ours, expected, rtol=1e-4, atol=1e-5, skip=PATH)
    np.testing.assert_allclose(ours.loss_curve_[-1], expected.loss_curve_[-1], rtol=1e-9)
    np.testing.assert_allclose(ours.predict_proba(X), expected.predict_proba(X), atol=1e-5)
    if ours.l1_ratio:
        np.testing.assert_array_equal(ours.coef_ == 0, expected.coef_ == 0)


@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (2, {}),
        (3, {"class_weight": "balanced"}),
        (2, {"C": 0.03, "l1_ratio": 1, "fit_intercept": False}),
        (3, {"C": 0.05, "l1_ratio": 0.5}),
        (3, {"C": np.inf}),
        (4, {"class_weight": {"ant": 3, "bee": 0}}),
    ],
    ids=str,
)
def test_equals_the_fit_on_one_machine(n_classes, parameters):
    X, y = table(n_classes)
    weights = np.random.default_rng(1).integers(3, size=len(y)) * (np.arange(len(y)) > 0)
    model = LogisticRegression(tol=1e-7, **parameters)
    assert_same_fit(*both_fits(model, X, y, weights if n_classes > 2 else None), X)


def test_unscaled_and_constant_columns_in_a_frame():
    X, y = table()
    frame = pd.DataFrame(X * [1e6, 1e-3, 0, 1] + [0, 0, 7, 1.7e9], columns=list("abcd"))
    lazy = dd.from_pandas(frame.assign(label=y), npartitions=3)
    ours = distributed.fit(LogisticRegression(tol=1e-7), lazy[list("abcd")], lazy.label)
    assert_same_fit(ours, LogisticRegression(tol=1e-7).fit(frame, y), frame)


@pytest.mark.parametrize(("n_columns", "l1_ratio"), [(8, 0), (300, 1)])
def test_sparse_blocks(n_columns, l1_ratio):
    X, y = table(3 - l1_ratio, n_columns=n_columns)
    X = X.clip(0).astype(np.float32)
    blocks = da.from_array(X, chunks=(350, -1)).map_blocks(sparse.csr_matrix)
    model = LogisticRegression(C=0.07, l1_ratio=l1_ratio, tol=1e-7)
    expected = LogisticRegression(**model.get_params()).fit(X, y)
    assert expected.coef_.any()
    assert_same_fit(distributed.fit(model, blocks, da.from_array(y)), expected, X)


def test_a_warm_start_at_the_answer_has_little_to_do():
    X, y = table()
    model = LogisticRegression(warm_start=True).fit(X, y)
    assert distributed.fit(model, *spread(X, y)).n_iter_[0] <= 1


def test_separation_in_one_partition_is_reported():
    X, y = table(2)
    X[:, 0] = np.arange(len(y)) > len(y) - 20
    with pytest.warns(ConvergenceWarning, match=r"separated.* by column 0\."):
        model = distributed.fit(LogisticRegression(C=np.inf), *spread(X, y))
    assert not model.converged_


def test_gradient_descent_takes_the_same_steps():
    X, y = table(2)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        ours, expected = both_fits(LogisticRegression(solver="gd", max_iter=2), X, y)
    assert_same_state(ours, expected, rtol=1e-8)
