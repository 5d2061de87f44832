"""Fits of one law, against the likelihood that SciPy's densities give."""

import pickle
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from statrs_py import distributions as d
from tests.reference import fitting as reference

SMOOTH = [
    d.Normal(3, 2),
    d.LogNormal(-1, 2),
    d.Cauchy(5, 0.1),
    d.StudentT(2.5, -4, 3),
    d.Exponential(7),
    d.Weibull(0.6, 30),
    d.Gamma(0.3, 2),
    d.Gamma(400, 2),
    d.InverseGamma(4, 9),
    d.ChiSquared(3),
    d.Beta(0.6, 4),
    d.F(3, 5),
    d.F(9, 4),
    d.GeneralizedExtremeValue(-0.5, 2, 3),
    d.GeneralizedExtremeValue(0, 2, 3),
    d.GeneralizedExtremeValue(0.25, 2, 3),
    d.VonMises(3, 1),
    d.VonMises(-1, 90),
    d.Bernoulli(0.3),
    d.Binomial(12, 0.3),
    d.Poisson(4),
    d.Geometric(0.2),
    d.NegativeBinomial(2, 0.2),
]


def check_maximum(law, fixed, x, weights=1.0, censored=False, window=(-inf, inf)):
    """Newton's method on SciPy's likelihood stays put, and finds the same standard errors."""
    free = [name for name in law.parameters if name not in fixed]
    make = reference.LAWS[type(law).__name__]

    def log_likelihood(values):
        frozen = make(*(law.parameters | dict(zip(free, values, strict=True))).values())
        return np.sum(weights * reference.log_terms(frozen, x, censored, *window))

    ours, errors = (np.array([of[n] for n in free]) for of in (law.parameters, law.standard_errors))
    theirs, their_errors = reference.newton(log_likelihood, ours, errors / 10)
    assert_allclose((ours - theirs) / errors, 0, atol=1e-3)
    assert_allclose(errors, their_errors, rtol=5e-3)
    assert all(law.parameters[n] == fixed[n] and law.standard_errors[n] == 0 for n in fixed)


def whole_numbers(law):
    return {
        name: value
        for name, value in law.parameters.items()
        if isinstance(law, d.Binomial) and name == "n"
    }


@pytest.mark.parametrize("law", SMOOTH, ids=repr)
@settings(max_examples=3)
@given(seed=st.integers(0, 999), is_censored=st.booleans(), held=st.integers(0, 4))
def test_the_fit_is_the_maximum(law, seed, is_censored, held):
    rng, names = np.random.default_rng(seed), list(law.parameters)
    x, weights = law.sample(400, rng=rng), rng.uniform(0.5, 2, 400) if seed % 2 else np.ones(400)
    censored = np.zeros(400, bool)
    if is_censored and not isinstance(law, d.VonMises):
        limits = law.ppf(rng.uniform(0.3, 0.999, 400))
        x, censored = np.minimum(x, limits), x >= limits
        censored &= ~((x == 1) & isinstance(law, d.Bernoulli))
    fixed = whole_numbers(law)
    if not fixed and held < len(names) > 1:
        fixed = {names[held]: law.parameters[names[held]]}
    found = type(law).fit(x, weights=weights if seed % 2 else None, censored=censored, **fixed)
    check_maximum(found, fixed, x, weights, censored)


@pytest.mark.parametrize("law", [d.Weibull(2, 3), d.StudentT(3), d.Gamma(2)], ids=repr)
def test_a_large_censored_sample_is_explored_on_a_pilot(law):
    x, limits = law.sample((2, 9000), rng=0)
    x, censored = np.minimum(x, limits), x > limits
    check_maximum(type(law).fit(x, censored=censored), {}, x, censored=censored)


def test_closed_forms_are_exact():
    x = [1, 2, 4, 9]
    assert d.Normal.fit(x).parameters == {"mean": 4, "sd": pytest.approx(9.5**0.5, rel=1e-15)}
    assert d.Poisson.fit(x).lam == d.Exponential.fit(x).scale == 4
    assert d.Geometric.fit(x).p == d.Binomial.fit(x, n=16).p == 0.25
    assert d.Uniform.fit(x).parameters == {"low": 1, "high": 9}
    assert d.Uniform.fit(x).standard_errors == pytest.approx({"low": 2, "high": 2})
    assert d.Laplace.fit(x).parameters == {"loc": 3, "scale": 2.5}
    assert d.Laplace.fit(x).standard_errors == pytest.approx({"loc": 1.25, "scale": 1.25})
    assert d.Pareto.fit(x).parameters == pytest.approx({"a": 4 / np.log(72), "scale": 1})


