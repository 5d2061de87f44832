"""Ordinary inputs on which a plain SMO hangs or answers wrongly."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from statrs_py.svm import SVC, SVR, OneClassSVM
from tests.reference import svm as reference
from tests.svm.optimality import assert_optimal, blobs, dense, gram_of

XOR = [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]


def output(model, X):
    return model.predict(X) if isinstance(model, SVR) else model.decision_function(X)


def incomes(n_rows, scale):
    rng = np.random.default_rng(0)
    income, age = rng.lognormal(0, 0.7, n_rows), rng.uniform(18, 80, n_rows)
    score = income + age / 20 + rng.normal(size=n_rows)
    return np.column_stack([income * scale, age, rng.integers(0, 2, n_rows)]), score


def assert_weights_follow_the_multipliers(model):
    """To within the rounding of the product, which on a wide column can exceed its weight."""
    assert model.converged_
    multipliers, vectors = dense(model.dual_coef_), dense(model.support_vectors_)
    if len(multipliers) > 1:
        multipliers = reference.pair_multipliers(multipliers, model.n_support_)
    coef = dense(model.coef_)
    slack = 3e-14 * abs(multipliers) @ abs(vectors) + 1e-5 * np.linalg.norm(coef, axis=1)[:, None]
    assert (abs(multipliers @ vectors - coef) <= slack).all()


def test_polynomial_kernel_on_a_large_constant_column():
    X = [[1, 99999], [2, 99999]]
    model = SVC(kernel="poly").fit(X, [0, 1])
    assert_array_equal(model.predict(X), [0, 1])
    assert model.n_iter_[0] < 100


@pytest.mark.parametrize("scale", [1e3, 5e4, 1e6])
def test_linear_kernel_on_unscaled_columns(scale):
    X, score = incomes(3000, scale)
    y = score > 3.7
    model = SVC(kernel="linear").fit(X, y)
    assert model.converged_
    assert model.n_iter_[0] < 2_000_000
    # No duality gap proves the optimum, without the cancellation that a Gram matrix would bring.
    hinge = np.maximum(0, 1 - np.where(y, 1, -1) * model.decision_function(X)).sum()
    square = (model.coef_**2).sum()
    assert square / 2 + hinge == pytest.approx(
        np.abs(model.dual_coef_).sum() - square / 2, rel=1e-5
    )


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize(("scale", "C"), [(1e7, 1), (1e12, 1), (1e7, 1000)])
@pytest.mark.parametrize("kind", [SVC, SVR])
def test_linear_kernel_on_a_column_too_wide_for_the_multipliers(kind, scale, C, storage):
    X, score = incomes(600, 1)
    y = np.digitize(score, [3, 4.5]) if kind is SVC else score
    wide, narrow = X * [scale, 1, 1] + [1.7e9, 0, 0], X * [1e3, 1, 1]
    model = kind(kernel="linear", C=C).fit(storage(wide), y)
    expected = kind(kernel="linear", C=C).fit(narrow, y)
    assert_allclose(dense(model.coef_) * [scale, 1, 1], expected.coef_ * [1e3, 1, 1], atol=0.01)
    assert_allclose(model.predict(storage(wide)), expected.predict(narrow), atol=0.02)
    assert_array_equal(output(pickle.loads(pickle.dumps(model)), wide), output(model, wide))
    assert_weights_follow_the_multipliers(model)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("code", [1e10, 1e12, 1e30])
def test_outliers_do_not_hide_their_column_from_the_linear_kernel(code, storage):
    X, _ = blobs(400, 3)
    y = X[:, 0] + X[:, 1] / 3 + np.sin(100 * X[:, 2]) / 2 > 0
    outliers = np.flatnonzero(y)[:3]
    X[outliers, 0] = 100
    expected = SVC(kernel="linear").fit(X, y)
    X[outliers, 0] = code
    assert_allclose(dense(SVC(kernel="linear").fit(storage(X), y).coef_), expected.coef_, atol=0.02)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("probability", [False, True])
def test_a_timestamp_that_separates_only_some_pairs_of_classes(probability, storage):
    X, y = blobs(300, 3, 3)
    X[:, 0] = 1.7e9 + 1e8 * (X[:, 0] + 20 * (y == 1))
    model = SVC(kernel="linear", tol=1e-4, probability=probability, decision_function_shape="ovo")
    model = pickle.loads(pickle.dumps(model.fit(storage(X), y)))
    assert_array_equal(y[model.support_], np.repeat([0, 1, 2], model.n_support_))
    for values, other in zip(model.decision_function(X).T, [2, 1, 0], strict=True):
        alone = SVC(kernel="linear", tol=1e-4).fit(X[y != other], y[y != other])
        assert_allclose(values, -alone.decision_function(X), atol=0.01)
    if probability:
        assert (model.predict_proba(X)[y == 1, 1] > 0.8).all()


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize(("span", "duration"), [(3e7, 1), (3e7, 100), (1e12, 1), (3e16, 1e11)])
@pytest.mark.parametrize("kind", [SVC, SVR])
def test_a_signal_between_a_start_and_an_end(kind, span, duration, storage):
    X, y = blobs(400, 2, 3, spread=3)
    start = 1.7e9 + np.random.default_rng(0).uniform(0, span, 400)
    end = start + duration * X[:, 0]
    wide = storage(np.column_stack([start, end, X[:, 1], start]))
    model = pickle.loads(pickle.dumps(kind(kernel="linear", tol=1e-4).fit(wide, y)))
    # The same points on other axes. Past 1e3, the width of a column changes nothing.
    difference = (end - start) * min(np.sqrt(2 / 3), 1e3 / duration)
    narrow = np.column_stack([(start - 1.7e9) * 1e4 / span, difference, X[:, 1]])
    expected = kind(kernel="linear", tol=1e-4).fit(narrow, y)
    assert_allclose(output(model, wide), output(expected, narrow), atol=0.01)
    assert_weights_follow_the_multipliers(model)


@pytest.mark.parametrize("orders", [10, 20, 60])
def test_a_column_that_spans_many_orders_of_magnitude(orders):
    rng = np.random.default_rng(0)
    X = np.column_stack([10 ** rng.uniform(0, orders, 600), rng.normal(size=600)])
    y = X[:, 0] > 30 * (2 + X[:, 1])
    model = SVC(kernel="linear").fit(X, y)
    # The rows beyond these are far on their own side, and have no say.
    near = X[:, 0] < 1e4
    assert_allclose(model.coef_, SVC(kernel="linear").fit(X[near], y[near]).coef_, rtol=0.01)
    assert_weights_follow_the_multipliers(model)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("code", [1e10, 1e30])
@pytest.mark.parametrize("kind", [SVC, SVR])
def test_a_code_for_missing_values_on_both_sides_of_a_linear_machine(kind, code):
    X, y = blobs(400, 3, spread=2)
    y = y if kind is SVC else X[:, 1].copy()
    X[:5, 0] = 1e4
    expected = kind(kernel="linear").fit(X, y).predict(X)
    X[:5, 0] = code
    model = kind(kernel="linear").fit(X, y)
    assert abs(model.predict(X) - expected).mean() < 0.01
    assert model.converged_ == (model.violation_ <= model.tol)
    assert model.converged_ or code > 1e10


@pytest.mark.parametrize("seed", range(20))
def test_a_few_coded_rows_on_the_margin_converge(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 4))
    y = X @ rng.normal(size=4) + rng.normal(size=400) / 2 > 0
    X[:3, 0] = 10 ** rng.uniform(7, 13)
    model = SVC(kernel="linear", C=10).fit(X, y)
    margins = np.where(y, 1, -1) * model.decision_function(X)
    primal = np.sum(model.coef_**2) / 2 + 10 * np.maximum(1 - margins, 0).sum()
    dual = abs(model.dual_coef_).sum() - np.sum(model.coef_**2) / 2
    assert model.converged_
    assert primal == pytest.approx(dual, rel=1e-3)
    assert_weights_follow_the_multipliers(model)


def test_assigned_multipliers_replace_the_weights_of_wide_columns():
    X, score = incomes(200, 1e12)
    model = SVC(kernel="linear").fit(X, score > 3.7)
    twin, before = copy.copy(model), model.coef_
    twin.dual_coef_ = np.ones_like(model.dual_coef_)
    assert_allclose(twin.coef_[0], twin.support_vectors_.sum(axis=0))
    assert_array_equal(model.coef_, before)


def test_hard_margin_between_a_start_and_an_end():
    X, y = blobs(400, 2)
    start = 1.7e9 + np.random.default_rng(0).uniform(0, 3e10, 400)
    wide = np.column_stack([start, start + X[:, 0] + np.sign(X[:, 0]) / 2, X[:, 1]])
    assert SVC(kernel="linear", C=np.inf).fit(wide, X[:, 0] > 0).score(wide, X[:, 0] > 0) == 1
    with pytest.raises(ValueError, match="not separable"):
        SVC(kernel="linear", C=np.inf).fit(wide, y)


def test_linear_regression_on_unscaled_columns():
    X, score = incomes(2000, 5e4)
    model = SVR(kernel="linear").fit(X, score)
    assert_allclose(model.coef_[0, :2], [1 / 5e4, 1 / 20], rtol=0.1)


def test_hard_margin_on_the_three_point_example():
    model = SVC(kernel="linear", C=np.inf).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    assert_allclose(model.coef_, [[0.5, 0.5]], rtol=1e-12)
    assert_allclose(model.intercept_, [-2], rtol=1e-12)
    assert_array_equal(model.support_, [2, 0])
    assert_allclose(model.dual_coef_, [[-0.25, 0.25]], rtol=1e-12)


@pytest.mark.parametrize(
    ("kernel", "X", "y"),
    [
        ("linear", *XOR),
        ("linear", *blobs(3000, 5)),
        ("linear", *blobs(600, 30, 3)),
        ("linear", [[0], [1], [1], [2]], [0, 0, 1, 1]),
        ("linear", [[5.0], [5.0]], [0, 1]),
        ("linear", incomes(1000, 5e4)[0], incomes(1000, 5e4)[1] > 3.7),
        ("poly", *blobs(1000, 3)),
        ("rbf", np.repeat(blobs(200, 8)[0], 2, axis=0), np.arange(400) > 200),
    ],
)
def test_hard_margin_refuses_overlapping_classes(kernel, X, y):
    with pytest.raises(ValueError, match="not separable"):
        SVC(kernel=kernel, C=np.inf).fit(X, y)


@pytest.mark.parametrize("margin", [1e-1, 1e-4])
def test_hard_margin_finds_a_thin_gap(margin):
    X, _ = blobs(2000, 4)
    X[:, 0] = np.sign(X[:, 0]) * (np.abs(X[:, 0]) + margin)
    y = X[:, 0] > 0
    model = SVC(kernel="linear", C=np.inf).fit(X, y)
    assert_optimal(model, X @ X.T, y)
    assert 1 / np.linalg.norm(model.coef_) >= margin


def test_hard_margin_on_barely_separable_real_data():
    X, y = load_breast_cancer(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    assert_optimal(SVC(kernel="linear", C=np.inf).fit(X, y), X @ X.T, y)


def test_hard_margin_on_unscaled_real_data():
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear", C=np.inf).fit(X, y)
    margins = np.where(y, 1, -1) * model.decision_function(X)
    assert margins.min() == pytest.approx(1, abs=1e-3)
    assert_allclose(margins[model.support_], 1, atol=1e-3)
    assert (model.coef_**2).sum() == pytest.approx(np.abs(model.dual_coef_).sum(), rel=1e-3)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("scale", [1e7, 1e12])
def test_hard_margin_beside_a_timestamp(scale, n_classes, storage):
    X, y = blobs(200, 3, n_classes)
    X[:, 0] = y + np.tanh(X[:, 0]) / 3
    wide, narrow = X * [1, scale, 1] + [0, 1.7e9, 0], X * [1, 1e3, 1]
    model = SVC(kernel="linear", C=np.inf, tol=1e-4).fit(storage(wide), y)
    expected = SVC(kernel="linear", C=1e3, tol=1e-4).fit(narrow, y)
    assert_allclose(dense(model.coef_) * [1, scale, 1], expected.coef_ * [1, 1e3, 1], atol=0.01)
    assert_array_equal(model.predict(wide), y)


def test_hard_margin_with_the_gaussian_kernel_fits_noise():
    X, y = blobs(500, 5)
    model = SVC(C=np.inf).fit(X, y)
    assert_optimal(model, gram_of(model, X, X), y)
    assert_array_equal(SVC(C=np.inf).fit(*XOR).predict(XOR[0]), XOR[1])


def test_hard_tube():
    X, y = [[0], [1], [2]], [0, 1, 0]
    assert_allclose(SVR(C=np.inf, epsilon=0, tol=1e-9).fit(X, y).predict(X), y, atol=1e-8)
    with pytest.raises(ValueError, match="within epsilon"):
        SVR(kernel="linear", C=np.inf).fit(X, y)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e5), (float, 1e5), (float, 1.7e9)])
@pytest.mark.parametrize(
    "model", [SVC(), SVC(kernel="linear"), SVR(), SVR(kernel="linear"), OneClassSVM()], ids=repr
)
def test_a_shift_changes_nothing(model, dtype, offset, storage):
    X, y = blobs(300, 4)
    shifted = (X + offset * np.array([1, 1, -1, 0])).astype(dtype)
    X = shifted.astype(float) - offset * np.array([1, 1, -1, 0])
    expected = output(clone(model).set_params(tol=1e-6).fit(X, y), X)
    fitted = clone(model).set_params(tol=1e-6).fit(storage(shifted), y)
    assert_allclose(output(fitted, storage(shifted)), expected, atol=1e-4)


def test_a_shift_of_the_targets_moves_only_the_intercept():
    X, y = blobs(300, 4)
    expected = SVR().fit(X, y).predict(X)
    assert_allclose(SVR().fit(X, y + 1.7e9).predict(X) - 1.7e9, expected, atol=1e-5)


def assert_gaussian_fit_is_exact(X, y, storage, gamma, atol):
    model = SVC(gamma=gamma).fit(storage(X), y)
    K = gram_of(model, X, X)
    assert_optimal(model, K, y)
    expected = K[:, model.support_] @ dense(model.dual_coef_)[0] + model.intercept_
    assert_allclose(model.decision_function(storage(X)), expected, atol=atol)
    assert_array_equal(model.predict(storage(X)), expected > 0)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("code", [1e3, 999999999.0, 1e30])
def test_a_code_for_missing_values_does_not_blur_the_gaussian_kernel(code, storage):
    X, y = blobs(400, 3)
    X[::7, 0] = code
    assert_gaussian_fit_is_exact(X, y, storage, gamma=0.5, atol=1e-8)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("offset", [30, 1e3, 1.7e9])
def test_a_large_value_in_a_column_that_is_mostly_zero(offset, storage):
    rng = np.random.default_rng(0)
    X, y = blobs(400, 3)
    X = np.hstack([X, np.eye(60)[rng.integers(0, 60, 400)] * rng.normal(offset, 1, (400, 1))])
    assert_gaussian_fit_is_exact(X, y, storage, gamma=0.3, atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [SVC(class_weight="balanced"), SVC(kernel="linear"), SVR(), OneClassSVM(nu=0.3)],
    ids=repr,
)
def test_weights_are_repeats(model):
    X, y = blobs(150, 3, 4)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    X[weights == 0] *= 1e6
    weighted = clone(model).set_params(tol=1e-9).fit(X, y, weights)
    repeated = clone(model).set_params(tol=1e-9).fit(X.repeat(weights, 0), y.repeat(weights))
    assert_allclose(output(weighted, X[weights > 0]), output(repeated, X[weights > 0]), atol=1e-6)
    assert (weights[weighted.support_] > 0).all()
    assert_array_equal(weighted.support_vectors_, X[weighted.support_])


@pytest.mark.parametrize(("kind", "seed", "C"), [(SVR, 453, 0.1), (SVC, 979, 1), (SVC, 1324, 1)])
def test_an_interval_of_intercepts_gives_its_middle_to_weights_and_repeats(kind, seed, C):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.integers(6, 40), rng.integers(1, 3)))
    y, weights = np.arange(len(X)) % 2, rng.integers(1, 4, len(X))
    model = kind(kernel="linear", C=C, tol=1e-9)
    expected = model.fit(X.repeat(weights, 0), y.repeat(weights)).intercept_
    assert_allclose(model.fit(X, y, weights).intercept_, expected, atol=1e-6)


def test_identical_rows_give_the_majority():
    model = SVC().fit(np.full((1000, 2), 0.1), np.arange(1000) < 700)
    assert model.predict([[0.1, 0.1], [5, 5]]).all()


@pytest.mark.parametrize(("scale", "C"), [(1e7, 1), (1e7, 1000), (1e6, 1000)])
def test_a_kernel_beyond_double_precision_is_given_up_soon(scale, C):
    X, score = incomes(600, scale)
    model = SVC(kernel="poly", degree=1, gamma=1, C=C, max_iter=1_000_000)
    with pytest.warns(ConvergenceWarning, match="rounding"):
        model.fit(X, np.digitize(score, [3, 4.5]))
