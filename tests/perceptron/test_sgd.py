import copy
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from statrs_py import load, save
from statrs_py.linear_model import SGDClassifier
from tests.perceptron.common import ORDER_MATTERS, every_class_weighted, may_not_converge, noisy
from tests.reference import sgd as reference
from tests.reference.perceptron import signs

STORAGES = pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])


def with_zeros(n_rows, n_cols, n_classes=2, seed=0):
    """Rows of about unit length, none of them empty."""
    X, y = noisy(n_rows, n_cols, n_classes, seed)
    X[:, 1:] *= X[:, 1:] > -0.3
    y[:n_classes] = range(n_classes)
    return X / n_cols**0.5, y


def weights_of(model):
    return np.column_stack([model.coef_, model.intercept_])


def assert_close(found, expected):
    assert_allclose(found, expected, rtol=0, atol=1e-7 * np.abs(expected).max() + 1e-12)


@st.composite
def rules(draw):
    learning_rate = draw(st.sampled_from(["optimal", "constant", "invscaling", "pa1", "pa2"]))
    losses = ["hinge"] if learning_rate.startswith("pa") else SGDClassifier.loss_functions
    return {
        "loss": draw(st.sampled_from(losses)),
        "learning_rate": learning_rate,
        "eta0": 0.07,
        "power_t": draw(st.sampled_from([0.5, 0.3])),
        "penalty": draw(st.sampled_from([None, "l2", "l1", "elasticnet"])),
        "alpha": 0.3 if learning_rate == "optimal" else 0.02,
        "fit_intercept": draw(st.booleans()),
        "average": draw(st.sampled_from([False, True, 45, 1000])),
    }


@given(
    rule=rules(),
    seed=st.integers(0, 999),
    n_cols=st.sampled_from([1, 3, 4, 10, 21, 64, 75, 101]),
    n_classes=st.integers(2, 6),
    weighted=st.booleans(),
    is_sparse=st.booleans(),
)
def test_takes_the_textbook_steps(rule, seed, n_cols, n_classes, weighted, is_sparse):
    X, y = with_zeros(30, n_cols, n_classes, seed)
    weights = every_class_weighted(np.random.default_rng(seed), y) if weighted else np.ones(30)
    model = SGDClassifier(max_iter=2, tol=None, shuffle=False, **rule)
    model.fit(sparse.csr_array(X) if is_sparse else X, y, sample_weight=weights)
    expected = [reference.descend(model, X, sign, weights, is_sparse) for sign in signs(y)]
    assert_close(weights_of(model), expected)


@STORAGES
@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
@pytest.mark.parametrize(("alpha", "eta0"), [(1.0, 0.3), (5.0, 0.3)])
def test_averages_while_the_penalty_shrinks_the_weights_to_nothing(storage, loss, alpha, eta0):
    X, y = with_zeros(200, 6, 3)
    model = SGDClassifier(loss, alpha=alpha, learning_rate="constant", eta0=eta0, average=True)
    model.set_params(max_iter=1, tol=None, shuffle=False).fit(storage(X), y)
    is_sparse = storage is not np.asarray
    expected = [reference.descend(model, X, sign, np.ones(200), is_sparse) for sign in signs(y)]
    assert_allclose(weights_of(model), expected, atol=1e-6)


@pytest.mark.parametrize("margin", [-1e9, -700, -30.5, -0.34, 0, 1e-9, 0.35, 1.04, 36.1, 690])
def test_the_logistic_step_is_accurate_at_any_margin(margin):
    model = SGDClassifier("log_loss", penalty=None, learning_rate="constant", eta0=1)
    model.coef_, model.intercept_ = np.zeros((1, 1)), np.array([margin])
    model.partial_fit([[1.0]], [1], classes=[0, 1])
    assert_allclose(model.coef_, expit(-margin), rtol=5e-14 if margin > 40 else 2e-15)


