import sys
import time
from functools import partial

import numpy as np
import pytest
import tqdm.auto
import tqdm.notebook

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


def test_a_disabled_tqdm_shows_nothing(capsys, monkeypatch):
    statrs_py.set_progress(True)
    with monkeypatch.context() as patch:
        patch.setenv("TQDM_DISABLE", "1")
        loop_in_python()
    monkeypatch.setattr("tqdm.auto.tqdm", partial(tqdm.tqdm, disable=True))
    loop_in_python()
    assert capsys.readouterr().err == ""


def test_a_finished_bar_leaves_a_notebook(monkeypatch):
    signals = []

    class Widget(tqdm.notebook.tqdm):
        """tqdm's own way to close, without ipywidgets."""

        __init__ = tqdm.tqdm.__init__
        status_printer = staticmethod(tqdm.tqdm.status_printer)

        def display(self, *_, **__):
            pass

        def disp(self, **signal):
            signals.append(signal)

    statrs_py.set_progress(True)
    monkeypatch.setattr("tqdm.auto.tqdm", Widget)
    loop_in_python()
    assert signals == [{"close": True, "check_delay": False}]
