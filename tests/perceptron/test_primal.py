import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from statrs_py.linear_model import Perceptron
from tests.perceptron.common import (
    ORDER_MATTERS,
    TABLE,
    every_class_weighted,
    may_not_converge,
    noisy,
)
from tests.reference import perceptron as reference


def assert_same_weights(model, other):
    assert_array_equal(model.coef_, other.coef_)
    assert_array_equal(model.intercept_, other.intercept_)


@may_not_converge
@given(
    seed=st.integers(0, 999),
    n_cols=st.integers(1, 21),
    n_classes=st.integers(2, 9),
    rate=st.sampled_from([1.0, 0.1]),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
    storage=st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix]),
)
def test_has_the_bits_of_the_textbook_loop(
    seed, n_cols, n_classes, rate, weighted, fit_intercept, storage
):
    # With tenths, many scores are 0 but for rounding, so that the order of summation matters.
    rng = np.random.default_rng(seed)
    X, y = rng.integers(-3, 4, (40, n_cols)) / 10, rng.permutation(40) % n_classes
    weights = every_class_weighted(rng, y) if weighted else None
    model = Perceptron(max_iter=6, shuffle=False, eta0=rate, fit_intercept=fit_intercept)
    model.fit(storage(X), y, sample_weight=weights)
    for w, b, signs in zip(model.coef_, model.intercept_, reference.signs(y), strict=True):
        expected = reference.primal(X, signs, 6, rate, weights, fit_intercept)
        assert_array_equal(np.r_[w, b], np.r_[expected])


@may_not_converge
@pytest.mark.parametrize("n_cols", [1, 3, 10, 31])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_has_those_bits_over_many_batches_with_many_mistakes(n_cols, fit_intercept):
    rng = np.random.default_rng(n_cols)
    X, y = rng.integers(-9, 10, (4003, n_cols)) / 10, rng.integers(2, size=4003)
    model = Perceptron(max_iter=2, shuffle=False, eta0=0.3, fit_intercept=fit_intercept).fit(X, y)
    expected = reference.primal(X, 2.0 * y - 1, 2, 0.3, fit_intercept=fit_intercept)
    assert_array_equal(np.r_[model.coef_[0], model.intercept_], np.r_[expected])


@may_not_converge
@pytest.mark.parametrize("n_classes", [2, 6])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"class_weight": "balanced"},
        {"class_weight": {0: 3.0}, "eta0": 0.3},
        {"penalty": "l2", "alpha": 0.01},
        {"penalty": "l2", "alpha": 0.9},
        {"penalty": "l1", "alpha": 0.01},
        {"penalty": "elasticnet", "alpha": 0.01, "l1_ratio": 0.4},
        {"tol": 1e-3, "max_iter": 100, "n_iter_no_change": 2},
    ],
    ids=str,
)
def test_agrees_with_scikit_learn_in_order(options, n_classes):
    X, y = noisy(2500, 18, n_classes)
    options = {"shuffle": False, "max_iter": 3, "tol": None} | options
    peer = linear_model.Perceptron(**options).fit(X, y)
    for rows in (X, sparse.csr_array(X)):
        model = Perceptron(**options).fit(rows, y)
        assert_allclose(model.coef_, peer.coef_, atol=1e-8)
        assert_allclose(model.intercept_, peer.intercept_, atol=1e-8)
        assert (model.n_iter_, model.t_) == (peer.n_iter_, peer.t_)


@may_not_converge
@pytest.mark.parametrize("penalty", [None, "elasticnet"])
@pytest.mark.parametrize("shape", [(300, 70, 2), (33_001, 5, 5)])
def test_storage_and_threads_do_not_matter_when_shuffled(shape, penalty):
    X, y = noisy(*shape)
    X = np.where(X > 0, X.round(1), 0).astype(np.float32)
    options = {"max_iter": 3, "penalty": penalty}
    model = Perceptron(n_jobs=1, **options).fit(X, y)
    for rows in (X.astype(float), sparse.csr_array(X), pd.DataFrame(X)):
        assert_same_weights(Perceptron(**options).fit(rows, y), model)
    assert not np.array_equal(Perceptron(random_state=1, **options).fit(X, y).coef_, model.coef_)


