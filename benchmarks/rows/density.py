"""Kernel density estimates: `fit` and `score_samples` together, to the default tolerance of 0."""

import importlib
from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.row import OURS, Row
from benchmarks.rows.neighbors import clustered, normal

MODULES = {OURS: "statrs_py.neighbors", "scikit-learn": "sklearn.neighbors"}


def cities():
    train, test = datasets.world_cities()
    return np.radians(train), np.radians(test[::300])


def magic():
    train, test, *_ = datasets.magic()
    return train, test[:500]


def fit_and_score(module, parameters, data):
    model = importlib.import_module(module).KernelDensity(**parameters)
    return lambda: model.fit(data[0]).score_samples(data[1])


def close(ours, theirs):
    # scikit-learn subtracts bounds, so its error is a share of the largest density.
    return np.allclose(np.exp(ours - ours.max()), np.exp(theirs - ours.max()), 1e-3, 1e-6)


def density_row(shape, data, **parameters):
    contenders = {name: partial(fit_and_score, MODULES[name], parameters) for name in MODULES}
    return Row("density", shape, data, contenders, lambda _, logs: logs, close, 30)


ROWS = [
    density_row("normal 1e4x1, 1e3", partial(normal, 10_000, 1, 1000), bandwidth=0.2),
    density_row(
        "clustered 5e4x2, 5e3, Epanechnikov",
        partial(clustered, 50_000, 2, 5000),
        bandwidth=0.5,
        kernel="epanechnikov",
    ),
    density_row("clustered 2e4x3, 2e3, rtol", partial(clustered, 20_000, 3, 2000), rtol=1e-4),
    density_row("normal 3e3x64, 1e3", partial(normal, 3000, 64, 1000), bandwidth=2.0),
    density_row("magic, 500", magic, bandwidth="scott"),
    density_row("world_cities, haversine", cities, bandwidth=0.02, metric="haversine"),
]
