import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.neighbors as peer
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsOneClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from statrs_py import _progress, neighbors
from statrs_py.neighbors import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    _base,
    _distance,
    _searcher,
)
from tests.reference import neighbors as reference

RNG = np.random.default_rng(0)
X, Q = RNG.normal(size=(120, 3)), RNG.normal(size=(40, 3)) / 2
Y = (X + RNG.normal(size=X.shape)).round().clip(-1, 1).astype(int)


def decay(distances):
    return 1 / (1 + distances)


each_weighting = pytest.mark.parametrize("weights", ["uniform", "distance", decay])


@parametrize_with_checks(
    [
        NearestNeighbors(),
        KNeighborsClassifier(),
        KNeighborsClassifier(metric="precomputed"),
        KNeighborsClassifierCV(),
        KNeighborsRegressor(),
        RadiusNeighborsClassifier(),
        RadiusNeighborsRegressor(),
    ]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@given(st.integers(0, 2**32), st.integers(1, 20), st.sampled_from(["uniform", "distance", decay]))
def test_votes_and_means_equal_the_reference_among_ties(seed, k, weights):
    rng = np.random.default_rng(seed)
    rows, queries = rng.integers(0, 5, (2, 40, 2))
    y = np.arange(40) % 3
    distances, indices = reference.nearest(reference.distances(queries, rows), k)
    model = KNeighborsClassifier(k, weights=weights).fit(rows, y)
    shares = model.predict_proba(queries)
    assert_allclose(shares, reference.probabilities(distances, y[indices], 3, weights), 1e-14)
    assert_array_equal(model.predict(queries), shares.argmax(axis=1))
    means = KNeighborsRegressor(k, weights=weights).fit(rows, y).predict(queries)
    assert_allclose(means, reference.means(distances, y[indices], weights), 1e-14)


@each_weighting
@pytest.mark.parametrize("y", [Y[:, 0], Y], ids=["one output", "three outputs"])
@pytest.mark.parametrize("name", [n for n in neighbors.__all__ if n.endswith(("ier", "sor"))])
def test_predictions_equal_scikit_learns_in_chunks_of_any_length(name, y, weights, monkeypatch):
    options = {"weights": weights} | ({"radius": 2.5} if "Radius" in name else {})
    ours, theirs = (getattr(m, name)(**options).fit(X, 1.0 * y) for m in (neighbors, peer))
    for at_once in (1 << 20, 50):
        monkeypatch.setattr(_base, "_NEIGHBORS_AT_ONCE", at_once)
        for queries in (Q, None):
            assert_allclose(ours.predict(queries), theirs.predict(queries), atol=1e-14)
            if "Classifier" in name:
                assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (KNeighborsClassifier(), "predict"),
        (RadiusNeighborsRegressor(9), "predict"),
        (NearestNeighbors(metric="jaccard"), "kneighbors"),
    ],
)
def test_chunks_show_their_progress_and_a_lone_row_makes_no_bar(model, method, monkeypatch):
    shares = []
    monkeypatch.setattr(_base, "_NEIGHBORS_AT_ONCE", 50)
    monkeypatch.setattr(_searcher, "_PAIRWISE_CELLS", 1)
    monkeypatch.setattr(_progress.Bar, "show", lambda _, share: shares.append(share))
    call = getattr(model.fit(X, Y[:, 0]), method)
    call(Q[:1])
    assert not any(shares)
    call(Q)
    assert 0.75 < max(filter(None, shares)) < 1


