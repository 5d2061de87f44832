"""Entropies beside their definition, and where the textbook formulas cancel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from statrs_py import distributions as d
from tests.distributions.cases import CONTINUOUS, DISCRETE, each, make
from tests.reference import distributions as reference


@each(CONTINUOUS | DISCRETE)
def test_entropy_is_the_mean_surprise(name, parameters):
    law = make(name, parameters)
    low, high = law.ppf(1e-22), law.isf(1e-22)
    if name in DISCRETE and high - low < 1e6:
        logs = law.logpmf(np.arange(low, high + 1))
        assert_allclose(law.entropy(), -np.exp(logs) @ logs, rtol=1e-12)
        return
    # The trapezoid rule on the log-odds of the level, for each half from its own tail.
    q = special.expit(-np.arange(0.125, 30, 0.25))
    log_density = law.logpmf if name in DISCRETE else law.logpdf
    logs = log_density([law.ppf(q), law.isf(q)])
    # The farthest quantiles can round to an end.
    mean = 0.25 * np.sum(q * (1 - q) * np.where(np.isfinite(logs), logs, 0))
    assert_allclose(law.entropy(), -mean, atol=3e-3 if name == "Laplace" else 1e-6)


@pytest.mark.parametrize("name", ["Gamma", "Beta", "VonMises"])
def test_entropy_at_any_shapes(name):
    first, second = 10 ** np.random.default_rng(0).uniform([-3, -3], [6, 20], (40, 2)).T
    if name != "VonMises":
        first, second = second, first
    exact = [reference.entropy(name, pair) for pair in zip(first, second, strict=True)]
    assert_allclose(make(name, (first, second)).entropy(), exact, rtol=1e-12, atol=1e-12)


def test_wide_laws_have_the_entropy_of_their_limits():
    for law in d.Poisson(9e18), d.Binomial(2**63 - 1, 0.9), d.StudentT(1e300), d.F(1e40, 1e50):
        assert_allclose(law.entropy(), d.Normal(0, law.std()).entropy(), rtol=1e-13)
    assert_allclose(d.NegativeBinomial(1, 1e-16).entropy(), d.Geometric(1e-16).entropy(), 1e-13)
    assert_allclose(d.NegativeBinomial(3, 1e-15).entropy(), d.Gamma(3, 1e15).entropy(), 1e-13)


def test_nearly_certain_counts():
    assert_allclose(d.Poisson(1e-50).entropy(), d.Bernoulli(1e-50).entropy(), rtol=1e-13)
    for law in d.Poisson(0), d.Binomial(9, 1), d.Geometric(1), d.Hypergeometric(4, 0, 3):
        assert law.entropy() == 0


def test_an_entropy_does_not_depend_on_the_others():
    means = np.geomspace(1e-3, 1e9, 300).reshape(3, 100)
    together = d.Poisson(means).entropy()
    assert_array_equal(together[:, 60], [d.Poisson(mean).entropy() for mean in means[:, 60]])
    assert d.Poisson(np.ones((0, 2))).entropy().shape == (0, 2)
