"""``SVCCV`` against the plain grid search: over a NumPy twin, scikit-learn's ``SVC`` and ours."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.svm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, model_selection
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import statrs_py
from statrs_py.kernels import SpectrumKernel
from statrs_py.svm import SVC, SVCCV
from tests.reference import svm as reference

CS, GAMMAS = [10, 0.03, 0.3, 300], [0.003, 0.3, 0.03]

# Kernel values of the second are dear enough to be read from a table.
WIDTHS = [4, 90]


def problem(n_cols=4, n_classes=2, n_rows=130, seed=0):
    """Overlapping classes of uneven size. Distances are alike at any width."""
    rng = np.random.default_rng(seed)
    shares = np.arange(2, 2 + n_classes)
    y = rng.choice(n_classes, n_rows, p=shares / shares.sum())
    X = rng.normal(size=(n_rows, 4)) + 2 * np.eye(4)[y]
    return X @ np.linalg.qr(rng.normal(size=(n_cols, 4)))[0].T, y


def assert_is_the_grid_search(model, X, y, peer=sklearn.svm.SVC, atol=1e-4, **arguments):
    """Every score that it has, its choice, and the model that it then is."""
    model = clone(model).set_params(tol=1e-7).fit(X, y, **arguments)
    shared = {name: getattr(model, name) for name in SVC().get_params() if hasattr(model, name)}
    if not model.probability:
        del shared["probability"]  # scikit-learn warns of any value.
    grid = {"C": model.Cs} | ({"gamma": model.gammas} if model.gamma_ is not None else {})
    options = {"cv": model.cv, "scoring": model.scoring, "refit": False, "error_score": "raise"}
    with sklearn.config_context(enable_metadata_routing="sample_weight" in arguments):
        plain = peer(**shared)
        if "sample_weight" in arguments:
            plain.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        search = model_selection.GridSearchCV(plain, grid, **options).fit(X, y, **arguments)
    folds = [search.cv_results_[f"split{fold}_test_score"] for fold in range(search.n_splits_)]
    expected, known = np.reshape(folds, model.fold_scores_.shape), ~np.isnan(model.fold_scores_)
    assert_allclose(model.fold_scores_[known], expected[known], atol=atol)
    assert_array_equal(np.isnan(model.scores_), ~known.all(axis=0))
    assert (expected.mean(axis=0)[np.isnan(model.scores_)] < search.best_score_).all()
    assert np.nanargmax(model.scores_) == search.best_index_
    assert model.best_score_ == pytest.approx(search.best_score_, abs=atol)
    arguments.pop("groups", None)
    best = SVC(**shared, **search.best_params_).fit(X, y, **arguments)
    assert (model.C_, model.converged_) == (best.C, True)
    assert_array_equal(model.decision_function(X), best.decision_function(X))
    return model


@parametrize_with_checks([SVCCV([1, 10], [0.1, "scale"], cv=2)])
def test_scikit_learn_checks(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:
        estimator = clone(estimator).set_params(tol=1e-12)
    check(estimator)


@settings(max_examples=8)
@given(st.sampled_from(WIDTHS), st.integers(30, 60), st.integers(0, 1000))
def test_scores_are_those_of_the_twin(n_cols, n_rows, seed):
    X, y = problem(n_cols, n_rows=n_rows, seed=seed)
    folds = list(model_selection.StratifiedKFold(3).split(X, y))
    expected = reference.cross_validate(X, 2.0 * y - 1, [0.1, 1, 10], [0.1, 1], folds)
    model = SVCCV([0.1, 1, 10], [0.1, 1], cv=3, drop_early=False, tol=1e-6).fit(X, y)
    assert_array_equal(model.fold_scores_, expected)


@pytest.mark.parametrize("n_cols", WIDTHS)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_each_kernel(kernel, n_classes, n_cols):
    model = SVCCV(CS[:3], GAMMAS, kernel=kernel, degree=2, coef0=0.5, cv=3)
    assert_is_the_grid_search(model, *problem(n_cols, n_classes))


@pytest.mark.parametrize("n_cols", WIDTHS)
@pytest.mark.parametrize("seed", range(3))
def test_the_default_tolerance_changes_hardly_a_prediction(n_cols, seed):
    """With enough rows for several working sets and strips of the table, in single precision."""
    X, y = problem(n_cols, n_rows=2400 if seed == 0 else 700, seed=seed)
    model = SVCCV([0.03, 0.3, 3, 100], [0.1, 1], cv=3, drop_early=False).fit(X, y)
    grid = {"C": model.Cs, "gamma": model.gammas}
    search = model_selection.GridSearchCV(SVC(tol=1e-6), grid, cv=3, refit=False).fit(X, y)
    expected = search.cv_results_["mean_test_score"]
    assert_allclose(model.scores_.ravel(), expected, atol=1.1 / len(y))


@pytest.mark.parametrize("storage", [scipy.sparse.csr_matrix, scipy.sparse.csc_array, np.float32])
def test_other_storage(storage):
    X, y = problem(120, 3)
    X = storage(X * (abs(X) > np.linspace(0, 0.5, 120)))
    assert_is_the_grid_search(SVCCV(CS, GAMMAS, cv=3), X, y, SVC)


@pytest.mark.parametrize("cache_size", [200, 0.001])
@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
def test_kernels_of_your_own_and_on_strings(cache_size, scoring):
    X, y = problem(n_classes=3)
    model = SVCCV(CS, cv=3, cache_size=cache_size, scoring=scoring)
    assert_is_the_grid_search(model.set_params(kernel="precomputed"), reference.gram(X, X), y)
    assert_is_the_grid_search(model.set_params(kernel=reference.gram), X, y)
    words = ["".join(map(chr, 97 + (row > 1).repeat(2) + 2 * (np.arange(8) % 3))) for row in X]
    model = assert_is_the_grid_search(model.set_params(kernel=SpectrumKernel(3)), words, y, SVC)
    assert (model.gamma_, model.scores_.shape) == (None, (4, 1))


@pytest.mark.parametrize("options", [{"kernel": "sigmoid"}, {"kernel": "poly", "coef0": -1}])
def test_an_indefinite_kernel_has_the_local_optima_of_lone_fits(options):
    assert_is_the_grid_search(SVCCV(CS, GAMMAS, cv=3, **options), *problem(), SVC)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("n_cols", WIDTHS)
def test_timestamps_and_outliers(kernel, n_cols):
    X, y = problem(n_cols)
    X[:, 0] = 1.7e9 + X[:, 0] * (1e8 if kernel == "linear" else 1)
    X[:2, 1] = 1e9
    model = SVCCV(CS, GAMMAS, kernel=kernel, cv=3, drop_early=False).fit(X, y)
    grid = {"C": CS} | ({"gamma": GAMMAS} if kernel == "rbf" else {})
    search = model_selection.GridSearchCV(SVC(kernel=kernel), grid, cv=3).fit(X, y)
    assert_allclose(model.scores_.ravel(), search.cv_results_["mean_test_score"])


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3}])
def test_weights_and_gammas_that_follow_the_fold(class_weight):
    X, y = problem(n_classes=3)
    weights = np.random.default_rng(1).integers(4, size=len(y)) / 2
    model = SVCCV(CS, ["scale", "auto", 0.01], cv=3, class_weight=class_weight)
    assert_is_the_grid_search(model, X, y, SVC, sample_weight=weights)
    # Where balanced multipliers are all at their bounds, rounding decides LIBSVM's intercept.
    assert_is_the_grid_search(model.set_params(Cs=[10, 1], gammas=GAMMAS[1:]), X, y)


@pytest.mark.parametrize(
    ("scoring", "n_classes", "options"),
    [
        ("roc_auc", 2, {}),
        ("f1", 2, {}),
        ("average_precision", 2, {}),
        ("balanced_accuracy", 4, {"break_ties": True}),
        ("top_k_accuracy", 4, {}),
        ("neg_log_loss", 2, {"probability": True, "random_state": 0}),
        ("roc_auc_ovr", 3, {"probability": True, "random_state": 0}),
        (metrics.make_scorer(metrics.cohen_kappa_score), 3, {}),
        (
            metrics.make_scorer(lambda y, f: f[:, 1] @ y, response_method="decision_function"),
            4,
            {"decision_function_shape": "ovo"},
        ),
        (lambda model, X, y: -len(model.support_), 3, {}),
    ],
)
def test_any_scorer(scoring, n_classes, options):
    model = SVCCV(CS[:3], GAMMAS[1:], cv=3, scoring=scoring, **options)
    atol = 5e-3 if "probability" in options else 1e-3
    assert_is_the_grid_search(model, *problem(n_classes=n_classes), SVC, atol)


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.GroupKFold(3),
        model_selection.TimeSeriesSplit(3),
        model_selection.ShuffleSplit(2, random_state=0),
        model_selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=4, random_state=0),
        model_selection.PredefinedSplit(np.arange(130) % 3 - 1),
        [(np.arange(300) ** 2 % 127, np.arange(200) % 130)],
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_any_splitter_is_followed_and_saved(cv, tmp_path):
    X, y = problem(90, 3)
    groups = {"groups": np.arange(130) // 7} if isinstance(cv, model_selection.GroupKFold) else {}
    model = assert_is_the_grid_search(SVCCV(CS[:3], GAMMAS[1:], cv=cv), X, y, **groups)
    statrs_py.save(model, tmp_path / "model")
    again = clone(statrs_py.load(tmp_path / "model")).fit(X, y, **groups)
    assert_array_equal(again.fold_scores_, model.fold_scores_)


def test_only_hopeless_settings_are_dropped():
    X, y = problem()
    model = SVCCV(np.geomspace(1e-3, 100, 15).tolist(), [0.1, 100])
    assert np.isnan(assert_is_the_grid_search(model, X, y).scores_[:, 1]).all()
    assert not np.isnan(model.set_params(drop_early=False).fit(X, y).fold_scores_).any()


def test_equal_scores_go_to_the_first_setting_given():
    X, y = np.arange(20.0)[:, None] + np.repeat([0, 100], 10)[:, None], np.repeat([0, 1], 10)
    model = SVCCV([10, np.inf, 1, 10], [0.002, 0.001]).fit(X, y)
    assert (model.scores_ == 1).all()
    assert (model.C_, model.gamma_, model.Cs_.tolist()) == (10, 0.002, [10, np.inf, 1, 10])


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "precomputed"])
@pytest.mark.parametrize("unit", [2.0**-20, 2.0**30])
def test_the_default_grids_follow_the_scale(kernel, unit):
    X, y = problem(n_classes=3)
    X = X @ X.T if kernel == "precomputed" else X
    plain, scaled = (SVCCV(kernel=kernel).fit(rows, y) for rows in (X, X * unit))
    assert_allclose(scaled.best_score_, plain.best_score_)
    assert_array_equal(scaled.predict(X * unit), plain.predict(X))
    assert plain.best_score_ > 0.75


def test_the_default_grid_follows_the_scale_of_a_string_kernel():
    words, y = ["abababab" * 9, "cdcdcdcd" * 9] * 10, [0, 1] * 10
    assert SVCCV(kernel=SpectrumKernel(2)).fit(words, y).Cs_[1] == pytest.approx(2)
    assert SVCCV(kernel=SpectrumKernel(2, normalize=False)).fit(words, y).Cs_[1] < 1e-3


def test_a_scorer_sees_the_frame_and_its_error_reaches_the_caller():
    X, y = problem()
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = SVCCV([1], scoring=lambda model, X, y: X["a"].mean() + model.score(X, y)).fit(frame, y)
    assert model.feature_names_in_.tolist() == list("abcd")
    with pytest.raises(ZeroDivisionError):
        SVCCV(scoring=metrics.make_scorer(lambda y, predicted: 1 / 0)).fit(X, y)


def test_a_fold_that_stops_short_is_told():
    with pytest.warns(ConvergenceWarning, match="fits on folds stopped.*max_iter"):
        model = SVCCV([1, 1e5], [0.1], max_iter=150).fit(*problem())
    assert not model.converged_
    model.set_params(scoring=lambda fitted, X, y: -fitted.C)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.fit(*problem())
    assert (model.C_, model.converged_) == (1, False)


def test_a_pipeline_routes_groups_to_the_splitter():
    (X, y), groups = problem(), np.arange(130) % 7
    search = SVCCV(CS, GAMMAS, cv=model_selection.GroupKFold(3))
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(clone(search)).fit(X, y, groups=groups)[-1]
    assert routed.best_score_ == search.fit(X, y, groups=groups).best_score_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": []}, "Cs must list"),
        ({"Cs": 10}, "Cs must list"),
        ({"Cs": [1, 0]}, "Cs must be in"),
        ({"gammas": []}, "gammas must list"),
        ({"gammas": "scale"}, "gammas must list"),
        ({"gammas": [-1.0]}, "gammas must be in"),
        ({"gammas": ["wide"]}, "gammas must be one of"),
        ({"Cs": range(1, 9999), "gammas": range(9999)}, "fits, over"),
        ({"cv": model_selection.KFold(2)}, "no training row of the class 'rare'"),
        ({"scoring": "neg_log_loss"}, "probability=True"),
        ({"Cs": [1, np.inf], "kernel": "linear"}, "not separable"),
        ({"kernel": "precomputed"}, "square"),
        ({"drop_early": "no"}, "drop_early"),
    ],
)
def test_bad_input_leaves_the_model_as_it_was(options, message):
    X, y = problem()
    model = SVCCV([1], [0.1]).fit(X, y)
    before = dict(vars(model.set_params(**options)))
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(X, np.where(np.arange(len(y)) < 6, "rare", y.astype(str)))
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
