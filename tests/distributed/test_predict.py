import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from statrs_py import distributed
from statrs_py.hmm import GaussianHMM
from statrs_py.kernels import SpectrumKernel
from statrs_py.linear_model import LogisticRegression, Perceptron
from statrs_py.naive_bayes import GaussianNB, MixedNB
from statrs_py.neighbors import KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsClassifier
from statrs_py.svm import SVC, SVR, LinearSVC, OneClassSVM
from tests.distributed.helpers import bag_of, spread, table


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (GaussianNB(), "predict"),
        (LogisticRegression(), "predict_proba"),
        (LinearSVC(), "decision_function"),
        (KNeighborsClassifier(), "predict"),
        (KNeighborsRegressor(), "predict"),
        (SVC(), "predict"),
        (SVR(), "predict"),
        (OneClassSVM(), "score_samples"),
    ],
    ids=str,
)
def test_equals_the_model_s_own_answer(model, method):
    X, y = table(n_rows=90)
    model.fit(X, y if hasattr(model, "predict_proba") or "SVC" in str(model) else X[:, 0])
    expected, lazy = getattr(model, method)(X), distributed.predict(model, spread(X, y)[0], method)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    (assert_allclose if expected.dtype.kind == "f" else assert_array_equal)(
        lazy.compute(), expected
    )


@pytest.mark.parametrize("model", [Perceptron(), make_pipeline(Perceptron())])
def test_the_result_does_not_follow_a_later_fit(model):
    model.fit([[-1], [1]], [0, 1])
    lazy = distributed.predict(model, da.from_array([[-2], [2]]))
    model.fit([[-1], [1]], [1, 0])
    assert lazy.compute().tolist() == [0, 1]


def test_a_long_outlier_label_is_not_cut_short():
    model = RadiusNeighborsClassifier(1, outlier_label="nobody").fit([[0], [3]], ["a", "b"])
    lazy = distributed.predict(model, da.from_array([[0], [9]], chunks=1))
    assert lazy.compute().tolist() == ["a", "nobody"]


def test_a_frame_with_an_empty_partition():
    X, y = table(n_rows=90)
    frame = pd.DataFrame({"size": X[:, 0], "town": np.where(X[:, 1] > 0, "Ayr", "Bath")})
    model, lazy = MixedNB().fit(frame, y), dd.from_pandas(frame, npartitions=3)
    lazy = lazy.map_partitions(lambda part: part[part.index >= 40])
    expected = model.predict_proba(frame[40:])
    assert_allclose(distributed.predict(model, lazy, "predict_proba").compute(), expected)
    assert_array_equal(distributed.predict(model, lazy).compute(), model.predict(frame[40:]))
    with pytest.raises(ValueError, match="same order"):
        distributed.predict(model, lazy[["town", "size"]])


def test_a_bag_of_strings():
    words = ["banana", "bandana", "cocoa", "coconut"]
    model = SVC(kernel=SpectrumKernel(2)).fit(words, [0, 0, 1, 1])
    lazy = distributed.predict(model, bag_of(words[:1], [], words[1:]))
    assert_array_equal(lazy.compute(), model.predict(words))


def test_sequences_are_decoded_whole():
    X = np.random.default_rng(0).normal(np.arange(200) // 25 % 2)[:, None]
    model = GaussianHMM(2).fit(X, states=np.arange(200) // 25 % 2)
    pieces = [X[:70], X[70:71], X[71:]]
    paths = distributed.predict(model, bag_of(pieces[:2], [], pieces[2:])).compute()
    for path, piece in zip(paths, pieces, strict=True):
        assert_array_equal(path, model.predict(piece))
    lazy = distributed.predict(model, da.from_array(X, chunks=30), "predict_proba")
    assert_allclose(lazy.compute(), model.predict_proba(X))
    lazy = distributed.predict(model, dd.from_pandas(pd.Series(X[:, 0]), npartitions=3))
    assert_array_equal(lazy.compute(), model.predict(X))
