import dask
import dask.array as da
import dask.bag as db
import numpy as np
from sklearn.base import clone

from statrs_py import distributed
from statrs_py._inputs.unseen import Known


def table(n_classes=3, n_rows=600, n_columns=4):
    """Rows sorted by their string label, so that most partitions lack a class."""
    rng = np.random.default_rng(0)
    codes = np.sort(rng.integers(n_classes, size=n_rows))
    centres = rng.normal(size=(n_classes, n_columns)) * 1.2 / np.sqrt(n_columns)
    X = rng.normal(size=(n_rows, n_columns)) + centres[codes]
    return X, np.array(["ant", "bee", "cricket", "dragonfly"])[codes]


def spread(X, y, weights=None):
    """Dask arrays with empty blocks, split columns, and chunks that do not line up."""
    n = len(y)
    return (
        da.from_array(X, chunks=((0, 1, n // 2 - 1, 0, n - n // 2), (X.shape[1] + 1) // 2)),
        da.from_array(y, chunks=((n // 3, 0, n - n // 3),)),
        None if weights is None else da.from_array(weights, chunks=n - 7),
    )


def both_fits(model, X, y, weights=None):
    ours = distributed.fit(clone(model), *spread(X, y, weights))
    return ours, clone(model).fit(X, y, weights)


def bag_of(*partitions):
    return db.from_delayed([dask.delayed(part, traverse=False) for part in partitions])


def assert_same_state(ours, expected, rtol=1e-10, atol=1e-12, skip=()):
    """Every attribute, private ones too, so that one which a family adds cannot be missed."""
    assert vars(ours).keys() == vars(expected).keys()
    for name in vars(expected).keys() - set(skip):
        _assert_same(vars(ours)[name], vars(expected)[name], name, rtol, atol)


def _assert_same(ours, expected, name, rtol, atol):
    if isinstance(expected, list | tuple):
        for pair in zip(ours, expected, strict=True):
            _assert_same(*pair, name, rtol, atol)
    elif isinstance(expected, Known):
        _assert_same(ours.values, expected.values, name, rtol, atol)
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(ours, expected, rtol, atol, err_msg=name, strict=True)
    else:
        np.testing.assert_array_equal(ours, expected, err_msg=name)
