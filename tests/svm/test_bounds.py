"""``l1_min_c`` is where the first coefficient leaves 0."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from statrs_py.linear_model import LogisticRegression
from statrs_py.svm import LinearSVC, l1_min_c
from tests.linear.problems import make, problems, storages


@given(problems(), storages, st.sampled_from(["log", "squared_hinge"]), st.booleans())
def test_coefficients_appear_just_above_it(problem, storage, loss, fit_intercept):
    X, y, _ = problem
    X[0, 0] += 1
    least = l1_min_c(storage(X), y, loss=loss, fit_intercept=fit_intercept)
    model = LogisticRegression(l1_ratio=1) if loss == "log" else LinearSVC("l1")
    model.set_params(fit_intercept=fit_intercept)
    assert not model.set_params(C=0.99 * least).fit(X, y).coef_.any()
    assert model.set_params(C=1.01 * least).fit(X, y).coef_.any()


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_an_offset_does_not_move_it(storage):
    X, y = make(100, 3, 3)
    assert l1_min_c(storage(X + 1e9), y) == pytest.approx(l1_min_c(X, y), rel=1e-5)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0.1], [0.1], [0.1]], [0, 1, 1], "ill-posed"),
        (sparse.csr_array([[0.1]] * 7), [0, 1, 1, 1, 0, 1, 0], "ill-posed"),
        ([[0], [1]], [1, 1], "2 classes"),
        ([[0], [np.nan]], [0, 1], "NaN"),
    ],
)
def test_bad_input_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        l1_min_c(X, y)
