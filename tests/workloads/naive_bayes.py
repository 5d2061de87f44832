import numpy as np
from scipy import sparse

from statrs_py import naive_bayes


def fitted(name, store=np.asarray, **options):
    def work():
        rng = np.random.default_rng(0)
        X = store(rng.integers(0, 4, (16_000, 11)).astype(float))
        y, weights = rng.integers(0, 3, 16_000), rng.random(16_000)
        model = getattr(naive_bayes, name)(**options).fit(X, y, weights)
        return [model.predict_proba(X), model.predict_log_proba(X[:99]), model.predict(X[:99])]

    return work


def many_classes():
    X = np.random.default_rng(0).random((20_000, 100), dtype=np.float32)
    model = naive_bayes.GaussianNB().fit(X, np.arange(20_000) // 2)
    queries = np.tile(X, (10, 1))
    return lambda: model.predict(queries)


REPEATABLE = {
    "gaussian": fitted("GaussianNB", np.asfortranarray),
    "multinomial": fitted("MultinomialNB"),
    "bernoulli": fitted("BernoulliNB", sparse.csr_array),
    "mixed": fitted("MixedNB", kinds=dict.fromkeys(range(5), "categorical")),
}
ENDLESS = {"predict": many_classes}
