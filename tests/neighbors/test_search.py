"""Every path against the reference, and against each other."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from statrs_py.neighbors import KDTree, NearestNeighbors
from tests.reference import neighbors as reference

PATHS = ["kd_tree", "brute", "sparse"]
each_path = pytest.mark.parametrize("path", PATHS)


def fit(path, X, metric="minkowski", p=2, w=None):
    settings = {"metric": metric, "p": p, "metric_params": None if w is None else {"w": w}}
    if path == "sparse":
        return NearestNeighbors(**settings).fit(sparse.csr_array(X))
    return NearestNeighbors(algorithm=path, **settings).fit(X)


def assert_same_lists(found, expected):
    assert [list(row) for row in found] == [list(row) for row in expected]


LAYOUTS = {
    "ties": lambda rng, shape: rng.integers(-2, 3, shape) * (rng.random(shape) < 0.6),
    "copies": lambda rng, shape: rng.integers(0, 4, (3, shape[1]))[rng.integers(0, 3, shape[0])],
    "normal": lambda rng, shape: rng.normal(size=shape),
    "offset": lambda rng, shape: rng.normal(size=shape) + 1e4,
    "heavy": lambda rng, shape: (
        rng.normal(size=shape) * 10.0 ** rng.integers(-20, 20, (shape[0], 1))
    ),
    "clumps": lambda rng, shape: rng.normal(size=shape) * 1e-4 + rng.integers(0, 2, (shape[0], 1)),
}


@st.composite
def problems(draw):
    """Rows, queries, k, a distance, and whether the arithmetic is exact."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    metric = rng.choice(["minkowski"] * 4 + ["cosine", "haversine", "hamming"]).item()
    n_rows = rng.choice([1, 2, 33, 70, 300, 700])
    n_cols = 2 if metric == "haversine" else rng.choice([1, 2, 3, 8, 17, 45])
    layout = rng.choice(list(LAYOUTS))
    points = LAYOUTS[layout](rng, (n_rows + 70, n_cols)).astype(rng.choice(["f4", "f8"]))
    distance = {"metric": metric}
    if metric == "haversine":
        points = np.fmod(points, np.array([1.5, 3.1], points.dtype))
    if metric == "minkowski":
        # The reference's powers must not overflow.
        large = [] if layout == "heavy" else [15.5, 20]
        distance["p"] = rng.choice([1, 1, 1.2, 1.5, 2, 2, 2, 3, 7, *large, np.inf])
        distance["w"] = rng.integers(0, 4, n_cols) if rng.random() < 0.3 else None
    k = min(rng.choice([1, 2, 4, 7, 8, 15, 31, 40, 63, 64, 290]), n_rows)
    whole = layout in ("ties", "copies") and distance.get("p", 1) in (1, 2, 3, np.inf)
    return (
        points[:n_rows],
        points[-rng.choice([7, 75]) :],
        k,
        distance,
        whole and metric != "haversine",
    )


def paths_for(distance):
    return PATHS[:2] if distance["metric"] == "haversine" else PATHS


@settings(max_examples=150)
@given(problems())
def test_nearest_equals_the_reference_on_every_path(problem):
    X, Q, k, distance, exact = problem
    matrix = reference.distances(Q, X, **distance)
    expected_distances, expected_indices = reference.nearest(matrix, k)
    (distances, indices), *others = (
        fit(path, X, **distance).kneighbors(Q, k) for path in paths_for(distance)
    )
    tolerance = {"rtol": 1e-12, "atol": 1e-14 if distance["metric"] == "cosine" else 0}
    assert_allclose(distances, expected_distances, **tolerance)
    assert_allclose(np.take_along_axis(matrix, indices, 1), distances, **tolerance)
    steps = np.diff(distances)
    assert ((steps > 0) | ((steps == 0) & (np.diff(indices) > 0))).all()
    if exact:
        assert_array_equal(indices, expected_indices)
    for other in others:
        assert_array_equal(other, (distances, indices))


