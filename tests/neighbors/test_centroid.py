import numpy as np
import pytest
import sklearn.neighbors as peer
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.utils.estimator_checks import parametrize_with_checks

from statrs_py.neighbors import NearestCentroid
from tests.reference import neighbors as reference

Y = np.arange(70) % 5 % 3
X = np.random.default_rng(0).normal(size=(70, 4)) * [1, 2, 3, 0.1] + Y[:, None] / 2


@parametrize_with_checks([NearestCentroid(), NearestCentroid("manhattan", priors="empirical")])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@given(
    seed=st.integers(0, 2**32),
    p=st.sampled_from([1, 2]),
    threshold=st.sampled_from([None, 0.3]),
    priors=st.sampled_from(["uniform", "empirical"]),
    layout=st.sampled_from([np.array, sparse.csr_array]),
)
def test_centroids_and_classes_equal_the_reference(seed, p, threshold, priors, layout):
    rng = np.random.default_rng(seed)
    rows = (rng.normal(size=(70, 5)) + Y[:, None]) * (rng.random((70, 5)) < [0.3, 0.5, 0.7, 1, 1])
    metric, centre = ("manhattan", np.median) if p == 1 else ("euclidean", np.mean)
    model = NearestCentroid(metric, shrink_threshold=threshold, priors=priors).fit(layout(rows), Y)
    centroids, spread = reference.centroids(rows, Y, centre, threshold or 0)
    assert_allclose(model.centroids_, centroids, atol=1e-14)
    assert_allclose(model.within_class_std_dev_, spread)
    scaled = reference.distances(rows / spread, centroids / spread, p=p)
    scores = 2 * np.log(model.class_prior_) - scaled**2
    ranks = scores if priors == "empirical" else -reference.distances(rows, centroids, p=p)
    assert_array_equal(model.predict(layout(rows)), ranks.argmax(axis=1))
    if p == 2:
        assert_allclose(model.decision_function(layout(rows)), scores)
        assert_allclose(model.predict_proba(layout(rows)), softmax(scores, axis=1))


@pytest.mark.parametrize("y", [Y, Y > 0], ids=["three classes", "two classes"])
@pytest.mark.parametrize("settings", [{}, {"shrink_threshold": 0.5, "priors": "empirical"}])
def test_results_equal_scikit_learns(settings, y):
    ours, theirs = NearestCentroid(**settings).fit(X, y), peer.NearestCentroid(**settings).fit(X, y)
    for name in ("centroids_", "deviations_", "within_class_std_dev_", "class_prior_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), strict=True)
    for method in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        found, expected = (getattr(model, method)(X) for model in (ours, theirs))
        assert_allclose(found, expected, atol=1e-12, strict=True)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_a_constant_column_changes_no_answer(layout):
    rows = layout(np.c_[X, np.full(70, 0.1)])
    model = NearestCentroid().fit(rows, Y)
    assert_allclose(model.predict_proba(rows), NearestCentroid().fit(X, Y).predict_proba(X))


def test_priors_are_normalised_and_a_class_without_any_is_never_predicted():
    with pytest.warns(UserWarning, match="do not sum to 1"):
        model = NearestCentroid(priors=[1, 0, 3]).fit(X, Y)
    assert model.class_prior_.tolist() == [0.25, 0, 0.75]
    assert set(model.predict(X)) == {0, 2}
    assert not model.predict_proba(X)[:, 1].any()


@pytest.mark.parametrize(
    ("settings", "rows", "y", "message"),
    [
        ({"metric": "cosine"}, X, Y, "metric"),
        ({"shrink_threshold": -1}, X, Y, "shrink_threshold"),
        ({"priors": [0.5, 0.5]}, X, Y, "3 classes"),
        ({"priors": [1, 1, -1]}, X, Y, "non-negative"),
        ({}, X, 0 * Y, "1 class"),
        ({}, 0 * X + 0.1, Y, "zero variance"),
        ({}, X * 1e200, Y, "overflow"),
        ({}, X * np.nan, Y, "NaN"),
    ],
)
def test_bad_input_is_named(settings, rows, y, message):
    with pytest.raises(ValueError, match=message):
        NearestCentroid(**settings).fit(rows, y)
