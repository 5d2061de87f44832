"""Fits of truncated laws and of mixtures."""

from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from statrs_py import distributions as d
from statrs_py.hmm import GaussianHMM, PoissonHMM
from tests.distributions.test_fit import check_maximum
from tests.reference import fitting as reference


@pytest.mark.parametrize("is_censored", [False, True])
@pytest.mark.parametrize(
    "law",
    [
        d.Truncated(d.Normal(0, 1), 1, inf),
        d.Truncated(d.Normal(0, 1), -2, -0.1),
        d.Truncated(d.LogNormal(0, 1), 2, inf),
        d.Truncated(d.Gamma(3, 2), 2, 12),
        d.Truncated(d.Weibull(2, 2), 1, inf),
        d.Truncated(d.StudentT(2), -3, inf),
        d.Truncated(d.Poisson(1), 1, inf),
        d.Truncated(d.NegativeBinomial(3, 0.3), 1, 20),
    ],
    ids=repr,
)
def test_a_truncated_fit_is_the_maximum(law, is_censored):
    x, censored = law.sample(1500, rng=0), False
    if is_censored:
        limits = law.ppf(np.linspace(0.5, 0.99, 1500))
        x, censored = np.minimum(x, limits), x >= limits
    found = law.fit(x, censored=censored if is_censored else None)
    assert (found.low, found.high) == (law.low, law.high)
    assert found.standard_errors == {"law": found.law.standard_errors, "low": 0, "high": 0}
    check_maximum(found.law, {}, x, censored=censored, window=(law.low, law.high))


def test_a_normal_law_is_fitted_far_from_its_mean():
    x = d.TruncatedNormal(0, 1, 12, inf).ppf((np.arange(20_000) + 0.5) / 20_000)
    found = d.TruncatedNormal.fit(x, low=12, high=inf)
    # An exponential family's fit has the data's moments.
    assert_allclose([found.mean(), found.var()], [x.mean(), x.var()], rtol=1e-6)


def test_a_normal_tail_has_a_maximum_just_if_it_varies_less_than_an_exponential_law():
    for x in d.Exponential().sample((300, 1000), rng=0):
        margin = 1 - x.var() / x.mean() ** 2
        if margin > 0.002:
            d.TruncatedNormal.fit(x, low=0, high=inf)
        elif margin < 0:
            with pytest.raises(ValueError, match="no maximum"):
                d.TruncatedNormal.fit(x, low=0, high=inf)


def test_ends_that_are_left_out_go_to_the_extremes():
    x = d.TruncatedNormal(0, 1, -1, 2).sample(500, rng=0)
    found, same = d.TruncatedNormal.fit(x), d.Truncated.fit(x, law=d.Normal)
    assert (found.low, found.high) == (same.low, same.high) == (x.min(), x.max())
    assert found.sd == same.law.sd
    assert found.standard_errors["low"] == pytest.approx(1 / (500 * found.pdf(x.min())))


@settings(max_examples=5)
@given(
    seed=st.integers(0, 999),
    size=st.sampled_from([300, 3000]),
    unit=st.sampled_from([1e-99, 1, 1e9]),
)
def test_a_normal_mixture_is_where_em_from_the_truth_ends(seed, size, unit):
    means, sds, shares = np.array([[-4, 0, 7], [1, 0.7, 2], [0.2, 0.5, 0.3]])
    x = d.Mixture([*map(d.Normal, means, sds)], shares).sample(size, rng=seed)
    found = d.Mixture.fit(x * unit, components=[d.Normal] * 3)
    ours = [*np.transpose([[law.mean(), law.sd] for law in found.components]) / unit, found.weights]
    assert_allclose(ours, reference.normal_mixture(x, means, sds, shares, 200), atol=1e-5)


@pytest.mark.parametrize("is_censored", [False, True])
@pytest.mark.parametrize(
    "law",
    [
        d.Mixture([d.Normal(0, 1), d.Normal(0.5, 5)], [0.7, 0.3]),
        d.Mixture([d.Normal(9, 1), d.Exponential(2)], [0.4, 0.6]),
        d.Mixture([d.Weibull(0.7, 1), d.Weibull(5, 8)], [0.3, 0.7]),
        d.Mixture([d.Poisson(9), d.Poisson(2)]),
        d.Mixture([d.NegativeBinomial(5, 0.2), d.Geometric(0.6), d.Poisson(80)]),
    ],
    ids=repr,
)
def test_a_mixture_is_a_maximum_above_the_truth_with_its_errors(law, is_censored):
    x, censored = law.sample(800, rng=1), np.zeros(800, bool)
    if is_censored:
        limits = law.ppf(np.linspace(0.6, 0.999, 800))
        x, censored = np.minimum(x, limits), x >= limits
    kinds = [type(own) for own in law.components]
    found = d.Mixture.fit(x, components=kinds, censored=censored)

    def flat(parameters, weights):
        return np.array([value for own in parameters for value in own.values()] + [*weights[:-1]])

    def log_likelihood(values):
        rest, terms = list(values), []
        for kind, own in zip(kinds, law.components, strict=True):
            frozen = reference.LAWS[kind.__name__](*(rest.pop(0) for _ in own.parameters))
            terms.append(reference.log_terms(frozen, x, censored))
        return logsumexp(np.transpose(terms), axis=1, b=[*rest, 1 - sum(rest)]).sum()

    ours, truth = (flat([c.parameters for c in m.components], m.weights) for m in (found, law))
    errors = flat(*found.standard_errors.values())
    theirs, their_errors = reference.newton(log_likelihood, ours, errors / 5)
    assert_allclose((ours - theirs) / errors, 0, atol=1e-3)
    assert_allclose(errors, their_errors, rtol=5e-3)
    assert log_likelihood(ours) > log_likelihood(truth)


