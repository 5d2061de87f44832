"""Densities, tails, quantiles and moments beside the exact ones, far into the tails."""

from fractions import Fraction
from math import comb, inf

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from statrs_py import distributions as d
from tests.distributions.cases import CONTINUOUS, DISCRETE, each, make
from tests.reference import distributions as reference

LEVELS = np.array([1e-290, 1e-100, 1e-20, 1e-7, 0.01, 0.45, 0.8, 1 - 1e-9])


def scales(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


def check_continuous(name, parameters, levels):
    law = make(name, parameters)
    low, high = law.support()
    for side, points in (1, law.ppf(levels)), (2, law.isf(levels)):
        assert np.all((low <= points) & (points <= high))
        for q, x in zip(levels, points, strict=True):
            if not (low < x < high and 1e-300 < abs(x) < 1e300):
                continue
            exact = reference.exact(name, parameters, x)
            # What the last few bits of x are worth.
            slack = np.exp(exact[0] + np.log(abs(x) * 4e-14))
            assert_allclose(law.logpdf(x), exact[0], rtol=1e-11, atol=1e-11)
            assert_allclose([law.cdf(x), law.sf(x)], exact[1:], rtol=5e-11, atol=1e-305)
            assert_allclose(exact[side], q, rtol=1e-10, atol=slack)
            assert_allclose(exact[3 - side], 1 - q, rtol=1e-10, atol=slack)


def check_discrete(name, parameters, levels):
    law = make(name, parameters)
    lower, upper = law.ppf(levels), law.isf(levels)
    before = np.minimum(np.array([lower, upper]) - 1, np.nextafter([lower, upper], -inf))
    assert np.all((law.cdf(before[0]) < levels) & (levels <= law.cdf(lower)))
    assert np.all((law.sf(before[1]) > levels) & (levels >= law.sf(upper)))
    for k in {*lower, *upper}:
        exact = reference.exact(name, parameters, k)
        assert_allclose(law.logpmf(k), exact[0], rtol=1e-12, atol=1e-13)
        assert_allclose([law.cdf(k), law.sf(k)], exact[1:], rtol=5e-11, atol=1e-305)


@each(CONTINUOUS)
def test_continuous_laws_keep_their_digits(name, parameters):
    check_continuous(name, parameters, LEVELS)


@each(DISCRETE)
def test_discrete_laws_keep_their_digits(name, parameters):
    check_discrete(name, parameters, LEVELS)


@given(st.sampled_from(["Gamma", "Beta"]), scales(-3, 6), scales(-3, 6), scales(-200, -0.1))
def test_any_gamma_or_beta(name, first, second, q):
    check_continuous(name, (first, second), np.array([q]))


@given(scales(-2, 9), scales(-250, -0.1))
def test_any_student_t(df, q):
    check_continuous("StudentT", (df,), np.array([q]))


@given(st.floats(-50, 50), scales(-2, 2), st.floats(-50, 50), scales(-9, 3), scales(-30, -0.1))
def test_any_truncated_normal(mean, sd, low, width, q):
    parameters = mean, sd, low, low + width
    check_continuous("TruncatedNormal", parameters, np.array([q]))
    law = d.TruncatedNormal(*parameters)
    exact = reference.truncated_normal_moments(*parameters)
    assert_allclose(law.mean(), exact[0], rtol=1e-13, atol=1e-13 * law.std())
    assert_allclose(law.var(), exact[1], rtol=1e-12)


@given(scales(-2, 6), scales(-2, 6), scales(-200, -0.1))
def test_any_f(dfnum, dfden, q):
    check_continuous("F", (dfnum, dfden), np.array([q]))


@given(st.floats(-3, 3), scales(-3, 5), scales(-40, -0.1))
def test_any_von_mises(mu, kappa, q):
    check_continuous("VonMises", (mu, kappa), np.array([q]))


@given(scales(0, 9), scales(0, 4), st.floats(0, 1), st.booleans(), scales(-200, -0.1))
def test_any_hypergeometric(many, few, share, mirrored, q):
    kinds = (int(many), int(few)) if mirrored else (int(few), int(many))
    check_discrete("Hypergeometric", (*kinds, int(share * sum(kinds))), np.array([q]))


@given(scales(0, 7), scales(-8, -0.001), st.booleans(), scales(-200, -0.1))
def test_any_binomial(n, p, mirrored, q):
    check_discrete("Binomial", (int(n), 1 - p if mirrored else p), np.array([q]))


@given(scales(-3, 4), scales(-6, -0.001), scales(-200, -0.1))
def test_any_negative_binomial(n, p, q):
    check_discrete("NegativeBinomial", (n, p), np.array([q]))


@given(
    st.one_of(
        st.tuples(st.just("Poisson"), st.tuples(scales(-2, 3))),
        st.tuples(st.just("Binomial"), st.tuples(st.integers(0, 900), st.floats(1e-3, 0.999))),
        st.tuples(st.just("NegativeBinomial"), st.tuples(scales(-1, 1.3), st.floats(0.05, 0.99))),
    ),
    st.integers(0, 2**32),
)
def test_count_quantiles_are_those_of_the_summed_masses(law, seed):
    name, parameters = law
    u = np.random.default_rng(seed).random(3000)
    expected = reference.inversion(reference.count_masses(name, parameters, 2000), u)
    assert_array_equal(make(name, parameters).ppf(u), expected)
    assert_array_equal(make(name, parameters).isf(1 - u), expected)
    # With array parameters there is no table.
    assert_array_equal(make(name, [np.full(u.size, x) for x in parameters]).ppf(u), expected)


@each(DISCRETE)
@pytest.mark.parametrize("copies", [1, 40])
def test_quantiles_invert_the_tails_at_their_steps(name, parameters, copies):
    law = make(name, parameters)
    k = np.tile(law.ppf(np.linspace(0.001, 0.99, 20)), copies)
    k = k[k < law.support()[1]]
    assert_array_equal(law.ppf(law.cdf(k)), k)
    assert_array_equal(law.ppf(np.nextafter(law.cdf(k), 1)), k + 1)
    assert_array_equal(law.isf(law.sf(k)), k)


@pytest.mark.parametrize(
    ("name", "count"),
    [("Gamma", 1), ("Beta", 2), ("StudentT", 1), ("InverseGamma", 1), ("F", 2), ("Pareto", 2)],
)
@pytest.mark.parametrize("decades", [2, 8, 300])
def test_quantiles_invert_the_tails_at_any_shapes(name, count, decades):
    rng = np.random.default_rng(0)
    decades = min(decades, 100) if name == "F" else decades
    shapes = 10 ** rng.uniform(-decades, decades, (count, 3000))
    law, q = make(name, shapes), 10 ** -(10 ** rng.uniform(-0.6, 2.4, 3000))
    for quantile, tail, sign in (law.ppf, law.cdf, 1), (law.isf, law.sf, -1):
        x = quantile(q)
        near = x.clip(-1e308, 1e308)
        slack = 1e-12 * abs(near) + 1e-307
        assert np.all(sign * (tail(np.minimum(x, near - slack)) - q) < 1e-11 * q)
        assert np.all(sign * (tail(np.maximum(x, near + slack)) - q) > -1e-11 * q)


@each(CONTINUOUS | DISCRETE)
def test_a_value_does_not_depend_on_the_others(name, parameters):
    law, q = make(name, parameters), np.random.default_rng(0).random(300) ** 3
    many, x = make(name, [np.full(q.size, value) for value in parameters]), law.ppf(q)
    for method in "ppf", "isf", "cdf", "sf", "logsf", "pmf" if name in DISCRETE else "pdf":
        points = q if method in ("ppf", "isf") else x
        together = getattr(law, method)(points)
        assert_array_equal(getattr(many, method)(points), together)
        assert_array_equal([getattr(law, method)(point) for point in points[:30]], together[:30])


def test_exact_ties_are_kept():
    for n in range(1, 200, 2):
        assert d.Binomial(n, 0.5).ppf(0.5) == d.Binomial(n, 0.5).isf(0.5) == n // 2
    quarter = [Fraction(comb(12, k) * 3 ** (12 - k), 4**12) for k in range(13)]
    assert_array_equal(d.Binomial(12, 0.25).ppf(np.cumsum(quarter)), np.arange(13))
    assert_array_equal(d.Geometric(0.5).ppf(1 - 0.5 ** np.arange(1, 40)), np.arange(1, 40))


def test_ties_without_replacement_are_kept():
    ways = np.cumsum([comb(9, k) * comb(14, 8 - k) for k in range(9)])
    assert_array_equal(d.Hypergeometric(9, 14, 8).cdf(np.arange(9)), ways / ways[-1])
    assert_array_equal(d.Hypergeometric([500, 301], [500, 701], [301, 501]).cdf(150), 0.5)


def test_a_von_mises_density_repeats_every_turn():
    x = np.array([-1e4, -7, 0, 3.2, 20])
    assert_allclose(d.VonMises(3, 2).logpdf(x), stats.vonmises(2, 3).logpdf(x), rtol=1e-14)


def test_far_quantiles_of_counts():
    assert d.Binomial(10000, 4e-5).isf(1e-20) == 16
    assert d.Poisson(3).isf(1e-20) == 30
    assert_array_equal(d.Poisson(3).isf(np.full(1000, 1e-20)), 30)
    assert_allclose(d.Poisson(1e16).isf(1e-20) - 1e16, 1e8 * stats.norm.isf(1e-20), rtol=1e-7)
    assert_allclose(d.Binomial(2**62, 0.5).ppf(0.025) - 2**61, -1.959964 * 2**30, rtol=1e-6)


@pytest.mark.parametrize(
    ("law", "low", "high"),
    [
        (d.Binomial(5, 0.5), 0, 5),
        (d.Binomial(5, 0), 0, 0),
        (d.Binomial(5, 1), 5, 5),
        (d.Binomial(0, 0.5), 0, 0),
        (d.Binomial(0, 1), 0, 0),
        (d.Bernoulli(0), 0, 0),
        (d.Bernoulli(1), 1, 1),
        (d.Poisson(0), 0, 0),
        (d.Poisson(2), 0, inf),
        (d.Geometric(1), 1, 1),
        (d.Geometric(0.1), 1, inf),
        (d.NegativeBinomial(3, 1), 0, 0),
        (d.Categorical([0, 0.5, 0, 0.5, 0]), 1, 3),
        (d.Uniform(2, 3), 2, 3),
        (d.TruncatedNormal(0, 1, -inf, 7), -inf, 7),
        (d.Gamma(2), 0, inf),
        (d.StudentT(3), -inf, inf),
        (d.Pareto(2, 3), 3, inf),
        (d.GeneralizedExtremeValue(0.5, 1, 2), -inf, 5),
        (d.GeneralizedExtremeValue(-0.5, 1, 2), -3, inf),
        (d.VonMises(1, 2), 1 - np.pi, 1 + np.pi),
        (d.Hypergeometric(5, 3, 7), 4, 5),
        (d.Hypergeometric(5, 0, 2), 2, 2),
        (d.Hypergeometric(5, 3, 8), 5, 5),
        (d.Hypergeometric(0, 0, 0), 0, 0),
    ],
    ids=repr,
)
@pytest.mark.parametrize("copies", [1, 100])
def test_a_quantile_lies_in_the_support(law, low, high, copies):
    assert law.support() == (low, high)
    q = np.tile([0, 1, np.nan, 1e-300, 0.5, 1 - 1e-16], copies)
    for x, ends in (law.ppf(q), [low, high]), (law.isf(q), [high, low]):
        assert_array_equal(x[:3], [*ends, np.nan])
        assert np.all((low <= x[3:6]) & (x[3:6] <= high))
    if low == high:
        assert law.pmf(low) == 1
        assert_array_equal(law.sample(5000, rng=0), low)


@each(CONTINUOUS | DISCRETE)
def test_points_outside_the_support(name, parameters):
    law = make(name, parameters)
    low, high = law.support()
    x = np.array([-inf, low - 1 - abs(low), inf, high + 1 + abs(high), np.nan])
    assert_array_equal(law.cdf(x), [0, 0, 1, 1, np.nan])
    assert_array_equal(law.sf(x), [1, 1, 0, 0, np.nan])
    assert_array_equal(law.logcdf(x), [-inf, -inf, 0, 0, np.nan])
    assert_array_equal(law.logsf(x), [0, 0, -inf, -inf, np.nan])
    density, log_density = (law.pmf, law.logpmf) if name in DISCRETE else (law.pdf, law.logpdf)
    if name != "VonMises":
        assert_array_equal(density(x), [0, 0, 0, 0, np.nan])
        assert_array_equal(log_density(x), [-inf, -inf, -inf, -inf, np.nan])
    edges = [low, high, 0, 5e-324, -1.7e308, 1.7e308]
    assert not np.isnan([law.cdf(edges), law.sf(edges), log_density(edges)]).any()
    assert np.all(np.array([law.logcdf(edges), law.logsf(edges)]) <= 0)


def test_between_the_counts():
    law, x = d.Poisson(3), np.tile([-0.5, 2, 2.5], 50)
    assert_array_equal(law.pmf(x)[:3], [0, law.pmf(2), 0])
    assert_array_equal(law.cdf(x)[:3], [0, law.cdf(2), law.cdf(2)])


@pytest.mark.parametrize(
    ("name", "parameters", "x"),
    [
        ("Beta", (0.5, 0.5), 5e-324),
        ("Beta", (0.1, 0.1), 1e-323),
        ("Beta", (0.076, 0.089), 1.5e-323),
        ("Beta", (1e-30, 1e-30), 1e-300),
        ("Beta", (2.3, 1e6 + 0.5), 1e-320),
        ("ChiSquared", (1,), 5e-324),
        ("ChiSquared", (0.01,), 1.5e-323),
        ("Gamma", (0.001, 1e19), 1e-306),
        ("Gamma", (0.01, 1e30), 4.5e-301),
        ("Gamma", (30, 1e300), 1e-300),
        ("Weibull", (0.01, 1e30), 1e-300),
        ("Weibull", (0.001, 1e-10), 1e300),
        ("Cauchy", (0, 1e-10), 1e300),
    ],
)
def test_points_that_are_out_of_range_once_scaled(name, parameters, x):
    law, exact = make(name, parameters), reference.exact(name, parameters, x)
    assert_allclose([law.logpdf(x), law.cdf(x), law.sf(x)], exact, rtol=1e-11, atol=1e-305)
    # Only where the cdf is steep enough to determine x.
    if min(exact[1:]) > 1e-100 and exact[0] + np.log(x) > -20:
        assert_allclose(law.ppf(exact[1]), x, rtol=1e-9, atol=5e-324)


def test_a_gamma_density_falls_to_the_end_of_the_floats():
    assert_allclose(d.Gamma(2, [1, 0.1]).logpdf(1e308), [-1e308, -inf])
    assert_array_equal(d.Gamma([0.5, 2, 1e300], 0.1).sf(1e308), 0)


def test_quantiles_agree_with_the_tails_where_floats_skip_counts():
    law, q = d.Binomial(10**17, 1 - 1e-12), np.linspace(0.05, 0.95, 19)
    lower, upper = law.ppf(q), law.isf(q)
    assert np.all((law.cdf(np.nextafter(lower, 0)) < q) & (q <= law.cdf(lower)))
    assert np.all((law.sf(np.nextafter(upper, 0)) > q) & (q >= law.sf(upper)))


def test_densities_at_the_ends():
    assert_allclose(d.Gamma([0.5, 1, 2, 500], 2).pdf(0), [inf, 0.5, 0, 0])
    assert_allclose(d.Beta([0.5, 1, 2, 1], [1, 3, 2, 500]).pdf(0), [inf, 3, 0, 500])
    assert_allclose(d.Weibull([0.5, 1, 2]).pdf(0), [inf, 1, 0])


@pytest.mark.parametrize(
    ("law", "peer"),
    [
        (d.Uniform(2, 5), stats.uniform(2, 3)),
        (d.Normal(2, 5), stats.norm(2, 5)),
        (d.TruncatedNormal(1, 2, 0, 7), stats.truncnorm(-0.5, 3, 1, 2)),
        (d.LogNormal(1, 0.5), stats.lognorm(0.5, scale=np.e)),
        (d.Exponential(3), stats.expon(scale=3)),
        (d.Gamma(2, 3), stats.gamma(2, scale=3)),
        (d.Beta(2, 3), stats.beta(2, 3)),
        (d.ChiSquared(3), stats.chi2(3)),
        (d.StudentT([1.5, 5]), stats.t([1.5, 5])),
        (d.StudentT(5, 2, 3), stats.t(5, 2, 3)),
        (d.InverseGamma([0.5, 1.5, 30], 2), stats.invgamma([0.5, 1.5, 30], scale=2)),
        (d.F(3, [1, 3, 40]), stats.f(3, [1, 3, 40])),
        (d.Pareto([0.5, 1.5, 4], 2), stats.pareto([0.5, 1.5, 4], scale=2)),
        (
            d.GeneralizedExtremeValue([-0.3, 0, 0.04, 2], 1, 2),
            stats.genextreme(np.array([-0.3, 0, 0.04, 2]), 1, 2),
        ),
        (d.VonMises(2, 3), stats.vonmises(3, 2)),
        (d.Hypergeometric(7, 13, 12), stats.hypergeom(20, 7, 12)),
        (d.Cauchy(1, 2), stats.cauchy(1, 2)),
        (d.Laplace(1, 2), stats.laplace(1, 2)),
        (d.Weibull([0.5, 30], 2), stats.weibull_min([0.5, 30], scale=2)),
        (d.Bernoulli(0.3), stats.bernoulli(0.3)),
        (d.Binomial(7, 0.3), stats.binom(7, 0.3)),
        (d.Poisson(2.5), stats.poisson(2.5)),
        (d.Geometric(0.3), stats.geom(0.3)),
        (d.NegativeBinomial(2.5, 0.3), stats.nbinom(2.5, 0.3)),
        (d.Categorical([0.2, 0, 0.8]), stats.rv_discrete(values=([0, 2], [0.2, 0.8]))),
    ],
    ids=lambda law: type(law).__name__,
)
def test_conventions_and_moments_are_those_of_scipy(law, peer):
    assert_allclose([law.mean(), law.var(), law.std()], [peer.mean(), peer.var(), peer.std()])
    assert_allclose([law.median(), law.entropy()], [peer.median(), peer.entropy()])
    assert_allclose(law.interval(0.9), peer.interval(0.9))
    x = law.ppf(0.7)
    assert_allclose([law.logcdf(x), law.logsf(x)], [peer.logcdf(x), peer.logsf(x)])
    assert_allclose([x, law.cdf(x), law.sf(x)], [peer.ppf(0.7), peer.cdf(x), peer.sf(x)])
    density = "pmf" if isinstance(law, d.Discrete) else "pdf"
    assert_allclose(getattr(law, density)(x), getattr(peer, density)(x))


def test_moments_that_would_cancel():
    assert_allclose(d.TruncatedNormal(0, 1, 1000, inf).var(), 1e-6 - 6e-12 + 5e-17, rtol=1e-13)
    assert_allclose(d.TruncatedNormal(0, 1, -inf, -1e8).var(), 1e-16, rtol=1e-12)
    assert_allclose(d.Weibull(1e9).var(), np.pi**2 / 6 * 1e-18, rtol=1e-8)
    assert_allclose(d.LogNormal(0, 1e-9).var(), 1e-18)
    assert np.isnan([d.StudentT(1).mean(), d.StudentT(1).var()]).all()
