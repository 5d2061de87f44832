"""Results and summaries, in a terminal and in a notebook."""

from xml.etree import ElementTree

import numpy as np
import pytest

from statrs_py import mcmc
from tests.mcmc.helpers import standard_normal, unchecked

NOISE = np.random.default_rng(0).normal(size=(4, 500, 1))


def html_cells(shown):
    rows = ElementTree.fromstring(shown._repr_html_()).iter("tr")
    return [[cell.text or "" for cell in row] for row in rows]


def test_names_are_shown_as_text():
    names = ["<b>a</b>", "R&D", "two\nlines\x1b[31m"]
    expected = ["<b>a</b>", "R&D", r"two\nlines\x1b[31m"]
    result = mcmc.metropolis(standard_normal, np.zeros(3), names=names, vectorized=True, rng=0)
    for shown in (result, result.summary()):
        heading, *rows = html_cells(shown)
        assert heading == ["", *result.summary()]
        assert [row[0] for row in rows] == expected
        assert [line.split() for line in repr(shown).splitlines()[-3:]] == rows
    assert repr(result).startswith("32 chains of 1,000 draws of 3 parameters: converged.\n")


def test_columns_line_up_in_an_ordinary_terminal():
    lines = repr(mcmc.Summary(NOISE.repeat(3, axis=2), ["beta", "x\u0304", "平均"])).splitlines()
    assert [len(line) - len(lines[0]) for line in lines] == [0, 0, 1, -2]
    assert len(lines[0]) <= 80


@pytest.mark.parametrize(
    ("offset", "scale"), [(0, 1), (1.7e9, 1), (2459000.5, 1e-4), (0, 1e-30), (1e40, 1e33), (0, 1e5)]
)
def test_the_digits_shown_resolve_the_spread(offset, scale):
    summary = mcmc.Summary(offset + scale * NOISE, ["a"])
    shown = dict(zip(*html_cells(summary), strict=True))
    for key in ("mean", "sd", "q5", "q50", "q95"):
        assert abs(float(shown[key]) - summary[key][0]) < 0.005 * scale


@pytest.mark.parametrize("value", [0.25, np.nan, np.inf])
def test_a_parameter_without_spread(value):
    assert html_cells(mcmc.Summary(np.full((2, 9, 1), value), ["a"]))[1][-1] == "nan"


def test_a_long_result_is_cut_short_and_says_so():
    with unchecked():
        result = mcmc.metropolis(standard_normal, np.zeros(30), proposal=1, draws=1, chains=1)
    headline, _, *rows = repr(result).splitlines()
    assert headline.startswith("1 chain of 1 draw of 30 parameters: NOT converged. The first 20")
    assert headline in result._repr_html_()
    assert (len(rows), len(html_cells(result.summary()))) == (20, 31)


@pytest.mark.parametrize(("draws", "names"), [(NOISE, ["a", "b"]), (NOISE[0], ["a"])])
def test_names_must_match_the_draws(draws, names):
    with pytest.raises(ValueError, match="for each of names"):
        mcmc.Summary(draws, names)
