"""Naive Bayes: ``fit`` and then ``predict_proba`` on the same rows, and ``predict`` on one row."""

import importlib
from functools import partial
from itertools import cycle

import numpy as np

from benchmarks import datasets
from benchmarks.row import OURS, Row

ONE_ROW_CALLS = 200


def numbers(n_rows, n_cols, n_classes, dtype=np.float64):
    rng = np.random.default_rng(0)
    y = rng.integers(0, n_classes, n_rows)
    X = rng.standard_normal((n_rows, n_cols), dtype=dtype)
    X[:, 0] += y
    return X, y


def counts(n_rows, n_cols, n_classes, dtype=np.int64):
    rng = np.random.default_rng(0)
    y = rng.integers(0, n_classes, n_rows)
    X = rng.integers(0, 5, (n_rows, n_cols), dtype=np.int8).astype(dtype)
    X[:, 0] += y
    return X, y


def documents(n_rows, n_words, n_classes, length=30):
    """Word counts whose frequencies fall off as in real text."""
    from scipy import sparse

    rng = np.random.default_rng(0)
    y = rng.integers(0, n_classes, n_rows)
    offsets = np.r_[0, rng.poisson(length, n_rows).cumsum()].astype(np.int32)
    ranks = (n_words ** rng.random(offsets[-1])).astype(np.int32)
    words = rng.permutation(n_words).astype(np.int32)[ranks]
    X = sparse.csr_array((np.ones(len(words)), words, offsets), shape=(n_rows, n_words))
    X.sum_duplicates()
    return X, y


def letter(dtype):
    """Ten times over, to reach the size at which speed matters."""
    X, y = (datasets.arrays("letter")[key] for key in "Xy")
    return np.tile(X, (10, 1)).astype(dtype), np.tile(y, 10)


def sms_spam():
    """Forty times over, as ``CountVectorizer`` and ``read_csv`` leave it."""
    from sklearn.feature_extraction.text import CountVectorizer

    messages = datasets.frame("sms_spam")
    rows = np.tile(np.arange(len(messages)), 40)
    return CountVectorizer().fit_transform(messages["text"])[rows], messages["label"].iloc[rows]


def frame_with_string_labels(n_rows, n_cols, n_classes):
    import pandas as pd

    X, y = numbers(n_rows, n_cols, n_classes)
    labels = np.array([f"class {index}" for index in range(n_classes)], dtype=object)
    return pd.DataFrame(X).add_prefix("x"), pd.Series(labels[y])


def as_frame(load, *dtypes):
    """The columns take the dtypes in turn."""
    import pandas as pd

    X, y = load()
    X = pd.DataFrame(X).add_prefix("x")
    return X.astype(dict(zip(X, cycle(dtypes)))), y


def as_csc(load):
    X, y = load()
    return X.tocsc(), y


def adult():
    """Three times over, without the rows that have empty cells, which scikit-learn refuses."""
    import pandas as pd

    X = pd.concat([datasets.frame("adult").dropna()] * 3, ignore_index=True)
    return X, X.pop("income")


class EncodedMixture:
    """What a user of scikit-learn writes in place of ``MixedNB``."""

    def fit(self, X, y):
        from sklearn.naive_bayes import CategoricalNB, GaussianNB
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OrdinalEncoder

        self.numeric = X.select_dtypes("number").columns
        self.gaussian = GaussianNB(var_smoothing=0).fit(X[self.numeric], y)
        self.categorical = make_pipeline(OrdinalEncoder(), CategoricalNB())
        self.categorical.fit(X.drop(columns=self.numeric), y)
        return self

    def predict_proba(self, X):
        from scipy.special import softmax

        scores = self.gaussian.predict_log_proba(X[self.numeric])
        scores += self.categorical.predict_log_proba(X.drop(columns=self.numeric))
        return softmax(scores - np.log(self.gaussian.class_prior_), axis=1)


def new_model(package, name):
    if (package, name) == ("sklearn", "MixedNB"):
        return EncodedMixture()
    return getattr(importlib.import_module(f"{package}.naive_bayes"), name)()


def fit_and_predict(package, name, data):
    X, y = data
    model = new_model(package, name)
    return lambda: model.fit(X, y).predict_proba(X)


def predict_one_row(package, name, data):
    X, y = data
    model, first = new_model(package, name).fit(X, y), X[:1]
    return lambda: [model.predict(first) for _ in range(ONE_ROW_CALLS)]


def add_piece(package, name, data):
    X, y = data
    model = new_model(package, name).partial_fit(X, y, classes=np.unique(y))
    return lambda: model.partial_fit(X, y)


def search_grid(package, name, data):
    from sklearn.model_selection import GridSearchCV

    X, y = data
    search = GridSearchCV(new_model(package, name), {"alpha": [0.1, 0.3, 1, 3]}, n_jobs=2)
    # Starts the workers.
    search.fit(X[:500], y[:500])
    return lambda: search.fit(X, y).predict_proba(X)


