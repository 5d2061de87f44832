"""Periodic boxes, and searches between two trees, against measuring every pair."""

import pickle
from typing import NamedTuple

import numpy as np
import pytest
import scipy.spatial
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import statrs_py
from statrs_py import neighbors
from statrs_py.spatial import KDTree
from tests.reference import neighbors as searches
from tests.reference import pairs as reference

X, Q = np.random.default_rng(0).random((2, 300, 3))


class Problem(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    boxsize: np.ndarray | None
    p: float
    radii: np.ndarray

    def trees(self):
        return [KDTree(points, boxsize=self.boxsize) for points in (self.first, self.second)]

    def distances(self, first, second):
        return reference.distances(first, second, self.p, self.boxsize)


@st.composite
def problems(draw):
    """Points on a grid, so that many distances equal each other and the radii."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_cols, side = draw(st.sampled_from([1, 2, 3, 5, 40])), draw(st.sampled_from([2, 9, 1000]))
    dtype, sizes = draw(st.sampled_from(["f4", "f8"])), st.sampled_from([0, 1, 9, 65, 200, 500])
    first, second = (rng.integers(side, size=(draw(sizes), n_cols)).astype(dtype) for _ in "ab")
    boxsize = draw(st.sampled_from([None, side, side * (np.arange(n_cols) % 2), 3 * side]))
    p = draw(st.sampled_from([2, 1, np.inf, 3, 1.5]))
    radii = rng.integers(side * min(n_cols, 3) // 2 + 1, size=draw(st.integers(1, 12))) * 1.0
    # A power's root is rounded, so the twin could not tell on which side of a radius it falls.
    return Problem(first, second, boxsize, p, radii + (0.01 if p in (3, 1.5) else 0))


@settings(max_examples=120)
@given(problems())
def test_lists_of_pairs(problem):
    (one, other), p, r = problem.trees(), problem.p, problem.radii[0]
    matrix = problem.distances(problem.first, problem.second)
    records = one.sparse_distance_matrix(other, r, p, "ndarray")
    assert_array_equal([records["i"], records["j"]], np.nonzero(matrix <= r))
    assert_allclose(records["v"], matrix[matrix <= r], 1e-14)
    assert one.query_ball_tree(other, r, p) == [row.tolist() for row in searches.within(matrix, r)]
    near = np.triu(problem.distances(problem.first, problem.first) <= r, 1)
    assert_array_equal(one.query_pairs(r, p, output_type="ndarray"), np.argwhere(near), strict=True)


@settings(max_examples=80)
@given(problems(), st.booleans())
def test_counts_of_pairs(problem, with_itself):
    (one, other), p, radii = problem.trees(), problem.p, problem.radii
    other = one if with_itself else other
    matrix = problem.distances(one.data, other.data)
    expected = reference.counts(matrix, radii)
    assert_array_equal(one.count_neighbors(other, radii, p), expected, strict=True)
    in_bins = one.count_neighbors(other, np.sort(radii), p, cumulative=False)
    assert_array_equal(in_bins.cumsum(), np.sort(expected))
    ours, theirs = np.arange(one.n) % 5 - 1.0, np.arange(other.n) % 3 / 2
    cases = [((ours, theirs), (ours, theirs)), ((None, theirs), (1, theirs))]
    for weights, factors in cases + [(ours, (ours, ours))] * with_itself:
        found = one.count_neighbors(other, radii, p, weights)
        assert_array_equal(found, reference.counts(matrix, radii, *factors), strict=True)


@settings(max_examples=80)
@given(problems(), st.integers(1, 40))
def test_searches_from_anywhere_in_space(problem, k):
    tree, p, r = problem.trees()[0], problem.p, problem.radii[0]
    queries = 3 * problem.second[:80] - 7
    matrix = problem.distances(queries, problem.first)
    expected = searches.within(matrix, r)
    assert list(tree.query_ball_point(queries, r, p)) == [row.tolist() for row in expected]
    lengths = tree.query_ball_point(queries, r, p, return_length=True)
    assert_array_equal(lengths, (matrix <= r).sum(axis=1))
    distances, indices = tree.query(queries, range(1, k + 1), p=p)
    nearest, rows = searches.nearest(matrix, k)
    assert_allclose(distances[:, : tree.n], nearest, 1e-14)
    assert (indices[:, tree.n :] == tree.n).all()
    if p != 1.5:
        assert_array_equal(indices[:, : tree.n], rows)


@pytest.mark.parametrize("p", [2, 3])
@pytest.mark.parametrize("r", [0.02, 0.7], ids=["alone", "together"])
def test_few_points_among_many(r, p):
    many = np.random.default_rng(1).random((9000, 3))
    one, other = KDTree(X[:70], boxsize=1), KDTree(many)
    near = reference.distances(X[:70], many, p, 1) <= r
    records = one.sparse_distance_matrix(other, r, p, "ndarray")
    assert_array_equal([records["i"], records["j"]], np.nonzero(near))
    assert one.count_neighbors(other, r, p) == near.sum()


def test_scattered_points_around_a_clump():
    points = np.random.default_rng(1).standard_cauchy((6000, 2))
    found, expected = (
        cls(points).query_pairs(0.3, np.inf, output_type="ndarray")
        for cls in (KDTree, scipy.spatial.KDTree)
    )
    assert_array_equal(found, expected[np.lexsort(expected.T[::-1])])


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
@pytest.mark.parametrize("side", [0, 1])
def test_squares_that_underflow_or_overflow(scale, side):
    plain, scaled = KDTree(X, boxsize=side), KDTree(X * scale, boxsize=side * scale)
    assert scaled.query_pairs(0.2 * scale) == plain.query_pairs(0.2)
    radii = np.array([0, 0.1, 0.5, np.inf])
    expected = plain.count_neighbors(plain, radii)
    assert_array_equal(scaled.count_neighbors(scaled, radii * scale), expected)
    assert_array_equal(scaled.query(Q * scale, 4)[1], plain.query(Q, 4)[1])


@pytest.mark.parametrize("p", [1, 2, 2.5])
def test_a_pair_is_within_its_own_distance(p):
    one, other = KDTree(X + 1e9), KDTree(Q + 1e9)
    distances = np.sort(one.sparse_distance_matrix(other, np.inf, p, "ndarray")["v"])
    assert_array_equal(distances, np.sort(other.query(one.data, other.n, p=p)[0], axis=None))
    radii = distances[::997]
    expected = distances.searchsorted(radii, side="right")
    assert_array_equal(one.count_neighbors(other, radii, p), expected)
    assert len(one.sparse_distance_matrix(other, radii[1], p, "ndarray")) == expected[1]


@pytest.mark.parametrize("r", [0.02, 0.3])
def test_scipys_containers(r):
    ours, theirs = KDTree(X, boxsize=1), scipy.spatial.KDTree(X, boxsize=1)
    assert_array_equal(ours.boxsize, theirs.boxsize, strict=True)
    assert ours.query_pairs(r) == theirs.query_pairs(r)
    for kind in ("dok_matrix", "coo_matrix", "dict", "ndarray"):
        found, expected = (t.sparse_distance_matrix(t, r, 2, kind) for t in (ours, theirs))
        assert type(found) is type(expected)
        if kind == "dict":
            assert found == pytest.approx(expected)
        elif kind == "ndarray":
            assert found.dtype == expected.dtype
        else:
            assert (found.nnz, found.dtype) == (expected.nnz, expected.dtype)
            assert_allclose(found.tocsr().toarray(), expected.toarray())
    for weights in (None, X[:, 0]):
        found, expected = (t.count_neighbors(t, r, weights=weights) for t in (ours, theirs))
        assert (type(found), found) == (int if weights is None else float, pytest.approx(expected))
    assert type(ours.sparse_distance_matrix(ours, r, 2, "dok_array")) is scipy.sparse.dok_array


def test_the_box_is_saved_and_cannot_change(tmp_path):
    sides = np.array([1.0, 0, 2])
    tree = KDTree(X, boxsize=sides)
    expected = np.sort(reference.distances(Q, X, 2, sides))[:, :3]
    sides[:] = 5
    statrs_py.save(tree, tmp_path / "tree")
    for copy in (tree, pickle.loads(pickle.dumps(tree)), statrs_py.load(tmp_path / "tree")):
        assert_allclose(copy.query(Q, 3)[0], expected)
        assert not copy.boxsize.flags.writeable


@pytest.mark.parametrize(
    ("metric", "scipys"),
    [
        ({}, {}),
        ({"p": 3}, {"metric": "minkowski", "p": 3}),
        ({"w": [1, 0, 4]}, {"w": [1, 0, 4]}),
        ({"metric": "canberra"}, {"metric": "canberra"}),
        (
            {"metric": "mahalanobis", "VI": np.eye(3) + 1},
            {"metric": "mahalanobis", "VI": np.eye(3) + 1},
        ),
    ],
)
def test_two_point_correlation(metric, scipys, monkeypatch):
    monkeypatch.setattr("statrs_py.neighbors._tree._MOST_LISTED", 20_000)
    tree, radii = neighbors.BallTree(X, **metric), [0.5, 0, 0.1, 0.5, 1.2]
    expected = reference.counts(cdist(Q, X, **scipys), radii)
    assert_array_equal(tree.two_point_correlation(Q, radii), expected, strict=True)
    assert tree.two_point_correlation(Q, 0.5).tolist() == [expected[0]]
    assert tree.two_point_correlation(Q, []).shape == (0,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: KDTree(X, boxsize=0.5), "data must lie in the periodic box.*column 0"),
        (lambda _: KDTree(X - [0, 1, 0], boxsize=1), "periodic box.*column 1"),
        (lambda _: KDTree([[1.0]], boxsize=1), "periodic box"),
        (lambda _: KDTree(X, boxsize=[1, 1]), r"boxsize has shape \(2,\)"),
        (lambda _: KDTree(X, boxsize=-1), "boxsize must be finite and at least 0"),
        (lambda _: KDTree(X, boxsize=np.nan), "boxsize must be finite and at least 0"),
        (lambda tree: tree.query([0, np.inf, 0]), "infinity"),
        (lambda tree: tree.query_ball_tree(KDTree(X + 1), 1), "other must lie in the periodic box"),
        (lambda tree: tree.query_ball_tree(KDTree(X[:, :2]), 1), "2 columns"),
        (lambda tree: tree.query_ball_tree(scipy.spatial.KDTree(X), 1), "other must be a statrs"),
        (lambda tree: tree.sparse_distance_matrix(tree, -1), "max_distance must be at least 0"),
        (lambda tree: tree.sparse_distance_matrix(tree, 1, 2, "csr"), "output_type"),
        (lambda tree: tree.count_neighbors(tree, [[1]]), "r must be a number or a 1D array"),
        (lambda tree: tree.count_neighbors(tree, [1, np.nan]), "r must be at least 0"),
        (lambda tree: tree.count_neighbors(tree, [1, 0], cumulative=False), "non-decreasing"),
        (lambda tree: tree.count_neighbors(KDTree(X), 1, weights=X[:, 0]), "tuple of two"),
        (lambda tree: tree.count_neighbors(tree, 1, weights=(None,)), "one item per tree"),
        (lambda tree: tree.count_neighbors(tree, 1, weights=X[0]), "tree has 300 points"),
        (lambda tree: tree.count_neighbors(tree, 1, weights=X[:, 0] * np.nan), "NaN"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(KDTree(X, boxsize=1))
