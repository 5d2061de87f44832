import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from sklearn import svm

from statrs_py.svm import LinearSVC
from tests.linear.problems import (
    in_row_space,
    make,
    objective,
    problems,
    room_below,
    storages,
    violation,
)
from tests.reference import linear as reference


def libsvm_minimum(X, y, C, weights):
    """LIBSVM's value of the dual, which is no more than the least objective of a hinge."""
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    peer = svm.SVC(kernel="linear", C=C, tol=1e-8).fit(X, y, weights)
    return (np.abs(peer.dual_coef_).sum() - (peer.coef_**2).sum() / 2) / (C * weights.sum())


@given(
    problems(),
    storages,
    st.sampled_from([0.02, 1, 100]),
    st.sampled_from(["l1", "l2"]),
    st.booleans(),
)
def test_squared_hinge_meets_the_optimality_conditions(problem, storage, C, penalty, fit_intercept):
    X, y, weights = problem
    model = LinearSVC(penalty, C=C, fit_intercept=fit_intercept).fit(storage(X), y, weights)
    assert violation(model, X, y, weights) < 1e-6
    assert model.converged_


@given(problems(most_classes=2), storages, st.sampled_from([0.02, 1, 10]))
def test_hinge_matches_libsvm(problem, storage, C):
    X, y, weights = problem
    model = LinearSVC(loss="hinge", C=C).fit(storage(X), y, weights)
    peer = svm.SVC(kernel="linear", C=C, tol=1e-7).fit(X, y, weights)
    best = reference.objective("hinge", X, y, peer.coef_, peer.intercept_, C, 0, weights)
    assert objective(model, X, y, weights) <= best * (1 + 1e-7)
    assert_allclose(model.coef_, peer.coef_, atol=1e-3)


@given(problems(most_classes=2), st.sampled_from([0.1, 10]))
def test_hinge_with_l1_matches_a_linear_programme(problem, C):
    X, y, _ = problem
    best = reference.lasso_hinge_minimum(X, y, C)
    model = LinearSVC("l1", "hinge", C=C).fit(X, y)
    assert_allclose(objective(model, X, y), best, rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "parameters", [{}, {"penalty": "l1"}, {"loss": "hinge"}, {"multi_class": "crammer_singer"}]
)
def test_matches_scikit_learn_without_an_intercept(parameters, n_classes):
    X, y = make(120, 4, n_classes)
    parameters = parameters | {"fit_intercept": False, "C": 0.1}
    peer = svm.LinearSVC(**parameters, tol=1e-8, max_iter=10**5, random_state=0).fit(X, y)
    assert_allclose(LinearSVC(**parameters).fit(X, y).coef_, peer.coef_, atol=2e-4)


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
@pytest.mark.parametrize("C", [1e-3, 1, 1e3])
@pytest.mark.parametrize(
    ("density", "storage", "spoil"),
    [
        pytest.param(1, np.asarray, lambda X: X + 3, id="dense"),
        pytest.param(0.03, sparse.csr_array, lambda X: X, id="sparse"),
        pytest.param(1, np.asarray, lambda X: X + 1e6, id="too far out for the dual"),
        pytest.param(1, np.asarray, lambda X: X * [100, *[1] * 319], id="too slow for the dual"),
    ],
)
def test_wide_data_reaches_the_minimum(density, storage, spoil, C, loss):
    X, y = make(80, 320, density=density)
    X, weights = spoil(X), np.arange(80) % 3.0 + (y == 0)
    model = LinearSVC(loss=loss, C=C).fit(storage(X), y, weights)
    narrow = in_row_space(X)
    if loss == "hinge":
        best = libsvm_minimum(narrow, y, C, weights)
    else:
        best = reference.newton_minimum(loss, narrow, y, C, weights)
    assert objective(model, X, y, weights) <= best * (1 + 2e-5)