@given(
    st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 4)), min_size=2, unique_by=lambda p: p[0])
)
def test_the_weighted_median_is_that_of_repeated_values(pairs):
    x, counts = np.transpose(pairs)
    assert d.Laplace.fit(x, weights=counts).loc == np.median(np.repeat(x, counts))


@pytest.mark.parametrize("law", SMOOTH, ids=repr)
def test_weights_are_counts_and_a_value_without_weight_is_ignored(law):
    x, counts = law.sample(200, rng=1), np.arange(200) % 4
    repeated = type(law).fit(np.repeat(x, counts), **whole_numbers(law))
    weighted = type(law).fit(np.where(counts, x, np.nan), weights=counts, **whole_numbers(law))
    assert weighted.parameters == pytest.approx(repeated.parameters, rel=1e-8)
    assert weighted.standard_errors == pytest.approx(repeated.standard_errors, rel=1e-4)


WITH_UNITS = {"mean", "sd", "loc", "scale", "low", "high"}


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("is_censored", [False, True])
@pytest.mark.parametrize(
    "law",
    [law for law in SMOOTH if {"sd", "scale"} & set(law.parameters)]
    + [d.Laplace(1, 2), d.Uniform(1, 2), d.Pareto(2, 3)],
    ids=repr,
)
def test_units_and_origin_do_not_matter(law, unit, is_censored):
    x = np.round(law.sample(150, rng=2) * 2**20 + 1) / 2**20
    censored = is_censored & (np.arange(150) % 5 == 0)
    plain, scaled = (type(law).fit(x * u, censored=censored) for u in (1, unit))
    for name, value in plain.parameters.items():
        factor, error = unit if name in WITH_UNITS else 1, plain.standard_errors[name]
        assert scaled.parameters[name] / factor == pytest.approx(value, abs=1e-4 * error)
        assert scaled.standard_errors[name] / factor == pytest.approx(error, rel=2e-3)
    if {"loc", "mean"} & set(law.parameters):
        shifted = type(law).fit(x + 2**31, censored=censored)
        for name, value in plain.parameters.items():
            found = shifted.parameters[name] - 2**31 * (name in ("loc", "mean"))
            assert found == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize(
    "law",
    [
        d.Gamma(1e10),
        d.Gamma(0.02),
        d.Weibull(1e7),
        d.Weibull(0.03),
        d.Beta(1e8, 3),
        d.Beta(0.02, 1e4),
        d.VonMises(1, 1e12),
        d.StudentT(0.2),
        d.GeneralizedExtremeValue(-3),
        d.NegativeBinomial(0.01, 1e-6),
        d.F(0.1, 0.2),
    ],
    ids=repr,
)
def test_extreme_shapes_are_recovered(law):
    found = type(law).fit(law.sample(2000, rng=3))
    for name, value in law.parameters.items():
        assert abs(found.parameters[name] - value) < 4 * found.standard_errors[name]


def test_a_far_outlier_weighs_on_a_cauchy_law_as_a_near_one_does():
    far, near = (d.Cauchy.fit([0, 1, 3, outlier]).parameters for outlier in (1e300, 1e12))
    assert far == pytest.approx(near)


def test_a_cauchy_law_of_fixed_scale_finds_the_highest_peak():
    x = np.concatenate([np.linspace(0, 0.1, 7), np.arange(10, 130, 10.0)])
    assert d.Cauchy.fit(x, scale=0.1).loc == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize(
    ("law", "searched", "fixed"),
    [
        (d.Binomial(15, 0.6), "n", {}),
        (d.Binomial(500, 0.1), "n", {"p": 0.1}),
        (d.Hypergeometric(30, 50, 20), "ngood", {"nbad": 50, "nsample": 20}),
        (d.Hypergeometric(30, 50, 20), "nbad", {"ngood": 30, "nsample": 20}),
        (d.Hypergeometric(30, 50, 20), "nsample", {"ngood": 30, "nbad": 50}),
    ],
)
def test_a_whole_number_is_the_best_of_all(law, searched, fixed):
    x, kind = law.sample(100, rng=4), type(law)
    found, candidates = kind.fit(x, **fixed), np.arange(x.max(), 700)[:, None]
    others = {"p": x.mean() / candidates} if kind is d.Binomial else {}
    values = (law.parameters | others | fixed | {searched: candidates}).values()
    heights = reference.log_terms(reference.LAWS[kind.__name__](*values), x).sum(axis=1)
    assert found.parameters[searched] == candidates[np.nanargmax(heights), 0]
    assert 0 < found.standard_errors[searched] < 0.5 * law.parameters[searched]


