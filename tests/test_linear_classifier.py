"""The prediction and class weights that linear classifiers share."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.base import BaseEstimator

from statrs_py._base.linear_classifier import LinearClassifierMixin
from statrs_py._inputs.weights import row_weights
from statrs_py._statrs import predictor


class Model(LinearClassifierMixin, BaseEstimator):
    def __init__(self, coef, intercept):
        self.coef_, self.intercept_ = coef, intercept
        self.classes_ = np.arange(max(len(coef), 2))

    def fit(self, X, y):
        return self


@given(
    n_rows=st.integers(1, 300),
    n_cols=st.integers(1, 40),
    n_outputs=st.integers(1, 21),
    dtype=st.sampled_from([np.float32, np.float64]),
    storage=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_predictions_match_numpy(n_rows, n_cols, n_outputs, dtype, storage):
    rng = np.random.default_rng(n_rows)
    X = (rng.normal(size=(n_rows, n_cols)) * (rng.random((n_rows, n_cols)) < 0.6)).astype(dtype)
    coef, intercept = rng.normal(size=(n_outputs, n_cols)), rng.normal(size=n_outputs)
    model, scores = Model(coef, intercept), X @ coef.T + intercept
    found = model.decision_function(storage(X))
    assert_allclose(found.reshape(scores.shape), scores, atol=1e-12)
    assert_array_equal(model.decision_function(storage(X[-1:])), found[-1:])
    if n_outputs == 1:
        scores = np.column_stack([np.zeros(n_rows), scores])
    assert_array_equal(model.predict(storage(X)), scores.argmax(axis=1))
    for log, softmax in [(False, special.softmax), (True, special.log_softmax)]:
        found = predictor.probabilities(storage(X), coef, intercept, None, log)
        assert_allclose(found, softmax(scores, axis=1), atol=1e-12)


def test_the_most_probable_class_is_the_predicted_one():
    X, model = np.array([[1e-300], [0], [-1e-300], [1e300]]), Model(np.ones((1, 1)), np.zeros(1))
    probabilities = predictor.probabilities(X, model.coef_, model.intercept_, None, False)
    assert probabilities.argmax(axis=1).tolist() == model.predict(X).tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("coef_", np.ones((3, 4)), "X has 5 columns"),
        ("coef_", np.ones((4, 5)), "classes_ has 3"),
        ("coef_", np.full((3, 5), np.nan), "coef_ contains NaN"),
        ("coef_", np.full((3, 5), 1e308), "row 0 of X overflows"),
        ("intercept_", np.ones(2), "intercept_ has 2"),
    ],
)
def test_bad_attributes_are_named(attribute, value, message):
    model = Model(np.ones((3, 5)), 0.0)
    setattr(model, attribute, value)
    with pytest.raises(ValueError, match=message):
        model.predict(np.ones((2, 5)))


@pytest.mark.parametrize("intercept", [2, np.float32(2), np.array(2.0), [2]])
def test_one_intercept_serves_every_class(intercept):
    model = Model(np.ones((3, 5)), 0.0)
    model.intercept_ = intercept
    assert model.decision_function(np.ones((1, 5))).tolist() == [[7, 7, 7]]


def test_nan_is_found_under_a_zero_coefficient():
    X = np.ones((200, 5))
    X[150, 4] = np.nan
    with pytest.raises(ValueError, match="NaN at row 150, column 4"):
        Model(np.zeros((1, 5)), 0.0).predict(X)


def test_class_weights_multiply_sample_weights():
    classes, codes = np.array(["a", "b"]), np.array([0, 0, 1])
    assert_allclose(row_weights([1, 2, 1], "balanced", classes, codes), [2 / 3, 4 / 3, 2])
    assert_allclose(row_weights(None, {"b": 3}, classes, codes), [1, 1, 3])
    with pytest.raises(ValueError, match=r"\['B'\] are not in y"):
        row_weights(None, {"B": 3}, classes, codes)
    with pytest.raises(ValueError, match=r"class_weight\['a'\]"):
        row_weights(None, {"a": -1}, classes, codes)
