"""Data as people hold it gives the answers of a clean array, in every model."""

import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.base import clone, is_classifier

from statrs_py.linear_model import SGDClassifier
from tests import models
from tests.models import QUERIES, X, Y, answers

MODELS = models.TRAINABLE
CLASSIFIERS = [name for name, model in models.ESTIMATORS.items() if is_classifier(model)]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def memory_mapped(array):
    with tempfile.TemporaryFile() as file:
        array.tofile(file)
        file.flush()
        return np.memmap(file, array.dtype, "r", shape=array.shape)


def packed_field(array):
    records = np.zeros(array.shape, dtype=[("flag", "u1"), ("value", "f8")])
    records["value"] = array
    return records["value"]


def wide_indices(array):
    matrix = scipy.sparse.csr_array(array)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def by_name(array):
    return dict(zip("abc", array.T, strict=False))


DENSE = {
    "lists": np.ndarray.tolist,
    "tuples": lambda a: tuple(map(tuple, a)),
    **{
        kind: lambda a, kind=kind: a.astype(kind)
        for kind in ("u1", "i8", "f2", "f4", "g", "O", ">f8", ">i2")
    },
    "Fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a[::-1], 2, axis=1)[::-1, ::2],
    "packed field": packed_field,
    "read-only": read_only,
    "memory-mapped": memory_mapped,
    "pandas": lambda a: pd.DataFrame(by_name(a), index=np.arange(len(a))[::-1]),
    "pandas nullable": lambda a: pd.DataFrame(by_name(a)).astype("Float64").astype({"a": "Int32"}),
    "pandas categorical": lambda a: pd.DataFrame(by_name(a.astype(int))).astype({"a": "category"}),
    "polars": lambda a: pl.DataFrame(by_name(a)).cast({"a": pl.Int16}),
}
SPARSE = {
    "csr": scipy.sparse.csr_array,
    "csr, 64-bit indices": wide_indices,
    "csc matrix": scipy.sparse.csc_matrix,
    "coo of integers": lambda a: scipy.sparse.coo_array(a.astype(int)),
}


def answers_on(name, form):
    model = clone(MODELS[name])
    models.fit(model, form(models.columns_for(model, X)))
    return answers(model, form(models.columns_for(model, QUERIES)))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("form", DENSE | SPARSE)
def test_every_form_of_x(name, form):
    # As in scikit-learn, its intercept takes smaller steps on sparse rows.
    is_damped = isinstance(MODELS[name], SGDClassifier) and form in SPARSE
    expected = answers_on(name, SPARSE["csr"] if is_damped else np.asarray)
    found = answers_on(name, (DENSE | SPARSE)[form])
    # Solvers take different paths to the same optimum, as far as their tolerance.
    for method in expected:
        np.testing.assert_allclose(found[method], expected[method], rtol=0, atol=5e-3)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_column_names_are_kept_and_checked(name, frame):
    model = clone(MODELS[name])
    columns = by_name(models.columns_for(model, X))
    models.fit(model, frame(columns))
    assert model.feature_names_in_.tolist() == list(columns)
    with pytest.raises(ValueError, match="feature names should match"):
        answers(model, frame({key.upper(): column for key, column in columns.items()}))


WORDS = np.array(["low", "mid", "high"])[Y]
LABELS = {
    "strings": (WORDS, "U"),
    "a list": (WORDS.tolist(), "U"),
    "small integers": ((Y * 50 - 50).astype(np.int8), "i"),
    "big-endian": (Y.astype(">u4"), "u"),
    "booleans": (Y == 1, "b"),
    "whole floats": (Y.astype(np.float32), "f"),
    "pandas strings": (pd.Series(WORDS, dtype="string"), "O"),
    "pandas categories": (pd.Series(pd.Categorical(WORDS, ["unused", "mid", "low", "high"])), "O"),
    "pandas nullable": (pd.Series(Y, dtype="Int64"), "i"),
    "polars categories": (pl.Series(WORDS, dtype=pl.Categorical), "OU"),
}


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("form", LABELS)
def test_labels_come_back_as_they_went_in(name, form):
    labels, kinds = LABELS[form]
    predicted = clone(MODELS[name]).fit(X, labels).predict(X)
    assert predicted.dtype.kind in kinds
    assert np.mean(predicted == np.array(list(labels))) > 0.6


@pytest.mark.parametrize("name", ["neighbors.NearestNeighbors", "svm.SVC", "svm.LinearSVC"])
def test_a_sparse_column_past_the_limit_is_named(name):
    matrix = scipy.sparse.csr_array(([1.0, 1.0], [0, 2**31], [0, 1, 2]), shape=(2, 2**32))
    with pytest.raises(ValueError, match=r"columns must be below 2\*\*31"):
        clone(MODELS[name]).fit(matrix, [0, 1])
