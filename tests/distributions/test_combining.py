"""Mixtures and truncated laws."""

import copy
import math
import pickle
import re
from math import inf, nan

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from statrs_py import distributions as d
from statrs_py.distributions import Mixture, Truncated
from statrs_py.montecarlo import expectation
from statrs_py.sampling import RejectionSampler, importance_sample
from tests.reference import combining as reference

GAPPY = d.Categorical(np.arange(90) % 7 * (np.arange(90) % 2) / 135)

# Each law, with the places that cut its support for an integral, or the counts that hold its mass.
LAWS = {
    "two normals": (Mixture([d.Normal(), d.Normal(3, 0.5)], [0.3, 0.7]), [-12, -3, 0, 3, 6, 12]),
    "a valley": (Mixture([d.Normal(), d.Normal(100)]), [-12, 0, 12, 88, 100, 112]),
    "a spike": (
        Mixture([d.Laplace(), d.Normal(2, 1e-6)], [0.99, 0.01]),
        [-60, 0, 2 - 1e-5, 2 - 5e-6, 2, 2 + 5e-6, 2 + 1e-5, 60],
    ),
    "a gap": (Mixture([d.Uniform(0, 1), d.Uniform(2, 5)], [0.7, 0.3]), [0, 1, 2, 5]),
    "poles": (Mixture([d.Beta(0.5, 0.7), d.Beta(2, 0.6)], [0.4, 0.6]), None),
    "a rare heavy tail": (Mixture([d.Normal(), d.StudentT(5)], [1 - 1e-9, 1e-9]), None),
    "a gamma's middle": (Truncated(d.Gamma(2.5), 1, 4), [1, 4]),
    "a gamma's far tail": (Truncated(d.Gamma(2.5), 5000), [5000, 5005, 5060]),
    "a gamma's foot": (Truncated(d.Gamma(300), high=2), [1.5, 1.9, 2]),
    "a sliver": (Truncated(d.Weibull(1.5), 2, 2 + 1e-9), [2, 2 + 1e-9]),
    "a sliver over a kink": (Truncated(d.Laplace(), -1e-5, 3e-5), [-1e-5, 0, 3e-5]),
    "half of a t": (Truncated(d.StudentT(5), 0), [0, 1, 10, inf]),
    "a Cauchy's middle": (Truncated(d.Cauchy(), -1e3, 10), [-1e3, -100, -10, -1, 1, 10]),
    "a log-normal's tail": (Truncated(d.LogNormal(0, 0.1), 100), [100, 101, 115]),
    "a normal's tail": (Truncated(d.Normal(), high=-300), [-300.2, -300.02, -300]),
    "the floor of a valley": (
        Truncated(Mixture([d.Normal(), d.Laplace(1300, 1)]), 45, 55),
        [45, 45.2, 46, 49, 55],
    ),
    "a nest": (
        Truncated(
            Mixture([Truncated(d.Gamma(2), 1), Mixture([d.Uniform(-9, -8), d.Cauchy()])]), 0, 6
        ),
        [0, 1, 6],
    ),
    "inflated zeros": (Mixture([d.Poisson(0), d.Poisson(4)], [0.25, 0.75]), range(45)),
    "distant counts": (Mixture([d.Binomial(9, 0.5), d.Poisson(200)], [0.9, 0.1]), range(380)),
    "categories": (Mixture([GAPPY, d.Geometric(0.5)]), range(90)),
    "no zeros": (Truncated(d.Poisson(0.01), 1), range(1, 15)),
    "all but certain": (Truncated(d.Poisson(1e-9), 1), range(1, 6)),
    "few counts": (Truncated(d.Poisson(900), 0.5, 3.5), range(1, 4)),
    "a count's far tail": (Truncated(d.NegativeBinomial(2.5, 0.5), 3000), range(3000, 3070)),
    "a sliver of counts": (
        Truncated(d.Geometric(1e-9), 10**9, 10**9 + 200),
        range(10**9, 10**9 + 201),
    ),
    "some categories": (Truncated(Mixture([GAPPY, d.Poisson(3)]), 20, 50), range(20, 51)),
}
each_law = pytest.mark.parametrize("law", [law for law, _ in LAWS.values()], ids=LAWS)
LEVELS = np.array([1e-40, 1e-12, 1e-4, 0.1, 0.45, 0.6, 0.97, 1 - 1e-9])


def log_density(law):
    return law.logpmf if isinstance(law, d.Discrete) else law.logpdf


