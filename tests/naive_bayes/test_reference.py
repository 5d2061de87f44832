"""Every model against its NumPy twin, against scikit-learn, and on known examples."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import naive_bayes as peer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from statrs_py import naive_bayes as ours
from statrs_py.naive_bayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MixedNB,
    MultinomialNB,
)
from tests.naive_bayes.test_properties import MOSTLY_UNSEEN
from tests.reference import naive_bayes as reference

MODELS = [GaussianNB(), MultinomialNB(), ComplementNB(), BernoulliNB(), CategoricalNB(), MixedNB()]
alphas = st.sampled_from([1e-6, 0.3, 1.0, 20.0])


@st.composite
def problems(draw, missing=False):
    """X, y, weights and queries. The sizes straddle the kernels' vectors, panels and blocks."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_classes = draw(st.sampled_from([1, 2, 3, 4, 5, 11, 16, 17, 37]))
    n_rows = n_classes + draw(st.sampled_from([0, 1, 9, 70, 600]))
    n_cols = draw(st.sampled_from([1, 2, 3, 4, 7, 8, 9, 21]))
    X = rng.poisson(rng.uniform(0, 3, n_cols), (n_rows, n_cols)).astype(float)
    queries = rng.poisson(1.5, (draw(st.sampled_from([1, 7, 8, 33, 700])), n_cols)).astype(float)
    if missing:
        X[rng.random(X.shape) < 0.2] = np.nan
        queries[rng.random(queries.shape) < 0.2] = np.nan
    y = np.r_[np.arange(n_classes), rng.integers(0, n_classes, n_rows - n_classes)]
    weights = rng.lognormal(0, draw(st.sampled_from([0, 3])), n_rows)
    weights[n_classes::5] = 0
    order = draw(st.sampled_from("CF"))
    return np.asarray(X, order=order), y, weights, np.asarray(queries, order=order)


def assert_scores(model, queries, expected, rtol=1e-9):
    scores = model.predict_joint_log_proba(queries)
    assert_allclose(scores, expected, rtol=rtol, atol=1e-9)
    probabilities = model.predict_proba(queries)
    assert_allclose(probabilities, reference.normalise(scores), rtol=1e-12, atol=1e-15)
    assert_allclose(np.exp(model.predict_log_proba(queries)), probabilities, atol=1e-14)
    assert_array_equal(model.predict(queries), probabilities.argmax(axis=1))


@given(problems(), st.sampled_from([1e-9, 0.1]), st.sampled_from([0.0, 2.0]))
def test_gaussian(problem, var_smoothing, prior_alpha):
    X, y, weights, queries = problem
    model = GaussianNB(var_smoothing=var_smoothing, prior_alpha=prior_alpha).fit(X, y, weights)
    expected = reference.gaussian(*problem, var_smoothing)
    assert_scores(model, queries, expected + reference.log_prior(y, weights, prior_alpha), 1e-7)


@given(problems(), alphas, st.sampled_from([np.asarray, sparse.csr_array]), st.booleans())
def test_count_models(problem, alpha, store, option):
    X, y, weights, queries = problem
    prior, norm = reference.log_prior(y, weights), option and X.shape[1] > 1
    expected = {
        MultinomialNB(alpha=alpha): prior + reference.multinomial(*problem, alpha),
        ComplementNB(alpha=alpha, norm=norm): reference.complement(*problem, alpha, norm),
        BernoulliNB(alpha=alpha, binarize=+option): prior
        + reference.bernoulli(*problem, alpha, +option),
    }
    for model, scores in expected.items():
        assert_scores(model.fit(store(X), y, weights), store(queries), scores, 1e-6)


@MOSTLY_UNSEEN
@given(problems(missing=True), alphas, st.sampled_from([1, -3, 0.25, 1e12]))
def test_categorical(problem, alpha, renumbering):
    X, y, weights, queries = problem
    model = CategoricalNB(alpha=alpha).fit(X * renumbering, y, weights)
    expected = reference.log_prior(y, weights) + reference.categorical(*problem, alpha)
    assert_scores(model, queries * renumbering, expected)


