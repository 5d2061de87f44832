"""With default settings the draws are right, or there is a warning."""

import numpy as np
import pytest
from scipy import stats

from statrs_py import mcmc
from tests.mcmc.helpers import assert_mean, assert_standard_normal, normal_target, standard_normal

each_sampler = pytest.mark.parametrize("sampler", [mcmc.metropolis, mcmc.nuts])


def sample(sampler, both, initial, **options):
    """Runs either sampler on a batched function that gives values and gradients."""
    density = both if sampler is mcmc.nuts else lambda x: both(x)[0]
    return sampler(density, initial, vectorized=True, rng=0, **options)


def assert_matches(draws, reference):
    keys = ("mean", "sd", "q05", "q95", "mcse_mean")
    mean, sd, low, high, error = np.array([[r[k] for k in keys] for r in reference.values()]).T
    assert_mean(draws, mean, error)
    assert_mean((draws - mean) ** 2 / sd**2, 1, 0.025)
    assert_mean((draws < low) | (draws > high), 0.1, 0.003)


@each_sampler
def test_eight_schools(sampler, real_data):
    posterior = real_data.document("posterior_eight_schools_noncentered")
    effect, error = (np.array(posterior["data"][key]) for key in ("y", "sigma"))

    def both(x):
        eta, mu, tau = x[:, :8], x[:, 8], x[:, 9]
        misses = (effect - mu[:, None] - tau[:, None] * eta) / error
        value = standard_normal(eta) + standard_normal(misses) - mu**2 / 50 - np.log1p(tau**2 / 25)
        pull = misses / error
        for_tau = (pull * eta).sum(1) - 2 * tau / (25 + tau**2)
        return value, np.column_stack([pull * tau[:, None] - eta, pull.sum(1) - mu / 25, for_tau])

    draws = sample(sampler, both, np.ones(10), bounds=[None] * 9 + [(0, None)], chains=4).draws
    theta = draws[..., 8:9] + draws[..., 9:] * draws[..., :8]
    assert_matches(np.concatenate([theta, draws[..., 8:]], axis=2), posterior["reference"])


@each_sampler
def test_kid_scores(sampler, real_data):
    posterior = real_data.document("posterior_kidiq_momiq")
    score, iq = (np.array(posterior["data"][key]) for key in ("kid_score", "mom_iq"))

    def both(x):
        sigma = x[:, 2]
        misses = (score - x[:, :1] - x[:, 1:2] * iq) / sigma[:, None]
        value = standard_normal(misses) - 434 * np.log(sigma) - np.log1p(sigma**2 / 6.25)
        for_sigma = (misses**2).sum(1) - 434 - 2 * sigma**2 / (6.25 + sigma**2)
        return value, np.column_stack([misses.sum(1), misses @ iq, for_sigma]) / sigma[:, None]

    draws = sample(sampler, both, [0, 0, 1], bounds=[None, None, (0, None)]).draws
    assert_matches(draws, posterior["reference"])
    assert_mean(draws, [25.7998, 0.60997, 18.2775])


@each_sampler
@pytest.mark.parametrize(
    ("scales", "correlation", "centre", "initial"),
    [
        ([1e-4, 1e4], 0.99, 0, np.zeros(2)),
        ([1e-4, 1e4], 0.99, 0, np.random.default_rng(0).normal(size=(8, 2)) * 100),
        (np.logspace(-8, 8, 10), 0.9999, 0, np.ones(10)),
        ([1e-2, 1, 1e2], -0.9, 1.7e9, np.zeros(3)),
    ],
    ids=["scales", "scattered starts", "sixteen orders", "offset"],
)
def test_units_offsets_and_correlation(sampler, scales, correlation, centre, initial):
    both, whiten = normal_target(scales, correlation, centre)
    result = sample(sampler, both, initial)
    assert_standard_normal(whiten(result.draws))
    assert mcmc.ess(result.draws).min() > 0.3 * result.log_density.size


def test_nuts_in_a_hundred_correlated_dimensions():
    both, whiten = normal_target(np.logspace(-1, 1, 100), 0.95)
    result = mcmc.nuts(both, np.ones(100), rng=0)
    assert_standard_normal(whiten(result.draws))
    assert mcmc.ess(result.draws).min() > 2000


def banana(x):
    return -(x[:, 0] ** 2) / 200 - (x[:, 1] + 0.1 * x[:, 0] ** 2) ** 2 / 2


def funnel(x):
    return -(x[:, 3] ** 2) / 8 - 1.5 * x[:, 3] + standard_normal(x[:, :3]) * np.exp(-x[:, 3])


def strip(x):
    return np.where((abs(x[:, 0] - x[:, 1]) < 1e-3) & (abs(x[:, 0]) < 1), 0, -np.inf)


