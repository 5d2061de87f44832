"""``InverseTransformSampler(logpdf=…)``."""

import ctypes
import math

import numpy as np
import pytest
from scipy import special, stats

from statrs_py.sampling import InverseTransformSampler, MonteCarloWarning
from tests.sampling.test_inversion import INF, PDFS, UNIFORMS, u_error


@pytest.mark.parametrize("name", PDFS)
def test_the_logarithm_of_a_pdf_gives_its_law(name):
    pdf, cdf, domain = PDFS[name]
    sampler = InverseTransformSampler(logpdf=lambda x: np.log(pdf(x)) - 2000, domain=domain)
    assert u_error(sampler, cdf) < 1e-10
    assert sampler.mass == 0


@pytest.mark.parametrize(("wins", "losses"), [(600, 400), (60_000, 40_000), (3, 10**5)])
def test_a_posterior_that_underflows(wins, losses):
    calls = []

    def logpdf(p):
        calls.append(len(p))
        return wins * np.log(p) + losses * np.log1p(-p)

    sampler = InverseTransformSampler(logpdf=logpdf, domain=(0, 1))
    assert u_error(sampler, stats.beta(wins + 1, losses + 1).cdf) < 1e-10
    assert sampler.log_mass == pytest.approx(special.betaln(wins + 1, losses + 1), abs=1e-9)
    assert sum(calls) < 100_000


@pytest.mark.parametrize(
    "peaks",
    [
        [(1234567.891, 1e-2)],
        [(0, 1), (-1e6, 1e-3)],
        [(7654321, 1), (7654421, 1)],
        [(3e-50, 1e-51)],
        [(3e50, 1e45)],
    ],
)
def test_narrow_peaks_are_climbed_from_afar(peaks):
    parts = [stats.norm(*peak) for peak in peaks]
    sampler = InverseTransformSampler(
        logpdf=lambda x: 900 + np.logaddexp.reduce([part.logpdf(x) for part in parts])
    )
    assert u_error(sampler, lambda x: np.mean([part.cdf(x) for part in parts], axis=0)) < 1e-10
    assert (sampler.mass, sampler.log_mass) == (INF, pytest.approx(900 + math.log(len(parts))))


def test_a_peak_that_only_the_integration_meets_moves_the_shift():
    # The kink draws the panels toward it; the first scan sees a smooth slope.
    def logpdf(x):
        return np.maximum(-abs(x - 0.7654321), 2000 - ((x - 0.7654321) / 1e-7) ** 2 / 2)

    sampler = InverseTransformSampler(logpdf=logpdf)
    assert u_error(sampler, stats.norm(0.7654321, 1e-7).cdf) < 1e-10


def test_scalar_and_compiled_functions_give_the_same_quantiles():
    def logpdf(x):
        return -x * x - 5000

    compiled = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(logpdf)
    expected = InverseTransformSampler(logpdf=logpdf).ppf(UNIFORMS)
    for options in {"logpdf": compiled}, {"logpdf": logpdf, "vectorized": False}:
        np.testing.assert_array_equal(InverseTransformSampler(**options).ppf(UNIFORMS), expected)


def test_a_logarithm_with_too_few_digits_warns():
    with pytest.warns(MonteCarloWarning, match="logpdf is too rough, or has too few"):
        InverseTransformSampler(logpdf=lambda x: -x * x - 1e10)


@pytest.mark.parametrize(
    ("logpdf", "domain", "message"),
    [
        (np.zeros_like, None, "not integrable"),
        (lambda x: x, None, "not integrable"),
        (lambda x: -np.log(x), (0, 1), "not integrable"),
        (lambda x: -2 * np.log(x), (0, 1), "not integrable"),
        (lambda x: np.log(x) - x, None, "is NaN at x = -.*pass domain="),
        (lambda x: np.full_like(x, -INF), None, "pdf is 0 at all"),
        (lambda x: -x * x - 1e30, None, "needs a constant taken out"),
    ],
)
def test_a_bad_logpdf_is_refused(logpdf, domain, message):
    with pytest.raises(ValueError, match=message):
        InverseTransformSampler(logpdf=logpdf, domain=domain)
