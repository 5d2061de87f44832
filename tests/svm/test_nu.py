"""The ν-machines reach their optimum, and ``nu`` means what it says."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from statrs_py.svm import NuSVC, NuSVR
from tests.reference import svm as reference
from tests.svm.optimality import blobs, dense, gram_of


def multipliers(model, n_rows):
    beta = np.zeros(n_rows)
    beta[model.support_] = dense(model.dual_coef_)[0]
    return beta


def assert_classifier_is_optimal(model, K, y, weights):
    """It is the ordinary machine whose ``C`` makes the multipliers sum to ``nu`` of the bounds."""
    beta, signs = multipliers(model, len(K)), 2.0 * y - 1
    sizes = signs * beta / (weights * np.abs(beta).sum() / (model.nu * weights.sum()))
    margins, slack = signs * (K @ beta + model.intercept_), 1.01 * model.tol
    assert model.converged_
    assert 0 <= sizes.min() <= sizes.max() <= 1 + 1e-9
    assert abs(beta.sum()) <= 1e-9 * np.abs(beta).sum()
    assert (margins[sizes < 1 - 1e-9] >= 1 - slack).all()
    assert (margins[sizes > 1e-9] <= 1 + slack).all()


def assert_regressor_is_optimal(model, K, y, weights):
    """It is the ordinary machine for some ``ε``, which is 0 unless the budget is spent."""
    beta, bounds = multipliers(model, len(K)), model.C * weights
    sizes, spent = np.abs(beta) / bounds, np.abs(beta).sum() / bounds.sum()
    residuals = y - K @ beta - model.intercept_
    outward = np.where(sizes > 1e-9, np.sign(beta) * residuals, np.abs(residuals))
    least = outward[sizes < 1 - 1e-9].max(initial=0)
    most = outward[sizes > 1e-9].min(initial=np.inf)
    assert model.converged_
    assert sizes.max() <= 1 + 1e-12
    assert spent <= model.nu * (1 + 1e-9)
    assert abs(beta.sum()) <= 1e-9 * bounds.sum()
    assert least <= (most if spent > model.nu * (1 - 1e-9) else min(most, 0)) + 2 * model.tol


@st.composite
def problems(draw, most_rows):
    """Parameters, X, two classes, targets and weights."""
    seed = draw(st.integers(0, 2**32))
    X, y = blobs(draw(st.integers(4, most_rows)), draw(st.integers(1, 12)), seed=seed, spread=2)
    rng = np.random.default_rng(seed)
    X = np.round(X) if draw(st.booleans()) else X
    weights = rng.uniform(0.7, 1.3, len(y)) if draw(st.booleans()) else np.ones(len(y))
    parameters = {
        "nu": draw(st.sampled_from([0.05, 0.25, 0.5])),
        "kernel": draw(st.sampled_from(["linear", "poly", "rbf"])),
        "gamma": 1 / X.shape[1],
        "coef0": 1,
        "tol": draw(st.sampled_from([1e-3, 1e-7])),
        "shrinking": draw(st.booleans()),
    }
    return parameters, X, y, np.sin(X[:, 0]) + y + rng.normal(0, 0.3, len(y)), weights


@given(problems(30))
def test_classifier_equals_the_reference(problem):
    parameters, X, y, _, weights = problem
    model = NuSVC(**parameters | {"tol": 1e-7})
    K = gram_of(model, X, X)
    expected, margin = reference.nu_classifier(K, 2.0 * y - 1, weights, model.nu)
    assume(margin > 1e-3)
    beta = multipliers(model.fit(X, y, weights), len(y))
    assert_allclose(K @ beta * np.abs(expected).sum() / np.abs(beta).sum(), K @ expected, atol=1e-4)
    assert_classifier_is_optimal(model, K, y, weights)


@given(problems(30), st.sampled_from([0.01, 1, 30]))
def test_regressor_equals_the_reference(problem, C):
    parameters, X, _, y, weights = problem
    model = NuSVR(**parameters | {"tol": 1e-7}, C=C).fit(X, y, weights)
    K = gram_of(model, X, X)
    expected, _ = reference.nu_regression(K, y, C * weights, model.nu)
    assert_allclose(K @ multipliers(model, len(y)), K @ expected, atol=1e-3)


@given(problems(500), st.sampled_from([0.01, 1, 30]), st.booleans())
def test_regressor_meets_the_kkt_conditions(problem, C, is_sparse):
    parameters, X, _, y, weights = problem
    model = NuSVR(**parameters, C=C).fit(scipy.sparse.csr_array(X) if is_sparse else X, y, weights)
    assert_regressor_is_optimal(model, gram_of(model, X, X), y, weights)


@pytest.mark.parametrize(
    ("n_cols", "model"),
    [
        (4, NuSVC(nu=0.7)),
        (4, NuSVC(nu=0.1, gamma=3.0)),
        (4, NuSVC(nu=0.3, shrinking=False)),
        (4, NuSVC(nu=1)),
        (4, NuSVC(nu=0.8, kernel="linear", tol=1e-8)),
        (100, NuSVC(nu=0.01, cache_size=1)),
        (4, NuSVR()),
        (4, NuSVR(nu=1)),
        (4, NuSVR(nu=0.05, C=100, tol=1e-8)),
        (4, NuSVR(kernel="linear", C=100)),
        (100, NuSVR(C=100)),
        (100, NuSVR(C=0.3, cache_size=1)),
    ],
    ids=repr,
)
def test_kkt_conditions_hold_over_many_blocks(n_cols, model):
    X, y = blobs(1700 if n_cols == 4 else 700, n_cols)
    is_classifier = isinstance(model, NuSVC)
    y = y if is_classifier else y + np.sin(X[:, 0])
    check = assert_classifier_is_optimal if is_classifier else assert_regressor_is_optimal
    check(model.fit(X, y), gram_of(model, X, X), y, np.ones(len(y)))


@pytest.mark.parametrize(("name", "n_classes"), [("NuSVC", 2), ("NuSVC", 4), ("NuSVR", 3)])
def test_attributes_match_scikit_learn(name, n_classes):
    X, y = blobs(120, 3, n_classes, spread=2)
    ours = {"NuSVC": NuSVC, "NuSVR": NuSVR}[name](gamma=0.5, tol=1e-8).fit(X, y)
    theirs = getattr(svm, name)(gamma=0.5, tol=1e-8).fit(X, y)
    assert_array_equal(ours.support_, theirs.support_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)


@pytest.mark.parametrize("kind", [NuSVC, NuSVR])
@pytest.mark.parametrize("is_telling", [False, True])
def test_the_linear_kernel_takes_a_timestamp(kind, is_telling):
    X, y = blobs(200, 3)
    X[:, 0] = np.random.default_rng(0).normal(size=len(y))
    X += 2 * y[:, None] * [is_telling, 1, 1]
    moderate, wide = X * [1e4, 1, 1], X * [1e9, 1, 1] + [1.7e9, 0, 0]
    fits = [kind(kernel="linear").fit(rows, y) for rows in (moderate, wide)]
    assert_allclose(fits[1].coef_ * [1e9, 1, 1], fits[0].coef_ * [1e4, 1, 1], atol=5e-3)


def test_an_infeasible_nu_names_the_largest_that_works():
    X, y = blobs(70, 2)[0], np.repeat(["a", "b", "c"], [40, 20, 10])
    with pytest.raises(ValueError, match=r"infeasible.*at most 0\.4, .*'c'.*'a'"):
        NuSVC(nu=0.41).fit(X, y)
    assert NuSVC(nu=0.4, gamma=9.0).fit(X, y).converged_
    assert NuSVC(nu=1, class_weight="balanced").fit(X, y).converged_


def test_classes_that_overlap_by_more_than_nu_get_a_warning():
    X, y = blobs(300, 2, spread=0.1)
    with pytest.warns(ConvergenceWarning, match="no margin.*Raise nu"):
        model = NuSVC(nu=0.1, kernel="linear").fit(X, y)
    assert not model.converged_
    assert np.isfinite(model.decision_function(X)).all()
