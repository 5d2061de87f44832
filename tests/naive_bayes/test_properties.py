"""Shift, units, weights, storage and probabilities, and the inputs on which others go wrong."""

import pickle
import tracemalloc
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from statrs_py.naive_bayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MixedNB,
    MultinomialNB,
    posterior,
)

COUNTING = [MultinomialNB(), ComplementNB(), BernoulliNB(binarize=1)]
DISCRETE = [*COUNTING, CategoricalNB()]
MODELS = [*DISCRETE, GaussianNB(), MixedNB(kinds={1: "categorical"})]

# For the tests that predict from a few rows, or take random numbers as categories.
MOSTLY_UNSEEN = pytest.mark.filterwarnings("ignore:most cells of")

rng = np.random.default_rng(0)
y = rng.integers(0, 3, 300)
X = rng.poisson(1 + y[:, None] * [0, 1, 0.5, 0, 2]).astype(float)
REAL = X + np.round(rng.normal(size=X.shape) * 1024) / 1024


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def probabilities(model, X, y=y, weights=None, queries=None):
    return clone(model).fit(X, y, weights).predict_proba(X if queries is None else queries)


@each([GaussianNB(), MixedNB()])
@pytest.mark.parametrize(
    ("scale", "shift", "tolerance"),
    [(1, 1.7e9, 1e-6), (1e6, 0, 1e-12), (1e-120, 0, 1e-11), (-1e120, 0, 1e-11)],
)
def test_shift_and_units(model, scale, shift, tolerance):
    changed = REAL.copy()
    changed[:, 0] = changed[:, 0] * scale + shift
    assert_allclose(probabilities(model, changed), probabilities(model, REAL), atol=tolerance)


@pytest.mark.parametrize(("scale", "message"), [(1e-200, "underflows"), (1e200, "overflows")])
def test_variance_beyond_float64_is_refused(scale, message):
    with pytest.raises(ValueError, match=message):
        GaussianNB().fit(REAL * scale, y)


def test_constant_columns_give_the_prior():
    constant, weights = np.full((300, 3), 0.1), rng.random(300)
    found = probabilities(GaussianNB(), constant, weights=weights, queries=REAL[:, :3])
    assert_allclose(found, np.tile(np.bincount(y, weights) / weights.sum(), (300, 1)))


def test_class_constant_in_a_column_without_smoothing():
    model = GaussianNB(var_smoothing=0).fit([[1], [1], [0], [3]], [0, 0, 1, 1])
    assert model.predict([[1], [1.001]]).tolist() == [0, 1]


@each([GaussianNB(), MixedNB()])
@pytest.mark.parametrize("weight", [0, 1e-60])
def test_far_light_first_row_costs_no_digits(model, weight):
    far = np.vstack([np.full((3, 5), 1e15), REAL])
    found = probabilities(model, far, np.r_[0:3, y], np.r_[[weight] * 3, [1] * 300], REAL)
    assert_allclose(found, probabilities(model, REAL), atol=1e-12)


@each(MODELS)
def test_weights_are_repeats(model):
    repeats = rng.integers(0, 3, 300) * (X.max(axis=1) < 7)
    repeated = probabilities(model, X.repeat(repeats, axis=0), y.repeat(repeats), queries=X)
    assert_allclose(probabilities(model, X, weights=repeats), repeated, atol=1e-12)


@each([*MODELS, MultinomialNB(fit_prior=False), CategoricalNB(prior_alpha=1)])
def test_class_of_weight_zero_is_left_out(model):
    found = probabilities(model, X, weights=y < 2)
    assert_allclose(found[:, :2], probabilities(model, X[y < 2], y[y < 2], queries=X), atol=1e-12)


@each(
    [*MODELS, GaussianNB(priors=[0.5, 0.5, 0]), BernoulliNB(class_prior=[9, 9, 1], prior_alpha=1)]
)
def test_the_one_class_with_weight_is_predicted(model):
    whole = clone(model).fit(X, y, y == 2)
    piece = clone(model).partial_fit(X[y == 2], y[y == 2], classes=[0, 1, 2])
    for fitted in (whole, piece):
        assert_array_equal(fitted.predict_proba(X[y == 2]), np.eye(3)[y[y == 2]])


def packed(X):
    records = np.zeros(len(X), dtype=[("flag", "u1"), ("values", "f8", X.shape[1])])
    records["values"] = X
    return records["values"]


def read_only(X):
    return np.frombuffer(X.tobytes()).reshape(X.shape)


STORAGES = [
    *(lambda X, t=t: X.astype(t) for t in ["f2", "f4", ">f8", "i1", "i2", "i4", "i8", "u1", "u8"]),
    lambda X: np.asfortranarray(X, dtype=np.int32),
    lambda X: np.asfortranarray(X.repeat(2, axis=0))[::2],
    lambda X: X.repeat(2, axis=1)[:, ::2],
    lambda X: X.astype(object),
    lambda X: pd.DataFrame(X).astype({0: "int8", 2: "Int64", 3: "float32"}),
    np.ndarray.tolist,
    pd.DataFrame,
    pl.DataFrame,
    packed,
    read_only,
]


