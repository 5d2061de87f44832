"""A difference from a peer is a gain: as accurate on real data, and at home in its ensembles."""

import importlib

import numpy as np
import pytest
from sklearn import datasets, ensemble
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.utils.validation import has_fit_parameter

from statrs_py import naive_bayes, neighbors, svm
from tests import models
from tests.contract.problems import MODELS, named, problem

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

WRAPPERS = {
    "bagging": lambda model: ensemble.BaggingClassifier(model, 5, random_state=0),
    "voting": lambda model: ensemble.VotingClassifier([("one", model), ("other", clone(model))]),
    "one versus rest": OneVsRestClassifier,
    "one versus one": OneVsOneClassifier,
    "calibration": lambda model: CalibratedClassifierCV(model, cv=3),
    "search": lambda model: GridSearchCV(model, {}, cv=3, error_score="raise"),
}


def for_any_row(model):
    """A clone that has an answer for rows unlike those of its training part."""
    if isinstance(model, neighbors.RadiusNeighborsClassifier):
        return clone(model).set_params(outlier_label="most_frequent")
    if isinstance(model, naive_bayes.CategoricalNB):
        return clone(model).set_params(min_categories=20)
    if isinstance(model, svm.NuSVC):
        return clone(model).set_params(class_weight="balanced")
    return clone(model)


@pytest.mark.parametrize("name", named(is_classifier))
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_classifier_works_inside_scikit_learns_wrappers(name, wrapper):
    rows, labels, _ = problem(MODELS[name])
    wrapped = WRAPPERS[wrapper](for_any_row(MODELS[name])).fit(rows, labels)
    assert wrapped.score(rows, labels) > 0.6


@pytest.mark.parametrize(
    "name", named(lambda model: is_classifier(model) and has_fit_parameter(model, "sample_weight"))
)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_bagging_may_draw_no_row_of_a_rare_class(name, n_classes):
    rows, labels, _ = problem(MODELS[name])
    labels = np.r_[n_classes - 1, n_classes - 1, labels[2:] % (n_classes - 1)]
    bag = ensemble.BaggingClassifier(for_any_row(MODELS[name]), 8, max_samples=0.3, random_state=0)
    chances = bag.fit(rows, labels).predict_proba(rows)
    assert any(drawn.min() > 1 for drawn in bag.estimators_samples_)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    # A member that drew no row of the class gives it nothing.
    share_that_drew = np.mean([drawn.min() <= 1 for drawn in bag.estimators_samples_])
    assert chances[:, -1].max() <= share_that_drew + 1e-12
    # By its definition this model has no prior, and so does not know that the class is rare.
    if not isinstance(MODELS[name], naive_bayes.ComplementNB):
        assert chances[:, -1].mean() < 0.3


def peer_of(name):
    module, cls = name.split(".")
    return getattr(importlib.import_module(f"sklearn.{module}"), cls, None)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, model in models.ESTIMATORS.items()
        if is_classifier(model) and peer_of(name) and "Radius" not in name and "Categ" not in name
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning:sklearn", "ignore:self.within_class_std_dev_")
def test_the_defaults_are_as_accurate_as_the_peers(name):
    """On raw columns. Radii and categories do not suit these sets."""
    loaders = datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer
    sets = [load(return_X_y=True) for load in loaders]
    sets.append([part[:600] for part in datasets.load_digits(return_X_y=True)])
    np.random.seed(0)  # noqa: NPY002
    ours, theirs = (
        np.mean([cross_val_score(cls(), X, y, cv=3).mean() for X, y in sets])
        for cls in (type(MODELS[name]), peer_of(name))
    )
    assert ours >= theirs - 0.005