@pytest.mark.parametrize(
    ("log_density", "initial", "last_margin", "efficiency"),
    [
        (lambda x: np.where(x >= 0, -x, -np.inf).sum(1), np.zeros(5), stats.expon(), 0.1),
        (lambda x: -6.5 * np.log1p((x * x).sum(1) / 3), np.ones(10), stats.t(3), 0.2),
        (lambda x: -np.log1p(x * x).sum(1), [50.0], stats.cauchy(), 0.2),
        (lambda x: -abs(x).sum(1), np.full(6, 1e4), stats.laplace(), 0.2),
        (lambda x: banana(x[:, ::-1]), np.zeros(2), stats.norm(0, 10), 0.2),
        (funnel, np.zeros(4), stats.norm(0, 2), 0.1),
        (strip, np.zeros(2), stats.uniform(-1, 2), 0.05),
    ],
    ids=["from a wall", "student", "cauchy", "kinks", "banana", "funnel", "thin strip"],
)
def test_metropolis_on_awkward_shapes(log_density, initial, last_margin, efficiency):
    result = mcmc.metropolis(log_density, initial, vectorized=True, draws=2000, rng=0)
    chances = np.array([0.01, 0.2, 0.5, 0.8, 0.99])
    assert_mean(result.draws[..., -1:] < last_margin.ppf(chances), chances)
    assert mcmc.ess(result.draws).min() > efficiency * result.log_density.size


@pytest.mark.parametrize("proposal", [None, 1.0])
def test_chains_that_never_move_warn(proposal):
    def spike(x):
        return np.where((x == 1).all(1), 0.0, -np.inf)

    with pytest.warns(mcmc.ConvergenceWarning, match=r"x\[0\] never moves"):
        result = mcmc.metropolis(spike, [1, 1], proposal=proposal, vectorized=True, rng=0)
    assert np.isnan(result.summary()["ess_bulk"]).all()


@each_sampler
def test_an_improper_density_warns(sampler):
    def both(x):
        return -(x[:, 0] ** 2) / 2, x * [-1, 0]

    options = {"max_depth": 5} if sampler is mcmc.nuts else {}
    with pytest.warns(mcmc.ConvergenceWarning, match=r"x\[1\]"):
        sample(sampler, both, [0, 0], chains=8, draws=300, **options)


@each_sampler
def test_mass_nearer_to_a_bound_than_any_float_warns(sampler):
    def beta(shape):
        return lambda x: ((shape - 1) * np.log(x * (1 - x)), (shape - 1) * (1 / x - 1 / (1 - x)))

    with pytest.warns(mcmc.ConvergenceWarning, match="p has mass nearer to its bound 1 "):
        sample(sampler, beta(0.05), [0.3], bounds=[(0, 1)], names=["p"], draws=300)
    assert_mean(sample(sampler, beta(0.5), [0.3], bounds=[(0, 1)]).draws, 0.5)


def test_a_bound_so_far_that_it_rounds_the_draws_warns():
    options = {"vectorized": True, "rng": 0}
    with pytest.warns(mcmc.ConvergenceWarning, match=r"bounds of x\[0\] are so far"):
        mcmc.metropolis(standard_normal, [1], bounds=[(-1e14, None)], **options)
    for bounds in [(-1e10, None), (-1e20, 1e20), (-1e6, 1e20)]:
        assert_standard_normal(
            mcmc.metropolis(standard_normal, [1], bounds=bounds, **options).draws
        )


def test_divergences_are_reported():
    def both(x):
        return np.where(x[:, 0] > 0, standard_normal(x), -np.inf), -x

    with pytest.warns(mcmc.ConvergenceWarning, match="divergent.*bounds="):
        result = sample(mcmc.nuts, both, [1.0], draws=200, target_accept=0.6)
    assert result.divergences == result.diverging.sum() > 0


def test_an_open_ended_run_grows_until_it_converges():
    result = mcmc.metropolis(standard_normal, [0], proposal=0.2, vectorized=True, rng=0)
    assert result.converged
    assert result.draws.shape[1] > 1000


def test_the_neck_of_a_funnel_gets_its_share():
    def funnel(x):
        v = x[:, 0]
        return -v * v / 18 - 4.5 * v - 0.5 * np.exp(-v) * (x[:, 1:] ** 2).sum(axis=1)

    runs = [mcmc.metropolis(funnel, [0] + [1] * 9, vectorized=True, rng=seed) for seed in range(6)]
    v = np.concatenate([run.draws[:, :, 0] for run in runs])
    assert v.std() == pytest.approx(3, rel=0.007)
    assert np.mean(v < -7.5) == pytest.approx(0.00621, rel=0.15)
