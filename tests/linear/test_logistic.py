import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets, linear_model
from sklearn.exceptions import ConvergenceWarning

from statrs_py.linear_model import LogisticRegression
from tests.linear.problems import (
    in_row_space,
    make,
    objective,
    problems,
    room_below,
    storages,
    violation,
)
from tests.reference.linear import logistic_lower_bound, newton_logistic, newton_minimum


@given(problems(most_classes=2), storages, st.sampled_from([0.01, 1, 100]))
def test_matches_newtons_method(problem, storage, C):
    X, y, _ = problem
    model = LogisticRegression(C=C).fit(storage(X), y)
    coef, intercept = newton_logistic(X, y, C)
    assert_allclose(model.coef_[0], coef, atol=1e-5)
    assert_allclose(model.intercept_[0], intercept, atol=1e-5)


@given(
    problems(),
    storages,
    st.sampled_from([0.05, 1, 100]),
    st.sampled_from([0, 0.4, 1]),
    st.booleans(),
)
def test_meets_the_optimality_conditions(problem, storage, C, l1_ratio, fit_intercept):
    X, y, weights = problem
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    model.fit(storage(X), y, weights)
    assert violation(model, X, y, weights) < 1e-6
    assert model.converged_
    assert_allclose(model.loss_curve_[-1], objective(model, X, y, weights), rtol=1e-9)
    assert len(model.loss_curve_) == model.n_iter_[0] + 1
    assert (np.diff(model.loss_curve_) <= 0).all()


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(
    ("shape", "density", "storage"),
    [
        pytest.param((30_000, 9, 2), 1, np.asarray, id="sampled rows"),
        pytest.param((20_000, 6, 5), 1, np.float32, id="sampled pairs of classes"),
        pytest.param((20_000, 40, 3), 0.05, sparse.csr_array, id="sparse Hessian"),
        pytest.param((1500, 130, 9), 1, np.asarray, id="one block for all classes"),
        pytest.param((900, 60, 21), 1, np.asarray, id="many classes"),
        pytest.param((100, 1500, 2), 1, np.asarray, id="wide"),
        pytest.param((400, 1500, 6), 0.02, sparse.csr_array, id="wide and sparse"),
    ],
)
def test_each_method_for_larger_data_reaches_the_minimum(shape, density, storage, l1_ratio):
    X, y = make(*shape, density=density)
    X = storage(X)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    assert room_below(model, X, y) < 1e-6
    assert violation(model.set_params(tol=1e-8).fit(X, y), X, y) < 1e-7


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_classes", "shift", "C", "most_steps"),
    [
        pytest.param(1500, 200, 40, 0.4, 30, 32, id="separable"),
        pytest.param(10_000, 100, 20, 0.2, 1, 13, id="overlapping"),
    ],
)
def test_many_classes_take_few_steps(n_rows, n_columns, n_classes, shift, C, most_steps):
    rng, y = np.random.default_rng(0), np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, n_columns)) + shift * rng.normal(size=(n_classes, n_columns))[y]
    model = LogisticRegression(C=C).fit(X, y)
    assert model.converged_
    assert model.n_iter_[0] <= most_steps
    assert room_below(model, X, y) < 1e-6


