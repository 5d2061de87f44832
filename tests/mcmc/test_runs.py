"""Kinds of density, continuing a run, and bad input."""

import copy
import pickle
import subprocess
import sys
import types
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import statrs_py
from statrs_py import mcmc
from tests import models
from tests.mcmc.helpers import assert_standard_normal, standard_normal, unchecked, with_gradient
from tests.saving.write_examples import EXAMPLES
from tests.workloads.mcmc import compiled


def jitter(x, rng):
    return x + rng.normal(size=2)


def redraw(x, rng):
    return rng.normal()


def gibbs(log_density, initial, **options):
    return mcmc.gibbs([redraw, None], initial, log_density=log_density, **options)


SAMPLERS = {
    "metropolis": (mcmc.metropolis, standard_normal),
    "walk": (partial(mcmc.metropolis, proposal=1.5), standard_normal),
    "proposal": (partial(mcmc.metropolis, proposal=jitter), standard_normal),
    "gibbs": (gibbs, standard_normal),
    "nuts": (mcmc.nuts, with_gradient),
}
each_sampler = pytest.mark.parametrize(("sampler", "density"), SAMPLERS.values(), ids=SAMPLERS)


@pytest.fixture(autouse=True)
def _short_runs():
    with unchecked():
        yield


@each_sampler
def test_every_kind_of_density_gives_the_same_chains(sampler, density):
    def batched(x):
        assert x.shape == (3, 2)
        return density(x)

    run = partial(sampler, initial=[1, 2], chains=3, draws=100, warmup=150, rng=0)
    expected = run(density)
    assert expected.warmup == 150
    assert_array_equal(run(batched, vectorized=True).draws, expected.draws)
    assert_array_equal(
        run(compiled(sampler is mcmc.nuts), args=(np.ones(2),)).draws, expected.draws
    )
    assert not np.array_equal(run(density, rng=1).draws, expected.draws)


@each_sampler
def test_extend_and_thin_follow_the_same_path(sampler, density):
    run = partial(sampler, density, [1, 2], warmup=100, rng=0)
    whole, part = run(draws=90), run(draws=31)
    for twin in (pickle.loads(pickle.dumps(part)), copy.deepcopy(part), part):
        assert twin.extend(9).extend(0).extend(50) is twin
        assert_array_equal(twin.draws, whole.draws)
        assert_array_equal(twin.log_density, whole.log_density)
        assert_allclose(twin.acceptance_rate, whole.acceptance_rate)
    assert_array_equal(run(draws=30, thin=3).draws, whole.draws[:, 2::3])


def failing_later(density, error):
    """The density, and a list whose length is the calls left before it raises, once."""
    fuse = []

    def wrapped(x):
        if fuse and fuse.pop():
            raise error
        return density(x)

    return wrapped, fuse


@pytest.mark.parametrize("name", ["metropolis", "walk", "nuts"])
def test_ctrl_c_keeps_the_draws_and_the_run_goes_on(name):
    sampler, density = SAMPLERS[name]
    run = partial(sampler, initial=[1, 2], warmup=50, vectorized=True, chains=4, rng=0)
    interrupted, fuse = failing_later(density, KeyboardInterrupt)
    fuse += [True] + [False] * 2000
    with pytest.warns(mcmc.ConvergenceWarning, match="interrupted"):
        result = run(interrupted, draws=10**6)
    made = result.draws.shape[1]
    assert result.interrupted
    assert 0 < made < 2000
    assert_array_equal(result.extend(20).draws, run(density, draws=made + 20).draws)
    assert not result.interrupted
    fuse += [True] + [False] * 10
    with pytest.raises(KeyboardInterrupt):
        run(interrupted)


def test_ctrl_c_rewinds_the_generators_of_conditionals():
    calls = iter(range(10**6))

    def interrupted(x, rng):
        if next(calls) == 1001:
            raise KeyboardInterrupt
        return redraw(x, rng)

    with pytest.warns(mcmc.ConvergenceWarning, match="interrupted"):
        result = mcmc.gibbs([interrupted], [0], warmup=0, draws=10**4, rng=0)
    whole = mcmc.gibbs([redraw], [0], warmup=0, draws=result.draws.shape[1] + 20, rng=0)
    assert_array_equal(result.extend(20).draws, whole.draws)


