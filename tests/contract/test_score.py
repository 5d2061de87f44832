"""``score`` is scikit-learn's accuracy or R², whatever holds the targets."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score

from statrs_py.naive_bayes import GaussianNB
from statrs_py.svm import SVR
from tests.contract.problems import MODELS, fitted, named, problem
from tests.models import X, Y

HOLDERS = [np.asarray, np.ndarray.tolist, pd.Series, pl.Series, lambda y: y[:, None]]


@pytest.mark.parametrize("name", named(lambda model: is_classifier(model) or is_regressor(model)))
def test_score_is_the_usual_metric(name):
    rows, labels, _ = problem(None, 60)
    metric = accuracy_score if is_classifier(MODELS[name]) else r2_score
    words = [np.array(["c", "a", "b"])[labels]] if metric is accuracy_score else []
    for known in (labels, *words):
        model = fitted(MODELS[name], rows, known)
        # The second has a label that the model has not seen, and the third has no variance.
        for y in (
            known[::-1],
            np.append(known[1:], 7 if known is labels else "z"),
            known[[0] * 60],
        ):
            for weights in (None, 1.0 + labels):
                expected = metric(y, model.predict(rows), sample_weight=weights)
                for hold in HOLDERS:
                    assert model.score(rows, hold(y), weights) == pytest.approx(expected, rel=1e-12)


def test_an_unseen_label_among_objects_is_a_miss():
    labels = Y.astype(object)
    assert GaussianNB().fit(X, labels).score(X, np.where(Y == 2, 9, labels)) == 2 / 3


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (GaussianNB(), Y.astype(str), "[Mm]ix of label"),
        (GaussianNB(), Y + 0.5, "continuous"),
        (GaussianNB(), Y[1:], "inconsistent numbers"),
        (SVR(), np.where(Y, Y, np.nan), "NaN"),
        (SVR(), np.ma.masked_equal(Y, 1), "masked"),
        (SVR(), Y[1:], "inconsistent numbers"),
    ],
)
def test_targets_that_cannot_be_scored(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y).score(X, y)
