"""LogisticRegressionCV is the plain grid search, with scikit-learn's attributes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, linear_model, metrics, model_selection
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from statrs_py.linear_model import LogisticRegression, LogisticRegressionCV
from tests.linear.problems import make, storages
from tests.reference import linear as reference
from tests.reference import logistic_cv as twin


def searcher(**parameters):
    defaults = {"Cs": [0.01, 0.3, 10], "cv": 3, "use_legacy_attributes": False}
    return LogisticRegressionCV(**defaults | parameters)


def folds_of(y, n_folds=3):
    return list(model_selection.StratifiedKFold(n_folds).split(y, y))


@parametrize_with_checks([LogisticRegressionCV(Cs=3, cv=3)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@settings(max_examples=12)
@given(
    seed=st.integers(0, 1000),
    shape=st.tuples(st.integers(30, 90), st.sampled_from([1, 4, 12, 130]), st.integers(2, 3)),
    Cs=st.lists(st.sampled_from([0.003, 0.05, 0.1, 1.0, 5.0]), min_size=1, max_size=3),
    # A pure lasso's minimum, and so its score, need not be unique.
    l1_ratios=st.lists(st.sampled_from([0.0, 0.3, 0.9]), min_size=1, max_size=2),
    is_weighted=st.booleans(),
    fit_intercept=st.booleans(),
    storage=storages,
)
def test_it_is_the_twins_grid_search(
    seed, shape, Cs, l1_ratios, is_weighted, fit_intercept, storage
):
    X, y = make(*shape, density=0.6, seed=seed)
    y[:9] = np.arange(9) % shape[2]
    weights = np.random.default_rng(seed).uniform(0.1, 3, len(y)) if is_weighted else None
    model = searcher(
        Cs=Cs, l1_ratios=l1_ratios, scoring="neg_log_loss", fit_intercept=fit_intercept
    )
    model.fit(storage(X), y, weights)
    weights = np.ones(len(y)) if weights is None else weights
    fits, scores = twin.grid_search(X, y, weights, folds_of(y), Cs, l1_ratios, fit_intercept)
    assert_allclose(model.scores_, scores, rtol=2e-3)
    assert_allclose(model.coefs_paths_[..., : X.shape[1]], fits[..., :-1], atol=5e-3)
    means = scores.mean(axis=0)
    assert means[l1_ratios.index(model.l1_ratio_), Cs.index(model.C_)] >= 1.002 * means.max()
    best = twin.fit(X, y, shape[2], model.C_, model.l1_ratio_, weights, fit_intercept)
    assert_allclose(model.coef_, best[:, :-1], atol=5e-3)


def with_copies(X):
    return np.column_stack([X, X[:, :40], -X[:, :10], np.ones(len(X))])


def with_offsets(X):
    return X + np.resize([0, 50, 0, 1e6], X.shape[1])


FINE, COARSE = np.logspace(-1.5, 0.5, 30), np.logspace(-4, 4, 10)
PATHS = {
    "lasso, fine": ((90, 1500, 2), 1.0, np.asarray, 1.0, FINE),
    "lasso, coarse": ((90, 1500, 2), 1.0, np.float32, 1.0, COARSE),
    "lasso, sparse": ((400, 900, 2), 0.02, sparse.csr_array, 1.0, COARSE),
    "lasso, empty columns": ((60, 9000, 2), 0.002, sparse.csr_array, 1.0, 20 * FINE),
    "lasso, copied columns": ((150, 120, 2), 0.2, with_copies, 1.0, 10 * FINE),
    "lasso, offsets": ((150, 300, 2), 1.0, with_offsets, 1.0, FINE),
    "lasso, tall": ((900, 20, 2), 1.0, np.asarray, 1.0, FINE),
    "lasso, three classes": ((90, 300, 3), 1.0, np.asarray, 1.0, FINE[::4]),
    "lasso, read in place": ((120, 18_000, 2), 1.0, np.asarray, 1.0, FINE[:12]),
    "lasso, nearly separable": ((400, 900, 2), 0.02, sparse.csr_array, 1.0, np.logspace(-1, 4, 30)),
    "net, fine": ((90, 400, 2), 1.0, np.float32, 0.5, FINE / 3),
    "net, too many in use": ((60, 1000, 2), 0.5, sparse.csr_array, 0.01, FINE[::3] / 30),
    "ridge, tall": ((3000, 15, 4), 1.0, with_offsets, 0.0, COARSE),
    "ridge, collinear": ((600, 45, 2), 0.3, with_copies, 0.0, COARSE),
    "ridge, row basis": ((60, 400, 3), 1.0, with_offsets, 0.0, COARSE),
    "ridge, sparse": ((300, 1500, 2), 0.01, sparse.csr_array, 0.0, COARSE),
    "ridge, many classes": ((400, 90, 14), 1.0, np.float32, 0.0, COARSE[::2]),
    "ridge, read in place": ((54_000, 40, 2), 1.0, np.asarray, 0.0, COARSE[::3]),
}


@pytest.mark.parametrize("name", PATHS)
def test_every_fit_on_a_path_is_at_its_minimum(name):
    shape, density, storage, l1_ratio, Cs = PATHS[name]
    X, y = make(*shape, density=density, signal=3)
    X, (train, test) = storage(X), folds_of(y, 4)[0]
    model = searcher(Cs=Cs, l1_ratios=[l1_ratio], cv=[(train, test)], refit=False).fit(X, y)
    assert model.converged_
    X, y = X[train].astype(float), y[train]
    centres = np.zeros(X.shape[1]) if sparse.issparse(X) else X.mean(axis=0)
    X = X if sparse.issparse(X) else X - centres
    for C, fit in zip(Cs, model.coefs_paths_[0, 0], strict=True):
        problem = ("logistic", X, y, fit[:, :-1], fit[:, -1] + fit[:, :-1] @ centres, C, l1_ratio)
        assert reference.violation(*problem) < 3e-4 + 1e-3 / np.sqrt(C * len(y))
        if np.prod(X.shape) < 5e5 and C in Cs[:: -len(Cs) // 3]:
            assert reference.objective(*problem) <= reference.descend(*problem) * (1 + 2e-7)


def test_a_column_that_the_screen_passed_over_is_found():
    """The last column is of no use until the first has entered, whose noise it cancels."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3000))
    y = X[:, 0] + 0.3 * rng.normal(size=200) > 0
    X[:, -1] -= np.polyval(np.polyfit(y, X[:, -1], 1), y)
    X[:, 0] = 5 * (X[:, 0] + X[:, -1])
    X[:, -1] *= 5
    rows, Cs = np.arange(200), np.logspace(-2.6, -1, 24)
    model = searcher(Cs=Cs, l1_ratios=[1], cv=[(rows, rows)]).fit(X, y)
    assert model.coefs_paths_[0, 0, -1, 0, -2] < 0
    for C, fit in zip(Cs, model.coefs_paths_[0, 0], strict=True):
        assert reference.violation("logistic", X, 1 * y, fit[:, :-1], fit[:, -1], C, 1.0) < 5e-4


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_fine_path_with_weights_is_the_twins(storage, fit_intercept):
    X, y = make(80, 12, density=0.6)
    weights, Cs, folds = np.arange(80) % 4 / 2, np.logspace(-1.5, 0, 12), folds_of(y)[:1]
    model = searcher(Cs=Cs, l1_ratios=[0.5, 1], cv=folds, fit_intercept=fit_intercept)
    model.fit(storage(X), y, weights)
    fits, _ = twin.grid_search(X, y, weights, folds, Cs, [0.5, 1], fit_intercept)
    assert_allclose(model.coefs_paths_, fits[..., : 12 + fit_intercept], atol=2e-3)


