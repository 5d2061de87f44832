"""Ordinary inputs on which hidden Markov models tend to go wrong without a word."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import poisson
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from statrs_py import hmm
from tests.hmm.models import (
    KINDS,
    TYPES,
    box_and_ball,
    build,
    fitted_arrays,
    gaussian,
    random_model,
)
from tests.reference import hmm as reference

each_type = pytest.mark.parametrize("kind", TYPES)
HALVES = [[0.5, 0.5], [0.5, 0.5]]


def regimes(columns=2):
    states = np.repeat([0, 1, 0, 1], 40)
    return np.random.default_rng(0).normal(4.0 * states[:, None], size=(160, columns)), states


@pytest.mark.parametrize("implementation", ["log", "scaling"])
def test_a_state_that_scaling_would_lose_comes_back(implementation):
    model = gaussian([1, 0], [[0.9, 0.1], [0, 1]], [0, 10], implementation=implementation)
    X = np.repeat([0, 10, 0], [1, 20, 40])
    assert model.score(X) == pytest.approx(-1062.37688, abs=1e-5)
    assert_allclose(model.predict_proba(X)[:, 0], 1)
    assert not model.predict(X).any()


def test_the_filter_carries_such_a_state_from_call_to_call():
    model = gaussian([1, 0], [[0.9, 0.1], [0, 1]], [0, 10])
    X = np.repeat([0, 10, 0], [1, 20, 40])
    first, state = model.filter(X[:21], return_state=True)
    assert first[-1, 0] == 0
    second = model.filter(X[21:], state=state)
    assert_allclose(np.vstack([first, second]), model.filter(X), atol=1e-12)
    assert second[-1, 0] == pytest.approx(1)
    assert not model.sample_posterior(X, n_samples=5, random_state=0).any()


def test_every_density_underflows():
    assert gaussian([0.5, 0.5], HALVES, [0, 1]).score([0, 40, 1]) == pytest.approx(
        -764.38810, abs=1e-5
    )


@pytest.mark.parametrize("length", [6, 30_000])
def test_an_impossible_sequence(length):
    model = build(
        hmm.CategoricalHMM, startprob_=[1, 0], transmat_=HALVES, emissionprob_=np.eye(3)[:2]
    )
    X = np.zeros(length + 4, dtype=int)
    X[-2] = 2
    assert model.score(X, [4, length]) == -np.inf
    assert_allclose(model.score_sequences(X, [4, length]), [3 * np.log(0.5), -np.inf])
    for method in (
        model.decode,
        model.predict_proba,
        model.filter,
        model.sample_posterior,
        model.fit,
    ):
        with pytest.raises(ValueError, match=f"step {length - 2} of sequence 1"):
            method(X, [4, length])


@pytest.mark.parametrize("last", [0.3, 1000])
def test_a_state_never_visited_or_only_at_the_last_step(last):
    X = np.r_[np.random.default_rng(0).normal(size=50), last]
    model = gaussian([0.5, 0.5], HALVES, [0, 1000]).fit(X)
    assert all(np.isfinite(array).all() for array in fitted_arrays(model).values())
    assert_allclose(model.transmat_.sum(axis=1), 1)
    assert model.means_[1] == 1000
    assert np.isfinite(model.score(X))


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_without_labels_is_valid(kind):
    model = random_model(kind, np.random.default_rng(0))
    X = model.sample(40, 0)[0]
    model.set_params(init_params="stemclw", random_state=0).fit(X, states=[0] * 39 + [1])
    assert_allclose(model.transmat_.sum(axis=1), 1)
    assert np.isfinite(model.score(X))


@each_type
def test_a_collapsed_variance_follows_the_scale_of_the_data(kind):
    X = regimes()[0]
    X[40:80] = X[120:] = 7
    fits = [hmm.GaussianHMM(2, kind, random_state=0).fit(X * scale) for scale in (1, 2.0**-30)]
    least = [np.linalg.eigvalsh(model.covars_).min() for model in fits]
    assert least[0] > 1e-7
    assert least[1] / 2.0**-60 == pytest.approx(least[0])
    assert (
        hmm.GaussianHMM(2, kind, 0.25, random_state=0).fit(X).covars_[:, 0, 0].min() >= 0.25 - 1e-12
    )


@each_type
@pytest.mark.parametrize("estimator", [hmm.GaussianHMM, hmm.GMMHMM])
def test_shift_and_units_change_no_state(kind, estimator):
    X, states = regimes()
    options = {"covariance_type": kind, "random_state": 0, "n_init": 3}
    paths = [
        estimator(2, **options).fit(Y).predict(Y)
        for Y in (X, X + 1e8, X * 1e-6, X * (1 if kind == "spherical" else [1e6, 1e-6]))
    ]
    for path in paths:
        assert_array_equal(path ^ path[0], states)


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_the_floor_ignores_outliers_and_the_distance_between_states(kind):
    states = np.repeat([0, 1, 2], [300, 300, 1])
    X = np.random.default_rng(0).normal(np.array([0, 1e5, 1e9])[states], 0.01)
    model = hmm.GaussianHMM(3, kind).fit(X, states=states)
    assert_allclose(model.covars_[:2, 0, 0], [X[:300].var(), X[300:600].var()], rtol=1e-6)


def test_constant_and_collinear_columns():
    X, states = regimes(1)
    X = np.column_stack([X, 3 * X, np.full(160, 1.7e9)])
    model = hmm.GaussianHMM(2, "full", random_state=0, n_init=2).fit(X)
    assert_array_equal(model.predict(X) ^ model.predict(X)[0], states)


def test_variances_are_taken_about_fixed_means():
    X = np.random.default_rng(0).normal(3, 1, 100)
    model = gaussian([1], [[1]], [0], params="c").fit(X)
    assert model.means_ == 0
    assert_allclose(model.covars_.ravel(), np.mean(X**2))


@pytest.mark.parametrize("kind", KINDS[3:])
def test_covars_can_be_assigned_to_themselves(kind):
    model = random_model(kind, np.random.default_rng(0), n_iter=2, tol=0)
    X = model.sample(100, 0)[0]
    before = model.fit(X).score(X)
    model.covars_ = model.covars_
    assert model.score(X) == before


def test_errors_give_both_numbers():
    with pytest.raises(ValueError, match="add up to 5, but there are 3 rows"):
        box_and_ball().score([0, 1, 0], [2, 3])
    with pytest.raises(ValueError, match="symbol 7 at row 1, but the model has n_features=2"):
        box_and_ball().score([0, 7, 0])
    with pytest.raises(ValueError, match="symbol 7 at row 1, but the model has n_features=3"):
        hmm.CategoricalHMM(2, n_features=3).fit([0, 7, 0])


def test_a_fit_that_stops_short_says_so():
    with pytest.warns(ConvergenceWarning, match="Raise n_iter"):
        model = gaussian([0.5, 0.5], HALVES, [1, 2], n_iter=2).fit(regimes(1)[0])
    assert not model.converged_
    assert model.set_params(n_iter=100).fit(regimes(1)[0]).converged_


@pytest.mark.parametrize("kind", ["categorical", "poisson", "full", "mixture diag"])
def test_a_default_fit_with_spare_states_climbs_all_the_way(kind):
    truth = random_model(kind, np.random.default_rng(0), n=2, columns=2, random_state=0, n_init=2)
    X = truth.sample(1000)[0]
    model = clone(truth).set_params(n_components=3).fit(X)
    assert model.converged_
    assert np.diff(model.monitor_.history).min() > -1e-8
    assert model.score(X) >= model.monitor_.history[-1] > truth.score(X)


def test_a_subclass_that_relies_on_hmmlearns_hooks_is_refused():
    class Own(hmm.GaussianHMM):
        def _compute_log_likelihood(self, X): ...

    with pytest.raises(TypeError, match="would never be called"):
        Own(2)


def test_structural_zeros_stay_zero_under_priors_and_restarts():
    truth = gaussian(np.eye(3)[0], [[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]], [5, -5, 0])
    sequences = [truth.sample(40, seed)[0] for seed in range(10)]
    model = hmm.GaussianHMM(
        3, startprob_prior=2, transmat_prior=2, init_params="mc", random_state=0
    )
    model.startprob_, model.transmat_ = truth.startprob_, truth.transmat_
    model.fit(sequences)
    assert_array_equal(model.transmat_ == 0, truth.transmat_ == 0)
    assert_array_equal(model.startprob_, [1, 0, 0])
    assert_allclose(model.means_, truth.means_, atol=0.4)


@pytest.mark.parametrize("seed", range(3))
def test_a_default_fit_finds_mixtures_whose_components_interleave(seed):
    rng = np.random.default_rng(seed)
    states = np.tile(np.repeat([0, 1, 2], 20), 10)
    X = rng.normal(10 * states + 30 * rng.integers(2, size=600))
    means = hmm.GMMHMM(3, n_mix=2, random_state=seed).fit(X).means_[:, :, 0]
    assert_allclose(sorted(np.sort(means).tolist()), [[0, 30], [10, 40], [20, 50]], atol=0.5)


@pytest.mark.parametrize(("scale", "constant"), [(1e-6, 0), (1e-3, 1.7e9)])
def test_a_constant_column_does_not_set_the_floor_of_a_spherical_variance(scale, constant):
    X, states = regimes(1)
    model = hmm.GaussianHMM(2, "spherical").fit(np.c_[X * scale, [constant] * 160], states=states)
    expected = [X[states == state].var() / 2 for state in (0, 1)]
    assert_allclose(model.covars_[:, 0, 0] / scale**2, expected)


@pytest.mark.parametrize("estimator", [hmm.GaussianHMM, hmm.GMMHMM])
def test_data_whose_variance_would_underflow_are_refused(estimator):
    X, states = regimes()
    path = estimator(2, random_state=0).fit(X * 1e-140).predict(X * 1e-140)
    assert_array_equal(path ^ path[0], states)
    for scale in (1e-150, 1e-170):
        with pytest.raises(ValueError, match="column 1 of X spans only"):
            estimator(2).fit(X * [1, scale])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("lengths", [[3001], [7] * 428 + [5]])
def test_column_major_data_give_the_same_bits(kind, lengths):
    model = random_model(kind, np.random.default_rng(0), n_iter=2, tol=0)
    X = model.sample(3001, 0)[0].astype(np.float32)
    twin = copy.deepcopy(model).fit(np.asfortranarray(X), lengths)
    assert twin.monitor_.history == model.fit(X.astype(np.float64), lengths).monitor_.history


def test_counts_past_the_table_of_factorials():
    counts = np.array([0, 1023, 1024, 1025, 50_000, 999_999])
    model = build(hmm.PoissonHMM, startprob_=[1], transmat_=[[1]], lambdas_=[[1000]])
    found = model.score_sequences(counts, [1] * 6)
    assert_allclose(found, poisson.logpmf(counts, 1000), rtol=1e-12, atol=1e-11)


@pytest.mark.parametrize("seed", range(6))
def test_rounding_does_not_choose_among_starts_that_reach_one_optimum(seed):
    X = regimes()[0]
    paths = [hmm.GaussianHMM(2, random_state=seed).fit(Y).predict(Y) for Y in (X, X + 1e6, X * 3)]
    assert_array_equal(paths[1:], [paths[0]] * 2)


@pytest.mark.parametrize("length", [3, 9000])
def test_a_subnormal_emission_probability_counts_in_full(length):
    model = build(
        hmm.CategoricalHMM,
        startprob_=[1, 0],
        transmat_=[[1, 0], [0, 1]],
        emissionprob_=[[1, 5e-324], [0, 1]],
    )
    assert model.score([1] * length) == pytest.approx(length * np.log(5e-324), rel=1e-13)


@pytest.mark.parametrize("outlier", [1e6, 1e9, 1e100])
def test_an_outlier_that_suits_a_state_out_of_reach_leaves_the_prediction(outlier):
    model = gaussian([1, 0, 0], [[0.1, 0.9, 0], [0, 0.9, 0.1], [0, 0, 1]], [0, 0, 5])
    model.covars_ = [[1], [1], [3]]
    X = [0, outlier]
    for method in (model.filter, model.predict_proba):
        assert_allclose(method(X)[1], [0.1, 0.9, 0], rtol=1e-12)
    assert_array_equal(model.predict(X), [0, 1])


@pytest.mark.parametrize("outlier", [1e7, 1e9, 1e100])
@pytest.mark.parametrize("lengths", [[3000], [1400, 1600]])
def test_such_an_outlier_leaves_the_posteriors_before_it(outlier, lengths):
    model = gaussian([1, 0, 0], [[0.9, 0.1, 0], [0.3, 0.7, 0], [0, 0, 1]], [0, 1, 5])
    without = gaussian([1, 0], [[0.9, 0.1], [0.3, 0.7]], [0, 1])
    model.covars_, without.covars_ = [[1], [2], [3]], [[1], [2]]
    X = np.zeros(3000)
    X[2900] = outlier
    found = model.predict_proba(X, lengths)
    assert_allclose(found[749], [0.9473, 0.0527, 0], atol=1e-4)
    assert_allclose(found[:, :2], without.predict_proba(X, lengths), atol=1e-9)


def test_the_future_of_a_state_that_the_data_rule_out_hides_no_other():
    transitions = [[0.9, 0.1, 0], [0.3, 0.7, 0], [0, 0, 1]]
    logs = np.tile([0.0, -0.5, -1.0], (3000, 1))
    logs[5, 2], logs[2900] = -np.inf, 0
    expected = reference.forward_backward([0.5, 0.25, 0.25], transitions, logs)[1]
    logs[2900, :2] = -1e18
    found = hmm.forward_backward([0.5, 0.25, 0.25], transitions, logs)[1]
    assert_allclose(found, expected, atol=1e-9)


def test_a_rare_state_is_right_relative_to_its_own_weight():
    model = gaussian([1, 0], [[1, 1e-20], [1e-3, 0.999]], [0, 5], n_iter=1)
    X = np.zeros(4000)
    X[1999], X[2000:2100], X[2100] = 4, np.nan, 5
    assert_allclose(model.predict_proba(X)[1999, 1], 4.39e-15, rtol=2e-3)
    X[2000:2100] = 2.5
    with pytest.warns(ConvergenceWarning):
        model.fit(X)
    assert_allclose(model.means_[1], 2.5395, atol=1e-4)
    assert_allclose(model.transmat_[0, 1], 1.16e-18, rtol=5e-3)
