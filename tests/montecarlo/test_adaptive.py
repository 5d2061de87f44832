import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from benchmarks.integrands import INTEGRALS, Integral, peaks
from statrs_py._statrs import montecarlo as core
from statrs_py.distributions import (
    Cauchy,
    Dirichlet,
    Exponential,
    Gamma,
    LogNormal,
    MultivariateNormal,
    Normal,
    Poisson,
    StudentT,
    Uniform,
)
from statrs_py.montecarlo import MonteCarloWarning, expectation, integrate
from statrs_py.sampling import InverseTransformSampler
from tests.reference import adaptive as reference

INF = math.inf
SIDES = [(2.0, 5.0), (1.0, INF), (-INF, -3.0), (-INF, INF)]
seeds = st.integers(0, 2**32)


def assert_close(estimate, truth, error):
    """Within ``error`` as a share of the truth, by its own account and in fact."""
    assert np.all(estimate.stderr < error * np.abs(truth))
    assert np.all(np.abs(estimate.mean - truth) < 5 * estimate.stderr + 1e-9 * np.abs(truth))


@settings(max_examples=20)
@given(st.integers(1, 10), st.integers(1, 4), seeds)
def test_draws_match_the_reference(d, count, seed):
    rng = np.random.default_rng(seed)
    centres, scales = rng.normal(size=(count, d)), rng.uniform(0.1, 2, (count, d))
    shares, sides = rng.dirichlet([5] * count), [SIDES[i] for i in rng.integers(4, size=d)]
    components, uniforms = list(map(core.normal_component, centres, scales)), rng.random((3000, d))
    y, x, log_densities, log_slopes, labels = core.draw_proposal(
        components, shares, sides, uniforms, True
    )
    np.testing.assert_array_equal(labels, np.searchsorted(np.cumsum(shares), uniforms[:, 0]))
    expected = np.log(reference.mixture_density(y, centres, scales, shares))
    np.testing.assert_allclose(log_densities, expected, atol=1e-7)
    np.testing.assert_equal(core.to_region(sides, y), (x, log_slopes))
    near = (abs(y) < 100).all(axis=1)
    points, slopes = np.transpose(
        [reference.to_side(column, *side) for column, side in zip(y[near].T, sides, strict=True)],
        (1, 2, 0),
    )
    np.testing.assert_allclose(x[near], points, rtol=1e-12)
    np.testing.assert_allclose(log_slopes[near], np.log(slopes).sum(axis=1), atol=1e-10)


@settings(max_examples=10)
@given(seeds)
def test_a_fitted_density_is_that_of_its_draws(seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 3))
    y[:, 1] += y[:, 0] ** 2
    (component,), _ = core.fit_proposal(y, rng.random(2000), [0] * 2000, 1)
    # The density of a map of the cube is one over its Jacobian.
    uniforms = rng.uniform(0.01, 0.99, (50, 1, 3)) + 1e-7 * np.eye(4, 3, -1)
    y, _, logs, *_ = core.draw_proposal(
        [component], [1], SIDES[-1:] * 3, uniforms.reshape(-1, 3), True
    )
    steps = y.reshape(50, 4, 3)[:, 1:] - y[::4, None]
    np.testing.assert_allclose(logs[::4], -np.linalg.slogdet(steps / 1e-7)[1], atol=0.02)


@pytest.mark.parametrize("count", [1, 2, 3, 5])
@pytest.mark.parametrize("groups", [1, 30])
def test_a_fit_splits_or_merges_its_way_to_the_clusters(count, groups):
    rng = np.random.default_rng(count)
    y = rng.normal(size=(3000, 4)) + np.resize(rng.normal(0, 15, (count, 4)), (3000, 4))
    _, shares = core.fit_proposal(y, np.ones(3000), np.arange(3000) % groups, 16)
    assert len(shares) <= count
    assert count < 3 or shares == pytest.approx([1 / count] * count, abs=0.01)


def test_peaks_of_unlike_widths_are_all_found():
    found = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        d, count = rng.integers(4, 9), rng.integers(2, 6)
        integral = peaks(rng.uniform(0.15, 0.85, (count, d)), rng.uniform(0.025, 0.06, count))
        found += abs(integral.ours(adaptive=True, rng=seed).mean / integral.value - 1) < 3e-3
    assert found >= 11