@pytest.mark.parametrize("n_rows", [1000, 40_003])
def test_a_shuffled_epoch_visits_each_row_once(n_rows):
    # Starting from far on the wrong side, every row is a mistake.
    X = np.c_[np.arange(n_rows), np.arange(n_rows) ** 2 % 1009]
    model = Perceptron().partial_fit(X[:1], [1], classes=[0, 1])
    model.coef_, model.intercept_ = np.zeros((1, 2)), np.array([-1e18])
    assert_array_equal(model.partial_fit(X, np.ones(n_rows)).coef_, [X.sum(axis=0)])


def test_textbook_example():
    model = Perceptron(shuffle=False).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    assert (model.coef_.tolist(), model.intercept_.tolist()) == ([[1, 1]], [-3])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("X", "y"),
    [(TABLE, [1, 1, 1, 0]), (TABLE, [0, 0, 0, 1]), ([[100], [101], [103], [104]], [0, 0, 1, 1])],
)
def test_separates_small_tables(X, y, seed):
    model = Perceptron(random_state=seed).fit(X, y)
    assert model.converged_
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("shape", [(500, 2), (1000, 20), (20_000, 5)])
def test_separates_narrow_margins(shape):
    X = np.random.default_rng(0).normal(size=shape)
    score = X.sum(axis=1) / shape[1] ** 0.5 - 0.7
    X, y = X[abs(score) > 0.002], score[abs(score) > 0.002] > 0
    assert Perceptron().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("margin", [1e-3, 1e-6, 1e-9])
@pytest.mark.parametrize("shape", [(300, 2), (5000, 9), (1500, 90)])
def test_tells_a_thin_gap_from_a_thin_overlap(shape, margin):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), np.arange(shape[0]) < shape[0] // 2
    X[:, 0] = np.where(y, 1, -1) * np.where(rng.random(len(y)) < 0.5, margin, abs(X[:, 0]))
    rotation = np.linalg.qr(rng.normal(size=(shape[1], shape[1])))[0]
    model = Perceptron().fit(X @ rotation + 1, y)
    assert model.converged_
    assert model.score(X @ rotation + 1, y) == 1
    X[:, 0] -= 2 * margin * np.sign(X[:, 0])
    with pytest.warns(ConvergenceWarning, match="always would"):
        assert Perceptron().fit(X @ rotation + 1, y).n_iter_ < 100


@pytest.mark.parametrize("outlier", [9_999_999_999, 1e18])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_outliers_do_not_hide_a_gap(outlier, storage):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    X[::400, 0] = outlier
    heavy = np.exp(9 * rng.normal(size=(2000, 1)))
    for rows, y in [(X, X @ [0.7, -1.1] > 0.1), (heavy, heavy[:, 0] > 1)]:
        assert Perceptron().fit(storage(rows), y).score(rows, y) == 1


def test_separates_rows_of_any_length_without_an_intercept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3)) * 10 ** rng.uniform(-8, 8, (2000, 1))
    y = X.sum(axis=1) > 0
    assert Perceptron(fit_intercept=False).fit(X, y).score(X, y) == 1


def test_an_unshuffled_fit_keeps_to_the_rule_for_longer():
    X = np.random.default_rng(3).normal(size=(400, 6))
    y = X.sum(axis=1) > 0.5
    model = Perceptron(shuffle=False).fit(X, y)
    assert model.n_iter_ * len(X) > 20_000
    assert_same_weights(model, Perceptron(shuffle=False, max_iter=10**6).fit(X, y))


@pytest.mark.parametrize(("unit", "dtype"), [(1, "f8"), (1, "f4"), (100, "f8")])
def test_separates_wide_data_long_before_the_rule_would(unit, dtype):
    rng = np.random.default_rng(0)
    X = (unit * rng.normal(size=(3000, 1100)) * (rng.random((3000, 1100)) < 0.02)).astype(dtype)
    y = X @ rng.normal(size=1100) > 0.5 * unit
    model = Perceptron().fit(sparse.csr_array(X), y)
    assert model.score(X, y) == 1
    assert model.n_iter_ < 20
    assert_same_weights(Perceptron().fit(X, y), model)


