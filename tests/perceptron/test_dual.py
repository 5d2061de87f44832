import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from statrs_py.kernels import SpectrumKernel, SubsequenceKernel
from statrs_py.linear_model import KernelPerceptron, Perceptron
from tests.perceptron.common import (
    ORDER_MATTERS,
    TABLE,
    every_class_weighted,
    may_not_converge,
    noisy,
)
from tests.reference import perceptron as reference


@may_not_converge
@given(
    seed=st.integers(0, 999),
    n_classes=st.integers(2, 4),
    kernel=st.sampled_from(["linear", "poly", "rbf", "sigmoid"]),
    fit_intercept=st.booleans(),
    storage=st.sampled_from([np.asarray, sparse.csr_array]),
    cache_size=st.sampled_from([1e-6, 1e-3, 200]),
)
def test_matches_the_textbook_loop(seed, n_classes, kernel, fit_intercept, storage, cache_size):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(30, 4)), rng.permutation(30) % n_classes
    weights, shape = every_class_weighted(rng, y), {"gamma": 0.3, "coef0": 0.5, "degree": 2}
    model = KernelPerceptron(kernel, max_iter=5, shuffle=False, eta0=0.5, **shape)
    model.set_params(fit_intercept=fit_intercept, cache_size=cache_size)
    scores = model.fit(storage(X), y, weights).decision_function(X).reshape(30, -1)
    gram = pairwise_kernels(X, metric=kernel, filter_params=True, **shape)
    for output, signs in enumerate(reference.signs(y)):
        alpha, b = reference.dual(gram, signs, 5, 0.5, weights, fit_intercept)
        assert_array_equal(np.atleast_2d(model.alpha_)[output], alpha)
        assert_allclose(scores[:, output], gram @ (alpha * signs) + b, atol=1e-10)


def test_textbook_example():
    X, y = np.array([[3, 3], [4, 3], [1, 1]]), [1, 1, -1]
    for kernel, rows in [("precomputed", X @ X.T), (lambda A, B: A @ B.T, X), ("linear", X)]:
        model = KernelPerceptron(kernel, shuffle=False).fit(rows, y)
        assert (model.alpha_.tolist(), model.intercept_.tolist()) == ([2, 0, 5], [-3])
        assert model.predict(rows).tolist() == y
    assert model.coef_.tolist() == [[1, 1]]


@may_not_converge
@pytest.mark.parametrize("cache_size", [0.01, 0.5, 200])
@pytest.mark.parametrize("shape", [(2500, 5, 3), (1100, 120, 2)])
def test_the_linear_kernel_gives_the_primal_weights(shape, cache_size):
    X, y = noisy(*shape)
    options = {"max_iter": 3, "class_weight": {1: 2.0}}
    dual = KernelPerceptron("linear", cache_size=cache_size, **options).fit(X, y)
    primal = Perceptron(**options).fit(X, y)
    assert_allclose(dual.coef_, primal.coef_, atol=1e-9)
    assert_array_equal(dual.predict(X), primal.predict(X))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("options", [{}, {"kernel": "poly", "degree": 2, "coef0": 1}])
def test_separates_xor(options, seed):
    model = KernelPerceptron(random_state=seed, **options).fit(TABLE, list("abba"))
    assert model.predict(TABLE).tolist() == list("abba")


def test_a_shift_changes_nothing():
    X, y = noisy(200, 5, 3)
    X = (X * 64).round() / 64
    model = KernelPerceptron().fit(X + 1.7e9, y)
    assert_array_equal(model.alpha_, KernelPerceptron().fit(X, y).alpha_)
    assert model.score(X + 1.7e9, y) == 1