@each(MODELS)
def test_storage_does_not_matter(model):
    expected = probabilities(model, X)
    for store in STORAGES:
        fitted = clone(model).fit(store(X), y)
        assert_allclose(fitted.predict_proba(store(X)), expected, atol=1e-13)
        assert_allclose(fitted.predict_proba(store(X[:1])), expected[:1], atol=1e-13)


def untidy(X):
    """Each value in two halves, in falling order of column, with 64-bit indices."""
    rows, columns = np.nonzero(X[:, ::-1])
    columns = X.shape[1] - 1 - columns
    offsets = 2 * np.searchsorted(rows, np.arange(len(X) + 1))
    return sparse.csr_array((X[rows, columns].repeat(2) / 2, columns.repeat(2), offsets), X.shape)


@each(COUNTING)
@pytest.mark.parametrize(
    "store", [sparse.csr_matrix, sparse.coo_array, untidy, lambda X: sparse.csr_array(X, dtype=int)]
)
def test_sparse_equals_dense(model, store):
    stored = store(X)
    before = pickle.dumps(stored)
    assert_allclose(probabilities(model, stored), probabilities(model, X), atol=1e-13)
    assert pickle.dumps(stored) == before


def test_float32_is_binarized_as_written():
    model = BernoulliNB(binarize=0.1).fit(np.float32([[0.1], [0.2]]), [0, 1])
    assert model.feature_count_.tolist() == [[0], [1]]


@MOSTLY_UNSEEN
@each([*MODELS, CategoricalNB(min_categories=4)])
def test_partial_fit_in_pieces(model):
    order = np.lexsort((X[:, 1], y))
    pieces = clone(model)
    for rows in np.split(order, [1, 3, 120, 290]):
        pieces.partial_fit(X[rows], y[rows], classes=[2, 1, 0])
        assert_allclose(pieces.predict_proba(X).sum(axis=1), 1)
        assert set(pieces.predict(X)) <= set(y[order[: order.tolist().index(rows[-1]) + 1]])
    assert_allclose(pieces.predict_proba(X), probabilities(model, X), atol=1e-12)


