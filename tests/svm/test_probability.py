import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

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
def test_probabilities_change_no_prediction(n_rows, n_classes, C, kernel, break_ties):
    X, y = blobs(n_rows, 2, n_classes, seed=n_rows)
    queries = 2 * blobs(200, 2)[0]
    model = SVC(C=C, kernel=kernel, break_ties=break_ties, random_state=0)
    plain = model.fit(X, y).predict(queries)
    probabilities = model.set_params(probability=True).fit(X, y).predict_proba(queries)
    assert (probabilities > 0).all()
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-14)
    assert_array_equal(model.predict(queries), plain)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_couple_the_sigmoids(n_classes):
    X, y = blobs(200, 3, n_classes)
    model = SVC(probability=True, decision_function_shape="ovo", random_state=0).fit(X, y)
    values = model.decision_function(X)
    values = values if n_classes > 2 else -values[:, None]
    pairs = expit(-(model.probA_ * values + model.probB_))
    expected = np.array([reference.couple(row, n_classes) for row in pairs])
    assert_allclose(model.predict_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_near_the_true_ones(n_classes):
    rng = np.random.default_rng(0)
    centres, y = 1.5 * np.eye(3)[:n_classes], rng.integers(0, n_classes, 3000)
    X = centres[y] + rng.normal(size=(3000, 3))
    model = SVC(kernel="linear", probability=True, random_state=0).fit(X, y)
    assert np.abs(model.predict_proba(X) - softmax(X @ centres.T, axis=1)).mean() < 0.02


def rare_positives():
    X, y = make_classification(3000, weights=[0.9], random_state=0)
    return X[:2000], X[2000:], y[:2000], y[2000:]


@pytest.mark.parametrize(("C", "most"), [(0.03, 0.08), (1e-4, 0.12), (1e-8, 0.12)])
def test_a_model_that_predicts_one_class_still_has_good_probabilities(C, most):
    X, X_test, y, y_test = rare_positives()
    model = SVC(C=C, probability=True, random_state=0).fit(X, y)
    assert log_loss(y_test, model.predict_proba(X_test)) < most


def test_sample_weights_count_in_the_calibration_and_class_weights_do_not():
    X, X_test, y, _ = rare_positives()
    model = SVC(class_weight="balanced", probability=True, random_state=0)
    assert model.fit(X, y).predict_proba(X_test)[:, 1].mean() == pytest.approx(0.105, abs=0.02)
    assert model.fit(X, y, 1 + 8 * y).predict_proba(X_test)[:, 1].mean() > 0.17


@pytest.mark.parametrize("n_rows", [201, 202, 203])
def test_a_row_more_or_less_in_a_fold_does_not_drown_a_faint_function(n_rows):
    X, y = blobs(n_rows + 1000, 4, spread=2)
    losses = []
    for C in (1e-4, 1):
        model = SVC(C=C, probability=True, random_state=0).fit(X[:n_rows], y[:n_rows])
        losses.append(log_loss(y[n_rows:], model.predict_proba(X[n_rows:])))
    assert losses[0] < losses[1] + 0.05


@pytest.mark.parametrize(("spread", "kernel"), [(0, "rbf"), (0, "linear"), (3, "linear")])
@pytest.mark.parametrize("seed", range(6))
def test_two_classes_rank_as_their_decision_values(seed, spread, kernel):
    X, y = blobs(240, 30, seed=seed, spread=spread)
    model = SVC(kernel=kernel, probability=True, random_state=0).fit(X[:40], y[:40])
    queries = 3 * X[40:] if spread else X[40:]
    order = np.argsort(model.decision_function(queries))
    log_odds = np.diff(model.predict_log_proba(queries[order]))[:, 0]
    assert (np.diff(log_odds) > 0).all()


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