@pytest.mark.parametrize(("kernel", "X"), [("linear", TABLE), ("rbf", [[0], [0], [1], [2]])])
def test_says_so_when_the_classes_overlap(kernel, X):
    with pytest.warns(ConvergenceWarning, match="not separable"):
        assert not KernelPerceptron(kernel).fit(X, [0, 1, 1, 0]).converged_


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_stops_soon_if_a_point_is_in_two_classes(kernel):
    rng = np.random.default_rng(0)
    X, y = rng.poisson(3, (150, 3)), rng.integers(3, size=150)
    with pytest.warns(ConvergenceWarning, match="always would"):
        assert KernelPerceptron(kernel).fit(X, y).n_iter_ < 50


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_overlapping_classes_get_the_averaged_multipliers(fit_intercept):
    X, y = noisy(300, 2)
    X[1], y[1] = X[0], 1 - y[0]
    weights = 1 + np.arange(300) % 3
    model = KernelPerceptron(gamma=0.5, shuffle=False, fit_intercept=fit_intercept)
    with pytest.warns(ConvergenceWarning, match="averaged"):
        model.fit(X, y, weights)
    gram = pairwise_kernels(X, metric="rbf", gamma=0.5)
    alpha, b = reference.dual(gram, 2 * y - 1, model.n_iter_, 1, weights, fit_intercept, True)
    assert_allclose(np.r_[model.alpha_, model.intercept_], np.r_[alpha, b], atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_stops_early_on_noise_and_nears_the_best_accuracy(seed):
    X, y = make_moons(6000, noise=0.3, random_state=seed)
    with pytest.warns(ConvergenceWarning, match="stopped making progress"):
        model = KernelPerceptron(random_state=seed).fit(X[:3000], y[:3000])
    assert model.n_iter_ <= 64
    peer = SVC().fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > peer.score(X[3000:], y[3000:]) - 0.01


def test_points_that_are_close_are_no_duplicates():
    model = KernelPerceptron(gamma=1).fit([[0], [0], [0.05], [1], [2]], [0, 0, 1, 0, 1])
    assert model.converged_
    assert model.n_iter_ > 50


@pytest.mark.parametrize("kernel", [SpectrumKernel(3), SubsequenceKernel(3)], ids=repr)
def test_learns_from_strings(kernel):
    rng = np.random.default_rng(0)
    y = np.arange(90) % 2
    X = ["".join(rng.choice(list("acgt"), 12)) + "gattaca" * label for label in y]
    model = KernelPerceptron(kernel).fit(X, y)
    assert_array_equal(model.alpha_, KernelPerceptron("precomputed").fit(kernel(X), y).alpha_)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(pd.Series(X)), y)
    search = GridSearchCV(KernelPerceptron(kernel), {"kernel__length": [3, 5]}, cv=2)
    assert search.fit(pd.DataFrame({"dna": X}), y).best_score_ > 0.8


def test_sms_spam(real_data):
    sms = real_data.frame("sms_spam")
    X_train, X_test, y_train, y_test = real_data.fifth_split(sms["text"], sms["label"])
    assert KernelPerceptron(SpectrumKernel(3)).fit(X_train, y_train).score(X_test, y_test) > 0.97


def test_assigned_attributes_take_effect_or_are_refused():
    model = KernelPerceptron().fit(TABLE, [0, 1, 1, 0])
    scores = model.decision_function(TABLE)
    model.dual_coef_, model.intercept_ = -model.dual_coef_, -model.intercept_
    assert_allclose(model.decision_function(TABLE), -scores)
    model.dual_coef_ = model.dual_coef_[:, 1:]
    with pytest.raises(ValueError, match="do not match"):
        model.predict(TABLE)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"kernel": "precomputed"}, TABLE, "square"),
        ({"kernel": "cubic"}, TABLE, "kernel must be one of"),
        ({}, [[0], [1], [np.nan], [3]], "NaN at row 2"),
        ({"kernel": "linear", "eta0": 1e308}, [[1], [2], [3], [4]], "overflow"),
    ],
)
def test_bad_input(options, X, message):
    with pytest.raises(ValueError, match=message):
        KernelPerceptron(**options).fit(X, [0, 1, 1, 0])


@may_not_converge
@parametrize_with_checks(
    [KernelPerceptron(max_iter=50)], expected_failed_checks=lambda _: ORDER_MATTERS
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)