@pytest.mark.parametrize("law", [d.Laplace(1, 2), d.Uniform(1, 3), d.Pareto(2, 3)], ids=repr)
@pytest.mark.parametrize("level", [0.3, 0.8])
def test_censored_laws_with_a_corner_beat_every_law_nearby(law, level):
    x, limit = law.sample(200, rng=5), law.ppf(level)
    x, censored = np.minimum(x, limit), x > limit
    found = type(law).fit(x, censored=censored)
    best, errors = (np.array([*of.values()]) for of in (found.parameters, found.standard_errors))
    moves = np.random.default_rng(0).normal(size=(300, 2)) * np.geomspace(1e-3, 1, 300)[:, None]
    values = np.vstack([best, best + moves * errors]).T[..., None]
    heights = reference.log_terms(reference.LAWS[type(law).__name__](*values), x, censored).sum(1)
    assert heights[0] >= np.nanmax(heights) - 1e-9
    assert (abs(best - [*law.parameters.values()]) < 5 * errors).all()


@pytest.mark.parametrize(
    ("kind", "x", "fixed", "name", "value"),
    [
        (d.Poisson, [0, 0], {}, "lam", 0),
        (d.Bernoulli, [1, 1], {}, "p", 1),
        (d.Geometric, [1, 1], {}, "p", 1),
        (d.NegativeBinomial, [0, 0], {"n": 2}, "p", 1),
        (d.VonMises, [3, -3], {"mu": 0}, "kappa", 0),
    ],
)
def test_a_maximum_at_the_end_of_a_domain_has_no_standard_error(kind, x, fixed, name, value):
    found = kind.fit(x, **fixed)
    assert found.parameters[name] == value
    assert np.isnan(found.standard_errors[name])


EVEN = np.linspace(0.1, 0.9, 30)