def some_rows(_, probabilities):
    return probabilities[:: len(probabilities) // 50].copy()


def counts_per_piece(data, model):
    """The contenders make unequal numbers of calls."""
    tables = getattr(model, "category_count_", None) or [model.feature_count_]
    return np.hstack(tables)[:, :100] * len(data[1]) / model.class_count_.sum()


def row(work, target, name, shape, data, job=fit_and_predict, answer=some_rows):
    is_one_row = job is predict_one_row
    return Row(
        work=f"naive_bayes/{work}",
        shape=f"{name}, {shape}",
        data=data,
        contenders={OURS: partial(job, OURS, name), "scikit-learn": partial(job, "sklearn", name)},
        answer=answer,
        # scikit-learn computes in float32 on float32 data.
        agrees=np.array_equal if is_one_row else partial(np.allclose, atol=1e-3),
        target=target,
        units=(lambda _: ONE_ROW_CALLS) if is_one_row else None,
    )


dense = partial(row, "dense", 40)
sparse = partial(row, "sparse", 6)
small = partial(row, "small", 1)
one_row = partial(row, "one-row", 20, job=predict_one_row, answer=lambda _, labels: labels[0][0])
piece = partial(row, "partial_fit", 1, job=add_piece, answer=counts_per_piece)
grid = partial(row, "GridSearchCV", 1, job=search_grid)

few_counts = partial(counts, 200, 20, 3)

ROWS = [
    dense("GaussianNB", "1e6 x 20, 2 classes", partial(numbers, 10**6, 20, 2)),
    dense("GaussianNB", "1e5 x 100, 10 classes", partial(numbers, 10**5, 100, 10)),
    dense("GaussianNB", "3e5 x 30 float32, 5 classes", partial(numbers, 300_000, 30, 5, "f4")),
    dense("GaussianNB", "3e5 x 30 whole numbers, 3 classes", partial(counts, 300_000, 30, 3)),
    dense("GaussianNB", "letter x 10", partial(letter, np.float64)),
    dense(
        "GaussianNB", "2e5 x 20 frame, strings", partial(frame_with_string_labels, 200_000, 20, 3)
    ),
    dense("MultinomialNB", "1e6 x 20, 2 classes", partial(counts, 10**6, 20, 2, np.float64)),
    dense("MultinomialNB", "1e5 x 200 int64, 10 classes", partial(counts, 10**5, 200, 10)),
    dense("ComplementNB", "2e5 x 50, 5 classes", partial(counts, 200_000, 50, 5, np.float64)),
    dense("BernoulliNB", "2e5 x 100, 3 classes", partial(counts, 200_000, 100, 3, np.float64)),
    dense("CategoricalNB", "1e6 x 10, 2 classes", partial(counts, 10**6, 10, 2)),
    dense("CategoricalNB", "letter x 10", partial(letter, np.int64)),
    dense("MixedNB", "adult x 3", adult),
    dense("MultinomialNB", "2e5 x 32 float32, 4 classes", partial(counts, 200_000, 32, 4, "f4")),
    dense(
        "MultinomialNB",
        "2e5 x 16 frame, int16 and float64",
        partial(as_frame, partial(counts, 200_000, 16, 4), "i2", "f8"),
    ),
    dense(
        "CategoricalNB",
        "2e5 x 16 frame, categories",
        partial(as_frame, partial(counts, 200_000, 16, 3), "category"),
    ),
    sparse("MultinomialNB", "sms_spam x 40", sms_spam),
    sparse("MultinomialNB", "1e6 x 5e4, 2 classes", partial(documents, 10**6, 50_000, 2, 15)),
    sparse("MultinomialNB", "1e5 x 1e5, 20 classes", partial(documents, 10**5, 10**5, 20, 100)),
    sparse("ComplementNB", "2e5 x 3e4, 5 classes", partial(documents, 200_000, 30_000, 5)),
    sparse("BernoulliNB", "2e5 x 5e4, 10 classes", partial(documents, 200_000, 50_000, 10)),
    sparse("BernoulliNB", "1e5 x 2**20, 5 classes", partial(documents, 10**5, 2**20, 5)),
    sparse("MultinomialNB", "1e5 x 2e4 CSC", partial(as_csc, partial(documents, 10**5, 20_000, 5))),
    small("GaussianNB", "150 x 4", partial(numbers, 150, 4, 3)),
    small("GaussianNB", "60 x 20,000", partial(numbers, 60, 20_000, 2)),
    small("ComplementNB", "200 x 5,000", partial(counts, 200, 5000, 4)),
    small("CategoricalNB", "200 x 20 frame, categories", partial(as_frame, few_counts, "category")),
    piece("CategoricalNB", "200 x 20 frame, categories", partial(as_frame, few_counts, "category")),
    piece("MultinomialNB", "200 x 20", few_counts),
    piece("BernoulliNB", "1,000 x 2**18 sparse", partial(documents, 1000, 2**18, 4)),
    grid("MultinomialNB", "5e4 x 2e4 sparse", partial(documents, 50_000, 20_000, 4)),
    one_row("GaussianNB", "784 columns", partial(numbers, 1000, 784, 10)),
    one_row("GaussianNB", "20 columns", partial(numbers, 1000, 20, 3)),
    one_row("GaussianNB", "frame", partial(frame_with_string_labels, 1000, 20, 3)),
    one_row("MultinomialNB", "20 columns", partial(counts, 1000, 20, 3)),
    one_row("MultinomialNB", "sparse", partial(documents, 1000, 20_000, 2)),
    one_row("ComplementNB", "200 columns", partial(counts, 1000, 200, 10)),
    one_row("BernoulliNB", "20 columns", partial(counts, 1000, 20, 3)),
    one_row("CategoricalNB", "frame, categories", partial(as_frame, few_counts, "category")),
    one_row("CategoricalNB", "20 columns", partial(counts, 1000, 20, 3)),
]
