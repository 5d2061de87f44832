import ctypes
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from statrs_py.sampling import InverseTransformSampler, MonteCarloWarning
from tests.reference import sampling as reference

TAIL = np.geomspace(1e-12, 1e-3, 200)
UNIFORMS = np.sort(np.concatenate([TAIL, np.random.default_rng(0).random(5000), 1 - TAIL]))
INF = math.inf


def u_error(sampler, cdf):
    """The distance from u to the probabilities of the floats on either side of its quantile."""
    x = sampler.ppf(UNIFORMS)
    below, above = cdf(np.nextafter(x, -INF)), cdf(np.nextafter(x, INF))
    return max((below - UNIFORMS).max(), (UNIFORMS - above).max())


def mixture(*parts):
    """The pdf and cdf of an equal mixture."""
    return (
        lambda x: sum(part.pdf(x) for part in parts) / len(parts),
        lambda x: sum(part.cdf(x) for part in parts) / len(parts),
    )


normal = stats.norm
HISTOGRAM = stats.rv_histogram(
    ([3, 0, 1, 7, 2], [-0.37, 0.11, 1 / 3, 1.9, 2.01, 4.7]), density=True
)
PDFS = {
    "normal": (lambda x: np.exp(-x * x / 2), special.ndtr, None),
    "modes at 0 and 30": (*mixture(normal(0), normal(30)), None),
    "modes at 0 and -4321": (*mixture(normal(0), normal(-4321)), None),
    "a spike on a Cauchy": (*mixture(stats.cauchy(), normal(13.7, 0.02)), None),
    "centred on 170": (*mixture(normal(170, 1)), None),
    "centred on 123456": (*mixture(normal(123456, 3)), None),
    "a wide domain": (*mixture(normal(170, 1)), (-1e9, 1e9)),
    "a timestamp": (*mixture(normal(1.7e9, 1)), (1.7e9 - 50, 1.7e9 + 60)),
    "tiny scale": (*mixture(normal(4e-21, 1e-21)), None),
    "huge scale": (*mixture(normal(0, 1e30)), None),
    "cauchy": (lambda x: 1 / (1 + x * x), stats.cauchy.cdf, None),
    "pareto": (lambda x: x**-1.25, stats.pareto(0.25).cdf, (1, INF)),
    "pole at 0": (lambda x: x**-0.5, np.sqrt, (0, 1)),
    "strong pole": (lambda x: x**-0.999 * np.exp(-x), stats.gamma(1e-3).cdf, (0, INF)),
    "poles at both ends": (
        lambda x: (1 - x * x) ** -0.5,
        lambda x: np.arccos(-x.clip(-1, 1)) / np.pi,
        (-1, 1),
    ),
    "arcsine": (
        stats.arcsine.pdf,
        lambda x: np.arctan2(x.clip(0) ** 0.5, (1 - x).clip(0) ** 0.5) * 2 / np.pi,
        (0, 1),
    ),
    "pole at 5": (lambda x: (5 - x) ** -0.8, lambda x: 1 - np.abs(5 - x) ** 0.2 * (x < 5), (4, 5)),
    "log pole": (lambda x: -np.log(x), lambda x: x - special.xlogy(x, x), (0, 1)),
    "inner pole": (
        lambda x: np.abs(x - 0.5) ** -0.5,
        lambda x: 0.5 + np.sign(x - 0.5) * np.sqrt(np.abs(x - 0.5) / 2),
        (0, 1),
    ),
    "steps and a gap": (HISTOGRAM.pdf, HISTOGRAM.cdf, None),
    "box": (lambda x: (x > 2) & (x < math.pi), stats.uniform(2, math.pi - 2).cdf, None),
    "kink": (*mixture(stats.laplace(0.123)), None),
    "overflowing tail": (lambda x: np.exp(-x) / (1 + np.exp(-x)) ** 2, special.expit, None),
    "overflowing power": (lambda x: x**50 * np.exp(-x), stats.gamma(51).cdf, (0, INF)),
    "tiny values": (lambda x: 1e-250 * np.exp(-x), stats.expon.cdf, (0, INF)),
    "lognormal": (*mixture(stats.lognorm(5)), None),
}


@pytest.mark.parametrize(("pdf", "cdf", "domain"), PDFS.values(), ids=PDFS)
def test_u_error_from_a_pdf(pdf, cdf, domain):
    assert u_error(InverseTransformSampler(pdf=pdf, domain=domain), cdf) < 1e-10


@pytest.mark.parametrize(("pdf", "cdf", "domain"), PDFS.values(), ids=PDFS)
def test_u_error_from_a_cdf(pdf, cdf, domain):
    assert u_error(InverseTransformSampler(cdf=cdf, domain=domain), cdf) < 1e-10


