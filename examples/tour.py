"""A short tour on real data that needs no download. `make demo` runs it."""

import math
import re
import time
from pydoc_data.topics import topics

import numpy as np
from sklearn.datasets import load_digits

import statrs_py
from statrs_py.distributions import Binomial
from statrs_py.hmm import CategoricalHMM
from statrs_py.neighbors import KNeighborsClassifier
from statrs_py.svm import SVC


def classify_digits():
    X, y = load_digits(return_X_y=True)
    is_test = np.arange(len(X)) % 5 == 4
    print(f"\nHandwritten digits: {(~is_test).sum()} to learn from, {is_test.sum()} to test on")
    for model in (KNeighborsClassifier(3), SVC(C=10)):
        start = time.perf_counter()
        predicted = model.fit(X[~is_test], y[~is_test]).predict(X[is_test])
        milliseconds = 1000 * (time.perf_counter() - start)
        print(f"  {model!r:36} {np.mean(predicted == y[is_test]):.1%} right, {milliseconds:.0f} ms")


def discover_vowels():
    prose = " ".join(topics[name] for name in ("objects", "execmodel", "types", "compound"))
    text = re.sub("[^a-z]+", " ", prose.lower())
    alphabet, symbols = np.unique(list(text), return_inverse=True)
    model = CategoricalHMM(2, random_state=0).fit(symbols.reshape(-1, 1))
    print(f"\nA two-state HMM, knowing no English, reads {len(text):,} letters of Python's manual")
    for state, (own, other) in enumerate([model.emissionprob_, model.emissionprob_[::-1]]):
        print(f"  state {state} prefers:", *alphabet[(own > 3 * other) & (alphabet != " ")])


def draw_binomials():
    uniforms = np.random.default_rng(0).random(100_000)
    draws = Binomial(10, 0.5).ppf(uniforms)
    print(f"\nBinomial(10, 0.5) from {len(uniforms):,} uniforms\n   k   drawn   exact")
    for k in range(11):
        drawn, exact = np.mean(draws == k), math.comb(10, k) / 2**10
        print(f"  {k:2}  {drawn:.4f}  {exact:.4f}  {'#' * round(160 * drawn)}")


if __name__ == "__main__":
    statrs_py.show_config()
    classify_digits()
    discover_vowels()
    draw_binomials()
