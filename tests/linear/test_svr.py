import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from statrs_py.svm import LinearSVR
from tests.linear.problems import make, storages
from tests.reference import svm as reference

LOSSES = ["epsilon_insensitive", "squared_epsilon_insensitive"]


def regression(n_rows, n_cols, *, density=1.0, seed=0):
    """Correlated columns, and targets with heavy tails."""
    X, _ = make(n_rows, n_cols, density=density, seed=seed)
    rng = np.random.default_rng(seed)
    return X, X @ rng.normal(size=n_cols) / np.sqrt(n_cols) + rng.standard_t(3, n_rows) + 2


def objective(model, X, y, weights=1.0):
    terms = model.C * weights, model.epsilon, model.loss == LOSSES[1]
    return reference.tube_objective(X, y, model.coef_, model.intercept_, *terms)


def assert_minimal(model, X, y, weights):
    terms = model.C * weights, model.epsilon, model.loss == LOSSES[1], model.fit_intercept
    least = reference.tube_minimum(X, y, *terms)
    assert model.converged_
    assert objective(model, X, y, weights) == pytest.approx(least, rel=2e-5, abs=1e-7)


@parametrize_with_checks([LinearSVR()])
def test_estimator_checks(estimator, check):
    check(estimator)


@given(
    st.tuples(st.integers(2, 40), st.integers(1, 12)),
    st.integers(0, 1000),
    storages,
    st.sampled_from(LOSSES),
    st.sampled_from([0.01, 1, 100]),
    st.sampled_from([0, 0.3, 3]),
    st.booleans(),
)
def test_objective_equals_the_reference(shape, seed, storage, loss, C, epsilon, fit_intercept):
    X, y = regression(*shape, density=[0.4, 1][seed % 2], seed=seed)
    X, y = (X.round(), y.round()) if seed % 3 == 0 else (X, y)
    weights = np.random.default_rng(seed).uniform(0.1, 3, len(y))
    model = LinearSVR(loss=loss, C=C, epsilon=epsilon, fit_intercept=fit_intercept)
    assert_minimal(model.fit(storage(X), y, weights), X, y, weights)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("C", "epsilon"), [(1e-2, 0), (1, 0), (100, 0.5)])
@pytest.mark.parametrize(("density", "storage"), [(1, np.asarray), (0.03, sparse.csr_array)])
def test_wide_data_reaches_the_minimum(density, storage, C, epsilon, loss):
    X, y = regression(60, 320, density=density)
    weights = 1 + np.arange(60) % 3.0
    model = LinearSVR(loss=loss, C=C, epsilon=epsilon).fit(storage(X), y, weights)
    assert_minimal(model, X, y, weights)


@pytest.mark.parametrize(("loss", "epsilon"), [(LOSSES[0], 0), (LOSSES[0], 0.3), (LOSSES[1], 0.3)])
def test_momentum_reaches_the_minimum_on_word_counts(loss, epsilon):
    """Thousands of rows stay free, and common words make plain epochs slow."""
    rng = np.random.default_rng(0)
    rows, words = np.repeat(np.arange(3000), 30), (9000 ** rng.random(90_000)).astype(np.int32)
    X = sparse.csr_array((np.ones(len(words)), (rows.astype(np.int32), words)))
    y = X @ rng.normal(0, 0.3, X.shape[1]) + rng.normal(size=3000)
    parameters = {"loss": loss, "epsilon": epsilon, "C": 3, "fit_intercept": False}
    model = LinearSVR(**parameters).fit(X, y)
    peer = svm.LinearSVR(**parameters, tol=1e-8, max_iter=10**4, random_state=0).fit(X, y)
    assert objective(model, X, y) < objective(peer, X, y) * (1 + 1e-5)
    assert model.n_iter_ < 150


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("epsilon", [0, 0.5])
def test_tall_data_matches_scikit_learn_without_an_intercept(epsilon, loss):
    X, y = regression(12_000, 6)
    parameters = {"loss": loss, "epsilon": epsilon, "C": 0.01, "fit_intercept": False}
    model = LinearSVR(**parameters).fit(X, y)
    peer = svm.LinearSVR(**parameters, tol=1e-6, max_iter=10**5, random_state=0).fit(X, y)
    assert objective(model, X, y) < objective(peer, X, y) * (1 + 1e-5)
    assert_allclose(model.predict(X), X @ peer.coef_, atol=0.05)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_offsets_and_the_unit_of_the_targets_do_not_matter(unit, loss):
    X, y = regression(200, 4)
    expected = LinearSVR(loss=loss, epsilon=0.2).fit(X, y).predict(X)
    model = LinearSVR(loss=loss, epsilon=0.2 * unit, C=unit if loss == LOSSES[0] else 1)
    found = model.fit(X + 1e9, (y + 1e9) * unit).predict(X + 1e9)
    assert_allclose(found / unit - 1e9, expected, atol=1e-4)


def test_a_wild_target_does_not_move_the_fit():
    X, y = regression(200, 4)
    fits = [LinearSVR().fit(X, np.r_[wild, y[1:]]) for wild in (1e3, 1e15)]
    assert_allclose(fits[1].predict(X), fits[0].predict(X), atol=1e-3)


def test_far_targets_that_a_column_explains_are_followed():
    X, y = regression(200, 4)
    is_far = np.arange(200) < 20
    X, y = np.c_[X, 1e6 * is_far], y + 1e7 * is_far
    assert LinearSVR().fit(X, y).coef_[-1] == pytest.approx(10, rel=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_targets_within_one_tube_give_a_constant(loss):
    model = LinearSVR(loss=loss, epsilon=1).fit([[0], [1], [2], [3]], [4, 5, 6, 99], [1, 1, 1, 0])
    assert_array_equal(model.predict([[-9], [9]]), [5, 5])


def test_max_iter_stops_the_fit_and_says_so():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = LinearSVR(max_iter=2).fit(*regression(300, 5))
    assert (model.converged_, model.n_iter_) == (False, 2)


@pytest.mark.parametrize(
    ("parameters", "X", "y", "message"),
    [
        ({"epsilon": -1}, [[0], [1]], [0, 1], "epsilon"),
        ({"loss": "hinge"}, [[0], [1]], [0, 1], "loss"),
        ({}, [[0], [np.nan]], [1, 1], "X contains NaN"),
        ({}, [[0], [np.nan]], [0, 1], "X contains NaN"),
        ({}, [[0], [1]], [0, np.inf], "y contains"),
        ({}, [[0], [1]], [-1e308, 1e308], "y is too large"),
    ],
)
def test_bad_input_is_named(parameters, X, y, message):
    with pytest.raises(ValueError, match=message):
        LinearSVR(**parameters).fit(X, y)
