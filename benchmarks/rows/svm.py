"""Kernel machines. Every contender gets the same numeric ``gamma`` and the same ``tol``."""

import importlib
from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.row import OURS, Row

MODULES = {OURS: "statrs_py.svm", "intelex": "sklearnex.svm", "scikit-learn": "sklearn.svm"}
ONE_ROW_CALLS = 200


def synthetic(n_rows, n_cols, n_classes=2):
    from sklearn.datasets import make_classification

    total, informative = n_rows + 3000, min(n_cols // 2, 20)
    X, y = make_classification(
        total, n_cols, n_informative=informative, n_classes=n_classes, random_state=1
    )
    return X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:]


def small_classes(n_classes, per_class):
    rng, y = np.random.default_rng(0), np.arange(n_classes * per_class) % n_classes
    X, X_test = rng.normal(size=(2, len(y), 10)) + rng.normal(size=(n_classes, 10))[y]
    return X, X_test, y, y


def magic(n_rows):
    X, X_test, y, y_test = datasets.magic()
    rows = np.random.default_rng(0).permutation(len(y))[:n_rows]
    return X[rows], X_test, y[rows], y_test


def digits():
    from sklearn.datasets import load_digits

    return datasets.fifth_split(*load_digits(return_X_y=True))


def spam():
    from sklearn.feature_extraction.text import TfidfVectorizer

    table = datasets.frame("sms_spam")
    texts, test_texts, y, y_test = datasets.fifth_split(table["text"], table["label"] == "spam")
    words = TfidfVectorizer().fit(texts)
    X, X_test = words.transform(texts), words.transform(test_texts)
    return X.sorted_indices(), X_test.sorted_indices(), y.to_numpy(), y_test.to_numpy()


def single(data):
    X, X_test, y, y_test = data()
    return X.astype(np.float32), X_test.astype(np.float32), y, y_test


def adult(n_rows):
    """Frames of standardised numbers and one-hot categories, with string labels."""
    import pandas as pd

    table = datasets.frame("adult").fillna("")
    y, numbers = table.pop("income"), table.select_dtypes("number")
    table[numbers.columns] = (numbers - numbers.mean()) / numbers.std()
    X = pd.get_dummies(table, dtype=float)
    return X[:n_rows], X[-3000:], y[:n_rows], y[-3000:]


def splice():
    table = datasets.frame("splice")
    bases = np.array([list(sequence) for sequence in table["sequence"]])
    X = (bases[:, :, None] == np.array(list("ACGT"))).reshape(len(table), -1).astype(float)
    return datasets.fifth_split(X, np.unique(table["class"], return_inverse=True)[1])


def iris():
    from sklearn.datasets import load_iris

    return datasets.fifth_split(*load_iris(return_X_y=True))


