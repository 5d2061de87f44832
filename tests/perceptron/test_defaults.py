"""What a fit without limits does with overlapping, awkward and weightless classes."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import FeatureHasher
from sklearn.model_selection import KFold, cross_validate

from statrs_py.linear_model import KernelPerceptron, Perceptron
from tests.perceptron.common import may_not_converge, noisy
from tests.reference import perceptron as reference


@pytest.mark.parametrize(("n_classes", "storage"), [(2, np.asarray), (3, sparse.csr_array)])
def test_overlapping_classes_get_the_averaged_weights(n_classes, storage):
    X, y = noisy(1024, 3, n_classes)
    weights = np.arange(1024) % 3
    with pytest.warns(ConvergenceWarning, match="averaged"):
        model = Perceptron(shuffle=False, eta0=0.5).fit(storage(X), y, sample_weight=weights)
    w, b = reference.primal(X, reference.signs(y)[-1], model.n_iter_, 0.5, weights, average=True)
    assert_allclose(np.r_[model.coef_[-1], model.intercept_[-1]], np.r_[w, b], atol=1e-9)


def tagged_words(real_data):
    words, tags = (np.concatenate(part[:1000]) for part in real_data.tagged_sentences("train"))
    cells = [[word, "-" + word[-3:], "<" + words[i - 1]] for i, word in enumerate(words)]
    return FeatureHasher(2**16, input_type="string").transform(cells), tags


@may_not_converge
@pytest.mark.parametrize("name", ["tags", "letter", "magic", "digits"])
def test_stops_early_and_is_as_accurate_as_scikit_learn(name, real_data):
    if name == "tags":
        X, y = tagged_words(real_data)
    elif name == "digits":
        X, y = load_digits(return_X_y=True)
    else:
        X, y = (real_data.arrays(name)[key] for key in "Xy")
    folds = KFold(5, shuffle=True, random_state=0)
    ours = cross_validate(Perceptron(), X, y, cv=folds, return_estimator=True)
    assert max(model.n_iter_ for model in ours["estimator"]) <= 16
    peer = cross_validate(linear_model.Perceptron(), X, y, cv=folds)
    assert ours["test_score"].mean() >= peer["test_score"].mean()


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_wide_classes_that_share_a_row_are_proven_to_overlap(storage):
    X = np.tile(np.eye(1100), (2, 1))
    with pytest.warns(ConvergenceWarning, match="always would"):
        assert Perceptron().fit(storage(X), np.arange(2200) < 1100).n_iter_ == 4


def test_wide_classes_that_overlap_get_no_proof():
    rng = np.random.default_rng(0)
    with pytest.warns(ConvergenceWarning, match="stopped making progress"):
        model = Perceptron().fit(rng.normal(size=(2000, 300)), rng.integers(2, size=2000))
    assert model.n_iter_ == 4


@pytest.mark.parametrize(("n_rows", "n_cols"), [(2000, 200), (150, 400)])
def test_separates_columns_that_are_strongly_correlated(n_rows, n_cols):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_cols)) / np.arange(1, n_cols + 1) ** 2
    X = X @ np.linalg.qr(rng.normal(size=(n_cols, n_cols)))[0] * n_cols**0.5
    y = X @ rng.normal(size=n_cols) > 0 if n_rows > n_cols else rng.random(n_rows) < 0.5
    assert Perceptron().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("seed", range(4))
def test_separates_wide_classes_with_one_huge_row(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 240))
    X[0] *= 1e8
    y = X @ rng.normal(size=240) > 5
    assert Perceptron().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_small_entry_does_not_set_the_scale_of_a_rare_column(seed):
    rng = np.random.default_rng(seed)
    columns = (50_000 ** rng.random(200_000)).astype(int)
    X = sparse.csr_array((rng.normal(size=200_000), (np.arange(200_000) // 40, columns)))
    y = rng.random(5000) < 0.5
    assert Perceptron().fit(X, y).score(X, y) == 1


@given(seed=st.integers(0, 999), offset=st.sampled_from([1e9, 1e12, 1e13, 1e14]))
def test_converged_means_that_the_returned_weights_separate(seed, offset):
    X = np.random.default_rng(seed).normal(size=(400, 3)) + offset
    y = (X - offset).sum(axis=1) > 0.2
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = Perceptron().fit(X, y)
    assert model.converged_ == (not caught)
    assert model.score(X, y) == 1 or not model.converged_
    assert model.converged_ or offset > 1e9


@may_not_converge
@pytest.mark.parametrize("model", [Perceptron(max_iter=4), KernelPerceptron(max_iter=4)], ids=str)
@pytest.mark.parametrize("kept", [[1], [0, 3], [0, 2, 3]], ids=str)
@pytest.mark.parametrize("by_class", [False, True])
def test_a_class_without_weight_is_left_out_but_keeps_its_column(model, kept, by_class):
    X, y = noisy(200, 4, 4)
    model, rows = clone(model).set_params(shuffle=False), np.isin(y, kept)
    expected = clone(model).fit(X[rows], y[rows]).predict(5 * X) if kept[1:] else [1] * 200
    if by_class:
        model.set_params(class_weight={label: float(label in kept) for label in range(4)})
    model.fit(X, y, sample_weight=None if by_class else rows)
    assert model.decision_function(X).shape == (200, 4)
    assert_array_equal(model.predict(5 * X), expected)


@may_not_converge
@pytest.mark.parametrize("options", [{}, {"max_iter": 3}, {"penalty": "l2"}], ids=str)
def test_hashed_columns_give_the_weights_of_those_that_occur(options):
    X, y = noisy(300, 8, 3)
    narrow, columns = sparse.csr_array(X), 3 + 9001 * np.arange(8)
    wide = sparse.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), (300, 70_000))
    model, twin = Perceptron(**options).fit(wide, y), Perceptron(**options).fit(narrow, y)
    assert_array_equal(model.coef_[:, columns], twin.coef_)
    assert np.count_nonzero(model.coef_) == np.count_nonzero(twin.coef_)
    model.coef_[:, 0] = 7
    assert_array_equal(model.partial_fit(wide, y).coef_[:, columns], twin.partial_fit(X, y).coef_)
    assert_allclose(model.coef_[:, 0], 7 * (1 - 1e-4 * ("penalty" in options)) ** 300)
    wide.data[9] = np.nan
    with pytest.raises(ValueError, match="row 1, column 9004"):
        model.fit(wide, y)
