"""Draws, densities, tails and quantiles of the named distributions.

Our time includes making the distribution, except for single draws. SciPy's samplers are set up
beforehand, and MKL has its fastest generator of full quality.
"""

import importlib
import math

import numpy as np

from benchmarks.row import OURS, Row

CALLS = 10_000

SCIPY_ORDER = {
    "TruncatedNormal": lambda mean, sd, low, high: (low, high),
    "VonMises": lambda mu, kappa: (kappa, mu),
    "Hypergeometric": lambda good, bad, drawn: (good + bad, good, drawn),
}


def law(name):
    return getattr(importlib.import_module("statrs_py.distributions"), name)


def mkl_generator():
    import mkl_random

    return mkl_random.MKLRandomState(1, brng="SFMT19937")


def ours(name, size):
    def prepare(parameters):
        make, rng = law(name), np.random.default_rng(0)
        return lambda: make(*parameters).sample(size, rng=rng)

    return prepare


def generator_peers(method, size, arguments):
    """MKL and NumPy, whose methods have the same names."""

    def draw(generator, size, *parameters):
        return getattr(generator, method)(*arguments(*parameters), size=size)

    return by_hand(size, draw)


def guide_table(probabilities, size):
    def prepare(parameters):
        from scipy import stats
        from scipy.stats.sampling import DiscreteGuideTable

        rng = np.random.default_rng(2)
        table = DiscreteGuideTable(probabilities(stats, *parameters), random_state=rng)
        return lambda: table.rvs(size)

    return {"DiscreteGuideTable": prepare}


def numerical_inverse(size):
    def prepare(parameters):
        from scipy.stats.sampling import NumericalInversePolynomial

        _, _, low, high = parameters
        mode = max(low, 0)

        class Density:
            def pdf(self, x):
                return math.exp((mode**2 - x**2) / 2)

        rng = np.random.default_rng(2)
        inverse = NumericalInversePolynomial(
            Density(), domain=(low, high), center=mode, random_state=rng
        )
        return lambda: inverse.rvs(size)

    return {"NumericalInversePolynomial": prepare}


def scipy_draws(name, size):
    def prepare(parameters):
        from scipy import stats

        frozen, rng = getattr(stats, name)(*parameters), np.random.default_rng(2)
        return lambda: frozen.rvs(size, random_state=rng)

    return {"SciPy": prepare}


def by_hand(size, formula):
    """MKL and NumPy, drawing by ``formula(generator, size, *parameters)``."""

    def peer(make_generator):
        def prepare(parameters):
            generator = make_generator()
            return lambda: formula(generator, size, *parameters)

        return prepare

    return {"mkl_random": peer(mkl_generator), "NumPy": peer(lambda: np.random.default_rng(1))}


def inverse_gamma(generator, size, shape):
    return 1 / generator.standard_gamma(shape, size)


def pareto(generator, size, a):
    return 1 + generator.pareto(a, size)


def hypergeometric_table(size):
    def probabilities(stats, good, bad, drawn):
        return stats.hypergeom.pmf(np.arange(drawn + 1), good + bad, good, drawn)

    return guide_table(probabilities, size)


def shares_below(name):
    """The shares of the draws under each of three quantiles, or else under the mean."""

    def answer(parameters, draws):
        distribution = law(name)(*parameters)
        if name == "Geometric":
            # MKL counts from 0.
            draws = draws - draws.min() + 1
        if distribution.event_shape or distribution.batch_shape:
            levels = [distribution.mean()]
        else:
            levels = distribution.ppf([0.05, 0.5, 0.95])
        return [float(np.mean(draws <= level)) for level in levels], len(draws)

    return answer


def same_shares(first, second):
    return np.allclose(first[0], second[0], rtol=0, atol=3.5 / math.sqrt(first[1]))


