"""The models and data that the conversion is tried on."""

import numpy as np
import pandas as pd

from statrs_py import linear_model, naive_bayes, neighbors, svm

_RNG = np.random.default_rng(0)
LABELS = np.arange(120) % 4
# No two distances tie.
ROWS = np.abs(_RNG.normal(size=(120, 5)) + 1.5 * np.eye(5)[LABELS])
QUERIES = np.abs(_RNG.normal(size=(40, 5)) + 1.5 * np.eye(5)[np.arange(40) % 5])

CLASSIFIERS = [
    linear_model.LogisticRegression(C=0.3),
    linear_model.LogisticRegression(l1_ratio=0.5, solver="liblinear"),
    linear_model.LogisticRegressionCV(Cs=3, cv=3),
    linear_model.Perceptron(max_iter=20, tol=1e-3, n_iter_no_change=1),
    linear_model.SGDClassifier(random_state=0),
    linear_model.SGDClassifier("log_loss", alpha=0.1, average=True, random_state=0),
    linear_model.SGDClassifier("modified_huber", alpha=0.1, random_state=0),
    svm.LinearSVC(),
    svm.LinearSVC(multi_class="crammer_singer", fit_intercept=False),
    svm.SVC(),
    svm.SVC(kernel="linear"),
    svm.SVC(gamma=0.1, decision_function_shape="ovo"),
    svm.SVC(kernel="poly", degree=2, coef0=1, class_weight="balanced"),
    svm.SVC(kernel="sigmoid", gamma=0.02),
    svm.SVC(probability=True, random_state=0),
    svm.NuSVC(nu=0.3, probability=True, random_state=0),
    svm.SVCCV([1, 10], [0.01, "scale"], cv=2),
    naive_bayes.GaussianNB(prior_alpha=5),
    naive_bayes.MultinomialNB(),
    naive_bayes.ComplementNB(norm=True),
    naive_bayes.BernoulliNB(binarize=1),
    neighbors.KNeighborsClassifier(weights="distance"),
    neighbors.KNeighborsClassifierCV(n_neighbors=[1, 7], p=1),
    neighbors.RadiusNeighborsClassifier(3, weights="distance", outlier_label="most_frequent"),
    neighbors.NearestCentroid("manhattan"),
    neighbors.NearestCentroid(shrink_threshold=0.2, priors="empirical"),
]
REGRESSORS = [
    svm.SVR(),
    svm.NuSVR(),
    svm.LinearSVR(),
    svm.SVR(kernel="linear"),
    neighbors.KNeighborsRegressor(),
    neighbors.RadiusNeighborsRegressor(4),
]
UNSUPERVISED = [
    svm.OneClassSVM(nu=0.2),
    neighbors.NearestNeighbors(n_neighbors=3),
    neighbors.KNeighborsTransformer(),
    neighbors.RadiusNeighborsTransformer(radius=2),
    neighbors.LocalOutlierFactor(novelty=True, contamination=0.2),
]


def name_of(model):
    return "".join(repr(model).split())


def with_gaps(rows, marker=np.nan):
    return np.where(np.arange(rows.size).reshape(rows.shape) % 7 == 0, marker, rows)


def people(n_rows, seed):
    """A frame as a reader gives it, with gaps in some columns."""
    rng = np.random.default_rng(seed)
    towns = rng.choice(
        ["Oslo", "Bern", "Rome", "Graz", "Cork"], n_rows, p=[0.4, 0.3, 0.2, 0.06, 0.04]
    )
    frame = pd.DataFrame(
        {
            "hours-a-week": rng.normal(40, 8, n_rows),
            "children": rng.integers(0, 4, n_rows),
            "age": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(45, 12, n_rows)),
            "town": pd.Series(towns).mask(rng.random(n_rows) < 0.15),
            "constant": np.full(n_rows, 3.0 + seed),
            "job": rng.choice(["clerk", "cook", "nurse"], n_rows),
            "owns": rng.random(n_rows) < 0.5,
            "floor": np.where(rng.random(n_rows) < 0.1, np.nan, rng.geometric(0.5, n_rows)),
        }
    )
    score = frame["hours-a-week"] / 8 + frame.age.isna() + (frame.town == "Oslo") + frame.owns
    return frame, np.where(score + rng.normal(0, 0.5, n_rows) > 6, "high", "low")


def strangers():
    """Such a frame with unseen levels, and gaps where the training rows had none."""
    frame, _ = people(60, 1)
    frame.loc[[0, 1], ["town", "job"]] = [["Lyon", "pilot"], ["Oslo", np.nan]]
    frame.loc[2, ["hours-a-week", "floor"]] = [np.nan, 99]
    return frame