def test_components_may_be_held_partly_fixed_truncated_or_cornered():
    truncated = d.Truncated(d.Gamma(9), 5, 15)
    for law, components in [
        (d.Mixture([d.Poisson(0), d.Poisson(3)]), [d.Poisson(0), d.Poisson]),
        (d.Mixture([d.Binomial(9, 0.2), d.Binomial(9, 0.7)]), [(d.Binomial, {"n": 9})] * 2),
        (d.Mixture([d.Normal(3, 0.3), d.Uniform(0, 9)]), [d.Normal, d.Uniform(0, 9)]),
        (d.Mixture([d.Laplace(0, 1), d.Laplace(6, 2)]), [d.Laplace] * 2),
        (d.Mixture([d.VonMises(0, 5), d.VonMises(3, 9)]), [d.VonMises] * 2),
        (
            d.Mixture([d.Normal(), truncated]),
            [d.Normal, (d.Truncated, {"law": d.Gamma, "low": 5, "high": 15})],
        ),
    ]:
        x = law.sample(1000, rng=2)
        found = d.Mixture.fit(x, components=components)
        ours, truth = (getattr(m, "logpdf", None) or m.logpmf for m in (found, law))
        assert 0 < ours(x).sum() - truth(x).sum() < 10
        assert 0.01 < found.standard_errors["weights"][0] < 0.03


def test_a_mixture_fits_its_own_kinds_in_its_own_order():
    law = d.Mixture([d.Binomial(20, 0.8), d.Binomial(20, 0.3)], [0.2, 0.8])
    found = law.fit(law.sample(2000, rng=0))
    assert_allclose([own.p for own in found.components], [0.8, 0.3], atol=0.02)
    assert_allclose(found.weights, law.weights, atol=0.03)


def test_a_law_keeps_its_trials_and_its_truncation():
    k = d.Binomial(10, 0.5).sample(50, rng=0)
    assert d.Binomial(12, 0.1).fit(k).parameters == {"n": 12, "p": pytest.approx(k.mean() / 12)}
    assert d.TruncatedNormal(0, 1, -1, 11).fit(k).low == -1
    assert d.Uniform(-1, 11).fit(k).low == k.min()


def test_a_narrow_component_is_found_within_a_wide_one():
    law = d.Mixture([d.Gamma(1, 1.7), d.Gamma(2.2, 0.36)], [0.36, 0.64])
    for seed in range(4):
        x = law.sample(2000, rng=seed)
        assert d.Mixture.fit(x, components=[d.Gamma] * 2).logpdf(x).sum() > law.logpdf(x).sum()


def test_a_chance_cluster_is_not_a_component_but_a_far_one_is():
    x = np.concatenate([d.Normal(0, 1).sample(40, rng=0), d.Normal(4, 1).sample(40, rng=1)])
    pair = d.Mixture.fit([*x, 2, 2 + 1e-12], components=[d.Normal] * 2)
    assert pair.weights.min() > 0.3
    far = d.Mixture.fit([*x, 900, 901, 903], components=[d.Normal] * 2)
    assert far.components[1].mean() == pytest.approx(901 + 1 / 3)


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda: d.TruncatedNormal.fit([0.1, 0.2, 0.3, 9], low=0, high=inf), "no maximum"),
        (lambda: d.TruncatedNormal.fit([0, 0.1, 0.9, 1], low=0, high=1), "no maximum"),
        (
            lambda: d.Truncated.fit([1, 1], law=d.Poisson, low=1, high=inf),
            "no maximum .* lam falls",
        ),
        (lambda: d.Truncated.fit([1, 3], law=d.Normal, low=2), "index 0, outside the support"),
        (lambda: d.Truncated.fit([1, 3, 4], law=d.Normal, censored=[0, 0, 1]), "give high"),
        (lambda: d.Truncated.fit([1, 2, 4, 9], law=d.Laplace, low=1, high=inf), "no maximum"),
        (lambda: d.Truncated.fit([1, 3]), "give the law"),
        (lambda: d.Mixture.fit([1, 3], components=[d.Normal], sd=1), "and no sd"),
        (lambda: d.Truncated.fit([1, 3], law=d.Categorical), "cannot be a Categorical"),
        (lambda: d.Mixture.fit([1, 3]), "components must be a list"),
        (lambda: d.Mixture.fit([1, 3], components=[]), "from 1 to"),
        (lambda: d.Mixture.fit([1, 3], components=[d.Normal, d.Poisson]), "all continuous"),
        (lambda: d.Mixture.fit([1, 3], components=[d.Binomial] * 2), "n of the component"),
        (lambda: d.Mixture.fit([1, 3], components=[d.Gamma, d.Pareto]), "scale of the component"),
        (lambda: d.Mixture.fit([1, 3], components=[d.TruncatedNormal]), "low of the component"),
        (lambda: d.Mixture.fit([1, -3], components=[d.Gamma] * 2), "every component"),
        (lambda: d.Mixture.fit([1, 1, 3, 3], components=[d.Normal] * 2), "no maximum"),
        (lambda: d.Mixture.fit([3, 4, 5] * 9, components=[d.Poisson] * 2), "no maximum"),
    ],
)
def test_errors_say_what_is_wrong(fit, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit()


def test_an_hmm_of_one_state_finds_the_law_s_fit():
    x = d.Poisson(7).sample((200, 1), rng=0)
    assert PoissonHMM(1).fit(x).lambdas_.item() == pytest.approx(d.Poisson.fit(x).lam, rel=1e-14)
    model, law = GaussianHMM(1, covars_prior=0).fit(x), d.Normal.fit(x)
    assert_allclose([model.means_.item(), model.covars_.item()], [law.mean(), law.var()])
