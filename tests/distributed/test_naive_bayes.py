import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from statrs_py import distributed
from statrs_py.naive_bayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MixedNB,
    MultinomialNB,
)
from tests.distributed.helpers import assert_same_state, both_fits, table


@pytest.mark.parametrize(
    "model",
    [
        GaussianNB(prior_alpha=2),
        MultinomialNB(alpha=0.5),
        ComplementNB(norm=True),
        BernoulliNB(binarize=1, fit_prior=False),
        CategoricalNB(),
        CategoricalNB(min_categories=12),
        MixedNB(kinds={1: "categorical"}),
    ],
    ids=repr,
)
def test_equals_the_fit_on_one_machine(model):
    X, y = table()
    X = np.abs(2 * X).astype(np.int64)
    weights = np.random.default_rng(1).random(len(y))
    # One partition and one class have no weight.
    weights[: len(y) // 2] = 0
    assert_same_state(*both_fits(model, X, y))
    assert_same_state(*both_fits(model, X, y, weights))


def test_variances_survive_a_large_offset_and_many_partitions():
    X, y = table()
    ours = distributed.fit(GaussianNB(), da.from_array(X + 1e9, 31), da.from_array(y, 31), 2.0)
    assert_same_state(ours, GaussianNB().fit(X + 1e9, y, 2.0), rtol=1e-6)


def test_a_frame_with_gaps_and_categories_that_partitions_lack():
    X, y = table(n_rows=90)
    frame = pd.DataFrame(
        {
            "size": np.where(np.arange(90) < 40, np.nan, X[:, 0]),
            "town": np.repeat(["Ayr", None, "Bath", "Cork", "Ayr"], 18),
            "kind": pd.Categorical(np.repeat(["z", "x", "y"], 30)),
            "owns": np.arange(90) > 70,
            "late": pd.Series([None] * 50 + X[50:, 1].tolist(), dtype=object),
            "label": y,
        }
    )
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(frame, npartitions=5)
        lazy = lazy[lazy.town != "Bath"]
        ours = distributed.fit(MixedNB(), lazy.drop(columns="label"), lazy.label)
    frame = frame[frame.town != "Bath"]
    assert ours.kinds_[-1] == "gaussian"
    assert_same_state(ours, MixedNB().fit(frame.drop(columns="label"), frame.label))


def test_steps_and_spellings_are_found_across_partitions():
    towns, labels = ["Ayr"] * 8 + ["AYR", "Bath"], ["no"] * 5 + ["yes"] * 4 + ["yes "]
    frame = pd.DataFrame({"level": [0] * 5 + [4, 4, 9, 9, 7], "town": towns, "label": labels})
    lazy = dd.from_pandas(frame, npartitions=5)
    with pytest.warns(UserWarning, match="'yes '"), pytest.warns(UserWarning, match="'AYR'"):
        ours = distributed.fit(MixedNB(), lazy[["level", "town"]], lazy.label)
    assert ours.var_[0, 0] == pytest.approx(2**2 / 12)


def test_labels_stay_with_their_rows_through_a_shuffle():
    X, y = table()
    frame = pd.DataFrame(X, columns=list("abcd")).assign(label=y, key=np.arange(len(y)) % 7)
    lazy = dd.from_pandas(frame, npartitions=4).shuffle("key")
    ours = distributed.fit(GaussianNB(), lazy[["a", "b"]], lazy["label"])
    assert_same_state(ours, GaussianNB().fit(frame[["a", "b"]], frame["label"]))


def test_sparse_blocks_and_a_later_partial_fit():
    X, y = table()
    X = X.clip(0)
    blocks = da.from_array(X, chunks=(250, -1)).map_blocks(sparse.csr_matrix)
    ours = distributed.fit(MultinomialNB(), blocks, da.from_array(y))
    expected = MultinomialNB().fit(X, y)
    assert_same_state(ours.partial_fit(X, y), expected.partial_fit(X, y))