@given(
    st.lists(
        st.tuples(st.floats(-5, 5), st.floats(0.1, 3), st.floats(0.01, 9)), min_size=1, max_size=4
    ),
    st.floats(-6, -1),
    st.floats(1, 6),
)
def test_quantiles_match_the_reference(bumps, low, high):
    def pdf(x):
        return sum(height / (1 + ((x - at) / width) ** 2) ** 2 for at, width, height in bumps)

    uniforms = UNIFORMS[::100]
    x = InverseTransformSampler(pdf=pdf, domain=(low, high)).ppf(uniforms)
    np.testing.assert_allclose(reference.cdf(pdf, low, high, x), uniforms, rtol=0, atol=1e-10)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=30).filter(any), st.integers(-99, 99))
def test_discrete_quantiles_match_the_reference(masses, first):
    sampler = InverseTransformSampler(pmf=masses, domain=(first, first + len(masses) - 1))
    expected = first + reference.discrete_quantiles(masses, UNIFORMS)
    np.testing.assert_array_equal(sampler.ppf(UNIFORMS), expected)


@pytest.mark.parametrize(
    "law",
    [
        stats.binom(10, 0.5),
        stats.poisson(3),
        stats.poisson(1.23e7),
        stats.dlaplace(0.3, -7),
        stats.geom(1e-3),
    ],
)
def test_a_pmf_is_found_without_a_domain(law):
    uniforms = UNIFORMS[200:-200:50]
    np.testing.assert_array_equal(
        InverseTransformSampler(pmf=law.pmf).ppf(uniforms), law.ppf(uniforms)
    )


@pytest.mark.parametrize("atom", [1001, 12_347, -30_001, 250_000, 2**20])
def test_a_lone_atom_is_found(atom):
    sampler = InverseTransformSampler(pmf=lambda k: 1.0 * (k == 0) + 3.0 * (k == atom))
    assert sampler.mass == 4
    assert sampler.ppf(0.5) == atom


@pytest.mark.parametrize("atom", [50_000, 10**6, 2**20])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_round_atom_is_found_when_zero_is_outside_the_domain(atom, sign):
    sampler = InverseTransformSampler(
        pmf=lambda k: 1.0 * (k == sign * 3) + 3.0 * (k == sign * atom),
        domain=sorted([sign, sign * INF]),
    )
    assert (sampler.mass, sampler.ppf(0.5)) == (4, sign * atom)


@pytest.mark.parametrize(
    ("far", "share"),
    [
        (lambda k: 1e-8 * (k == 1e8), 1e-8),
        (lambda k: 1e-9 * (k == 1e14), 1e-9),
        (lambda k: 1.0 * (k == 1e15), 0.5),
        (lambda k: 1e-3 * ((k == 2**40) | (k == 2**40 - 1)), 2e-3),
        (lambda k: 1e-9 * (k % 10 == 0) * (k > 1e8) * np.exp(-k / 1e8), 3.7e-3),
    ],
)
def test_the_mass_beyond_the_table_is_weighed(far, share, monkeypatch):
    monkeypatch.setattr("statrs_py.sampling._lattice._LONGEST_TABLE", 1 << 16)
    with pytest.warns(MonteCarloWarning, match="never drawn"):
        sampler = InverseTransformSampler(pmf=lambda k: (k == 3) + far(k), domain=(1, INF))
    assert sampler.u_error == pytest.approx(share, rel=0.5)


def test_scalar_formulas_may_overflow_in_the_tails():
    logistic = InverseTransformSampler(
        pdf=lambda x: math.exp(-x) / (1 + math.exp(-x)) ** 2, vectorized=False
    )
    assert u_error(logistic, special.expit) < 1e-10
    planck = InverseTransformSampler(
        pdf=lambda x: x**3 / (math.exp(x) - 1), domain=(0, INF), vectorized=False
    )
    assert planck.mass == pytest.approx(math.pi**4 / 15, rel=1e-11)
    poisson = InverseTransformSampler(
        pmf=lambda k: 3**k / math.factorial(k), domain=(0, INF), vectorized=False
    )
    assert poisson.mass == pytest.approx(math.exp(3))


def test_a_cdf_keeps_its_atoms():
    censored = InverseTransformSampler(
        cdf=lambda x: np.where(x < 0, 0, special.ndtr(x)), domain=(0, INF)
    )
    assert censored.ppf([0.01, 0.49]).tolist() == [0, 0]
    assert censored.ppf(0.975) == pytest.approx(1.959963985)
    poisson = InverseTransformSampler(cdf=stats.poisson(3).cdf)
    uniforms = UNIFORMS[200:-200]
    np.testing.assert_array_equal(poisson.ppf(uniforms), stats.poisson(3).ppf(uniforms))