def draws(name, shown, parameters, method, size, *, arguments=None, peers=None, work=None):
    """``parameters`` is a tuple, or makes one from a generator."""
    work, target = work or ("draws/other", 6)
    if method:
        peers = generator_peers(method, size, arguments or (lambda *given: given)) | (peers or {})
    return Row(
        work,
        f"{name}({shown}), 1e{round(math.log10(size))}",
        lambda: parameters(np.random.default_rng(3)) if callable(parameters) else parameters,
        {OURS: ours(name, size), **peers},
        shares_below(name),
        same_shares,
        target,
    )


def fixed(name, parameters, method, size, **options):
    return draws(name, ", ".join(map(str, parameters)), parameters, method, size, **options)


def numpy_alone(method, size):
    return {"NumPy": generator_peers(method, size, lambda *given: given)["NumPy"]}


def binomial_table(size):
    return guide_table(lambda stats, n, p: stats.binom.pmf(np.arange(n + 1), n, p), size)


def covariance(width):
    def parameters(rng):
        mixing = rng.normal(size=(width, 2 * width))
        return rng.normal(size=width), mixing @ mixing.T

    return parameters


def normal_vector_peers(size):
    def with_mkl(parameters):
        generator, (mean, cov) = mkl_generator(), parameters
        return lambda: generator.multinormal_cholesky(mean, np.linalg.cholesky(cov), size=size)

    def with_numpy(parameters):
        rng = np.random.default_rng(1)
        return lambda: rng.multivariate_normal(*parameters, size=size, method="cholesky")

    return {"mkl_random": with_mkl, "NumPy": with_numpy}


def varying(name, shown, method, *ranges):
    """A draw for each of 1e6 sets of parameters, uniform on their ranges."""

    def parameters(rng):
        draw = rng.integers if name == "Hypergeometric" else rng.uniform
        return [draw(*r, 10**6) if isinstance(r, tuple) else r for r in ranges]

    peers = generator_peers(method, 10**6, lambda *given: given)
    if method != "poisson":
        # With these arrays mkl_random is slower than NumPy at 1e5 draws, and crashes at 1e6.
        del peers["mkl_random"]
    return draws(name, shown, parameters, None, 10**6, peers=peers, work=("draws/arrays", 6))


def single(name, parameters, method):
    def with_ours(parameters):
        sample, rng = law(name)(*parameters).sample, np.random.default_rng(0)
        return lambda: np.array([sample(rng=rng) for _ in range(CALLS)])

    def with_numpy(parameters):
        draw = getattr(np.random.default_rng(1), method)
        return lambda: np.array([draw(*parameters) for _ in range(CALLS)])

    contenders = {OURS: with_ours, "NumPy": with_numpy}
    shape = f"{name}({', '.join(map(str, parameters))}), one draw"
    return Row(
        "draws/single",
        shape,
        lambda: parameters,
        contenders,
        shares_below(name),
        same_shares,
        units=lambda _: CALLS,
    )


def quantiles(name, peer, shown, parameters, work=("ppf/discrete", 100), size=10**6):
    def data():
        rng = np.random.default_rng(4)
        return rng.random(size), parameters(rng) if callable(parameters) else parameters

    def with_ours(data):
        make = law(name)
        return lambda: make(*data[1]).ppf(data[0])

    def with_scipy(data):
        from scipy import stats

        return lambda: getattr(stats, peer).ppf(data[0], *data[1])

    return Row(
        work[0],
        f"{name}({shown}), 1e{round(math.log10(size))} values",
        data,
        {OURS: with_ours, "SciPy": with_scipy},
        lambda _, k: float(k @ np.arange(k.size)),
        lambda first, second: first == second,
        work[1],
    )


