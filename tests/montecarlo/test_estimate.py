import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from statrs_py.montecarlo import Estimate, MonteCarloWarning, summarize
from tests.reference import montecarlo as reference


@given(st.integers(2, 20_000), st.floats(0, 1), st.floats(-1, 1), st.integers(0, 2**32))
def test_whole_and_merged_match_the_reference(size, split, bend, seed):
    z = np.random.default_rng(seed).normal(size=size)
    values = 3 + 2 * z + bend * z * z
    cut = 1 + int(split * (size - 2))
    for estimate in (summarize(values), summarize(values[:cut]).merge(summarize(values[cut:]))):
        assert (estimate.mean, estimate.stderr) == pytest.approx(
            reference.estimate(values), rel=1e-11
        )
        assert (estimate.size, estimate.variance) == pytest.approx((size, values.var(ddof=1)))
        assert estimate.skewness == pytest.approx(stats.skew(values) / size**0.5, abs=1e-9)
        assert estimate.interval(0.9) == pytest.approx(reference.interval(values, 0.9))


@pytest.mark.filterwarnings("ignore::statrs_py.montecarlo.MonteCarloWarning")
@pytest.mark.parametrize(
    ("f", "truth", "size"),
    [(np.exp, math.exp(0.5), 100), (lambda z: -(z**4), -3, 200), (np.positive, 0, 30)],
)
def test_intervals_cover_skewed_values(f, truth, size):
    low, high = summarize(f(np.random.default_rng(0).normal(size=(size, 4000)))).interval()
    assert np.mean((low < truth) & (truth < high)) == pytest.approx(0.95, abs=0.013)


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (1e15, 1), (0, 2.0**-700), (0, 2.0**700)])
def test_any_offset_or_scale_keeps_the_standard_error(offset, scale):
    values = np.random.default_rng(0).integers(-9, 9, 50_001)
    estimate = summarize(offset + scale * values)
    assert estimate.stderr / scale == pytest.approx(reference.estimate(values)[1], rel=1e-12)


@pytest.mark.parametrize("hits", [0, 1, 40, 100])
def test_an_event_gets_the_exact_binomial_interval(hits):
    values = np.arange(100) < hits
    expected = tuple(stats.binomtest(hits, 100).proportion_ci())
    assert summarize(values).interval() == pytest.approx(expected)
    assert summarize(values[:30]).merge(summarize(values[30:])).interval() == pytest.approx(
        expected
    )


def test_little_evidence_leaves_room():
    for values in ([2.5], [2.5] * 1000, [0.0] * 1000):
        assert summarize(values).interval() == (-math.inf, math.inf)
    assert str(summarize([2.5] * 1000)) == "2.5 (never varied)"
    merged = summarize([0.0] * 99).merge(summarize([1.0]))
    assert merged.interval() == pytest.approx(tuple(stats.binomtest(1, 100).proportion_ci()))


@pytest.mark.parametrize("size", [100, 2345])
def test_several_outputs(size):
    values = np.random.default_rng(0).normal(size=(size, 4, 3))
    estimate = summarize(values[:40]).merge(summarize(values[40:]))
    np.testing.assert_allclose(estimate.mean, values.mean(axis=0))
    np.testing.assert_allclose(estimate.variance, values.var(axis=0, ddof=1))
    assert repr(estimate).count("±") == 12


@pytest.mark.parametrize(
    ("mean", "stderr", "text"),
    [
        (0.333333, 0.0014912, "0.3333 ± 0.0015"),
        (1e9 + 0.123456, 0.0996, "1000000000.12 ± 0.10"),
        (123456.7, 1234.5, "123500 ± 1200"),
        (-0.0001, 0.5, "0.00 ± 0.50"),
        (2.87654e-30, 1.234e-32, "2.877e-30 ± 1.2e-32"),
    ],
)
def test_only_significant_digits_are_printed(mean, stderr, text):
    assert str(Estimate(mean, stderr, size=100, dof=99)) == text


def test_an_infinite_variance_warns():
    with pytest.warns(MonteCarloWarning, match="may be infinite"):
        summarize(np.random.default_rng(0).standard_cauchy(10_000))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([], "at least one"),
        ([1, np.nan], "NaN at index 1"),
        ([np.inf, 1], "inf at index 0"),
        (np.ma.masked_equal([1, 2], 2), "masked"),
    ],
)
def test_bad_values_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        summarize(values)