def test_the_splitter_and_the_scorer_get_the_users_frame():
    class ByFirstColumn:
        def split(self, X, y, groups):
            yield np.flatnonzero(X["a"] < 0), np.flatnonzero(X["a"] >= 0)

    def scoring(model, X, y):
        return np.average(model.predict(X) == y, weights=X["b"].abs())

    X, y = make(90, 2)
    frame = pytest.importorskip("pandas").DataFrame(X, columns=["a", "b"])
    model = searcher(Cs=[1], cv=ByFirstColumn(), scoring=scoring).fit(frame, y)
    low = X[:, 0] < 0
    expected = scoring(LogisticRegression().fit(frame[low], y[low]), frame[~low], y[~low])
    assert model.scores_.item() == pytest.approx(expected)


def test_groups_are_routed_through_a_pipeline():
    (X, y), groups = make(90, 2), np.arange(90) % 7
    model = searcher(cv=model_selection.GroupKFold(3), scoring="neg_log_loss")
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(clone(model)).fit(X, y, groups=groups)[0]
    assert_array_equal(routed.scores_, model.fit(X, y, groups=groups).scores_)


@pytest.mark.parametrize("seed", range(10))
def test_a_path_converges_where_no_column_enters(seed):
    X, y = make(8, 3, 3, density=0.1, seed=seed)
    rows = np.arange(8)
    model = searcher(Cs=np.logspace(-3, -0.5, 30), l1_ratios=[1], cv=[(rows, rows)])
    assert model.fit(X, y, np.random.default_rng(seed).uniform(0.1, 3, 8)).converged_


