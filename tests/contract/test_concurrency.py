"""Threads, ``fork`` and Ctrl-C, on enough rows to wake the pool."""

import copy
import functools
import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from statrs_py import hmm, linear_model
from tests import models
from tests.contract.problems import MODELS, assert_same_answers, fitted, problem
from tests.interrupts import assert_ctrl_c_stops
from tests.models import answers

each_model = pytest.mark.parametrize("name", MODELS)


@functools.cache
def large(name):
    """The model, rows, labels and queries. The rows are fewer where a fit costs more for each."""
    model = clone(MODELS[name])
    n_rows = 1500 if "kernel" in model.get_params() else 60_000
    if isinstance(model, hmm.BaseHMM):
        model.set_params(n_iter=3, n_init=2)
    if isinstance(model, linear_model.Perceptron | linear_model.KernelPerceptron):
        model.set_params(max_iter=3)
    if isinstance(model, linear_model.SGDClassifier):
        model.set_params(max_iter=3, tol=None)
    if "metric" in model.get_params():
        n_rows = 3000
    rows, labels, _ = problem(model, n_rows)
    return model, rows, labels, rows


def fit_and_answer(name):
    model, rows, labels, queries = large(name)
    return answers(fitted(model, rows, labels), queries)


expected_answers = functools.cache(fit_and_answer)


@each_model
@pytest.mark.parametrize("threads", [1, 5])
def test_the_same_bits_on_any_number_of_threads(name, threads):
    with threadpool_limits(threads, user_api="openmp"):
        found = fit_and_answer(name)
    assert_same_answers(found, expected_answers(name))


@each_model
def test_one_model_answers_several_python_threads_at_once(name):
    model, rows, labels, queries = large(name)
    # Freshly fitted, so that the threads also race to prepare its predictor.
    model = fitted(model, rows, labels)
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(answers, [model] * 3, [queries] * 3):
            assert_same_answers(found, expected_answers(name))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@each_model
def test_a_forked_child_uses_and_refits_its_parents_model(name):
    model, rows, labels, queries = large(name)
    model, expected = fitted(model, rows, labels), expected_answers(name)
    answers(model, queries)

    def child():
        assert_same_answers(answers(model, queries), expected)
        assert_same_answers(fit_and_answer(name), expected)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


@functools.cache
def noise():
    counts = np.random.default_rng(0).integers(0, 9, (400_000, 24), dtype=np.uint8)
    return counts.astype(float), counts[::-1, 0] % 3


@each_model
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_ctrl_c_stops_a_refit_and_leaves_a_usable_model(name):
    """A quick model is refitted over and over, and so is stopped at an arbitrary point."""
    model = models.fitted(name)
    expected, rows, labels = answers(model), models.columns_for(model, noise()[0]), noise()[1]
    twins = [copy.copy(model)]

    def refit_for_ever():
        while True:
            models.fit(twins[-1], rows, labels)
            twins.append(copy.copy(model))

    assert_ctrl_c_stops(refit_for_ever, after=0.15)
    stopped = twins[-1]
    if pickle.dumps(stopped) == pickle.dumps(model):
        assert_same_answers(answers(stopped), expected)
    else:
        # The signal came just after a fit had finished.
        assert_same_answers(
            answers(stopped, rows[:5]), answers(fitted(model, rows, labels), rows[:5])
        )


@each_model
def test_ctrl_c_stops_predictions(name):
    model, rows, labels, queries = large(name)
    model, queries = fitted(model, rows, labels), np.resize(queries, (1_000_000, queries.shape[1]))

    def answer_for_ever():
        while True:
            answers(model, queries)

    assert_ctrl_c_stops(answer_for_ever, after=0.1)
