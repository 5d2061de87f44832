"""The string kernels by their definitions."""

from collections import Counter
from itertools import combinations

import numpy as np


def spectrum_product(s, t, length):
    a, b = (Counter(x[i : i + length] for i in range(len(x) - length + 1)) for x in (s, t))
    return sum(count * b[word] for word, count in a.items())


def subsequence_product_by_enumeration(s, t, length, decay):
    """Visits every occurrence of every subsequence, so only for short strings."""

    def features(x):
        weights = Counter()
        for places in combinations(range(len(x)), length):
            weights["".join(x[i] for i in places)] += decay ** (places[-1] - places[0] + 1)
        return weights

    a, b = features(s), features(t)
    return sum(weight * b[word] for word, weight in a.items())


def subsequence_product(s, t, length, decay):
    """``ending[i, j]`` weighs the common subsequences whose last letters are s[i] and t[j]."""

    def steps(n):
        distance = np.subtract.outer(np.arange(n), np.arange(n))
        return np.tril(decay ** np.abs(distance), -1)

    matches = np.equal.outer([*map(ord, s)], [*map(ord, t)])
    ending = decay**2 * matches
    for _ in range(length - 1):
        ending = matches * (steps(len(s)) @ ending @ steps(len(t)).T)
    return ending.sum()


def gram(product, X, Y, *parameters, normalize):
    K = np.array([[product(s, t, *parameters) for t in Y] for s in X], dtype=float)
    K = K.reshape(len(X), len(Y))
    if not normalize:
        return K
    norms = np.outer(*(np.sqrt([float(product(s, s, *parameters)) for s in Z]) for Z in (X, Y)))
    return np.divide(K, norms, out=np.zeros_like(K), where=norms > 0)