@pytest.mark.parametrize(
    ("kind", "x", "keywords", "message"),
    [
        *[
            (kind, [0.3] * 7, {}, "no maximum")
            for kind in (
                d.Normal,
                d.LogNormal,
                d.Gamma,
                d.InverseGamma,
                d.Beta,
                d.Weibull,
                d.Cauchy,
                d.StudentT,
                d.F,
                d.Uniform,
                d.Laplace,
                d.Pareto,
                d.VonMises,
                d.GeneralizedExtremeValue,
            )
        ],
        (d.StudentT, EVEN, {}, "no maximum .* df grows"),
        (d.NegativeBinomial, [3, 4, 5], {}, "no maximum .* n grows"),
        (d.Binomial, [0, 1, 9], {}, "no maximum .* n grows"),
        (d.Cauchy, [1, 1, 1, 2], {}, "no maximum .* scale falls"),
        (d.GeneralizedExtremeValue, -(EVEN**6), {}, "no maximum"),
        (d.Weibull, [1, 2], {"censored": [1, 1]}, "every value is censored"),
        (d.Weibull, [2, 1], {"censored": [0, 1]}, "no maximum .* a grows"),
        (d.Gamma, [1, 0, 2], {}, r"0.0 at index 1, outside the support of Gamma.*\(0.0, inf\)"),
        (d.Beta, [0.5, 1], {}, "index 1, outside the support"),
        (d.Poisson, [1, 2.5], {}, "2.5 at index 1, outside .* whole numbers"),
        (d.Binomial, [1, 6], {"n": 5}, "outside the support"),
        (d.Binomial, [1, 2], {"p": 0}, "support|no maximum"),
        (d.Uniform, [1, 6], {"high": 5}, "outside the support"),
        (d.Exponential, [1, -1], {"censored": [0, 1]}, "lower bound -1.0 at index 1"),
        (d.GeneralizedExtremeValue, [0, 5], {"c": 1, "loc": 0, "scale": 1}, "outside the support"),
        (d.Hypergeometric, [1, 2], {"nsample": 5}, "give all but one"),
        (d.VonMises, [1, 2], {"censored": [0, 1]}, "no order"),
        (d.Normal, [], {}, "empty"),
        (d.Normal, [1, np.nan, 2], {}, "finite, got NaN at index 1"),
        (d.Normal, [1, inf, 2], {"censored": [0, 1, 0]}, "finite, got inf at index 1"),
        (d.Normal, np.eye(2), {}, "must be a vector"),
        (d.Normal, [1, 2], {"weights": [1]}, "weights has 1 values"),
        (d.Normal, [1, 2], {"weights": [1, -1]}, "non-negative, got -1.0 at index 1"),
        (d.Normal, [1, 2], {"weights": [0, 0]}, "all zero"),
        (d.Normal, [1, 2], {"censored": [0]}, "censored has 1 values"),
        (d.Normal, [1, 2], {"censored": [0, 2]}, "True or False"),
        (d.Normal, [1, 2], {"sd": -1}, "sd must be positive"),
        (d.Normal, [1, 2], {"sd": [1, 2]}, "one number"),
        (d.Gamma, [1, 2], {"floc": 0}, "no parameter 'floc'.* shape, scale"),
        (d.Categorical, [0, 0.5], {}, "whole numbers"),
        (d.Categorical, [0, 2], {"p": [0.5, 0.5]}, "outside the support"),
        (d.Multinomial, [[1, 2], [2, 2]], {}, "same n"),
        (d.Dirichlet, [[0.5, 0.5], [1, 0]], {}, "outside the support"),
        (d.Dirichlet, [[0.3, 0.7]] * 3, {}, "no maximum"),
        (d.MultivariateNormal, [[1, 0.1], [2, 0.1], [4, 0.1]], {}, "no maximum"),
        (d.MultivariateNormal, np.c_[EVEN, 3 * EVEN], {}, "no maximum"),
        (d.MultivariateNormal, np.eye(3), {"censored": [0, 0, 0]}, "no order"),
    ],
)
def test_errors_say_what_is_wrong(kind, x, keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        kind.fit(x, **keywords)


def test_only_a_fitted_law_has_standard_errors_and_they_are_pickled():
    assert d.Gamma(2).standard_errors is None
    law = d.Gamma.fit([[1], [2], [4]])
    assert pickle.loads(pickle.dumps(law)).standard_errors == law.standard_errors


def test_a_categorical_law_with_censoring_is_kaplan_and_meier_s():
    plain = d.Categorical.fit([0, 2, 2, 7], weights=[1, 1, 2, 0])
    assert plain.p.tolist() == [0.25, 0, 0.75]
    assert_allclose(plain.standard_errors["p"], [(3 / 64) ** 0.5, np.nan, (3 / 64) ** 0.5])
    x, limits = np.random.default_rng(0).integers(0, 4, (2, 300))
    x, censored = np.minimum(x, limits + 1), x > limits
    law = d.Categorical.fit(x, censored=censored)

    def log_likelihood(p):
        p = np.append(p, 1 - p.sum())
        return np.log(np.where(censored, p[::-1].cumsum()[::-1][x], p[x])).sum()

    p, errors = reference.newton(log_likelihood, law.p[:3], [0.01] * 3)
    assert_allclose([law.p[:3], law.standard_errors["p"][:3]], [p, errors], rtol=1e-4)


def test_laws_of_vectors():
    rng = np.random.default_rng(0)
    weights, x = (
        rng.integers(0, 3, 3000),
        rng.normal(size=(3000, 3)) @ rng.normal(size=(3, 3)) + 1e6,
    )
    law = d.MultivariateNormal.fit(x, weights=weights)
    assert_allclose(law.mean(), np.average(x, 0, weights), rtol=1e-14)
    assert_allclose(law.cov(), np.cov(x.T, fweights=weights, ddof=0), rtol=1e-10)
    single = d.Normal.fit(x[:, 0], weights=weights)
    assert law.standard_errors["mean"][0] == pytest.approx(single.standard_errors["mean"])
    assert law.standard_errors["cov"][0, 0] == pytest.approx(
        2 * single.sd * single.standard_errors["sd"]
    )
    assert_allclose(d.MultivariateNormal.fit(x, mean=[0, 0, 0]).cov(), x.T @ x / 3000)

    counts = rng.multinomial(9, [0.2, 0.3, 0.5], 50)
    law, first = d.Multinomial.fit(counts), d.Binomial.fit(counts[:, 0], n=9)
    assert law.n == 9
    assert law.pvals[0] == pytest.approx(first.p)
    assert law.standard_errors["pvals"][0] == pytest.approx(first.standard_errors["p"])

    shares = rng.dirichlet([0.4, 2, 9], 200)
    law = d.Dirichlet.fit(np.c_[shares, np.zeros(200)])
    ours = law.alpha[:3], law.standard_errors["alpha"][:3]
    theirs = reference.newton(lambda alpha: stats.dirichlet.logpdf(shares.T, alpha).sum(), *ours)
    assert_allclose(ours, theirs, rtol=1e-4)
    assert law.alpha[3] == 0
