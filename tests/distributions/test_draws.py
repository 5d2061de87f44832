"""Each sampler beside its exact law, in each regime and on each path, tails included."""

from math import inf

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from statrs_py import distributions as d
from tests.distributions.cases import CONTINUOUS, DISCRETE, each, make
from tests.reference import distributions as reference

SIZE = 300_000
seeds = st.integers(0, 2**32)


def check_law(draws, law):
    """A chi-squared test, on cells that narrow towards both tails until 15 draws are expected."""
    tail = np.geomspace(15 / draws.size, 0.02, 8)
    edges = np.unique(law.ppf([*tail, *np.linspace(0.04, 0.96, 47), *(1 - tail)]))
    edges = edges[law.sf(edges) * draws.size > 5]
    expected = draws.size * np.diff([0, *law.cdf(edges), 1])
    observed = np.diff([0, *np.searchsorted(np.sort(draws), edges, side="right"), draws.size])
    assert stats.chisquare(observed, expected).pvalue > 1e-5
    low, high = law.support()
    assert low <= draws.min() <= draws.max() <= high


@each(CONTINUOUS | DISCRETE)
def test_fixed_parameters(name, parameters):
    law = make(name, parameters)
    draws = law.sample(SIZE, rng=1)
    assert draws.dtype == (np.int64 if name in DISCRETE else np.float64)
    check_law(draws, law)


