"""Kernel densities, against sums over every pair."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.neighbors
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import parametrize_with_checks

import statrs_py
from statrs_py.neighbors import KDTree, KernelDensity
from tests.reference import density as reference
from tests.reference.neighbors import distances

RNG = np.random.default_rng(0)
X, Q, WEIGHTS = RNG.normal(size=(400, 3)), RNG.normal(size=(50, 3)), RNG.integers(0, 4, 400)

every_kernel = pytest.mark.parametrize("kernel", reference.KERNELS)


def assert_logarithms_close(found, expected):
    assert_allclose(found, expected, rtol=1e-11, atol=1e-10, strict=True)


@st.composite
def samples(draw):
    """Points, queries and weights. Rounding gives copies, and distances equal to the bandwidth."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_cols, n_rows = draw(st.sampled_from([1, 2, 3, 6, 40])), draw(st.sampled_from([1, 9, 70, 900]))
    rows = rng.standard_t(3, (n_rows + draw(st.integers(1, 90)), n_cols))
    rows = rows.round() if draw(st.booleans()) else rows
    rows = draw(st.sampled_from([rows, rows.astype("f4"), rows + 1e9]))
    uneven = rng.lognormal(0, 30, n_rows) * (np.arange(n_rows) % 3 < 2)
    return rows[:n_rows], rows[n_rows:], draw(st.sampled_from([None, rng.random(n_rows), uneven]))


@settings(max_examples=200)
@given(
    samples(),
    st.sampled_from(reference.KERNELS),
    st.sampled_from([1e-3, 0.3, 1, 2, 30]),
    st.sampled_from([2, 1, np.inf, 2.5]),
)
def test_against_the_reference(sample, kernel, h, p):
    rows, queries, weights = sample
    h *= 1.01 if p == 2.5 else 1
    model = KernelDensity(bandwidth=h, kernel=kernel, metric="minkowski", metric_params={"p": p})
    found = model.fit(rows, sample_weight=weights).score_samples(queries)
    matrix = distances(queries, rows, p=p)
    assert_logarithms_close(
        found, reference.log_densities(matrix, rows.shape[1], kernel, h, weights)
    )
    assert model.score_samples(queries[-1:]) == found[-1]


@settings(max_examples=80)
@given(
    samples(),
    st.sampled_from(reference.KERNELS),
    st.sampled_from([0.1, 1, 10]),
    st.sampled_from([0, 1e-6, 1e-2]),
    st.sampled_from([0, 1e-4, 0.3, 5]),
)
def test_the_error_is_within_the_tolerance(sample, kernel, h, atol, rtol):
    rows, queries, weights = sample
    logs = reference.log_densities(distances(queries, rows), rows.shape[1], kernel, h, weights)
    model = KernelDensity(bandwidth=h, kernel=kernel, atol=atol, rtol=rtol)
    model.fit(rows, sample_weight=weights)
    assert_allclose(np.exp(model.score_samples(queries)), np.exp(logs), rtol + 1e-9, atol + 1e-300)
    sums = model.tree_.kernel_density(queries, h, kernel, atol, rtol)
    total = len(rows) if weights is None else weights.sum()
    assert_allclose(sums, np.exp(logs + np.log(total)), rtol + 1e-9, atol + 1e-300)


@every_kernel
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["equal", "weighted"])
@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("minkowski", {"p": 2, "w": [4, 0, 0.5]}),
        ("seuclidean", {"V": [1, 2, 9]}),
        ("mahalanobis", {"VI": np.eye(3) + 1}),
        ("hamming", {}),
        ("sqeuclidean", {}),
        ("canberra", {}),
        ("jaccard", {}),
    ],
)
def test_other_distances(metric, params, weights, kernel):
    rows, queries = (X > 0, Q > 0) if metric in ("hamming", "jaccard") else (X, Q)
    model = KernelDensity(bandwidth=0.6, kernel=kernel, metric=metric, metric_params=params)
    expected = reference.log_densities(
        cdist(queries, rows, metric, **params), 3, kernel, 0.6, weights
    )
    assert_logarithms_close(model.fit(rows, None, weights).score_samples(queries), expected)


