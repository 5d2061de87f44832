"""Published results, and default fits on real data."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from statrs_py import hmm
from tests.hmm.models import box_and_ball, build


def test_box_and_ball():
    model, balls = box_and_ball(), [[0], [1], [0]]
    assert np.exp(model.score(balls)) == pytest.approx(0.130218, abs=1e-12)
    log_probability, path = model.decode(balls)
    assert_array_equal(path, [2, 2, 2])
    assert np.exp(log_probability) == pytest.approx(0.0147)


def test_lambda_phage(real_data):
    bases = real_data.arrays("lambda_phage")["bases"][:, None]
    model = build(
        hmm.CategoricalHMM,
        {"tol": 1e-6, "n_iter": 500},
        startprob_=[0.5, 0.5],
        transmat_=[[0.999, 0.001], [0.001, 0.999]],
        emissionprob_=[[0.3, 0.2, 0.2, 0.3], [0.2, 0.3, 0.3, 0.2]],
    )
    assert model.score(bases) == pytest.approx(-66925.2776, abs=1e-4)
    assert model.fit(bases).score(bases) == pytest.approx(-66678.0713, abs=1e-4)


@pytest.mark.parametrize("n", [2, 3])
def test_earthquakes_from_the_textbook_start(real_data, n):
    example = real_data.document("textbook")[f"zucchini_macdonald_poisson_hmm_{n}_states"]
    given, expected = example["inputs"], example["expected"]
    chain = {"startprob_": given["start_initial"], "transmat_": given["start_transition"]}
    model = build(hmm.PoissonHMM, {"tol": 1e-12}, **chain, lambdas_=np.c_[given["start_rates"]])
    assert model.score(given["counts"]) == pytest.approx(expected["log_likelihood_at_start"])
    model.fit(given["counts"])
    assert_allclose(model.lambdas_.ravel(), expected["rates"], atol=1e-4)
    assert_allclose(model.transmat_, expected["transition"], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "column", "estimator", "n", "best"),
    [
        ("earthquakes", "counts", hmm.PoissonHMM, 2, -341.8787),
        ("earthquakes", "counts", hmm.PoissonHMM, 3, -328.5275),
        ("geyser", "waiting", hmm.GaussianHMM, 2, -1092.3995),
        ("sp500_returns", "returns", hmm.GaussianHMM, 2, -3492.9875),
    ],
)
def test_default_fits_reach_the_best_known(real_data, name, column, estimator, n, best):
    X = real_data.arrays(name)[column]
    scores = [estimator(n, random_state=seed).fit(X).score(X) for seed in range(8)]
    assert_allclose(scores, best, rtol=0, atol=1e-3)


def test_two_states_find_vowels_and_consonants(real_data):
    words = np.concatenate(real_data.tagged_sentences("test")[0][:100])
    text = " ".join(word.lower() for word in words if word.isascii() and word.isalpha())[:5000]
    model = hmm.CategoricalHMM(2, random_state=0).fit(text)
    side = dict(zip(model.symbols_, model.emissionprob_.argmax(axis=0), strict=True))
    assert {side[letter] for letter in "aeio"} == {side["a"]}
    assert {side[letter] for letter in "bcdflmnrstvw"} == {1 - side["a"]}


def test_tagger(real_data):
    (words, tags), (test_words, test_tags) = map(real_data.tagged_sentences, ["train", "test"])
    counts = Counter(word for sentence in words for word in sentence)
    names, states = np.unique(np.concatenate(tags), return_inverse=True)

    def merge_rare(sentences):
        return [[word if counts[word] > 1 else "<rare>" for word in s] for s in sentences]

    tagger = hmm.CategoricalHMM(17, 1.1, 1.1, emissionprob_prior=1.1)
    tagger.fit(merge_rare(words), states=states)
    assert tagger.n_features == 9840
    predicted = names[tagger.predict(merge_rare(test_words))]
    assert np.sum(predicted == np.concatenate(test_tags)) == 22454
