import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from statrs_py import distributions as ours
from statrs_py._stats.pareto import pareto_shape
from statrs_py.sampling import MonteCarloWarning, importance_sample
from tests.reference import sampling as reference
from tests.reference.montecarlo import pareto_shape as reference_shape


def log_normal(x):
    return -x * x / 2


@pytest.mark.filterwarnings("ignore::statrs_py.sampling.MonteCarloWarning")
@given(st.floats(-1, 1), st.floats(0.5, 4), st.integers(2, 500), st.integers(0, 2**32))
def test_weights_and_estimates_match_the_reference(mean, sd, size, seed):
    sample = importance_sample(log_normal, ours.Normal(mean, sd), size, rng=seed)
    x = sample.points
    weights = reference.importance_weights(log_normal(x), stats.norm(mean, sd).logpdf(x))
    np.testing.assert_allclose(sample.weights, weights, rtol=1e-10)
    assert sample.ess == pytest.approx(1 / np.sum(weights**2))
    estimate = sample.estimate(np.cos)
    assert (estimate.mean, estimate.stderr) == pytest.approx(
        reference.weighted_estimate(np.cos(x), weights)
    )


def test_intervals_cover():
    covered = np.zeros(2)
    for seed in range(400):
        sample = importance_sample(log_normal, ours.Normal(0.5, 2), 1000, rng=seed)
        truths = (1, math.sqrt(2 * math.pi))
        intervals = (sample.estimate(np.square).interval(), sample.normalizing_constant.interval())
        covered += [
            low < truth < high for truth, (low, high) in zip(truths, intervals, strict=True)
        ]
    np.testing.assert_allclose(covered / 400, 0.95, atol=0.03)


@pytest.mark.parametrize(
    "log_density", [stats.norm(0, 3).logpdf, stats.cauchy.logpdf, stats.norm(6).logpdf]
)
def test_a_narrow_proposal_warns(log_density):
    with pytest.warns(MonteCarloWarning, match="Pareto shape"):
        assert importance_sample(log_density, stats.norm(), 10_000, rng=0).pareto_k > 0.5


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("log_density", "proposal"),
    [
        (stats.cauchy.logpdf, ours.Normal(0, 5)),
        (lambda x: stats.cauchy.logpdf(x).sum(axis=1), ours.Normal([0, 0], 8)),
        (lambda k: -2 * np.log(k), ours.Geometric(0.3)),
    ],
)
def test_tails_that_no_draw_reaches_warn(log_density, proposal, seed):
    with pytest.warns(MonteCarloWarning, match="heavier tails"):
        importance_sample(log_density, proposal, 10_000, rng=seed)


def test_a_density_need_not_work_beyond_the_draws():
    table = np.zeros(40)
    with pytest.warns(MonteCarloWarning, match="skipped: IndexError"):
        sample = importance_sample(lambda k: table[k] - k, ours.Geometric(0.5), 1000, rng=0)
    assert sample.estimate().mean == pytest.approx(1 / (1 - math.exp(-1)), abs=0.1)


def test_a_density_may_assert_its_range():
    def log_density(x):
        assert np.all(np.abs(x) < 10)
        return log_normal(x)

    with pytest.warns(MonteCarloWarning, match="skipped: AssertionError"):
        sample = importance_sample(log_density, ours.Normal(0, 1.5), 5000, rng=0)
    assert sample.estimate(np.square).mean == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_the_tail_check_passes_on_what_is_not_about_the_points(error):
    def log_density(x):
        if np.abs(x).max() > 10:
            raise error
        return log_normal(x)

    with pytest.raises(error):
        importance_sample(log_density, ours.Normal(0, 1.5), 5000, rng=0)


def test_a_proposal_need_not_work_beyond_its_draws():
    sphere = stats.vonmises_fisher([1, 0, 0], 2)
    sample = importance_sample(lambda x: 3 * x[:, 0], sphere, 5000, rng=0)
    assert sample.normalizing_constant.mean == pytest.approx(4 * math.pi * math.sinh(3) / 3, 0.03)


@pytest.mark.parametrize("shape", [-0.5, 0.2, 1.0])
def test_the_pareto_shape_is_recovered(shape):
    values = stats.genpareto(shape).rvs(10**6, random_state=0)
    assert pareto_shape(values) == pytest.approx(shape, abs=0.08)


@given(st.floats(-1, 2), st.integers(25, 5000), st.integers(0, 2**32))
def test_the_pareto_shape_matches_the_reference(shape, size, seed):
    values = stats.genpareto(round(shape, 2)).rvs(size, random_state=np.random.default_rng(seed))
    assert pareto_shape(values) == pytest.approx(reference_shape(values), abs=1e-7)


def test_a_perfect_proposal():
    sample = importance_sample(log_normal, ours.Normal(0, 1), 1000, rng=0)
    assert sample.ess == pytest.approx(1000)
    assert sample.normalizing_constant.mean == pytest.approx(math.sqrt(2 * math.pi))


def test_a_target_far_below_the_range_of_floats():
    sample = importance_sample(
        lambda x: log_normal(x - 1e9) - 5000, ours.Normal(1e9, 2), 10_000, rng=0
    )
    assert sample.log_normalizing_constant.mean == pytest.approx(-4999.081, abs=0.03)
    assert sample.estimate().mean == pytest.approx(1e9, abs=0.04)
    with pytest.raises(OverflowError, match="log_normalizing_constant"):
        _ = sample.normalizing_constant


def test_f_is_called_only_inside_the_support():
    sample = importance_sample(stats.expon.logpdf, ours.StudentT(3), 50_000, rng=0)
    assert sample.estimate(np.sqrt).mean == pytest.approx(math.sqrt(math.pi) / 2, abs=0.02)
    assert stats.kstest(sample.resample(500, rng=0), stats.expon.cdf).pvalue > 0.01
    low, high = sample.estimate(lambda x: x > 1e9).interval()
    assert low <= 0 < high


def test_vectors():
    target = stats.multivariate_normal([1, -1])
    sample = importance_sample(target.logpdf, ours.Normal([0, 0], 2), 50_000, rng=0)
    np.testing.assert_allclose(sample.estimate().mean, [1, -1], atol=0.03)
    assert sample.resample(7).shape == (7, 2)


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "is nan at x = "), (np.inf, "is inf at"), (-np.inf, "at all 9")]
)
def test_a_bad_density_is_refused(value, message):
    with pytest.raises(ValueError, match=message):
        importance_sample(lambda x: value, ours.Normal(0, 1), 9, vectorized=False)


def test_a_mean_that_does_not_exist_warns():
    sample = importance_sample(stats.cauchy.logpdf, ours.Cauchy(0, 2), 5000, rng=0)
    with pytest.warns(MonteCarloWarning, match="may be infinite"):
        sample.estimate(np.abs)