@pytest.mark.parametrize("parameters", [{}, {"loss": "hinge"}, {"multi_class": "crammer_singer"}])
def test_tall_data_reaches_the_minimum(parameters):
    X, y = make(12_000, 8, 3)
    parameters = parameters | {"fit_intercept": False, "C": 0.02}
    model = LinearSVC(**parameters).fit(X, y)
    peer = svm.LinearSVC(**parameters, tol=1e-5, max_iter=10**5, random_state=0).fit(X, y)
    assert objective(model, X, y) < objective(peer, X, y) * (1 + 1e-5)
    assert model.violation_ <= 1e-4


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
def test_the_intercept_is_not_penalised(loss):
    X = [[100], [101], [103], [104]]
    model = LinearSVC(loss=loss).fit(X, [0, 0, 1, 1])
    assert model.predict(X).tolist() == [0, 0, 1, 1]
    assert_allclose(model.decision_function([[102]]), 0, atol=1e-6)


def test_the_hinge_sees_past_a_code_for_missing_values_in_several_columns():
    X, y = make(12_000, 6, seed=2)
    X[np.random.default_rng(0).integers(0, len(X), 20), :3] = -999_999_999
    # The same problem, with the outliers in one column.
    rotated = X @ linalg.block_diag(linalg.helmert(3, full=True).T, np.eye(3))
    found, best = (objective(LinearSVC(loss="hinge").fit(Z, y), Z, y) for Z in (X, rotated))
    assert_allclose(found, best, rtol=2e-5)


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
def test_wide_columns_of_very_different_sizes_get_the_maximum_margin(loss):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 1200)) * np.exp(rng.normal(3, 3, 1200)), np.arange(30) % 2
    model = LinearSVC(loss=loss, max_iter=1000).fit(X, y)
    # The shortest coefficients that put every row on its margin, with no negative multiplier.
    margins = (2 * y - 1) * model.decision_function(X)
    on = margins < 1 + 1e-4
    centred, signs = X[on] - X[on].mean(axis=0), 2 * y[on] - 1
    multipliers = np.linalg.lstsq(centred.T, model.coef_[0])[0]
    assert margins.min() > 1 - 1e-4
    assert (signs * multipliers > 0).all()
    assert np.linalg.norm(centred.T @ multipliers - model.coef_) < 1e-3 * np.linalg.norm(
        model.coef_
    )


def test_a_large_c_gives_the_maximum_margin():
    model = LinearSVC(loss="hinge", C=1e8).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    assert_allclose([*model.coef_[0], *model.intercept_], [0.5, 0.5, -2], atol=1e-6)


def test_hinge_converges_where_no_column_helps():
    X, _ = make(4000, 20)
    model = LinearSVC(loss="hinge").fit(X, np.arange(4000) % 5 == 0)
    assert_allclose(model.decision_function(X), -1, atol=1e-3)


def test_a_weak_l1_penalty_on_wide_data_keeps_fewer_columns_than_rows():
    X, y = make(40, 600)
    model = LinearSVC("l1").fit(1000 * X, y)
    assert np.count_nonzero(model.coef_) < 40


@pytest.mark.parametrize("seed", range(4))
def test_a_nearly_hard_squared_hinge_lets_rows_leave_the_margin(seed):
    X, y = make(40, 250, seed=seed)
    X = np.exp(X) * np.logspace(0, 4, 250)
    model, hard = (LinearSVC(loss=loss).fit(X, y) for loss in ("squared_hinge", "hinge"))
    assert_allclose(np.linalg.norm(model.coef_), np.linalg.norm(hard.coef_), rtol=1e-3)


@pytest.mark.parametrize("C", [0.3, 100])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("density", "storage"), [(1, np.float32), (0.2, sparse.csr_array)])
def test_a_wide_hinge_with_l1_matches_a_linear_programme(density, storage, fit_intercept, C):
    X, y = make(40, 200, density=density)
    X, weights = X.astype(np.float32).astype(float), np.arange(40) % 3.0 + (y == 0)
    model = LinearSVC("l1", "hinge", C=C, fit_intercept=fit_intercept).fit(storage(X), y, weights)
    best = reference.lasso_hinge_minimum(X, y, C, weights, fit_intercept)
    assert_allclose(objective(model, X, y, weights), best, rtol=1e-6)
    assert model.n_iter_ < 30


