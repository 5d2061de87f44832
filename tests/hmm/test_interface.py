"""The forms that data take, the methods beyond hmmlearn's, and the errors."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from statrs_py import hmm
from tests.hmm.models import KINDS, box_and_ball, build, fitted_arrays, gaussian, random_model
from tests.reference import hmm as reference


def test_storage_does_not_matter():
    model = random_model("poisson", np.random.default_rng(0))
    X = model.sample(12, 0)[0]
    forms = [
        X.astype(dtype) for dtype in ("f8", "f4", "f2", "i4", "u1", "u8", ">i2", ">f8", object)
    ]
    forms += [X.tolist(), list(X), np.asfortranarray(X), X.repeat(2, axis=0)[::2], np.ma.array(X)]
    forms += [
        pd.DataFrame(X),
        pd.DataFrame(X).astype("Int64"),
        pl.DataFrame(X),
        sparse.csr_array(X),
    ]
    for form in forms:
        assert model.score(form, [6.0, 6.0]) == model.score(X, [6, 6])
    for sequences in ([X[:6], X[6:]], X.reshape(2, 6, 3), X.reshape(2, 6, 3).tolist()):
        assert model.score(sequences) == model.score(X, [6, 6])
    ragged = [pd.DataFrame(X[:5]), X[5:].tolist()]
    assert_array_equal(model.score_sequences(ragged), [model.score(X[:5]), model.score(X[5:])])


def test_every_form_of_a_missing_cell():
    model = box_and_ball()
    expected = np.logaddexp(model.score([0, 0, 1]), model.score([0, 1, 1]))
    forms = [[0, np.nan, 1], [0, None, 1], np.ma.array([0, 9, 1], mask=[0, 1, 0])]
    forms += [pd.Series([0, None, 1], dtype="Int64"), pl.Series([0, None, 1])]
    assert_allclose([model.score(form) for form in forms], expected)


def test_strings_are_symbols():
    model = hmm.CategoricalHMM(2).fit([["b", "a", "b"], ["c", "a"]], states=[[0, 1, 0], [0, 1]])
    assert list(model.symbols_) == ["a", "b", "c"]
    assert_allclose(model.emissionprob_, [[0, 2 / 3, 1 / 3], [1, 0, 0]])
    assert_array_equal(model.transmat_, [[0, 1], [1, 0]])
    words = ["b", "a", "c"]
    forms = [
        words,
        np.array(words),
        np.c_[words],
        pd.Series(words),
        pd.Series(words, dtype="category"),
    ]
    forms += [pl.Series(words), pd.DataFrame({"word": words}), ["b", None, "c"], "bac"]
    assert_allclose([model.score(form) for form in forms], np.log(2 / 9))
    assert set(model.sample(50, 0)[0].ravel()) == {"a", "b", "c"}
    with pytest.raises(ValueError, match="symbols_ are strings"):
        model.score([0, 1])
    assert model.fit([0, 4], states=[0, 1]).n_features == 5
    assert not hasattr(model, "symbols_")
    assert clone(model).n_features is None


def test_an_unseen_symbol_is_impossible_but_decoding_passes_over_it():
    model = hmm.CategoricalHMM(2, random_state=0).fit("ACGTTGCAAC" * 50)
    for X in ("acgtacgt", "ACNT", pd.Series(["A", None, "N"])):
        assert model.score(X) == -np.inf
        assert model.aic(X) == model.bic(X) == np.inf
    assert_array_equal(np.isfinite(model.score_sequences([["A", None], ["N"]])), [True, False])
    gap = ["A", "C", None, "T"]
    for method in (model.decode, model.score_samples):
        assert method("ACNT")[0] == -np.inf
        assert_array_equal(method("ACNT")[1], method(gap)[1])
    for method in (model.predict, model.predict_proba, model.filter, model.forecast):
        with pytest.warns(UserWarning, match="3 of the 4 symbols in X are not among"):
            method([*"acgT", None])
    with pytest.raises(ValueError, match="symbol 'N' at row 2"):
        model.set_params(init_params="").fit("ACNT")


def test_an_unseen_symbol_has_what_the_prior_gives_to_one_with_no_count():
    model = hmm.CategoricalHMM(2, 2, 2, emissionprob_prior=1.5)
    model.fit(["a", "a", None, "a", "b"], states=[0, 0, 0, 0, 1])
    table = np.array([[3.5 / 4, 0.5 / 2], [0.5 / 4, 0.5 / 2], [0.5 / 4, 1.5 / 2]])
    chain = (model.startprob_, model.transmat_, np.log(table))
    model = pickle.loads(pickle.dumps(model))
    assert model.score("a?b") == pytest.approx(reference.forward_backward(*chain)[0])
    log_probability, path = model.decode("a?b")
    assert log_probability == pytest.approx(reference.path_log_probability(*chain, path))
    assert model.set_params(emissionprob_prior=1).fit("ab", states=[0, 1]).score("?") == -np.inf


@pytest.mark.parametrize("kind", KINDS[:5])
def test_rows_that_are_wholly_missing_change_no_criterion(kind):
    model = random_model(kind, np.random.default_rng(0))
    X = model.sample(30, 0)[0].astype(float)
    X[3, 0] = X[3, 0] if kind == "categorical" else np.nan
    padded = np.r_[X, np.full((500, X.shape[1]), np.nan)]
    assert_allclose([model.bic(padded), model.aic(padded)], [model.bic(X), model.aic(X)])
    per_parameter = (model.bic(X) + 2 * model.score(X)) / (model.aic(X) / 2 + model.score(X))
    assert per_parameter == pytest.approx(np.log(30))


def test_symbols_that_never_occur_have_no_probability():
    codes = np.arange(100) // 10 % 2
    small = hmm.CategoricalHMM(2, random_state=0).fit(np.r_[codes, np.nan])
    large = hmm.CategoricalHMM(2, random_state=0).fit(np.r_[7 + 9000 * codes, np.nan])
    assert_array_equal(large.emissionprob_[:, [7, 9007]], small.emissionprob_)
    assert large.emissionprob_.shape == (2, large.n_features) == (2, 9008)
    assert large.score([8]) == -np.inf
    assert clone(large).n_features is None
    with pytest.raises(ValueError, match="symbol 9007 at row 10"):
        large.set_params(n_features=9000).fit(7 + 9000 * codes)


def test_counting_adds_the_prior_minus_one():
    model = hmm.CategoricalHMM(2, 2, 3, emissionprob_prior=1.5).fit([0, 1, 1], states=[0, 0, 1])
    assert_allclose(model.startprob_, [2 / 3, 1 / 3])
    assert_allclose(model.transmat_, [[0.5, 0.5], [0.5, 0.5]])
    assert_allclose(model.emissionprob_, [[0.5, 0.5], [0.25, 0.75]])


def test_a_few_labels_fix_the_order_of_the_states():
    truth = gaussian(np.full(3, 1 / 3), 0.1 + 0.7 * np.eye(3), [8, 0, 4])
    X, states = truth.sample(500, 0)
    hints = np.where(np.arange(500) % 25 == 0, states, -1)
    model = hmm.GaussianHMM(3, random_state=0).fit(X, states=hints)
    assert_allclose(model.means_, truth.means_, atol=0.3)


def test_sampled_paths_follow_the_posterior():
    model, balls = box_and_ball(), [0, 1, 1]
    logs = np.log(model.emissionprob_.T[balls])
    _, joint = reference.enumerate_paths(model.startprob_, model.transmat_, logs)
    paths = model.sample_posterior(balls * 2, [3, 3], n_samples=5000, random_state=0)
    counts = np.bincount(paths.reshape(-1, 3) @ [9, 3, 1], minlength=27)
    assert stats.chisquare(counts, 10_000 * np.exp(joint - model.score(balls))).pvalue > 1e-3


def test_forecast():
    model, balls = box_and_ball(), [0, 1, 1]
    expected = model.predict_proba(balls + [np.nan] * 5)[3:]
    assert_allclose(model.forecast(balls, 5), expected)
    assert_allclose(model.forecast([[1], balls], 5)[1], expected)
    state = model.filter(balls[:1], return_state=True)[1]
    assert_allclose(model.forecast(balls[1:], 5, state=state), expected)
    red = np.exp(model.score([*balls, 0]) - model.score(balls))
    assert_allclose(model.forecast(balls, observations=True), [[red, 1 - red]])


def test_map_decoding_returns_the_log_probability_of_its_path():
    model = random_model("categorical", np.random.default_rng(0))
    X = model.sample(50, 0)[0]
    log_probability, path = model.decode(X, algorithm="map")
    assert_array_equal(path, model.predict_proba(X).argmax(axis=1))
    arguments = (model.startprob_, model.transmat_, np.log(model.emissionprob_.T[X[:, 0]]), path)
    assert log_probability == pytest.approx(reference.path_log_probability(*arguments))


@pytest.mark.parametrize(
    ("transitions", "expected"),
    [
        ([[0, 1, 0], [0, 0, 1], [1, 0, 0]], [1 / 3] * 3),
        ([[1, 1e-40, 0], [0, 1, 2e-40], [2e-40, 0, 1]], [0.5, 0.25, 0.25]),
        ([[0.6, 0.1, 0.3], [0, 1, 0], [0, 0, 1]], [0, 0.25, 0.75]),
    ],
)
def test_stationary_distribution(transitions, expected):
    model = build(hmm.CategoricalHMM, startprob_=[1, 0, 0], transmat_=transitions)
    assert_allclose(model.get_stationary_distribution(), expected)


def test_a_monitor_of_ones_own_decides_when_to_stop(capsys):
    class Impatient(hmm.ConvergenceMonitor):
        @property
        def converged(self):
            return self.iter == 3

    model, X = box_and_ball(), [0, 1, 1, 0, 1, 1, 1]
    model.monitor_ = Impatient(0, 100, verbose=True)
    assert len(model.fit(X).monitor_.history) == len(capsys.readouterr().err.splitlines()) == 3
    quiet, verbose = (
        hmm.CategoricalHMM(2, random_state=0, verbose=v).fit(X) for v in (False, True)
    )
    assert quiet.monitor_.history == verbose.monitor_.history


@pytest.mark.parametrize("kind", KINDS)
def test_pickle_clone_and_bad_attributes(kind):
    model = random_model(kind, np.random.default_rng(0), n_iter=3, tol=0, n_init=2, random_state=0)
    X = model.sample(60, 0)[0]
    fitted = clone(model).fit(X)
    assert (
        pickle.loads(pickle.dumps(fitted)).score(X)
        == fitted.score(X)
        == clone(model).fit(X).score(X)
    )
    with pytest.raises(NotFittedError):
        clone(model).score(X)
    for name, array in fitted_arrays(model).items():
        for bad in (array[:-1], array * np.nan, np.full_like(array, np.inf), [], "text"):
            with pytest.raises(ValueError, match=name):  # noqa: PT012
                setattr(model, name, bad)
                model.score(X)
        setattr(model, name, array)


@pytest.mark.parametrize(
    ("model", "X", "options", "message"),
    [
        (hmm.GaussianHMM(2), [1, np.inf, 2], {}, "inf at row 1, column 0"),
        (hmm.GaussianHMM(2), np.empty((0, 2)), {}, "X is empty"),
        (hmm.GaussianHMM(2), ["a", "b"], {}, "X must hold real numbers"),
        (hmm.GaussianHMM(2), [np.ones(9), np.ones(9)], {}, "could be sequences or rows"),
        (hmm.GaussianHMM(2), [np.ones((2, 2)), np.ones((3, 1))], {}, "different columns"),
        (hmm.GaussianHMM(2), [1, 2, 3], {"lengths": [3, 0]}, "lengths must be positive"),
        (hmm.GaussianHMM(2), [1, 2, 3], {"lengths": [1.5, 1.5]}, "lengths must hold whole"),
        (hmm.GaussianHMM(2), [1, 2, 3], {"states": [0, 1]}, "states has 2 entries"),
        (hmm.GaussianHMM(2), [1, 2, 3], {"states": [0, 1, 2]}, "states has 2 at row 2"),
        (hmm.GaussianHMM(2, "round"), [1, 2, 3], {}, "covariance_type must be one of"),
        (hmm.GaussianHMM(2, means_prior=[1, 2, 3]), [1, 2, 3], {}, "means_prior must be a number"),
        (hmm.GaussianHMM(10**6), [1, 2, 3], {}, "n_components must be at most"),
        (hmm.PoissonHMM(2), [1, -2, 3], {}, "-2 at row 1"),
        (hmm.PoissonHMM(2), [1, 2.5, 3], {}, "2.5 at row 1"),
        (hmm.MultinomialHMM(2, n_trials=3), [[1, 2], [2, 2]], {}, "row 1 of X has 4 counts"),
        (hmm.MultinomialHMM(2), [[1, 2], [2, 2], [1, np.nan]], {}, "n_trials must be given"),
        (hmm.CategoricalHMM(2), [1, -1, 0], {}, "symbol -1 at row 1"),
        (hmm.CategoricalHMM(2), [1, 0.5, 0], {}, "symbol 0.5 at row 1"),
        (hmm.CategoricalHMM(2), [1, 10**12], {}, "without gaps"),
        (hmm.CategoricalHMM(2), np.ones((3, 2), dtype=int), {}, "2 columns"),
    ],
)
def test_a_refused_fit_leaves_the_model_as_it_was(model, X, options, message):
    before = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        model.fit(X, **options)
    assert vars(model) == before


def test_a_fit_of_many_short_steps_shows_a_bar(capsys, monkeypatch):
    monkeypatch.setattr("statrs_py._progress._DELAY", 0)
    monkeypatch.setattr("statrs_py._progress._choice", True)
    box_and_ball().fit([0, 1, 1, 0, 1, 1, 1])
    assert "CategoricalHMM.fit: working" in capsys.readouterr().err


def test_the_columns_of_a_list_of_frames_are_checked():
    frame = pd.DataFrame({"a": [1, 2, 3], "b": [10, 20, 30]})
    swapped = frame[["b", "a"]]
    with pytest.raises(ValueError, match="sequence 1 of X has the columns"):
        hmm.PoissonHMM().fit([frame, swapped])
    model = hmm.PoissonHMM().fit([frame, frame])
    assert list(model.feature_names_in_) == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.score([swapped])
    assert model.fit([frame[["a"]], frame[["b"]]]).lambdas_ == pytest.approx(11)


def test_a_state_is_logarithms_and_not_probabilities():
    model, row = box_and_ball(), [np.nan]
    assert_allclose(model.filter(row, state=np.log([0.8, 0.1, 0.1])), [[0.8, 0.1, 0.1]])
    for state in ([0.8, 0.1, 0.1], [1, 0, 0], [0, np.nan, 0], [-np.inf] * 3, [0], "text"):
        with pytest.raises(ValueError, match="state must"):
            model.filter(row, state=state)


def test_bytes_are_not_taken_for_unseen_strings():
    model = hmm.CategoricalHMM().fit("abba")
    assert model.score(["c"]) == -np.inf
    with pytest.raises(ValueError, match="both be bytes"):
        model.score(np.array([b"a", b"b"]))


def test_a_number_of_symbols_that_fit_found_can_be_made_binding():
    model = hmm.CategoricalHMM().fit([0, 3]).set_params(n_features=4)
    assert clone(model).n_features == model.fit([0, 1]).n_features == 4


@pytest.mark.parametrize("n_iter", [0, 1])
def test_known_states_are_counted_whatever_n_iter(n_iter):
    model = hmm.CategoricalHMM(2, n_iter=n_iter).fit([[0], [1], [1], [0]], states=[0, 1, 1, 1])
    np.testing.assert_allclose(model.emissionprob_, [[1, 0], [1 / 3, 2 / 3]])