def friedman(n_rows):
    from sklearn.datasets import make_friedman1

    return datasets.fifth_split(*make_friedman1(n_rows * 5 // 4, noise=1, random_state=0))


def magic_length(n_rows):
    """The first column, from the others."""
    X, X_test, _, _ = magic(n_rows)
    return X[:, 1:].copy(), X_test[:, 1:].copy(), X[:, 0].copy(), X_test[:, 0].copy()


def new_model(module, name, options, X):
    variance = 1.0 if hasattr(X, "tocsr") else float(X.var(axis=0).sum())
    return getattr(importlib.import_module(module), name)(**{"gamma": 1 / variance} | options)


def fitting(module, name, options, data):
    model = new_model(module, name, options, data[0])
    return lambda: model.fit(data[0], data[2])


def predicting(module, name, options, data):
    model = fitting(module, name, options, data)()
    return lambda: model.predict(data[1])


def deciding(module, name, options, data):
    model = fitting(module, name, options, data)()
    return lambda: (model.decision_function(data[1]) > 0).astype(int)


def searching(module, name, options, data):
    from sklearn.model_selection import GridSearchCV

    grid = {"C": [0.1, 1, 10], "gamma": [0.01, 0.1, 1]}
    search = GridSearchCV(new_model(module, name, options, data[0]), grid, cv=3, n_jobs=2)
    search.fit(data[0][:100], data[2][:100])  # Starts the workers.
    return lambda: search.fit(data[0], data[2])


def predicting_singly(module, name, options, data):
    model = fitting(module, name, options, data)()
    rows = [data[1][i : i + 1] for i in range(ONE_ROW_CALLS)]
    return lambda: np.concatenate([model.predict(row) for row in rows])


def quality(data, result):
    """Accuracy, R², share of inliers or minus the log loss, on at most 1,000 test rows."""
    if isinstance(result, np.ndarray):
        return np.mean(result == data[3][: len(result)])
    step = -(-len(data[3]) // 1000)
    X, y = data[1][::step], data[3][::step]
    if hasattr(result, "predict_proba"):
        return np.log(result.predict_proba(X)[np.arange(len(y)), y]).mean()
    return result.score(X, y) if hasattr(result, "score") else np.mean(result.predict(X) > 0)


def row(work, shape, data, *, name="SVC", first="intelex", call=fitting, **options):
    """``first`` is the peer that is likely to be faster."""
    call, target = {
        "svc/predict": (predicting, 20),
        "svc/predict-one": (predicting_singly, 20),
        "svc/other": (call, 1),
    }.get(work, (fitting, 10))
    peers = sorted(MODULES, key=lambda contender: contender != first)
    if name == "OneClassSVM":
        peers.remove("intelex")
    return Row(
        work=work,
        shape=shape,
        data=data,
        contenders={peer: partial(call, MODULES[peer], name, options) for peer in peers},
        answer=quality,
        agrees=lambda ours, theirs: ours >= theirs - 0.006,
        target=target,
        units=(lambda _: ONE_ROW_CALLS) if call is predicting_singly else None,
    )


LETTER = {"C": 10, "gamma": 1 / 16}

ROWS = [
    row("svc/fit", "magic 1000x10", partial(magic, 1000)),
    row("svc/fit", "magic 15216x10", datasets.magic),
    row("svc/fit", "letter 16000x16, 26 classes", datasets.letter, first="scikit-learn", **LETTER),
    row("svc/fit", "digits 1438x64, 10 classes", digits, first="scikit-learn"),
    row("svc/fit", "50000x20", partial(synthetic, 50_000, 20)),
    row("svc/fit", "6000x100, 5 classes", partial(synthetic, 6000, 100, 5)),
    row("svc/fit", "4000x800", partial(synthetic, 4000, 800)),
    row("svc/fit", "magic 6000x10, C=100", partial(magic, 6000), C=100),
    row("svc/fit", "4000x20, linear", partial(synthetic, 4000, 20), kernel="linear"),
    row("svc/fit", "sms_spam 4460 rows, sparse", spam),
    row("svc/fit", "adult 5000x108, frame", partial(adult, 5000)),
    row("svc/fit", "splice 2552x240, 3 classes", splice),
    row("svc/fit", "3000x800, float32", partial(single, partial(synthetic, 3000, 800))),
    row("svc/probability", "magic 4000x10", partial(magic, 4000), probability=True, random_state=0),
    row("svr/fit", "8000x10", partial(friedman, 8000), name="SVR"),
    row("nusvc/fit", "magic 4000x10", partial(magic, 4000), name="NuSVC"),
    row("nusvc/fit", "digits 1438x64, 10 classes", digits, name="NuSVC", first="scikit-learn"),
    row("nusvc/fit", "8000x20", partial(synthetic, 8000, 20), name="NuSVC", nu=0.3),
    row("nusvc/fit", "sms_spam 4460 rows, sparse", spam, name="NuSVC", nu=0.1),
    row("nusvr/fit", "5000x10", partial(friedman, 5000), name="NuSVR"),
    row("nusvr/fit", "2000x10, C=100", partial(friedman, 2000), name="NuSVR", C=100),
    row("nusvr/fit", "magic 4000x9", partial(magic_length, 4000), name="NuSVR"),
    row("oneclass/fit", "magic 6000x10", partial(magic, 6000), name="OneClassSVM", nu=0.2),
    row("svc/predict", "magic 6000x10", partial(magic, 6000)),
    row("svc/predict", "letter, 26 classes", datasets.letter, **LETTER),
    row("svc/predict", "digits, 10 classes", digits),
    row("svc/predict", "1500x800", partial(synthetic, 1500, 800)),
    row("svc/predict", "2000x20, linear", partial(synthetic, 2000, 20), kernel="linear"),
    row("svc/predict", "1500x800, float32", partial(single, partial(synthetic, 1500, 800))),
    row("svc/predict", "3000x100, 5 classes", partial(synthetic, 3000, 100, 5)),
    row("svc/predict", "adult 3000x108, frame", partial(adult, 3000)),
    row("svc/predict", "sms_spam, sparse", spam),
    row("svc/predict", "magic 3000x10, cubic", partial(magic, 3000), kernel="poly"),
    row("svc/predict-one", "magic 6000x10", partial(magic, 6000), first="scikit-learn"),
    row("svc/predict-one", "digits, 10 classes", digits, first="scikit-learn"),
    row("svc/other", "fit iris 120x4, 3 classes", iris, first="scikit-learn"),
    row(
        "svc/other", "fit 600x10, 200 classes", partial(small_classes, 200, 3), first="scikit-learn"
    ),
    row("svc/other", "fit 100x5000", partial(synthetic, 100, 5000)),
    row(
        "svc/other",
        "decision_function 1000x800, float32",
        partial(single, partial(synthetic, 1000, 800)),
        call=deciding,
    ),
    row(
        "svc/other",
        "GridSearchCV(n_jobs=2) magic 1500x10",
        partial(magic, 1500),
        call=searching,
        first="scikit-learn",
    ),
]
