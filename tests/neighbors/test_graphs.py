"""Graphs of neighbours, and the estimators of other libraries that are built on our searches."""

import numpy as np
import pytest
import sklearn
import sklearn.neighbors as peer
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import DBSCAN
from sklearn.exceptions import EfficiencyWarning
from sklearn.manifold import TSNE, Isomap
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from statrs_py import neighbors
from statrs_py.neighbors import (
    KNeighborsTransformer,
    RadiusNeighborsTransformer,
    sort_graph_by_row_values,
)
from tests.reference import neighbors as reference

X = np.random.default_rng(0).normal(size=(90, 3))


@parametrize_with_checks([KNeighborsTransformer(), RadiusNeighborsTransformer()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@given(st.integers(0, 2**32), st.integers(1, 20), st.sampled_from([1, 2, 6, 30]))
def test_graphs_equal_the_reference_among_ties(seed, k, n_cols):
    rows, queries = np.random.default_rng(seed).integers(0, 3, (2, 70, n_cols))
    matrix = reference.distances(queries, rows)
    for mode, count in [("distance", k + 1), ("connectivity", k)]:
        distances, indices = reference.nearest(matrix, count)
        graph = KNeighborsTransformer(mode=mode, n_neighbors=k).fit(rows).transform(queries)
        assert_array_equal(graph.indices.reshape(-1, count), indices)
        assert_array_equal(graph.data.reshape(-1, count), distances if mode == "distance" else 1)
    radius = np.sort(matrix[0])[k]
    graph = RadiusNeighborsTransformer(radius=radius).fit(rows).transform(queries)
    distances, indices = reference.nearest(matrix, len(rows))
    assert_array_equal(graph.indices, indices[distances <= radius])
    assert_array_equal(graph.data, distances[distances <= radius])
    assert_array_equal(np.diff(graph.indptr), (matrix <= radius).sum(axis=1))


PIPELINES = {
    "DBSCAN": lambda m: make_pipeline(
        m.RadiusNeighborsTransformer(radius=0.7), DBSCAN(0.7, min_samples=3, metric="precomputed")
    ).fit_predict(X),
    "Isomap": lambda m: abs(
        make_pipeline(
            m.KNeighborsTransformer(n_neighbors=8), Isomap(n_neighbors=8, metric="precomputed")
        )
        .fit(X[:70])
        .transform(X[70:])
    ),
    "t-SNE": lambda m: make_pipeline(
        m.KNeighborsTransformer(n_neighbors=16),
        TSNE(perplexity=5, metric="precomputed", init="random", max_iter=250, random_state=0),
    ).fit_transform(X[:30]),
    "outliers": lambda m: make_pipeline(
        m.KNeighborsTransformer(n_neighbors=6), m.LocalOutlierFactor(6, metric="precomputed")
    ).fit_predict(X),
}


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")
def test_a_pipeline_gives_what_it_does_with_scikit_learns_graph(name):
    assert_allclose(PIPELINES[name](neighbors), PIPELINES[name](peer), atol=1e-9)


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="no such setting")
@pytest.mark.parametrize(
    ("interface", "kind"), [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)]
)
def test_graphs_follow_the_sparse_interface(interface, kind):
    with sklearn.config_context(sparse_interface=interface):
        assert type(KNeighborsTransformer().fit_transform(X)) is kind
        assert type(RadiusNeighborsTransformer().fit_transform(X)) is kind
        assert type(neighbors.kneighbors_graph(X, 2)) is kind
        assert type(neighbors.radius_neighbors_graph(X, 1)) is kind


def test_a_graph_has_a_named_column_for_each_fitted_row():
    names = KNeighborsTransformer(n_neighbors=1).fit(X[:2]).get_feature_names_out()
    assert names.tolist() == ["kneighborstransformer0", "kneighborstransformer1"]


def test_a_fitted_estimator_or_a_tree_stands_for_its_rows():
    search = neighbors.NearestNeighbors(p=1).fit(X)
    expected = neighbors.kneighbors_graph(X, 3, p=1, include_self=True).toarray()
    assert_array_equal(neighbors.kneighbors_graph(search, 3, include_self=True).toarray(), expected)
    with pytest.raises(ValueError, match="p is 2, but the estimator has 1"):
        neighbors.kneighbors_graph(search, 3, p=2)
    of_tree = neighbors.NearestNeighbors(p=1).fit(neighbors.KDTree(X))
    assert_array_equal(of_tree.kneighbors(), search.kneighbors())


@given(st.integers(0, 2**32), st.sampled_from(["f4", "f8", "i8"]), st.booleans())
def test_sorting_a_graph_is_stable_and_keeps_its_entries(seed, dtype, copy):
    rng = np.random.default_rng(seed)
    values = (rng.integers(0, 5, (20, 50)) * (rng.random((20, 1)) > 0.2)).astype(dtype)
    graph = sparse.csr_array(values)
    found = sort_graph_by_row_values(graph, copy, warn_when_not_sorted=False)
    assert (found is not graph) == copy
    distances, indices = reference.nearest(values, 50)
    assert_array_equal(found.data, distances[distances > 0], strict=True)
    assert_array_equal(found.indices, indices[distances > 0])
    assert_array_equal((found + sparse.csr_array(values)).toarray(), 2 * values)
    assert sort_graph_by_row_values(found, copy=True) is found


def test_sorting_warns_converts_and_refuses():
    graph = sparse.coo_array([[2.0, 1.0]])
    with pytest.warns(EfficiencyWarning, match="not sorted"):
        assert sort_graph_by_row_values(graph, copy=True).data.tolist() == [1, 2]
    with pytest.raises(ValueError, match="Use copy=True"):
        sort_graph_by_row_values(graph)
    with pytest.raises(TypeError, match="'dia' format"):
        sort_graph_by_row_values(graph.todia(), copy=True)
    with pytest.raises(TypeError, match="'dia' format"):
        neighbors.NearestNeighbors(metric="precomputed").fit(sparse.eye_array(3))
    with pytest.raises(TypeError, match="sparse matrix"):
        sort_graph_by_row_values(X)


def test_a_precomputed_graph_may_come_in_any_order_and_repeat_an_entry():
    graph = KNeighborsTransformer().fit_transform(X)
    search = neighbors.NearestNeighbors(metric="precomputed")
    expected = neighbors.NearestNeighbors().fit(X).kneighbors()
    halves = (graph.data.repeat(2) / 2, graph.indices.repeat(2), 2 * graph.indptr)
    for form in (graph, graph.sorted_indices(), sparse.csr_array(halves, graph.shape)):
        assert_array_equal(search.fit(form).kneighbors(), expected)
