"""SciPy's spellings get an error that gives ours."""

import inspect
import math
import re

import numpy as np
import pytest
from scipy import stats

from statrs_py import distributions as d
from statrs_py.distributions._spellings import LAWS

VALUES = {"a": 2.0, "b": 3.0, "c": 0.25, "s": 0.5, "loc": 0.5, "scale": 1.5, "kappa": 2.0}
VALUES |= {"df": 4.0, "dfn": 3.0, "dfd": 7.0, "mu": 2.5, "p": 0.3, "n": 9, "M": 20, "N": 6}
VECTORS = ("dirichlet", "multi", "truncate")


@pytest.mark.parametrize("theirs", [call for call in LAWS if not call.startswith(VECTORS)])
def test_each_translation_is_the_same_law(theirs):
    peer = eval(theirs, vars(stats) | VALUES)
    ours = eval(LAWS[theirs], vars(d) | vars(math) | VALUES)
    q = [0.1, 0.45, 0.8]
    np.testing.assert_allclose(ours.ppf(q), peer.ppf(q), rtol=1e-7)


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("d.norm", AttributeError, "norm(loc, scale) is Normal(mean=loc, sd=scale) here"),
        ("from statrs_py.distributions import t", ImportError, "is StudentT(df, loc, scale)"),
        ("d.skewnorm", AttributeError, "from scipy.stats import skewnorm"),
        ("from statrs_py.distributions import Nothing", ImportError, "cannot import name"),
        ("d.Normal(loc=1, scale=2)", TypeError, "Normal takes mean, sd, and no loc. SciPy's"),
        ("d.Uniform(0, scale=2)", TypeError, "Uniform(low=loc, high=loc + scale)"),
        ("d.Poisson(mu=3)", TypeError, "Poisson(lam=mu)"),
        ("d.Truncated(d.Normal(), lb=0)", TypeError, "Truncated(X, low=lb, high=ub)"),
        ("d.Normal().rvs(3)", AttributeError, "Normal has no rvs: make a law and call sample("),
        ("d.Dirichlet.rvs([1, 2])", AttributeError, "Dirichlet has no rvs"),
        ("d.Mixture([d.Normal()]).icdf", AttributeError, "Mixture has no icdf: call ppf(q)"),
        ("d.Poisson().pdf", AttributeError, "it is discrete, so call pmf(x)"),
    ],
)
def test_the_error_gives_our_spelling(code, error, message):
    with pytest.raises(error, match=re.escape(message)):
        exec(code)


def test_introspection_shows_only_our_names():
    assert "sample" in dir(d.Normal())
    assert not {"rvs", "pmf"} & set(dir(d.Normal()))
    assert list(inspect.signature(d.Normal).parameters) == ["mean", "sd"]
    assert list(inspect.signature(d.Truncated).parameters) == ["law", "low", "high"]
    assert d.Normal(sd=2).parameters == {"mean": 0, "sd": 2}