@settings(max_examples=60)
@given(problems())
def test_a_radius_holds_exactly_the_rows_at_most_that_far(problem):
    X, Q, k, distance, _ = problem
    ranked, order = fit("brute", X, **distance).kneighbors(Q, len(X))
    matrix = np.take_along_axis(ranked, order.argsort(axis=1), 1)
    radii = ranked[:, k - 1]
    expected = reference.within(matrix, radii)
    for path in paths_for(distance):
        model = fit(path, X, **distance)
        distances, indices = model.radius_neighbors(Q, radii)
        assert_same_lists(indices, expected)
        assert_same_lists(distances, map(np.take, matrix, expected))
        nearest_first = model.radius_neighbors(Q, radii, sort_results=True)[1]
        assert_same_lists(
            nearest_first, (o[: len(e)] for o, e in zip(order, expected, strict=True))
        )
    counts = KDTree(X, **distance).query_radius(Q, radii, count_only=True)
    assert counts.tolist() == list(map(len, expected))


@each_path
def test_each_row_is_left_out_of_its_own_list_even_among_copies(path):
    X = LAYOUTS["copies"](np.random.default_rng(0), (200, 3))
    matrix, model = reference.distances(X, X), fit(path, X)
    for k in (1, 5, 199):
        assert_array_equal(model.kneighbors(None, k), reference.nearest(matrix, k, True))
    copies = [row[row != i] for i, row in enumerate(reference.within(matrix, 0))]
    assert_same_lists(model.radius_neighbors(radius=0)[1], copies)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_tree_built_from_buckets_agrees_with_brute_force(layout, dtype):
    points = LAYOUTS[layout](np.random.default_rng(1), (50_100, 3)).astype(dtype)
    X, Q = points[100:], points[:200]
    tree = KDTree(X)
    assert_array_equal(tree.query(Q, 6), fit("brute", X).kneighbors(Q, 6))
    assert_array_equal(tree.data, X)
    assert tree._index.tree_bytes <= X.nbytes + 10 * len(X)


@pytest.mark.parametrize("n_cols", [2, 4, 24])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_packets_and_cells_agree_with_single_queries(layout, n_cols):
    rng = np.random.default_rng(7)
    X = LAYOUTS[layout](rng, (3000, n_cols)) * 1.0
    if layout == "normal":
        X += 9 * rng.normal(size=(20, n_cols))[rng.integers(0, 20, len(X))]
        X[::500] *= [[1e3], [1e8], [1e20], [1e45], [1e160], [0]]
    Q = X[::10] * rng.choice([1, 1.01], (300, 1))
    for metric in ("euclidean", "cosine"):
        tree, brute = fit("kd_tree", X, metric), fit("brute", X, metric)
        singly = np.hstack([tree.kneighbors(part, 12) for part in np.split(Q, 6)])
        for k in (1, 12):
            assert_array_equal(tree.kneighbors(Q, k), singly[..., :k])
            assert_array_equal(brute.kneighbors(Q, k), singly[..., :k])
        radii = singly[0, :, 3]
        found = [model.radius_neighbors(Q[:30], radii[:30], False) for model in (tree, brute)]
        assert_same_lists(*found)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("layout", ["normal", "offset", "ties"])
