"""kd-trees, and kNN by any path."""

import importlib
import pickle
from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.row import OURS, Row


def uniform(n_rows, n_cols, n_queries, dtype="f8"):
    rng = np.random.default_rng(0)
    return rng.random((n_rows, n_cols), dtype), rng.random((n_queries, n_cols), dtype)


def normal(n_rows, n_cols, n_queries, dtype="f8"):
    points = np.random.default_rng(0).standard_normal((n_rows + n_queries, n_cols), dtype)
    return points[:n_rows], points[n_rows:]


def clustered(n_rows, n_cols, n_queries, dtype="f8"):
    """Thirty Gaussian clusters of different widths."""
    rng = np.random.default_rng(0)
    cluster = rng.integers(30, size=n_rows + n_queries)
    points = rng.standard_normal((len(cluster), n_cols), dtype)
    points *= rng.uniform(0.2, 2, (30, 1)).astype(dtype)[cluster]
    points += rng.uniform(-10, 10, (30, n_cols)).astype(dtype)[cluster]
    return points[:n_rows], points[n_rows:]


def surface(n_rows, n_cols, n_queries):
    """Near a curved surface of three dimensions."""
    rng = np.random.default_rng(0)
    points = np.sin(rng.random((n_rows + n_queries, 3)) @ rng.normal(size=(3, n_cols)))
    points += rng.random(points.shape) * 1e-3
    return points[:n_rows], points[n_rows:]


def cities_in_radians():
    train, test = datasets.world_cities()
    return np.radians(train), np.radians(test[::20])


def close(ours, theirs):
    # Some peers compute in float32.
    return np.allclose(ours, theirs, rtol=1e-4)


# Each builds a tree, and returns a function from queries and k to distances.


def our_tree(X):
    from statrs_py.neighbors import KDTree

    tree = KDTree(X)
    return lambda Q, k: tree.query(Q, k)[0]


def pykdtree_tree(X):
    from pykdtree.kdtree import KDTree

    tree = KDTree(X)
    return lambda Q, k: tree.query(Q, k)[0]


def napf_tree(X):
    import napf

    # Its threaded build is the slower one.
    tree = napf.KDT(X, metric=2, nthread=1)
    return lambda Q, k: np.sqrt(tree.knn_search(Q, k, nthread=-1)[0])


def scipy_tree(X):
    from scipy.spatial import KDTree

    tree = KDTree(X, leafsize=16, balanced_tree=False, compact_nodes=False)
    return lambda Q, k: tree.query(Q, k, workers=-1)[0]


TREES = {OURS: our_tree, "pykdtree": pykdtree_tree, "napf": napf_tree, "SciPy": scipy_tree}


def build_row(shape, data, work="kdtree/build", target=4):
    def set_up(build, data):
        build(data[0][:100])
        return lambda: build(data[0])

    contenders = {name: partial(set_up, build) for name, build in TREES.items()}

    def answer(data, query):
        return query(data[1][:100], 1).mean()

    return Row(work, shape, data, contenders, answer, close, target)


def query_row(shape, data, k):
    def set_up(build, data):
        return partial(build(data[0]), data[1], k)

    contenders = {name: partial(set_up, build) for name, build in TREES.items()}
    return Row("kdtree/query", f"{shape}, k={k}", data, contenders, lambda _, d: d.mean(), close, 4)


def radius_row(shape, data, r, count_only=False, work="kdtree/radius", target=2):
    def ours(data):
        from statrs_py.neighbors import KDTree

        return partial(KDTree(data[0]).query_radius, data[1], r, count_only=count_only)

    def scipy(data):
        from scipy.spatial import KDTree

        tree = KDTree(data[0], leafsize=16)
        options = {"workers": -1, "return_sorted": False, "return_length": count_only}
        return partial(tree.query_ball_point, data[1], r, **options)

    def sklearn(data):
        from sklearn.neighbors import KDTree

        return partial(KDTree(data[0]).query_radius, data[1], r, count_only=count_only)

    def total(_, found):
        return sum(found if count_only else map(len, found))

    contenders = {OURS: ours, "SciPy": scipy, "scikit-learn": sklearn}
    return Row(work, shape, data, contenders, total, close, target)


