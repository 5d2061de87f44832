"""The interface: scikit-learn's layouts and checks, every kind of kernel, and bad input."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from statrs_py.kernels import SpectrumKernel, SubsequenceKernel
from statrs_py.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from tests.reference import svm as reference
from tests.svm.optimality import assert_optimal, blobs, dense, gram_of


@parametrize_with_checks(
    [SVC(), SVR(), OneClassSVM(), SVC(kernel="linear"), NuSVC(nu=0.2), NuSVR()]
)
@pytest.mark.filterwarnings("ignore:NuSVC.*no margin")
def test_scikit_learn_checks(estimator, check):
    if isinstance(estimator, NuSVC) and check.func.__name__ == "check_class_weight_classifiers":
        pytest.skip("no nu is feasible under its class weights")
    if "sample_weight_equivalence" in check.func.__name__:
        estimator = clone(estimator).set_params(tol=1e-12)
    check(estimator)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize(
    ("name", "n_classes", "options"),
    [
        ("SVC", 2, {"class_weight": {0: 2}}),
        ("SVC", 4, {"break_ties": True}),
        ("SVC", 4, {"decision_function_shape": "ovo"}),
        ("SVR", 3, {}),
        ("OneClassSVM", 1, {}),
    ],
)
def test_attributes_equal_scikit_learns(name, n_classes, options, kernel, storage):
    X, y = blobs(90, 5, n_classes)
    X, queries = storage(X + 0.5), storage(blobs(200, 5, seed=1)[0])
    options = options | {"kernel": kernel, "gamma": 0.2, "coef0": 1, "tol": 1e-9}
    ours = globals()[name](**options).fit(X, y)
    theirs = getattr(sklearn.svm, name)(**options).fit(X, y)
    assert ours.get_params().keys() == theirs.get_params().keys()
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    for attribute in [
        *("support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_", "coef_"),
        *("classes_", "class_weight_", "offset_", "shape_fit_", "fit_status_"),
    ]:
        assert hasattr(ours, attribute) == hasattr(theirs, attribute)
        if hasattr(theirs, attribute):
            actual, expected = getattr(ours, attribute), getattr(theirs, attribute)
            assert type(actual) is type(expected)
            assert dense(actual).dtype == dense(expected).dtype
            assert_allclose(dense(actual), dense(expected), atol=1e-3)
    for method in ("predict", "decision_function", "score_samples"):
        if hasattr(theirs, method):
            assert_allclose(
                getattr(ours, method)(queries), getattr(theirs, method)(queries), atol=1e-3
            )


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_predictions_follow_from_the_attributes(kernel):
    X, y = blobs(2000, 7, 3)
    queries = blobs(301, 7, seed=1)[0]
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X, y)
    multipliers = reference.pair_multipliers(model.dual_coef_, model.n_support_)
    expected = gram_of(model, queries, X)[:, model.support_] @ multipliers.T + model.intercept_
    values = model.decision_function(queries)
    assert_allclose(values, expected, atol=1e-9)
    assert_allclose(model.decision_function(queries[5:6]), values[5:6], atol=1e-14)
    assert_array_equal(model.predict(queries), reference.votes(expected, 3).argmax(axis=1))


@pytest.mark.parametrize("model", [SVC(), SVR(), OneClassSVM()], ids=repr)
def test_precomputed_and_callable_kernels(model):
    X, y = blobs(400, 3, 3)
    queries = X[:50] + 0.1
    expected = clone(model).set_params(gamma=1, tol=1e-8).fit(X, y).predict(queries)
    stored = clone(model).set_params(kernel="precomputed", tol=1e-8).fit(reference.gram(X, X), y)
    assert_allclose(stored.predict(reference.gram(queries, X)), expected, atol=1e-6)
    called = clone(model).set_params(kernel=reference.gram, tol=1e-8).fit(X.tolist(), y)
    assert_allclose(called.predict(queries.tolist()), expected, atol=1e-6)


def test_a_precomputed_kernel_is_cut_both_ways_in_cross_validation():
    X, y = blobs(100, 3)
    scores = cross_val_score(SVC(kernel="precomputed"), np.float32(X @ X.T), y)
    assert_array_equal(scores, cross_val_score(SVC(kernel="linear"), X, y))


def words(count):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, count)
    motifs = ["abca", "ßß😀", "dcd"]
    noise = ["".join(rng.choice(list("abcd"), rng.integers(0, 12))) for _ in y]
    return [
        text + motifs[c] * (i % 9 > 0) for i, (text, c) in enumerate(zip(noise, y, strict=True))
    ], y


@pytest.mark.parametrize(
    "kernel", [SpectrumKernel(3), SubsequenceKernel(2, normalize=False)], ids=repr
)
@pytest.mark.parametrize("kind", [SVC, SVR, OneClassSVM])
def test_string_kernels(kind, kernel):
    strings, y = words(700)
    model = kind(kernel=kernel).fit(strings, y)
    assert_optimal(model, kernel(strings), y)
    assert list(model.support_vectors_) == [strings[row] for row in model.support_]
    queries = ["", "x", "never seen", *strings[:20]]
    multipliers = model.dual_coef_
    if kind is SVC:
        multipliers = reference.pair_multipliers(multipliers, model.n_support_)
        model.set_params(decision_function_shape="ovo")
    expected = kernel(queries, model.support_vectors_) @ multipliers.T + model.intercept_
    copy = pickle.loads(pickle.dumps(model))
    method = copy.predict if kind is SVR else copy.decision_function
    assert_allclose(method(queries), expected.squeeze(), atol=1e-10)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series, pd.DataFrame])
def test_grid_search_over_a_string_kernel(container):
    strings, y = words(120)
    search = GridSearchCV(SVC(kernel=SpectrumKernel()), {"kernel__length": [30, 3]}, cv=2)
    assert search.fit(container(strings), y).best_params_ == {"kernel__length": 3}
    assert search.score(container(strings), y) > 0.85


def test_storage_does_not_matter():
    X, y = blobs(120, 4, 3)
    X = np.round(X * 4)
    expected = SVC(tol=1e-9).fit(X, y).decision_function(X)
    halves = scipy.sparse.csr_array(X / 2)
    repeated = (halves.data.repeat(2), halves.indices.repeat(2).astype(np.int64), 2 * halves.indptr)
    for form in [
        *(X.tolist(), np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], pd.DataFrame(X)),
        *(X.astype(np.float32), X.astype(">f8"), X.astype(np.int8), pl.DataFrame(X)),
        *(scipy.sparse.coo_array(X), scipy.sparse.csr_array(repeated, shape=X.shape)),
    ]:
        model = SVC(tol=1e-9).fit(form, np.array(list("abc"))[y])
        assert_allclose(model.decision_function(form), expected, atol=1e-7)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_predictions_follow_assigned_attributes_but_not_parameters(kernel):
    X, y = blobs(60, 3)
    model = SVC(kernel=kernel).fit(X, y)
    before = model.decision_function(X)
    model.dual_coef_, model.intercept_ = 2 * model.dual_coef_, 2 * model.intercept_
    assert_allclose(model.set_params(kernel="poly").decision_function(X), 2 * before, atol=1e-12)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
@pytest.mark.parametrize(
    "change",
    [
        {"dual_coef_": np.ones((2, 3))},
        {"dual_coef_": np.ones(3)},
        {"intercept_": np.ones(2)},
        {"n_support_": np.array([10**6, 1, 1])},
        {"n_support_": np.array([-1, 1, 1])},
        {"n_support_": np.array([], dtype=int)},
        {"classes_": np.arange(5)},
        {"support_vectors_": np.ones((2, 2)), "support_": np.array([-1, 99])},
    ],
)
def test_inconsistent_attributes_are_refused(kernel, change):
    X, y = blobs(30, 30, 3)
    X = X @ X.T
    model = SVC(kernel=kernel).fit(X, y)
    vars(model).update(change)
    with pytest.raises(ValueError, match=r"match|must be|expected|intercept_"):
        model.predict(X)


def test_a_model_without_support_vectors_predicts_its_intercept():
    for kernel in ("rbf", "linear"):
        model = SVR(kernel=kernel, epsilon=5).fit([[0], [1]], [1, 2])
        assert model.dual_coef_.shape == (1, 0)
        assert_allclose(model.predict([[7]]), [1.5])


@pytest.mark.parametrize(
    ("options", "X", "y", "message"),
    [
        ({}, np.eye(2), [1, 1], "got 1 class"),
        ({"C": -1}, np.eye(2), [0, 1], "C must be"),
        ({"C": np.nan}, np.eye(2), [0, 1], "C must be"),
        ({"gamma": "wide"}, np.eye(2), [0, 1], "gamma must be"),
        ({"kernel": "cubic"}, np.eye(2), [0, 1], "kernel must be"),
        ({"kernel": "precomputed"}, np.ones((2, 3)), [0, 1], "square"),
        ({"kernel": lambda X, Y: np.ones(2)}, np.eye(2), [0, 1], "kernel must return"),
        ({}, [[0], [np.nan]], [0, 1], "NaN at row 1"),
        ({"gamma": 1}, [[0], [1e200]], [0, 1], "overflows"),
        ({"kernel": "poly", "degree": 999, "gamma": 1}, [[0], [9]], [0, 1], "overflows"),
        ({}, np.ones((2001, 1)), np.arange(2001), "limit for SVC is 2,000"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(options, X, y, message):
    model = SVC().fit([[0], [1]], ["a", "b"])
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, y)
    assert_array_equal(model.predict([[0], [1]]), ["a", "b"])


def test_verbose_prints_a_summary(capsys):
    SVR(verbose=True).fit([[0], [1]], [0, 1])
    assert "2 support vectors" in capsys.readouterr().out


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
def test_changes_in_place_are_refused_rather_than_ignored(storage):
    X, y = blobs(40, 3)
    fitted = SVC().fit(storage(X), y)
    for model in (fitted, pickle.loads(pickle.dumps(fitted, protocol=4))):
        for matrix in (model.dual_coef_, model.support_vectors_):
            with pytest.raises(ValueError, match="read-only"):
                matrix *= 2


def test_regression_on_string_targets():
    with pytest.raises(ValueError, match="y must hold numbers"):
        SVR().fit([[0], [1]], ["a", "b"])


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="needs scikit-learn 1.9")
@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
@pytest.mark.parametrize("storage", [scipy.sparse.csr_array, scipy.sparse.csr_matrix])
def test_sparse_attributes_follow_sparse_interface(storage, interface):
    X, y = blobs(20, 3)
    with config_context(sparse_interface=interface):
        model = SVC(kernel="linear").fit(storage(X), y)
    for matrix in (model.support_vectors_, model.dual_coef_, model.coef_):
        assert isinstance(matrix, getattr(scipy.sparse, interface))


def test_the_default_parameters_of_scikit_learn_are_accepted():
    model = SVC(probability="deprecated").fit(*blobs(20, 3))
    assert not hasattr(model, "predict_proba")
    assert model.probA_.size == 0
