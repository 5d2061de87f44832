"""Classes without weight, and many classes."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.ensemble import BaggingClassifier

from statrs_py.svm import SVC
from tests.svm.optimality import blobs, dense


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("break_ties", [False, True])
@pytest.mark.parametrize("kept", [[0, 2], [1, 2, 3], [2, 3]])
def test_a_class_without_weight_keeps_its_column_and_is_never_predicted(kept, break_ties, kernel):
    X, y = blobs(200, 3, 4, spread=2)
    rows = np.isin(y, kept)
    options = {"kernel": kernel, "break_ties": break_ties, "probability": True, "random_state": 0}
    model, alone = SVC(**options).fit(X, y, rows), SVC(**options).fit(X[rows], y[rows])
    assert_array_equal(model.classes_, range(4))
    assert_array_equal(model.n_support_ > 0, np.isin(range(4), kept))
    assert_array_equal(model.predict(X), alone.predict(X))
    assert np.isin(model.decision_function(X).argmax(axis=1), kept).all()
    probabilities = model.predict_proba(X)
    assert not np.delete(probabilities, kept, axis=1).any()
    assert_allclose(probabilities[:, kept], alone.predict_proba(X), atol=5e-3)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("n_classes", "only"), [(2, 0), (2, 1), (3, 1)])
def test_the_one_class_with_weight_is_predicted(n_classes, only, kernel, storage):
    X, y = blobs(40, 3, n_classes)
    X, class_weight = storage(X), dict(enumerate(np.eye(n_classes)[only]))
    for options, weights in [({}, y == only), ({"class_weight": class_weight}, None)]:
        model = SVC(kernel=kernel, probability=True, **options).fit(X, y, weights)
        assert_array_equal(model.predict(X), only)
        assert_array_equal(model.predict_proba(X)[:, only], 1)
        assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("shares", [[0.98, 0.02], [0.96, 0.02, 0.02]])
def test_bagging_with_rare_classes(shares, probability):
    X, y = make_classification(
        300, n_classes=len(shares), n_informative=3, weights=shares, flip_y=0, random_state=0
    )
    bag = BaggingClassifier(SVC(probability=probability), 30, max_samples=0.3, random_state=0)
    assert_allclose(bag.fit(X, y).predict_proba(X).sum(axis=1), 1)
    assert bag.score(X, y) > 0.95


@pytest.mark.parametrize("n_classes", [2, 40])
@pytest.mark.parametrize("stamp", [0, 1.7e9])
def test_a_linear_model_stores_nothing_for_empty_columns(n_classes, stamp):
    """With 40 classes and no timestamp it predicts from its support vectors, not its weights."""
    rng = np.random.default_rng(0)
    y, shape = np.arange(200) % n_classes, (200, 1 << 26)
    columns = np.sort(rng.integers(0, shape[1], (200, 40)))
    values = rng.random((200, 40))
    columns[:, 0], values[:, 0] = 0, stamp * (1 + values[:, 0] / 50)
    X = scipy.sparse.csr_array((values.ravel(), columns.ravel(), 40 * np.arange(201)), shape)
    model = SVC(kernel="linear", decision_function_shape="ovo").fit(X[:160], y[:160])
    used = np.unique(columns)
    rows, weights = (
        scipy.sparse.csr_array((m.data, np.searchsorted(used, m.indices), m.indptr), (n, len(used)))
        for m, n in [(X, 200), (model.coef_, len(model.intercept_))]
    )
    expected = dense(rows @ weights.T) + model.intercept_
    assert_allclose(model.decision_function(X), expected.squeeze(), atol=1e-9)
    assert_array_equal(model.predict(X[:160]), y[:160])