@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_wine])
def test_matches_scikit_learn_on_unscaled_data(load):
    X, y = load(return_X_y=True)
    peer = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    model = LogisticRegression().fit(X, y)
    assert_allclose(model.coef_, peer.coef_, atol=1e-6)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-4)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-6)
    assert_allclose(model.predict_log_proba(X), peer.predict_log_proba(X), atol=1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("solver", ["gd", "liblinear", "newton-cg", "newton-cholesky", "saga"])
def test_every_solver_reaches_the_same_minimum(solver, l1_ratio):
    X, y = datasets.load_wine(return_X_y=True)
    best = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    model = LogisticRegression(l1_ratio=l1_ratio, solver=solver).fit(X, y)
    assert room_below(model, X, y) < 1e-5
    assert_allclose(objective(model, X, y), objective(best, X, y), rtol=1e-5)
    assert (model.n_iter_ > best.n_iter_) == (solver == "gd")


@pytest.mark.parametrize(
    ("spelt", "meant"),
    [
        ({"penalty": "l2"}, {}),
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
        ({"penalty": None}, {"C": np.inf}),
    ],
)
def test_penalty_is_another_spelling(spelt, meant):
    X, y = make(200, 4)
    assert_array_equal(*(LogisticRegression(**p).fit(X, y).coef_ for p in (spelt, meant)))


@pytest.mark.parametrize(
    "parameters", [{"penalty": "l2", "l1_ratio": 1}, {"penalty": None, "C": 2}]
)
def test_an_overridden_parameter_is_named(parameters):
    with pytest.warns(UserWarning, match="overrides"):
        LogisticRegression(**parameters).fit(*make(200, 4))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_warm_start_resumes(n_classes):
    X, y = make(300, 5, n_classes)
    X[:, 0] += 1e6
    model = LogisticRegression(warm_start=True).fit(X, y)
    cold = model.loss_curve_
    assert_allclose(model.fit(X, y).loss_curve_[0], cold[-1], rtol=1e-9)
    with pytest.raises(ValueError, match="warm_start: coef_ has shape"):
        model.fit(X[:, :3], y)
    assert model.n_features_in_ == 5


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_units_do_not_matter_without_a_penalty(n_classes, storage):
    X, y = make(300, 5, n_classes, density=0.7)
    scaled = storage(X * [1e-200, 1e-6, 1, 1e9, 1e200])
    expected = LogisticRegression(C=np.inf).fit(X, y).predict_proba(X)
    found = LogisticRegression(C=np.inf).fit(scaled, y).predict_proba(scaled)
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("n_rows", [200, 20_000])
def test_collinear_and_constant_columns_need_no_penalty(n_rows):
    X, y = make(n_rows, 3)
    redundant = np.column_stack([X, X[:, 0] - X[:, 1], np.full(n_rows, 0.1)])
    expected = LogisticRegression(C=np.inf).fit(X, y).predict_proba(X)
    found = LogisticRegression(C=np.inf).fit(redundant, y).predict_proba(redundant)
    assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_scores_lost_to_rounding_are_reported(n_classes):
    X, y = make(300, 3, n_classes)
    # Only its rounding errors tell the copy from the column, and the optimum magnifies them.
    copied = np.column_stack([X, X[:, 0] + 1.7e9])
    with pytest.warns(ConvergenceWarning, match="nearly collinear"):
        assert not LogisticRegression(C=np.inf).fit(copied, y).converged_
    assert LogisticRegression().fit(copied, y).converged_
    assert LogisticRegression(C=np.inf).fit(copied[:, 1:], y).converged_


def separable(kind, n_rows):
    X, y = make(n_rows, 3, 3 if kind == "one class" else 2)
    if kind == "complete":
        return X, (X.sum(axis=1) > 0).astype(int)
    if kind == "one class":
        X[y == 0, :2] += 20
        return X, y
    flag = np.zeros(n_rows)
    flag[np.flatnonzero(y)[-3:]] = 1
    return np.column_stack([X, flag + X[:, 0] if kind == "combination" else flag]), y


@pytest.mark.parametrize("tol", [1e-4, 1e-10])
@pytest.mark.parametrize("n_rows", [60, 10_000])
@pytest.mark.parametrize("kind", ["complete", "one class", "rare category", "combination"])
def test_separation_is_named(kind, n_rows, tol):
    X, y = separable(kind, n_rows)
    with pytest.warns(ConvergenceWarning, match="no finite estimate.*separation"):
        model = LogisticRegression(C=np.inf, tol=tol).fit(X, y)
    assert not model.converged_
    assert np.isfinite(model.predict_proba(X)).all()
    assert kind != "complete" or model.score(X, y) == 1
    assert LogisticRegression(C=1e6).fit(X, y).converged_


def test_separation_is_named_where_no_hessian_fits():
    X = sparse.vstack([sparse.eye_array(2500)] * 2, format="csr")
    y = np.repeat([0, 1], 2500)
    assert LogisticRegression(C=np.inf).fit(X, y).converged_
    y[7] = 1
    with pytest.warns(ConvergenceWarning, match="separation"):
        LogisticRegression(C=np.inf).fit(X, y)


def test_a_slight_overlap_is_not_separation():
    X, y = np.array([[-5], [-1], [1e-3], [-1e-3], [1], [5]]), np.array([0, 0, 0, 1, 1, 1])
    assert violation(LogisticRegression(C=np.inf).fit(X, y), X, y) < 1e-9


@pytest.mark.parametrize("C", [1, np.inf])
@pytest.mark.parametrize("n_rows", [300, 4000])
def test_a_far_outlier_on_its_own_side_changes_nothing(n_rows, C):
    X, y = make(n_rows, 3)
    clean = LogisticRegression(C=C).fit(X, y)
    outlier = [[np.sign(clean.coef_[0, 0]) * 999_999_999, 0, 0]]
    model = LogisticRegression(C=C).fit(np.vstack([X, outlier]), np.append(y, 1))
    assert_allclose(model.coef_, clean.coef_, atol=2e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_probabilities(n_classes):
    X, y = make(100, 3, n_classes)
    model, X = LogisticRegression().fit(X, y), np.vstack([X, X * 1e100])
    probabilities = model.predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(X))
    assert np.isfinite(model.predict_log_proba(X)).all()


def test_adult(real_data):
    table = real_data.frame("adult")
    y = table.pop("income")
    numbers = table.select_dtypes("number")
    numbers = (numbers - numbers[:32561].mean()) / numbers[:32561].std(ddof=0)
    X = numbers.join(pd.get_dummies(table.drop(columns=numbers.columns).fillna("")))
    model = LogisticRegression().fit(X[:32561], y[:32561])
    assert abs((model.predict(X[32561:]) == y[32561:]).sum() - 13890) <= 1


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda X: X - X.mean(axis=1, keepdims=True), id="nearly orthogonal rows"),
        pytest.param(lambda X: X * [30, *[1] * 399], id="too slow for the dual"),
        pytest.param(lambda X: X + 1e6, id="too far out for the dual"),
        pytest.param(lambda X: X * [1e6, *[1] * 399], id="too uneven for the rows' products"),
        pytest.param(lambda X: np.vstack([X[:30], X[:30]]), id="repeated rows"),
    ],
)
def test_wide_data_reaches_the_minimum(spoil, n_classes):
    X, y = make(60, 400, n_classes)
    X, weights = spoil(X), np.arange(60) % 3.0 + (y == 0)
    model = LogisticRegression().fit(X, y, weights)
    best = newton_minimum("logistic", in_row_space(X), y, weights=weights)
    assert_allclose(objective(model, X, y, weights), best, rtol=1e-6)
    assert_allclose(model.loss_curve_[-1], best, rtol=1e-6)


