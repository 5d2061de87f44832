"""Each emission's likelihoods, updates and draws, against NumPy and hmmlearn."""

import hmmlearn.hmm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from statrs_py import hmm
from tests.hmm.models import KINDS, TYPES, build, fitted_arrays, random_model
from tests.reference import hmm as reference

each_kind = pytest.mark.parametrize("kind", KINDS)
seeds = st.integers(0, 2**32)


def gaussians(model):
    """Weights, means and full matrices, each with an axis for states and one for components."""
    if isinstance(model, hmm.GaussianHMM):
        return np.ones((model.n_components, 1)), model.means_[:, None], model.covars_[:, None]
    own, identity = model.covars_, np.eye(model.means_.shape[2])
    if model.covariance_type == "tied":
        own = own[:, None].repeat(model.n_mix, axis=1)
    elif model.covariance_type != "full":
        own = own.reshape(*model.weights_.shape, -1, 1) * identity
    return model.weights_, model.means_, own


def component_logs(model, X):
    parts = zip(*gaussians(model), strict=True)
    return np.stack([np.log(w) + reference.gaussian_logs(X, m, c) for w, m, c in parts], axis=1)


def reference_logs(model, X):
    if isinstance(model, hmm.CategoricalHMM):
        return np.log(np.vstack([model.emissionprob_.T, np.ones(model.n_components)]))[
            np.nan_to_num(X[:, 0], nan=-1).astype(int)
        ]
    if isinstance(model, hmm.PoissonHMM):
        return reference.poisson_logs(X, model.lambdas_)
    if isinstance(model, hmm.MultinomialHMM):
        return reference.multinomial_logs(X, model.emissionprob_, model.n_trials)
    return reference.log_sum(component_logs(model, X), axis=2)


def draw_with_gaps(model, rng, size, share):
    X = model.sample(size, rng)[0].astype(float)
    X[rng.random(X.shape) < share] = np.nan
    return X


@each_kind
@settings(max_examples=8)
@given(seeds, st.sampled_from([1, 2, 3, 5, 9]), st.integers(1, 4), st.sampled_from([0, 0.3]))
def test_posteriors_agree_with_log_space(kind, seed, n, columns, share):
    rng = np.random.default_rng(seed)
    model = random_model(kind, rng, n, columns)
    X = draw_with_gaps(model, rng, 23, share)
    chain, logs = (model.startprob_, model.transmat_), reference_logs(model, X)
    total, posteriors, _, _ = reference.expectations(*chain, logs, [17, 6])
    assert_allclose(model.score(X, [17, 6]), total, rtol=1e-11, atol=1e-11)
    assert_allclose(model.predict_proba(X, [17, 6]), posteriors, atol=1e-10)
    assert_allclose(model.decode(X)[0], reference.best_log_probability(*chain, logs), atol=1e-9)


@each_kind
@settings(max_examples=6)
@given(seeds, st.sampled_from([2, 5]), st.sampled_from([0, 0.2]), st.booleans())
def test_no_iteration_lowers_the_log_likelihood(kind, seed, n, share, partly_labelled):
    rng = np.random.default_rng(seed)
    X = draw_with_gaps(random_model(kind, rng), rng, 60, share)
    states = np.where(rng.random(60) < 0.2, rng.integers(n, size=60), -1)
    model = random_model(kind, rng, n, n_iter=40, tol=0)
    history = model.fit(X, [40, 20], states if partly_labelled else None).monitor_.history
    assert len(history) == 40
    assert np.diff(history).min() > -1e-7
    assert history[-1] > history[0]


PRIORS = {
    "categorical": {"emissionprob_prior": 1.5},
    "poisson": {},
    "multinomial": {},
    **{
        kind: {"means_prior": 0.5, "means_weight": 2.0, "covars_prior": 0.1, "covars_weight": 6}
        for kind in TYPES
    },
}