@settings(max_examples=8)
@given(st.integers(1, 5), seeds)
def test_a_peak_agrees_with_the_reference_and_has_less_error(d, seed):
    rng = np.random.default_rng(seed)
    integral = peaks(rng.uniform(0.3, 0.7, d), rng.uniform(0.02, 0.06))
    mean, stderr = reference.integrate(integral.f, d, 20_000, rng)
    estimate = integral.ours(20_000, adaptive=True, rng=seed)
    assert abs(estimate.mean - mean) < 5 * stderr
    assert estimate.stderr < stderr


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("narrow peak d=4", 1e-3),
        ("peak d=20", 1e-3),
        ("tilted peak d=6", 1e-3),
        ("two peaks d=8", 3e-3),
        ("four peaks d=6", 1e-3),
        ("unequal peaks d=4", 1e-3),
        ("peak on a plateau d=3", 1e-3),
        ("poles d=3", 3e-4),
        ("tilted in space d=5", 1e-3),
        ("banana in space d=2", 1e-3),
        ("Asian call, far out d=16", 1e-3),
        ("rare half-space d=10", 2e-3),
        ("rare maximum d=5", 2e-3),
        ("rare corner d=4", 3e-3),
    ],
)
def test_hard_integrals(name, error):
    for seed in range(2):
        assert_close(INTEGRALS[name].ours(adaptive=True, rng=seed), INTEGRALS[name].value, error)


@pytest.mark.parametrize("name", ["Genz Gaussian d=2 severe", "rare half-space d=1"])
def test_intervals_cover(name):
    integral = INTEGRALS[name]
    runs = (integral.ours(8192, adaptive=True, rng=seed) for seed in range(150))
    low, high = np.transpose([estimate.interval() for estimate in runs])
    assert np.mean((low < integral.value) & (integral.value < high)) > 0.92


@pytest.mark.parametrize(
    ("f", "bounds", "truth"),
    [
        (lambda x: x**3 / (np.exp(x) - 1), (0, INF), math.pi**4 / 15),
        (lambda x: 1 / (1 + x * x), (-INF, INF), math.pi),
        (lambda x: (-x) ** -1.2, (-INF, -1), 5),
        (lambda x: x**-0.8, (0, 1), 5),
        (Normal(1e4, 1).pdf, (-INF, INF), 1),
        (Normal(0, 1e6).pdf, (-INF, INF), 1),
        (Normal(0, 1e-4).pdf, (-INF, INF), 1),
        (Exponential(1e-9).pdf, (0, INF), 1),
        (lambda x: 1e-200 * Normal(1e9 + 1, 0.01).pdf(x), (1e9, 1e9 + 4), 1e-200),
        (lambda x: x.sum(axis=1) < 0.004, [(0, 1)] * 3, 0.004**3 / 6),
        (lambda x: np.exp(x[:, 0] - x[:, 1]) * x[:, 2], [(-INF, 1), (1, INF), (0, 4)], 8),
    ],
)
def test_ranges_and_scales(f, bounds, truth):
    assert_close(integrate(f, bounds, adaptive=True, rng=0), truth, 3e-3)


@pytest.mark.parametrize(
    ("f", "law", "truth"),
    [
        (lambda x: x > 70, Normal(10, 10), special.ndtr(-6)),
        (lambda x: x > 45, Exponential(1), math.exp(-45)),
        (lambda x: x > 30, stats.gamma(3), stats.gamma(3).sf(30)),
        (lambda x: x**5, LogNormal(0, 1), math.exp(12.5)),
        (lambda k: k > 18, Poisson(3), stats.poisson(3).sf(18)),
        (lambda x: x.sum(axis=1) > 30, [Exponential(1), Gamma(2, 1)], stats.gamma(3).sf(30)),
        (
            lambda x: x.sum(axis=1) > 12,
            MultivariateNormal([0, 0], 1 + np.eye(2) / 2),
            special.ndtr(-12 / 5**0.5),
        ),
        (lambda x: x**50, InverseTransformSampler(pdf=np.sqrt, domain=(0, 1)), 1.5 / 51.5),
    ],
)
def test_each_kind_of_distribution(f, law, truth):
    assert_close(expectation(f, law, 30_000, adaptive=True, rng=0), truth, 1e-2)


@pytest.mark.parametrize("sobol", [None, False])
@pytest.mark.parametrize("options", [{}, {"antithetic": True}, {"controls": (np.square, 1)}])
def test_options_combine_and_size_counts_every_call(sobol, options):
    calls = []

    def f(z):
        calls.append(len(z))
        return np.exp(4 * z - 8)

    estimate = expectation(f, Normal(), 30_000, adaptive=True, sobol=sobol, rng=0, **options)
    assert 27_000 < sum(calls) == estimate.size <= 30_000
    assert_close(estimate, 1, 3e-3)


def test_each_output_gets_its_share():
    estimate = expectation(lambda z: np.c_[z * z, z > 5, z < -6], Normal(), adaptive=True, rng=0)
    assert_close(estimate, np.r_[1, special.ndtr([-5, -6])], 3e-3)


