"""kd-trees, and kNN by any path."""

from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.row import OURS, Row


def uniform(n_rows, n_cols, n_queries, dtype="f8"):
    rng = np.random.default_rng(0)
    return rng.random((n_rows, n_cols), dtype), rng.random((n_queries, n_cols), dtype)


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


def build_row(shape, data):
    def set_up(build, data):
        build(data[0][:100])
        return lambda: build(data[0])

    contenders = {name: partial(set_up, build) for name, build in TREES.items()}

    def answer(data, query):
        return query(data[1][:100], 1).mean()

    return Row("kdtree/build", shape, data, contenders, answer, close, 4)


def query_row(shape, data, k):
    def set_up(build, data):
        return partial(build(data[0]), data[1], k)

    contenders = {name: partial(set_up, build) for name, build in TREES.items()}
    return Row("kdtree/query", f"{shape}, k={k}", data, contenders, lambda _, d: d.mean(), close, 4)


def radius_row(shape, data, r, count_only=False):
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
    return Row("kdtree/radius", shape, data, contenders, total, close, 2)


def labelled(make, *shape):
    X, Q = make(*shape)
    return X, Q, (X[:, 0] > np.median(X[:, 0])) + 2 * (X[:, 1] > np.median(X[:, 1]))


def letter(dtype="f8"):
    X, Q, y, _ = datasets.letter()
    return X.astype(dtype), Q.astype(dtype), y


def messages():
    from sklearn.feature_extraction.text import TfidfVectorizer

    frame = datasets.frame("sms_spam")
    X = TfidfVectorizer().fit_transform(frame["text"])
    return X[:4000], X[4000:], (frame["label"] == "spam").to_numpy()[:4000]


def classifier(module, **parameters):
    import importlib

    return importlib.import_module(module).KNeighborsClassifier(n_jobs=-1, **parameters)


def fit_and_predict(module, parameters, data):
    X, Q, y = data
    model = classifier(module, **parameters)
    return lambda: model.fit(X, y).predict(Q)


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


def knn_row(work, shape, data, target, **parameters):
    modules = {OURS: "statrs_py", "intelex": "sklearnex", "scikit-learn": "sklearn"}
    contenders = {
        name: partial(fit_and_predict, f"{module}.neighbors", parameters)
        for name, module in modules.items()
    }
    if work == "knn/float32":
        contenders = {"faiss": faiss_predict} | contenders
    return Row(work, shape, data, contenders, lambda _, labels: labels, mostly_equal, target)


def one_row(shape, data):
    def set_up(module, data):
        X, Q, y = data
        model = classifier(module).set_params(n_jobs=None).fit(X, y)
        return lambda: np.concatenate([model.predict(Q[i : i + 1]) for i in range(100)])

    modules = {OURS: "statrs_py.neighbors", "scikit-learn": "sklearn.neighbors"}
    contenders = {name: partial(set_up, module) for name, module in modules.items()}
    shape = f"{shape}, 100 calls"
    return Row("knn/one-row", shape, data, contenders, lambda _, y: y, mostly_equal, 20)


float64 = partial(knn_row, "knn/float64", target=6)
float32 = partial(knn_row, "knn/float32", target=4)
metric = partial(knn_row, "knn/metric", target=2)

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
    radius_row("uniform 2e5x3, 5e4, 28 each", partial(uniform, 200_000, 3, 50_000), 0.033),
    radius_row("world_cities, counts in 1 degree", datasets.world_cities, 1.0, True),
    float64("letter", letter),
    float64("uniform 1e5x32, 2e3", partial(labelled, uniform, 10**5, 32, 2000)),
    float64("clustered 3e4x128, 2e3", partial(labelled, clustered, 30_000, 128, 2000)),
    float64("surface 5e4x50, 3e3", partial(labelled, surface, 50_000, 50, 3000)),
    float64("uniform 1e4x784, 1e3", partial(labelled, uniform, 10**4, 784, 1000)),
    float32("letter", partial(letter, "f4")),
    float32("uniform 5e4x64, 3e3", partial(labelled, uniform, 50_000, 64, 3000, "f4")),
    float32("clustered 2e4x400, 2e3", partial(labelled, clustered, 20_000, 400, 2000, "f4")),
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