def test_a_summary_needs_no_penalty():
    X, y = make(200, 3)
    with pytest.raises(ValueError, match="without a penalty"):
        searcher().fit(X, y).summary(X, y)
    expected = LogisticRegression(C=np.inf).fit(X, y).summary(X, y)
    assert_array_equal(searcher(Cs=[np.inf]).fit(X, y).summary(X, y)["p"], expected["p"])


def nearness(model, X, y):
    """Needs a real model."""
    return -np.abs(model.predict_log_proba(X)).mean() - np.abs(model.coef_).sum()


@pytest.mark.parametrize(
    ("scoring", "n_classes"),
    [
        (None, 2),
        (None, 3),
        ("roc_auc", 2),
        ("roc_auc_ovr", 3),
        ("neg_brier_score", 2),
        ("f1_macro", 3),
        (metrics.make_scorer(metrics.cohen_kappa_score), 3),
        (nearness, 2),
    ],
)
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_it_equals_grid_search_cv(scoring, n_classes, class_weight):
    X, y = make(150, 5, n_classes)
    labels = y if scoring == "neg_brier_score" else np.array(["x", "y", "z"])[y]
    groups = np.arange(150) % 7
    shared = {"scoring": scoring, "cv": model_selection.GroupKFold(3)}
    model = searcher(l1_ratios=[0, 1], class_weight=class_weight, **shared)
    model.fit(X, labels, groups=groups)
    grid = {"C": model.Cs, "l1_ratio": model.l1_ratios}
    plain = model_selection.GridSearchCV(
        LogisticRegression(class_weight=class_weight), grid, **shared
    )
    plain.fit(X, labels, groups=groups)
    means = model.scores_.mean(axis=0).T.ravel()
    assert_allclose(means, plain.cv_results_["mean_test_score"], atol=1e-4)
    assert {"C": model.C_, "l1_ratio": model.l1_ratio_} == plain.best_params_
    assert_array_equal(model.coef_, plain.best_estimator_.coef_)
    assert model.score(X, labels) == pytest.approx(plain.score(X, labels))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("is_legacy", [True, False])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"refit": False, "fit_intercept": False}, {"l1_ratios": [0.0, 0.5], "solver": "saga"}],
    ids=str,
)
def test_the_attributes_are_scikit_learns(n_classes, is_legacy, parameters):
    X, y = make(90, 4, n_classes)
    theirs = linear_model.LogisticRegressionCV(
        Cs=[1, 0.1, 0.3], cv=4, scoring="neg_log_loss", tol=1e-7, max_iter=5000, random_state=0
    ).set_params(use_legacy_attributes=is_legacy, **parameters)
    ours = LogisticRegressionCV(**theirs.get_params()).fit(X, y + 5)
    theirs.fit(X, y + 5)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert_array_equal(ours.l1_ratios_, theirs.l1_ratios_, strict=True)
    for name in ("C_", "Cs_", "scores_", "coefs_paths_", "coef_", "intercept_"):
        found, expected = getattr(ours, name), getattr(theirs, name)
        assert type(found) is type(expected)
        if isinstance(found, dict):
            assert list(found) == list(expected)
            found, expected = list(found.values()), list(expected.values())
        assert np.shape(found) == np.shape(expected)
        assert_allclose(found, expected, atol=2e-4, err_msg=name)
    expected = np.nan_to_num(np.array(theirs.l1_ratio_, dtype=float))
    assert_allclose(ours.l1_ratio_, expected, strict=True)
    assert ours.score(X, y + 5) == pytest.approx(theirs.score(X, y + 5), abs=1e-4)


