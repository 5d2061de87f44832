import math
import tracemalloc
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from statrs_py._stats.extremes import Extremes
from statrs_py._stats.sobol import SobolSet
from statrs_py.distributions import MultivariateNormal, Normal, Poisson, Uniform
from statrs_py.montecarlo import MonteCarloWarning, expectation, integrate
from statrs_py.sampling import InverseTransformSampler
from tests.reference import montecarlo as reference

UNIT = Uniform(0, 1)
OPTIONS = {
    "plain": {},
    "antithetic": {"antithetic": True},
    "controls": {"controls": (lambda x: x, 0.5)},
    "sobol": {"sobol": True},
    "all": {"antithetic": True, "controls": [(np.square, 1 / 3)], "sobol": True},
}
each_option = pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)


def run_recording(size, seed, **options):
    """The estimate of the mean of exp(U), and each batch of points that it used."""
    batches = []

    def f(x):
        batches.append(x)
        return np.exp(x)

    estimate = expectation(f, UNIT, size, rng=seed, **options)
    return (estimate.mean, estimate.stderr), batches


@given(st.integers(10, 100_000), st.integers(0, 2**32))
def test_estimates_match_the_references(size, seed):
    ours, batches = run_recording(size, seed)
    x = np.concatenate(batches)
    assert len(x) == size
    assert ours == pytest.approx(reference.estimate(np.exp(x)))

    ours, _ = run_recording(size, seed, controls=[(lambda x: x, 1 / 2), (np.square, 1 / 3)])
    assert ours == pytest.approx(
        reference.control_estimate(np.exp(x), np.c_[x, x * x], [1 / 2, 1 / 3])
    )

    ours, (x, _) = run_recording(size, seed, antithetic=True)
    assert ours == pytest.approx(reference.antithetic_estimate(np.exp(x), np.exp(1 - x)))


@each_option
def test_intervals_cover_and_options_help(options):
    runs = 100 if "sobol" in options else 1000
    estimates = [expectation(np.exp, UNIT, 1024, rng=seed, **options) for seed in range(2 * runs)]
    merged = [a.merge(b) for a, b in zip(estimates[::2], estimates[1::2], strict=True)]
    for group in (estimates, merged):
        low, high = np.transpose([estimate.interval() for estimate in group])
        assert np.mean((low < math.e - 1) & (math.e - 1 < high)) == pytest.approx(
            0.95, abs=0.7 / runs**0.5
        )
    assert (estimates[0].stderr < 0.005) == bool(options)


@each_option
def test_an_event_never_seen(options):
    low, high = integrate(lambda x: x < 1e-12, (0, 1), 4096, rng=0, **options).interval()
    assert low == 0
    assert 1e-4 < high < 1e-2


@each_option
def test_tol_is_the_width_of_the_interval(options):
    low, high = expectation(np.sqrt, UNIT, tol=1e-3, rng=0, **options).interval()
    assert high - low <= 1e-3
    assert abs((low + high) / 2 - 2 / 3) < 1e-3
    with pytest.warns(MonteCarloWarning, match="raise max_size"):
        capped = expectation(np.sqrt, UNIT, tol=1e-12, max_size=50_000, rng=0, **options)
    assert 25_000 <= capped.size <= 50_000


@pytest.mark.parametrize("options", [{}, {"sobol": True}, {"antithetic": True}])
@pytest.mark.parametrize(
    ("f", "law", "truth"),
    [
        (np.square, stats.norm(1e9, 1), 1e18),
        (lambda x: x, Poisson(3), 3),
        (lambda x: x[:, 0] * x[:, 1], MultivariateNormal([1, 2], [[1, 0.5], [0.5, 2]]), 2.5),
        (lambda x: x[:, 0] * x[:, 1], stats.multivariate_normal([1, 2], [[1, 0.5], [0.5, 2]]), 2.5),
        (lambda x: x**2, Normal([0, 1], 2), [4, 5]),
        (lambda x: x, InverseTransformSampler(pdf=np.sqrt, domain=(0, 1)), 0.6),
    ],
)
def test_each_kind_of_distribution(f, law, truth, options):
    estimate = expectation(f, law, 20_000, rng=0, **options)
    assert np.all(np.abs(estimate.mean - truth) <= 4 * estimate.stderr + 1e-14 * np.array(truth))


@pytest.mark.parametrize(
    ("f", "bounds", "truth"),
    [
        (np.sin, (0, math.pi), 2),
        (np.sin, [(0, math.pi)], 2),
        (lambda x: np.exp(-x * x), (-math.inf, math.inf), math.sqrt(math.pi)),
        (lambda x: np.exp(x[:, 0] - x[:, 1]) * x[:, 2], [(-math.inf, 1), (1, math.inf), (0, 4)], 8),
    ],
)
def test_integrals(f, bounds, truth):
    estimate = integrate(f, bounds, 1e5, rng=0)
    assert abs(estimate.mean - truth) < 4 * estimate.stderr < 0.05 * truth