@pytest.mark.parametrize("n_cols", [18, 67])
def test_coarse_screens_lose_no_neighbour_among_outliers_and_near_copies(n_cols, layout, metric):
    rng = np.random.default_rng(9)
    X = LAYOUTS[layout](rng, (8000, n_cols)) * 1.0
    X[:6] *= [[30], [1e8], [1e20], [1e160], [1e-30], [0]]
    X[6:12, 0] += [20, 21, 90, 91, 1e3, 1.1e3]
    X[12:20] = X[20] + rng.normal(size=(8, n_cols)) * 1e-3
    Q = np.vstack([X[:21], X[21:50] + rng.normal(size=(29, n_cols))])
    # Without the outliers, they are queries far outside the rows.
    for rows in (X, X[12:]):
        tree, brute = fit("kd_tree", rows, metric), fit("brute", rows, metric)
        expected = np.array(tree.kneighbors(Q, 400))
        for k in (1, 5, 70, 400):
            assert_array_equal(brute.kneighbors(Q, k), expected[..., :k])
        radii = expected[0, :, 200]
        assert_same_lists(*(model.radius_neighbors(Q, radii, False) for model in (tree, brute)))


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("layout", ["normal", "ties", "clumps"])
def test_a_guessed_radius_that_holds_too_few_loses_no_neighbour(layout, metric):
    # A screen fitted for this many neighbours guesses, and one guess in a hundred falls short.
    X = LAYOUTS[layout](np.random.default_rng(5), (1500, 20)) * 1.0
    tree, brute = (
        NearestNeighbors(n_neighbors=40, algorithm=algorithm, metric=metric).fit(X)
        for algorithm in ("kd_tree", "brute")
    )
    expected = np.array(tree.kneighbors(n_neighbors=150))
    for k in (2, 40, 150):
        assert_array_equal(brute.kneighbors(n_neighbors=k), expected[..., :k])


@each_path
@pytest.mark.parametrize("k", [3, 4, 32, 33, 96, 97, 320, 321])
def test_distances_that_differ_in_their_last_bit_are_in_order(path, k):
    X = 1 + np.random.default_rng(6).permutation(400)[:, None] * 2.0**-52
    model, order = fit(path, X, p=1), X[:, 0].argsort()[:k]
    assert_array_equal(model.kneighbors([[0]], k, False)[0], order)
    within = model.radius_neighbors([[0]], X[order[-1], 0], sort_results=True)[1]
    assert_array_equal(within[0], order)


@each_path
@pytest.mark.parametrize(
    "X", [1.7e9 + np.arange(4.0)[:, None], np.eye(40, dtype="f4") / 8 + 10_000]
)
def test_far_from_the_origin_each_point_is_its_own_nearest(path, X):
    distances, indices = fit(path, X).kneighbors(X, 1)
    assert not distances.any()
    assert_array_equal(indices[:, 0], np.arange(len(X)))


@each_path
@pytest.mark.parametrize("exponent", [-1060, -900, -530, -300, 400, 520, 1015])
def test_magnitudes_whose_powers_overflow_or_underflow(path, exponent):
    points = np.random.default_rng(2).integers(-9, 10, (320, 4)).astype(float)
    X, Q, unit = points[20:], points[:70], 2.0**exponent
    for p in (1, 2, 3, np.inf):
        distances, indices = reference.nearest(reference.distances(Q, X, p=p), 5)
        found = fit(path, X * unit, p=p).kneighbors(Q * unit)
        assert_allclose(found[0], distances * unit, rtol=1e-13, atol=1e-323)
        if p != 3:
            assert_array_equal(found[1], indices)
    expected = fit(path, X, "cosine").kneighbors(Q)
    assert_array_equal(fit(path, X * unit, "cosine").kneighbors(Q * unit), expected)


@each_path
def test_magnitudes_mixed_in_one_data_set(path):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(400, 2)) * 10.0 ** rng.choice(
        [-300, -170, 0, 0, 0, 30, 170, 300], (400, 1)
    )
    matrix = np.hypot(*np.moveaxis(X[:, None] - X, 2, 0))
    for k in (3, 60, 400):
        assert_allclose(fit(path, X).kneighbors(X, k)[0], reference.nearest(matrix, k)[0], 1e-14)


@each_path
def test_distances_too_large_for_a_float_are_infinite(path):
    X = np.repeat([[1.7e308, 0], [-1.7e308, 0], [-1.6e308, 0]], 40, axis=0)
    distances, indices = fit(path, X).kneighbors(X[:1], 50)
    assert distances[0].tolist() == [0] * 40 + [np.inf] * 10
    assert indices[0].tolist() == list(range(50))


