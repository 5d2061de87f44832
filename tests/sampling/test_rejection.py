import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from statrs_py import distributions as ours
from statrs_py.sampling import RejectionSampler
from tests.reference import sampling as reference


@given(st.floats(0.3, 1), st.floats(1, 5), st.integers(0, 100), st.integers(0, 2**32))
def test_decisions_match_the_reference(sd, slack, count, seed):
    rng, target = np.random.default_rng(seed), ours.Normal(0, sd)
    points, uniforms = rng.normal(size=count), rng.random(count)
    sampler = RejectionSampler(target.pdf, ours.Normal(0, 1), slack / sd)
    expected = reference.accepts(target.pdf(points), stats.norm.pdf(points), slack / sd, uniforms)
    np.testing.assert_array_equal(sampler.accepts(points, uniforms), expected)


@pytest.mark.parametrize(
    ("target", "proposal", "least_bound"),
    [
        (stats.beta(2, 2), ours.Uniform(0, 1), 1.5),
        (stats.beta(5, 1), stats.uniform(), 5),
        (stats.halfnorm(), ours.Exponential(1), math.sqrt(2 * math.e / math.pi)),
        (stats.norm(), stats.cauchy(), math.sqrt(2 * math.pi / math.e)),
        (stats.norm(0.7312, 1e-3), ours.Uniform(0, 1), 1e3 / math.sqrt(2 * math.pi)),
        (stats.norm(1.7e9, 1), ours.Normal(1.7e9, 2), 2),
    ],
)
def test_finds_the_bound_and_draws_the_target(target, proposal, least_bound):
    sampler = RejectionSampler(target.pdf, proposal)
    assert least_bound <= sampler.bound < 1.01 * least_bound
    assert stats.kstest(sampler.sample(4000, rng=0), target.cdf).pvalue > 0.001
    assert sampler.acceptance_rate == pytest.approx(1 / least_bound, rel=0.05)


@pytest.mark.parametrize("make", [ours.MultivariateNormal, stats.multivariate_normal])
def test_vectors(make):
    sampler = RejectionSampler(
        lambda x: np.exp(-(x**2).sum(axis=1) / 2), make([0, 0, 0], 2 * np.eye(3))
    )
    assert sampler.bound == pytest.approx((4 * math.pi) ** 1.5, rel=2e-3)
    np.testing.assert_allclose(np.cov(sampler.sample(30_000, rng=0).T), np.eye(3), atol=0.03)
    assert (sampler.sample().shape, sampler.sample((4, 5)).shape) == ((3,), (4, 5, 3))


@pytest.mark.parametrize("proposal", [ours.Dirichlet([1, 1, 1]), stats.dirichlet([1, 1, 1])])
def test_a_simplex(proposal):
    draws = RejectionSampler(lambda x: x[:, 0], proposal).sample(20_000, rng=0)
    np.testing.assert_allclose(draws.mean(axis=0), [0.5, 0.25, 0.25], atol=0.01)


@pytest.mark.parametrize("proposal", [ours.Poisson(5), stats.poisson(5)])
def test_integers(proposal):
    draws = RejectionSampler(stats.binom(10, 0.5).pmf, proposal).sample(20_000, rng=0)
    assert draws.dtype.kind == "i"
    assert (draws.mean(), draws.var()) == pytest.approx((5, 2.5), abs=0.08)


def test_a_scalar_density_gives_the_same_draws():
    batch = RejectionSampler(np.sqrt, ours.Uniform(0, 4))
    scalar = RejectionSampler(math.sqrt, ours.Uniform(0, 4), vectorized=False)
    np.testing.assert_array_equal(batch.sample(100, rng=1), scalar.sample(100, rng=1))


def test_a_low_bound_is_an_error_even_if_no_draw_would_meet_it():
    sampler = RejectionSampler(lambda x: 1 + 9 * (abs(x - 0.3) < 1e-4), ours.Uniform(0, 1), bound=2)
    with pytest.raises(ValueError, match=r"bound=2 is too low: at x = 0\.(2999|3000).*pdf is 10"):
        sampler.sample(1, rng=0)
    assert sampler.proposed == 0


def test_a_draw_that_breaks_the_bound_is_an_error():
    height = [1.0]
    sampler = RejectionSampler(lambda x: x * height[0], ours.Uniform(0, 1))
    height[0] = 2.0
    with pytest.raises(ValueError, match="is too low: at x = "):
        sampler.sample(100, rng=0)


@pytest.mark.parametrize(
    ("pdf", "message"),
    [
        (stats.cauchy.pdf, "no usable bound"),
        (stats.norm(0, 1.1).pdf, "no usable bound"),
        (np.zeros_like, "nowhere positive"),
        (lambda x: x * stats.norm.pdf(2 * x), "pdf is -0"),
        (lambda x: np.where(x > 1, np.nan, stats.norm.pdf(x)), "pdf is nan at x = "),
    ],
)
def test_a_bad_target_is_refused(pdf, message):
    with pytest.raises(ValueError, match=message):
        RejectionSampler(pdf, ours.Normal(0, 1)).sample(1000, rng=0)


def test_a_hopeless_run_ends():
    with pytest.raises(ValueError, match="far too high"):
        RejectionSampler(np.ones_like, ours.Uniform(0, 1), bound=1e30).sample(1)


@pytest.mark.parametrize(
    ("pmf", "vectorized"),
    [(lambda k: np.array([1, 3, 3, 1])[k], True), (lambda k: math.comb(3, k), False)],
)
def test_a_target_that_needs_integers(pmf, vectorized):
    sampler = RejectionSampler(pmf, ours.Binomial(3, 0.4), vectorized=vectorized)
    assert sampler.sample(5000, rng=0).mean() == pytest.approx(1.5, abs=0.05)


@pytest.mark.parametrize(
    ("pdf", "vectorized", "least_bound"),
    [
        (lambda x: -x * math.log(x), False, 1 / math.e),
        (lambda x: x**3 / (np.exp(x) - 1), True, 1 / (math.e - 1)),
        (ours.Normal(0.3, 1e-5).pdf, True, 1e5 / math.sqrt(2 * math.pi)),
    ],
)
def test_an_awkward_end_or_a_narrow_peak_has_a_bound(pdf, vectorized, least_bound):
    sampler = RejectionSampler(pdf, ours.Uniform(0, 1), vectorized=vectorized)
    assert least_bound <= sampler.bound < 1.01 * least_bound


@pytest.mark.parametrize("pdf", [lambda x: x**-0.2, stats.beta(0.5, 0.5).pdf])
def test_a_pole_has_no_bound(pdf):
    with pytest.raises(ValueError, match="no usable bound"):
        RejectionSampler(pdf, ours.Uniform(0, 1))


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy 1.16")
def test_a_proposal_that_draws_counts_as_floats():
    test_integers(stats.Binomial(n=12, p=0.4))
