import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics.pairwise import cosine_similarity

from statrs_py.kernels import SpectrumKernel, SubsequenceKernel
from statrs_py.linear_model import KernelPerceptron
from tests.reference import kernels as reference

each_kernel = pytest.mark.parametrize("kernel", [SpectrumKernel(2), SubsequenceKernel(2)], ids=repr)

LETTERS = st.sampled_from("aaabbc\0é𝄞\ud800")
short_strings = st.lists(st.lists(LETTERS, max_size=11).map("".join), max_size=6)


def random_strings(count, alphabet, longest, seed=0):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(longest + 1, size=count)
    return ["".join(rng.choice(list(alphabet), size=length)) for length in lengths]


@given(short_strings, short_strings, st.integers(1, 5), st.booleans())
def test_spectrum_matches_its_definition(X, Y, length, normalize):
    kernel = SpectrumKernel(length, normalize=normalize)
    for other in (Y, X):
        expected = reference.gram(reference.spectrum_product, X, other, length, normalize=normalize)
        assert_allclose(kernel(X, other), expected, rtol=1e-14)


@given(short_strings, short_strings, st.integers(1, 7), st.floats(0.01, 1), st.booleans())
def test_subsequence_matches_its_definition(X, Y, length, decay, normalize):
    kernel = SubsequenceKernel(length, decay=decay, normalize=normalize)
    product = reference.subsequence_product_by_enumeration
    for other in (Y, X):
        expected = reference.gram(product, X, other, length, decay, normalize=normalize)
        assert_allclose(kernel(X, other), expected, rtol=1e-12)


@pytest.mark.parametrize("length", [1, 2, 3, 5, 8, 30])
@pytest.mark.parametrize("alphabet", ["AAAAAAAB", "ACGT", "eeeettaao insrhld"])
def test_spectrum_with_common_and_rare_words(alphabet, length):
    X, Y = random_strings(203, alphabet, 300), random_strings(45, alphabet + "?", 90, seed=1)
    words = CountVectorizer(analyzer=lambda s: [s[i:][:length] for i in range(len(s) - length + 1)])
    counts = words.fit_transform(X + Y)
    products, kernel = (counts @ counts.T).toarray(), SpectrumKernel(length, normalize=False)
    assert_array_equal(kernel(X), products[:203, :203])
    assert_array_equal(kernel(Y, X), products[203:, :203])
    assert_allclose(SpectrumKernel(length)(X, Y), cosine_similarity(counts)[:203, 203:], rtol=1e-12)


@pytest.mark.parametrize("length", [1, 2, 3, 4, 5, 6, 10])
@pytest.mark.parametrize("alphabet", ["01", "ACGT" * 50 + "N", "eeeettaao insrhld"])
def test_subsequence_by_features_and_by_recursion(alphabet, length):
    X = random_strings(40, alphabet, 40)
    kernel = SubsequenceKernel(length, decay=0.7)
    K = kernel(X)
    assert_array_equal(K, K.T)
    assert_array_equal(K.diagonal(), [len(s) >= length for s in X])
    # Queries with a new letter, and with too many letters to expand.
    for Y in (X[:3], [s + "?" + s for s in X[:3]], [X[0] + "".join(map(chr, range(48, 120)))]):
        expected = reference.gram(reference.subsequence_product, Y, X, length, 0.7, normalize=True)
        assert_allclose(kernel(Y, X), expected, rtol=1e-12)
        assert_allclose(kernel(X, Y), expected.T, rtol=1e-12)
    assert_allclose(K[:3], kernel(X[:3], X), rtol=1e-12)


@pytest.mark.parametrize("decay", [0.1, 0.5, 0.9, 1])
def test_cat_and_car(decay):
    same, different = 2 * decay**4 + decay**6, decay**4
    K = SubsequenceKernel(2, decay=decay, normalize=False)(["cat", "car"])
    assert_allclose(K, [[same, different], [different, same]])
    assert_allclose(SubsequenceKernel(2, decay=decay)(["cat"], ["car"]), 1 / (2 + decay**2))


