import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.exceptions import NotFittedError

from statrs_py.svm import SVC
from tests.reference import svm as reference
from tests.svm.optimality import blobs


@given(
    st.integers(5, 120),
    st.integers(2, 5),
    st.sampled_from([0.01, 1, 100]),
    st.sampled_from(["linear", "rbf"]),
    st.booleans(),
)
def test_the_likeliest_class_is_the_prediction(n_rows, n_classes, C, kernel, break_ties):
    X, y = blobs(n_rows, 2, n_classes, seed=n_rows)
    queries = 2 * blobs(200, 2)[0]
    model = SVC(C=C, kernel=kernel, break_ties=break_ties, random_state=0)
    plain = model.fit(X, y).predict(queries)
    probabilities = model.set_params(probability=True).fit(X, y).predict_proba(queries)
    assert (probabilities > 0).all()
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-14)
    assert_array_equal(model.predict(queries), plain)
    assert_array_equal(probabilities.argmax(axis=1), plain)
    assert_array_equal(model.predict_log_proba(queries).argmax(axis=1), plain)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_couple_the_sigmoids(n_classes):
    X, y = blobs(200, 3, n_classes)
    model = SVC(probability=True, decision_function_shape="ovo", random_state=0).fit(X, y)
    values = model.decision_function(X)
    values = values if n_classes > 2 else -values[:, None]
    pairs = expit(-(model.probA_ * values + model.probB_))
    expected = np.array([reference.couple(row, n_classes) for row in pairs])
    agrees = expected.argmax(axis=1) == model.predict(X)
    assert agrees.mean() > 0.8
    assert_allclose(model.predict_proba(X)[agrees], expected[agrees], atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_near_the_true_ones(n_classes):
    rng = np.random.default_rng(0)
    centres, y = 1.5 * np.eye(3)[:n_classes], rng.integers(0, n_classes, 3000)
    X = centres[y] + rng.normal(size=(3000, 3))
    model = SVC(kernel="linear", probability=True, random_state=0).fit(X, y)
    assert np.abs(model.predict_proba(X) - softmax(X @ centres.T, axis=1)).mean() < 0.02


def test_a_model_that_memorises_noise_is_not_confident():
    X, y = blobs(400, 10, spread=0)
    model = SVC(C=1000, probability=True, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert model.predict_proba(X).max() < 0.65


def test_probabilities_must_be_asked_for_before_fitting():
    model = SVC().fit(*blobs(20, 2))
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba([[0, 0]])
