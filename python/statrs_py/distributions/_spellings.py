"""Errors that give our spelling of SciPy's names for laws, their parameters and their methods."""

import functools
import inspect
import sys
from typing import Any, NoReturn

from statrs_py._base.peer_names import explain_missing_names

# A call of SciPy's, and the same law here.
LAWS = {
    "bernoulli(p)": "Bernoulli(p)",
    "beta(a, b)": "Beta(a, b)",
    "binom(n, p)": "Binomial(n, p)",
    "cauchy(loc, scale)": "Cauchy(loc, scale)",
    "chi2(df)": "ChiSquared(df)",
    "dirichlet(alpha)": "Dirichlet(alpha)",
    "expon(scale=scale)": "Exponential(scale)",
    "f(dfn, dfd)": "F(dfnum=dfn, dfden=dfd)",
    "gamma(a, scale=scale)": "Gamma(shape=a, scale=scale)",
    "genextreme(c, loc, scale)": "GeneralizedExtremeValue(c, loc, scale)",
    "geom(p)": "Geometric(p)",
    "hypergeom(M, n, N)": "Hypergeometric(ngood=n, nbad=M - n, nsample=N)",
    "invgamma(a, scale=scale)": "InverseGamma(shape=a, scale=scale)",
    "laplace(loc, scale)": "Laplace(loc, scale)",
    "lognorm(s, scale=scale)": "LogNormal(mean=log(scale), sigma=s)",
    "multinomial(n, p)": "Multinomial(n, pvals=p)",
    "multivariate_normal(mean, cov)": "MultivariateNormal(mean, cov)",
    "nbinom(n, p)": "NegativeBinomial(n, p)",
    "norm(loc, scale)": "Normal(mean=loc, sd=scale)",
    "pareto(b, scale=scale)": "Pareto(a=b, scale=scale)",
    "poisson(mu)": "Poisson(lam=mu)",
    "t(df, loc, scale)": "StudentT(df, loc, scale)",
    "truncnorm(a, b, loc, scale)": (
        "TruncatedNormal(mean=loc, sd=scale, low=loc + a * scale, high=loc + b * scale)"
    ),
    "uniform(loc, scale)": "Uniform(low=loc, high=loc + scale)",
    "vonmises(kappa, loc)": "VonMises(mu=loc, kappa=kappa)",
    "weibull_min(c, scale=scale)": "Weibull(a=c, scale=scale)",
    "truncate(X, lb, ub)": "Truncated(X, low=lb, high=ub)",
    # Special cases come after the law that they are a case of.
    "gumbel_r(loc, scale)": "GeneralizedExtremeValue(0, loc, scale)",
    "halfcauchy(scale=scale)": "Truncated(Cauchy(0, scale), low=0)",
    "halfnorm(scale=scale)": "TruncatedNormal(0, scale, low=0)",
    "rayleigh(scale=scale)": "Weibull(2, scale * sqrt(2))",
    "truncexpon(b, scale=scale)": "Truncated(Exponential(scale), high=b * scale)",
}


def _translation(name: str, side: int) -> str | None:
    """The first entry of ``LAWS`` with that name on SciPy's side (0) or on ours (1)."""
    pairs = (pair for pair in LAWS.items() if pair[side].startswith(f"{name}("))
    return next((f"SciPy's {theirs} is {ours} here" for theirs, ours in pairs), None)


def _explain_name(name: str) -> str | None:
    """What to write for a name of ``scipy.stats``; None for any other."""
    if translation := _translation(name, 0):
        return translation
    from scipy import stats

    if name in stats.__all__:
        return f"Take it from the peer: from scipy.stats import {name}"
    return None


def _explain_keywords(cls: type) -> None:
    """Makes the constructor's error for an unknown keyword give SciPy's call in our spelling."""
    translation, construct = _translation(cls.__name__, 1), vars(cls).get("__init__")
    if not (translation and construct):
        return
    names = list(inspect.signature(construct).parameters)[1:]

    @functools.wraps(construct)
    def checked(*arguments: Any, **keywords: Any) -> None:
        if not keywords:
            return construct(*arguments)
        for keyword in keywords:
            if keyword not in names:
                raise TypeError(
                    f"{cls.__name__} takes {', '.join(names)}, and no {keyword}. {translation}"
                )
        return construct(*arguments, **keywords)

    cls.__init__ = checked  # type: ignore[misc]


class _Respelt:
    """A method of SciPy's that has another name here. Looking it up is an ``AttributeError``.

    A ``__getattr__`` would do the same, but it slows every other look-up, and so single draws.
    """

    def __init__(self, name: str, remedy: str) -> None:
        self.name, self.remedy = name, remedy

    def __get__(self, law: Any, cls: type) -> NoReturn:
        shown = next(base.__name__ for base in cls.__mro__ if not base.__name__.startswith("_"))
        raise AttributeError(f"{shown} has no {self.name}: {self.remedy}")


_EVERY_LAW = {
    "rvs": "make a law and call sample(size, rng=seed), as in Normal(0, 1).sample(9, rng=0)",
    "random_state": "pass the seed or generator to each call, as in sample(size, rng=seed)",
    "stats": "call mean() and var()",
    "moment": "call mean() or var(), or statrs_py.montecarlo.expectation(f, law, size)",
    "expect": "call statrs_py.montecarlo.expectation(f, law, size)",
    "variance": "call var()",
    "standard_deviation": "call std()",
    "args": "read parameters",
    "kwds": "read parameters",
}
_UNIVARIATE = {
    "ccdf": "call sf(x)",
    "logccdf": "call logsf(x)",
    "icdf": "call ppf(q)",
    "iccdf": "call isf(q)",
}
METHODS = {
    "Distribution": _EVERY_LAW,
    "Univariate": _UNIVARIATE,
    "Continuous": {"pmf": "it is continuous, so call pdf(x)", "logpmf": "call logpdf(x)"},
    "Discrete": {"pdf": "it is discrete, so call pmf(x)", "logpdf": "call logpmf(x)"},
}


def explain_spellings(module: str) -> None:
    """Gives the module and its classes their errors, unseen by type checkers and by completion."""
    namespace = vars(sys.modules[module])
    explain_missing_names(module, _explain_name)
    for name in namespace["__all__"]:
        _explain_keywords(namespace[name])
    for base, remedies in METHODS.items():
        for name, remedy in remedies.items():
            setattr(namespace[base], name, _Respelt(name, remedy))
    namespace["Distribution"].__dir__ = _names


def _names(law: Any) -> list[str]:
    names = object.__dir__(law)
    return [name for name in names if not isinstance(inspect.getattr_static(law, name), _Respelt)]