def test_a_scalar_function_gives_the_same_estimate():
    batch = integrate(np.sqrt, (0, 2), 500, rng=1, controls=(np.square, 8 / 3))
    scalar = integrate(math.sqrt, (0, 2), 500, rng=1, controls=(np.square, 8 / 3), vectorized=False)
    assert (batch.mean, batch.stderr) == (scalar.mean, scalar.stderr)


def test_memory_does_not_grow_with_the_draws():
    tracemalloc.start()
    try:
        expectation(np.square, UNIT, 10**7, rng=0)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_doubtful_results_warn():
    with pytest.warns(MonteCarloWarning, match="far from the stated 0.6"):
        expectation(np.exp, UNIT, 10_000, rng=0, controls=(lambda x: x, 0.6))
    with pytest.warns(MonteCarloWarning, match="may be infinite.*adaptive=True"):
        integrate(lambda x: 1 / x, (0, 1), rng=0)
    with pytest.warns(MonteCarloWarning, match="infinite region"):
        integrate(Normal(1e4, 1).pdf, (-math.inf, math.inf), rng=0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: integrate(np.exp, (1, 0)), ValueError, "below its high"),
        (lambda: integrate(np.exp, (0, 1), 10, tol=1), ValueError, "not both"),
        (lambda: integrate(np.exp, (0, 1), 10, rtol=1), ValueError, "size or rtol"),
        (lambda: integrate(np.exp, (0, 1), rtol=0), ValueError, "rtol must"),
        (lambda: expectation(np.exp, []), ValueError, "at least one distribution"),
        (lambda: expectation(np.exp, [UNIT, 3]), TypeError, r"distribution\[1\] must be"),
        (lambda: integrate(np.exp, (0, 1), 0), ValueError, "size must be at least 1"),
        (lambda: integrate(np.exp, (0, 1), 1e30), ValueError, "size must be at most"),
        (lambda: integrate(np.sum, (0, 1)), ValueError, "one value per point"),
        (lambda: integrate(math.exp, (0, 1)), TypeError, "vectorized=False"),
        (lambda: integrate(lambda x: x * np.nan, (0, 1)), ValueError, "f is nan at x = 0."),
        (lambda: integrate(lambda x: x * 1j, (0, 1)), TypeError, "real number"),
        (lambda: expectation(np.exp, Normal), TypeError, "must be a distribution"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("option", ["antithetic", "sobol"])
def test_the_units_of_a_multivariate_normal_do_not_matter(option):
    sds = np.array([1e6, 1e-6, 1, 1e5])
    law = MultivariateNormal(np.zeros(4), (0.5 + 0.5 * np.eye(4)) * np.outer(sds, sds))
    estimate = expectation(lambda x: (x / sds) ** 2, law, 2**14, rng=0, **{option: True})
    np.testing.assert_allclose(estimate.mean, 1, atol=0.06)


@pytest.mark.parametrize("options", [{}, {"sobol": True}, {"antithetic": True}])
def test_counts_neither_wrap_round_nor_fail_as_indices(options):
    def mean(f, law, **more):
        return expectation(f, law, 4096, rng=0, **options, **more).mean

    assert mean(lambda k: k**3, Poisson(1e7)) == pytest.approx(1e21, rel=1e-3)
    assert mean(lambda k: np.arange(99)[k], Poisson(3)) == pytest.approx(3, abs=0.1)
    assert mean(math.isqrt, Poisson(1e4), vectorized=False) == pytest.approx(99.5, abs=0.1)


@pytest.mark.parametrize("height", [1, 100])
@pytest.mark.parametrize(
    "options", [{"antithetic": True}, {"sobol": True}, {"controls": (lambda x: x < 0.5, 0.5)}]
)
def test_a_step_that_cancels_by_luck_keeps_its_error(options, height):
    covered = 0
    for seed in range(20):
        estimate = expectation(lambda x: height * (x < 0.5002), UNIT, 1024, rng=seed, **options)
        low, high = estimate.interval()
        covered += low < height * 0.5002 < high < low + height * 0.02
    assert covered >= 19


@pytest.mark.parametrize("size", [1000, 30_000])
def test_a_control_that_differs_only_in_an_unseen_tail(size):
    edge = Normal().isf(1.5 / size)
    f, truth, covered = lambda x: x * (x < edge), -Normal().pdf(edge), 0
    for seed in range(60):
        low, high = expectation(f, Normal(), size, rng=seed, controls=(np.positive, 0)).interval()
        covered += low < truth < high < low + 100 / size
    assert covered >= 56


def test_sobol_points_are_a_net_however_they_are_batched():
    whole, pieces = SobolSet(5, [1, 2, 3, 4]).draw(1024, 1024), SobolSet(5, [1, 2, 3, 4])
    batches = [pieces.draw(1, 1), pieces.draw(6, 8), pieces.draw(1017, 4096)]
    np.testing.assert_array_equal(np.concatenate(batches), whole)
    assert np.all(np.arange(1024) == np.sort(np.floor(whole * 1024), axis=0).T)
    assert np.all(np.histogram2d(*whole.T[:2], bins=32, range=[(0, 1)] * 2)[0] == 1)
    peer = stats.qmc.Sobol(5, rng=0).random(1024)
    assert stats.qmc.discrepancy(whole) < 1.5 * stats.qmc.discrepancy(peer)


@pytest.mark.parametrize("options", [{}, {"antithetic": True}, {"sobol": True}])
@pytest.mark.parametrize(
    # Beside a slope, a few jumps can look like a heavy tail.
    "slope",
    [0, pytest.param(1, marks=pytest.mark.filterwarnings("ignore:one value of"))],
)
def test_a_run_to_tol_waits_for_a_rare_jump(options, slope):
    truth, covered = 5 + 1e6 * Normal().sf(4), 0
    for seed in range(20):
        estimate = expectation(
            lambda z: 5 + slope * z + 1e6 * (z > 4), Normal(), tol=60, rng=seed, **options
        )
        low, high = estimate.interval()
        covered += low < truth < high <= low + 60
    assert covered >= 17


def test_a_function_that_never_varies_gives_no_scale():
    with pytest.warns(MonteCarloWarning, match="output 1 of f had one value"):
        estimate = expectation(lambda z: np.c_[z, 1e9 * (z > 7)], Normal(), tol=0.1, rng=0)
    assert np.isfinite(estimate.interval()).tolist() == [[True, False]] * 2
    assert expectation(lambda z: z > 7, Normal(), tol=0.1, rng=0).size == 8192


def call_option(z):
    return np.maximum(np.exp(1.5 * z - 1.125) - 1, 0)


@pytest.mark.filterwarnings("ignore::statrs_py.montecarlo.MonteCarloWarning")
@pytest.mark.parametrize(
    ("f", "law", "truth", "options"),
    [
        (call_option, Normal(), math.erf(0.75 / 2**0.5), {}),
        (call_option, Normal(), math.erf(0.75 / 2**0.5), {"controls": (np.positive, 0)}),
        (lambda u: -(u**-0.45), UNIT, -1 / 0.55, {}),
    ],
)
def test_sobol_intervals_cover_long_tails(f, law, truth, options):
    runs = (expectation(f, law, 2048, rng=seed, sobol=True, **options) for seed in range(400))
    low, high = np.transpose([estimate.interval() for estimate in runs])
    assert 0.93 <= np.mean((low < truth) & (truth < high)) < 0.995


@pytest.mark.parametrize("shape", [-1, 0.01, 0.4])
def test_the_excess_beyond_a_stream_is_that_of_its_tail(shape):
    law, size = stats.genpareto(shape), 8192
    values = np.random.default_rng(0).permutation(law.isf((np.arange(size) + 0.5) / size))
    whole, pieces = Extremes.of([values]), [Extremes.of([part]) for part in np.split(values, 4)]
    below, above = whole.mean_excesses(np.ones(1))
    assert reduce(Extremes.merged, pieces).mean_excesses(-np.ones(1)) == (above, below)
    exact = (1 + shape * law.isf(1 / size)) / (1 - shape)
    assert exact < above < 2 * exact


def test_sobol_sets_have_a_stated_limit():
    with pytest.raises(ValueError, match="sobol=True, must be at most"):
        expectation(np.exp, UNIT, 2**36 + 1, sobol=True)


@each_option
def test_rtol_is_a_share_of_the_estimate(options):
    estimate = expectation(lambda x: -1e-9 * np.sqrt(x), UNIT, rtol=2e-3, rng=0, **options)
    low, high = estimate.interval()
    assert high - low <= 2e-3 * abs(estimate.mean)
    assert estimate.size < 10**6


def test_a_mean_of_zero_needs_tol_beside_rtol():
    with pytest.warns(MonteCarloWarning, match="pass tol as well"):
        expectation(np.sin, Normal(), rtol=0.01, max_size=10**5, rng=0)
    both = expectation(lambda z: np.c_[z, 1e6 + 1e4 * z], Normal(), tol=0.02, rtol=1e-3, rng=0)
    assert both.size < 10**5


@pytest.mark.parametrize("options", [{}, {"sobol": True}, {"antithetic": True}])
def test_a_list_of_unlike_laws(options):
    laws = [Poisson(3), stats.gamma(2), MultivariateNormal([1, 2], [[1, 0.5], [0.5, 2]]), UNIT]
    estimate = expectation(
        lambda x: np.c_[x, x[:, 0] * x[:, 1], x[:, 2] * x[:, 3]] ** [1, 1, 2, 2, 2, 1, 1],
        laws,
        20_000,
        rng=0,
        **options,
    )
    assert np.all(np.abs(estimate.mean - [3, 2, 2, 6, 1 / 3, 6, 2.5]) < 4 * estimate.stderr)
