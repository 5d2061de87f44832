import numpy as np
import pytest
from numpy.testing import assert_array_equal

from statrs_py import mcmc
from tests.mcmc.helpers import assert_standard_normal, normal_target

both, whiten = normal_target(np.array([1, 1e-4, 1e4]), 0.6)


def log_density(x):
    return both(x)[0]


def first(x, rng):
    return rng.normal(0.6e4 * x[1], 0.8)


def last_two(x, rng):
    second = rng.normal(0.6 * x[0], 0.8)
    return 1e-4 * second, 1e4 * rng.normal(0.6 * second, 0.8)


def test_conditionals_alone():
    result = mcmc.gibbs({"a": first, ("b", "c"): last_two}, np.ones(3), names=list("abc"), rng=0)
    assert_standard_normal(whiten(result.draws))
    assert_array_equal(result.acceptance_rate, 1)
    assert np.isnan(result.log_density).all()


@pytest.mark.parametrize(
    "conditionals", [[first, None, None], {0: first, (1, 2): None}, [((1, 2), last_two)]]
)
def test_blocks_without_one_take_a_tuned_step(conditionals):
    result = mcmc.gibbs(conditionals, np.ones(3), log_density=log_density, vectorized=True, rng=0)
    assert_standard_normal(whiten(result.draws))
    assert np.allclose(result.log_density, log_density(result.draws))
    assert np.all((result.acceptance_rate > 0.25) & (result.acceptance_rate < 0.55))


@pytest.mark.parametrize(
    ("conditionals", "options", "error", "message"),
    [
        ([first], {}, ValueError, "1 entries for 2 parameters"),
        ([first, None], {}, ValueError, r"x\[1\], log_density is needed"),
        ([first, 3], {}, TypeError, r"conditionals\[1\] must be a function"),
        ({2: first}, {}, ValueError, "at most 1, got 2"),
        ({"mu": first}, {}, ValueError, "'mu', which is not in names"),
        ({(0, 1): first}, {}, ValueError, r"\[0, 1\] must return one value for each"),
        ([first, lambda x, rng: np.nan], {}, ValueError, r"\[1\] gave \[NaN\]"),
        ([first, lambda x, rng: {}[0]], {}, KeyError, "0"),
        ([first, lambda x, rng: 2], {"bounds": [None, (0, 1)]}, ValueError, "out of bounds"),
        (
            [first, lambda x, rng: 2],
            {"log_density": lambda x: 0 if x[1] < 1 else -np.inf},
            ValueError,
            "where the log-density is -inf",
        ),
    ],
)
def test_bad_conditionals(conditionals, options, error, message):
    with pytest.raises(error, match=message):
        mcmc.gibbs(conditionals, [0, 0], **options)
