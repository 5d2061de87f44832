"""What holds for both estimators, under every loss and penalty."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from statrs_py._statrs import linear
from statrs_py.linear_model import LogisticRegression
from statrs_py.svm import LinearSVC
from tests.linear.problems import make

DEFAULTS = [LogisticRegression(), LinearSVC()]
VARIANTS = [LogisticRegression(l1_ratio=0.5), LinearSVC("l1"), LinearSVC(loss="hinge")]
each_default = pytest.mark.parametrize("model", DEFAULTS, ids=repr)
each_variant = pytest.mark.parametrize("model", DEFAULTS + VARIANTS, ids=repr)


def scores(model, X, y, weights=None):
    return clone(model).fit(X, y, weights).decision_function(X)


@parametrize_with_checks(DEFAULTS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@each_variant
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("offset", [1e3, 1e5, 1.7e9])
@pytest.mark.parametrize("n_rows", [200, 8000])
def test_a_shift_changes_no_score(model, n_rows, offset, storage):
    X, y = make(n_rows, 5, 3, density=0.6)
    shifted = storage(X + np.array([offset, 0, 0, -offset, 0]))
    found, expected = (np.diff(scores(model, data, y)) for data in (shifted, X))
    assert_allclose(found, expected, atol=1e-4 if n_rows < 1000 else 0.03)


@each_variant
def test_weights_are_repeats(model):
    X, y = make(150, 4, 4)
    counts = np.arange(150) % 4
    X[counts == 0] = 1e200
    weighted = clone(model).fit(X, y, counts)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_array_equal(weighted.classes_, repeated.classes_)
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-4)


@each_default
def test_class_weights_are_sample_weights(model):
    X, y = make(150, 4, 3)
    by_class = clone(model).set_params(class_weight={2: 5})
    assert_allclose(scores(by_class, X, y), scores(model, X, y, np.where(y == 2, 5, 1)))


def with_duplicates(X):
    twice = sparse.csr_array(np.hstack([X, X]) / 2)
    return sparse.csr_array((twice.data, twice.indices % X.shape[1], twice.indptr), X.shape)


@each_default
@pytest.mark.parametrize(
    "storage",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        np.float32,
        np.int16,
        pd.DataFrame,
        pl.DataFrame,
        sparse.csc_matrix,
        with_duplicates,
        lambda X: sparse.csr_array(X[:, ::-1])[:, np.arange(6)[::-1]],
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: sparse.csr_array(X, dtype=np.float32),
    ],
)
def test_storage_does_not_matter(model, storage):
    X, y = make(150, 6, 3)
    X, labels = X.round(), np.array(["a", "b", "c"])[y]
    assert_allclose(scores(model, storage(X), labels), scores(model, X, y), atol=1e-7)


@each_variant
def test_constant_columns_give_the_commonest_class(model):
    for X in (np.full((7, 2), 0.1), sparse.csr_array((7, 400))):
        fitted = clone(model).fit(X, [0, 1, 1, 1, 1, 0, 1])
        assert fitted.predict(X).all()
        assert not fitted.coef_.any()


@each_default
def test_tiny_columns_still_get_their_coefficients(model):
    X, y = make(20_000, 4)
    coef = clone(model).fit(X * 1e-7, y).coef_[0]
    direction = (X - X.mean(axis=0)).T @ y
    assert_allclose(coef / np.linalg.norm(coef), direction / np.linalg.norm(direction), atol=1e-3)


@each_variant
@pytest.mark.parametrize("shape", [(200, 5), (50, 400)])
def test_too_few_iterations_are_reported(model, shape):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = clone(model).set_params(max_iter=1).fit(*make(*shape))
    assert not model.converged_
    assert model.violation_ > model.tol
    assert model.n_iter_ == 1


@each_variant
@pytest.mark.parametrize("shape", [(200, 5), (30, 320)])
def test_a_tolerance_of_zero_ends_at_rounding(model, shape):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = clone(model).set_params(tol=0).fit(*make(*shape))
    assert model.violation_ < 1e-6
    assert model.converged_ == (model.violation_ == 0) == (not caught)
    assert all("rounding errors stopped it" in str(warning.message) for warning in caught)


@each_variant
def test_empty_columns_change_nothing(model):
    X, y = make(100, 30, 3, density=0.3)
    X, columns = sparse.csr_array(X), 5 + 1000 * np.arange(30)
    hashed = sparse.csr_array((X.data, columns[X.indices], X.indptr), shape=(100, 2**15))
    found, expected = (clone(model).fit(data, y).coef_ for data in (hashed, X))
    assert_array_equal(found[:, columns], expected)
    assert np.count_nonzero(found) == np.count_nonzero(expected)
    hashed.data[0] = np.nan
    with pytest.raises(ValueError, match=f"NaN at row 0, column {hashed.indices[0]}"):
        clone(model).fit(hashed, y)


@each_variant
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(20_000, 4), (40, 400)])
def test_a_bad_value_is_found_wherever_it_is(model, shape, storage):
    X, y = make(*shape)
    X[37, 2], weights = np.inf, np.arange(len(y)) != 37
    with pytest.raises(ValueError, match="infinity at row 37, column 2"):
        clone(model).fit(storage(X), y, weights)


@each_default
@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"C": -1}, [0, 1, 0], "C must be"),
        ({"tol": np.nan}, [0, 1, 0], "tol must be"),
        ({"penalty": "l3"}, [0, 1, 0], "penalty must be"),
        ({}, [1, 1, 1], "only one class in y"),
    ],
)
def test_a_failed_fit_says_why_and_changes_nothing(model, parameters, y, message):
    model = clone(model).fit(np.eye(2), [0, 1]).set_params(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(3), y)
    assert model.predict(np.eye(2)).tolist() == [0, 1]


@each_default
def test_a_faint_signal_among_nearly_collinear_columns_is_found(model):
    rng = np.random.default_rng(0)
    faint = rng.normal(size=(1500, 300))
    X = 1e4 * rng.normal(size=(1500, 3)) @ rng.normal(size=(3, 300)) + faint
    y = faint[:, :9].sum(axis=1) + rng.logistic(size=1500) > 0
    assert clone(model).fit(X, y).score(X, y) > 0.85


@pytest.mark.parametrize(
    "question",
    [
        [[0], [0, 0, 0]],
        [[1, 1]],
        [[2, 1, 1], [0], [0, 1], [0, 0], [1, 1], [0, 0, 0], []],
        [[2, 1, 1], [], [0, 2], [0, 0], [1, 1], [0, 0, 0], []],
        [[2, 1, 1], [], [0, 1], [0], [1, 1], [0, 0, 0], []],
        [[2, 1, 1], [], [0, 1], [0, 0], [1, 1], [0, 0], []],
        [[4, 1, 1], [], [0, 1], [0, 0], [1, 1], [0, 0, 0], [1, 0]],
    ],
)
def test_a_partition_refuses_a_question_about_other_data(question):
    with pytest.raises(ValueError, match="malformed"):
        linear.answer(np.eye(2), np.int32([0, 1]), None, list(map(np.float64, question)), None)