@STORAGES
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    "options",
    [
        *({"loss": loss, "alpha": 0.05} for loss in SGDClassifier.loss_functions),
        {},
        {"penalty": "l1", "alpha": 0.003},
        {"penalty": "elasticnet", "loss": "log_loss", "alpha": 0.003},
        {"learning_rate": "adaptive", "eta0": 0.3},
        {"learning_rate": "invscaling", "eta0": 1.0, "average": 50, "class_weight": "balanced"},
    ],
    ids=str,
)
def test_ends_with_scikit_learns_weights_and_epochs(storage, n_classes, options):
    X, y = with_zeros(150, 70, n_classes)
    ours = SGDClassifier(shuffle=False, **options).fit(storage(X), y)
    peer = linear_model.SGDClassifier(shuffle=False, **options).fit(storage(X), y)
    assert_close(weights_of(ours), weights_of(peer))
    assert (ours.n_iter_, ours.t_, ours.converged_) == (peer.n_iter_, peer.t_, True)


@STORAGES
@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_counts_the_visits_and_losses_across_batches_and_epochs(storage, loss, n_classes):
    X, y = with_zeros(20_000, 6, n_classes)
    options = {"loss": loss, "average": 25_000, "tol": 1e-4, "shuffle": False}
    peer = linear_model.SGDClassifier(**options).fit(storage(X), y)
    assert_close(weights_of(SGDClassifier(**options).fit(storage(X), y)), weights_of(peer))


@given(
    rule=rules(),
    n_classes=st.sampled_from([2, 5]),
    n_empty=st.sampled_from([None, 0, 500, 70_000]),
    cuts=st.sets(st.integers(1, 59), max_size=3),
)
def test_a_stream_is_one_epoch(rule, n_classes, n_empty, cuts):
    # What a weight still owes of an L1 penalty is forgotten between calls.
    rule["penalty"] = rule["penalty"] and "l2"
    X, y = with_zeros(60, 9, n_classes)
    X[30:, 4:] = 0
    if n_empty is not None:
        X = sparse.hstack([sparse.csr_array((60, n_empty)), sparse.csr_array(X)], format="csr")
    whole = SGDClassifier(max_iter=1, tol=None, shuffle=False, **rule)
    stream = clone(whole)
    for piece in np.split(np.arange(60), sorted(cuts)):
        stream.partial_fit(X[piece], y[piece], classes=np.unique(y))
    assert_close(weights_of(stream), weights_of(whole.fit(X, y)))
    assert stream.t_ == whole.t_ == 61


def test_a_stream_goes_on_from_the_mean_once_averaging_is_switched_off():
    X, y = with_zeros(60, 4)
    model = SGDClassifier(average=True, shuffle=False).partial_fit(X, y, classes=[0, 1])
    plain = SGDClassifier(shuffle=False).partial_fit(X, y, classes=[0, 1])
    plain.coef_, plain.intercept_ = model.coef_, model.intercept_
    model.set_params(average=False).partial_fit(X, y)
    np.testing.assert_equal(vars(model), vars(plain.partial_fit(X, y)))


def test_a_warm_start_is_scikit_learns():
    X, y = with_zeros(100, 5, 3)
    options = {"warm_start": True, "shuffle": False, "alpha": 0.01, "average": True}
    ours, peer = SGDClassifier(**options), linear_model.SGDClassifier(**options)
    assert_close(weights_of(ours.fit(X, y).fit(-X, y)), weights_of(peer.fit(X, y).fit(-X, y)))


@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
def test_rows_sorted_by_class_are_learnt_as_well_as_by_scikit_learn(loss):
    X, y = noisy(40_000, 10, 3)
    X, y = X[y.argsort()], np.sort(y)
    options = {"loss": loss, "alpha": 1e-3, "random_state": 0}
    peer = linear_model.SGDClassifier(**options).fit(X, y)
    assert SGDClassifier(**options).fit(X, y).score(X, y) > peer.score(X, y) - 0.01


@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
def test_early_stopping_ends_once_the_held_out_accuracy_has_levelled(loss):
    X, y = noisy(2000, 5)
    model = SGDClassifier(loss, early_stopping=True, average=True, random_state=0).fit(X, y)
    assert model.converged_
    assert model.n_iter_ < clone(model).set_params(early_stopping=False).fit(X, y).n_iter_
    assert model.score(X, y) > linear_model.LogisticRegression().fit(X, y).score(X, y) - 0.02


def test_only_a_tolerance_that_is_not_met_warns(capsys):
    X, y = noisy(50, 3)
    with pytest.warns(ConvergenceWarning, match="max_iter=2") as caught:
        assert not SGDClassifier(max_iter=2).fit(X, y).converged_
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        SGDClassifier(max_iter=2, tol=None, verbose=1).fit(X, y)
    assert capsys.readouterr().out == "Class 1: out of epochs after 2 epochs\n"


