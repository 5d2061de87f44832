"""Targets whose mass lies in several regions: each one that is within reach gets its share."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import special

from statrs_py import mcmc
from tests.mcmc.helpers import assert_mean, standard_normal, unchecked, with_gradient

each_seed = pytest.mark.parametrize("seed", range(3))
STARTS_IN_TWO_MODES = [[-20, 20, -20, 20], [20] * 15 + [-20], [-90, -60, 3, 200]]


def nested(x):
    """Equal masses at the scales 1 and 0.1, in ten dimensions."""
    return np.logaddexp(standard_normal(x), 100 * standard_normal(x) + 10 * np.log(10))


def nested_with_gradient(x):
    wide = np.exp(standard_normal(x) - nested(x))[..., None]
    return nested(x), -x * (wide + 100 * (1 - wide))


def two_modes(x):
    offsets = x - [0, 20] * np.sign(x)
    return standard_normal(offsets), -offsets


def draws_of(log_density, initial, seed, **options):
    return mcmc.metropolis(log_density, initial, vectorized=True, rng=seed, **options).draws


@each_seed
@pytest.mark.parametrize("spread", [0, 1])
def test_nested_scales(spread, seed):
    initial = spread * np.random.default_rng(seed).normal(size=(4, 10))
    assert_mean(draws_of(nested, initial, seed, draws=2000) ** 2, 0.505)


@each_seed
@pytest.mark.parametrize("widths", [[0.002, 0.002], [0.02, 1e-3, 1e-5]])
def test_a_peak_on_a_plateau(widths, seed):
    def log_density(x):
        height = -np.log(np.sqrt(2 * np.pi) * np.array(widths)).sum()
        return np.logaddexp(0, height + standard_normal((x - 0.3) / widths))

    assert_mean(
        draws_of(log_density, [0.3] * len(widths), seed, bounds=[(0, 1)] * len(widths)), 0.4
    )


@each_seed
def test_a_weak_spectral_line(seed):
    channels, places = np.arange(60), np.arange(0.01, 59, 0.02)
    counts = np.random.default_rng(1).normal(size=60) * (abs(channels - 40) > 3)
    counts += 2.5 * np.exp(-((channels - 40) ** 2) / 2)

    def log_density(x):
        return standard_normal(counts - x[:, :1] * np.exp(-((channels - x[:, 1:]) ** 2) / 2))

    shapes = np.exp(-((channels - places[:, None]) ** 2) / 2)
    norms = np.linalg.norm(shapes, axis=1)
    scores = shapes @ counts / norms
    masses = np.exp(scores**2 / 2) * special.ndtr(scores) / norms
    share = masses[abs(places - 40) < 3].sum() / masses.sum()
    assert 0.3 < share < 0.9
    draws = draws_of(log_density, [2.5, 40], seed, bounds=[(0, 10), (0, 59)])
    assert_mean(abs(draws[..., 1:] - 40) < 3, share)


@pytest.mark.parametrize("angle", [0, 0.6])
def test_crossed_normals_are_weighed_or_seldom_warn(angle):
    axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])

    def log_density(x):
        along = x @ axes.T
        return np.logaddexp(standard_normal(along * [1, 100]), standard_normal(along * [100, 1]))

    options = {"vectorized": True, "draws": 2000}
    with unchecked():
        runs = [mcmc.metropolis(log_density, axes[0], rng=seed, **options) for seed in range(4)]
    converged = [run for run in runs if run.converged]
    assert len(converged) >= 3
    for run in converged:
        assert_mean(run.draws**2, 0.50005)


@each_seed
def test_ridges_that_cross_away_from_their_centres(seed):
    axes = np.array([[1, 1, 1, 1], [1, -1, 1, 1]]) / 2
    centres = 0.6 * axes

    def log_density(x):
        offsets = x[:, None] - centres
        along = (offsets * axes).sum(axis=-1, keepdims=True)
        logs = standard_normal(along) + standard_normal(100 * (offsets - along * axes))
        return special.logsumexp(logs, axis=1)

    assert_mean(draws_of(log_density, axes[0], seed), centres.mean(axis=0))


@each_seed
def test_a_far_peak_beyond_rugged_ground(seed):
    def log_density(x):
        peaks = np.logaddexp(standard_normal(x), standard_normal(x - 150))
        return np.logaddexp(peaks, -15 + 3 * np.sin(x[:, 0]))

    assert_mean(draws_of(log_density, [0], seed, bounds=[(-200, 200)]) > 75, 0.5)


@pytest.mark.parametrize("starts", STARTS_IN_TWO_MODES)
def test_metropolis_weighs_the_modes_that_its_starts_lead_to(starts):
    initial = np.column_stack([np.zeros(len(starts)), starts])
    assert_mean(draws_of(lambda x: two_modes(x)[0], initial, 0, draws=1000) > 0, 0.5)


def test_a_mode_without_mass_is_left():
    def log_density(x):
        return two_modes(x)[0] - 30 * (x[:, 1] < 0)

    assert_mean(draws_of(log_density, [[0, -20], [0, 20]], 0, draws=2000), [0, 20])


def test_a_mere_tail_gets_no_flow_of_its_own():
    def hierarchy(x):
        misses = ([28, 8, -3, 7, -1, 1, 18, 12] - np.exp(x[:, 8:]) * x[:, :8]) / 15
        prior = standard_normal(x[:, :8]) + x[:, 8] - np.log1p(np.exp(2 * x[:, 8]) / 25)
        return prior + standard_normal(misses)

    runs = [mcmc.metropolis(hierarchy, np.zeros(9), vectorized=True, rng=seed) for seed in range(3)]
    assert np.median([len(run._sampler.kernel["flows"]) for run in runs]) == 1


def test_the_search_does_not_follow_a_tail_to_where_the_formula_fails():
    def log_gammas(x):
        assert x.min() > -150
        return (x - np.exp(x)).sum(axis=1)

    assert_mean(np.exp(draws_of(log_gammas, np.zeros(10), 0)), 1)


def test_a_run_with_several_regions_is_extended_exactly():
    options = {"initial": np.zeros(10), "vectorized": True, "rng": 0}
    whole = mcmc.metropolis(nested, draws=400, **options)
    assert len(whole._sampler.kernel["flows"]) > 1
    assert_array_equal(mcmc.metropolis(nested, draws=301, **options).extend(99).draws, whole.draws)
    assert_array_equal(whole.log_density, nested(whole.draws))


def test_more_modes_than_the_search_can_fit_warn():
    def comb(x):
        return standard_normal(x - 100 * np.round(x / 100).clip(0, 49))

    with pytest.warns(mcmc.ConvergenceWarning, match="still finding new regions"):
        draws_of(comb, 100.0 * np.arange(50)[:, None], 0, draws=100)


@pytest.mark.parametrize("starts", STARTS_IN_TWO_MODES)
def test_nuts_weighs_the_modes_that_its_starts_lead_to(starts):
    initial = np.column_stack([np.zeros(len(starts)), starts])
    assert_mean(mcmc.nuts(two_modes, initial, vectorized=True, rng=0).draws > 0, 0.5)


@each_seed
@pytest.mark.parametrize("spread", [0, 1])
def test_nuts_jumps_between_nested_scales(spread, seed):
    initial = spread * np.random.default_rng(seed).normal(size=(4, 10))
    with unchecked():
        options = {"vectorized": True, "draws": 300, "max_depth": 4, "rng": seed}
        draws = mcmc.nuts(nested_with_gradient, initial, **options).draws
    is_wide = draws.std(axis=2) > 0.3
    assert np.diff(is_wide).sum(axis=1).min() > 20
    assert_mean(is_wide[..., None], 0.5)


def test_nuts_judges_the_log_density_too():
    # Past 20 parameters there are no jumps, and the radius of a t is far slower than its direction.
    def student(x):
        squares = (x * x).sum(axis=1)
        return -53 * np.log1p(squares / 6), -106 * x / (6 + squares[:, None])

    with pytest.warns(mcmc.ConvergenceWarning, match="converged: the log-density has R-hat"):
        mcmc.nuts(student, np.ones(100), vectorized=True, chains=4, draws=300, rng=0)


def test_a_flat_log_density_is_no_fault():
    options = {"bounds": [(0, 1)], "vectorized": True, "draws": 200, "rng": 0}
    assert mcmc.nuts(lambda x: (np.zeros(len(x)), 0 * x), [0.5], **options).converged


def test_a_run_with_jumps_is_extended_exactly():
    options = {"initial": [[0, -20], [0, 20]], "vectorized": True, "rng": 0}
    with unchecked():
        whole = mcmc.nuts(two_modes, draws=50, **options)
        assert_array_equal(mcmc.nuts(two_modes, draws=31, **options).extend(19).draws, whole.draws)
    assert_array_equal(whole.log_density, two_modes(whole.draws)[0])


def test_nuts_does_not_jump_among_only_some_of_the_modes():
    def comb(x):
        return with_gradient(x - 100 * np.round(x / 100).clip(0, 49))

    options = {"vectorized": True, "names": ["a"], "draws": 100, "rng": 0}
    with pytest.warns(mcmc.ConvergenceWarning, match="a has R-hat.*The chains disagree") as caught:
        result = mcmc.nuts(comb, 100.0 * np.arange(50)[:, None], **options)
    assert not result.converged
    assert caught[0].filename == __file__
    assert np.ptp(result.draws, axis=1).max() < 50


@pytest.mark.parametrize("blocks", [{}, {tuple(range(10)): None}])
def test_gibbs_leaves_each_chain_in_its_own_region(blocks):
    initial = np.random.default_rng(0).normal(size=(4, 10)) * [[1], [1], [0.1], [0.1]]
    options = {"log_density": nested, "vectorized": True, "warmup": 100, "draws": 200, "rng": 0}
    with pytest.warns(mcmc.ConvergenceWarning, match="The chains disagree"):
        spreads = mcmc.gibbs(blocks, initial, **options).draws.std(axis=(1, 2))
    assert spreads[:2].min() > 0.5 > 0.2 > spreads[2:].max()