@pytest.mark.parametrize(
    ("offset", "unit"), [(100, 1), (1.7e9, 1), (0, 1e-6), (0, 1e6), (5, [1e-3, 1, 1e5])]
)
def test_separates_whatever_the_offsets_and_units(offset, unit):
    X = np.random.default_rng(0).normal(size=(500, 3))
    X = X[abs(X.sum(axis=1) - 0.5) > 0.1]
    y = X.sum(axis=1) > 0.5
    # With a constant, an empty and a mostly empty column.
    X = np.c_[(X + offset) * unit, np.full(len(X), 0.1), np.zeros(len(X)), 1e4 * (X[:, 0] > 1)]
    model = Perceptron().fit(X, y)
    assert model.score(X, y) == 1
    assert_same_weights(Perceptron().fit(sparse.csr_array(X), y), model)


def test_separates_real_data():
    for load in (load_wine, load_breast_cancer):
        X, y = load(return_X_y=True)
        assert Perceptron().fit(X, y).score(X, y) == 1
    X, y = load_digits(return_X_y=True)
    X, y = X[y < 8], y[y < 8]
    assert Perceptron().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    "data", [(TABLE, [0, 1, 1, 0]), load_iris(return_X_y=True), noisy(50_000, 4)]
)
def test_says_so_when_the_classes_overlap(data):
    with pytest.warns(ConvergenceWarning, match="not separable"):
        model = Perceptron().fit(*data)
    assert not model.converged_
    assert model.n_iter_ * len(data[1]) < 2**26


@may_not_converge
@given(
    seed=st.integers(0, 999),
    n_cols=st.integers(1, 12),
    fit_intercept=st.booleans(),
    unit=st.sampled_from([1, 1e3]),
)
def test_gives_up_early_only_on_classes_that_overlap(seed, n_cols, fit_intercept, unit):
    # With twice as many rows as columns, about half of all labellings are separable.
    rng = np.random.default_rng(seed)
    n_rows = 2 * n_cols + 2
    X, y = rng.integers(-4, 5, (n_rows, n_cols)), rng.permutation(n_rows) % 2
    margins = np.c_[X, np.full(n_rows, fit_intercept)] * (2 * y - 1)[:, None]
    separable = linprog(np.zeros(n_cols + 1), -margins, -np.ones(n_rows), bounds=(None, None))
    model = Perceptron(fit_intercept=fit_intercept).fit(X * unit, y)
    assert model.converged_ == separable.success
    assert model.n_iter_ * n_rows < 2**15
    twin = Perceptron(fit_intercept=fit_intercept).fit(sparse.csr_array(X * unit), y)
    assert_same_weights(twin, model)


def test_says_so_when_out_of_epochs():
    with pytest.warns(ConvergenceWarning, match="After 2 epochs.*limit of epochs"):
        assert not Perceptron(max_iter=2).fit(TABLE, [1, 1, 1, 0]).converged_


def test_a_row_of_weight_zero_is_no_mistake():
    assert Perceptron().fit(TABLE, [0, 1, 1, 0], sample_weight=[1, 1, 1, 0]).converged_


@pytest.mark.parametrize("filler", [0, 1e9])
def test_a_row_of_weight_zero_does_not_set_the_scale(filler):
    X = np.random.default_rng(0).normal(size=(60, 4)) + 1e4
    y = X[:, 0] > 1e4
    model = Perceptron().fit(np.r_[[[filler] * 4], X], np.r_[0, y], sample_weight=[0] + [1] * 60)
    assert model.score(X, y) == 1


