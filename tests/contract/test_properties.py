"""Shift, units, weights, pieces, optimality and probabilities. Storage has its own file."""

import warnings

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from statrs_py import hmm, linear_model, naive_bayes, neighbors, spatial
from tests import models
from tests.contract.problems import MODELS, assert_same_answers, fitted, named, problem
from tests.models import answers

PERCEPTRONS = linear_model.Perceptron | linear_model.KernelPerceptron
COUNT_MODELS = (
    *(naive_bayes.MultinomialNB, naive_bayes.ComplementNB, naive_bayes.BernoulliNB),
    *(hmm.CategoricalHMM, hmm.PoissonHMM, hmm.MultinomialHMM),
)


def precise(model):
    """Solvers agree only as far as their tolerance."""
    is_convex = "tol" in model.get_params() and not isinstance(model, hmm.BaseHMM | PERCEPTRONS)
    return clone(model).set_params(tol=1e-7) if is_convex else model


def has_no_origin(model):
    settings = model.get_params()
    return not (
        isinstance(model, (*COUNT_MODELS, PERCEPTRONS))
        or settings.get("kernel") == "poly"
        or settings.get("metric") == "cosine"
    )


@pytest.mark.parametrize("name", named(has_no_origin))
@pytest.mark.parametrize("offset", [1e5, -1.7e9])
def test_a_shift_changes_nothing(name, offset):
    model = precise(MODELS[name])
    rows, labels, queries = problem(model)
    shift = np.array([offset, 0, -offset])
    found = answers(fitted(model, rows + shift, labels), queries + shift)
    expected = answers(fitted(model, rows, labels), queries)
    if isinstance(model, linear_model.LogisticRegression):
        # A softmax fixes its scores only up to a common term.
        del found["decision_function"], expected["decision_function"]
    assert_same_answers(found, expected, 1e-3)


@pytest.mark.parametrize("tree", [neighbors.KDTree, neighbors.BallTree, spatial.KDTree])
def test_a_shift_changes_no_neighbour_in_a_tree(tree):
    rows, _, queries = problem(None)
    np.testing.assert_equal(
        tree(rows + 1.7e9).query(queries + 1.7e9, 4), tree(rows).query(queries, 4)
    )


@pytest.mark.parametrize(
    "model",
    [
        *(MODELS[name] for name in named(lambda m: isinstance(m, hmm.GaussianHMM | hmm.GMMHMM))),
        naive_bayes.GaussianNB(),
        naive_bayes.MixedNB(),
        linear_model.LogisticRegression(C=np.inf),
    ],
    ids=repr,
)
def test_units_change_nothing(model):
    rows, labels, queries = problem(model)
    # Among exact ties, rounding would choose the starts of a mixture.
    rows += np.random.default_rng(0).random(rows.shape)
    units = np.array([1e-6, 1, 3e7])
    found = answers(fitted(precise(model), rows * units, labels), queries * units)
    assert_same_answers(found, answers(fitted(precise(model), rows, labels), queries), 1e-3)


def takes_weights(model):
    return has_fit_parameter(model, "sample_weight") and not isinstance(model, PERCEPTRONS)


@pytest.mark.parametrize("name", named(takes_weights))
def test_weights_are_repeats(name):
    model = precise(MODELS[name])
    if "probability" in model.get_params():
        # Its folds are drawn by row.
        model.set_params(probability=False)
    rows, labels, queries = problem(model)
    counts = np.arange(len(rows)) % 4
    weighted = answers(fitted(model, rows, labels, sample_weight=counts), queries)
    repeated = answers(fitted(model, rows.repeat(counts, 0), labels.repeat(counts)), queries)
    assert_same_answers(weighted, repeated, 1e-3)


@pytest.mark.parametrize("name", named(lambda model: type(model).__name__.endswith("NB")))
def test_a_sum_may_be_fitted_in_pieces(name):
    model = clone(MODELS[name])
    rows, labels, queries = problem(model)
    for piece in np.split(np.arange(len(rows)), [1, 15, 70]):
        model.partial_fit(rows[piece], labels[piece], classes=[0, 1, 2])
    whole = fitted(model, rows, labels)
    assert_same_answers(answers(model, queries), answers(whole, queries), 1e-12)


@pytest.mark.parametrize(
    "name",
    named(lambda model: "algorithm" in model.get_params() and not isinstance(model, hmm.BaseHMM)),
)
def test_the_tree_and_brute_force_agree(name):
    rows, labels, queries = problem(MODELS[name])
    found = [
        answers(fitted(clone(MODELS[name]).set_params(algorithm=algorithm), rows, labels), queries)
        for algorithm in ("kd_tree", "brute")
    ]
    assert_same_answers(*found)


def iteration_limit(model):
    return next((name for name in ("max_iter", "n_iter") if name in model.get_params()), None)


@pytest.mark.parametrize("name", named(iteration_limit))
@pytest.mark.parametrize("is_cut_short", [False, True])
def test_a_fit_is_optimal_or_says_so(name, is_cut_short):
    """Each family's own tests check that ``converged_`` means optimal."""
    model = clone(MODELS[name])
    rows, labels, _ = problem(model)
    if is_cut_short:
        model.set_params(**{iteration_limit(model): 1})
    with warnings.catch_warnings(record=True, action="always") as caught:
        models.fit(model, rows, labels)
    assert bool(caught) == (not model.converged_)
    if not isinstance(model, PERCEPTRONS):
        assert model.converged_ == (not is_cut_short)


@pytest.mark.parametrize("name", named(lambda model: hasattr(model, "predict_proba")))
@pytest.mark.parametrize("stretch", [1, 1e3, 1e9])
def test_probabilities_are_probabilities(name, stretch):
    model = clone(MODELS[name])
    if isinstance(model, hmm.BaseHMM):
        model.set_params(algorithm="map")
    if isinstance(model, neighbors.RadiusNeighborsClassifier):
        model.set_params(outlier_label="most_frequent")
    rows, labels, queries = problem(model)
    if not isinstance(model, hmm.CategoricalHMM):
        queries[::2, 0] *= stretch
    found = answers(fitted(model, rows, labels), queries)
    chances = found["predict_proba"]
    assert (chances >= 0).all()
    np.testing.assert_allclose(chances.sum(axis=1), 1, rtol=1e-12)
    np.testing.assert_array_equal(chances.argmax(axis=1), found["predict"])