def test_each_way_of_writing_the_law_gives_the_same_draws():
    compiled = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda x: x)
    batch = InverseTransformSampler(pdf=lambda x: x, domain=(0, 2))
    draws = batch.sample(20_000, rng=3)
    for other in (
        InverseTransformSampler(pdf=compiled, domain=(0, 2)),
        InverseTransformSampler(pdf=float, domain=(0, 2), vectorized=False),
        pickle.loads(pickle.dumps(batch)),
    ):
        np.testing.assert_array_equal(other.sample(20_000, rng=3), draws)
    given_ppf = InverseTransformSampler(ppf=lambda u: 2 * np.sqrt(u)).sample(20_000, rng=3)
    for sample in (draws, given_ppf):
        assert stats.kstest(sample, lambda x: x * x / 4).pvalue > 0.01


def test_shapes_and_ends():
    sampler, rng = InverseTransformSampler(pdf=np.exp, domain=(-INF, 0)), np.random.default_rng(0)
    assert isinstance(sampler.sample(rng=rng), float)
    assert sampler.sample(rng=rng) != sampler.sample(rng=rng)
    assert sampler.sample((2, 0, 3)).shape == (2, 0, 3)
    assert sampler.ppf([[0, 1]]).tolist() == [[-INF, 0]]
    with pytest.raises(ValueError, match=r"u must be in \[0, 1\], got nan"):
        sampler.ppf([0.5, np.nan])


def test_says_when_mass_may_be_missing():
    pdf, cdf = mixture(normal(0), normal(1e6, 1e-3))
    with pytest.warns(MonteCarloWarning, match="peak near x = (1000000|999999.99)"):
        InverseTransformSampler(pdf=pdf)
    assert u_error(InverseTransformSampler(pdf=pdf, points=[1e6]), cdf) < 1e-10
    with pytest.warns(MonteCarloWarning, match="u-error is about"):
        InverseTransformSampler(pdf=lambda x: np.sinc(x) ** 2)
    with pytest.warns(MonteCarloWarning, match="never drawn"):
        InverseTransformSampler(pmf=lambda k: 1 / (k * k), domain=(1, INF))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pdf": lambda x: x, "domain": (-1, 1)}, "pdf is negative, -0.9"),
        ({"pdf": lambda x: np.sqrt(x) * np.exp(-x)}, "pdf is NaN at x = -"),
        ({"pdf": lambda x: np.where(x > 3, np.nan, np.exp(-x * x))}, "pdf is NaN at x = 3.0"),
        ({"pdf": lambda x: 1 / x, "domain": (0, 1)}, "not integrable"),
        ({"pdf": lambda x: 1 / (1 - x), "domain": (0, 1)}, "not integrable"),
        ({"pdf": lambda x: x**-2, "domain": (0, 1)}, "not integrable"),
        ({"pdf": lambda x: 1 / x, "domain": (1, INF)}, "not integrable"),
        ({"pdf": lambda x: x**4 / (1 + x**5), "domain": (0, INF)}, "not integrable"),
        ({"pdf": np.ones_like}, "not integrable"),
        ({"pdf": np.exp}, "not integrable"),
        ({"pdf": np.zeros_like}, "pdf is 0 at all"),
        ({"pdf": np.exp, "domain": (1, 0)}, "domain must be"),
        ({"cdf": np.sin, "domain": (0, 2)}, "cdf falls from"),
        ({"cdf": lambda x: x}, "pass domain="),
        ({"cdf": lambda x: special.expit(x) / 2}, "must tend to 1"),
        ({"pmf": [1, -2]}, "pmf is -2.0 at index 1"),
        ({"pmf": lambda k: 0.5**k}, "pass domain="),
        ({"pmf": lambda k: 1 / k, "domain": (1, INF)}, "not summable"),
        ({"ppf": lambda u: -np.log(u)}, "ppf must not fall"),
        ({"ppf": special.ndtri, "domain": (0, 1)}, "not in the domain"),
    ],
)
def test_a_bad_law_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        InverseTransformSampler(**arguments)


@pytest.mark.parametrize("vectorized", [True, False])
@pytest.mark.parametrize("error", [KeyError, ZeroDivisionError])
@pytest.mark.parametrize("kind", ["pdf", "logpdf", "cdf", "pmf", "ppf"])
def test_an_exception_reaches_the_caller(kind, error, vectorized):
    def broken(x):
        raise error("mine")

    with pytest.raises(error, match="mine"):
        InverseTransformSampler(**{kind: broken}, vectorized=vectorized)


@pytest.mark.parametrize("atom", [123_457, -1_234_567])
def test_a_lone_atom_between_the_probes_is_found(atom):
    mixture = InverseTransformSampler(
        pmf=lambda k: 0.9 * stats.binom.pmf(k, 9, 0.5) + 0.1 * (k == atom)
    )
    assert mixture.mass == pytest.approx(1)
    pair = InverseTransformSampler(pmf=lambda k: 1.0 * (k == 3) + (k == atom))
    assert set(pair.sample(50, rng=0).tolist()) == {3, atom}


def test_a_mixture_with_a_part_out_of_reach_warns():
    with pytest.warns(MonteCarloWarning, match="sum to 0.9"):
        InverseTransformSampler(pmf=lambda k: 0.9 * (k == 0) + 0.1 * (k == 1_234_567_891))