@pytest.mark.parametrize("C", [0.05, 1, 100])
@pytest.mark.parametrize(
    ("shape", "density", "storage"),
    [
        ((60, 400, 3), 1, np.asarray),
        ((160, 400), 1, np.asarray),
        ((300, 900), 0.02, sparse.csr_array),
    ],
)
def test_a_wide_squared_hinge_with_l1_reaches_the_minimum(shape, density, storage, C):
    X, y = make(*shape, density=density)
    model = LinearSVC("l1", C=C).fit(storage(X), y)
    tight = LinearSVC("l1", C=C, tol=1e-6).fit(storage(X), y)
    assert violation(tight, X, y) < 1e-2 / (C * len(y))
    assert room_below(model, X, y) < 1e-6
    assert (np.count_nonzero(model.coef_, axis=1) <= len(y)).all()


@pytest.mark.parametrize("n_cols", [6, 300])
@pytest.mark.parametrize("seed", range(4))
def test_rounding_leaves_no_row_inside_a_hard_margin(seed, n_cols):
    X, y = np.random.default_rng(seed).normal(size=(6, n_cols)), np.arange(6) % 2
    X *= 1e3
    X[0, 0], X[:, 1] = 1e5, X[:, 1] + 1e8
    model = LinearSVC(loss="hinge", C=1e6).fit(X, y)
    assert 1 <= ((2 * y - 1) * model.decision_function(X)).min() < 1 + 1e-5


@pytest.mark.parametrize("seed", range(12))
def test_few_rows_with_a_shared_outlier_get_the_maximum_margin(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(5, 6)), np.arange(5) % 2
    X[seed % 5, :3] *= 1e6
    model = LinearSVC(loss="hinge", C=1e4).fit(X, y)
    assert_allclose(objective(model, X, y) * 5e4, reference.hard_margin_penalty(X, y), rtol=1e-4)


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
def test_raw_wide_counts_keep_their_hard_margin_as_c_grows(loss):
    rng = np.random.default_rng(0)
    X, y = np.exp(rng.normal(4, 2, 800) + rng.normal(size=(45, 800))).round(), np.arange(45) % 3
    soft, hard = (np.linalg.norm(LinearSVC(loss=loss, C=C).fit(X, y).coef_) for C in (1, 1000))
    assert_allclose(hard, soft, rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_hinge_converges_with_a_rare_class_and_very_uneven_weights(seed):
    rng = np.random.default_rng(seed)
    X, y, weights = (
        rng.normal(size=(30_000, 10)),
        np.arange(30_000) < 7,
        rng.lognormal(0, 4, 30_000),
    )
    model = LinearSVC(loss="hinge", C=0.01).fit(X, y, weights)
    constant = reference.objective("hinge", X, y, np.zeros((1, 10)), -1, 0.01, 0, weights)
    assert model.converged_
    assert objective(model, X, y, weights) <= constant * (1 + 1e-5)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_wide_hinge_over_all_classes_matches_scikit_learn(storage):
    X, y = make(90, 300, 5, density=0.05)
    parameters = {"multi_class": "crammer_singer", "fit_intercept": False}
    peer = svm.LinearSVC(**parameters, tol=1e-8, random_state=0).fit(X, y)
    model = LinearSVC(**parameters).fit(storage(X), y)
    assert_allclose(objective(model, X, y), objective(peer, X, y), rtol=1.1e-5)


def test_a_weak_l1_penalty_on_word_counts_converges_in_few_steps():
    rng = np.random.default_rng(0)
    y = (rng.random(1500) < 0.2).astype(int)
    words = (3000 ** rng.random((1500, 10))).astype(int)
    words = np.where(rng.random(words.shape) < 0.3 * y[:, None], 7 * words % 3000, words)
    rows = np.repeat(np.arange(1500), 10)
    X = sparse.csr_array((np.ones(words.size), (rows, words.ravel())))
    model = LinearSVC("l1", C=100).fit(X, y)
    assert model.converged_
    assert violation(model, X.toarray(), y) < 1e-2 / (100 * len(y))
    assert model.n_iter_ < 300