def test_early_stopping_never_learns_from_the_rows_held_out():
    X, y = np.eye(100), np.arange(100) % 2
    model = Perceptron(early_stopping=True, validation_fraction=0.2, fit_intercept=False).fit(X, y)
    assert np.bincount(y[model.coef_[0] == 0]).tolist() == [10, 10]
    model = Perceptron(early_stopping=True, n_iter_no_change=3).fit(*noisy(2000, 5, 3))
    assert model.converged_
    assert 4 <= model.n_iter_ < 30


@may_not_converge
@pytest.mark.parametrize("n_classes", [2, 5])
def test_pieces_and_warm_starts_continue_the_same_run(n_classes):
    X, y = noisy(300, 6, n_classes)
    y = np.array(list("abcde"))[y]
    whole = Perceptron(shuffle=False, max_iter=2).fit(X, y)
    pieces = Perceptron(shuffle=False)
    for rows in np.array_split(np.arange(300), 7) * 2:
        pieces.partial_fit(X[rows], y[rows], classes=np.unique(y))
    assert_same_weights(pieces, whole)
    assert pieces.t_ == whole.t_
    warm = Perceptron(shuffle=False, max_iter=1, warm_start=True).fit(X, y)
    given = Perceptron(shuffle=False, max_iter=1).fit(X, y, warm.coef_, warm.intercept_)
    assert_same_weights(warm.fit(X, y), whole)
    assert_same_weights(given, whole)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1, 2], [3, np.nan]], [0, 1], "NaN at row 1, column 1"),
        (sparse.csr_array([[np.inf, 2], [3, 4]]), [0, 1], "infinity at row 0, column 0"),
        ([[1, 2], [3, 4]], [0, 7], r"label\(s\) \[7\]"),
        ([[1, 2, 3]], [0], "3 features"),
        ([[1e300, 1e300]] * 3, [0, 1, 0], "overflow"),
    ],
)
def test_a_failed_partial_fit_changes_nothing(X, y, message):
    model, twin = (Perceptron().partial_fit(TABLE, [1, 1, 1, 0], classes=[0, 1]) for _ in range(2))
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, y)
    assert_same_weights(model, twin)
    assert model.t_ == twin.t_


def test_nan_deep_in_large_data_stops_every_thread():
    X, y = noisy(100_000, 4)
    X[77_777, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 77777, column 2"):
        Perceptron().fit(X, y)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("eta0", 0),
        ("max_iter", 0),
        ("tol", -1),
        ("penalty", "l3"),
        ("alpha", -1),
        ("shuffle", "no"),
    ],
)
def test_bad_parameters(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        Perceptron(**{name: value}).fit(TABLE, [1, 1, 1, 0])


@pytest.mark.parametrize("unit", [1, 1e4])
@pytest.mark.parametrize("start", [{"coef_init": [1e15, 0]}, {"intercept_init": 1e300}], ids=str)
def test_separates_from_a_far_start(start, unit):
    X, y = np.multiply(TABLE, unit), [1, 1, 1, 0]
    model = Perceptron().fit(X, y, **start)
    assert model.converged_
    assert model.score(X, y) == 1


def test_a_warm_start_outlives_standardising():
    X, y = noisy(3000, 3)
    start = {"coef_init": [1e9, -2e9, 3e9], "intercept_init": 4e12}
    with pytest.warns(ConvergenceWarning, match="always would"):
        model = Perceptron().fit(100 * X + 1000, y, **start)
    assert_allclose(model.coef_[0], start["coef_init"], rtol=0.05)


def test_bad_starts_and_one_class():
    with pytest.raises(ValueError, match=r"shapes \(1, 3\)"):
        Perceptron().fit(TABLE, [1, 1, 1, 0], coef_init=[1, 2, 3])
    with pytest.raises(ValueError, match="finite"):
        Perceptron().fit(TABLE, [1, 1, 1, 0], intercept_init=np.nan)
    with pytest.raises(ValueError, match="1 class"):
        Perceptron().fit(TABLE, [1, 1, 1, 1])


@may_not_converge
@parametrize_with_checks([Perceptron(max_iter=50)], expected_failed_checks=lambda _: ORDER_MATTERS)
def test_scikit_learn_contract(estimator, check):
    check(estimator)