def scipy_row(shape, data, use, answer):
    """``use`` is timed on a tree that is already built."""

    def set_up(module, data):
        return partial(use, importlib.import_module(f"{module}.spatial").KDTree(data[0]))

    contenders = {OURS: partial(set_up, "statrs_py"), "SciPy": partial(set_up, "scipy")}
    return Row("kdtree/other", shape, data, contenders, lambda _, found: answer(found), close)


def labelled(make, *shape):
    X, Q = make(*shape)
    return X, Q, (X[:, 0] > np.median(X[:, 0])) + 2 * (X[:, 1] > np.median(X[:, 1]))


def letter(dtype="f8"):
    X, Q, y, _ = datasets.letter()
    return X.astype(dtype), Q.astype(dtype), y


def adult():
    """Frames of standardised numbers and one-hot strings."""
    import pandas as pd

    X = datasets.frame("adult")
    y, numbers = X.pop("income"), X.select_dtypes("number")
    X[numbers.columns] = (numbers - numbers.mean()) / numbers.std()
    X = pd.get_dummies(X, dtype=float)
    return X[:32561], X[32561:34561], y[:32561]


def magic():
    X, Q, y, _ = datasets.magic()
    return X, Q, y


def messages():
    from sklearn.feature_extraction.text import TfidfVectorizer

    frame = datasets.frame("sms_spam")
    X = TfidfVectorizer().fit_transform(frame["text"])
    return X[:4000], X[4000:], (frame["label"] == "spam").to_numpy()[:4000]


def classifier(module, **parameters):
    return importlib.import_module(module).KNeighborsClassifier(n_jobs=-1, **parameters)


def fit_and_predict(module, parameters, data):
    X, Q, y = data
    model = classifier(module, **parameters)
    return lambda: model.fit(X, y).predict(Q)


def search_grid(module, data):
    from sklearn.model_selection import GridSearchCV

    X, Q, y = data
    grid = {"n_neighbors": [5, 25], "p": [1, 2]}
    search = GridSearchCV(classifier(module).set_params(n_jobs=None), grid, cv=3, n_jobs=2)
    # Starts the workers.
    search.fit(X[::50], y[::50])
    return lambda: search.fit(X, y).predict(Q)


def faiss_predict(data):
    import faiss

    X, Q, y = data

    def predict():
        _, indices = faiss.knn(Q.astype("f4", copy=False), X.astype("f4", copy=False), 5)
        return (y[indices][:, :, None] == np.arange(y.max() + 1)).sum(axis=1).argmax(axis=1)

    return predict


def mostly_equal(ours, theirs):
    # The peers break ties between neighbours in other ways.
    return np.mean(ours == theirs) > 0.98


MODULES = {
    OURS: "statrs_py.neighbors",
    "intelex": "sklearnex.neighbors",
    "scikit-learn": "sklearn.neighbors",
}


def grid_row(shape, data):
    contenders = {name: partial(search_grid, module) for name, module in MODULES.items()}
    return Row("knn/other", shape, data, contenders, lambda _, labels: labels, mostly_equal)


def knn_row(work, shape, data, target, **parameters):
    contenders = {name: partial(fit_and_predict, MODULES[name], parameters) for name in MODULES}
    if work == "knn/float32":
        contenders = {"faiss": faiss_predict} | contenders
    return Row(work, shape, data, contenders, lambda _, labels: labels, mostly_equal, target)


def one_row(shape, data):
    def set_up(module, data):
        X, Q, y = data
        model = classifier(module).set_params(n_jobs=None).fit(X, y)
        return lambda: np.concatenate([model.predict(Q[i : i + 1]) for i in range(100)])

    contenders = {name: partial(set_up, MODULES[name]) for name in (OURS, "scikit-learn")}
    return Row("knn/one-row", shape, data, contenders, lambda _, y: y, mostly_equal, 20, len)


float64 = partial(knn_row, "knn/float64", target=6)
float32 = partial(knn_row, "knn/float32", target=4)
metric = partial(knn_row, "knn/metric", target=2)
other = partial(knn_row, "knn/other", target=1)