@every_kernel
@pytest.mark.parametrize("h", [0.02, 0.7, 4])
def test_on_the_sphere(kernel, h):
    rows, queries = (np.arctan(points[:, :2]) * [1, 2] for points in (X, Q))
    model = KernelDensity(bandwidth=h, kernel=kernel, metric="haversine").fit(rows)
    expected = reference.log_densities(distances(queries, rows, "haversine"), 2, kernel, h)
    assert_logarithms_close(model.score_samples(queries), expected)


@every_kernel
@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_units_do_not_matter(kernel, scale):
    plain, scaled = (KernelDensity(bandwidth=h, kernel=kernel).fit(X * h) for h in (1, scale))
    found = scaled.score_samples(Q * scale) + 3 * np.log(scale)
    assert_logarithms_close(found, plain.score_samples(Q))


@every_kernel
def test_a_density_in_the_plane_integrates_to_one(kernel):
    axis = np.arange(-4, 4, 0.02) + 0.01
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    model = KernelDensity(bandwidth=0.3, kernel=kernel).fit(X[:9, :2] / 4)
    assert np.exp(model.score_samples(grid)).sum() * 0.02**2 == pytest.approx(1, abs=3e-3)


@pytest.mark.parametrize("kernel", ["gaussian", "tophat"])
@pytest.mark.parametrize("bandwidth", [1.5, "scott", "silverman"])
@pytest.mark.parametrize("weights", [None, WEIGHTS + 1], ids=["equal", "weighted"])
def test_scikit_learns_bandwidths_scores_and_draws(weights, bandwidth, kernel):
    ours, theirs = (
        cls(bandwidth=bandwidth, kernel=kernel).fit(X, sample_weight=weights)
        for cls in (KernelDensity, sklearn.neighbors.KernelDensity)
    )
    assert ours.bandwidth_ == pytest.approx(theirs.bandwidth_)
    assert ours.score(X) == pytest.approx(theirs.score(X))
    assert_allclose(ours.sample(40, 7), theirs.sample(40, 7), strict=True)
    assert ours.tree_.sum_weight == theirs.tree_.sum_weight


def test_draws_from_a_generator_avoid_rows_without_weight():
    model = KernelDensity(kernel="tophat").fit([[0], [10], [20]], sample_weight=[0, 3, 0])
    assert (abs(model.sample(200, np.random.default_rng(0)) - 10) < 1).all()


def test_the_model_owns_its_rows_and_weights_and_saves_them(tmp_path):
    rows, weights = X.copy(), WEIGHTS.astype(float)
    model = KernelDensity().fit(rows, sample_weight=weights)
    rows[:], weights[:] = 0, 1
    expected = reference.log_densities(distances(Q, X), 3, "gaussian", 1, WEIGHTS)
    statrs_py.save(model, tmp_path / "model")
    for copy in (model, pickle.loads(pickle.dumps(model)), statrs_py.load(tmp_path / "model")):
        assert_logarithms_close(copy.score_samples(Q), expected)
        assert_array_equal(copy.tree_.sample_weight, WEIGHTS)


def test_a_frame_and_weights_whose_sum_overflows():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = KernelDensity().fit(frame, sample_weight=np.full(len(X), 1e308))
    assert_logarithms_close(model.score_samples(frame), KernelDensity().fit(X).score_samples(X))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KernelDensity(bandwidth=0).fit(X), "bandwidth must be"),
        (lambda: KernelDensity(bandwidth="normal").fit(X), "bandwidth must be one of 'scott'"),
        (lambda: KernelDensity(kernel="box").fit(X), "kernel must be one of"),
        (lambda: KernelDensity(rtol=-1).fit(X), "rtol must be"),
        (lambda: KernelDensity(metric="precomputed").fit(X), "precomputed"),
        (lambda: KernelDensity(metric="nan_euclidean").fit(X), "impute"),
        (lambda: KernelDensity(metric="jaccard").fit(X).score(Q * np.nan), "NaN"),
        (lambda: KernelDensity().fit(X, sample_weight=-WEIGHTS), "non-negative"),
        (lambda: KernelDensity().fit(X).score(Q * [1, np.nan, 1]), "NaN at row 0, column 1"),
        (lambda: KernelDensity(kernel="linear").fit(X).sample(), "'gaussian' or 'tophat'"),
        (lambda: KDTree(X).kernel_density(Q, np.inf), "h must be"),
        (lambda: KDTree(X).kernel_density(Q[:, :2], 1), "2 columns"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=message):
        call()


@parametrize_with_checks([KernelDensity()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
