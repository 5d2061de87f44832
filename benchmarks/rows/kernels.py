"""Gram matrices of the string kernels."""

from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.row import OURS, Row


def sms(count=None):
    return list(datasets.frame("sms_spam")["text"][:count])


def ascii_sms(count):
    """strkernels compares bytes, which are characters only in ASCII."""
    return [text for text in sms() if text.isascii()][:count]


def splice(step=1):
    return list(datasets.frame("splice")["sequence"][::step])


def random_strings(count, alphabet, length):
    letters = np.random.default_rng(0).choice(list(alphabet), (count, length))
    return ["".join(row) for row in letters]


def ours_spectrum(length, X):
    from statrs_py.kernels import SpectrumKernel

    return lambda: SpectrumKernel(length)(X)


def sparse_product(length, X):
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.preprocessing import normalize

    # The analyser would fold runs of white space.
    X = [text.replace(" ", "\0") for text in X]

    def call():
        words = CountVectorizer(analyzer="char", ngram_range=(length, length), lowercase=False)
        counts = normalize(words.fit_transform(X))
        return (counts @ counts.T).toarray()

    return call


def ours_subsequence(length, X):
    from statrs_py.kernels import SubsequenceKernel

    return lambda: (length, SubsequenceKernel(length, decay=0.5, normalize=False)(X))


def strkernels(length, X):
    from strkernels import SubsequenceStringKernel

    kernel = SubsequenceStringKernel(normalizer=None, maxlen=length, ssk_lambda=0.5)
    return lambda: (None, kernel(X, X))


def summed_over_lengths(X, result):
    """A corner of the matrix. strkernels adds up all lengths, so add our shorter ones, untimed."""
    length, K = result
    shorter = [ours_subsequence(n, X[:20])()[1] for n in range(1, length or 0)]
    return K[:20, :20] + sum(shorter)


def spectrum_row(shape, length, data):
    return Row(
        "kernels/spectrum",
        f"{shape}, length {length}",
        data,
        {OURS: partial(ours_spectrum, length), "CountVectorizer": partial(sparse_product, length)},
        answer=lambda _, K: K.sum(axis=0)[:50],
        agrees=np.allclose,
        target=5,
    )


def subsequence_row(shape, length, data):
    return Row(
        "kernels/subsequence",
        f"{shape}, length {length}",
        data,
        {OURS: partial(ours_subsequence, length), "strkernels": partial(strkernels, length)},
        answer=summed_over_lengths,
        agrees=np.allclose,
        target=20,
    )


AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"

ROWS = [
    spectrum_row("sms_spam 5,574", 3, sms),
    spectrum_row("sms_spam 5,574", 5, sms),
    spectrum_row("splice 3,190", 3, splice),
    spectrum_row("splice 3,190", 5, splice),
    spectrum_row("splice 3,190", 8, splice),
    spectrum_row("protein 2,000 of 500", 3, partial(random_strings, 2000, AMINO_ACIDS, 500)),
    spectrum_row("DNA 500 of 1,000", 12, partial(random_strings, 500, "ACGT", 1000)),
    subsequence_row("sms_spam 200", 3, partial(ascii_sms, 200)),
    subsequence_row("sms_spam 200", 6, partial(ascii_sms, 200)),
    subsequence_row("splice 319", 4, partial(splice, 10)),
    subsequence_row("splice 160", 9, partial(splice, 20)),
]
