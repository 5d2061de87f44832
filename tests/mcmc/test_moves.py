"""Each move is the textbook's, and leaves its target invariant."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from statrs_py import mcmc
from tests.mcmc.helpers import (
    assert_mean,
    assert_standard_normal,
    standard_normal,
    unchecked,
    with_gradient,
)
from tests.reference import mcmc as reference

MIXES = {"independent": [1, 0, 0], "crank": [0, 1, 0], "walk": [0, 0, 1]}

# A flow with every kind of layer, which suits none of the targets.
FLOW = {
    "degrees": 5.0,
    "centre": [0.2, -0.1, 0.0],
    "factor": [1.1, 0, 0, 0.3, 0.9, 0, -0.2, 0.1, 1.2],
    "warps": [(0, 0.1, 0.9, [-0.2, 0.3]), (2, -0.2, 1.1, [0.2, 0.1])],
    "bends": [(1, 0, 0.1, 1.2, [0.1, 0.1, -0.15], 0.2), (2, 1, 0.0, 1.0, [0, -0.2, 0.1], -0.1)],
}
OTHER_FLOW = FLOW | {"centre": [-1.0, 0.5, 0.3], "factor": [0.4, 0, 0, 0, 0.6, 0, 0.1, 0.1, 0.5]}


def with_one_move(log_density, move, latents, rng, flows=(FLOW,), weights=(1.0,)):
    """A result whose chains stand at ``latents``, and go on by one move of ``FLOW``."""
    points = np.array([reference.generate(FLOW, latent) for latent in latents])
    with unchecked():
        result = mcmc.metropolis(log_density, points, warmup=0, draws=1, vectorized=True, rng=rng)
    sampler = result._sampler
    sampler.kernel |= {"flows": flows, "weights": weights, "mix": MIXES[move], "crank_step": 0.6}
    sampler.kernel["walk_steps"] = [1.0] * len(points)
    log_scale = np.log([1.1, 0.9, 1.2, 0.9, 1.1]).sum()
    volumes = [reference.log_volume(FLOW, latent) - log_scale for latent in latents]
    logs = [log_density(points), np.zeros(len(points)), volumes]
    sampler.state = np.column_stack([points, points, latents, *logs]), sampler.state[1]
    return result


@given(move=st.sampled_from(list(MIXES)), seed=st.integers(0, 10_000))
def test_fitted_step_against_the_reference(move, seed):
    def skewed(x):
        return standard_normal(x) + np.sin(x[..., 0])

    latents = 2 * np.random.default_rng(seed).normal(size=(8, 3))
    sampler = with_one_move(skewed, move, latents, seed)._sampler
    moved = sampler.sample(1)[0]["state"][0]
    # The same generators make the same proposals, and from no density at all each is accepted.
    eager = copy.copy(sampler)
    eager.state = sampler.state[0].copy(), sampler.state[1]
    eager.state[0][:, 9] = -np.inf
    proposed = eager.sample(1)[0]["state"][0]
    for chain, old in enumerate(latents):
        new = proposed[chain, 6:9]
        assert_allclose(proposed[chain, :3], reference.generate(FLOW, new), atol=1e-12)
        assert move != "independent" or new @ old <= 0
        threshold = next(reference.uniforms(sampler.state[1][chain]))
        is_accepted = threshold < reference.acceptance(FLOW, move, skewed, old, new)
        assert_array_equal(moved[chain, 6:9], new if is_accepted else old)


@given(drift=st.floats(-1, 1), wall=st.floats(0.5, 3), seed=st.integers(0, 10_000))
def test_users_step_against_the_reference(drift, wall, seed):
    def log_density(x):
        return standard_normal(x) if x[0] < wall else -np.inf

    def propose(x, rng):
        step = rng.normal(drift, 1, size=2)
        return x + step, -2 * drift * step.sum()

    with unchecked():
        result = mcmc.metropolis(
            log_density, [[0, 0]], proposal=propose, warmup=0, draws=1, rng=seed
        )
        generator = copy.deepcopy(result._sampler.generators[0])
        uniforms = reference.uniforms(result._sampler.state[1][0])
        path = result.extend(40).draws[0]
    expected = reference.metropolis_hastings(
        log_density, lambda x: propose(x, generator), path[0], uniforms, 40
    )
    assert_array_equal(path[1:], expected)


@pytest.mark.parametrize("move", MIXES)
@pytest.mark.parametrize("mixture", [([FLOW], [1.0]), ([FLOW, OTHER_FLOW], [0.4, 0.6])])
def test_each_fitted_move_keeps_a_standard_normal(move, mixture):
    result = with_one_move(standard_normal, move, np.zeros((64, 3)), 0, *mixture).extend(4000)
    assert_standard_normal(result.draws[:, 200:])


@pytest.mark.parametrize("size", [1, 2, 10])
def test_antithetic_draws_sharpen_a_mean_and_keep_a_skewed_target(size):
    def log_gammas(x):
        return (2 * x - np.exp(x)).sum(axis=1)

    draws = mcmc.metropolis(log_gammas, np.zeros(size), vectorized=True, rng=0).draws
    assert_mean(np.exp(draws), 2)
    assert_mean(draws < -1, stats.gamma(2).cdf(np.exp(-1)))
    mirrored = abs(draws - np.median(draws))
    assert np.median(mcmc.ess(draws) / mcmc.ess(mirrored)) > 1.15


@pytest.mark.parametrize("max_depth", [1, 2, 10])
def test_nuts_keeps_a_skewed_target_even_with_a_coarse_step(max_depth):
    def log_gamma(x):
        return (2 * x - np.exp(x)).sum(axis=1), 2 - np.exp(x)

    with unchecked():
        options = {"target_accept": 0.65, "max_depth": max_depth, "vectorized": True, "rng": 0}
        result = mcmc.nuts(log_gamma, [0, 0], chains=64, draws=2000, **options)
    assert_mean(np.exp(result.draws), 2)
    assert_mean(result.draws < -1, stats.gamma(2).cdf(np.exp(-1)))


def drifting(x, rng):
    step = rng.normal(0.5, 1.5)
    return x + step, -step / 1.5**2


@pytest.mark.parametrize(
    "proposal", [None, 0.7, [2.5], lambda x, rng: x + rng.uniform(-3, 3), drifting]
)
def test_any_proposal_keeps_a_standard_normal(proposal):
    result = mcmc.metropolis(standard_normal, 0.0, proposal=proposal, draws=6000, rng=1)
    assert_standard_normal(result.draws)
    moved = np.diff(result.draws[..., 0]) != 0
    assert_allclose(result.acceptance_rate, moved.mean(axis=1), atol=1e-3)
    assert_array_equal(result.log_density, standard_normal(result.draws))


def test_a_step_size_is_the_textbook_walk():
    result = mcmc.metropolis(standard_normal, [0], proposal=2.0, vectorized=True, draws=3000, rng=0)
    assert result.acceptance_rate.mean() == pytest.approx(2 / np.pi * np.arctan(1), abs=0.01)


def test_discrete_states():
    def propose(x, rng):
        return x + 2 * rng.integers(2) - 1

    def log_binomial(x):
        return np.log([1, 4, 6, 4, 1][int(x[0])])

    result = mcmc.metropolis(log_binomial, [0], proposal=propose, bounds=[(0, 4)], rng=0)
    assert_mean(result.draws == np.arange(5), np.array([1, 4, 6, 4, 1]) / 16)


@pytest.mark.parametrize("sample", [mcmc.metropolis, mcmc.nuts])
def test_bounds_carry_their_jacobian(sample):
    bounds = [(1, np.inf), (None, -1), (-1, 2), (-1e12, 1e12), None]
    lows, highs = np.array([[1, np.inf], [-np.inf, -1], [-1, 2], *[[-np.inf, np.inf]] * 2]).T

    def density(x):
        assert ((lows < x) & (x < highs)).all()
        return with_gradient(x) if sample is mcmc.nuts else standard_normal(x)

    result = sample(density, [2, -2, 0, 0, 0], bounds=bounds, vectorized=True, rng=0)
    exact = stats.truncnorm(lows, highs)
    assert_mean(result.draws, exact.mean())
    assert_mean((result.draws - exact.mean()) ** 2, exact.var())
    assert_array_equal(result.log_density, standard_normal(result.draws))
