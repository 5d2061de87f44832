"""LogisticRegression, LinearSVC and LinearSVR. An answer is the objective that the fit reached."""

import functools
import importlib

import numpy as np
from scipy import sparse

from benchmarks import datasets
from benchmarks.row import OURS, Row
from tests.reference.linear import objective
from tests.reference.svm import tube_objective


def noisy_labels(rng, X, n_classes):
    scores = X @ rng.standard_normal((X.shape[1], n_classes))
    scores -= scores.mean(axis=0)
    return (2.5 * scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(axis=1)


def dense(n_rows, n_cols, n_classes=2, *, correlated=False, unscaled=False, dtype=np.float64):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_cols))
    if correlated:
        X += rng.standard_normal((n_rows, 5)) @ rng.normal(0, 0.5, (5, n_cols))
    y = noisy_labels(rng, X, n_classes)
    if unscaled:
        X *= 10 ** rng.uniform(-1, 3, n_cols)
        X += 10 ** rng.uniform(0, 3, n_cols)
    return X.astype(dtype, copy=False), y


def embeddings(n_rows, n_cols):
    X, y = dense(n_rows, n_cols, correlated=True, dtype=np.float32)
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def documents(n_rows, n_cols, words, n_classes=2, *, counts=False):
    """Word counts or tf-idf, with the words' frequencies by Zipf's law."""
    from sklearn.feature_extraction.text import TfidfTransformer

    rng = np.random.default_rng(0)
    columns = (n_cols ** rng.random(n_rows * words)).astype(np.int32)
    offsets = np.arange(n_rows + 1, dtype=np.int32) * words
    X = sparse.csr_array((np.ones(len(columns)), columns, offsets), shape=(n_rows, n_cols))
    X.sum_duplicates()
    X = X if counts else TfidfTransformer().fit_transform(X)
    return X, noisy_labels(rng, X, n_classes)


def adult(storage):
    """Raw numbers, one-hot strings, and the labels as strings."""
    import pandas as pd

    table = datasets.frame("adult")
    y = table.pop("income")
    return storage(pd.get_dummies(table, dtype=float)), y


def sms_spam(*, tf_idf=False):
    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

    table = datasets.frame("sms_spam")
    vectoriser = TfidfVectorizer() if tf_idf else CountVectorizer(dtype=float)
    return vectoriser.fit_transform(table["text"]), table["label"]


def splice():
    from sklearn.preprocessing import OneHotEncoder

    table = datasets.frame("splice")
    return OneHotEncoder().fit_transform(list(map(list, table["sequence"]))), table["class"]


def fitting(module, name, **parameters):
    def prepare(data):
        estimator = getattr(importlib.import_module(module), name)
        return lambda: estimator(**parameters).fit(*data)

    return prepare


def glum(data):
    from glum import GeneralizedLinearRegressor

    X, y = data[0], np.unique(data[1], return_inverse=True)[1]
    model = GeneralizedLinearRegressor(family="binomial", alpha=1 / len(y), gradient_tol=1e-5)
    return lambda: model.fit(X, y)


def reached(loss, l1_ratio, C=1.0):
    def answer(data, model):
        X = data[0] if sparse.issparse(data[0]) else np.asarray(data[0])
        y = np.unique(data[1], return_inverse=True)[1]
        return objective(loss, X, y, np.atleast_2d(model.coef_), model.intercept_, C, l1_ratio)

    return answer


def logistic(work, shape, data, target, peers, tol=1e-4, l1_ratio=0.0):
    """``tol`` is for L-BFGS and Newton-CG, whose default stops well short on the harder rows."""
    name, settings = "LogisticRegression", {"l1_ratio": l1_ratio, "max_iter": 10_000}
    contenders = {OURS: fitting("statrs_py.linear_model", name, **settings)}
    for peer in peers.split():
        if peer == "glum":
            contenders[peer] = glum
        elif peer == "intelex":
            contenders[peer] = fitting("sklearnex.linear_model", name, tol=tol, **settings)
        else:
            own_tol = tol if peer in ("lbfgs", "newton-cg") else 1e-4
            contenders[f"scikit-learn {peer}"] = fitting(
                "sklearn.linear_model", name, solver=peer, tol=own_tol, **settings
            )
    answer = reached("logistic", l1_ratio)
    return Row(f"logistic/{work}", shape, data, contenders, answer, is_as_low(1e-6), target)


def svc(work, shape, data, target, loss="squared_hinge", penalty="l2", C=1.0):
    contenders = {
        name: fitting(module, "LinearSVC", loss=loss, penalty=penalty, C=C)
        for name, module in [(OURS, "statrs_py.svm"), ("scikit-learn", "sklearn.svm")]
    }
    answer = reached(loss, float(penalty == "l1"), C)
    agrees = is_as_low(1e-5 if loss == "hinge" else 1e-6)
    return Row(f"linear_svc/{work}", shape, data, contenders, answer, agrees, target)