def test_a_mean_does_not_depend_on_the_size_of_the_batch():
    model = KNeighborsRegressor(20, weights="distance").fit(X, X**2)
    assert_allclose(model.predict(np.tile(Q, (9, 1)))[:40], model.predict(Q), 1e-14)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        *((name, None) for name in ("l1", "cityblock", "l2", "chebyshev", "infinity", "p")),
        *((name, None) for name in ("cosine", "sqeuclidean", "canberra", "correlation")),
        ("minkowski", {"w": np.array([1.0, 0.5, 4.0])}),
        ("seuclidean", {"V": np.array([1.0, 0.5, 4.0])}),
        ("mahalanobis", {"VI": np.eye(3) + 0.5}),
        (lambda x, y, scale: scale * abs(x - y).sum(), {"scale": 2}),
    ],
)
def test_metrics_and_graphs_equal_scikit_learns(metric, params):
    ours, theirs = (
        module.NearestNeighbors(metric=metric, metric_params=params).fit(X[:50])
        for module in (neighbors, peer)
    )
    for method in ("kneighbors_graph", "radius_neighbors_graph"):
        for queries, mode in [(Q, "connectivity"), (None, "distance")]:
            found, expected = (getattr(m, method)(queries, mode=mode) for m in (ours, theirs))
            assert type(found) is type(expected)
            assert_allclose(found.toarray(), expected.toarray(), atol=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "metric",
    [
        *("dice", "jaccard", "rogerstanimoto", "russellrao", "yule"),
        *("braycurtis", "canberra", "correlation", "sqeuclidean"),
    ],
)
def test_scipys_metrics_equal_its_own(metric, weighted):
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 3, (70, 41)) * rng.normal(size=(70, 41))
    params = {"w": rng.random(41)} if weighted else {}
    given = rows != 0 if metric in _distance._BOOLEAN else rows
    matrix = cdist(given[:9], given, metric, **params)
    model = NearestNeighbors(n_neighbors=4, metric=metric, metric_params=params).fit(rows)
    distances, indices = model.kneighbors(rows[:9])
    assert_allclose(distances, np.sort(matrix)[:, :4], atol=1e-13)
    assert_allclose(distances, np.take_along_axis(matrix, indices, 1), atol=1e-13)


def test_the_mahalanobis_distance_keeps_ties_and_the_digits_of_a_far_cluster():
    line = np.arange(100.0)[:, None]
    model = NearestNeighbors(metric="mahalanobis", metric_params={"VI": [[0.01]]}).fit(line)
    inner = np.arange(1, 99)[:, None]
    assert model.radius_neighbors_graph(inner, 0.1).sum() == 3 * 98
    np.testing.assert_array_equal(
        model.kneighbors(n_neighbors=2)[1][1:-1], inner + np.array([-1, 1])
    )

    rows = (
        np.random.default_rng(0).normal(size=(300, 3)) + 1e12 * (np.arange(300) % 3 == 0)[:, None]
    )
    model.set_params(metric_params={"VI": np.eye(3) + 0.5}).fit(rows)
    expected = np.sort(cdist(rows, rows, "mahalanobis", VI=np.eye(3) + 0.5))[:, :5]
    np.testing.assert_allclose(model.kneighbors(rows)[0], expected, rtol=1e-13)


def test_the_mahalanobis_distance_in_any_units_and_far_from_the_origin():
    rows = X @ (np.eye(3) + 0.7) * [1e-6, 1, 1e6] + [0, 1.7e9, 0]
    params = {"VI": np.linalg.inv(np.cov(rows.T))}
    model = NearestNeighbors(metric="mahalanobis", metric_params=params).fit(rows)
    expected = np.sort(cdist(rows, rows, "mahalanobis", **params))[:, :5]
    assert_allclose(model.kneighbors(rows)[0], expected, 1e-11)
    assert model.kneighbors(rows[:1])[0][0, 0] == 0


def test_graph_functions():
    for name, size in [("kneighbors_graph", 3), ("radius_neighbors_graph", 0.7)]:
        for include_self in (False, True, "auto"):
            ours, theirs = (
                getattr(m, name)(X, size, include_self=include_self, p=1) for m in (neighbors, peer)
            )
            assert_array_equal(ours.toarray(), theirs.toarray())


def test_only_exact_matches_vote_and_tiny_distances_do_not_overflow():
    model = KNeighborsClassifier(4, weights="distance").fit(
        [[0], [0], [1e-320], [3e-320]], list("abcc")
    )
    assert model.predict_proba([[0]]).tolist() == [[0.5, 0.5, 0]]
    assert_allclose(model.predict_proba([[2e-320]]), [[1 / 6, 1 / 6, 2 / 3]])