# Shapes are rows × columns, then the number of queries.
ROWS = [
    build_row("uniform 1e5x2", partial(uniform, 10**5, 2, 100)),
    build_row("uniform 1e6x3", partial(uniform, 10**6, 3, 100)),
    build_row("clustered 5e5x8 float32", partial(clustered, 500_000, 8, 100, "f4")),
    build_row("world_cities", datasets.world_cities),
    build_row("uniform 1e7x3", partial(uniform, 10**7, 3, 100)),
    query_row("uniform 1e5x2, 1e5", partial(uniform, 10**5, 2, 10**5), 1),
    query_row("uniform 1e6x3, 2e5", partial(uniform, 10**6, 3, 200_000), 10),
    query_row("clustered 3e5x4 float32, 5e4", partial(clustered, 300_000, 4, 50_000, "f4"), 30),
    query_row("uniform 2e5x8, 2e4", partial(uniform, 200_000, 8, 20_000), 5),
    query_row("world_cities", datasets.world_cities, 5),
    query_row("uniform 1e6x3 float32, 1e4", partial(uniform, 10**6, 3, 10**4, "f4"), 1),
    radius_row("uniform 2e5x3, 5e4, 28 each", partial(uniform, 200_000, 3, 50_000), 0.033),
    radius_row("world_cities, counts in 1 degree", datasets.world_cities, 1.0, True),
    build_row("build 1e3x3", partial(uniform, 1000, 3, 100), "kdtree/other", 1),
    radius_row(
        "1e5x2, 300, 1e4 in each radius",
        partial(uniform, 10**5, 2, 300),
        0.2,
        work="kdtree/other",
        target=1,
    ),
    scipy_row(
        "5e4x3, pairs",
        partial(uniform, 50_000, 3, 0),
        lambda tree: tree.query_pairs(0.04, output_type="ndarray"),
        len,
    ),
    scipy_row(
        "1e5x3, pickle and load",
        partial(uniform, 10**5, 3, 0),
        lambda tree: pickle.loads(pickle.dumps(tree)),
        lambda tree: tree.query([0, 0, 0])[0],
    ),
    float64("letter", letter),
    float64("adult, frames, 2e3", adult),
    float64("uniform 1e5x32, 2e3", partial(labelled, uniform, 10**5, 32, 2000)),
    float64("clustered 3e4x128, 2e3", partial(labelled, clustered, 30_000, 128, 2000)),
    float64("surface 5e4x50, 3e3", partial(labelled, surface, 50_000, 50, 3000)),
    float64("uniform 1e4x784, 1e3", partial(labelled, uniform, 10**4, 784, 1000)),
    float32("letter", partial(letter, "f4")),
    float32("uniform 5e4x64, 3e3", partial(labelled, uniform, 50_000, 64, 3000, "f4")),
    float32("clustered 2e4x400, 2e3", partial(labelled, clustered, 20_000, 400, 2000, "f4")),
    float32("normal 3e4x16, 3e3", partial(labelled, normal, 30_000, 16, 3000, "f4")),
    float32("normal 1e4x784, 2e3", partial(labelled, normal, 10**4, 784, 2000, "f4")),
    other(
        "normal 2e4x50, 1e3, k=201", partial(labelled, normal, 20_000, 50, 1000), n_neighbors=201
    ),
    other("normal 200x5000, 50", partial(labelled, normal, 200, 5000, 50)),
    other("normal 5e4x100, 1", partial(labelled, normal, 50_000, 100, 1)),
    other(
        "uniform 1e3x2, 30, a Python metric",
        partial(labelled, uniform, 1000, 2, 30),
        metric=lambda x, y: abs(x - y).sum(),
    ),
    grid_row("magic, GridSearchCV(n_jobs=2)", magic),
    metric(
        "uniform 2e4x3, 2e3, seuclidean",
        partial(labelled, uniform, 20_000, 3, 2000),
        metric="seuclidean",
        metric_params={"V": np.array([1.0, 2, 3])},
    ),
    metric("letter, manhattan", letter, p=1),
    metric("letter, cosine", letter, metric="cosine"),
    metric("uniform 5e3x20, 500, p=3", partial(labelled, uniform, 5000, 20, 500), p=3),
    metric(
        "world_cities, 2e3, haversine", partial(labelled, cities_in_radians), metric="haversine"
    ),
    metric("sms_spam, sparse cosine", messages, metric="cosine"),
    one_row("letter", letter),
    one_row("world_cities", partial(labelled, datasets.world_cities)),
]
