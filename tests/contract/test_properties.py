"""Six of the seven properties: shift, units, weights, storage, optimality and probabilities.

The forms of storage are in ``test_storage.py``, and the seventh property in ``test_ensembles.py``.
"""

import warnings

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from statrs_py import hmm, impute, linear_model, naive_bayes, neighbors, preprocessing, spatial, svm
from tests import models
from tests.contract.problems import MODELS, assert_same_answers, fitted, named, problem
from tests.models import answers

# Their results depend on the order of the rows, and on the origin.
ONLINE = linear_model.Perceptron | linear_model.KernelPerceptron | linear_model.SGDClassifier
COUNT_MODELS = (
    *(naive_bayes.MultinomialNB, naive_bayes.ComplementNB, naive_bayes.BernoulliNB),
    *(hmm.CategoricalHMM, hmm.PoissonHMM, hmm.MultinomialHMM),
)


def is_convex(model):
    return "tol" in model.get_params() and not isinstance(model, hmm.BaseHMM | ONLINE)


def precise(model):
    """Solvers agree only as far as their tolerance."""
    return clone(model).set_params(tol=1e-7) if is_convex(model) else model


def has_no_origin(model):
    settings = model.get_params()
    return not (
        isinstance(model, (*COUNT_MODELS, ONLINE, impute.KNNImputer))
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
        preprocessing.TableEncoder(),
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
    return has_fit_parameter(model, "sample_weight") and not isinstance(model, ONLINE)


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


@pytest.mark.parametrize(
    "name", named(lambda model: is_classifier(model) and has_fit_parameter(model, "sample_weight"))
)
@pytest.mark.parametrize(("n_classes", "weighted"), [(3, [0, 2]), (3, [1]), (2, [0]), (2, [1])])
def test_a_class_without_weight_keeps_its_column_and_is_never_predicted(name, n_classes, weighted):
    rows, labels, _ = problem(MODELS[name])
    labels %= n_classes
    model = fitted(MODELS[name], rows, labels, sample_weight=np.isin(labels, weighted))
    found = answers(model, rows)
    assert model.classes_.tolist() == list(range(n_classes))
    assert set(found["predict"]) == set(weighted)
    assert all(np.isfinite(values).all() for values in found.values())
    if "predict_proba" in found:
        assert found["predict_proba"].shape == (len(rows), n_classes)
        assert not np.delete(found["predict_proba"], weighted, axis=1).any()


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_regression_follows_the_units_of_its_targets(unit):
    rows, labels, queries = problem(None)
    found = svm.SVR(C=unit, epsilon=0.1 * unit).fit(rows, labels * unit).predict(queries)
    np.testing.assert_allclose(
        found / unit, svm.SVR().fit(rows, labels).predict(queries), atol=5e-3
    )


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
    if not isinstance(model, ONLINE):
        assert model.converged_ == (not is_cut_short)


@pytest.mark.parametrize("name", named(is_convex))
@pytest.mark.parametrize("tol", [1e-3, 1e-17])
@pytest.mark.parametrize("offset", [0, 1e12])
def test_a_converged_fit_is_within_its_tolerance(name, tol, offset):
    """Rounding may put a tolerance out of reach, and must not then count as convergence."""
    model = clone(MODELS[name]).set_params(tol=tol)
    rows, labels, _ = problem(model)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(rows + offset * has_no_origin(model), labels)
    assert bool(caught) == (not model.converged_)
    assert model.violation_ <= tol or not model.converged_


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
    # An SVC predicts by its decision values, and calibrates its probabilities apart from them.
    if not isinstance(model, svm.SVC | svm.NuSVC):
        np.testing.assert_array_equal(chances.argmax(axis=1), found["predict"])


@pytest.mark.parametrize(
    "model",
    [
        linear_model.LogisticRegression(),
        naive_bayes.GaussianNB(),
        naive_bayes.MixedNB(),
        neighbors.KNeighborsClassifier(50),
        svm.SVC(C=0.03, probability=True, random_state=0),
        svm.SVC(class_weight="balanced", probability=True, random_state=0),
    ],
    ids=repr,
)
def test_probabilities_are_calibrated(model):
    """On normal classes, one of them rare, each band of probability holds that share of it."""
    rng = np.random.default_rng(0)
    labels = rng.random(22_000) < 0.1
    rows = rng.normal(size=(len(labels), 2)) + 2.0 * labels[:, None]
    chances = clone(model).fit(rows[:2000], labels[:2000]).predict_proba(rows[2000:])[:, 1]
    bands = np.digitize(chances, [0.02, 0.2, 0.45, 0.55, 0.8])
    assert np.abs(np.bincount(bands, chances - labels[2000:])).sum() < 0.02 * len(chances)
