import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import statrs_py
from statrs_py import distributions as d
from statrs_py._base.saving.laws import LAWS
from tests.saving.write_examples import EXAMPLES

EVERY_KIND = [
    d.Bernoulli(0.2),
    d.Beta(2, 3),
    d.Binomial(10, [0.1, 0.5]),
    d.Categorical([0.1, 0.2, 0.7]),
    d.Cauchy(1, 2),
    d.ChiSquared(3),
    d.Dirichlet([1, 2, 3]),
    d.Exponential(2),
    d.F(3, 9),
    d.Gamma(2, 3),
    d.GeneralizedExtremeValue(0.1, 2, 3),
    d.Geometric(0.3),
    d.Hypergeometric(7, 9, 4),
    d.InverseGamma(3, 2),
    d.Laplace(1, 2),
    d.LogNormal(1, 2),
    d.Mixture([d.Poisson(1), d.Truncated(d.Poisson(9), low=2)], [0.25, 0.75]),
    d.Multinomial(9, [0.25, 0.75]),
    d.MultivariateNormal([0, 1], [[2, 1], [1, 2]]),
    d.NegativeBinomial(3, 0.4),
    d.Normal([0, 1], 2),
    d.Pareto(3, 2),
    d.Poisson(3),
    d.StudentT(3, 1, 2),
    d.Truncated(d.Gamma(2), high=3),
    d.TruncatedNormal(0, 1, low=1),
    d.Uniform(1, 3),
    d.VonMises(1, 2),
    d.Weibull(2, 3),
]


def test_every_kind_is_tried():
    assert {repr(law).partition("(")[0] for law in EVERY_KIND} == set(LAWS)


@pytest.mark.parametrize("law", EVERY_KIND, ids=lambda law: repr(law).partition("(")[0])
def test_a_law_comes_back(law, tmp_path):
    statrs_py.save(law, tmp_path / "law")
    loaded = statrs_py.load(tmp_path / "law")
    assert type(loaded) is type(law)
    assert_equal(loaded.sample(rng=0), law.sample(rng=0))
    assert_allclose(loaded.var(), law.var(), rtol=1e-14)


def test_standard_errors_are_kept(tmp_path):
    x = d.Mixture([d.Normal(0, 1), d.Normal(6, 1)]).sample(300, rng=0)
    fitted = d.Mixture.fit(x, components=[d.Normal] * 2)
    statrs_py.save(fitted, tmp_path / "law")
    loaded = statrs_py.load(tmp_path / "law")
    assert_equal(loaded.standard_errors, fitted.standard_errors)
    assert loaded.components[1].standard_errors == fitted.components[1].standard_errors


def test_a_subclass_is_refused(tmp_path):
    class Own(d.Normal):
        pass

    with pytest.raises(TypeError, match="got a Own"):
        statrs_py.save(Own(), tmp_path / "law")


def test_a_law_saved_in_format_2_opens():
    law = statrs_py.load(EXAMPLES / "laws" / "version-2.npz")
    assert_allclose(law.pmf(0), 0.25 * np.exp(-1))