@each_law
def test_densities_and_tails_match_high_precision(law):
    x = np.unique(np.concatenate([law.ppf(LEVELS[:5]), law.isf(LEVELS[:4])]))
    if isinstance(law, d.Continuous):
        x = x[(law.support()[0] < x) & (x < law.support()[1])]
    exact = np.array([reference.logs(law, point) for point in x]).T
    assert_allclose(log_density(law)(x), exact[0], rtol=1e-11, atol=1e-10)
    assert_allclose([law.logcdf(x), law.logsf(x)], exact[1:], rtol=1e-10)
    assert_allclose([law.cdf(x), law.sf(x)], np.exp(exact[1:]), rtol=1e-10)
    density = law.pmf if isinstance(law, d.Discrete) else law.pdf
    assert_allclose(density(x), np.exp(exact[0]), rtol=1e-10)


@each_law
@pytest.mark.parametrize("upper", [False, True])
def test_quantiles_are_the_least_points_that_reach_the_level(law, upper):
    x = (law.isf if upper else law.ppf)(LEVELS)
    if isinstance(law, d.Discrete):
        q = np.random.default_rng(0).random(300)
        q[:8] = LEVELS
        quantile, tail, sign = (law.isf, law.sf, -1) if upper else (law.ppf, law.cdf, 1)
        k = quantile(q)
        assert_array_equal(k[:8], x)
        assert (sign * tail(k) >= sign * q).all()
        assert (sign * tail(k - 1) < sign * q).all()
        return
    for q, point in zip(LEVELS, x, strict=True):
        slack = 1e-12 * abs(point) + 1e-300
        least, most = sorted(reference.tails(law, point + s)[upper] for s in (-slack, slack))
        with mp.workdps(40):
            allowed = mp.mpf(1e-10) * min(q, 1 - q)
            assert least - allowed <= q <= most + allowed


@pytest.mark.parametrize("name", [name for name, (_, places) in LAWS.items() if places])
def test_moments_and_entropy_match_high_precision(name):
    law, places = LAWS[name]
    mean, variance, entropy = reference.summaries(law, places)
    assert law.mean() == pytest.approx(mean, rel=1e-12, abs=1e-10 * math.sqrt(variance))
    assert law.var() == pytest.approx(variance, rel=1e-9, abs=0)
    assert law.entropy() == pytest.approx(entropy, rel=1e-10, abs=1e-11)


@pytest.mark.parametrize(
    "law",
    [
        d.Gamma(1e-3, 7),
        d.Beta(0.5, 0.02),
        d.StudentT(2.01),
        d.StudentT(0.05),
        d.LogNormal(0, 7),
        d.Pareto(1.01),
        d.GeneralizedExtremeValue(-0.45),
        d.GeneralizedExtremeValue(2),
        d.Hypergeometric(500, 300, 200),
        d.Normal(1e6, 1e-2),
        d.Poisson(1e12),
        d.NegativeBinomial(0.1, 1e-9),
    ],
    ids=repr,
)
def test_a_law_cut_in_two_and_mixed_again_is_the_same(law):
    cut = law.ppf(0.6) if not isinstance(law, d.Beta) else 0.4
    pieces = [Truncated(law, high=cut), Truncated(law, cut + isinstance(law, d.Discrete))]
    again = Mixture(pieces, [law.cdf(cut), law.sf(cut)])
    assert_allclose(again.mean(), law.mean(), rtol=1e-9, atol=1e-11)
    assert_allclose(again.var(), law.var(), rtol=1e-8)
    assert_allclose(again.entropy(), law.entropy(), rtol=1e-8)


def test_moments_that_diverge():
    assert Truncated(d.Cauchy(), 0).mean() == Truncated(d.Cauchy(), 0).var() == inf
    assert Truncated(d.Cauchy(), high=5).mean() == -inf
    assert Truncated(d.StudentT(2), 0).var() == inf
    assert Truncated(d.StudentT(2), 0).mean() == pytest.approx(math.sqrt(2), rel=1e-12)
    assert_allclose(Truncated(d.Cauchy(), [-inf, -1], [inf, 1]).var(), [nan, 4 / math.pi - 1])
    assert_array_equal(Mixture([d.Normal(), d.Cauchy()], [[1, 0], [0.5, 0.5]]).var(), [1, nan])


def test_logarithms_hold_where_every_part_underflows():
    hidden = Truncated(Mixture([d.Normal(), d.Normal(100)]), high=55)
    for law, x in [(hidden, 54), (LAWS["a valley"][0], -1e4), (LAWS["distant counts"][0], 10**4)]:
        found = [log_density(law)(x), law.logcdf(x), law.logsf(x)]
        assert_allclose(found, reference.logs(law, x), rtol=1e-12, atol=1e-320)
    assert Truncated(d.Poisson(900), high=3).log_mass == pytest.approx(-881.38124)