@each_path
def test_a_huge_exponent_approaches_the_largest_gap(path):
    X = np.random.default_rng(4).normal(size=(100, 3)) * 10
    expected = fit(path, X, p=np.inf).kneighbors()[0]
    assert_allclose(fit(path, X, p=1e5).kneighbors()[0], expected, rtol=1e-4)


@each_path
def test_a_million_copies_of_two_points(path):
    X = np.tile([[0.0, 0.0], [3.0, 4.0]], (500_000, 1))
    distances, indices = fit(path, X).kneighbors([[0, 0], [3, 5]] * 10, 3)
    assert distances.tolist() == [[0, 0, 0], [1, 1, 1]] * 10
    assert indices.tolist() == [[0, 2, 4], [1, 3, 5]] * 10


@each_path
def test_under_the_cosine_a_query_of_zeros_is_at_distance_one_from_all(path):
    X = LAYOUTS["ties"](np.random.default_rng(0), (300, 2))
    model, zeros = fit(path, X, "cosine"), np.zeros((70, 2))
    assert_array_equal(model.kneighbors(zeros, 3), [[[1, 1, 1]] * 70, [[0, 1, 2]] * 70])
    assert_same_lists(model.radius_neighbors(zeros[:2], [0.99, 1])[1], [[], range(300)])


def test_a_deep_tree():
    X = np.repeat(np.eye(300, dtype="f4"), 9, axis=0)
    assert_array_equal(KDTree(X).query(X[::50], 12), fit("brute", X).kneighbors(X[::50], 12))


def test_auto_follows_the_data_and_not_its_width():
    rng = np.random.default_rng(5)
    line = rng.random((100_000, 1)) @ rng.normal(size=(1, 20))
    assert fit("auto", line)._fit_method == "kd_tree"
    assert fit("auto", rng.random((30_000, 14)))._fit_method == "brute"


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev", "hamming"])
def test_empty_columns_take_no_memory(metric):
    """Eight bytes for each of these columns would be 16 GB."""
    X = sparse.csr_array(LAYOUTS["ties"](np.random.default_rng(8), (100, 8)) * 1.0)
    wide = sparse.csr_array((X.data, X.indices * 2**27, X.indptr), shape=(100, 2**31 - 1))
    found, expected = (NearestNeighbors(metric=metric).fit(x).kneighbors(x)[1] for x in (wide, X))
    assert_array_equal(found, expected)


def test_sparse_rows_in_any_form():
    X = sparse.random_array((60, 2**30), density=3e-9, rng=0).tocsr()
    X.indices //= 2**27
    X.indices *= 2**20
    dense = np.zeros((60, 8))
    np.add.at(dense, (X.tocoo().row, X.indices // 2**20), X.data)
    unsorted = sparse.csr_array((X.data, X.indices, X.indptr), shape=X.shape)
    assert_allclose(NearestNeighbors().fit(unsorted).kneighbors(), fit("brute", dense).kneighbors())
    for path in PATHS:
        model = fit(path, dense)
        assert_array_equal(model.kneighbors(sparse.csc_matrix(dense)), model.kneighbors(dense))


def test_precomputed_distances_dense_and_as_a_graph():
    X = LAYOUTS["ties"](np.random.default_rng(6), (150, 3))
    direct = NearestNeighbors(n_neighbors=4, radius=1).fit(X)
    graph = direct.kneighbors_graph(n_neighbors=4, mode="distance")
    for given_distances in (reference.distances(X, X), graph):
        model = NearestNeighbors(n_neighbors=4, metric="precomputed").fit(given_distances)
        assert_array_equal(model.kneighbors(), direct.kneighbors())
    with pytest.raises(ValueError, match=r"5 neighbors per sample .* only 4"):
        model.kneighbors(n_neighbors=5)
    with pytest.raises(ValueError, match="negative"):
        model.kneighbors(-graph)
    with pytest.raises(ValueError, match="square"):
        model.fit(abs(X))
    model.fit(direct.radius_neighbors_graph(radius=2, mode="distance"))
    assert_same_lists(model.radius_neighbors(radius=1)[1], direct.radius_neighbors()[1])
