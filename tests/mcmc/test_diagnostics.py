import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from statrs_py import mcmc
from tests.mcmc.helpers import standard_normal
from tests.reference import mcmc as reference


def autoregressive(shape, correlation, seed=0):
    return lfilter([1], [1, -correlation], np.random.default_rng(seed).normal(size=shape), axis=1)


def diagnostics(draws):
    return [mcmc.rhat(draws), mcmc.ess(draws), mcmc.ess(draws, "tail"), mcmc.mcse(draws)]


@pytest.fixture(scope="module")
def arviz():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import arviz
    return arviz


@given(
    chains=st.integers(1, 9),
    length=st.integers(8, 700),
    correlation=st.sampled_from([-0.7, 0.0, 0.6, 0.995]),
    seed=st.integers(0, 1000),
)
def test_against_the_reference(chains, length, correlation, seed):
    plain = autoregressive((chains, length), correlation, seed)
    apart = plain + np.arange(chains)[:, None]
    draws = np.stack([plain, apart, np.sinh(plain), np.round(8 * plain)], axis=-1)
    for index, found in enumerate(np.transpose(diagnostics(draws))):
        column = draws[:, :, index]
        assert_allclose(found[0], reference.rhat(column), rtol=1e-9)
        assert_allclose(found[1], reference.ess_bulk(column), rtol=1e-9)
        assert_allclose(found[3], reference.mcse(column), rtol=1e-9)
        # Where a quantile falls on a draw, its rounding decides which side that draw is on.
        if not np.isclose(column[..., None], np.quantile(column, [0.05, 0.95]), 1e-12).any():
            assert_allclose(found[2], reference.ess_tail(column), rtol=1e-9)


@pytest.mark.parametrize(
    "draws",
    [
        autoregressive((3, 30_001), 0.999),
        autoregressive((2, 5000), 0.5) + np.array([[0], [1]]),
        autoregressive((4, 3000), 0.5).repeat(3, axis=1),
        np.exp(20 * autoregressive((40, 1000), 0.3)),
        np.round(autoregressive((4, 10_000), 0.8)),
        1.0 * (autoregressive((4, 500), 0.8) > 1),
        autoregressive((9, 4), 0.99),
        autoregressive((9, 7), 0.99),
    ],
    ids=["slow", "apart", "repeats", "skewed", "integers", "binary", "four draws", "seven draws"],
)
def test_against_arviz(arviz, draws):
    with np.errstate(invalid="ignore"):
        expected = [arviz.rhat(draws), arviz.ess(draws), arviz.ess(draws, method="tail")]
    expected.append(draws.std(ddof=1) / np.sqrt(arviz.ess(draws, method="mean")))
    assert_allclose(diagnostics(draws), expected, rtol=1e-9)


def test_to_arviz_and_summary_agree(arviz):
    result = mcmc.metropolis(standard_normal, [0, 0], names=["a", "b"], draws=1000, rng=0)
    data, summary = result.to_arviz(), result.summary()
    assert_array_equal(data.sample_stats["lp"], result.log_density)
    theirs = arviz.summary(data, round_to="none").rename(
        columns={"mcse_mean": "mcse", "r_hat": "rhat"}
    )
    ours = summary.to_frame()
    shared = ["mean", "sd", "mcse", "ess_bulk", "ess_tail", "rhat"]
    pd.testing.assert_frame_equal(ours[shared], theirs[shared])
    quantiles = np.quantile(result.draws, [0.05, 0.5, 0.95], axis=(0, 1))
    assert_allclose(ours[["q5", "q50", "q95"]].T, quantiles)
    assert [line.split()[0] for line in repr(summary).splitlines()] == ["mean", "a", "b"]


def test_constant_chains_have_no_effective_size():
    draws = np.full((4, 100, 2), 0.1)
    draws[1, :, 1] = 0.7
    assert_array_equal(mcmc.rhat(draws), [np.nan, np.inf])
    assert np.isnan(diagnostics(draws)[1:]).all()


def test_undefined_values_stay_in_their_own_parameter():
    draws = autoregressive((4, 100, 3), 0.5)
    draws[0, 0, 0], draws[0, 0, 1] = np.nan, np.inf
    undefined = np.isnan(diagnostics(draws)).T.tolist()
    assert undefined == [[True] * 4, [False, False, False, True], [False] * 4]
    assert np.isnan(diagnostics(draws[:, :3])).all()


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1e-3, 1e6)])
def test_units_and_offsets_change_nothing(scale, offset):
    draws = autoregressive((4, 2000), 0.9)
    found = np.divide(diagnostics(draws * scale + offset), [1, 1, 1, scale])
    assert_allclose(found, diagnostics(draws), rtol=1e-5)


def test_shapes_and_storage():
    draws = np.round(100 * autoregressive((4, 51, 5, 7), 0.5))
    expected = mcmc.ess(draws)
    assert expected.shape == (5, 7)
    assert mcmc.ess(draws[:, :, 4, 6]) == expected[4, 6]
    assert mcmc.ess(draws[0, :, 0, 0]) == mcmc.ess(draws[:1, :, 0, 0])
    for stored in (draws.tolist(), draws.astype(">i4"), np.asfortranarray(draws, np.float32)):
        assert_array_equal(mcmc.ess(stored), expected)
    assert mcmc.ess(np.empty((4, 50, 0))).shape == (0,)
    for wrong in (1.0, np.empty((4, 0, 2)), [[1, 2], [3]]):
        with pytest.raises(ValueError, match="draws must"):
            mcmc.rhat(wrong)
    with pytest.raises(ValueError, match="method must"):
        mcmc.ess(draws, "mean")