def test_a_quantile_in_a_valley_or_a_gap():
    valley, gap = LAWS["a valley"][0], LAWS["a gap"][0]
    assert valley.median() == valley.isf(0.5) == pytest.approx(50, rel=1e-14)
    assert valley.ppf(0.5 - 2.0**-54) == pytest.approx(-special.ndtri(2.0**-53), rel=1e-13)
    assert gap.ppf(0.7) == gap.isf(0.3) == pytest.approx(1, rel=1e-15)


@each_law
def test_draws_follow_the_law(law):
    x = law.sample(20_000, rng=0)
    assert x.dtype == (np.int64 if isinstance(law, d.Discrete) else np.float64)
    assert law.support()[0] <= x.min() <= x.max() <= law.support()[1]
    cuts = law.ppf(np.linspace(0.01, 0.99, 30))
    assert_allclose((x[:, None] <= cuts).mean(axis=0), law.cdf(cuts), atol=0.012)
    # The order must not show which part a draw came from.
    assert (x[:10_000] <= cuts[14]).mean() == pytest.approx(law.cdf(cuts[14]), abs=0.02)
    assert type(law.sample(rng=0)) is type(x[0].item())
    assert law.sample((2, 0), rng=0).shape == (2, 0)


@each_law
def test_a_value_is_the_same_alone_and_after_pickling(law):
    q = np.random.default_rng(1).random(400)
    x, twin = law.ppf(q), pickle.loads(pickle.dumps(law))
    assert [twin.ppf(level) for level in q[:2]] == x[:2].tolist()
    assert [twin.sf(point) for point in x[:9]] == law.sf(x)[:9].tolist()
    for other in twin, copy.deepcopy(law), type(law)(**law.parameters):
        assert_array_equal(other.sample(9, rng=0), law.sample(9, rng=0))


@each_law
def test_the_ends_and_nan(law):
    x = [-inf, nan, inf]
    assert_array_equal([law.cdf(x), law.sf(x)], [[0, nan, 1], [1, nan, 0]])
    assert_array_equal([law.logcdf(x), log_density(law)(x)], [[-inf, nan, 0], [-inf, nan, -inf]])
    least, most = law.support()
    assert_array_equal(law.isf([1, nan, 0]), [least, nan, most])
    assert (law.cdf(least - 1), law.cdf(most), law.sf(most)) == (0, 1, 0)
    assert law.interval(0.5) == (law.ppf(0.25), law.isf(0.25))
    assert law.ppf([]).shape == law.cdf([]).shape == (0,)


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.floats(0.3, 9), st.floats(0.3, 3), st.integers(1, 9)), min_size=1, max_size=9
    ),
    st.floats(0, 2),
    st.floats(0.5, 20),
)
def test_matches_the_twin(parts, low, width):
    shapes, scales, counts = np.transpose(parts)
    weights, x = counts / counts.sum(), np.linspace(0.01, low + width + 1, 40)
    law = Truncated(Mixture(list(map(d.Gamma, shapes, scales)), weights), low, low + width)
    frozen = list(map(stats.gamma, shapes, 0 * shapes, scales))
    pdf, cdf = reference.truncated_mixture(frozen, weights, low, low + width, x)
    assert_allclose([law.pdf(x), law.cdf(x)], [pdf, cdf], rtol=1e-9, atol=1e-12)
    q = np.linspace(0.01, 0.99, 9)
    assert_allclose(
        reference.truncated_mixture(frozen, weights, low, low + width, law.ppf(q))[1], q
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda a, b: Truncated(d.Gamma(a), b, b + 3),
        lambda a, b: Truncated(d.Normal(a), high=b),
        lambda a, b: Truncated(d.Poisson(a), b),
        lambda a, b: Truncated(Mixture([d.Uniform(0, 1), d.Normal(a), d.Gamma(a)]), b),
        lambda a, b: Mixture([d.Normal(a), d.Cauchy()], np.stack([b / 4, 1 - b / 4], axis=-1)),
        lambda a, b: Truncated(
            Mixture([d.Categorical(np.stack([1 / a, 1 - 1 / a], axis=-1)), d.Poisson(2)]), b
        ),
    ],
)
def test_arrays_of_laws_are_the_laws_one_by_one(make):
    def results(law):
        summaries = [law.mean(), law.var(), law.entropy(), *law.support()]
        return [*summaries, law.ppf(0.3), law.isf(1e-9), law.logsf(4), log_density(law)(4)]

    a, b = np.array([[1.5], [6.0]]), np.array([0.0, 0.5, 4.0])
    laws = make(a, b)
    singles = [[results(make(first, second)) for second in b] for first in a[:, 0]]
    assert_allclose(np.moveaxis(results(laws), 0, -1), singles, rtol=1e-10, atol=1e-13)
    cut = laws.ppf(0.4)
    assert_allclose(
        (laws.sample((6000, 2, 3), rng=0) <= cut).mean(axis=0), laws.cdf(cut), atol=0.025
    )
    empty = make(a[:0], b)
    assert empty.sample(rng=0).shape == empty.median().shape == empty.entropy().shape == (0, 3)


