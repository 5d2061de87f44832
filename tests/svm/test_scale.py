"""The default tolerance follows the problem's own scale."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from statrs_py.svm import SVC, SVR, OneClassSVM
from tests.svm.optimality import blobs


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("unit", [1e-40, 1e-4, 1e5, 1e14, 1e60])
def test_regression_in_any_unit_is_the_same_fit(unit, kernel):
    X, _ = blobs(300, 3)
    y = np.sin(X[:, 0]) + X[:, 1]
    expected = SVR(kernel=kernel, C=10, epsilon=0.01, tol=1e-7).fit(X, y).predict(X)
    model = SVR(kernel=kernel, C=10 * unit, epsilon=0.01 * unit).fit(X, y * unit)
    assert model.violation_ <= model.tol
    assert_allclose(model.predict(X) / unit, expected, atol=5e-3)


def test_an_outlier_among_small_targets_does_not_set_their_scale():
    X, _ = blobs(300, 3)
    y = 1e-5 * X[:, 0]
    y[0] = 1e3
    assert SVR(C=1e-4, epsilon=1e-7).fit(X, y).score(X[1:], y[1:]) > 0.95


@pytest.mark.parametrize(("nu", "weight"), [(1e-4, 1), (1e-30, 1), (0.1, 1e-9)])
def test_one_class_with_little_mass(nu, weight):
    model = OneClassSVM(nu=nu, gamma=0.01).fit([[0], [1], [2], [10]], sample_weight=weight)
    assert_array_equal(model.predict([[5], [15]]), [1, -1])


@pytest.mark.parametrize(
    ("model", "unit"),
    [
        (OneClassSVM(nu=1e-5), 1),
        (OneClassSVM(nu=1e-3, gamma=3.0), 1),
        (OneClassSVM(nu=0.1, gamma=1.0), 1e-4),
        (OneClassSVM(kernel="linear", nu=0.1), 1e-6),
        (SVC(C=1e-6), 1),
        (SVC(kernel="linear"), 1e-4),
        (SVR(C=1e-6), 1),
    ],
    ids=repr,
)
def test_a_function_that_varies_little_is_still_the_best(model, unit):
    X, y = blobs(400, 3, 4, spread=2)
    X, y = (X + 4) * unit, y == 0
    method = model.predict if isinstance(model, SVR) else model.decision_function
    model.fit(X, y)
    found = method(X)
    model.set_params(tol=1e-13).fit(X, y)
    assert_allclose(found, method(X), atol=0.01 * np.ptp(method(X)))
