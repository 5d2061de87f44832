"""The two interfaces of the tree, against those that they stand in for."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.spatial
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import DistanceMetric

import statrs_py
from statrs_py import neighbors, spatial

RNG = np.random.default_rng(0)
X, Q = RNG.random((300, 3)), RNG.random((4, 5, 3))


@pytest.mark.parametrize("metric", [{}, {"metric": "manhattan"}, {"p": 3}])
def test_scikit_learns_shapes(metric):
    queries = Q[0]
    ours, theirs = neighbors.KDTree(X, **metric), sklearn.neighbors.KDTree(X, **metric)
    for k in (1, 4):
        assert_allclose(ours.query(queries, k), theirs.query(queries, k), strict=True)
    assert_array_equal(ours.query(queries, 2, False), theirs.query(queries, 2, False), strict=True)
    radii = queries[..., 0] / 2
    found, expected = (
        t.query_radius(queries, radii, True, sort_results=True) for t in (ours, theirs)
    )
    for lists, expected_lists in zip(found, expected, strict=True):
        assert (lists.shape, lists.dtype) == (radii.shape, object)
        assert_allclose(np.concatenate(lists.ravel()), np.concatenate(expected_lists.ravel()))
    counts = [tree.query_radius(queries, 0.2, count_only=True) for tree in (ours, theirs)]
    assert_array_equal(*counts, strict=True)


@pytest.mark.parametrize("queries", [Q, Q[0], Q[0, 0], Q[0, :0]], ids=["3D", "2D", "1D", "none"])
@pytest.mark.parametrize("p", [1, 2, 2.5, np.inf])
@pytest.mark.parametrize("n_points", [300, 1, 0])
def test_scipys_shapes(n_points, p, queries):
    ours, theirs = spatial.KDTree(X[:n_points]), scipy.spatial.KDTree(X[:n_points])
    for k in (1, 3, [1], [4, 2, 400], 302):
        for bound in (np.inf, 0.15, 0):
            found, expected = (t.query(queries, k, 0, p, bound, workers=2) for t in (ours, theirs))
            assert_allclose(found[0], expected[0], strict=True)
            assert_array_equal(found[1], expected[1], strict=True)
    for r in (0.2, queries[..., 0] / 2):
        for return_length in (False, True):
            found, expected = (
                tree.query_ball_point(
                    queries, r, p, return_sorted=True, return_length=return_length
                )
                for tree in (ours, theirs)
            )
            assert np.shape(found) == np.shape(expected)
            assert np.ravel(found).tolist() == np.ravel(expected).tolist()


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("n_cols", [1, 3, 9])
def test_a_tree_of_no_points_answers_as_scipys_does(n_cols, dtype, tmp_path):
    points, queries = np.empty((0, n_cols), dtype), np.linspace(-1, 1, 90 * n_cols).reshape(90, -1)
    tree, theirs = spatial.KDTree(points), scipy.spatial.KDTree(points)
    statrs_py.save(tree, tmp_path / "tree")
    for ours in (tree, pickle.loads(pickle.dumps(tree)), statrs_py.load(tmp_path / "tree")):
        for name in ("n", "m", "data", "mins", "maxes"):
            assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
        for bound in (np.inf, 1):
            found, expected = (t.query(queries, 2, 0, 2, bound) for t in (ours, theirs))
            assert_array_equal(found, expected)
        assert ours.query_ball_point(queries, np.inf).tolist() == [[]] * 90
        assert ours.query_pairs(1) == set()
        pairs = (t.query_pairs(1, output_type="ndarray") for t in (ours, theirs))
        assert_array_equal(*pairs, strict=True)


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_pairs_and_bounds_on_a_grid(p):
    grid = RNG.integers(0, 12, (200, 2))
    ours, theirs = spatial.KDTree(grid), scipy.spatial.KDTree(grid)
    pairs = theirs.query_pairs(2, p)
    assert ours.query_pairs(2, p) == pairs
    assert ours.query_pairs(2, p, output_type="ndarray").tolist() == sorted(map(list, pairs))
    assert_array_equal(*(tree.query(grid, 9, 0, p, 2)[0] for tree in (ours, theirs)))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "build", [spatial.KDTree, neighbors.KDTree, lambda X: neighbors.BallTree(X, metric="cosine")]
)
def test_a_tree_owns_its_points_and_can_be_pickled(build, dtype):
    points = X.astype(dtype)
    tree = build(points)
    expected = tree.query(Q[0], 3)
    points[:] = 0
    for copy in (tree, pickle.loads(pickle.dumps(tree))):
        assert_array_equal(copy.query(Q[0], 3), expected)
        assert_array_equal(copy.data, X.astype(dtype))


@pytest.mark.parametrize("module", [neighbors, spatial])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: tree(X * [1, 1, np.nan]), "NaN at row 0, column 2"),
        (lambda tree: tree(X[:, :0]), "empty"),
        (lambda tree: tree(X[0]), "2D"),
        (lambda tree: tree(X).query([[0, np.inf, 0]]), "infinity"),
        (lambda tree: tree(X).query([[0, 0]]), "columns"),
        (lambda tree: tree(X).query(Q[0], 0), "k must be at least 1"),
    ],
)
def test_bad_input(module, call, message):
    with pytest.raises(ValueError, match=message):
        call(module.KDTree)


def test_bad_counts_and_radii():
    with pytest.raises(ValueError, match="empty"):
        neighbors.KDTree(X[:0])
    with pytest.raises(ValueError, match="no points can have 1048576 columns"):
        spatial.KDTree(np.empty((0, 10**9)))
    tree = neighbors.KDTree(X)
    with pytest.raises(ValueError, match="number of points, 300; got 301"):
        tree.query(Q[0], 301)
    for radius in (-1, np.nan, [1, 2]):
        with pytest.raises(ValueError, match=r"^r "):
            tree.query_radius(Q[0], radius)
    with pytest.raises(MemoryError):
        spatial.KDTree(X).query(Q[0], 10**15)


def test_world_cities_distances_equal_scipys(real_data):
    train, test = real_data.world_cities()
    distances = neighbors.KDTree(train).query(test, 3)[0]
    assert_array_equal(distances, scipy.spatial.KDTree(train).query(test, 3)[0])
    assert_allclose([distances[:, 0].mean(), distances[:, 0].max()], [0.07759132, 22.126224])


def test_world_cities_on_the_sphere(real_data):
    train, test = map(np.radians, real_data.world_cities())
    ours, theirs = (
        m.BallTree(train[::9], metric="haversine") for m in (neighbors, sklearn.neighbors)
    )
    assert_allclose(ours.query(test, 3)[0][::99], theirs.query(test[::99], 3)[0], 1e-12)


def settings_for(metric):
    known = {
        "seuclidean": {"V": [1.0, 2.0]},
        "mahalanobis": {"VI": np.eye(2) + 0.5},
        "pyfunc": {"func": lambda x, y: abs(x - y).sum()},
    }
    return known.get(metric, {})


@pytest.mark.parametrize("metric", neighbors.VALID_METRICS["ball_tree"])
def test_a_ball_tree_takes_the_metrics_of_the_estimators(metric):
    rows, queries, settings = X[:60, :2] * (X[:60, 1:] > 0.2), Q[0, :, :2], settings_for(metric)
    rows = rows[rows.any(axis=1)]
    tree = neighbors.BallTree(rows, metric=metric, **settings)
    search = neighbors.NearestNeighbors(metric=metric, metric_params=settings).fit(rows)
    assert_array_equal(tree.query(queries, 4), search.kneighbors(queries, 4))
    assert_array_equal(tree.data, rows)
    radii = search.kneighbors(queries, 9)[0][:, -1]
    expected = search.radius_neighbors(queries, radii, return_distance=False)
    assert list(map(list, tree.query_radius(queries, radii))) == list(map(list, expected))
    assert tree.query_radius(queries, radii, count_only=True).tolist() == list(map(len, expected))
    if metric not in neighbors.VALID_METRICS["kd_tree"]:
        with pytest.raises(ValueError, match="use BallTree"):
            neighbors.KDTree(rows, metric=metric, **settings)


@pytest.mark.parametrize("metric", sorted({*neighbors.VALID_METRICS["brute"]} - {"precomputed"}))
def test_the_metrics_listed_for_sparse_rows_are_those_that_take_them(metric):
    search = neighbors.NearestNeighbors(metric=metric, metric_params=settings_for(metric))
    rows = scipy.sparse.csr_array(X[:20, :2])
    if metric in neighbors.VALID_METRICS_SPARSE["brute"]:
        assert_array_equal(search.fit(rows).kneighbors(), search.fit(X[:20, :2]).kneighbors())
    else:
        with pytest.raises(ValueError, match="dense"):
            search.fit(rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("metric", "settings"),
    [
        *((name, settings_for(name)) for name in ("seuclidean", "mahalanobis", "pyfunc")),
        *((name, {}) for name in ("l2", "cityblock", "infinity", "haversine", "canberra", "dice")),
        ("minkowski", {"p": 3}),
        ("minkowski", {"p": 1.5, "w": np.array([1.0, 4.0])}),
    ],
)
def test_a_distance_metric_object_stands_for_its_name_and_parameters(metric, settings, dtype):
    given, rows = DistanceMetric.get_metric(metric, dtype, **settings), X[:40, :2]
    expected = neighbors.BallTree(rows, metric=metric, **settings).query(rows, 4)
    assert_array_equal(neighbors.BallTree(rows, metric=given).query(rows, 4), expected)
    search = neighbors.NearestNeighbors(metric=given).fit(rows)
    assert_array_equal(search.kneighbors(rows, 4), expected)
    with pytest.raises(ValueError, match="its own parameters"):
        search.set_params(metric_params={"p": 1}).fit(rows)


def test_scipys_looser_arguments():
    assert spatial.KDTree([[0], [3], [1]]).query([0], k=2.0, workers=None)[1].tolist() == [0, 2]


def test_an_empty_frame_is_a_tree_of_no_points_or_no_queries():
    empty = pd.DataFrame(X, columns=list("abc")).query("a > 1")
    for frame in (empty, pd.DataFrame(columns=list("abc"))):
        assert spatial.KDTree(frame).query(X[0]) == (np.inf, 0)
        assert spatial.KDTree(X).query(frame, 2)[1].shape == (0, 2)


def test_a_missing_value_in_a_frame_is_named():
    with pytest.raises(ValueError, match="column 'a' of X contains NaN, a missing value, at row 1"):
        neighbors.KDTree(pd.DataFrame({"a": [1, None], "b": [0.5, 1]}).convert_dtypes())