def function(name, peer, method, shown, parameters, size):
    """A density, tail or quantile, at ``size`` draws of the law or at one number."""

    def data():
        rng = np.random.default_rng(5)
        values = parameters(rng) if callable(parameters) else parameters
        is_quantile = method in ("ppf", "isf")
        return rng.random(size) if is_quantile else law(name)(*values).sample(size, rng), values

    def with_ours(data):
        make = law(name)
        return lambda: getattr(make(*data[1]), method)(data[0])

    def with_scipy(data):
        from scipy import stats

        values = SCIPY_ORDER.get(name, lambda *given: given)(*data[1])
        return lambda: getattr(getattr(stats, peer), method)(data[0], *values)

    count = f"1e{round(math.log10(size))} values" if size else "one value"
    return Row(
        "functions",
        f"{name}({shown}).{method}, {count}",
        data,
        {OURS: with_ours, "SciPy": with_scipy},
        lambda _, values: np.ravel(values)[:1000].tolist(),
        lambda first, second: np.allclose(first, second, rtol=1e-9, atol=0),
    )


def spread(*ranges):
    return lambda rng: [rng.uniform(*ends, 10**5) for ends in ranges]


SMALL, MIDDLE, LARGE = 10**5, 10**6, 10**7
NORMAL = ("draws/normal", 4)
FEW = ("draws/few", 1)
PPF_ARRAYS = ("ppf/arrays", 1)