def test_angles_keep_a_density_on_every_turn():
    law = Mixture([d.VonMises(3, 4), d.VonMises(-2.5, 9)], [0.4, 0.6])
    turn = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    assert_allclose(law.pdf(turn), law.pdf(turn - 2 * np.pi))
    assert law.entropy() == pytest.approx(2 * np.pi * special.entr(law.pdf(turn)).mean(), rel=1e-10)
    assert_allclose(law.cdf(law.ppf(LEVELS[2:])), LEVELS[2:], rtol=1e-10)
    assert Truncated(d.VonMises(0, 1), -4, 4).pdf(5) == 0


def test_array_parameters_are_copied():
    shape, low = np.array([1.0, 2.0]), np.array([1.0, 2.0])
    law = Truncated(d.Gamma(shape), low)
    before = law.cdf(3)
    shape[:], low[:] = 5, 0
    assert_array_equal(law.cdf(3), before)


def test_the_samplers_take_them():
    mixture, counts = LAWS["two normals"][0], Truncated(d.Poisson(3), 1)
    for law in mixture, counts, Truncated(d.Gamma(2), [1, 2]):
        for options in {}, {"antithetic": True}, {"sobol": True}:
            estimate = expectation(lambda x: 1.0 * x, law, 4096, rng=0, **options)
            assert (abs(estimate.mean - law.mean()) < 5 * estimate.stderr).all()
    draws = RejectionSampler(d.Normal(3, 0.4).pdf, mixture).sample(4000, rng=0)
    assert draws.mean() == pytest.approx(3, abs=0.03)
    sample = importance_sample(Truncated(d.Poisson(2), 1).logpmf, counts, 4000, rng=0)
    assert sample.normalizing_constant.mean == pytest.approx(1, abs=0.05)


def test_the_kind_follows_the_parts():
    continuous, discrete = Mixture([d.Normal()]), Truncated(d.Poisson(3), 2, 2)
    assert isinstance(continuous, d.Continuous)
    assert isinstance(discrete, d.Discrete)
    assert not hasattr(continuous, "pmf")
    assert not hasattr(discrete, "pdf")
    assert repr(discrete) == "Truncated(Poisson(lam=3), low=2.0, high=2.0)"
    assert (discrete.pmf(2), discrete.var(), discrete.sample()) == pytest.approx((1, 0, 2))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Mixture(d.Normal()), TypeError, "components must be a list of laws"),
        (lambda: Mixture([]), ValueError, "at least one law"),
        (lambda: Mixture([d.Normal]), TypeError, "components[0] must be one of our laws"),
        (lambda: Mixture([d.Dirichlet([1, 2])]), TypeError, "must be a law of one number"),
        (lambda: Mixture([d.Normal(), d.Poisson()]), ValueError, "all continuous or all discrete"),
        (lambda: Mixture([d.Normal()] * 2, [1, 1]), ValueError, "weights must sum to 1, got 2"),
        (lambda: Mixture([d.Normal()] * 2, [1]), ValueError, "each of the 2 components"),
        (
            lambda: Mixture([d.Normal([0, 1]), d.Normal([0, 1, 2])]),
            ValueError,
            "components[1] (3,)",
        ),
        (lambda: Truncated(stats.norm(), 0), TypeError, "law must be one of our laws"),
        (lambda: Truncated(d.Normal(), 1, 1), ValueError, "low must be less than high"),
        (lambda: Truncated(d.Normal(), nan), ValueError, "low must be a number, got nan"),
        (lambda: Truncated(d.Beta(2, 2), [0, 1]), ValueError, "got 1.0 and inf at index 1"),
        (
            lambda: Truncated(d.Poisson(), 1.2, 1.8),
            ValueError,
            "hold some of the law's probability",
        ),
        (lambda: Truncated(d.Poisson(), inf), ValueError, "hold some of the law's probability"),
        (lambda: Truncated(d.Exponential(), 1e12), ValueError, "at least exp(-1e9)"),
        (lambda: Truncated(LAWS["a gap"][0], 1, 2), ValueError, "hold some"),
        (lambda: Truncated(d.Gamma(2), 1).ppf([0.5, 2]), ValueError, "q must be in [0, 1], got 2"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=re.escape(message)):
        call()
