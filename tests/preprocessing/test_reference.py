"""The encoder against its NumPy twin and against scikit-learn, on any table in any container."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import issparse
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from statrs_py.preprocessing import TableEncoder
from tests.reference.preprocessing import encode_table

CELLS = {
    "whole": st.integers(-5, 5),
    "real": st.integers(-(10**6), 10**6).map(lambda number: number / 64),
    "flag": st.booleans(),
    "text": st.sampled_from(["", "a", "b", "né", "z" * 40, "z" * 41, "\N{SNOWMAN}", "a\0"]),
}


def chunked(columns):
    table = pa.table(columns)
    return pa.concat_tables([table[:1], table[1:]])


def with_categories(columns):
    """Some of which never occur, and in an order of their own."""
    frame = pd.DataFrame(columns)
    for name in frame.filter(like="text"):
        levels = sorted({cell for cell in columns[name] if cell is not None} | {"m"})
        frame[name] = pd.Categorical(frame[name], levels[:: (-1) ** len(frame)])
    return frame


CONTAINERS = {
    "pandas": pd.DataFrame,
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categories": with_categories,
    "polars": pl.DataFrame,
    "polars categories": lambda columns: pl.DataFrame(columns).cast({pl.String: pl.Categorical}),
    "Arrow": chunked,
    "rows": lambda columns: list(map(list, zip(*columns.values(), strict=True))),
}


@st.composite
def tables(draw):
    """Training and test columns. The test rows are read as objects up to a length of 16."""
    kinds = draw(st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=5))
    lengths = draw(st.sampled_from([1, 2, 9, 30])), draw(st.sampled_from([1, 3, 17]))
    parts = {}, {}
    for index, kind in enumerate(kinds):
        for part, length in zip(parts, lengths, strict=True):
            cells = draw(st.sampled_from([CELLS[kind], CELLS[kind] | st.none(), st.none()]))
            part[f"{kind}{index}"] = draw(st.lists(cells, min_size=length, max_size=length))
    return parts


def dense(matrix):
    if not issparse(matrix):
        return matrix
    matrix.check_format()
    assert matrix.has_canonical_format
    assert matrix.data.all()
    return matrix.toarray()


@pytest.mark.filterwarnings("ignore:most cells")
@pytest.mark.parametrize("container", CONTAINERS)
@given(
    tables(),
    st.booleans(),
    st.sampled_from([None, 2, 4]),
    st.sampled_from([None, 1, 3]),
    st.sampled_from(["auto", True, False]),
)
def test_the_twin(container, parts, drop_first, min_frequency, max_categories, sparse_output):
    (train, test), hold = parts, CONTAINERS[container]
    encoder = TableEncoder(
        drop="first" if drop_first else None,
        min_frequency=min_frequency,
        max_categories=max_categories,
        sparse_output=sparse_output,
    )
    at_once = dense(encoder.fit_transform(hold(train)))
    assert_array_equal(at_once, dense(encoder.transform(hold(train))))
    expected = encode_table(train, test, drop_first, min_frequency or 1, max_categories)
    assert encoder.get_feature_names_out(list(train)).tolist() == list(expected)
    found = dense(encoder.transform(hold(test)))
    assert_allclose(found.T.ravel(), np.ravel(list(expected.values())), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("container", ["pandas", "objects", "polars", "polars categories", "Arrow"])
@pytest.mark.parametrize("sparse_output", [False, True])
def test_the_twin_on_many_blocks(container, sparse_output):
    rng = np.random.default_rng(0)
    draws = {
        "age": rng.integers(0, 90, 9000),
        "town": rng.zipf(1.5, 9000).clip(0, 150).astype(str).astype(object) + "x",
        "pay": rng.lognormal(size=9000),
    }
    columns = {k: np.where(rng.random(9000) < 0.1, None, v).tolist() for k, v in draws.items()}
    encoder = TableEncoder(drop="first", sparse_output=sparse_output)
    found = encoder.fit(CONTAINERS[container](columns)).transform(CONTAINERS[container](columns))
    expected = encode_table(columns, columns, drop_first=True)
    assert_allclose(dense(found).T, list(expected.values()), atol=1e-12)


@pytest.mark.filterwarnings("ignore:Found unknown", "ignore:most cells")
@given(
    st.lists(st.sampled_from("aaabbcdef"), min_size=1, max_size=30),
    st.fixed_dictionaries(
        {
            "drop": st.sampled_from([None, "first", "if_binary"]),
            "min_frequency": st.sampled_from([None, 1, 3, 0.2]),
            "max_categories": st.sampled_from([None, 1, 2, 4]),
            "handle_unknown": st.sampled_from(["ignore", "infrequent_if_exist"]),
        }
    ),
)
def test_the_parameters_mean_what_they_do_in_scikit_learn(letters, settings):
    train, test = np.array(letters)[:, None], np.array(list("abcdefg"))[:, None]
    ours, theirs = (cls(**settings).fit(train) for cls in (TableEncoder, OneHotEncoder))
    assert_array_equal(dense(ours.transform(test)), theirs.transform(test).toarray())
    np.testing.assert_equal(ours.categories_, theirs.categories_)
    np.testing.assert_equal(ours.drop_idx_, theirs.drop_idx_)
    pools = getattr(theirs, "infrequent_categories_", [None])
    np.testing.assert_equal(ours.infrequent_categories_, pools)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i1", "u2"])
def test_an_array_of_numbers_is_standardised(order, dtype):
    X = np.random.default_rng(0).integers(0, 100, (2500, 37)).astype(dtype, order)
    encoder, scaler = TableEncoder().fit(X), StandardScaler().fit(X.astype(float))
    assert_allclose([encoder.mean_, encoder.scale_], [scaler.mean_, scaler.scale_])
    assert_allclose(encoder.transform(X), scaler.transform(X.astype(float)), atol=1e-12)