def test_a_scalar_function_may_overflow_only_far_out():
    def f(x):
        return x / (math.exp(x) - 1)

    estimate = integrate(f, (0, 50), 20_000, adaptive=True, vectorized=False, rng=0)
    assert_close(estimate, math.pi**2 / 6, 1e-3)
    with pytest.raises(ValueError, match=r"math domain|expected a nonneg"):
        integrate(math.sqrt, (-1, 1), adaptive=True, vectorized=False, rng=0)
    with pytest.raises(ValueError, match="f is nan at x = -"):
        integrate(np.sqrt, (-1, 1), adaptive=True, rng=0)


def test_a_smooth_function_keeps_the_accuracy_of_sobol_sets():
    integral = Integral(lambda x: np.exp(x.sum(axis=1)), 2, (math.e - 1) ** 2)
    assert_close(integral.ours(adaptive=True, rng=0), integral.value, 3e-6)


@pytest.mark.parametrize("sobol", [None, False])
@pytest.mark.parametrize(("name", "rtol"), [("peak d=8", 8e-4), ("rare half-space d=10", 1e-2)])
def test_a_run_to_rtol(name, rtol, sobol):
    estimate = INTEGRALS[name].ours(rtol=rtol, adaptive=True, sobol=sobol, rng=0)
    low, high = estimate.interval()
    assert high - low <= rtol * estimate.mean
    assert_close(estimate, INTEGRALS[name].value, rtol)


def test_a_long_run_learns_again_within_max_size_and_memory():
    wide, needle = peaks([0.3, 0.3], 0.1), peaks([0.6, 0.5], 2e-3)
    integral = Integral(lambda x: wide.f(x) + needle.f(x), 2, wide.value + needle.value)
    tracemalloc.start()
    try:
        with pytest.warns(MonteCarloWarning, match="raise max_size or rtol"):
            estimate = integral.ours(rtol=1e-9, max_size=4.2e6, adaptive=True, rng=0)
        assert tracemalloc.get_traced_memory()[1] < 2e7
    finally:
        tracemalloc.stop()
    assert 2e6 <= estimate.size <= 4.2e6
    assert_close(estimate, integral.value, 1e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("d", "sides"), [(10, 1), (3, 2)])
def test_no_branch_of_a_union_of_rare_events_is_lost(d, sides, seed):
    def event(z):
        return (z if sides == 1 else abs(z)).max(axis=1) > 6

    estimate = expectation(event, Normal(np.zeros(d), 1), adaptive=True, rtol=0.01, rng=seed)
    assert_close(estimate, d * sides * special.ndtr(-6), 0.01)


def test_a_search_that_cannot_be_afforded_is_a_warning():
    with pytest.warns(MonteCarloWarning) as caught:
        expectation(lambda z: z.max(axis=1) > 6, Normal(np.zeros(10), 1), 4e4, adaptive=True, rng=0)
    assert any("too few to learn" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("f", "law"), [(lambda x: x, Cauchy()), (np.exp, StudentT(4, 0, 0.01))], ids=["odd", "overflow"]
)
def test_a_mean_that_does_not_exist_is_a_warning(f, law):
    with pytest.warns(MonteCarloWarning) as caught:
        expectation(f, law, adaptive=True, rng=0)
    assert any("may not exist" in str(warning.message) for warning in caught)


def test_too_few_calls_to_learn_is_a_warning():
    with pytest.warns(MonteCarloWarning) as caught:
        INTEGRALS["peak d=20"].ours(2048, adaptive=True, rng=0)
    assert any("too few to learn" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("f", "bounds", "message"),
    [
        (lambda x: x > 2, (0, 1), "nothing to adapt"),
        (lambda x: 0 * x, (-INF, INF), "nothing to adapt"),
        (lambda x: 1 / x, (0, 1), "may not exist"),
        (lambda x: 1 / x, (1, INF), "may not exist"),
        (np.ones_like, (-INF, INF), "may not exist"),
        (lambda x: (1 / (1 - np.exp(-x)) - 1 / x) * np.exp(-x), (0, INF), "rounding error"),
        (lambda x: (1 - x) ** -0.9, (0, 1), "Put a pole at 0"),
    ],
)
def test_doubtful_results_warn(f, bounds, message):
    with pytest.warns(MonteCarloWarning) as caught:
        integrate(f, bounds, adaptive=True, rng=0)
    assert any(message in str(warning.message) for warning in caught)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("law", "options", "error", "message"),
    [
        (Uniform(), {"size": 100}, ValueError, "size, with adaptive=True, must be at least 2048"),
        (Uniform(), {"adaptive": "yes"}, TypeError, "adaptive"),
        (Dirichlet([1, 2]), {}, TypeError, "with a ppf"),
    ],
)
def test_bad_arguments_are_refused(law, options, error, message):
    with pytest.raises(error, match=message):
        expectation(np.exp, law, **{"adaptive": True, **options})
