import os

import numpy as np
import pytest

from statrs_py import distributed, montecarlo
from statrs_py.distributions import Normal, Uniform


def test_the_draws_are_independent_reproducible_and_made_elsewhere():
    here = os.getpid()

    def outputs(x):
        return np.column_stack([1e9 + x, x > 1, np.full(len(x), os.getpid() == here)])

    first, again = (distributed.expectation(outputs, Normal(0, 1), 100_003, rng=0) for _ in "12")
    np.testing.assert_array_equal(first.mean, again.mean)
    assert np.all(first.size == 100_003)
    assert np.all(np.abs(first.mean - [1e9, 0.158655, 0]) <= 3.5 * first.stderr)
    np.testing.assert_allclose(first.stderr * 100_003**0.5, [1, 0.36535, 0], rtol=0.02)


def test_antithetic_pairs_and_a_control_run_to_a_tolerance():
    options = {"tol": 4e-5, "antithetic": True, "controls": (np.square, 1 / 3), "rng": 0}
    ours = distributed.expectation(np.exp, Uniform(0, 1), **options)
    local = montecarlo.expectation(np.exp, Uniform(0, 1), **options)
    low, high = ours.interval()
    assert high - low <= 4e-5
    assert abs(ours.mean - (np.e - 1)) < 4 * ours.stderr
    assert ours.stderr * ours.size**0.5 == pytest.approx(local.stderr * local.size**0.5, rel=0.1)


def test_sobol_points_are_those_of_one_machine():
    options = {"tol": 5e-6, "sobol": True, "rng": 0}
    ours = distributed.expectation(np.sqrt, Uniform(0, 1), **options)
    local = montecarlo.expectation(np.sqrt, Uniform(0, 1), **options)
    assert ours.size == local.size > 1 << 13
    assert (ours.mean, ours.stderr) == pytest.approx((local.mean, local.stderr), rel=1e-9)


def test_fewer_draws_than_tasks():
    estimate = distributed.expectation(lambda x: 2.0, Normal(0, 1), 3, vectorized=False)
    assert (estimate.mean, estimate.size) == (2, 3)


def test_an_infinite_variance_is_noticed_across_tasks():
    with pytest.warns(montecarlo.MonteCarloWarning, match="may be infinite"):
        distributed.expectation(lambda x: 1 / x, Uniform(0, 1), 20_000, rng=0)