def test_a_nan_far_beyond_the_mass_is_a_rejection():
    met = []

    def naive(x):
        met.append(abs(x).max() > 6)
        return np.where(abs(x[:, 0]) > 6, np.nan, -(x[:, 0] ** 2) / 2)

    result = mcmc.metropolis(naive, [0], vectorized=True, rng=0)
    assert any(met[-result.draws.shape[1] :])
    assert result.draws.std() == pytest.approx(1, abs=0.02)
    with pytest.raises(ValueError, match=r"NaN at \[-"):
        mcmc.metropolis(lambda x: 2 * np.log(x[0]) - x[0], [1], rng=0)


@each_sampler
def test_an_error_leaves_the_result_as_it_was(sampler, density):
    run = partial(sampler, initial=[1, 2], warmup=50, rng=0)
    failing, fuse = failing_later(density, ZeroDivisionError)
    result = run(failing, draws=10)
    fuse += [True] + [False] * 100
    with pytest.raises(ZeroDivisionError):
        result.extend(100)
    assert_array_equal(result.extend(5).draws, run(density, draws=15).draws)


def test_the_draws_of_a_lambda_can_be_pickled():
    result = mcmc.metropolis(lambda x: -abs(x), [0], draws=10)
    loaded = pickle.loads(pickle.dumps(result))
    assert_array_equal(loaded.draws, result.draws)
    with pytest.raises(ValueError, match="attach"):
        loaded.extend(1)


@each_sampler
@pytest.mark.parametrize("change", [lambda value: value - 50, lambda value: 1.1 * value])
def test_another_density_is_refused(sampler, density, change):
    def other(x):
        return (change(density(x)[0]), -x) if sampler is mcmc.nuts else change(density(x))

    result = sampler(density, [1, 2], warmup=50, draws=20, rng=0)
    moves = [function for _, _, function in result._sampler.blocks if function]
    with pytest.raises(ValueError, match=r"gives .* at draws\[\d, 0\], but gave"):
        result.attach(other, *moves)
    assert result.extend(1).attach(density, *moves).extend(1).draws.shape[1] == 22


def test_data_that_changed_since_the_run_is_refused():
    centre = np.zeros(2)
    result = mcmc.metropolis(lambda x: standard_normal(x - centre), [0, 0], draws=20, rng=0)
    centre += 1
    with pytest.raises(ValueError, match="same function, data and args"):
        result.extend(1)


def test_a_density_that_is_a_random_estimate_can_be_extended():
    noise = np.random.default_rng(0)
    result = mcmc.metropolis(
        lambda x: standard_normal(x) + 0.1 * noise.normal(), [0], proposal=1.0, draws=20, rng=0
    )
    assert result.extend(5).draws.shape[1] == 25


@each_sampler
def test_a_compiled_density_that_raises(sampler, density):
    with pytest.raises(ArithmeticError, match="out of range"):
        sampler(compiled(sampler is mcmc.nuts), [0, 0], args=(np.full(2, 1e-3),), rng=0)


@each_sampler
@pytest.mark.parametrize(
    ("value", "initial", "message"),
    [
        (-np.inf, [[0, 0], [2.5, 1]], r"-inf at initial = \[2.5, 1.0\]"),
        (np.nan, [2.5, 1], r"NaN at \[2.5, 1.0\]"),
        (np.nan, [0, 0], r"NaN at \[\d\.\d+, "),
        (np.inf, [0, 0], r"is inf at \[\d\.\d+, "),
    ],
)
def test_a_bad_density_shows_the_point(sampler, density, value, initial, message):
    def broken(x):
        bad = (value, -x) if sampler is mcmc.nuts else value
        return bad if x[0] > 2 else density(x)

    with pytest.raises(ValueError, match=message):
        sampler(broken, initial, rng=0)


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (standard_normal, {}, TypeError, r"\(value, gradient\)"),
        (lambda x: (0.0, [0.0]), {}, ValueError, r"gradient of shape \(2,\)"),
        (lambda x: (0.0, x * np.nan), {}, ValueError, "gradient at initial"),
        (lambda x: (-x @ x, -2 * x + np.sqrt(1 - x) * 0), {}, ValueError, "gradient at .* a NaN"),
        (with_gradient, {"target_accept": 1}, ValueError, "target_accept"),
        (with_gradient, {"max_depth": 0}, ValueError, "max_depth"),
    ],
)
def test_bad_arguments_of_nuts(function, options, error, message):
    with pytest.raises(error, match=message):
        mcmc.nuts(function, [0, 0], warmup=20, rng=0, **options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"initial": []}, ValueError, "initial must be one point"),
        ({"initial": [0, np.nan]}, ValueError, "initial must be finite"),
        ({"initial": ["a", "b"]}, TypeError, "initial must be a real number"),
        ({"initial": np.zeros((3, 2)), "chains": 4}, ValueError, "3 points, but chains=4"),
        ({"initial": [0, 2**53 + 1]}, ValueError, "9007199254740993, which float64 cannot hold"),
        ({"initial": np.zeros(10**6 + 1)}, ValueError, "at most 1,000,000"),
        ({"initial": np.zeros(501)}, ValueError, "use nuts"),
        ({"bounds": [(0, 1)]}, ValueError, "each of the 2 parameters"),
        ({"bounds": [(0, 1), (-1, 1)]}, ValueError, "strictly inside"),
        ({"bounds": [(1, 2), None], "proposal": 1}, ValueError, "out of bounds"),
        ({"bounds": [(-1, 1), (1, np.nan)]}, ValueError, r"bounds\[1\] must have low < high"),
        ({"draws": 0}, ValueError, "draws"),
        ({"draws": 2**60}, MemoryError, "draws"),
        ({"warmup": -1}, ValueError, "warmup"),
        ({"thin": 1.5}, TypeError, "thin"),
        ({"names": ["a", "a"]}, ValueError, "names"),
        ({"args": np.ones(2)}, TypeError, "args must be a tuple"),
        ({"proposal": -1.0}, ValueError, "proposal must be a positive"),
        ({"proposal": lambda x, rng: x[0]}, ValueError, "proposal must return one value for each"),
        ({"proposal": lambda x, rng: (x, np.nan)}, ValueError, "proposal from .* has a NaN"),
        ({"log_density": np.sum, "vectorized": True}, ValueError, "vectorized=False"),
        (
            {"log_density": lambda x: -(x[0] ** 2) - x[1] ** 4, "vectorized": True, "chains": 2},
            ValueError,
            "mixes the rows",
        ),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        mcmc.metropolis(**{"log_density": standard_normal, "initial": [0, 0], "rng": 0} | options)