def test_a_tiny_decay_gives_the_spectrum_kernel_instead_of_underflow():
    X = random_strings(20, "ab", 50)
    assert_allclose(SubsequenceKernel(6, decay=1e-200)(X), SpectrumKernel(6)(X), atol=1e-15)


def test_overflow_is_an_error():
    with pytest.raises(ValueError, match="overflows"):
        SubsequenceKernel(300, decay=1)(["a" * 700])


def test_words_of_equal_hash_stay_apart():
    # The Thue-Morse word and its complement collide in every polynomial hash modulo 2**64.
    word, complement = ("".join(ab[i.bit_count() % 2] for i in range(2048)) for ab in ("ab", "ba"))
    assert_array_equal(SpectrumKernel(2048)([word, complement]), np.eye(2))


@each_kernel
def test_short_strings_and_empty_lists(kernel):
    assert_array_equal(kernel(["", "a", "ab"]), np.diag([0, 0, 1]))
    assert kernel([], ["ab"]).shape == (0, 1)
    assert kernel(["ab"], []).shape == (1, 0)
    assert not clone(kernel).set_params(length=2**31 - 1)(["aaaa", "aa"]).any()


@each_kernel
@pytest.mark.parametrize(
    "container",
    [
        tuple,
        np.array,
        lambda X: np.array(X, dtype=">U9")[:, None],
        lambda X: np.array(X, dtype=np.dtypes.StringDType()),
        lambda X: pd.Series(X, index=[5, 3, 1]),
        lambda X: pd.Series(X, dtype="category"),
        lambda X: pd.DataFrame({"text": X}),
        pl.Series,
        lambda X: pl.DataFrame({"text": X}),
    ],
)
def test_the_container_does_not_matter(kernel, container):
    X = ["naïve", "native", "日本語"]
    assert_array_equal(kernel(container(X)), kernel(X))


@each_kernel
@pytest.mark.parametrize(
    ("Y", "error", "message"),
    [
        ("abc", TypeError, "Y must be a list of strings"),
        (["a", None], TypeError, "Y must hold only strings, but row 1 is None"),
        (pd.Series(["a", np.nan]), TypeError, "row 1 is nan"),
        ([b"abc"], TypeError, "row 0 is b'abc'"),
        ([["a", "b"]], ValueError, r"one column of strings, got shape \(1, 2\)"),
        (np.ma.array(["a", "b"], mask=[0, 1]), ValueError, "masked"),
    ],
)
def test_bad_strings(kernel, Y, error, message):
    with pytest.raises(error, match=message):
        kernel(["abc"], Y)


@pytest.mark.parametrize(
    ("name", "value"),
    [("length", 0), ("length", 2.5), ("decay", 0), ("decay", 1.5), ("normalize", "no")],
)
def test_bad_parameters(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        SubsequenceKernel(**{name: value})(["abc"])


def test_parameters_survive_cloning_and_pickling():
    kernel = pickle.loads(pickle.dumps(clone(SubsequenceKernel(4, decay=0.3, normalize=False))))
    assert kernel.get_params() == {"length": 4, "decay": 0.3, "normalize": False}
    assert_allclose(kernel.set_params(length=1)(["a"]), 0.09)


@pytest.mark.parametrize(("name", "column"), [("sms_spam", "text"), ("splice", "sequence")])
def test_real_strings(real_data, name, column):
    X = list(real_data.frame(name)[column][::40])
    for kernel, product, parameters in [
        (SpectrumKernel(5), reference.spectrum_product, [5]),
        (SubsequenceKernel(4), reference.subsequence_product, [4, 0.5]),
    ]:
        expected = reference.gram(product, X[:2], X, *parameters, normalize=True)
        assert_allclose(kernel(X)[:2], expected, rtol=1e-12)


@pytest.mark.parametrize("kernel", [SpectrumKernel(4), SubsequenceKernel(3)], ids=repr)
def test_blocks_of_the_matrix_agree_with_the_whole(kernel):
    X = random_strings(1300, "ACGT" * 30 + "NRS", 30)
    y = np.random.default_rng(0).integers(2, size=len(X))
    model = KernelPerceptron(kernel, max_iter=2)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)
    expected = kernel(X)[:, model.support_] @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.decision_function(X), expected, atol=1e-10)