def test_a_number_of_cs_is_scikit_learns_grid_and_penalty_names_a_ratio():
    X, y = make(60, 3)
    model = searcher(Cs=5, penalty="l1").fit(X, y)
    assert_allclose(model.Cs_, [1e-4, 1e-2, 1, 1e2, 1e4])
    assert model.l1_ratio_ == 1
    assert not model.coefs_paths_[:, 0, 0, 0, :-1].any()
    with pytest.warns(UserWarning, match="overrides l1_ratios"):
        assert searcher(penalty="l2", l1_ratios=[0.5]).fit(X, y).l1_ratio_ == 0


@pytest.mark.parametrize("solver", ["lbfgs", "gd"])
def test_no_penalty_is_a_candidate(solver):
    X, y = make(200, 3)
    model = searcher(Cs=[np.inf, 1e-3], solver=solver).fit(X, y)
    assert np.isinf(model.C_)
    train = folds_of(y)[0][0]
    expected = twin.fit(X[train], y[train], 2, np.inf, 0, np.ones(len(train)))
    assert_allclose(model.coefs_paths_[0, 0, 0], expected, atol=1e-3)


@pytest.mark.parametrize("shape", [(60, 3), (60, 40_000)], ids=["copied", "in place"])
def test_a_repeated_row_counts_twice(shape):
    X, y = make(*shape)
    train, test = np.arange(40), np.arange(40, 60)
    model = searcher(Cs=[0.3], l1_ratios=[0.9], cv=[(np.r_[train, train[:15]], test)]).fit(X, y)
    weighted = clone(model).set_params(cv=[(train, test)]).fit(X, y, 1 + (np.arange(60) < 15))
    assert_allclose(model.coefs_paths_, weighted.coefs_paths_, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3, 4])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_class_without_weight_is_never_predicted(n_classes, fit_intercept):
    X, y = make(120, 4, n_classes)
    options = {"class_weight": {0: 0}, "fit_intercept": fit_intercept}
    model = searcher(refit=False, **options).fit(X, y)
    plain = model_selection.GridSearchCV(LogisticRegression(**options), {"C": model.Cs}, cv=3)
    assert_allclose(model.scores_.mean(axis=0)[0], plain.fit(X, y).cv_results_["mean_test_score"])
    assert not model.predict_proba(X)[:, 0].any()


@pytest.mark.parametrize(
    ("parameters", "shape", "cause"),
    [
        ({"Cs": [1e-3, 1e3], "max_iter": 4}, (60, 30), r"C=1000 .* reached max_iter"),
        ({"Cs": [1e-3, 1e3], "max_iter": 4, "l1_ratios": [1]}, (60, 300), "reached max_iter"),
        ({"Cs": [1e-3, np.inf]}, (30, 40), r"3 of its 6 fits.* C=inf .* separable"),
    ],
)
def test_a_fit_on_the_path_that_did_not_converge_is_told(parameters, shape, cause):
    with pytest.warns(ConvergenceWarning, match=cause):
        model = searcher(refit=False, **parameters).fit(*make(*shape))
    assert not model.converged_
    assert model.n_iter_.max() <= model.max_iter


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"Cs": []}, "Cs must list candidates"),
        ({"Cs": 0}, "Cs"),
        ({"Cs": [1, -1]}, "Cs"),
        ({"l1_ratios": []}, "l1_ratios must list candidates"),
        ({"l1_ratios": [2]}, "l1_ratios"),
        ({"penalty": "elasticnet"}, "l1_ratios must be specified"),
        ({"cv": model_selection.KFold(2)}, "no training row of the class"),
        ({"scoring": "roc_auc"}, "is for 2 classes"),
    ],
    ids=str,
)
def test_a_bad_search_leaves_the_model_as_it_was(parameters, message):
    X, y = make(60, 3, 3)
    model = searcher().fit(X, y).set_params(**parameters)
    before = vars(model).copy()
    with pytest.raises(ValueError, match=message):
        model.fit(X[:, :2], np.sort(y))
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())


def test_a_value_that_is_not_finite_is_found_in_its_own_row():
    X, y = make(60, 3)
    X[50, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 50, column 1"):
        searcher().fit(X, y)