@each_weighting
@pytest.mark.parametrize("y", [Y[:, 0], Y[:, :2]], ids=["one output", "two outputs"])
def test_cross_validation_equals_leaving_each_row_out(y, weights, monkeypatch):
    monkeypatch.setattr(_base, "_NEIGHBORS_AT_ONCE", 200)
    rows, y, candidates = X[:30].round(), y[:30], [9, 1, 4, 2, 29]
    right = np.zeros(len(candidates))
    for i in range(30):
        model = KNeighborsClassifier(weights=weights).fit(np.delete(rows, i, 0), np.delete(y, i, 0))
        right += [
            (model.set_params(n_neighbors=k).predict(rows[[i]]) == y[i]).all() for k in candidates
        ]
    model = KNeighborsClassifierCV(candidates, weights=weights).fit(rows, y)
    assert_array_equal(model.scores_, right / 30)
    assert model.n_neighbors_ == min(np.compress(right == right.max(), candidates))
    chosen = KNeighborsClassifier(model.n_neighbors_, weights=weights).fit(rows, y)
    assert_array_equal(model.predict(Q), chosen.predict(Q))


def test_rows_without_neighbours():
    rows, y, queries = [[0], [1], [5]], ["no", "no", "yes"], [[5], [9]]
    with pytest.raises(ValueError, match=r"No neighbors found for test samples \[1\]"):
        RadiusNeighborsClassifier().fit(rows, y).predict(queries)
    model = RadiusNeighborsClassifier(outlier_label="most_frequent").fit(rows, y)
    assert model.predict_proba(queries).tolist() == [[0, 1], [1, 0]]
    model.set_params(outlier_label="unknown").fit(rows, y)
    assert model.predict(queries).tolist() == ["yes", "unknown"]
    with pytest.warns(UserWarning, match="not in training classes"):
        assert not model.predict_proba(queries)[1].any()
    with pytest.raises(TypeError, match="outlier_label"):
        model.set_params(outlier_label=-1).fit(rows, y)
    with pytest.warns(UserWarning, match="no neighbors"):
        assert_array_equal(
            RadiusNeighborsRegressor().fit(rows, [1, 2, 3]).predict(queries), [3, np.nan]
        )


def test_outputs_keep_their_own_kinds_of_label():
    y = pd.DataFrame({"size": [10, 20], "name": ["a", "b"]})
    assert KNeighborsClassifier(1).fit([[0], [1]], y).predict([[1]]).tolist() == [[20, "b"]]


@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree", "brute"])
def test_shift_storage_and_pickling_change_nothing(algorithm):
    rows, queries = (X * 8).round(), (Q * 8).round()
    model = KNeighborsClassifier(weights="distance", algorithm=algorithm)
    expected = model.fit(rows, Y[:, 0]).predict_proba(queries)
    for convert in [
        lambda a: a + np.array([1.7e9, 0, -1e5]),
        lambda a: a.astype("f4"),
        lambda a: a.astype(">i2"),
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: pd.DataFrame(a, columns=list("abc")),
        np.asfortranarray,
        np.ndarray.tolist,
        sparse.coo_array,
    ]:
        restored = pickle.loads(pickle.dumps(model.fit(convert(rows), Y[:, 0])))
        assert_array_equal(restored.predict_proba(convert(queries)), expected)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_changing_the_data_after_fit_changes_nothing(algorithm, metric, layout):
    rows, y = layout(np.hstack([X, X**2, X**3])), (Y[:, 0] + 1).astype(np.int32)
    model = KNeighborsClassifier(weights="distance", algorithm=algorithm, metric=metric)
    expected = model.fit(rows, y).predict_proba(None)
    (rows.data if sparse.issparse(rows) else rows)[::2] += 3
    y[:] = 0
    assert_array_equal(model.predict_proba(None), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(None), expected)


def test_a_tree_needs_no_copy_of_large_data(monkeypatch):
    monkeypatch.setattr(_searcher, "_MOST_BYTES_COPIED", 0)
    rows = X.copy()
    model = NearestNeighbors().fit(rows)
    expected = model.kneighbors()
    rows[:] = 0
    assert_array_equal(model.kneighbors(), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).kneighbors(), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "settings",
    [{"algorithm": "brute", "p": p} for p in (1, 2, 3)] + [{"metric": "cosine"}],
)
def test_a_change_to_one_row_of_large_data_is_an_error_or_has_no_effect(
    settings, dtype, monkeypatch
):
    monkeypatch.setattr(_searcher, "_MOST_BYTES_COPIED", 0)
    rows = X.astype(dtype)
    model = NearestNeighbors(**settings).fit(rows)
    query = rows[7:8].copy()
    expected = model.kneighbors(query)
    nearest, farthest = model.kneighbors(query, len(rows))[1][0, [0, -1]]
    for changed in (np.nextafter(query[0], 9), query[0, ::-1], query[0] * [-1, -1, 1], np.nan):
        rows[nearest] = changed
        for call in (model.kneighbors, model.radius_neighbors, lambda _: pickle.dumps(model)):
            with pytest.raises(ValueError, match="has been changed"):
                call(query)
    rows[[nearest, farthest]] = query
    with pytest.raises(ValueError, match="has been changed"):
        model.kneighbors()
    # The scan reads every row.
    if settings.get("p") != 3:
        assert_array_equal(model.kneighbors(query), expected)