def svr(shape, data, loss="epsilon_insensitive"):
    """The targets replace the labels of ``data``."""

    def with_targets():
        X, rng = data()[0], np.random.default_rng(0)
        scores = X @ rng.standard_normal(X.shape[1])
        return X, 2 * (scores - scores.mean()) / scores.std() + rng.standard_t(4, len(scores))

    def answer(data, model):
        return tube_objective(*data, model.coef_, model.intercept_, 1, 0, "squared" in loss)

    contenders = {
        name: fitting(module, "LinearSVR", loss=loss)
        for name, module in [(OURS, "statrs_py.svm"), ("scikit-learn", "sklearn.svm")]
    }
    return Row("linear_svr/fit", shape, with_targets, contenders, answer, is_as_low(1e-5), 6)


def is_as_low(margin):
    return lambda ours, theirs: ours <= theirs * (1 + margin)


def one_row(work, module, name):
    def predicting(package):
        def prepare(data):
            model = fitting(f"{package}.{module}", name)(data)()
            rows = [row[None] for row in data[0]]
            return lambda: [model.predict(row)[0] for row in rows]

        return prepare

    def agrees(ours, theirs):
        return np.mean(np.equal(ours, theirs)) > 0.99

    contenders = {OURS: predicting("statrs_py"), "scikit-learn": predicting("sklearn")}
    shape, data = "20 columns", of(dense, 1000, 20)
    job = f"{work}/predict one row"
    return Row(job, shape, data, contenders, lambda _, y: y, agrees, 20, units=len)


def probabilities(shape, data):
    def predicting(package):
        def prepare(data):
            X, y = data
            model = fitting(f"{package}.linear_model", "LogisticRegression")((X[:2000], y[:2000]))()
            return lambda: model.predict_proba(X)

        return prepare

    def agrees(ours, theirs):
        return np.allclose(ours, theirs, atol=0.02)

    contenders = {OURS: predicting("statrs_py"), "scikit-learn": predicting("sklearn")}
    return Row("logistic/predict_proba", shape, data, contenders, lambda _, p: p[:100], agrees)


def grid_search(shape, data):
    def searching(package):
        def prepare(data):
            from sklearn.model_selection import GridSearchCV

            model = importlib.import_module(f"{package}.linear_model").LogisticRegression()
            search = GridSearchCV(model, {"C": [0.01, 0.1, 1, 10]}, cv=3, n_jobs=2)
            search.fit(data[0][:300], data[1][:300])  # starts the workers
            return lambda: search.fit(*data)

        return prepare

    def agrees(ours, theirs):
        return ours >= theirs - 0.002

    contenders = {OURS: searching("statrs_py"), "scikit-learn": searching("sklearn")}
    return Row("logistic/GridSearchCV", shape, data, contenders, lambda _, s: s.best_score_, agrees)


def summary(shape, data):
    """An unpenalised fit and its standard errors."""

    def ours(data):
        from statrs_py.linear_model import LogisticRegression

        return lambda: LogisticRegression(C=np.inf).fit(*data).summary(*data)["stderr"]

    def statsmodels(data):
        from statsmodels.api import Logit, MNLogit, add_constant

        X, y = data
        model = Logit if y.max() == 1 else MNLogit
        return lambda: model(y, add_constant(X)).fit(disp=0).bse.T.ravel()

    contenders, agrees = {OURS: ours, "statsmodels": statsmodels}, of(np.allclose, rtol=1e-5)
    return Row("logistic/summary", shape, data, contenders, lambda _, errors: errors, agrees, 10)


of = functools.partial
EASY, HARD = "intelex lbfgs newton-cholesky", "newton-cholesky glum intelex"
WIDE = "newton-cg lbfgs"

