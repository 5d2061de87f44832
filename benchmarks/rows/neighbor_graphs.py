"""Jobs that search for every row: outlier factors, graphs and imputation."""

import importlib
from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.row import OURS, Row
from benchmarks.rows.neighbors import MODULES, close, clustered, messages, normal, uniform


def rows(make, n_rows, n_cols, dtype="f8"):
    return make(n_rows, n_cols, 0, dtype)[0]


def outliers_row(shape, data, **parameters):
    def set_up(module, X):
        model = importlib.import_module(module).LocalOutlierFactor(n_jobs=-1, **parameters)
        return lambda: model.fit(X).negative_outlier_factor_

    def agrees(ours, theirs):
        return np.isclose(ours, theirs, rtol=1e-3)

    contenders = {name: partial(set_up, module) for name, module in MODULES.items()}
    return Row("knn/outliers", shape, data, contenders, lambda _, f: np.median(f), agrees, 8)


def graph_row(shape, data, **parameters):
    def transformer(module, X):
        kind = "RadiusNeighbors" if "radius" in parameters else "KNeighbors"
        cls = getattr(importlib.import_module(module), f"{kind}Transformer")
        return partial(cls(n_jobs=-1, **parameters).fit_transform, X)

    def intelex(X):
        from sklearnex.neighbors import NearestNeighbors

        search = NearestNeighbors(n_jobs=-1, **parameters)
        return lambda: search.fit(X).kneighbors_graph(X, search.n_neighbors + 1, "distance")

    contenders = {name: partial(transformer, MODULES[name]) for name in (OURS, "scikit-learn")}
    if "radius" not in parameters:
        contenders = {"intelex": intelex} | contenders
    return Row("knn/graph", shape, data, contenders, lambda _, g: g.data.mean(), close, 8)


def imputer_row(shape, data, share, **parameters):
    def with_gaps():
        X = data()
        X[np.random.default_rng(1).random(X.shape) < share] = np.nan
        return X

    def set_up(package, X):
        model = importlib.import_module(f"{package}.impute").KNNImputer(**parameters)
        return partial(model.fit_transform, X)

    def size_of_fills(X, filled):
        return abs(filled[np.isnan(X)]).mean()

    contenders = {OURS: partial(set_up, "statrs_py"), "scikit-learn": partial(set_up, "sklearn")}
    shape = f"{shape}, {share:.0%} missing"
    # Rows that share few columns can tie, and scikit-learn breaks ties in another way.
    agrees = partial(np.isclose, rtol=1e-2)
    return Row("knn/imputer", shape, with_gaps, contenders, size_of_fills, agrees, 30)


def magic(n_rows=None):
    return datasets.magic()[0][:n_rows].copy()


ROWS = [
    outliers_row("uniform 5e4x2", partial(rows, uniform, 50_000, 2)),
    outliers_row("magic", magic),
    outliers_row("clustered 1e4x50", partial(rows, clustered, 10_000, 50)),
    outliers_row("normal 5e3x384 float32", partial(rows, normal, 5000, 384, "f4")),
    outliers_row("sms_spam, sparse cosine", lambda: messages()[0], metric="cosine"),
    graph_row("world_cities, k=10", lambda: datasets.world_cities()[0], n_neighbors=10),
    graph_row("letter, k=15", lambda: datasets.letter()[0], n_neighbors=15),
    graph_row("normal 1e4x50, k=91", partial(rows, normal, 10_000, 50), n_neighbors=91),
    graph_row("uniform 5e4x3, 25 in each radius", partial(rows, uniform, 50_000, 3), radius=0.05),
    graph_row("magic, radius 0.8", magic, radius=0.8),
    imputer_row("magic 5e3", partial(magic, 5000), 0.1),
    imputer_row("normal 1e3x8", partial(rows, normal, 1000, 8), 0.2, weights="distance"),
    imputer_row("clustered 1e4x20", partial(rows, clustered, 10_000, 20), 0.01),
    imputer_row("normal 1e3x300", partial(rows, normal, 1000, 300), 0.3, n_neighbors=10),
]
