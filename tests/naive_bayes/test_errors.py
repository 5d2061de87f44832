"""Bad input, and fitted attributes that a user has changed."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

from statrs_py import naive_bayes
from statrs_py.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MixedNB, MultinomialNB
from tests.naive_bayes.test_properties import COUNTING, MODELS, X, each, y


def with_cell(value):
    changed = X.copy()
    changed[201, 3] = value
    return changed


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("model", "value", "message"),
    [
        (MultinomialNB(alpha=0), np.nan, "NaN"),
        (BernoulliNB(), np.inf, "infinity"),
        (BernoulliNB(), np.nan, "NaN"),
    ],
)
def test_bad_cell_is_located(model, value, message, store):
    bad, fitted = store(with_cell(value)), clone(model).fit(X, y)
    for call in (
        lambda: clone(model).fit(bad, y, np.arange(300) != 201),
        lambda: fitted.predict(bad),
    ):
        with pytest.raises(ValueError, match=f"{message} at row 201, column 3"):
            call()


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB"])
def test_negative_count_is_refused_in_fitting(name, store):
    model, bad = getattr(naive_bayes, name)(), store(with_cell(-0.5))
    with pytest.raises(ValueError, match=r"Negative values.* -0.5 at row 201, column 3"):
        model.fit(bad, y)
    model.fit(X, y)
    at_zero, at_half = (model.predict_joint_log_proba(with_cell(x))[201] for x in (0, 0.5))
    assert_allclose(model.predict_joint_log_proba(bad)[201], 2 * at_zero - at_half)


@pytest.mark.parametrize("n_rows", [1, 300])
def test_tuples_are_categories_if_they_can_be_sorted(n_rows):
    pairs = pd.DataFrame({"pair": [("a",) * (1 + int(value)) for value in X[:, 0]]})
    expected = CategoricalNB().fit(X[:, :1], y).predict_proba(X[:n_rows, :1])
    for model in (CategoricalNB(), MixedNB()):
        model.fit(pairs[:5], y[:5]).fit(pairs[:150], y[:150]).partial_fit(pairs[150:], y[150:])
        assert_allclose(model.predict_proba(pairs[:n_rows]), expected)
    with pytest.raises(TypeError, match="'pair' of X cannot be sorted"):
        CategoricalNB().fit(pd.DataFrame({"pair": [(1, 2), ("a", 2)]}), [0, 1])


@each(MODELS)
def test_failed_partial_fit_changes_nothing(model):
    model = clone(model)
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(with_cell(np.inf), y, classes=[0, 1, 2])
    assert vars(model) == vars(clone(model))
    before = pickle.dumps(model.fit(X, y))
    for arguments, message in [
        ((with_cell(np.inf), y), "infinity"),
        ((X, y + 1), r"label\(s\) \[3\]"),
        ((X[:, 1:], y), "4 features"),
        ((X, y, [0, 1]), "not the same"),
        ((X, y, None, -np.ones(300)), "sample_weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
        assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MultinomialNB(alpha=-1), "alpha must be in"),
        (MultinomialNB(alpha=[1, 1, np.nan, 1, 1]), "alpha must be in"),
        (MultinomialNB(alpha=[1, 2]), "alpha has shape"),
        (MultinomialNB(prior_alpha=-1), "prior_alpha"),
        (MultinomialNB(class_prior=[1, 1]), "class_prior has shape"),
        (MultinomialNB(class_prior=[1, 1, -1]), "non-negative"),
        (BernoulliNB(binarize=None), "between 0 and 1"),
        (GaussianNB(priors=[1, 1, 1]), "sum of the priors"),
        (GaussianNB(var_smoothing=-1), "var_smoothing"),
        (CategoricalNB(min_categories=[2, 2]), "min_categories has shape"),
        (CategoricalNB(min_categories=10**12), "at most"),
        (MixedNB(kinds={"age": "gaussian"}), "'age', which X does not have"),
        (MixedNB(kinds={0: "normal"}), "kind of column 0 of X must be one of"),
        (MixedNB(kinds={0: "bernoulli"}), "column 0 of X is modelled as Bernoulli"),
        (MixedNB(kinds="gaussian"), "kinds must be a dict"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_unforced_alpha_is_raised():
    with pytest.warns(UserWarning, match="alpha too small"):
        model = MultinomialNB(alpha=0, force_alpha=False).fit(np.eye(2), [0, 1])
    assert_allclose(model.feature_log_prob_[0, 1], np.log(1e-10))


@pytest.mark.parametrize("n_rows", [1, 300])
def test_column_that_changes_type_is_named(n_rows):
    frame = pd.DataFrame({"age": X[:, 0], "town": X[:, 1].astype(str)})
    model = MixedNB().fit(frame, y)
    for changed, message in [
        (frame.assign(town=1), "'town' of X holds values such as 1"),
        (frame.assign(age="old"), "'age' of X is modelled as Gaussian"),
        (frame.assign(age=np.inf), "'age' of X contains infinity"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(changed[:n_rows])
        with pytest.raises(ValueError, match=message):
            model.partial_fit(changed[:n_rows], y[:n_rows])
    with pytest.raises(ValueError, match="'day' of X holds times"):
        MixedNB().fit(frame.assign(day=pd.Timestamp("2020-01-01")), y)


@pytest.mark.parametrize("n_rows", [1, 300])
@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (y.astype("S"), y.astype(str)),
        (pd.cut(y, 3), y),
        (y, y.astype("datetime64[s]")),
    ],
)
def test_categories_of_another_type_are_not_taken_as_new(fitted, given, n_rows):
    model = CategoricalNB().fit(pd.DataFrame({"band": fitted}), y)
    with pytest.raises(ValueError, match="'band' of X holds values such as"):
        model.predict(pd.DataFrame({"band": given[:n_rows]}))


def test_numbers_in_a_column_that_began_empty():
    model = MixedNB().partial_fit([[1.0, None]], [0], classes=[0, 1])
    with pytest.raises(ValueError, match="column 1 of X had no values"):
        model.partial_fit([[2.0, 3.5]], [1])


def test_score_that_overflows_names_the_row():
    with pytest.raises(ValueError, match="row 201 of X has no finite score"):
        GaussianNB().fit(X, y).predict_proba(with_cell(1e200))


@each(COUNTING)
@pytest.mark.parametrize(("array", "value"), [("indices", -1), ("indices", 5), ("indptr", 10**6)])
def test_malformed_sparse_matrix(model, array, value):
    broken = sparse.csr_array(X)
    getattr(broken, array)[7] = value
    with pytest.raises(ValueError, match="malformed"):
        clone(model).fit(broken, y)


@each(MODELS)
def test_attributes_of_the_wrong_shape(model):
    fitted = clone(model).fit(X, y)
    for name in ("classes_", "theta_", "var_", "feature_log_prob_", "class_log_prior_"):
        if hasattr(fitted, name) and (type(model).__name__, name) != (
            "ComplementNB",
            "class_log_prior_",
        ):
            broken = pickle.loads(pickle.dumps(fitted))
            with pytest.raises(ValueError, match=r"shape|entries"):  # noqa: PT012
                setattr(broken, name, getattr(fitted, name)[:-1])
                broken.predict(X)


@each([MultinomialNB(), BernoulliNB(), CategoricalNB()])
@pytest.mark.parametrize("in_place", [False, True])
def test_changed_parameters_are_used(model, in_place):
    model, other = clone(model).fit(X, y), clone(model).set_params(alpha=50).fit(X, y)
    model = pickle.loads(pickle.dumps(model))
    if in_place and isinstance(model, BernoulliNB):
        with pytest.raises(ValueError, match="read-only"):
            model.feature_log_prob_[:] = other.feature_log_prob_
        return
    if in_place:
        for table, new in zip(model.feature_log_prob_, other.feature_log_prob_, strict=True):
            table[:] = new
    else:
        model.feature_log_prob_ = other.feature_log_prob_
    assert_allclose(model.predict_proba(X), other.predict_proba(X), atol=1e-13)