def test_counts_may_be_written_as_floats():
    result = mcmc.metropolis(standard_normal, [0], draws=1e2, warmup=1e1).extend(1e1)
    assert (result.draws.shape, result.warmup) == ((4, 110, 1), 10)


def test_names_that_arviz_would_drop_are_refused():
    result = mcmc.metropolis(standard_normal, [0, 0], names=["win", "draw"], draws=5)
    with pytest.raises(ValueError, match="'draw'"):
        result.to_arviz()


def test_a_slash_in_a_name_does_not_make_a_group_in_arviz_1(monkeypatch):
    xarray = pytest.importorskip("xarray")

    def from_dict(groups):
        variables = {name: (("chain", "draw"), x) for name, x in groups["posterior"].items()}
        return xarray.DataTree.from_dict({"posterior": xarray.Dataset(variables)})

    arviz = types.SimpleNamespace(__version__="1.3.0", from_dict=from_dict)
    monkeypatch.setitem(sys.modules, "arviz", arviz)
    result = mcmc.metropolis(standard_normal, [0, 0], names=["m/s", "b"], draws=5)
    assert_array_equal(result.to_arviz().posterior["m\u2215s"], result.draws[:, :, 0])


@pytest.mark.skipif(np.finfo(np.longdouble).nmant == 52, reason="long doubles are doubles here")
@pytest.mark.parametrize("text", ["1e400", "1e-400", "1.00000000000000001"])
def test_a_start_that_float64_cannot_hold_is_refused(text):
    with pytest.raises(ValueError, match="float64 cannot hold"):
        mcmc.metropolis(standard_normal, [np.longdouble(text)])


def test_storage_of_the_start_does_not_matter():
    starts = np.array([[1, 2], [3, -1], [0, 1]])
    run = partial(mcmc.metropolis, standard_normal, draws=5, warmup=20, rng=0)
    for stored in (
        starts.tolist(),
        np.asfortranarray(starts, ">f4"),
        pd.DataFrame(starts),
        np.longdouble(starts),
    ):
        assert_array_equal(run(stored).draws, run(starts).draws)


@pytest.mark.parametrize("warmup", range(12))
@each_sampler
def test_any_length_of_warmup(sampler, density, warmup):
    result = sampler(density, [[0, 0], [30, 30]][: 1 + warmup % 2], warmup=warmup, draws=2, rng=0)
    assert result.warmup == warmup
    assert np.isfinite(result.draws).all()


def test_scikit_learn_is_not_loaded():
    code = "import sys, statrs_py.mcmc; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_run_saved_in_format_version_1_is_extended():
    loaded = statrs_py.load(EXAMPLES / "version-1" / "mcmc.Result.model.npz")
    more = loaded.attach(models.log_density).extend(2000).draws[:, 800:]
    assert loaded.converged
    assert_standard_normal(more)
