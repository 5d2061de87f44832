"""Columns that are not what they seem: numbers left as text, and categories that only look new."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from statrs_py.naive_bayes import CategoricalNB, MixedNB

rng = np.random.default_rng(0)
y = rng.integers(0, 2, 400)
AMOUNTS = np.round(rng.normal(3000 * y - 1000, 600), 2)
CODES = np.minimum(2, y + rng.integers(0, 2, 400))
LIBRARIES = [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas]


def with_one(cell, values=AMOUNTS):
    return [*map(str, values[:200]), cell, *map(str, values[201:])]


@pytest.mark.parametrize("convert", LIBRARIES)
@pytest.mark.parametrize(
    ("cells", "shown"),
    [
        (with_one("?"), r"\?"),
        (with_one("#DIV/0!"), "#DIV"),
        (with_one("amount"), "amount"),
        (with_one("amount", CODES), "amount"),
        (np.where(rng.random(400) < 0.7, "n.a.", AMOUNTS.astype(str)), "n.a."),
        (np.where(rng.random(400) < 0.2, "?", CODES.astype(str)), r"\?"),
        ([str(x).replace(".", ",") for x in AMOUNTS], r"-?\d+,\d+"),
        ([f"{x:,.0f}" for x in AMOUNTS], r"-?\d,\d{3}"),
        ([f"{x:_.2f}".replace("_", "\N{NARROW NO-BREAK SPACE}") for x in AMOUNTS], r"-?\d"),
        ([f"({-x})" if x < 0 else str(x) for x in AMOUNTS], r"\(\d"),
        ([str(x).replace("-", "\N{MINUS SIGN}") for x in AMOUNTS], "\N{MINUS SIGN}"),
        ([f"${x}" for x in AMOUNTS], r"\$"),
        ([f"{x} %" for x in AMOUNTS], ".*%"),
        ([f"{x} kg" for x in AMOUNTS], ".*kg"),
        ([f"{x / 1000:.2f}k" for x in AMOUNTS], ".*k"),
        ([f"{x:.4E}".replace("E", "D") for x in AMOUNTS], ".*D"),
        (AMOUNTS.astype(str), r"-?\d"),
        (AMOUNTS.astype(int).astype(str), r"-?\d"),
    ],
)
def test_numbers_left_as_text_are_refused(cells, shown, convert):
    frame = pd.DataFrame({"amount": cells})
    with pytest.raises(ValueError, match=f"'amount' of X seems to hold numbers.* '{shown}.*kinds"):
        MixedNB().fit(convert(frame), y)
    MixedNB(kinds={"amount": "categorical"}).fit(convert(frame), y)
    assert MixedNB().fit(convert(frame.astype("category")), y).kinds_ == "categorical"


@pytest.mark.parametrize(
    "cells",
    [
        CODES.astype(str),
        np.array(["0", "1", "2+"])[CODES],
        np.array(["1st", "2nd", "3rd"])[CODES],
        [f"{1 + seat // 6}{'ABCDEF'[seat % 6]}" for seat in range(400)],
        np.array(["8 GB", "16 GB", "32 GB"])[CODES],
        np.array(["10-19", "20-29", "1.2.3"])[CODES],
        [f"{code:05}" for code in rng.integers(0, 20_000, 400)],
        [f"A{code}" for code in range(399)] + ["7"],
    ],
)
def test_codes_are_categories(cells):
    assert MixedNB().fit(pd.DataFrame({"code": cells}), y).kinds_ == "categorical"


@pytest.mark.parametrize("share", [0.002, 0.02, 0.3])
def test_a_word_among_many_whole_numbers_is_refused(share):
    rng = np.random.default_rng(0)
    ages, labels = rng.integers(18, 91, 5000).astype(str), np.arange(5000) % 2
    frame = pd.DataFrame({"age": np.where(rng.random(5000) < share, "refused", ages)})
    with pytest.raises(ValueError, match=r"'age' of X seems to hold numbers.* 'refused'"):
        MixedNB().fit(frame, labels)


def test_dates_left_as_text_warn():
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=400).astype(str)})
    with pytest.warns(UserWarning, match="'day' of X seems to hold dates"):
        MixedNB().fit(frame, y)
    MixedNB(kinds={"day": "categorical"}).fit(frame, y)


def test_a_file_with_a_second_header_row():
    text = pd.DataFrame({"amount": AMOUNTS, "y": y}).to_csv(index=False)
    frame = pd.read_csv(io.StringIO(text.replace("\n", "\nEUR,0\n", 1)))
    with pytest.raises(ValueError, match=r"'amount' of X seems .* 'EUR'"):
        MixedNB().fit(frame[["amount"]], frame["y"])


@pytest.mark.parametrize("convert", LIBRARIES)
@pytest.mark.parametrize("model", [CategoricalNB, MixedNB])
@pytest.mark.parametrize("stray", ["Oslo", "oslo "])
def test_a_stray_spelling_warns(stray, model, convert):
    towns = np.array(["oslo", "bern", "rome"], dtype=object)[CODES]
    clean, dirty = (convert(pd.DataFrame({"town": t})) for t in (towns, [stray, *towns[1:]]))
    message = f"'town' of X has '{stray}', which differs from 'oslo'"
    with pytest.warns(UserWarning, match=message):
        assert len(model().fit(dirty, y).categories_[0]) == 4
    for rows in (dirty, dirty[:1]):
        with pytest.warns(UserWarning, match=message):
            model().fit(clean, y).predict(rows)


@pytest.mark.parametrize("n_rows", [1, 400])
@pytest.mark.parametrize(
    ("fitted", "given"),
    [("f8", "f4"), ("f4", "f8"), ("f8", "f2"), (Decimal, "f8"), ("f8", Decimal)],
)
def test_categories_match_in_another_precision(fitted, given, n_rows):
    def table(kind):
        text = np.array(["0.1", "0.2", "0.3"])[CODES, None]
        return np.vectorize(Decimal)(text) if kind is Decimal else text.astype(kind)

    expected = CategoricalNB().fit(CODES[:, None], y).predict_proba(CODES[:n_rows, None])
    model = CategoricalNB().fit(table(fitted), y)
    assert_allclose(model.predict_proba(table(given)[:n_rows]), expected)
    model.fit(table(fitted)[:200], y[:200]).partial_fit(table(given)[200:], y[200:])
    assert_allclose(model.predict_proba(table(given)[:n_rows]), expected)


@pytest.mark.parametrize("categories", [[0.1, 0.1 + 1e-12, 0.3], [2**24, 2**24 + 1, 2**24 + 2]])
def test_categories_that_float32_cannot_tell_apart(categories):
    table = np.array(categories)[CODES, None]
    with pytest.raises(ValueError, match="in float32 could be any of the categories"):
        CategoricalNB().fit(table, y).predict(table.astype(np.float32))


@pytest.mark.parametrize("n_rows", [2, 400])
@pytest.mark.parametrize("fitted", [int, str])
def test_postcodes_of_mixed_types_are_refused(fitted, n_rows):
    postcodes = pd.DataFrame({"zip": CODES + 8000})
    mixed = pd.DataFrame({"zip": [str(z) if i % 2 else z for i, z in enumerate(postcodes["zip"])]})
    model = MixedNB(kinds={"zip": "categorical"})
    with pytest.raises(ValueError, match="'zip' of X mixes"):
        model.fit(mixed, y)
    with pytest.raises(ValueError, match="'zip' of X holds values such as"):
        model.fit(postcodes.astype(fitted), y).predict(mixed[:n_rows])


@pytest.mark.parametrize("n_rows", [5, 400])
@pytest.mark.parametrize("dtype", [int, float, str, "category"])
def test_a_column_that_is_mostly_unseen_warns(dtype, n_rows):
    frame = pd.DataFrame({"a": CODES, "b": CODES})
    model = CategoricalNB().fit(frame.astype(dtype), y)
    rows = np.arange(400)
    model.predict(frame.assign(b=CODES + 7 * (rows % 5 < 2)).astype(dtype)[:n_rows])
    with pytest.warns(UserWarning, match="most cells of column 'b' of X"):
        model.predict(frame.assign(b=CODES + 7 * (rows % 5 < 3)).astype(dtype)[:n_rows])


def test_an_arrow_table_of_every_kind():
    frame = pd.DataFrame({"amount": AMOUNTS, "town": [f"t{c}" for c in CODES], "owns": CODES > 1})
    frame = frame.assign(band=frame["town"].astype("category"), count=CODES).convert_dtypes()
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    table = pa.concat_tables(pa.Table.from_pandas(part) for part in (frame[:99], frame[99:]))
    expected = MixedNB().fit(frame, y).predict_proba(frame)
    for arrow in (table, table.combine_chunks().to_batches()[0]):
        assert_allclose(MixedNB().fit(arrow, y).predict_proba(arrow), expected)