@MOSTLY_UNSEEN
@given(problems(missing=True), st.sampled_from([pd, pl]))
def test_mixed(problem, library):
    X, y, weights, queries = problem

    def frame(values):
        words = np.where(np.isnan(values), None, values.astype(str))
        columns = [words[:, j].tolist() if j % 2 else values[:, j] for j in range(X.shape[1])]
        return library.DataFrame({f"c{j}": column for j, column in enumerate(columns)})

    expected = (
        reference.log_prior(y, weights)
        + reference.gaussian(X[:, ::2], y, weights, queries[:, ::2])
        + reference.categorical(X[:, 1::2], y, weights, queries[:, 1::2])
    )
    assert_scores(MixedNB().fit(frame(X), y, weights), frame(queries), expected, 1e-7)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GaussianNB", {"var_smoothing": 0, "priors": [0.2, 0.3, 0.5]}),
        ("MultinomialNB", {"alpha": np.linspace(0.1, 2, 6), "fit_prior": False}),
        ("ComplementNB", {"norm": True}),
        ("BernoulliNB", {"binarize": 1, "class_prior": [0.2, 0.3, 0.5]}),
        ("CategoricalNB", {}),
        ("CategoricalNB", {"min_categories": [2, 4, 5, 6, 9, 1]}),
    ],
)
def test_attributes_are_scikit_learns(name, options):
    rng = np.random.default_rng(0)
    X, y, weights = rng.integers(0, 4, (90_000, 6)), rng.integers(0, 3, 90_000), rng.random(90_000)
    mine, theirs = (getattr(m, name)(**options).fit(X, y, weights) for m in (ours, peer))
    for attribute in (a for a in vars(theirs) if a.endswith("_") and a != "epsilon_"):
        values = [getattr(model, attribute) for model in (mine, theirs)]
        if isinstance(values[1], list):
            values = [np.hstack(tables) for tables in values]
        assert_allclose(*values, rtol=1e-10, err_msg=attribute)
    assert_allclose(mine.predict_proba(X), theirs.predict_proba(X), rtol=1e-9)


@MOSTLY_UNSEEN
@parametrize_with_checks(MODELS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_column_names_are_checked(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize("name", ["li_hang_4_1_naive_bayes", "li_hang_4_2_naive_bayes_smoothed"])
def test_textbook(real_data, name):
    inputs, expected = (real_data.document("textbook")[name][k] for k in ("inputs", "expected"))
    model = CategoricalNB(alpha=inputs["lambda"], prior_alpha=inputs["lambda"])
    model.fit(inputs["X"], inputs["y"])
    query = [inputs["query"]]
    found = {
        "prior": np.exp(model.class_log_prior_),
        "joint": np.exp(model.predict_joint_log_proba(query)[0]),
        "posterior": model.predict_proba(query)[0],
    }
    for key, values in found.items():
        assert_allclose(values, expected[key]["values"], rtol=2e-15)
    assert model.predict(query) == expected["prediction"]


def test_sms_spam(real_data):
    messages = real_data.frame("sms_spam")
    train, test = real_data.fifth_split(messages)
    words = CountVectorizer()
    model = MultinomialNB().fit(words.fit_transform(train["text"]), train["label"])
    assert (model.predict(words.transform(test["text"])) == test["label"]).sum() == 1097


def test_adult_straight_from_the_file(real_data):
    frame = real_data.frame("adult")
    y = frame.pop("income")
    model = MixedNB().fit(frame[:32561], y[:32561])
    assert (model.kinds_ == "gaussian").sum() == 6
    assert model.score(frame[32561:], y[32561:]) > 0.825

    numbers = frame.select_dtypes("number").to_numpy(float)
    codes = np.column_stack(
        [frame[c].factorize()[0] for c in frame.select_dtypes(exclude="number")]
    )
    codes = np.where(codes < 0, np.nan, codes)
    labels, ones = y[:32561].factorize(sort=True)[0], np.ones(32561)
    expected = (
        reference.log_prior(labels, ones)
        + reference.gaussian(numbers[:32561], labels, ones, numbers[-500:])
        + reference.categorical(codes[:32561], labels, ones, codes[-500:])
    )
    assert_allclose(model.predict_joint_log_proba(frame[-500:]), expected, rtol=1e-10)
