"""The grids, folds and scores that the self-tuning models share, against scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics, model_selection
from sklearn.linear_model import LogisticRegression

from statrs_py._base.tuning import Scorer, check_grid, make_folds
from statrs_py._inputs.parameters import check_real

CLASSES, CODES = np.array(["a", "b", "c"]), np.arange(30) % 3
ROWS = np.arange(30)

AVERAGED = ["precision", "recall", "f1", "jaccard"]
ANY_CLASSES = [
    *(f"{name}_{average}" for name in AVERAGED for average in ("micro", "macro", "weighted")),
    *("accuracy", "balanced_accuracy", "matthews_corrcoef", "neg_log_loss", "roc_auc_ovr"),
    metrics.make_scorer(metrics.fbeta_score, beta=2, average="macro"),
]
TWO_CLASSES = [*AVERAGED, "roc_auc", "average_precision", "neg_brier_score"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("labels", [[-1, 1], [1, 2], ["a", "b", "c", "d"]])
def test_scores_are_those_of_scikit_learn(labels, weighted):
    rng, classes = np.random.default_rng(0), np.array(labels)
    codes = rng.integers(len(classes), size=120)
    # Whole numbers make ties, and the smallest C never predicts some classes.
    X, y = rng.integers(3, size=(120, 2)) + codes[:, None] % 3, classes[codes]
    weights = rng.integers(3, size=120) / 3 if weighted else None
    models = [LogisticRegression(C=C).fit(X[:80], y[:80]) for C in (1e-4, 1)]
    test = np.arange(80, 120)
    options = {"sample_weight": weights[test]} if weighted else {}
    for scoring in ANY_CLASSES + TWO_CLASSES * (len(classes) == 2):
        theirs = metrics.get_scorer(scoring)
        expected = [theirs(model, X[test], y[test], **options) for model in models]
        scorer = Scorer(scoring, classes, codes, weights)
        responses = np.array([getattr(model, scorer.method)(X[test]) for model in models])
        if scorer.method == "predict":
            responses = classes.searchsorted(responses)
        assert scorer.of_responses(responses, test) == pytest.approx(expected, abs=1e-12), scoring
        assert scorer.of_model(models[1], X[test], test) == pytest.approx(expected[1], abs=1e-12)
        assert max(expected) <= scorer.perfect


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["f1_macro", "recall_weighted", "balanced_accuracy"])
def test_scores_of_a_fold_that_lacks_classes(name):
    classes, codes, predicted = np.arange(5), np.array([0, 0, 2, 2, 2]), np.array([0, 1, 2, 2, 0])
    theirs = metrics.get_scorer(name)
    ours = Scorer(name, classes, codes, None).of_responses(predicted[None], np.arange(5))
    assert ours == pytest.approx([theirs._score_func(codes, predicted, **theirs._kwargs)])


def test_a_callable_gets_the_model_and_the_weights_that_it_takes():
    def weighing(model, X, y, sample_weight):
        return sample_weight[y == model].sum()

    scorer = Scorer(weighing, CLASSES, CODES, ROWS / 2)
    assert scorer.method is None
    assert scorer.of_model("b", None, ROWS[:6]) == 2.5
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        scorer = Scorer(lambda model, X, y: model, CLASSES, CODES, ROWS / 2)
    with pytest.raises(TypeError, match="one number"):
        scorer.of_model({"a": 1}, None, ROWS)


@pytest.mark.parametrize(
    ("scoring", "n_classes", "message"),
    [
        ("acuracy", 2, "not among"),
        (["accuracy"], 2, "a scorer's name"),
        (metrics.accuracy_score, 2, "make_scorer"),
        ("f1", 2, "pos_label='b'"),
        ("f1", 3, "f1_macro"),
        ("roc_auc", 3, "roc_auc_ovr"),
        ("neg_log_loss", 2, "probability=True"),
    ],
)
def test_scores_that_cannot_be_used(scoring, n_classes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Scorer(scoring, CLASSES[:n_classes], CODES, None, ("predict", "decision_function"))


def test_a_score_that_a_fold_leaves_undefined():
    scorer = Scorer("roc_auc", CLASSES[:2], ROWS % 2, None)
    with pytest.raises(ValueError, match="lack the class 'b'"):
        scorer.of_responses(np.ones((1, 15)), ROWS[::2])


@pytest.mark.parametrize(
    "cv",
    [
        None,
        3,
        model_selection.GroupKFold(3),
        model_selection.ShuffleSplit(2, random_state=0),
        [([0, 1, 2, 2], [-1]), (ROWS < 9, ROWS > 20)],
    ],
)
def test_folds_are_those_of_scikit_learn(cv):
    y = CLASSES[CODES]
    groups = ROWS // 5 if isinstance(cv, model_selection.GroupKFold) else None
    expected = model_selection.check_cv(cv, y, classifier=True).split(ROWS, y, groups)
    for fold, parts in zip(
        make_folds(cv, ROWS, CLASSES, CODES, None, groups), expected, strict=True
    ):
        assert [part.tolist() for part in fold] == [ROWS[part].tolist() for part in parts]


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (1, "at least 2"),
        (2.5, "number of folds"),
        ("5", "number of folds"),
        ([], "no folds"),
        ([1, 2], "must be a pair"),
        ([(ROWS, [30])], "below 30"),
        ([(ROWS, [[1]])], "vectors"),
        ([(ROWS, [])], "no test rows"),
        ([(ROWS, [0])], "zero weight"),
        ([(ROWS, [1]), ([0, 1], [2])], "fold 1 of cv has no training row of the class 'c'"),
    ],
)
def test_folds_that_cannot_be_used(cv, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_folds(cv, ROWS, CLASSES, CODES, ROWS / 2, None)


@pytest.mark.parametrize("grid", [[], 1.0, "12", np.array(1.0), np.ones((2, 2)), {1: 2}, None])
def test_a_grid_must_list_candidates(grid):
    with pytest.raises(ValueError, match="Cs must list candidates"):
        check_grid("Cs", grid, check_real, "[1, 10]")
