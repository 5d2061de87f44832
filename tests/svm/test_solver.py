"""Every machine reaches its optimum, whatever the kernel, storage and precision."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from statrs_py.svm import SVC, SVR, OneClassSVM
from tests.reference import svm as reference
from tests.svm.optimality import assert_optimal, blobs, dense, gram_of, machines

KERNELS = ["linear", "poly", "rbf", "sigmoid"]


@st.composite
def problems(draw, most_rows, kernels):
    """A model, with X, y and weights for it."""
    seed, n_classes = draw(st.integers(0, 2**32)), draw(st.integers(2, 4))
    X, y = blobs(draw(st.integers(4, most_rows)), draw(st.integers(1, 20)), n_classes, seed)
    rng = np.random.default_rng(seed)
    if draw(st.booleans()):
        X = np.round(X)
    weights = draw(st.sampled_from([None, rng.uniform(0.1, 3, len(y))]))
    C = draw(st.sampled_from([0.01, 1, 5]))
    models = [SVC(C=C), SVR(C=C, epsilon=draw(st.sampled_from([0, 0.3]))), OneClassSVM(nu=C / 5)]
    model = draw(st.sampled_from(models)).set_params(
        kernel=draw(st.sampled_from(kernels)),
        gamma=draw(st.sampled_from([0.2, 1])) / X.shape[1],
        degree=draw(st.integers(0, 3)),
        coef0=draw(st.sampled_from([0, 1])),
        tol=draw(st.sampled_from([1e-3, 1e-8])),
        shrinking=draw(st.booleans()),
    )
    return model, X, y + rng.normal(size=len(y)) if isinstance(model, SVR) else y, weights


@given(problems(16, KERNELS[:3]))
def test_objective_equals_the_reference(problem):
    model, X, y, weights = problem
    model.set_params(tol=1e-8).fit(X, y, weights)
    K, epsilon = gram_of(model, X, X), getattr(model, "epsilon", 0)
    for beta, _, targets, lower, upper, total in machines(model, len(X), y, weights):
        start = upper * (total / upper.sum())
        expected = reference.smo(K, targets, lower, upper, epsilon, start, tol=1e-5)
        ours, theirs = (reference.objective(K, targets, b, epsilon) for b in (beta, expected))
        assert theirs - 1e-9 <= ours <= theirs + 1e-3


@given(problems(700, KERNELS), st.sampled_from([np.asarray, scipy.sparse.csr_array]))
def test_kkt_conditions_hold(problem, storage):
    model, X, y, weights = problem
    model.fit(storage(X), y, weights)
    assert_optimal(model, gram_of(model, X, X), y, weights)


@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        SVC(C=1000),
        SVC(C=1e5, gamma=0.002),
        SVC(gamma=30.0),
        SVC(tol=1e-9),
        SVC(kernel="linear", C=100),
        SVC(kernel="poly", coef0=1, C=10),
        SVR(C=20, epsilon=0.01),
        OneClassSVM(gamma=0.01),
        OneClassSVM(nu=1, tol=1e-6),
    ],
    ids=repr,
)
def test_kkt_conditions_hold_over_many_blocks(model):
    X, y = blobs(1700, 4)
    assert_optimal(model.fit(X, y), gram_of(model, X, X), y)


@pytest.mark.parametrize("cache_size", [0.001, 2, 200])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_kept_rows_give_the_optimum_at_any_cache_size(cache_size, n_classes):
    X, y = blobs(700, 260, n_classes)
    model = SVC(kernel="poly", coef0=1, C=3, cache_size=cache_size).fit(X, y)
    assert_optimal(model, gram_of(model, X, X), y)


@pytest.mark.parametrize("model", [SVC(C=0.3), SVC(C=30), SVR(C=0.1), OneClassSVM()], ids=repr)
def test_settled_rows_make_room_in_a_full_cache(model):
    X, y = blobs(950, 260)
    assert_optimal(model.set_params(cache_size=1).fit(X, y), gram_of(model, X, X), y)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("kernel", KERNELS)
def test_rows_with_common_and_rare_columns(kernel, storage):
    rng = np.random.default_rng(0)
    X = rng.normal(1, size=(600, 60)) * (rng.random((600, 60)) < np.geomspace(1, 0.0003, 60))
    y = X[:, ::2].sum(axis=1) > X[:, 1::2].sum(axis=1)
    model = SVC(kernel=kernel).fit(storage(X), y)
    K = gram_of(model, X, X)
    assert_optimal(model, K, y)
    expected = K[:, model.support_] @ dense(model.dual_coef_)[0] + model.intercept_
    for queries in (X, scipy.sparse.csc_array(X)):
        assert_allclose(model.decision_function(queries), expected, atol=1e-10)


@given(problems(18, KERNELS))
def test_kkt_conditions_hold_on_a_few_points(problem):
    model, X, y, weights = problem
    assert_optimal(model.fit(X, y, weights), gram_of(model, X, X), y, weights)


@pytest.mark.parametrize("C", [1, 1000])
def test_kkt_conditions_hold_for_many_small_classes(C):
    X, y = blobs(100, 3, 25)
    model = SVC(C=C).fit(X, y)
    assert_optimal(model, gram_of(model, X, X), y)


@pytest.mark.parametrize(("n_rows", "max_iter"), [(500, 10), (12, 2)])
def test_max_iter_stops_the_solver_and_says_so(n_rows, max_iter):
    X, y = blobs(n_rows, 3)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = SVC(max_iter=max_iter).fit(X, y)
    assert (model.converged_, model.fit_status_, list(model.n_iter_)) == (False, 1, [max_iter])
    ((beta, _, targets, lower, upper, _),) = machines(model, len(X), y)
    rising, falling = reference.slopes(targets - gram_of(model, X, X) @ beta, beta, lower, upper)
    assert model.violation_ == pytest.approx(rising.max() - falling.min(), abs=1e-4)


def test_a_tolerance_below_rounding_ends_with_a_warning():
    with pytest.warns(ConvergenceWarning, match="rounding"):
        model = SVC(tol=1e-30).fit(*blobs(400, 3))
    assert model.violation_ < 1e-11


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_rows", [30, 400])
def test_a_matrix_that_is_no_kernel_ends(n_rows):
    rng = np.random.default_rng(0)
    model = SVC(kernel="precomputed").fit(rng.normal(size=(n_rows, n_rows)), np.arange(n_rows) % 2)
    assert model.converged_ == (model.violation_ <= model.tol)
