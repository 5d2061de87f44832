"""Rows with missing cells: the "nan_euclidean" distance, and imputation."""

import numpy as np
import pandas as pd
import pytest
import sklearn.impute as peer
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from statrs_py.impute import KNNImputer, _knn
from statrs_py.neighbors import KNeighborsRegressor, NearestNeighbors
from tests.reference import neighbors as reference

seeds, widths = st.integers(0, 2**32), st.sampled_from([1, 2, 5, 19, 70])


def with_gaps(rng, rows):
    """Each column lacks its own share of cells, but the first row has them all."""
    is_missing = rng.random(rows.shape) < rng.choice([0, 0.1, 0.5, 0.97], rows.shape[1])
    is_missing[0] = False
    return np.where(is_missing, np.nan, rows)


RNG = np.random.default_rng(0)
X, Q = np.where(RNG.random((2, 80, 6)) < 0.2, np.nan, RNG.normal(size=(2, 80, 6)))


def decay(distances):
    return 1 / (1 + distances)


@parametrize_with_checks([KNNImputer(), KNNImputer(add_indicator=True)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@given(seeds, widths, st.integers(1, 70), st.sampled_from([0, 1e9]))
def test_neighbours_equal_the_reference_among_ties(seed, n_cols, k, offset):
    rng = np.random.default_rng(seed)
    rows, queries = np.split(with_gaps(rng, rng.integers(0, 4, (100, n_cols)) + offset), [75])
    matrix = reference.distances(queries, rows, "nan_euclidean")
    search = NearestNeighbors(n_neighbors=k, metric="nan_euclidean").fit(rows)
    assert_array_equal(search.kneighbors(queries), reference.nearest(matrix, k))
    found = search.radius_neighbors(queries, 2.0, return_distance=False)
    assert list(map(list, found)) == list(map(list, reference.within(matrix, 2.0)))


def test_a_regressor_takes_a_frame_with_nulls():
    frame, y = pd.DataFrame(X).astype("Float64"), np.arange(80.0)
    model = KNeighborsRegressor(metric="nan_euclidean").fit(frame, y)
    indices = reference.nearest(reference.distances(X, X, "nan_euclidean"), 5)[1]
    assert_allclose(model.predict(frame), y[indices].mean(axis=1))
    with pytest.raises(ValueError, match="infinity"):
        model.predict(X * np.inf)


@given(
    seed=seeds,
    n_rows=st.sampled_from([1, 7, 33, 300]),
    n_cols=widths,
    k=st.sampled_from([1, 2, 5, 40]),
    weights=st.sampled_from(["uniform", "distance", decay]),
    has_ties=st.booleans(),
)
def test_imputed_values_equal_the_reference(seed, n_rows, n_cols, k, weights, has_ties):
    rng = np.random.default_rng(seed)
    shape = n_rows + 12, n_cols
    values = rng.integers(0, 3, shape) if has_ties else rng.normal(size=shape)
    rows, queries = np.split(with_gaps(rng, values), [n_rows])
    found = KNNImputer(n_neighbors=k, weights=weights).fit(rows).transform(queries)
    assert_allclose(found, reference.imputed(queries, rows, k, weights), atol=1e-12)


def manhattan(x, y, missing_values):
    return np.nanmean(abs(x - y)) if np.isfinite(x - y).any() else np.nan


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"weights": "distance", "add_indicator": True},
        {"weights": decay, "keep_empty_features": True, "n_neighbors": 100},
        {"metric": manhattan},
        {"missing_values": -1, "add_indicator": True},
    ],
)
def test_results_equal_scikit_learns_in_chunks(settings, monkeypatch):
    monkeypatch.setattr(_knn, "_DONORS_AT_ONCE", 100)
    marker = settings.get("missing_values", np.nan)
    rows = np.nan_to_num(np.c_[X, np.full(80, np.nan), Q[:, 0] > 0], nan=marker)
    queries = np.nan_to_num(np.c_[Q, X[:, :2]][:30], nan=marker)
    ours, theirs = KNNImputer(**settings).fit(rows), peer.KNNImputer(**settings).fit(rows)
    assert_allclose(ours.transform(queries), theirs.transform(queries), atol=1e-10, strict=True)
    names = ours.get_feature_names_out().tolist()
    if ours.keep_empty_features:
        assert names.pop(6) == "x6"
    assert names == theirs.get_feature_names_out().tolist()
    if ours.add_indicator:
        assert_array_equal(ours.indicator_.features_, theirs.indicator_.features_)


@pytest.mark.parametrize(("unit", "offset"), [(1e-300, 0), (1e300, 0), (1, 1.7e9)])
def test_units_and_offsets_change_no_neighbour(unit, offset):
    rows = (64 * X).round() + np.arange(80)[:, None] / 128
    moved, search = rows * unit + offset, NearestNeighbors(metric="nan_euclidean")
    found = KNNImputer(weights="distance").fit_transform(moved)
    assert_allclose((found - offset) / unit, reference.imputed(rows, rows, 5, "distance"), 0, 1e-5)
    assert_allclose(search.fit(moved).kneighbors()[0] / unit, search.fit(rows).kneighbors()[0])


def test_a_frame_keeps_its_names_and_float32_its_precision():
    frame = pd.DataFrame(X, index=range(80, 0, -1), columns=list("abcdef"))
    found = KNNImputer().set_output(transform="pandas").fit_transform(frame.astype("Float64"))
    pd.testing.assert_frame_equal(found, frame.where(frame.notna(), reference.imputed(X, X, 5)))
    assert KNNImputer().fit_transform(X.astype("f4")).dtype == np.float32


def test_without_a_copy_the_input_is_filled_and_the_fitted_rows_are_not():
    rows = X.copy()
    model = KNNImputer(copy=False)
    assert model.fit_transform(rows) is rows
    assert_allclose(rows, reference.imputed(X, X, 5))
    assert_allclose(model.transform(Q.copy()), reference.imputed(Q, X, 5))


@pytest.mark.parametrize("gap", [np.nan, -1.0])
def test_without_a_copy_a_dropped_column_stays_missing_in_the_input(gap):
    rows = np.array([[1, 10, gap], [2, gap, gap], [3, 20, gap]])
    filled = KNNImputer(missing_values=gap, copy=False).fit_transform(rows)
    assert_array_equal(filled, [[1, 10], [2, 15], [3, 20]])
    assert_array_equal(rows, np.c_[filled, np.full(3, gap)])


@pytest.mark.parametrize(
    ("settings", "rows", "message"),
    [
        ({"n_neighbors": 0}, X, "n_neighbors"),
        ({"weights": "near"}, X, "weights"),
        ({"metric": "euclidean"}, X, "metric"),
        ({"missing_values": 0}, X, "NaN"),
        ({}, X * np.inf, "infinity"),
        ({"weights": np.negative}, X, "non-negative"),
        ({"weights": np.zeros_like}, X, "no weight"),
        ({"weights": np.sum}, X, "one weight per distance"),
        ({"metric": lambda *_, **__: -1}, X, "at least 0"),
    ],
)
def test_bad_input_is_named(settings, rows, message):
    with pytest.raises(ValueError, match=message):
        KNNImputer(**settings).fit_transform(rows)