ROWS = [
    *(fixed("Normal", (0, 1), "normal", size, work=NORMAL) for size in (SMALL, MIDDLE, LARGE)),
    fixed("Uniform", (0, 1), "uniform", MIDDLE),
    fixed("Uniform", (0, 1), "uniform", LARGE),
    fixed("TruncatedNormal", (0, 1, -1, 2), None, MIDDLE, peers=numerical_inverse(MIDDLE)),
    fixed("TruncatedNormal", (0, 1, 8, math.inf), None, SMALL, peers=numerical_inverse(SMALL)),
    fixed("LogNormal", (0, 1), "lognormal", MIDDLE),
    fixed("Exponential", (2,), "exponential", MIDDLE),
    fixed("Gamma", (2.5,), "gamma", LARGE),
    fixed("Gamma", (0.3,), "gamma", SMALL),
    fixed("Beta", (2, 3), "beta", MIDDLE),
    fixed("Beta", (0.5, 0.5), "beta", MIDDLE),
    fixed("ChiSquared", (4,), "chisquare", MIDDLE),
    fixed("StudentT", (5,), "standard_t", MIDDLE),
    fixed("Cauchy", (), "standard_cauchy", MIDDLE),
    fixed("Laplace", (0, 1), "laplace", MIDDLE),
    fixed("Weibull", (1.5,), "weibull", MIDDLE),
    fixed("InverseGamma", (3,), None, MIDDLE, peers=by_hand(MIDDLE, inverse_gamma)),
    fixed("F", (5, 20), "f", MIDDLE),
    fixed("Pareto", (3,), None, MIDDLE, peers=by_hand(MIDDLE, pareto)),
    fixed(
        "GeneralizedExtremeValue", (-0.1,), None, MIDDLE, peers=scipy_draws("genextreme", MIDDLE)
    ),
    # mkl_random's draws are wrong here: their mean cosine is 0.763, and the law's is 0.698.
    fixed("VonMises", (0, 2), None, MIDDLE, peers=numpy_alone("vonmises", MIDDLE)),
    fixed("VonMises", (0, 0.5), "vonmises", SMALL),
    fixed("Bernoulli", (0.3,), "binomial", MIDDLE, arguments=lambda p: (1, p)),
    fixed("Binomial", (10, 0.5), "binomial", LARGE, peers=binomial_table(LARGE)),
    fixed("Binomial", (1000, 0.3), "binomial", SMALL, peers=binomial_table(SMALL)),
    fixed("Binomial", (10**8, 0.3), "binomial", MIDDLE),
    fixed("Poisson", (3,), "poisson", MIDDLE),
    fixed("Poisson", (1000,), "poisson", SMALL),
    fixed("Poisson", (10**8,), "poisson", MIDDLE),
    fixed("Geometric", (0.2,), "geometric", MIDDLE),
    fixed("NegativeBinomial", (5, 0.3), "negative_binomial", MIDDLE),
    fixed(
        "Hypergeometric",
        (70, 130, 50),
        "hypergeometric",
        MIDDLE,
        peers=hypergeometric_table(MIDDLE),
    ),
    fixed("Hypergeometric", (10**8, 10**8, 10**7), "hypergeometric", SMALL),
    draws(
        "Categorical",
        "1000 categories",
        lambda rng: (rng.dirichlet(np.ones(1000)),),
        None,
        MIDDLE,
        peers=guide_table(lambda _, p: p, MIDDLE),
    ),
    draws(
        "MultivariateNormal", "d=3", covariance(3), None, MIDDLE, peers=normal_vector_peers(MIDDLE)
    ),
    draws(
        "MultivariateNormal", "d=50", covariance(50), None, SMALL, peers=normal_vector_peers(SMALL)
    ),
    fixed("Dirichlet", ([1, 2, 3],), "dirichlet", MIDDLE),
    fixed("Multinomial", (20, [0.2, 0.3, 0.5]), "multinomial", SMALL),
    varying("Normal", "-1..1, 1..2", "normal", (-1, 1), (1, 2)),
    varying("Gamma", "0.1..5", "gamma", (0.1, 5)),
    varying("Poisson", "0..50", "poisson", (0, 50)),
    varying("Binomial", "100, 0..1", "binomial", 100, (0, 1)),
    varying("VonMises", "0, 0..20", "vonmises", 0, (0, 20)),
    varying("Hypergeometric", "1..500, 500, 200", "hypergeometric", (1, 500), 500, 200),
    fixed("Normal", (0, 1), "normal", 10**3, work=FEW),
    fixed("Gamma", (2.5,), "gamma", 10**3, work=FEW),
    fixed("Poisson", (1000,), "poisson", 10**4, work=FEW),
    fixed("Multinomial", (20, [0.2, 0.3, 0.5]), "multinomial", 10, work=FEW),
    single("Normal", (0.0, 1.0), "normal"),
    single("Binomial", (100, 0.3), "binomial"),
    quantiles("Binomial", "binom", "10, 0.5", (10, 0.5)),
    quantiles("Binomial", "binom", "10000, 0.3", (10000, 0.3)),
    quantiles("Poisson", "poisson", "3", (3,)),
    quantiles("Poisson", "poisson", "1000", (1000,)),
    quantiles("NegativeBinomial", "nbinom", "5, 0.3", (5, 0.3)),
    quantiles("Poisson", "poisson", "0..50", spread((0, 50)), PPF_ARRAYS, SMALL),
    function("Normal", "norm", "cdf", "0, 1", (0, 1), None),
    function("Normal", "norm", "cdf", "0, 1", (0, 1), MIDDLE),
    function("Gamma", "gamma", "pdf", "2.5", (2.5,), MIDDLE),
    function("Gamma", "gamma", "ppf", "2.5", (2.5,), SMALL),
    function("Beta", "beta", "cdf", "20.5, 300", (20.5, 300), SMALL),
    function("StudentT", "t", "isf", "7", (7,), 100),
    function("TruncatedNormal", "truncnorm", "ppf", "0, 1, -0.5, 3", (0, 1, -0.5, 3), SMALL),
    function("StudentT", "t", "logpdf", "1..50", spread((1, 50)), SMALL),
    function("Poisson", "poisson", "logpmf", "0..50", spread((0, 50)), SMALL),
    function("Poisson", "poisson", "cdf", "0..50", spread((0, 50)), SMALL),
    function("Normal", "norm", "logcdf", "0, 1", (0, 1), MIDDLE),
    function("Gamma", "gamma", "logsf", "2.5", (2.5,), SMALL),
    function("F", "f", "sf", "5, 20", (5, 20), SMALL),
    function("VonMises", "vonmises", "cdf", "0, 2", (0, 2), SMALL),
    function("Hypergeometric", "hypergeom", "sf", "700, 1300, 500", (700, 1300, 500), 100),
]
