"""`TableEncoder`'s twin gives the same outputs, for missing and unseen cells too."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MinMaxScaler

from statrs_py import linear_model, naive_bayes, svm, to_sklearn
from statrs_py.preprocessing import TableEncoder
from tests.export.cases import people, strangers
from tests.export.test_models import assert_same_answers, converted, dense

FRAME, LABELS = people(200, 0)
KINDS = {"floor": "categorical"}


@pytest.mark.parametrize("handle_unknown", ["ignore", "infrequent_if_exist"])
@pytest.mark.parametrize("pooling", [{}, {"min_frequency": 15}, {"max_categories": 1}], ids=str)
@pytest.mark.parametrize("drop", [None, "first", "if_binary"])
def test_the_outputs_are_the_same(drop, pooling, handle_unknown):
    encoder = TableEncoder(kinds=KINDS, drop=drop, handle_unknown=handle_unknown, **pooling)
    twin = assert_same_answers(encoder.fit(FRAME), strangers())
    assert type(twin) is ColumnTransformer
    assert len(twin.get_feature_names_out()) == len(encoder.get_feature_names_out())


def as_rows(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize(
    "form",
    [
        pl.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda frame: frame.astype({"town": "category", "job": object}),
        as_rows,
    ],
    ids=["polars", "nullable", "category", "rows"],
)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_any_kind_of_table(form, is_sparse):
    encoder = TableEncoder(kinds={7: "categorical", 1: "ignore"}, sparse_output=is_sparse)
    twin = assert_same_answers(encoder.fit(form(FRAME)), form(strangers()))
    assert isinstance(twin.transform(form(FRAME)), np.ndarray) != is_sparse


def test_an_unseen_level_is_still_an_error_and_a_missing_cell_is_not():
    encoder = TableEncoder(kinds=KINDS, handle_unknown="error").fit(FRAME)
    twin = assert_same_answers(encoder, FRAME.assign(job=FRAME.job.mask(FRAME.owns)))
    with pytest.raises(ValueError, match="unknown categories"):
        twin.transform(strangers())


def test_columns_that_have_only_a_flag_or_nothing():
    names = pd.Series([f"name {i}" for i in range(200)])
    frame = FRAME[["age"]].assign(
        name=names,
        alias=names.mask(FRAME.owns[:20].reindex(FRAME.index, fill_value=False)),
        blank=np.nan,
    )
    with pytest.warns(UserWarning, match="identifiers"):
        encoder = TableEncoder().fit(frame)
    assert_same_answers(encoder, frame.assign(blank=FRAME.age))


@pytest.mark.parametrize("container", ["default", "pandas"])
@pytest.mark.parametrize(
    "model", [linear_model.LogisticRegression, svm.SVC, naive_bayes.GaussianNB]
)
def test_a_pipeline_from_a_raw_frame(model, container):
    encoder = TableEncoder(sparse_output=container == "default").set_output(transform=container)
    assert_same_answers(make_pipeline(encoder, model()).fit(FRAME, LABELS), strangers())


def test_a_foreign_step_that_needs_the_names_is_refused():
    pipeline = make_pipeline(TableEncoder().set_output(transform="pandas"), MinMaxScaler())
    with pytest.raises(ValueError, match="without set_output"):
        to_sklearn(pipeline.fit(FRAME))


def test_an_encoder_within_a_column_transformer():
    model = ColumnTransformer([("some", TableEncoder(), ["age", "town"])]).fit(FRAME)
    assert_allclose(dense(converted(model).transform(FRAME)), dense(model.transform(FRAME)))


def within_columns(encoder):
    return ColumnTransformer([("some", encoder, ["age", "town"])], sparse_threshold=1)


@pytest.mark.parametrize("wrap", [within_columns, make_union])
def test_a_wrapped_encoder_gives_dense_rows_to_a_model_that_needs_them(wrap):
    pipeline = make_pipeline(wrap(TableEncoder(sparse_output=True)), naive_bayes.GaussianNB())
    assert_same_answers(pipeline.fit(FRAME, LABELS), strangers())


@pytest.mark.parametrize("wrap", [within_columns, make_union])
def test_a_wrapped_encoder_whose_names_are_passed_on_is_refused(wrap):
    pipeline = make_pipeline(wrap(TableEncoder()), svm.SVC()).set_output(transform="pandas")
    with pytest.raises(ValueError, match="without set_output"):
        to_sklearn(pipeline.fit(FRAME, LABELS))


def test_a_search_after_an_encoder_that_gives_frames():
    search = GridSearchCV(svm.SVC(), {"C": [1, 2]}, cv=2)
    pipeline = make_pipeline(TableEncoder().set_output(transform="pandas"), search)
    assert_same_answers(pipeline.fit(FRAME, LABELS), strangers())


def test_frames_as_the_global_output():
    with config_context(transform_output="pandas"):
        pipeline = make_pipeline(TableEncoder(), linear_model.LogisticRegression())
        assert_same_answers(pipeline.fit(FRAME, LABELS), strangers())
