"""What a default fit finds among the local optima, and what it refuses to call a state."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from benchmarks import hmm_starts
from statrs_py import hmm
from tests.hmm.models import TYPES, build


def shortfall(truth, X, seed):
    """How far a default fit ends below Baum-Welch started at the truth."""
    model = clone(truth).set_params(init_params="stemclw", random_state=seed).fit(X)
    assert model.converged_
    assert np.diff(model.monitor_.history).min() > -1e-6
    return truth.set_params(init_params="").fit(X).score(X) - model.score(X)


def least_variance(model):
    covariances = model.covars_
    has_matrices = isinstance(model, hmm.GaussianHMM) or model.covariance_type in ("full", "tied")
    return (np.linalg.eigvalsh(covariances) if has_matrices else covariances).min()


def test_twenty_states():
    means = np.random.default_rng(0).normal(0, 2, (20, 5))
    chain = {"startprob_": np.full(20, 0.05), "transmat_": 0.005 + 0.9 * np.eye(20)}
    truth = build(hmm.GaussianHMM, **chain, means_=means, covars_=np.ones((20, 5)))
    assert shortfall(truth, truth.sample(8000, 0)[0], seed=0) < 3


@pytest.mark.parametrize("seed", [17, 32, 64, 85, 93, 131, 161, 192, 1165, 1377, 2315, 3365, 3487])
def test_models_on_which_ten_starts_fall_short(seed):
    _, truth, X = hmm_starts.problem(seed)
    assert shortfall(truth, X, seed) < hmm_starts.MARGIN


def test_lambda_phage_with_four_states(real_data):
    bases = real_data.arrays("lambda_phage")["bases"]
    assert hmm.CategoricalHMM(4, random_state=0).fit(bases).score(bases) > -66_401


@pytest.mark.parametrize("seed", [0, 9])
@pytest.mark.parametrize("states", [4, 5])
@pytest.mark.parametrize("tol", [None, 0.01])
def test_no_state_sits_on_rounded_durations(real_data, seed, states, tol):
    """Some runs linger just above the floor, and some collapse only after they seem to be done."""
    X = real_data.arrays("geyser")["duration"]
    model = hmm.GaussianHMM(states, tol=tol, random_state=seed).fit(X)
    assert least_variance(model) > 1e-3
    assert model.score(X) > -167


@pytest.mark.parametrize(("states", "seed", "least"), [(3, 12, -196), (4, 11, -167), (4, 15, -167)])
def test_runs_are_not_trusted_for_agreeing(real_data, states, seed, least):
    X = real_data.arrays("geyser")["duration"]
    assert hmm.GaussianHMM(states, random_state=seed).fit(X).score(X) > least


@pytest.mark.parametrize("seed", range(3))
def test_more_states_are_no_worse_where_ties_collapse_the_starts(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(np.repeat(rng.permutation(20) % 4 * 4.0, 15))
    X[rng.random(len(X)) < 0.15] = 6.0
    models = [hmm.GaussianHMM(states, random_state=seed).fit(X) for states in (3, 4, 5)]
    assert [len(model.transmat_) for model in models] == [3, 4, 5]
    assert min(map(least_variance, models)) > 1e-3
    assert np.diff([model.score(X) for model in models]).min() > -0.5


def test_a_flag_that_is_rare_in_a_passing_state_is_no_collapse():
    rng, states = np.random.default_rng(0), np.arange(1000) % 2
    X = np.c_[rng.normal(8.0 * states), rng.random(1000) < np.where(states, 0.5, 0.03)]
    path = hmm.GaussianHMM(2, random_state=0).fit(X).predict(X)
    assert_array_equal(path ^ path[0], states)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", [hmm.GaussianHMM(3), hmm.GaussianHMM(3, "full"), hmm.GMMHMM(3)])
def test_a_sensor_that_sticks_once_amid_its_usual_values_is_a_state(model, seed):
    X = np.random.default_rng(seed).normal(0, np.repeat([1, 3] * 10, 100)[:, None], (2000, 2))
    X[1020:1050, 1] = 0.1
    path = clone(model).set_params(random_state=seed).fit(X).predict(X)
    assert_array_equal(np.flatnonzero(path == path[1030]), np.arange(1020, 1050))


@pytest.mark.parametrize(
    ("share", "n_init", "seed"), [(0.035, 10, 0), (0.035, 30, 0), (0.1, 10, 5), (0.1, 10, 8)]
)
def test_no_state_sits_on_holidays(real_data, share, n_init, seed):
    """With a tenth of zeros, every start collapses."""
    X = real_data.arrays("sp500_returns")["returns"].copy()
    X[np.random.default_rng(0).random(len(X)) < share] = 0
    assert least_variance(hmm.GaussianHMM(3, n_init=n_init, random_state=seed).fit(X)) > 0.05


@pytest.mark.parametrize("kind", TYPES[:3])
@pytest.mark.parametrize("model", [hmm.GaussianHMM(2), hmm.GMMHMM(1, n_mix=2)])
def test_a_collapse_that_no_start_avoids_is_named(model, kind):
    rng = np.random.default_rng(0)
    X = rng.normal(9, 1, (400, 2)) * (rng.random((400, 1)) < 0.6)
    with pytest.warns(ConvergenceWarning, match="has collapsed") as caught:
        model = clone(model).set_params(covariance_type=kind, random_state=0).fit(X)
    state = np.abs(model.means_).reshape(model.n_components, -1).min(axis=1).argmin()
    assert str(caught[0].message).startswith(f"State {state} ")
    assert caught[0].filename == __file__
    assert least_variance(model.set_params(min_covar=0.1).fit(X)) == pytest.approx(0.1)


@pytest.mark.parametrize("kind", TYPES[:3])
@pytest.mark.parametrize("estimator", [hmm.GaussianHMM, hmm.GMMHMM])
@pytest.mark.parametrize("lengths", [(30, 30), (5, 60), (40, 1)])
def test_a_meter_that_reads_zero_for_a_while_is_a_state(estimator, kind, lengths):
    is_on = np.tile(np.repeat([False, True], lengths), 12)
    X = np.random.default_rng(0).normal(2, 1, (len(is_on), 2)) * is_on[:, None]
    path = estimator(2, covariance_type=kind, random_state=0).fit(X).predict(X)
    assert_array_equal(path != path[0], is_on)


@pytest.mark.parametrize("kind", ["diag", "full", "tied"])
def test_flat_columns_are_no_collapse_even_where_states_never_last(kind):
    x = np.random.default_rng(0).normal(np.arange(200) % 2 * 8.0)
    model = hmm.GaussianHMM(2, kind, random_state=0).fit(np.c_[x, 3 * x, np.full(200, 1.7e9)])
    assert_allclose(model.transmat_, [[0, 1], [1, 0]], atol=1e-6)


def test_states_with_priors_of_their_own_keep_their_places():
    X = np.random.default_rng(0).normal(np.repeat([0, 5, 10, 15], 50))
    model = hmm.GaussianHMM(4, means_prior=[[0], [5], [10], [15]], means_weight=1e4, random_state=0)
    assert_allclose(model.fit(X).means_.ravel(), [0, 5, 10, 15], atol=0.2)


def test_too_many_starts_of_a_large_model_are_refused():
    with pytest.raises(ValueError, match="n_init must be at most 67 for a model of"):
        hmm.GaussianHMM(2000, n_init=10_000).fit(np.arange(50.0))