@each([*COUNTING, GaussianNB()])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_no_copy_of_the_input(model, dtype):
    large, labels = np.tile(X.astype(dtype), (30, 20)), np.tile(y, 30)
    tracemalloc.start()
    probabilities(model, large, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 4


@MOSTLY_UNSEEN
@each(DISCRETE)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_alpha_zero_is_the_limit(model, store):
    if isinstance(model, CategoricalNB):
        store = np.asarray
    train = store(np.array([[2, 0, 0, 0], [3, 2, 0, 0], [0, 0, 4, 0], [0, 2, 2, 0], [0, 0, 0, 0]]))
    queries = store(np.indices((3, 3, 3, 3)).reshape(4, -1).T * 2)
    labels = [0, 0, 1, 1, 2]
    exact, near = (clone(model).set_params(alpha=a).fit(train, labels) for a in (0, 1e-13))
    found = exact.predict_proba(queries)
    assert_allclose(found, near.predict_proba(queries), atol=1e-9)
    assert_array_equal(exact.predict(queries), found.argmax(axis=1))
    assert not np.isnan(exact.predict_joint_log_proba(queries)).any()


def test_alpha_zero_with_rounded_weights_and_norm():
    weights = rng.random(300)
    always = BernoulliNB(alpha=0).fit(np.ones((300, 1)), y, weights)
    totals = np.bincount(y, weights)
    assert_allclose(always.predict_proba([[0], [1]]), [[1 / 3] * 3, totals / totals.sum()])
    normed = ComplementNB(alpha=0, norm=True).fit([[1, 0, 0], [0, 1, 1]], [0, 1])
    assert normed.feature_log_prob_.tolist() == [[1, 0, 0], [0, 0.5, 0.5]]


@pytest.mark.parametrize(
    "rename",
    [
        lambda X: (5 - X.astype(int)) * 7,
        lambda X: X.astype(np.int64) + 2**62,
        lambda X: X.astype(str),
        lambda X: pd.DataFrame(X.astype(int).astype("M8[D]").astype("M8[ns]")),
        lambda X: pd.DataFrame(X).astype(str),
        lambda X: pd.DataFrame(X).astype("category"),
        lambda X: pl.DataFrame(X.astype(str)).cast(pl.Categorical),
    ],
)
def test_names_of_categories_do_not_matter(rename):
    queries = X + (X > 5) * 50
    expected = probabilities(CategoricalNB(), X, queries=queries)
    model = CategoricalNB().fit(rename(X), y)
    for rows in (slice(None), slice(12)):
        assert_allclose(model.predict_proba(rename(queries[rows])), expected[rows], atol=1e-13)


@pytest.mark.parametrize("declared", [range(40), range(-3, 200), range(40, -1, -1), None])
@pytest.mark.parametrize("kind", [int, "{:03}".format])
def test_declared_categories_count_only_where_they_occur(declared, kind):
    plain = pd.DataFrame(X.astype(int)).map(kind).astype(object).mask(REAL % 1 > 0.9)
    frame = plain.astype(pd.CategoricalDtype(declared and [kind(value) for value in declared]))
    found, expected = (CategoricalNB().fit(data[:40], y[:40]) for data in (frame, plain))
    assert [c.tolist() for c in found.categories_] == [c.tolist() for c in expected.categories_]
    for rows in (slice(None), slice(12), slice(1)):
        assert_array_equal(found.predict_proba(frame[rows]), expected.predict_proba(plain[rows]))


@pytest.mark.parametrize("value", [99, -1, 0.5, np.nan])
def test_new_category_leaves_its_column_out(value):
    queries = np.c_[np.full(300, value), X[:, 1:]]
    with nullcontext() if np.isnan(value) else pytest.warns(UserWarning, match="most cells"):
        found = probabilities(CategoricalNB(), X, queries=queries)
    assert_allclose(found, probabilities(CategoricalNB(), X[:, 1:]), atol=1e-13)


@pytest.mark.parametrize("rare", [-40, 50, 0.5, 10**9])
def test_rare_category_is_counted(rare):
    column = np.ones((5000, 1))
    column[7] = rare
    model = CategoricalNB().fit(column, np.zeros(5000))
    assert dict(zip(model.categories_[0], model.category_count_[0][0], strict=True))[rare] == 1


@pytest.mark.parametrize("convert", [lambda f: f, pd.DataFrame.convert_dtypes, pl.from_pandas])
def test_mixed_kinds_and_missing_cells(convert):
    frame = pd.DataFrame(
        {
            "age": REAL[:, 1],
            "town": X[:, 2].astype(str),
            "owns": pd.array(X[:, 4] > 2, dtype="boolean"),
            "zip": X[:, 0].astype(int),
        }
    )
    model = MixedNB(kinds={"zip": "categorical"}).fit(convert(frame), y)
    assert model.kinds_.tolist() == ["gaussian", "categorical", "bernoulli", "categorical"]
    for name in ["age", "town", "owns"]:
        expected = probabilities(model, convert(frame.drop(columns=name)))
        gaps = convert(frame.assign(**{name: frame[name].where(y < 0)}))
        assert_allclose(model.predict_proba(gaps), expected, atol=1e-13)
        assert_allclose(model.predict_proba(gaps[:2]), expected[:2], atol=1e-13)


def test_one_row_of_a_frame_of_many_dtypes():
    whole = pd.Series(X[:, 2].astype(int))
    columns = [whole.astype(t) for t in ["category", "Int8", "str"]]
    columns = [column.mask(y == index) for index, column in enumerate(columns)]
    columns += [whole + 2**62, (whole / 10).astype("f4"), whole > 1, whole.astype("M8[s]")]
    frame = pd.concat([*columns, pd.cut(whole, 3)], axis=1, ignore_index=True)
    model = CategoricalNB().fit(frame, y)
    found = [model.predict_proba(frame[row : row + 1])[0] for row in range(30)]
    assert_allclose(found, model.predict_proba(frame[:30]), atol=1e-13)


def test_posterior():
    assert_allclose(
        posterior([1, 1, 2], [[1, 1, 1], [0, 2, 1]]), [[0.25, 0.25, 0.5], [0, 0.5, 0.5]]
    )
    assert_allclose(posterior([1e-200, 1e-200, 1], [3e-200, 1e-200, 0]), [0.75, 0.25, 0])
    assert posterior({"a": 1, "b": 1}, {"b": 3, "a": 1}) == {"a": 0.25, "b": 0.75}
    for prior, likelihood, message in [
        ([1, 0], [0, 1], "impossible under every hypothesis"),
        ([1, -1], [1, 1], "prior must be finite and non-negative"),
        ([1, 1], [1, np.nan], "likelihood must be finite"),
        ([1, 1], [1], "2 hypotheses, but likelihood has 1"),
        ({"a": 1}, {"b": 1}, "only one of"),
    ]:
        with pytest.raises(ValueError, match=message):
            posterior(prior, likelihood)


@each([*COUNTING, GaussianNB()])
@pytest.mark.parametrize("library", [pd, pl])
def test_long_frame_of_several_dtypes_is_read_in_place(model, library):
    tall, labels = np.tile(X, (200, 1)), np.tile(y, 200)
    dtypes = ["f8", "f4", "i2", "i8", "u1"]
    frame = library.DataFrame(
        {t: column.astype(t) for t, column in zip(dtypes, tall.T, strict=True)}
    )
    assert_array_equal(probabilities(model, frame, labels), probabilities(model, tall, labels))
    tracemalloc.start()
    fitted = clone(model).fit(frame, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < tall.nbytes / 4
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(frame[dtypes[::-1]])