@pytest.mark.parametrize(("dtype", "label"), [("u1", -1), ("i1", 300), ("u4", -1), ("u1", 9)])
def test_an_outlier_label_is_not_wrapped_into_the_type_of_the_classes(dtype, label):
    model = RadiusNeighborsClassifier(outlier_label=label).fit([[0], [5]], np.array([0, 1], dtype))
    assert model.predict([[5], [9]]).tolist() == [1, label]


def test_a_metric_function_may_round_below_zero_or_be_infinite():
    def metric(x, y):
        return np.inf if x[0] * y[0] < 0 else abs(x - y).sum() - 1e-16

    model = NearestNeighbors(n_neighbors=3, metric=metric).fit([[-1], [2], [1]])
    assert_allclose(model.kneighbors([[1]]), [[[0, 1, np.inf]], [[2, 1, 0]]])
    assert model.radius_neighbors([[1]], 1e300)[1][0].tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"gives -1\.0 between a query and fitted row 0"):
        model.set_params(metric=lambda x, y: x @ y).fit([[-1], [2], [1]]).kneighbors([[1]])


@pytest.mark.parametrize("metric", ["braycurtis", "dice", "sokalsneath", "jaccard"])
def test_two_rows_of_zeros_are_at_distance_zero(metric):
    model = NearestNeighbors(n_neighbors=2, metric=metric).fit([[1, 0], [0, 0]])
    assert_array_equal(model.kneighbors([[0, 0]]), [[[0, 1]], [[1, 0]]])


@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor])
def test_the_number_of_neighbours_may_be_left_to_the_search(estimator):
    found = estimator(None).fit(X, Y[:, 0]).kneighbors(Q, 3)
    assert_array_equal(found, NearestNeighbors().fit(X).kneighbors(Q, 3))


# Classes so rare that some draws and folds lack one, or have only one.
RARE = (X[:, 0] > 1.3) * 1 + (X[:, 0] > 1.8)

ENSEMBLES = {
    "bagging": lambda m: ensemble.BaggingClassifier(
        m.KNeighborsClassifier(), 12, max_samples=12, max_features=2, random_state=0
    ),
    "bagging by radius": lambda m: ensemble.BaggingClassifier(
        m.RadiusNeighborsClassifier(outlier_label="most_frequent"), max_samples=12, random_state=0
    ),
    "boosting": lambda m: ensemble.AdaBoostRegressor(
        m.KNeighborsRegressor(), n_estimators=3, random_state=0
    ),
    "stacking": lambda m: ensemble.StackingClassifier([("knn", m.KNeighborsClassifier())], cv=2),
    "calibration": lambda m: CalibratedClassifierCV(m.KNeighborsClassifier(), cv=2),
    "one against one": lambda m: OneVsOneClassifier(m.KNeighborsClassifier(3)),
    "a graph": lambda m: make_pipeline(
        peer.KNeighborsTransformer(), m.KNeighborsClassifier(metric="precomputed")
    ),
}


@pytest.mark.parametrize("layout", [np.array, sparse.csc_matrix])
@pytest.mark.parametrize("name", ENSEMBLES)
def test_in_scikit_learns_ensembles(name, layout):
    models = [ENSEMBLES[name](module).fit(layout(X), RARE) for module in (neighbors, peer)]
    assert_allclose(*(getattr(m, "predict_proba", m.predict)(layout(2 * Q)) for m in models))


