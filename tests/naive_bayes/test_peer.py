"""Where a default differs from scikit-learn's, it is as accurate and works in its ensembles."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import datasets
from sklearn import naive_bayes as peer
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import statrs_py
from statrs_py.naive_bayes import GaussianNB, MixedNB, MultinomialNB
from tests import models
from tests.naive_bayes.test_properties import MODELS, X, each, y
from tests.saving.write_examples import EXAMPLES

DIGITS = datasets.load_digits(return_X_y=True)


def test_digits_in_any_units():
    pixels, labels = DIGITS
    scores = cross_val_score(GaussianNB(), pixels, labels)
    assert scores.mean() > 0.85
    units = np.random.default_rng(0).normal(size=64) * np.logspace(-9, 9, 64)
    assert_allclose(cross_val_score(GaussianNB(), (pixels + 1e4) * units, labels), scores)


def test_flags_of_adult(real_data):
    frame = real_data.frame("adult")
    labels = frame.pop("income")
    assert cross_val_score(GaussianNB(), pd.get_dummies(frame), labels).mean() > 0.81


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_measurements_keep_their_own_variances(name):
    rows, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    expected = peer.GaussianNB(var_smoothing=0).fit(rows, labels).var_
    assert_allclose(GaussianNB().fit(rows, labels).var_, expected + 1e-9 * rows.var(axis=0))


@each([GaussianNB(), MixedNB()])
def test_the_floor_is_the_same_however_the_rows_come(model):
    rng = np.random.default_rng(0)
    labels = np.arange(40_000) % 2
    # Class 0 is constant. One more level or one fewer decides whether a column has a step.
    rows = (rng.integers(0, [2, 64, 65, 9], (40_000, 4)) * labels[:, None]) * [3, 0.5, 1, 4]
    rows[-1, 3] = 5
    whole = clone(model).fit(rows, labels)
    assert_allclose(whole.var_[0] - whole.epsilon_, np.square([3, 0.5, 0, 1]) / 12, atol=1e-15)
    pieces = clone(model)
    for part in np.split(np.arange(40_000), [1, 2, 50, 9000]):
        pieces.partial_fit(rows[part], labels[part], classes=[0, 1])
    extra = clone(model).fit(
        np.r_[rows + 0.01, rows], np.tile(labels, 2), np.repeat([0, 2], 40_000)
    )
    for other in (pieces, extra, clone(model).fit(sparse.csr_array(rows), labels)):
        assert_allclose(other.var_, whole.var_, rtol=1e-8)


@pytest.mark.parametrize(("name", "first"), [("GaussianNB", 0), ("MixedNB", 1)])
def test_a_model_of_format_1_continues_without_steps(name, first):
    model = statrs_py.load(EXAMPLES / "version-1" / f"naive_bayes.{name}.model.npz")
    # Alone, these two rows would suggest a step of 9.
    more = np.array([[0.0, 0, 0], [0, 9, 9]])
    model.partial_fit(more, [0, 1])
    rows, labels = np.r_[models.X, more][:, first:], np.r_[models.Y, 0, 1]
    expected = peer.GaussianNB(var_smoothing=0).fit(rows, labels).var_
    assert_allclose(model.var_, expected + 1e-9 * rows.var(axis=0))


@each(MODELS)
@pytest.mark.parametrize("shares", [[0.98, 0.02], [0.96, 0.02, 0.02]])
def test_bagging_with_rare_classes(model, shares):
    labels = np.random.default_rng(0).permutation(
        np.repeat(range(len(shares)), np.multiply(shares, 300).round().astype(int))
    )
    rows = X + 5 * labels[:, None] * [0, 0, 1, 1, 0]
    bag = BaggingClassifier(model, 20, max_samples=0.1, random_state=0).fit(rows, labels)
    assert any(not member.class_count_.all() for member in bag.estimators_)
    assert_allclose(bag.predict_proba(rows).sum(axis=1), 1)
    assert bag.score(rows, labels) > 0.7


def test_boosting():
    boosted = AdaBoostClassifier(GaussianNB(), n_estimators=5, random_state=0).fit(*DIGITS)
    assert boosted.score(*DIGITS) > 0.85


def test_a_search_whose_test_rows_scale_below_zero():
    rows = X + np.random.default_rng(0).normal(size=X.shape)
    ours, theirs = (make_pipeline(MinMaxScaler(), m()) for m in (MultinomialNB, peer.MultinomialNB))
    assert_allclose(
        *(cross_val_score(model, rows, y, scoring="neg_log_loss") for model in (ours, theirs))
    )
