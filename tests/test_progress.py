import sys
import time

import numpy as np
import pytest

import statrs_py
from statrs_py import _progress
from statrs_py.distributions import Normal
from statrs_py.montecarlo import expectation
from statrs_py.sampling import InverseTransformSampler


@pytest.fixture(autouse=True)
def no_delay(monkeypatch):
    monkeypatch.setattr(_progress, "_DELAY", 0)
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    monkeypatch.setattr("threading.main_thread", _progress.threading.current_thread)
    yield
    statrs_py.set_progress(None)


def slow_call_of_the_core():
    """The core polls between batches, and this function takes two."""

    def cdf(x):
        time.sleep(0.15)
        return x

    InverseTransformSampler(cdf=cdf, domain=(0, 1))


def loop_in_python():
    expectation(np.square, Normal(0, 1), 10, rng=0)


@pytest.mark.parametrize(
    ("call", "shown"),
    [
        (slow_call_of_the_core, "InverseTransformSampler: working"),
        (loop_in_python, "expectation:   0%"),
    ],
)
@pytest.mark.parametrize(
    ("choice", "is_terminal", "shows"),
    [(None, True, True), (None, False, False), (True, False, True), (False, True, False)],
)
def test_a_bar_shows_only_where_wanted(
    call, shown, choice, is_terminal, shows, capsys, monkeypatch
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    statrs_py.set_progress(choice)
    call()
    output = capsys.readouterr()
    assert output.out == ""
    assert shown in output.err if shows else output.err == ""


def test_a_failed_call_closes_its_bar(capsys):
    statrs_py.set_progress(True)
    with pytest.raises(ZeroDivisionError):
        expectation(lambda x: 1 / 0, Normal(0, 1))
    capsys.readouterr()
    loop_in_python()
    assert "expectation" in capsys.readouterr().err


def test_a_bar_that_was_never_closed_hides_no_later_one(capsys):
    statrs_py.set_progress(True)
    (lambda: _progress.Bar())()
    loop_in_python()
    assert "expectation" in capsys.readouterr().err
