"""Cloning, refitting, and what a model may do to its inputs."""

import copy
import pickle
import sys

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import has_fit_parameter

from statrs_py import hmm, naive_bayes, neighbors, spatial
from tests import models
from tests.contract.problems import MODELS, assert_same_answers, fitted, problem
from tests.models import answers

each_model = pytest.mark.parametrize("name", MODELS)


@each_model
def test_a_clone_is_unfitted_and_fits_the_same(name):
    rows, labels, queries = problem(MODELS[name])
    model = fitted(MODELS[name], rows, labels)
    with pytest.raises(NotFittedError):
        answers(clone(model), queries)
    assert_same_answers(answers(fitted(model, rows, labels), queries), answers(model, queries))


@each_model
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_refit_forgets_the_earlier_data(name):
    rows, labels, queries = problem(MODELS[name])
    model = models.fitted(name)
    answers(model)
    models.fit(model, rows, labels)
    assert_same_answers(
        answers(model, queries), answers(fitted(MODELS[name], rows, labels), queries)
    )


def unsorted(rows):
    """A CSR matrix that SciPy would sort and sum in place."""
    halves = scipy.sparse.csr_array(np.hstack([rows[:, ::-1], rows[:, ::-1]]) / 2)
    columns = rows.shape[1] - 1 - halves.indices % rows.shape[1]
    return scipy.sparse.csr_array((halves.data, columns, halves.indptr), rows.shape)


def contents(matrix):
    parts = [getattr(matrix, name) for name in ("data", "indices", "indptr")]
    return pickle.dumps(parts)


@each_model
@pytest.mark.parametrize("form", [np.copy, np.float32, np.asfortranarray, unsorted])
def test_inputs_are_left_as_they_were(name, form):
    rows, labels, queries = problem(MODELS[name])
    rows, queries, weights = form(rows), form(queries), 1.0 + labels
    takes_weights = has_fit_parameter(MODELS[name], "sample_weight")
    inputs = [rows, labels, queries, weights]

    def snapshot():
        return [contents(a) if scipy.sparse.issparse(a) else pickle.dumps(a) for a in inputs]

    before = snapshot()
    model = fitted(
        MODELS[name], rows, labels, **{"sample_weight": weights} if takes_weights else {}
    )
    found = answers(model, queries)
    assert snapshot() == before
    assert_same_answers(found, answers(model, queries))


@each_model
@pytest.mark.parametrize("form", [np.copy, scipy.sparse.csr_array])
def test_changing_the_inputs_or_the_answers_later_changes_no_answer(name, form):
    rows, labels, queries = problem(MODELS[name])
    rows, labels = form(rows), labels.astype(float)
    model = fitted(MODELS[name], rows, labels)
    first = answers(model, queries)
    expected = copy.deepcopy(first)
    for array in (rows.data if scipy.sparse.issparse(rows) else rows, labels, *first.values()):
        array[:] = 1
    assert_same_answers(answers(model, queries), expected)
    assert_same_answers(answers(pickle.loads(pickle.dumps(model)), queries), expected)


@pytest.mark.parametrize("tree", [neighbors.KDTree, neighbors.BallTree, spatial.KDTree])
def test_a_tree_neither_changes_nor_follows_its_points(tree):
    rows, _, queries = problem(None)
    built = tree(points := rows.copy())
    expected = built.query(queries, 3)
    np.testing.assert_array_equal(points, rows)
    points[:] = 0
    np.testing.assert_equal(built.query(queries, 3), expected)


def trainers(model):
    methods = ["fit", "partial_fit"] if hasattr(model, "partial_fit") else ["fit"]
    return [getattr(model, method) for method in methods]


@each_model
def test_a_failed_refit_leaves_the_earlier_fit(name):
    model = models.fitted(name)
    expected, state = answers(model), pickle.dumps(model)
    rows, labels, _ = problem(model)
    spoilt = rows.astype(object)
    spoilt[-1, -1] = {}
    bad_inputs = [(spoilt, labels), (rows[:0], labels[:0]), (rows[None, None], labels)]
    if not isinstance(model, hmm.CategoricalHMM | naive_bayes.CategoricalNB):
        bad_inputs.append((np.vstack([rows[1:], rows[:1] + np.inf]), labels))
    for train in trainers(model):
        for bad_rows, bad_labels in bad_inputs:
            with pytest.raises((ValueError, TypeError)):
                train(*models.training_data(model, bad_rows, bad_labels))
            assert pickle.dumps(model) == state
    assert_same_answers(answers(model), expected)


class Interrupter:
    """Raises ``KeyboardInterrupt`` as the nth call made by our Python code begins or returns."""

    def __init__(self, nth):
        self.left = nth

    def __call__(self, frame, event, _):
        if (
            frame.f_globals["__name__"].startswith("statrs_py")
            and frame.f_code.co_name != "restoring"
        ):
            self.left -= 1
            if self.left == 0:
                raise KeyboardInterrupt

    def __enter__(self):
        sys.setprofile(self)
        return self

    def __exit__(self, *_):
        sys.setprofile(None)


@each_model
@pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_refit_interrupted_at_any_point_leaves_the_earlier_fit(name):
    rows, labels, _ = problem(MODELS[name], 40)
    arguments = models.training_data(MODELS[name], rows, labels)
    original = models.fitted(name)
    expected = answers(original)
    for method in [train.__name__ for train in trainers(original)]:
        with Interrupter(0) as counter:
            getattr(copy.copy(original), method)(*arguments)
        interrupted = 0
        for nth in np.linspace(1, -counter.left, 25).astype(int):
            model = copy.deepcopy(original)
            try:
                with Interrupter(nth):
                    getattr(model, method)(*arguments)
            except KeyboardInterrupt:
                interrupted += 1
                assert_same_answers(answers(model), expected)
        assert interrupted > 12