@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_scikit_learns(loss, n_classes):
    X, y = with_zeros(200, 5, n_classes)
    options = {"loss": loss, "alpha": 0.01, "shuffle": False}
    model = SGDClassifier(**options).fit(X, y)
    expected = linear_model.SGDClassifier(**options).fit(X, y).predict_proba(3 * X)
    assert_allclose(model.predict_proba(3 * X), expected, atol=1e-9)
    assert_allclose(np.exp(model.predict_log_proba(3 * X)), expected, atol=1e-9)


def test_probabilities_keep_their_proportions_where_every_class_is_unlikely():
    model = SGDClassifier("log_loss")
    model.classes_, model.coef_, model.intercept_ = np.arange(3), np.eye(3), np.zeros(3)
    scores = np.array([[-2000.0, -2001, -2003], [-3000, 0, 1]])
    expected = [softmax(scores[0]), expit(scores[1]) / expit(scores[1]).sum()]
    assert_allclose(model.predict_proba(scores), expected, rtol=1e-12)
    assert np.isfinite(model.predict_log_proba(scores)).all()


def test_other_losses_have_no_probabilities():
    assert not hasattr(SGDClassifier(), "predict_proba")
    assert not hasattr(SGDClassifier("huber"), "predict_log_proba")


@pytest.mark.parametrize("average", [False, True])
def test_a_class_without_weight_is_left_out(average):
    X, y = with_zeros(90, 4, 3)
    model = SGDClassifier("log_loss", average=average, max_iter=3, tol=None, random_state=0)
    model.fit(X, y, sample_weight=y != 1)
    two = clone(model).fit(X, y == 2, sample_weight=y != 1)
    assert_allclose(model.predict_proba(X), np.insert(two.predict_proba(X), 1, 0, axis=1))
    assert model.partial_fit(X, y).coef_.shape == (3, 4)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("method", "average"), [("fit", False), ("partial_fit", False), ("partial_fit", True)]
)
def test_a_class_that_had_no_weight_starts_from_zero(method, average, n_classes, tmp_path):
    X, y = with_zeros(90, 4, n_classes)
    options = {"learning_rate": "constant", "shuffle": False, "max_iter": 1, "tol": None}
    model = SGDClassifier("log_loss", average=average, warm_start=True, **options)
    save(model.fit(X, y, sample_weight=y != 1), tmp_path / "model")
    model = getattr(load(tmp_path / "model"), method)(X, y)
    fresh = clone(model).fit(X, y)
    # The visits of the first fit count in the mean, with weights of 0.
    share, row = 0.5 if average else 1, int(n_classes > 2)
    assert_allclose(model.coef_[row], share * fresh.coef_[row])
    assert_allclose(model.intercept_[row], share * fresh.intercept_[row])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "log"}, "loss must be one of"),
        ({"learning_rate": "fast"}, "learning_rate must be one of"),
        ({"alpha": 0}, "alpha must be > 0"),
        ({"learning_rate": "constant", "eta0": 0}, "eta0 must be in"),
        ({"learning_rate": "pa1", "loss": "log_loss"}, "needs loss='hinge'"),
        ({"penalty": "elasticnet", "l1_ratio": None}, "l1_ratio must be set"),
        ({"average": -1}, "average must be at least 0"),
        ({"epsilon": -1}, "epsilon must be in"),
        ({"power_t": -1}, "power_t must be in"),
        ({"loss": "log_loss", "learning_rate": "constant", "eta0": 1e308}, "overflow"),
    ],
    ids=str,
)
def test_a_bad_parameter_is_named_and_changes_nothing(options, message):
    X, y = noisy(50, 3)
    model = SGDClassifier(average=True, random_state=0).fit(X, y)
    before = copy.deepcopy(model)
    for method in (model.set_params(**options).fit, model.partial_fit):
        with pytest.raises(ValueError, match=message):
            method(X, y)
    model.set_params(**before.get_params())
    assert_array_equal(weights_of(model.partial_fit(X, y)), weights_of(before.partial_fit(X, y)))


@may_not_converge
@parametrize_with_checks(
    [SGDClassifier("log_loss", average=True)], expected_failed_checks=lambda _: ORDER_MATTERS
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
