"""Each script in `examples` runs, and prints what it should."""

import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

EXPECTED = {
    "adult": ["3 columns became 7", "Manager adds 2.", "saved pipeline is right on 8"],
    "binomial": ["sd 0.049, in theory 0.050"],
    "market_regimes": ["calm: volatility 0.6%", "turbulent: volatility 1.3%"],
    "monty_hall": ["staying wins 0.3333, switching wins 0.6667", "Simulation: switching wins 0.66"],
    "one_density": ["Rejection: mean 0.", "Importance sampling: mean 0.", "Metropolis: mean 0."],
    "strings": ["Python: total =", "English: the total"],
    "textbook": [
        "w = [1. 1.] b = -3.0",
        "alpha = [2. 0. 5.]",
        "w = [0.5 0.5] b = -2.0",
        "[2, 3] at 1.803",
        "= 0.7500",
        "= 0.6512",
        "0.130218, path [2 2 2]",
        "cat and car: 0.4444",
    ],
    "tour": ["prefers: a e i o u", "5  0.24"],
}
SCRIPTS = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_example(script, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    pyplot.close("all")
    printed = capsys.readouterr().out
    assert [text for text in EXPECTED[script.stem] if text not in printed] == [], printed