def test_in_a_grid_search():
    grid = {"kneighborsclassifier__n_neighbors": [1, 7], "kneighborsclassifier__p": [1, 2]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), m.KNeighborsClassifier()), grid).fit(
            X, Y[:, 0]
        )
        for m in (neighbors, peer)
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    ("parameters", "rows", "message"),
    [
        ({}, X * [1, np.nan, 1], "NaN at row 0, column 1"),
        ({}, sparse.csr_array(X * np.inf), "infinity"),
        ({}, X[:0], "0 sample"),
        ({}, sparse.csr_array(([1.0], [2**32], [0, 1])), "columns must be below"),
        ({}, X[:9], "inconsistent numbers of samples"),
        ({"n_neighbors": 0}, X, "n_neighbors"),
        ({"p": 0.5}, X, "p must be"),
        ({"metric": "nearest"}, X, "metric must be"),
        ({"metric": "haversine"}, X, "2 columns"),
        ({"metric": "seuclidean"}, X, "'V'"),
        ({"metric": "seuclidean", "metric_params": {"V": [1, 0, 1]}}, X, "variance in V"),
        ({"metric": "mahalanobis", "metric_params": {"VI": -np.eye(3)}}, X, "semi-definite"),
        ({"metric": "correlation"}, X * 0 + 0.1, "constant row"),
        ({"metric": "canberra"}, sparse.csr_array(X), "needs a dense X"),
        ({"metric": "mahalanobis", "metric_params": {"VI": np.eye(2)}}, X, "VI has shape"),
        ({"metric": "mahalanobis", "metric_params": {"V": np.eye(4)}}, X, "VI has shape"),
        ({"metric_params": {"w": [1, 2]}}, X, "w has 2 weights"),
        ({"metric_params": {"w": [1, -2, 1]}}, X, "weight in w"),
        ({"metric_params": {"V": 1}}, X, "does not take"),
        ({"weights": "near"}, X, "weights"),
        ({"algorithm": "fast"}, X, "algorithm"),
    ],
)
def test_a_failed_fit_names_the_cause_and_keeps_the_model(parameters, rows, message):
    model = KNeighborsClassifier().fit(X, Y[:, 0])
    expected, defaults = model.predict(Q), model.get_params()
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(rows, Y[:, 1])
    assert_array_equal(model.set_params(**defaults).predict(Q), expected)


@pytest.mark.parametrize(
    ("changes", "queries", "message"),
    [
        ({}, Q * np.nan, "NaN"),
        ({}, Q[:, :2], "2 features"),
        ({"n_neighbors": 121}, Q, "n_neighbors = 121, n_samples_fit = 120"),
        ({"n_neighbors": 120}, None, "n_neighbors < n_samples_fit"),
        ({"weights": np.negative}, Q, "non-negative"),
        ({"weights": np.zeros_like}, Q, "zero weights"),
        ({"weights": np.sum}, Q, "one weight per distance"),
        ({"classes_": np.array([0])}, Q, "classes_"),
    ],
)
def test_a_bad_prediction_names_the_cause(changes, queries, message):
    model = KNeighborsClassifier().fit(X, Y[:, 0])
    vars(model).update(changes)
    with pytest.raises(ValueError, match=message):
        model.predict(queries)


@pytest.mark.parametrize(
    "place",
    [[48.9, 2.4], [1.3, 103.8], np.radians([139.7, 35.7])],
    ids=["degrees", "degrees at the equator", "longitude first"],
)
def test_the_haversine_distance_warns_of_what_is_no_place_in_radians(place):
    corners = np.radians([[90, 360], [-90, -180]], dtype="f4")
    model = NearestNeighbors(n_neighbors=1, metric="haversine").fit(corners)
    tree = neighbors.BallTree(corners, metric="haversine")
    for call in (model.kneighbors, model.fit, tree.query, lambda x: tree.query_radius(x, 1)):
        with pytest.warns(UserWarning, match="radians"):
            call([place])


def test_letter_accuracy_matches_scikit_learn(real_data):
    train, test, y_train, y_test = real_data.letter()
    ours, theirs = (m.KNeighborsClassifier().fit(train, y_train) for m in (neighbors, peer))
    assert abs(ours.score(test, y_test) - theirs.score(test, y_test)) <= 0.002


def test_magic_accuracy_is_the_listed_one(real_data):
    train, test, y_train, y_test = real_data.magic()
    assert (KNeighborsClassifier().fit(train, y_train).predict(test) == y_test).sum() == 3154