@pytest.mark.parametrize("kind", PRIORS)
def test_fit_with_priors_equals_hmmlearns(kind):
    X = random_model(kind, np.random.default_rng(0)).sample(300, 0)[0]
    options = {"n_iter": 4, "tol": -np.inf, "startprob_prior": 2, "transmat_prior": [1, 2, 3.0]}
    options["transmat_prior"] = np.array(options["transmat_prior"])
    ours, theirs = (
        random_model(kind, np.random.default_rng(1), library=library, **options, **PRIORS[kind])
        for library in (hmm, hmmlearn.hmm)
    )
    ours.fit(X, [100, 200]), theirs.fit(X, [100, 200])
    assert_allclose(ours.monitor_.history, theirs.monitor_.history, rtol=1e-10)
    for method in ("score", "predict", "predict_proba", "aic", "bic"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-7)
    assert_allclose(ours.get_stationary_distribution(), theirs.get_stationary_distribution())


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("params", ["stwm", "stwc"])
def test_mixture_priors_equal_hmmlearns(kind, params):
    X = random_model(f"mixture {kind}", np.random.default_rng(0)).sample(200, 0)[0]
    options = {"weights_prior": 2.0, "means_prior": 0.5, "means_weight": 1.5, "params": params}
    options |= {"covars_prior": 0.3, "covars_weight": 2.0, "n_iter": 2, "tol": -np.inf}
    ours, theirs = (
        random_model(f"mixture {kind}", np.random.default_rng(1), library=library, **options)
        for library in (hmm, hmmlearn.hmm)
    )
    expected = fitted_arrays(theirs.fit(X))
    for name, array in fitted_arrays(ours.fit(X)).items():
        assert_allclose(array, expected[name], rtol=1e-8, err_msg=name)


@pytest.mark.parametrize("kind", ["full", "mixture full"])
def test_full_update_with_missing_cells(kind):
    rng = np.random.default_rng(0)
    model = random_model(kind, rng, n=2, columns=4, n_iter=1, tol=0)
    X = draw_with_gaps(model, rng, 90, 0.3)
    (_, means, covariances), logs = gaussians(model), component_logs(model, X)
    shares = np.exp(logs - reference.log_sum(logs, axis=2)[:, :, None])
    weights = model.predict_proba(X)[:, :, None] * shares
    new_weights, *updated = gaussians(model.fit(X))
    assert_allclose(new_weights, weights.sum(0) / weights.sum((0, 2))[:, None])
    for at in np.ndindex(new_weights.shape):
        expected = reference.gaussian_update(X, weights[:, *at], means[at], covariances[at])
        for found, wanted in zip(updated, expected, strict=True):
            assert_allclose(found[at], wanted, atol=1e-10)


def test_labelled_columns_with_gaps_are_plain_means():
    rng = np.random.default_rng(0)
    states, X = rng.integers(2, size=200), rng.poisson(5, (200, 3)).astype(float)
    X[rng.random(X.shape) < 0.3] = np.nan
    groups = [X[states == state] for state in (0, 1)]
    means = [np.nanmean(group, axis=0) for group in groups]
    assert_allclose(hmm.PoissonHMM(2).fit(X, states=states).lambdas_, means)
    model = hmm.GaussianHMM(2).fit(X, states=states)
    assert_allclose(model.means_, means)
    assert_allclose(model.covars_, [np.diag(np.nanvar(group, axis=0)) for group in groups])


def test_poisson_prior_is_the_conjugate_one():
    model = hmm.PoissonHMM(2, lambdas_prior=3, lambdas_weight=2).fit([1, 2, 9], states=[0, 0, 1])
    assert_allclose(model.lambdas_.ravel(), [(3 + 3) / (2 + 2), (9 + 3) / (1 + 2)])


def test_counts_at_the_extremes():
    model = build(hmm.PoissonHMM, startprob_=[1], transmat_=[[1]], lambdas_=[[0, 1e15]])
    assert_allclose(model.score([[0, 10**15]]), -0.5 * np.log(2 * np.pi * 1e15), rtol=1e-12)
    model.lambdas_ = [[0, 2]]
    assert_allclose(model.score([[0, 5000]]), stats.poisson.logpmf(5000, 2))
    assert model.score([[1, 2]]) == -np.inf


@each_kind
def test_counting_on_draws_recovers_the_model(kind):
    truth = random_model(kind, np.random.default_rng(0), n=2, columns=2)
    X, states = truth.sample(40_000, 0)
    model = random_model(kind, np.random.default_rng(0), n=2, columns=2, n_iter=3, tol=0)
    expected = fitted_arrays(truth)
    for name, array in fitted_arrays(model.fit(X, states=states)).items():
        if name != "startprob_":
            assert_allclose(array, expected[name], atol=0.05 * np.abs(array).max(), err_msg=name)
    assert_array_equal(truth.sample(40_000, 0)[0], X)
    assert truth.sample(3, 0, currstate=1)[1][0] == 1
