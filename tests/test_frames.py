"""Cells that are not numbers, in every model: the error names the column and a remedy."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor

from statrs_py import hmm, neighbors, spatial
from statrs_py._inputs.columns import column_kind
from statrs_py._inputs.frames import as_reals, frame_columns
from statrs_py._inputs.labels import encode_labels, require_few_classes
from tests import models
from tests.models import X, Y, answers

FRAME = pd.DataFrame(X, columns=["a", "when", "c"])
DAYS = pd.Series(X[:, 1].astype(int).astype("M8[D]"))
SPANS = DAYS - DAYS.min()
LIBRARIES = {"pandas": lambda f: f, "polars": pl.from_pandas, "Arrow": pa.Table.from_pandas}
TIMES = {
    "dates": DAYS,
    "with NaT": DAYS.where(Y > 0),
    "zoned": DAYS.dt.tz_localize("UTC"),
    "date objects": DAYS.dt.date,
    "times of day": DAYS.dt.time,
    "durations": SPANS,
    "Arrow dates": DAYS.dt.date.astype("date32[pyarrow]"),
}

# They take numbers only, or take a column of numbers as such.
NUMERIC = {
    name: model
    for name, model in models.TRAINABLE.items()
    if name not in ("naive_bayes.CategoricalNB", "hmm.CategoricalHMM")
}
TREES = [neighbors.KDTree, neighbors.BallTree, spatial.KDTree]


def calls_on(name, good, bad):
    fitted = models.fit(clone(NUMERIC[name]), good)
    return [lambda: models.fit(clone(NUMERIC[name]), bad), lambda: answers(fitted, bad)]


@pytest.mark.parametrize("name", NUMERIC)
@pytest.mark.parametrize("library", LIBRARIES)
def test_times_text_and_gaps_are_named(name, library):
    convert = LIBRARIES[library]
    cases = [(DAYS, "times.*timedelta64"), (FRAME["when"].astype(str).where(Y > 0, "?"), "'\\?'")]
    if not isinstance(NUMERIC[name], hmm.BaseHMM) and "kinds" not in NUMERIC[name].get_params():
        cases += [(FRAME["when"].where(Y < 2), "NaN.* row 2.*Imputer")]
        cases += [(FRAME["when"].astype("Int64").where(Y < 2), "NaN.* row 2")]
    for column, message in cases:
        for call in calls_on(name, convert(FRAME), convert(FRAME.assign(when=column))):
            with pytest.raises(ValueError, match=f"column 'when' of X .*{message}"):
                call()


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize("others", [["a", "c"], []])
def test_every_type_of_time_is_refused(library, times, others):
    frame = LIBRARIES[library](FRAME[others].assign(when=TIMES[times]))
    assert column_kind(frame_columns(frame)[-1]) == "time"
    for call in (hmm.GaussianHMM().fit, neighbors.NearestNeighbors().fit, *TREES):
        with pytest.raises(ValueError, match=r"column 'when' of \w+ holds times"):
            call(frame)


@pytest.mark.parametrize(
    "table",
    [
        X.astype("M8[s]"),
        X.astype("m8[ms]"),
        [[1.0, np.timedelta64(3, "ns")]],
        np.array([[1, np.datetime64("NaT")]], dtype=object),
        [[1.0, datetime.date(2020, 1, 1)]],
        pd.DataFrame({"a": 1.0, "b": DAYS.dt.to_period("D")}),
        pd.DataFrame({"a": 1.0, "b": DAYS.astype("category")}),
    ],
)
def test_times_in_arrays_and_lists(table):
    for call in (hmm.GaussianHMM().fit, neighbors.NearestNeighbors().fit, *TREES):
        with pytest.raises(ValueError, match="holds times"):
            call(table)


@pytest.mark.parametrize("name", [n for n, m in models.ESTIMATORS.items() if is_regressor(m)])
def test_times_are_no_targets(name):
    fitted = models.fitted(name)
    for column in (DAYS, SPANS, DAYS.dt.date):
        for y in (column, column.to_numpy(), list(column), pl.Series(column), pa.array(column)):
            for call in (clone(fitted).fit, fitted.score):
                with pytest.raises(ValueError, match="y holds times"):
                    call(X, y)
    with pytest.raises(ValueError, match="column 'due' of y holds times"):
        clone(fitted).fit(X, DAYS.rename("due"))


def test_times_in_weights_and_in_a_list_of_sequences():
    with pytest.raises(ValueError, match="sample_weight holds times"):
        clone(NUMERIC["naive_bayes.GaussianNB"]).fit(X, Y, SPANS)
    for data in ([FRAME, FRAME.assign(when=DAYS)], FRAME.assign(when=DAYS)):
        with pytest.raises(ValueError, match=r"^column 'when' of X holds times"):
            hmm.GaussianHMM().fit(data)
    for column in (DAYS, DAYS.dt.date, SPANS):
        with pytest.raises(ValueError, match="holds times"):
            hmm.CategoricalHMM().fit(column)


@pytest.mark.parametrize("tree", TREES)
def test_a_tree_names_a_gap(tree):
    with pytest.raises(ValueError, match=r"column 'when' of \w+ contains infinity at row 1"):
        tree(FRAME.assign(when=np.where(Y == 1, np.inf, 0)))


@pytest.mark.parametrize("name", NUMERIC)
def test_decimals_are_numbers(name):
    column = pa.array([Decimal(int(value)) for value in X[:, 1]], pa.decimal128(9, 2))
    table = pa.table({"a": X[:, 0], "when": column, "c": X[:, 2]})
    expected = answers(models.fit(clone(NUMERIC[name]), FRAME), FRAME)
    for frame in (table, pl.from_arrow(table), table.to_pandas(types_mapper=pd.ArrowDtype)):
        found = answers(models.fit(clone(NUMERIC[name]), frame), frame)
        for method in expected:
            assert_allclose(found[method], expected[method], atol=1e-6)


@pytest.mark.parametrize("n_rows", [3, 3000])
@pytest.mark.parametrize("dtype", ["category", "Int64", "boolean", "int64[pyarrow]", object])
def test_a_missing_cell_never_becomes_a_number(dtype, n_rows):
    column = pd.Series([1, None, 0] * (n_rows // 3), dtype="Int64").astype(dtype)
    for other in (1, 1.0, True):
        found = as_reals("X", pd.DataFrame({"a": other, "b": column}))
        assert_allclose(found[:3], [[1, 1], [1, np.nan], [1, 0]])


@pytest.mark.filterwarnings("ignore:.*Perceptron did not converge")
@pytest.mark.parametrize("name", [n for n, m in models.ESTIMATORS.items() if is_classifier(m)])
@pytest.mark.parametrize("stray", ["Low", "low ", "\N{NO-BREAK SPACE}LOW"])
def test_a_stray_spelling_of_a_label_warns(name, stray):
    # A model that tunes itself needs the class in each of its three folds.
    labels = [*[stray] * 3, *np.array(["low", "mid", "high"])[Y[3:]].tolist()]
    with pytest.warns(UserWarning, match="y has .*, which differs from 'low'"):
        assert len(clone(models.ESTIMATORS[name]).fit(X, labels).classes_) == 4


def test_labels_that_differ_in_case_on_purpose():
    assert encode_labels(list("aAaAa"), 5)[0].tolist() == ["A", "a"]
    assert hmm.CategoricalHMM(1).fit("a" * 99 + "A").symbols_.tolist() == ["A", "a"]


def test_too_many_classes():
    require_few_classes(BaseEstimator(), np.arange(30_000))
    with pytest.raises(ValueError, match=r"100,000 classes.* limit for BaseEstimator is 30,000"):
        require_few_classes(BaseEstimator(), np.arange(100_000))
