"""The laws of vectors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from statrs_py import distributions as d
from tests.distributions.test_draws import check_law, seeds
from tests.reference import distributions as reference

SIZE = 100_001


def random_covariance(rng, width, rank=None):
    mixing = rng.normal(size=(width, rank or 2 * width))
    return mixing @ mixing.T


def check_moments(draws, law):
    sd = np.where(law.std() > 0, law.std(), 1)
    assert_allclose((draws.mean(axis=0) - law.mean()) / sd, 0, atol=0.02)
    assert_allclose((np.cov(draws.T) - law.cov()) / np.outer(sd, sd), 0, atol=0.04)
    assert_allclose(np.diag(law.cov()), law.var())


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 35])
def test_normal_vectors_follow_their_law(width):
    rng = np.random.default_rng(width)
    units = 10.0 ** rng.uniform(-8, 8, width)
    law = d.MultivariateNormal(5 * units, random_covariance(rng, width) * np.outer(units, units))
    draws = law.sample(SIZE, rng=0)
    check_moments(draws, law)
    check_law(2 * (law.logpdf(law.mean()) - law.logpdf(draws)), d.ChiSquared(width))


@given(st.integers(1, 20), seeds)
def test_normal_vector_density(width, seed):
    rng = np.random.default_rng(seed)
    mean, cov = rng.normal(size=width), random_covariance(rng, width)
    x = 10 * rng.normal(size=(5, width))
    expected = reference.multivariate_normal_logpdf(x, mean, cov)
    assert_allclose(d.MultivariateNormal(mean, cov).logpdf(x), expected, rtol=1e-9)
    stack = d.MultivariateNormal(mean, [np.eye(width), cov])
    assert_allclose(stack.logpdf(x[:, None])[:, 1], expected, rtol=1e-9)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_singular_covariance_draws_within_its_span(dtype):
    cov = np.pad(random_covariance(np.random.default_rng(1), 9, rank=3), (0, 1)).astype(dtype)
    law = d.MultivariateNormal(np.zeros(10), cov)
    draws = law.sample(SIZE, rng=2)
    check_moments(draws, law)
    assert_array_equal(draws[:, -1], 0)
    assert np.linalg.matrix_rank(draws, rtol=1e-2 if dtype is np.float32 else 1e-12) == 3
    with pytest.raises(ValueError, match="singular"):
        law.pdf(np.zeros(10))


def test_a_correlation_next_to_one_is_not_rounded_to_it():
    law = d.MultivariateNormal([0, 0], [[1, 1 - 1e-12], [1 - 1e-12, 1]])
    assert_allclose(np.var(np.diff(law.sample(SIZE, rng=3))), 2e-12, rtol=0.02)


def test_stacks_of_normal_vectors():
    means, covs = np.array([[0, 0], [5, -5]]), np.array([[[1, 0.9], [0.9, 1]], [[4, -1], [-1, 1]]])
    for cov in covs, covs[1]:
        draws = d.MultivariateNormal(means, cov).sample((SIZE, 2), rng=4)
        check_moments(draws[:, 1], d.MultivariateNormal(means[1], covs[1]))


def test_normal_vector_density_at_infinity():
    law = d.MultivariateNormal([0, 0], [[1, 0.5], [0.5, 1]])
    assert_array_equal(law.pdf([[np.inf, 0], [np.inf, np.inf], [np.nan, 0]]), [0, 0, np.nan])


@pytest.mark.parametrize("alpha", [[1, 2], [1, 2, 3], [0.3, 5, 0.7, 40], np.arange(1, 21) / 4])
def test_dirichlet_has_beta_margins(alpha):
    law = d.Dirichlet(alpha)
    draws = law.sample(SIZE, rng=5)
    assert_allclose(draws.sum(axis=1), 1, rtol=1e-14)
    check_law(draws[:, 0], d.Beta(alpha[0], np.sum(alpha[1:])))
    check_law(draws[:, -1], d.Beta(alpha[-1], np.sum(alpha[:-1])))
    assert_allclose(law.cov(), stats.dirichlet.cov(alpha))
    assert_allclose(law.var(), stats.dirichlet.var(alpha))


@pytest.mark.parametrize("scale", [1e-3, 1e-300])
def test_dirichlet_with_tiny_concentrations(scale):
    law = d.Dirichlet(scale * np.array([1, 2, 5]))
    check_moments(law.sample(SIZE, rng=6), law)


@given(st.lists(st.floats(-2, 9), min_size=2, max_size=5), seeds)
def test_dirichlet_density(exponents, seed):
    alpha = 10.0 ** np.array(exponents)
    # Shares on a grid, so that they sum to exactly 1.
    grid = 2**40
    x = np.random.default_rng(seed).multinomial(grid - alpha.size, alpha / alpha.sum()) + 1
    expected = reference.dirichlet_logpdf(x / grid, alpha)
    assert_allclose(d.Dirichlet(alpha).logpdf(x / grid), expected, rtol=1e-11, atol=1e-11)


def test_dirichlet_density_at_and_off_the_simplex():
    x = [[0, 0.5, 0.5], [0.5, 0.5, 0], [0.5, 0.6, -0.1], [0.2, 0.2, 0.2]]
    assert_allclose(d.Dirichlet([1, 1, 2]).pdf(x), [3, 0, 0, 0])


@pytest.mark.parametrize("n", [3, 40, 10**12, [40]], ids=str)
def test_multinomial_has_binomial_margins(n):
    p = [0.1, 0, 0.65, 0.25, 0]
    draws = d.Multinomial(n, p).sample(SIZE, rng=7)
    law = d.Multinomial(np.ravel(n)[0], p)
    assert_array_equal(draws.sum(axis=1), law.n)
    assert_array_equal(draws[:, [1, 4]], 0)
    check_moments(draws, law)
    for category in 0, 3:
        check_law(draws[:, category], d.Binomial(law.n, p[category]))


def test_multinomial_rows_one_at_a_time():
    law, rng = d.Multinomial(100, [0.7, 0.05, 0.25]), np.random.default_rng(8)
    draws = np.array([law.sample(rng=rng) for _ in range(10_000)])
    assert_array_equal(draws.sum(axis=1), 100)
    for column, p in zip(draws.T, law.pvals, strict=True):
        check_law(column, d.Binomial(100, p))


def test_multinomial_keeps_a_rare_last_category():
    draws = d.Multinomial(10**18, [1, 1e-17]).sample(SIZE, rng=9)
    check_law(draws[:, 1], d.Poisson(10))


def test_stacks_of_multinomials_and_dirichlets():
    law = d.Multinomial([[1], [30], [500]], [[0.5, 0.5, 0], [0.1, 0.2, 0.7]])
    assert_allclose(law.sample((20_000, 3, 2), rng=10).mean(axis=0), law.mean(), rtol=0.1)
    law = d.Dirichlet([[[1, 2, 3]], [[9, 0.5, 1]]])
    assert_allclose(law.sample((2, SIZE), rng=11).mean(axis=1), law.mean()[:, 0], rtol=0.03)


@given(st.integers(0, 12), seeds)
def test_multinomial_probability(digits, seed):
    rng, p = np.random.default_rng(seed), [0.125, 0.5, 0.375]
    counts = rng.multinomial(10**digits, p).tolist()
    expected = reference.multinomial_logpmf(counts, p)
    assert_allclose(d.Multinomial(10**digits, p).logpmf(counts), expected, rtol=1e-12)


def test_impossible_multinomial_counts():
    x = [[1, 1, 0], [1, 0, 1], [2, 1, 0], [3, -1, 0], [0.5, 1.5, 0]]
    assert_allclose(d.Multinomial(2, [0.5, 0.5, 0]).pmf(x), [0.5, 0, 0, 0, 0])


@pytest.mark.parametrize("scale", [1e-300, 0.1, 1, 1e3])
@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_a_dirichlet_category_without_concentration_has_no_share(scale, zero):
    law, others = d.Dirichlet([3 * scale, zero, 7 * scale]), d.Dirichlet([3 * scale, 7 * scale])
    draws = law.sample(20_000, rng=0)
    assert not draws[:, 1].any()
    assert_allclose(draws.mean(axis=0), [0.3, 0, 0.7], atol=0.015)
    assert_allclose(law.var(), np.insert(others.var(), 1, 0))
    expected = [others.logpdf([0.4, 0.6]), -np.inf]
    assert_allclose(law.logpdf([[0.4, 0, 0.6], [0.4, 0.1, 0.5]]), expected)
    with pytest.raises(ValueError, match=r"positive sum, got 0.0 at index 1"):
        d.Dirichlet([[scale, zero], [zero, zero]])
