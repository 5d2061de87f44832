"""What users meet: awkward columns, the forms of the output, errors, and scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import statrs_py
from statrs_py import naive_bayes
from statrs_py.linear_model import LogisticRegression
from statrs_py.preprocessing import TableEncoder
from tests import models

rng = np.random.default_rng(0)
y = rng.integers(0, 2, 200)
FRAME = pd.DataFrame(
    {
        "age": np.where(rng.random(200) < 0.1, np.nan, rng.normal(30 + 20 * y, 5)),
        "town": rng.choice(list("abcdefghijklmnopqrst"), 200),
        "owns": rng.random(200) < 0.3 + 0.4 * y,
    },
    index=np.arange(200)[::-1],
)
LIBRARIES = [lambda frame: frame, pl.from_pandas, lambda frame: pa.table(pl.from_pandas(frame))]
each_library = pytest.mark.parametrize("convert", LIBRARIES, ids=["pandas", "polars", "Arrow"])


def encoded(train, test=None, **settings):
    """The output as a pandas frame."""
    encoder = TableEncoder(**settings).set_output(transform="pandas")
    return encoder.fit_transform(train) if test is None else encoder.fit(train).transform(test)


@estimator_checks.parametrize_with_checks([TableEncoder()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "dataframe_column_names_consistency",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
        "get_feature_names_out_error",
        "set_output_transform",
        "set_output_transform_pandas",
        "global_output_transform_pandas",
        "set_output_transform_polars",
        "global_set_output_transform_polars",
    ],
)
def test_the_checks_of_names_and_containers(check):
    getattr(estimator_checks, f"check_{check}")("TableEncoder", TableEncoder())


@pytest.mark.parametrize(
    ("unit", "shift"), [(1, 1.7e9), (1, -1e15), (1e-200, 0), (1e200, 0), (1e-310, 0), (1e-9, 1)]
)
def test_neither_origin_nor_unit_shows(unit, shift):
    train, test = np.arange(5000.0)[:, None] % 8, np.array([[-3.0], [11.0]])
    found = TableEncoder().fit(train * unit + shift).transform(test * unit + shift)
    assert_allclose(found, (test - 3.5) / train.std(), rtol=1e-6)


@pytest.mark.parametrize("column", [[0, 0, 0], [0.1] * 3, [1e300] * 3, [0.3, 0.1 + 0.2, 0.3], [7]])
def test_a_constant_column_is_always_zero(column):
    encoder = TableEncoder(sparse_output=False).fit(np.array(column)[:, None])
    assert encoder.transform([[column[0]], [-5e6]]).tobytes() == bytes(16)


@each_library
@pytest.mark.parametrize("dtype", [float, "str", object, "category", "Int64"])
@pytest.mark.parametrize("later", [1.5, "word"])
def test_a_column_without_values_has_only_its_flag(convert, dtype, later):
    train = FRAME[["age"]].assign(note=pd.Series(None, FRAME.index, dtype))
    test = train.assign(note=[later, None] * 100)
    for rows in (test[:2], test):
        found = encoded(convert(train), convert(rows), handle_unknown="error")
        assert list(found) == ["age", "age_missing", "note_missing"]
        assert found["note_missing"].tolist() == [0, 1] * (len(rows) // 2)


@each_library
@pytest.mark.parametrize("n_rows", [1, 200])
@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_gap_first_met_in_transform_gives_zeros(convert, n_rows, gap):
    gaps = FRAME.assign(age=gap, town=gap, owns=gap)[:n_rows]
    found = encoded(convert(FRAME.dropna()), convert(gaps), handle_unknown="error")
    assert found.shape == (n_rows, 23)
    assert not found.to_numpy().any()


def test_names_never_collide():
    frame = pd.DataFrame(
        {
            "a": ["b_c", "missing", None, "x"],
            "a_b": ["c", "c", "c_2", "c"],
            "a_x": [1, 2, 3, 4],
        }
    )
    names = ["a_b_c", "a_missing", "a_x_2", "a_missing_2", "a_b_c_3", "a_b_c_2", "a_x"]
    assert list(encoded(frame)) == names
    assert TableEncoder().set_output(transform="polars").fit_transform(frame).columns == names
    assert list(encoded(frame[["a_x", "a_x"]])) == ["a_x", "a_x_2"]


@each_library
def test_identifiers_are_left_out(convert):
    train, test = (FRAME.assign(id=[f"{word}{i}" for i in range(200)]) for word in ("u", "v"))
    with pytest.warns(UserWarning, match="'id' of X seems to hold identifiers.*'u0'.*kinds"):
        found = encoded(convert(train), convert(test), handle_unknown="error")
    assert_array_equal(found, encoded(FRAME))
    assert_array_equal(encoded(convert(train), kinds={"id": "ignore"}), found)
    assert encoded(convert(train), kinds={"id": "categorical"}).shape[1] == 24 + 200
    assert encoded(convert(train.astype({"id": "category"}))).shape[1] == 24 + 200
    assert encoded(convert(train), max_categories=30).shape[1] == 24 + 30


def test_identifiers_keep_their_flag_and_a_long_tail_its_levels():
    ids = pd.DataFrame({"id": [f"u{i}" if i % 2 else None for i in range(400)]})
    with pytest.warns(UserWarning, match="identifiers"):
        at_once, later = encoded(ids), encoded(ids, ids)
    assert at_once.to_dict("list") == later.to_dict("list") == {"id_missing": [1, 0] * 200}
    assert encoded(ids.fillna("none")).shape[1] == 201


def test_declared_kinds():
    frame = pd.DataFrame({"zip": [10, 20], "n": ["1", "3"], "day": pd.to_datetime([0, 1])})
    kinds = {"zip": "categorical", 1: "numeric", "day": "ignore"}
    expected = {"zip_10": [1, 0], "zip_20": [0, 1], "n": [-1, 1]}
    for given in (kinds, list(kinds.values())):
        assert encoded(frame, frame, kinds=given).to_dict("list") == expected


def test_a_chosen_level_is_dropped():
    full, found = encoded(FRAME), encoded(FRAME, drop={"town": "k"})
    pd.testing.assert_frame_equal(found, full.drop(columns=["town_k", "owns_False"]))


@each_library
@pytest.mark.parametrize("n_rows", [3, 200])
def test_the_rules_for_an_unseen_level(convert, n_rows):
    train = FRAME[["town"]].assign(town=["a"] * 198 + ["b", "c"])
    test = convert(train.assign(town=["a", "new"] + ["a"] * 198)[:n_rows])

    def second_row(rule):
        return encoded(convert(train), test, min_frequency=2, handle_unknown=rule).iloc[1].tolist()

    assert (second_row("ignore"), second_row("infrequent_if_exist")) == ([0, 0], [0, 1])
    with pytest.warns(UserWarning, match="'town' of X has 'new' at row 1"):
        assert second_row("warn") == [0, 1]
    with pytest.raises(ValueError, match="'town' of X has 'new' at row 1"):
        second_row("error")


def test_a_column_coded_in_another_way_is_reported():
    encoder = TableEncoder().fit(FRAME)
    with pytest.warns(UserWarning, match="most cells of column 'town'"):
        encoder.transform(FRAME.assign(town=FRAME["town"] + "x"))
    with pytest.warns(UserWarning, match="'A', which differs from 'a'"):
        encoder.transform(FRAME[:1].assign(town="A"))
    with pytest.warns(UserWarning, match="'a ', which differs from 'a'"):
        encoder.fit(FRAME.assign(town=["a ", *FRAME["town"][1:]]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("drop", [None, "first"])
@pytest.mark.parametrize("n_levels", range(1, 9))
def test_the_output_takes_the_smaller_form(n_levels, drop, dtype):
    frame = FRAME[["age"]].assign(town=[f"t{i % n_levels}" for i in range(200)])
    as_array, as_csr, chosen = (
        TableEncoder(drop=drop, sparse_output=choice, dtype=dtype).fit(frame)
        for choice in (False, True, "auto")
    )
    array, csr = as_array.transform(frame), as_csr.transform(frame)
    assert array.dtype == csr.dtype == dtype
    assert_array_equal(csr.toarray(), array)
    is_smaller = csr.data.nbytes + csr.indices.nbytes + csr.indptr.nbytes < array.nbytes
    assert chosen.sparse_output_ == is_smaller == issparse(chosen.transform(frame[:1]))


def test_a_frame_is_given_even_where_sparse_is_smaller():
    encoder = TableEncoder().fit(FRAME)
    expected = encoder.transform(FRAME).toarray()
    with sklearn.config_context(transform_output="polars"):
        assert_array_equal(encoder.transform(FRAME).to_numpy(), expected)
    found = encoder.set_output(transform="pandas").transform(FRAME)
    assert_array_equal(found, expected)
    assert found.index.equals(FRAME.index)
    with pytest.raises(ValueError, match="Pandas output does not support sparse"):
        encoded(FRAME, sparse_output=True)


@each_library
@pytest.mark.parametrize("n_rows", [2, 200])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: X.rename(columns={"age": "years"}), "unseen at fit time:\n- years"),
        (lambda X: X.drop(columns="town"), "now missing:\n- town"),
        (lambda X: X.iloc[:, ::-1], "column 0 is 'owns', but was 'age'"),
        (lambda X: X.assign(age=np.inf), "'age' of X contains infinity at row 0"),
        (lambda X: X.assign(age="?"), r"'age' of X is taken as numeric.*'\?'"),
        (lambda X: X.assign(age=pd.Timestamp(0)), "'age' of X .*holds times"),
        (lambda X: X.assign(town=3), "'town' of X holds values such as 3"),
        (lambda X: X.assign(owns="True"), "'owns' of X holds values such as 'True'"),
        (lambda X: X[:0], "0 sample"),
    ],
)
def test_other_columns_are_refused(convert, n_rows, spoil, message):
    encoder = TableEncoder().fit(convert(FRAME))
    before = pickle.dumps(encoder)
    with pytest.raises(ValueError, match=message):
        encoder.transform(convert(spoil(FRAME[:n_rows])))
    assert pickle.dumps(encoder) == before


@each_library
@pytest.mark.parametrize(
    "column",
    [
        pd.date_range("2020", periods=200),
        pd.to_timedelta(range(200)),
        ["?", *map(str, np.arange(199) / 7)],
        [f"{x},5" for x in range(200)],
    ],
)
def test_times_and_unparsed_numbers_get_the_errors_of_naive_bayes(convert, column):
    frame, messages = convert(FRAME.assign(odd=column)), set()
    for model in (TableEncoder(), naive_bayes.MixedNB()):
        with pytest.raises(ValueError, match=r"column 'odd' of X .* in kinds") as caught:
            model.fit(frame, y)
        messages.add(str(caught.value))
    assert len(messages) == 1


@each_library
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y %H:%M", "%d-%b-%Y", "%FT%TZ"])
def test_dates_left_as_text_are_reported(convert, form):
    days = pd.date_range("2020", periods=50).strftime(form).repeat(4)
    with pytest.warns(UserWarning, match="'day' of X seems to hold dates"):
        TableEncoder().fit(convert(FRAME.assign(day=days)))
    TableEncoder(kinds={"day": "categorical"}).fit(convert(FRAME.assign(day=days)))
    TableEncoder().fit(convert(FRAME.assign(day=days)[:40]))


@each_library
@pytest.mark.parametrize("cell", [[1, 2], np.ones(2), {"a": 1}])
def test_several_values_in_a_cell_are_refused(convert, cell):
    frame = convert(FRAME.assign(odd=[None, cell] * 100))
    for model in (TableEncoder(), naive_bayes.MixedNB()):
        with pytest.raises(TypeError, match="'odd' of X has several values in a cell"):
            model.fit(frame, y)
    assert_array_equal(encoded(frame, frame[:2], kinds={"odd": "ignore"}), encoded(FRAME)[:2])


@pytest.mark.parametrize(
    ("table", "remedy"),
    [
        (FRAME.iloc[0].to_dict(), r"DataFrame\(\[row\]\)"),
        (FRAME.to_dict("records"), "make it a data frame"),
        (pl.from_pandas(FRAME).lazy(), "collect"),
    ],
)
def test_what_is_nearly_a_frame_gets_its_remedy(table, remedy):
    with pytest.raises(TypeError, match=remedy):
        TableEncoder().fit(FRAME).transform(table)


def test_numbers_mixed_with_words_get_advice_that_applies():
    with pytest.raises(ValueError, match=r"'SW1' at row 1.*one type and fit it as 'categorical'"):
        TableEncoder().fit([[10115], ["SW1"]])


@each_library
@pytest.mark.parametrize("n_rows", [3, 30])
def test_long_whole_numbers_beside_gaps_stay_apart(convert, n_rows):
    frame = convert(pd.DataFrame({"id": pd.array([2**60, 2**60 + 1, None] * 10)}))
    found = encoded(frame, frame[:n_rows], kinds=["categorical"])
    assert list(found) == [f"id_{2**60}", f"id_{2**60 + 1}", "id_missing"]
    assert_array_equal(found[:3], np.eye(3))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kinds": {"agee": "numeric"}}, "kinds names the column 'agee'"),
        ({"kinds": {"age": "gaussian"}}, "kind of column 'age' of X must be one of"),
        ({"kinds": {"town": "numeric"}}, "'town' of X is taken as numeric"),
        ({"drop": "last"}, "drop must be"),
        ({"drop": ["a", True]}, "drop must be"),
        ({"drop": {"age": 3}}, "'age' of X, which is not categorical"),
        ({"drop": {"town": "zz"}}, "level 'zz', which column 'town' of X does not have"),
        ({"drop": {"town": "a"}, "max_categories": 1}, "pooled as infrequent"),
        ({"min_frequency": 0}, "min_frequency"),
        ({"min_frequency": 1.5}, "min_frequency"),
        ({"max_categories": 0}, "max_categories"),
        ({"handle_unknown": "zeros"}, "handle_unknown"),
        ({"sparse_output": "yes"}, "sparse_output"),
        ({"dtype": int}, "dtype"),
        ({"dtype": "real"}, "dtype"),
    ],
)
def test_a_bad_setting_leaves_the_earlier_fit(settings, message):
    encoder = TableEncoder().fit(FRAME[["age"]]).set_params(**settings)
    before = pickle.dumps(encoder)
    for method in (encoder.fit, encoder.fit_transform):
        with pytest.raises(ValueError, match=message):
            method(FRAME)
        assert pickle.dumps(encoder) == before


def test_what_floats_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="column 0 of X has values too large"):
        TableEncoder().fit([[1.7e308], [-1.7e308]])
    with pytest.raises(ValueError, match="1e60 at row 1, which is too far"):
        TableEncoder(dtype=np.float32).fit([[0], [1]]).transform([[0], [1e60]])


TAKE_NEGATIVE_NUMBERS = [
    name
    for name, model in models.ESTIMATORS.items()
    if is_classifier(model) and not any(word in name for word in ("Multinomial", "Compl", "Categ"))
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", TAKE_NEGATIVE_NUMBERS)
def test_a_saved_pipeline_with_each_classifier(name, tmp_path):
    pipeline = make_pipeline(TableEncoder(), type(models.ESTIMATORS[name])()).fit(FRAME, y)
    assert pipeline.score(FRAME, y) > 0.8
    statrs_py.save(pipeline, tmp_path / "model")
    assert_array_equal(statrs_py.load(tmp_path / "model").predict(FRAME), pipeline.predict(FRAME))


@each_library
@pytest.mark.parametrize("name", [n for n in models.TRAINABLE if "Categ" not in n])
def test_a_model_that_is_handed_text_names_the_encoder(name, convert):
    model = clone(models.TRAINABLE[name])
    if "kinds" in model.get_params():
        return
    frame = FRAME.assign(age=y)
    for table in (convert(frame), frame.to_numpy(), frame.to_numpy().astype(str)):
        with pytest.raises(ValueError, match="TableEncoder"):
            models.fit(model, table, y)


def test_searches_and_column_transformers():
    pipeline = make_pipeline(TableEncoder(), LogisticRegression()).set_output(transform="pandas")
    grid = {"tableencoder__max_categories": [2, None], "logisticregression__C": [0.1, 1]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(FRAME, y)
    assert search.best_score_ > 0.9
    assert search.best_estimator_[-1].feature_names_in_[:2].tolist() == ["age", "age_missing"]
    some = make_column_transformer((TableEncoder(), ["owns"])).fit(FRAME)
    assert some.get_feature_names_out()[1] == "tableencoder__owns_True"


def test_adult(real_data):
    X = real_data.frame("adult")
    y = X.pop("income")
    pipeline = make_pipeline(TableEncoder(), LogisticRegression()).fit(X[:32561], y[:32561])
    assert pipeline[0].transform(X[:1]).shape == (1, 108)
    assert pipeline.score(X[32561:], y[32561:]) == pytest.approx(0.8531, abs=3e-4)