ROWS = [
    summary("2,000 x 10", of(dense, 2000, 10)),
    summary("1e5 x 50 unscaled", of(dense, 100_000, 50, unscaled=True)),
    summary("2e4 x 20, 5 classes", of(dense, 20_000, 20, 5)),
    logistic("dense", "1e4 x 20", of(dense, 10_000, 20), 10, EASY),
    logistic("dense", "1e5 x 50", of(dense, 100_000, 50), 10, EASY),
    logistic("dense", "1e6 x 20", of(dense, 10**6, 20), 10, EASY),
    logistic("dense", "2e5 x 40 float32", of(dense, 200_000, 40, dtype=np.float32), 10, EASY),
    logistic(
        "dense", "5e4 x 200 correlated", of(dense, 50_000, 200, correlated=True), 10, EASY, 1e-5
    ),
    logistic("dense", "1e4 x 1,000", of(dense, 10_000, 1000), 10, "intelex lbfgs", 1e-5),
    logistic("dense", "2e5 x 30 unscaled", of(dense, 200_000, 30, unscaled=True), 10, HARD),
    logistic("dense", "1e5 x 50, 10 classes", of(dense, 100_000, 50, 10), 10, "intelex lbfgs"),
    logistic(
        "dense", "letter", lambda: datasets.letter()[::2], 10, "intelex newton-cg lbfgs", 1e-5
    ),
    logistic("dense", "magic unscaled", lambda: tuple(datasets.arrays("magic").values()), 10, HARD),
    logistic("dense", "adult frame, string labels", of(adult, lambda table: table), 10, HARD),
    logistic("sparse", "1e5 x 5e4 tf-idf", of(documents, 100_000, 50_000, 40), 5, WIDE, 1e-6),
    logistic(
        "sparse", "3e4 x 3e4 counts", of(documents, 30_000, 30_000, 30, counts=True), 5, WIDE, 1e-6
    ),
    logistic("sparse", "2e4 x 2e4, 8 classes", of(documents, 20_000, 20_000, 40, 8), 5, WIDE, 1e-6),
    logistic("sparse", "adult", of(adult, sparse.csr_array), 5, "newton-cholesky glum"),
    logistic("sparse", "sms_spam", sms_spam, 5, WIDE + " liblinear", 1e-6),
    logistic("other", "splice, one-hot", splice, 1, "lbfgs"),
    logistic("other", "150 x 4, 3 classes", of(dense, 150, 4, 3), 1, "lbfgs newton-cholesky"),
    logistic("other", "500 x 5,000", of(dense, 500, 5000), 1, "intelex lbfgs"),
    logistic("other", "300 x 3,000, 5 classes", of(dense, 300, 3000, 5), 1, "lbfgs"),
    logistic("other", "1,000 x 5,000 float32", of(dense, 1000, 5000, dtype=np.float32), 1, "lbfgs"),
    logistic("other", "2,000 x 2,000", of(dense, 2000, 2000), 1, "intelex lbfgs"),
    logistic("other", "L1 sms_spam", sms_spam, 1, "liblinear", l1_ratio=1.0),
    logistic("other", "L1 5e4 x 50", of(dense, 50_000, 50), 1, "liblinear saga", l1_ratio=1.0),
    logistic("other", "L1 500 x 5,000", of(dense, 500, 5000), 1, "liblinear", l1_ratio=1.0),
    logistic(
        "other",
        "L1 3e4 x 2e4 tf-idf",
        of(documents, 30_000, 20_000, 40),
        1,
        "liblinear",
        l1_ratio=1.0,
    ),
    probabilities("2e5 x 30, 5 classes", of(dense, 200_000, 30, 5)),
    grid_search("5e4 x 50", of(dense, 50_000, 50)),
    one_row("logistic", "linear_model", "LogisticRegression"),
    svc("dense", "1e5 x 50", of(dense, 100_000, 50), 15),
    svc("dense", "1e6 x 10", of(dense, 10**6, 10), 15),
    svc("dense", "1e5 x 50 correlated", of(dense, 100_000, 50, correlated=True), 15),
    svc("dense", "1e5 x 20, 5 classes", of(dense, 100_000, 20, 5), 15),
    svc("sparse", "1e5 x 2e4 tf-idf", of(documents, 100_000, 20_000, 30), 6),
    svc("sparse", "1e5 x 1e6 tf-idf", of(documents, 100_000, 10**6, 40), 6),
    svc("sparse", "1e5 x 2e5 tf-idf", of(documents, 100_000, 200_000, 40), 6),
    svc("other", "sms_spam", sms_spam, 1),
    svc("other", "500 x 5,000", of(dense, 500, 5000), 1),
    svc("other", "hinge 5e4 x 50", of(dense, 50_000, 50), 1, loss="hinge"),
    svc("other", "hinge 1e5 x 2e4 tf-idf", of(documents, 100_000, 20_000, 30), 1, loss="hinge"),
    svc("other", "hinge sms_spam tf-idf", of(sms_spam, tf_idf=True), 1, loss="hinge"),
    svc("other", "splice, one-hot", splice, 1),
    svc("other", "L1 2e4 x 2e4 tf-idf", of(documents, 20_000, 20_000, 30), 1, penalty="l1"),
    svc("other", "L1 100 x 2,000", of(dense, 100, 2000), 1, penalty="l1"),
    svc("other", "L1 sms_spam", sms_spam, 1, penalty="l1"),
    svc("other", "L1 sms_spam, C=100", sms_spam, 1, penalty="l1", C=100.0),
    one_row("linear_svc", "svm", "LinearSVC"),
    svr("3e4 x 50", of(dense, 30_000, 50)),
    svr("1e5 x 10", of(dense, 100_000, 10)),
    svr("5,000 x 500", of(dense, 5000, 500)),
    svr("5,000 x 384 unit rows", of(embeddings, 5000, 384)),
    svr("5e4 x 2e4 tf-idf", of(documents, 50_000, 20_000, 30)),
    svr("sms_spam tf-idf", of(sms_spam, tf_idf=True)),
    svr("squared 3e4 x 50", of(dense, 30_000, 50), "squared_epsilon_insensitive"),
]