@pytest.mark.parametrize("C", [100, 1000])
def test_a_weak_lasso_on_many_classes_with_rare_counts_reaches_the_minimum(C):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.poisson([0.02, 0.05, 0.1, 0.3, 1], (200, 5)).astype(float)
        y = (X @ rng.normal(size=(5, 13)) + rng.gumbel(size=(200, 13))).argmax(axis=1)
        model = LogisticRegression(C=C, l1_ratio=1).fit(X, y)
        assert model.converged_
        assert violation(model, X, y) < 1e-3 / (C * len(y))


@pytest.mark.parametrize("C", [1, 1000])
@pytest.mark.parametrize("l1_ratio", [0.9, 1])
@pytest.mark.parametrize(("density", "storage"), [(1, np.asarray), (0.03, sparse.csr_array)])
def test_a_wide_lasso_closes_its_duality_gap(density, storage, l1_ratio, C):
    X, y = make(50, 600, density=density)
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, fit_intercept=False).fit(storage(X), y)
    least = logistic_lower_bound(X, y, model.coef_[0], C, l1_ratio)
    assert objective(model, X, y) <= least * (1 + 1.01 * model.tol)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_rare_column_whose_squares_underflow_gets_its_coefficient(storage):
    X, y = make(300, 3)
    X[:, 2] = 0
    X[[5, 7, 9, 11, 13, 15], 2], y[[5, 7, 9, 11, 13, 15]] = (
        [1, -1, 1, -1, 1, -1],
        [1, 0, 1, 0, 0, 1],
    )
    units = np.array([1, 1, 1e-200])
    expected = LogisticRegression(C=np.inf).fit(X, y).coef_
    found = LogisticRegression(C=np.inf).fit(storage(X * units), y).coef_
    assert_allclose(found * units, expected, rtol=1e-5)


def test_a_subnormal_column_has_no_finite_coefficient_without_a_penalty():
    X, y = make(300, 3)
    X[:, 1] *= 1e-312
    with pytest.raises(ValueError, match="column 1 of X varies too little"):
        LogisticRegression(C=np.inf).fit(X, y)
    for l1_ratio in (0, 1):
        assert violation(LogisticRegression(l1_ratio=l1_ratio).fit(X, y), X, y) < 1e-6


def test_separation_by_a_combination_is_named_where_no_hessian_fits():
    rng = np.random.default_rng(0)
    X = sparse.random_array((24_000, 1200), density=0.005, rng=rng, data_sampler=rng.normal)
    y, column = rng.integers(0, 2, 24_000), rng.normal(size=24_000)
    flag = np.zeros(24_000)
    flag[np.flatnonzero(y)[:3]] = 1
    X = sparse.hstack([X, np.column_stack([column, column + flag])], format="csr")
    with pytest.warns(ConvergenceWarning, match="separation"):
        LogisticRegression(C=np.inf).fit(X, y)
    y[flag.argmax()] = 0
    assert LogisticRegression(C=np.inf).fit(X, y).converged_


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_weak_penalty_on_sparse_rows_with_conflicting_repeats_reaches_the_minimum(n_classes):
    X, y = make(120, 300, n_classes, density=0.03)
    X[90:] = X[:30]
    model = LogisticRegression(C=100).fit(sparse.csr_array(X), y)
    best = newton_minimum("logistic", in_row_space(X), y, 100)
    assert_allclose(objective(model, X, y), best, rtol=2e-7)


def test_separation_is_named_promptly_among_near_copies():
    rng = np.random.default_rng(0)
    group, y = rng.integers(0, 40, 1500), np.zeros(1500, int)
    y[np.flatnonzero(group < 3)[:7]] = 1
    jitter = rng.normal(size=(1500, 50)) * 10.0 ** rng.integers(-12, -3, (1500, 1))
    with pytest.warns(ConvergenceWarning, match="separation"):
        LogisticRegression(C=np.inf, max_iter=200).fit(rng.normal(size=(40, 50))[group] + jitter, y)
