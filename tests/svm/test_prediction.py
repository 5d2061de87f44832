"""``predict`` tries low precision first, yet follows the decision values exactly."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from statrs_py.svm import SVC, OneClassSVM
from tests.svm.optimality import blobs


def by_decision_values(model, X):
    values = model.decision_function(X)
    if values.ndim == 1:
        return (values >= 0).astype(int)
    # Rounding leaves the votes alone.
    return (values if model.break_ties else values.round()).argmax(axis=1)


def near_the_boundary(model, X):
    """The steps of bisections between rows, which close in on any boundary between them."""
    low, high = X[:16].copy(), X[-16:].copy()
    sides, steps = by_decision_values(model, low), []
    for _ in range(40):
        steps.append((low + high) / 2)
        is_low = (by_decision_values(model, steps[-1]) == sides)[:, None]
        low, high = np.where(is_low, steps[-1], low), np.where(is_low, high, steps[-1])
    # The easy rows come first, or the quickest stage would be given up.
    return np.vstack([X, *steps])


@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 7, 64, 65, 200]),
    st.sampled_from([2, 3, 7]),
    st.sampled_from(["rbf", "rbf", "poly", "sigmoid"]),
    st.sampled_from([0.01, 1, 30]),
    st.sampled_from([0.1, 1, 30]),
    st.booleans(),
)
def test_classes_follow_the_decision_values(seed, n_cols, n_classes, kernel, gamma, C, break_ties):
    X, y = blobs(300, n_cols, n_classes, seed, spread=2)
    gamma = min(gamma, np.inf if kernel == "rbf" else 1) / n_cols
    model = SVC(kernel=kernel, gamma=gamma, C=C, break_ties=break_ties).fit(X, y)
    queries = near_the_boundary(model, X)
    assert_array_equal(model.predict(queries), by_decision_values(model, queries))


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("outlier", [30, 1e4, 1e25, 1e100])
def test_outliers_on_either_side_change_no_class(outlier, storage):
    X, y = blobs(400, 5)
    X[::50, 2] *= outlier
    model = SVC(gamma=0.2).fit(X, y)
    queries = near_the_boundary(model, X)
    assert_array_equal(model.predict(storage(queries)), by_decision_values(model, queries))


@pytest.mark.parametrize("break_ties", [False, True])
def test_a_decision_value_of_zero_is_one_vote_everywhere(break_ties):
    model = SVC(kernel="linear", break_ties=break_ties).fit([[-1], [1], [9]], [0, 1, 2])
    assert model.predict([[0]]) == by_decision_values(model, [[0]]) == 1


def test_assigned_coefficients_of_either_sign():
    X, y = blobs(400, 20)
    model = SVC().fit(X, y)
    model.dual_coef_ = np.random.default_rng(0).normal(size=model.dual_coef_.shape)
    model.intercept_ = model.intercept_ - np.median(model.decision_function(X))
    queries = near_the_boundary(model, X)
    assert_array_equal(model.predict(queries), by_decision_values(model, queries))


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_inliers_follow_the_decision_values(kernel):
    X = blobs(400, 6)[0] + 1
    model = OneClassSVM(kernel=kernel).fit(X)
    queries = near_the_boundary(model, X)
    assert_array_equal(model.predict(queries), 2 * by_decision_values(model, queries) - 1)