@each(CONTINUOUS | DISCRETE)
def test_an_array_of_equal_parameters(name, parameters):
    twins = make(name, [[x, x] for x in parameters])
    check_law(twins.sample((SIZE // 2, 2), rng=2).ravel(), make(name, parameters))


@pytest.mark.parametrize(("name", "regimes"), (CONTINUOUS | DISCRETE).items(), ids=lambda _: "")
def test_regimes_side_by_side(name, regimes):
    draws = make(name, list(zip(*regimes, strict=True))).sample((SIZE // 3, len(regimes)), rng=3)
    for column, parameters in zip(draws.T, regimes, strict=True):
        check_law(column, make(name, parameters))


@pytest.mark.parametrize(("name", "regimes"), (CONTINUOUS | DISCRETE).items(), ids=lambda _: "")
def test_single_draws(name, regimes):
    law, rng = make(name, regimes[len(regimes) // 2]), np.random.default_rng(4)
    draws = [law.sample(rng=rng) for _ in range(8000)]
    assert type(draws[0]) is (int if name in DISCRETE else float)
    check_law(np.array(draws), law)


@pytest.mark.parametrize("law", [d.Normal(), d.Exponential(), d.Laplace()], ids=repr)
def test_the_ziggurat_at_its_peak_and_past_its_base(law):
    check_law(law.sample(8_000_000, rng=5), law)


def test_neighbouring_lanes_batches_and_blocks_are_uncorrelated():
    z = d.Normal().sample(1_000_000, rng=6)
    for lag in 1, 8, 256, 2**14:
        assert abs(np.mean(z[lag:] * z[:-lag])) < 0.0045
    assert np.unique(z).size == z.size


# The samplers of counts invert the uniforms or normals that the same seed gives.


@given(st.floats(0, 9.99), seeds)
def test_a_narrow_poisson_inverts_its_uniforms(lam, seed):
    masses = reference.count_masses("Poisson", (lam,), 80)
    expected = reference.inversion(masses, d.Uniform().sample(999, rng=seed))
    assert_array_equal(d.Poisson(np.full(999, lam)).sample(rng=seed), expected)


@given(st.floats(10, 5000), seeds)
def test_a_wide_poisson_inverts_its_normals(lam, seed):
    masses = reference.count_masses("Poisson", (lam,), 6000)
    expected = reference.inversion(masses, stats.norm.cdf(d.Normal().sample(5000, rng=seed)))
    assert_array_equal(d.Poisson(np.full(5000, lam)).sample(rng=seed), expected)


@given(st.integers(0, 100) | st.integers(0, 20000), st.floats(0, 1), seeds)
def test_a_binomial_inverts_its_uniforms_or_normals(n, p, seed):
    rarer = min(p, 1 - p)
    if n * rarer * (1 - rarer) < 10:
        u = d.Uniform().sample(5000, rng=seed)
    else:
        u = stats.norm.cdf(d.Normal().sample(5000, rng=seed))
    k = reference.inversion(reference.count_masses("Binomial", (n, rarer), n + 1), u)
    assert_array_equal(d.Binomial(n, np.full(5000, p)).sample(rng=seed), n - k if p > 0.5 else k)


def test_the_widest_hypergeometric_law():
    law = d.Hypergeometric(10**9, 10**9, 10**9)
    check_law(law.sample(SIZE, rng=16), law)


def test_a_huge_binomial_with_a_small_mean():
    assert_allclose(d.Binomial(2**61, 1e-18).sample(10**6, rng=7).mean(), 2.306, atol=0.006)


@pytest.mark.parametrize(
    "law",
    [
        d.Binomial(2**62, 0.5),
        d.Binomial(2**63 - 1, 0.9),
        d.Binomial(10**15, 0.3),
        d.Poisson(1e16),
        d.Poisson(9.2e18),
        d.Geometric(1e-17),
        d.NegativeBinomial(3, 1e-16),
    ],
    ids=repr,
)
def test_huge_counts_have_every_digit(law):
    draws = law.sample(100_000, rng=8)
    assert stats.chisquare(np.bincount(draws % 64)).pvalue > 1e-5
    z = (draws - int(law.mean())) / law.std()
    assert_allclose([z.mean(), z.var()], [0, 1], atol=0.04)


def test_certain_success_gives_every_trial_back():
    n = np.array([2**63 - 1, 2**53 + 1])
    assert_array_equal(d.Binomial(n, 1).sample(rng=0), n)


def test_a_far_truncated_normal_has_its_variance():
    draws = d.TruncatedNormal(0, 1, 1000, inf).sample(10**6, rng=9)
    assert_allclose(draws.var(), 1e-6, rtol=0.015)


@pytest.mark.parametrize("shape", [1e-3, 1e-8, 1e-300])
def test_tiny_shapes_give_no_nan(shape):
    gamma, beta = d.Gamma(shape).sample(SIZE, rng=10), d.Beta(shape, 3 * shape).sample(SIZE, rng=11)
    assert_allclose(np.mean(gamma <= 1e-100), 1e-100**shape, atol=0.004)
    assert np.all(gamma >= 0)
    assert np.all((beta >= 0) & (beta <= 1))
    assert_allclose(beta.mean(), 0.25, atol=0.004)
    assert not np.isnan(d.StudentT(shape).sample(SIZE, rng=12)).any()


def test_huge_shapes_keep_their_spread():
    for law in d.Gamma(1e20), d.Beta(1e20, 3e20), d.StudentT(1e300):
        z = (law.sample(SIZE, rng=13) - law.mean()) / law.std()
        assert_allclose([z.mean(), z.var()], [0, 1], atol=0.012)


def test_a_uniform_never_reaches_its_upper_end():
    assert_array_equal(np.unique(d.Uniform(2**52, 2**52 + 2).sample(999, rng=0)) - 2**52, [0, 1])


@pytest.mark.parametrize("categories", [1, 2, 7, 3000])
def test_categorical(categories):
    p = np.random.default_rng(categories).dirichlet(np.ones(categories))
    p = np.insert(p, [0, 1, categories], 0)
    for law in d.Categorical(p), d.Categorical([p, p]):
        counts = np.bincount(law.sample((SIZE, 2), rng=14).ravel(), minlength=p.size)
        assert_array_equal(counts[p == 0], 0)
        assert not stats.chisquare(counts[p > 0], 2 * SIZE * p[p > 0]).pvalue < 1e-5


def test_a_stack_of_categoricals():
    law = d.Categorical([[1, 0, 0], [0.25, 0.25, 0.5], [0, 0.5, 0.5]])
    assert_allclose(law.sample((SIZE, 3), rng=15).mean(axis=0), law.mean(), atol=0.01)
    assert_allclose(law.var(), [0, 0.6875, 0.25])
    assert_array_equal(law.ppf([[0.0], [0.5], [0.6]]), [[0, 0, 1], [0, 1, 1], [0, 2, 2]])
    assert_array_equal(law.isf(0.5), [0, 1, 1])
    assert_array_equal(law.pmf(1), [0, 0.25, 0.5])
