"""Logarithms of tails and their inverses, where the tails underflow or round to 1."""

from functools import partial
from math import inf

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from statrs_py import distributions as d
from tests.distributions.cases import CONTINUOUS, DISCRETE, each, make
from tests.reference import distributions as reference

LOG_LEVELS = np.array([-1e9, -2e4, -720, -646, -644, -3, -0.009, -1e-40])


def ppf_of_log(law, log_q):
    return law._evaluate("ppf_of_log", "log_q", log_q)


def isf_of_log(law, log_q):
    return law._evaluate("isf_of_log", "log_q", log_q)


def sides(law):
    """The inverse, the logarithm of the tail, and whether that rises or falls."""
    return (partial(ppf_of_log, law), law.logcdf, 1), (partial(isf_of_log, law), law.logsf, -1)


def check_inverses(law, levels):
    for quantile, log_tail, sign in sides(law):
        x = quantile(levels)
        assert np.all((law.support()[0] <= x) & (x <= law.support()[1]))
        if isinstance(law, d.Discrete):
            before = np.minimum(x - 1, np.nextafter(x, -inf))
            assert np.all(sign * (log_tail(before) - levels) < 0)
            assert np.all(sign * (log_tail(x) - levels) >= 0)
            continue
        near = x.clip(-1e308, 1e308)
        centre = getattr(law, "loc", getattr(law, "mu", 0))
        slack = 1e-12 * (abs(near) + abs(centre)) + 1e-307
        below, above = np.minimum(x, near - slack), np.maximum(x, near + slack)
        assert np.all(sign * (log_tail(below) - levels) < -1e-11 * levels)
        assert np.all(sign * (log_tail(above) - levels) > 1e-11 * levels)


@each(CONTINUOUS | DISCRETE)
def test_log_tails_keep_their_digits(name, parameters):
    law = make(name, parameters)
    low, high = law.support()
    for x in {*ppf_of_log(law, LOG_LEVELS), *isf_of_log(law, LOG_LEVELS[:-2])}:
        if low < x < high or (name in DISCRETE and x < high):
            exact = reference.log_tails(name, parameters, x)
            assert_allclose([law.logcdf(x), law.logsf(x)], exact, rtol=1e-10, atol=1e-305)


@each(CONTINUOUS | DISCRETE)
def test_quantiles_invert_the_log_tails(name, parameters):
    law = make(name, parameters)
    check_inverses(law, -np.geomspace(1e-250, 1e250, 61))
    check_inverses(law, -np.geomspace(1e-3, 1e6, 61))
    for quantile, _, sign in sides(law):
        assert_array_equal(quantile([-inf, 0, np.nan]), [*law.support()[::sign], np.nan])
        assert_array_equal(quantile(LOG_LEVELS), [quantile(level) for level in LOG_LEVELS])


@pytest.mark.parametrize(
    ("name", "count"), [("Gamma", 1), ("InverseGamma", 1), ("Beta", 2), ("F", 2), ("StudentT", 1)]
)
@pytest.mark.parametrize("decades", [2, 8, 90])
def test_far_quantiles_at_any_shapes(name, count, decades):
    rng = np.random.default_rng(0)
    shapes = 10 ** rng.uniform(-decades, decades, (count, 2000))
    check_inverses(make(name, shapes), -(10 ** rng.uniform(2.8, 2 + decades, 2000)))


def test_far_quantiles_at_any_concentration_or_truncation():
    rng = np.random.default_rng(0)
    kappa, levels = 10 ** rng.uniform(-2, 9, 2000), -(10 ** rng.uniform(-1, 8, 2000))
    check_inverses(d.VonMises(0, kappa), levels)
    means, widths = 10 ** rng.uniform(-2, 4, (2, 2000))
    check_inverses(d.TruncatedNormal(means * rng.choice([-1, 1], 2000), 1, 0, widths), levels)


@pytest.mark.parametrize(
    "law",
    [
        d.Poisson(900),
        d.Binomial(2000, 0.5),
        d.Hypergeometric(600, 600, 600),
        d.Categorical([0, 1e-310, 0.5, 0, 0.5, 1e-30, 0]),
    ],
    ids=repr,
)
def test_many_count_quantiles_come_from_a_table(law):
    check_inverses(law, -np.geomspace(1e-20, 2000, 6000))


def test_known_log_tails():
    assert_allclose(d.Poisson(900).logcdf(3), -881.38124, rtol=1e-8)
    assert_allclose(d.Normal().logsf([-30, 1e150]), [-4.906713927148187e-198, -5e299], rtol=1e-13)
    assert_allclose(d.Gamma(2).logsf(1.7e308), -1.7e308)
    assert_allclose(d.NegativeBinomial(2, 0.5).logsf(1e305), -np.log(2) * 1e305)
    law = d.Categorical([[1e-30, 1, 0], [0.5, 0.5, 1e-310]])
    assert_allclose(law.logsf([0, 1]), [-1e-30, np.log(1e-310)])
    assert_array_equal([law.logcdf([-1, 2]), law.logsf([-1, 2])], [[-inf, 0], [0, -inf]])


@pytest.mark.parametrize("law", [d.Normal(), d.Poisson(3), d.Categorical([1])], ids=repr)
def test_a_positive_logarithm_is_refused(law):
    with pytest.raises(ValueError, match=r"log_q must be in \[-inf, 0\], got 0.5"):
        isf_of_log(law, np.append(-np.ones(999), 0.5))
