"""A class whose rows all have weight 0 keeps its column, and is never predicted."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import BaggingClassifier

from statrs_py.linear_model import LogisticRegression
from statrs_py.svm import LinearSVC

MODELS = [
    LogisticRegression(),
    LogisticRegression(class_weight="balanced", warm_start=True),
    LinearSVC(),
    LinearSVC(multi_class="crammer_singer"),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("kept", ["01", "10", "010", "101", "011", "1101"])
def test_the_fit_is_that_of_the_other_classes(model, kept):
    kept, rng = np.array(list(kept)) == "1", np.random.default_rng(0)
    y = np.arange(80) % len(kept)
    X = rng.normal(size=(80, 3)) + np.eye(4, 3)[y]
    queries, rows = np.vstack([X, 1e6 * rng.normal(size=(50, 3))]), kept[y]
    model = clone(model).fit(X, y).fit(X, y, rows).fit(X, y, rows)
    assert model.converged_
    assert model.classes_.tolist() == list(range(len(kept)))
    assert np.isfinite(model.decision_function(queries)).all()
    assert kept[model.predict(queries)].all()
    alone = clone(model).fit(X[rows], y[rows]) if kept.sum() > 1 else None
    if alone is not None:
        assert_array_equal(model.predict(X), alone.predict(X))
    if hasattr(model, "predict_proba"):
        assert not model.predict_proba(queries)[:, ~kept].any()
        expected = 1.0 if alone is None else alone.predict_proba(X)
        assert_allclose(model.predict_proba(X)[:, kept], expected, atol=1e-4)


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()], ids=repr)
@pytest.mark.parametrize("shares", [[0.98], [0.6, 0.38]])
def test_bagging_works_where_a_draw_misses_a_class(model, shares):
    X, y = make_classification(
        300, n_informative=3, n_classes=len(shares) + 1, weights=shares, flip_y=0, random_state=0
    )
    bag = BaggingClassifier(model, 50, max_samples=0.3, random_state=0).fit(X, y)
    assert any(len(np.unique(y[rows])) <= len(shares) for rows in bag.estimators_samples_)
    assert_allclose(bag.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(bag.decision_function(X)).all()
    assert bag.score(X, y) >= max(shares)


def test_masked_weights_are_refused():
    weights = np.ma.array([1.0, 2.0, 3.0], mask=[False, True, False])
    with pytest.raises(ValueError, match="sample_weight has masked entries"):
        LogisticRegression().fit([[0], [1], [2]], [0, 1, 1], weights)
