import numpy as np

from statrs_py.kernels import SpectrumKernel, SubsequenceKernel


def strings(count, letters, length):
    codes = np.random.default_rng(0).integers(65, 65 + letters, (count, length), dtype=np.uint32)
    return [text[: length - i % 7] for i, text in enumerate(codes.view(f"U{length}").ravel())]


def grams(kernel, X):
    return lambda: [kernel(X), kernel(X[:9], X)]


def endless_recursion():
    X = strings(2, 20, 200_000)
    return lambda: SubsequenceKernel(9)(X)


REPEATABLE = {
    "spectrum": grams(SpectrumKernel(4), strings(400, 4, 40)),
    "subsequence features": grams(SubsequenceKernel(3), strings(150, 4, 40)),
    "subsequence recursion": grams(SubsequenceKernel(6), strings(24, 12, 40)),
}
ENDLESS = {"subsequence recursion": endless_recursion}
