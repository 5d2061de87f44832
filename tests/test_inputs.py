"""Labels, categories and data frames on their way into every estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning

from statrs_py._inputs.categories import factorize, look_up
from statrs_py._inputs.labels import encode_known_labels, encode_labels, partial_fit_classes
from statrs_py._inputs.sparse import checked_csr, densified
from statrs_py._inputs.tables import check_rows

WORDS = ["pear", "fig", "pear", "apple"]
NUMBERS = [7, 2, 7, -1]


@given(
    arrays(st.sampled_from(["?", "i1", ">i2", "u4", "i8", "U1", "U5", "S3"]), st.integers(0, 99))
)
def test_factorize_equals_unique(values):
    for column in (values, values[::-2], values.astype(object)):
        distinct, codes = factorize(column, "x")
        expected, expected_codes = np.unique(column, return_inverse=True)
        assert distinct.dtype == expected.dtype
        assert_array_equal(distinct, expected)
        assert_array_equal(codes, expected_codes)


@given(st.lists(st.none() | st.text("aé", max_size=30), min_size=1), st.integers(0, 3))
def test_factorize_pandas_strings(values, start):
    series = pd.Series(values, dtype="string")
    for column in (series[start:], pd.concat([series, series[::-1]])):
        distinct, codes = factorize(column, "x")
        assert distinct.tolist() == sorted(set(column.dropna()))
        assert distinct[codes[codes >= 0]].tolist() == column.dropna().tolist()
        assert_array_equal(codes < 0, column.isna())


def in_two_chunks(texts):
    halves = (pl.Series(part, dtype=pl.String) for part in (texts[:7], texts[7:]))
    return pl.concat(halves, rechunk=False)


def hidden_by_a_mask(texts):
    """The missing cells still have their views."""
    filled = pl.Series([text if text is not None else "hidden" * 9 for text in texts])
    return filled.scatter([row for row, text in enumerate(texts) if text is None], None)


@pytest.mark.parametrize(
    "hold",
    [
        lambda texts: np.array([text and text.encode().decode() for text in texts], dtype=object),
        lambda texts: pl.Series(["skipped" * 3, *texts])[1:],
        in_two_chunks,
        hidden_by_a_mask,
        lambda texts: pl.Series(texts, dtype=pl.Categorical),
        lambda texts: pl.Series(texts).cast(pl.Enum(sorted(set(texts) - {None}, reverse=True))),
        lambda texts: pa.array(texts, pa.string_view()),
        lambda texts: pa.chunked_array(pl.Series(texts, dtype=pl.Categorical)),
    ],
)
def test_factorize_strings_that_differ_in_one_byte_or_in_length(hold):
    plain = ["a" * n for n in range(41)]
    words = plain + [
        a[:i] + odd + a[i + 1 :] for a in plain for i in range(len(a)) for odd in "\0é"
    ]
    texts = np.random.default_rng(0).choice(np.array([*words, *[None] * 99]), 70_000).tolist()
    distinct, codes = factorize(hold(texts), "x")
    assert distinct.tolist() == sorted(words)
    assert np.append(distinct, None)[codes].tolist() == texts


def test_factorize_strings_that_python_alone_can_compare():
    column = np.array(["b", np.str_("b"), "\ud800", "a", "\ud800", "\U0001f600"], dtype=object)
    distinct, codes = factorize(column, "x")
    assert distinct.tolist() == ["a", "b", "\ud800", "\U0001f600"]
    assert codes.tolist() == [1, 1, 2, 0, 2, 3]


def test_factorize_small_integers_with_gaps_and_a_late_large_one():
    column = np.random.default_rng(0).choice([0, 5, 63], 70_000)
    column[40_000] = 64
    distinct, codes = factorize(column, "x")
    assert distinct.tolist() == [0, 5, 63, 64]
    assert_array_equal(distinct[codes], column)


@pytest.mark.parametrize("dtype", [np.int64, np.float32, "U7"])
def test_factorize_many_values_across_blocks(dtype):
    column = np.random.default_rng(0).integers(-9000, 9000, 70_000).astype(dtype)
    distinct, codes = factorize(column, "x")
    assert_array_equal(distinct, np.unique(column))
    assert_array_equal(distinct[codes], column)


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (WORDS, "U"),
        (NUMBERS, "i"),
        (np.array(NUMBERS, dtype=float), "f"),
        (np.array(WORDS, dtype=np.dtypes.StringDType()), "T"),
        (pd.Series(WORDS), "O"),
        (pd.Series(WORDS, dtype=object), "O"),
        (pd.Series(NUMBERS, dtype="Int16"), "i"),
        (pd.Series(NUMBERS, dtype="category"), "i"),
        (pd.Categorical(WORDS, categories=["pear", "unused", "fig", "apple"]), "O"),
        (pl.Series(WORDS), "O"),
        (pl.Series(NUMBERS), "i"),
        (pl.Series(WORDS, dtype=pl.Categorical), "O"),
        (pl.Series(WORDS, dtype=pl.Enum(["pear", "unused", "fig", "apple"])), "O"),
    ],
)
def test_labels_keep_their_type(y, kind):
    classes, codes = encode_labels(y, 4)
    assert classes.dtype.kind == kind
    assert classes[codes].tolist() == list(y)
    assert codes.tolist() == [2, 1, 2, 0]


@pytest.mark.parametrize(
    "y",
    [
        ["a", float("nan"), "b"],
        [1, None, 2],
        np.array([1, np.nan, 2]),
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pd.Series(["a", None, "b"]),
        pd.Series(["a", pd.NA, "b"], dtype=object),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([1, None, 2], dtype="category"),
        pl.Series(["a", None, "b"]),
        pl.Series([2**60 + 1, None, 2**60]),
        pl.Series([True, None, False]),
    ],
)
def test_missing_labels_are_located(y):
    assert sorted(factorize(y, "y")[1]) == [-1, 0, 1]
    with pytest.raises(ValueError, match="missing label, at row 1"):
        encode_labels(y, 3)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0.0, 0.5], "continuous value 0.5"),
        (np.array([0, np.inf]), "infinity"),
        (["a", 1], "mixes values of different types, such as 'a' and 1"),
        ([0, 1, 1], "X has 2 rows, y has 3"),
        (np.eye(2), "1d array"),
        (None, "requires y"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        encode_labels(y, 2)


@pytest.mark.parametrize("wrap", [np.array, list, pd.DataFrame])
def test_column_vector_of_labels(wrap):
    with pytest.warns(DataConversionWarning):
        assert encode_labels(wrap([["b"], ["a"]]), 2)[1].tolist() == [1, 0]


def test_signed_zeros_are_one_label():
    assert encode_labels(np.array([0.0, -0.0, 1.0]), 3)[1].tolist() == [0, 0, 1]


def test_known_classes():
    model = BaseEstimator()
    with pytest.raises(ValueError, match="first call"):
        partial_fit_classes(model, None)
    model.classes_ = partial_fit_classes(model, [5, 1, 3])
    assert partial_fit_classes(model, np.array([1.0, 3.0, 5.0])) is model.classes_
    assert encode_known_labels([5.0, 3.0], 2, model.classes_).tolist() == [2, 1]
    assert look_up(["3", None], model.classes_, "x").tolist() == [-1, -1]
    with pytest.raises(ValueError, match=r"\[4\].*\[1, 3, 5\]"):
        encode_known_labels([5, 4], 2, model.classes_)
    with pytest.raises(ValueError, match="not the same"):
        partial_fit_classes(model, [1, 3])


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("n_rows", [1, 5000])
@pytest.mark.parametrize("dtypes", ["f" * 11, "d" * 8, "d?l", "ll"])
def test_frames_become_rows(library, n_rows, dtypes):
    rng = np.random.default_rng(0)
    columns = {f"c{i}": rng.integers(0, 9, n_rows).astype(d) for i, d in enumerate(dtypes)}
    model = BaseEstimator()
    for reset in (True, False):
        rows = check_rows(model, library.DataFrame(columns), reset=reset)
        assert rows.dtype == (np.float32 if "f" in dtypes else np.float64)
        assert_array_equal(rows, np.column_stack(list(columns.values())))
    assert model.feature_names_in_.tolist() == list(columns)


@pytest.mark.parametrize("library", [pd, pl])
def test_wrong_columns_are_named(library):
    frame, model = library.DataFrame({"a": [1.0], "b": [2.0], "c": [3.0]}), BaseEstimator()
    check_rows(model, frame, reset=True)
    with pytest.raises(ValueError, match="column 1 is 'c', but was 'b'"):
        check_rows(model, frame[["a", "c", "b"]], reset=False)
    with pytest.raises(ValueError, match="missing:\n- b"):
        check_rows(model, frame[["a", "c"]], reset=False)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        check_rows(model, np.ones((1, 3)), reset=False)
    check_rows(model, np.ones((1, 2)), reset=True)
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo"])
def test_an_index_out_of_range_never_reaches_scipys_routines(form):
    matrix = scipy.sparse.csr_array(np.eye(4)).asformat(form)
    (matrix.col if form == "coo" else matrix.indices)[-1] = 10**9
    with pytest.raises(ValueError, match="X is a malformed sparse matrix"):
        densified("X", matrix)


@pytest.mark.parametrize("shape", [(1, 50), (7, 400_000), (5001, 300), (3_000_000, 9)])
@pytest.mark.parametrize(
    ("kind", "dtype", "index"),
    [(scipy.sparse.csc_array, "f8", "i8"), (scipy.sparse.csc_matrix, "f4", "i4")],
)
def test_many_entries_by_columns_become_the_rows_that_scipy_makes(shape, kind, dtype, index):
    rng, n_entries = np.random.default_rng(0), 300_001
    starts = np.r_[0, np.sort(rng.integers(0, n_entries, shape[1] - 1)), n_entries].astype(index)
    rows = rng.integers(0, shape[0], n_entries).astype(index)
    matrix = kind((rng.random(n_entries).astype(dtype), rows, starts), shape=shape)
    found, expected = checked_csr("X", matrix), matrix.tocsr()
    assert (type(found), found.shape, found.dtype) == (type(expected), shape, dtype)
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(found, part), getattr(expected, part))
