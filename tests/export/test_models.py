"""`to_sklearn` gives scikit-learn's own classes, which answer as ours do, or it refuses."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import calibration, ensemble, model_selection, multiclass, preprocessing
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.pipeline import make_pipeline

from statrs_py import impute, linear_model, naive_bayes, neighbors, spatial, svm, to_sklearn
from tests import models
from tests.export.cases import (
    CLASSIFIERS,
    LABELS,
    QUERIES,
    REGRESSORS,
    ROWS,
    UNSUPERVISED,
    name_of,
    with_gaps,
)

METHODS = ("predict", "predict_proba", "decision_function", "score_samples", "transform")


def dense(answer):
    return answer.toarray() if scipy.sparse.issparse(answer) else np.asarray(answer)


def converted(model):
    pickled = pickle.dumps(to_sklearn(model))
    assert b"statrs_py" not in pickled
    return pickle.loads(pickled)


def assert_same_answers(model, queries=QUERIES):
    twin = converted(model)
    for method in (*METHODS, "kneighbors"):
        if not hasattr(model, method):
            continue
        ours, theirs = (dense(getattr(each, method)(queries)) for each in (model, twin))
        if ours.dtype.kind != "f":
            assert_array_equal(theirs, ours)
            continue
        # LIBSVM stops coupling the pairs' probabilities early.
        is_coupled = method == "predict_proba" and hasattr(model, "probA_")
        assert_allclose(theirs, ours, rtol=1e-7, atol=5e-3 if is_coupled else 1e-7, err_msg=method)
    return twin


# scikit-learn's class drops a frame's names, and then warns that they are missing.
@pytest.mark.filterwarnings("ignore:X does not have valid feature names, but LocalOutlierFactor")
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("model", CLASSIFIERS + REGRESSORS + UNSUPERVISED, ids=name_of)
def test_the_answers_are_the_same(model, n_classes, form):
    rows, queries = form(ROWS), form(QUERIES)
    if form is pd.DataFrame:
        rows, queries = rows.add_prefix("x"), queries.add_prefix("x")
    if form is scipy.sparse.csr_array and isinstance(model, naive_bayes.GaussianNB):
        queries = QUERIES
    labels = LABELS % n_classes
    labels = np.array(list("dcba"))[labels] if model in CLASSIFIERS else labels
    assert_same_answers(clone(model).fit(rows, labels), queries)


WITHOUT_EQUIVALENT = [
    *models.HMMS,
    "kernels.SpectrumKernel",
    "kernels.SubsequenceKernel",
    "linear_model.KernelPerceptron",
    "mcmc.Result",
    "naive_bayes.MixedNB",
]


@pytest.mark.parametrize("name", models.NAMES)
def test_every_model_is_converted_or_refused(name):
    model = models.fitted(name)
    if name in WITHOUT_EQUIVALENT:
        with pytest.raises(TypeError, match="no equivalent"):
            to_sklearn(model)
    else:
        assert type(converted(model)).__module__.startswith(("sklearn.", "scipy."))


@pytest.mark.parametrize("model", CLASSIFIERS + REGRESSORS + UNSUPERVISED, ids=name_of)
def test_the_twin_has_valid_parameters_and_shares_no_array(model):
    model = clone(model).fit(ROWS, LABELS)
    before = pickle.dumps(model)
    twin = to_sklearn(model)
    twin._validate_params()
    for value in vars(twin).values():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            value.fill(np.nan)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "model",
    [
        linear_model.LogisticRegression(),
        svm.LinearSVC(),
        svm.SVC(break_ties=True),
        naive_bayes.MultinomialNB(),
        naive_bayes.BernoulliNB(binarize=1),
    ],
    ids=name_of,
)
@pytest.mark.parametrize("weightless", [[0], [2], [0, 1, 3]])
def test_a_class_without_weight_stays_unpredicted(model, weightless):
    weights = np.isin(LABELS, weightless, invert=True)
    assert_same_answers(clone(model).fit(ROWS, LABELS, sample_weight=weights))


@pytest.mark.parametrize("model", [svm.SVC(probability=True), naive_bayes.ComplementNB()])
def test_a_class_without_weight_that_would_come_back_is_refused(model):
    with pytest.raises(ValueError, match="class without weight"):
        to_sklearn(clone(model).fit(ROWS, LABELS, sample_weight=LABELS > 0))


def products(a, b):
    return (a @ b.T + 1) ** 2


@pytest.mark.parametrize("kind", [svm.SVC, svm.SVR, svm.OneClassSVM])
def test_a_kernel_of_the_users_own(kind):
    assert_same_answers(kind(kernel=products).fit(ROWS, LABELS))
    model = kind(kernel="precomputed").fit(products(ROWS, ROWS), LABELS)
    assert_same_answers(model, products(QUERIES, ROWS))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_machine_without_support_vectors(form):
    assert_same_answers(svm.SVR(epsilon=100).fit(form(ROWS), LABELS))


def test_a_linear_kernel_whose_terms_cancel_is_refused():
    with pytest.raises(ValueError, match=r"rounding.*Standardise X"):
        to_sklearn(svm.SVC(kernel="linear").fit(ROWS * [1e7, 1, 1, 1, 1] + 1.7e9, LABELS))


def test_the_refusal_of_a_machine_without_a_margin_points_to_its_warning():
    with pytest.warns(ConvergenceWarning, match="no margin"):
        model = svm.NuSVC(nu=0.1, kernel="linear").fit(ROWS, np.arange(len(ROWS)) % 2)
    with pytest.raises(ValueError, match="did not converge"):
        to_sklearn(model)


def test_the_penalty_is_carried_over():
    twin = to_sklearn(linear_model.LogisticRegressionCV(Cs=[0.25], cv=2).fit(ROWS, LABELS))
    refitted = clone(twin).set_params(tol=1e-8, max_iter=1000).fit(ROWS, LABELS)
    assert_allclose(refitted.coef_, twin.coef_, atol=1e-3)


def test_gaussian_bayes_leaves_a_constant_column_out():
    model = naive_bayes.GaussianNB().fit(ROWS * [1, 0, 1, 1, 0], LABELS)
    assert_same_answers(model, QUERIES * [1, 1e6, 1, 1, 1])


@pytest.mark.parametrize(
    "model",
    [
        naive_bayes.MultinomialNB(alpha=0),
        naive_bayes.BernoulliNB(alpha=0),
        naive_bayes.BernoulliNB(alpha=1e-13),
        naive_bayes.CategoricalNB(alpha=0),
    ],
    ids=name_of,
)
def test_bayes_without_smoothing_is_refused(model):
    with pytest.raises(ValueError, match="Raise alpha"):
        to_sklearn(clone(model).fit(np.eye(4)[LABELS], LABELS))


def test_categorical_bayes_leaves_missing_and_unseen_cells_out():
    frame = pd.DataFrame(
        {"sky": ["sun", "rain", "fog", "sun"], "code": [-5, 70, 70, np.nan], "none": np.nan}
    )
    model = naive_bayes.CategoricalNB(min_categories=5).fit(frame, [0, 1, 1, 0])
    queries = {"sky": ["hail", None, "fog"], "code": [70, 3, np.nan], "none": [0, 1, np.nan]}
    assert_same_answers(model, pd.DataFrame(queries))
    assert_same_answers(naive_bayes.CategoricalNB().fit(ROWS.round(), LABELS), QUERIES.round())


def taxicab(a, b):
    return np.abs(a - b).sum()


@pytest.mark.parametrize(
    "settings",
    [
        {"metric": "cosine", "algorithm": "kd_tree"},
        {"metric": "correlation"},
        {"metric": "l1", "metric_params": {"w": [1, 2, 3, 4, 5]}},
        {"metric_params": {"p": 3}},
        {"metric": "seuclidean", "metric_params": {"V": ROWS.var(axis=0)}},
        {"metric": "mahalanobis", "metric_params": {"V": np.cov(ROWS.T)}, "n_jobs": 2},
        {"metric": taxicab},
    ],
    ids=lambda settings: str(settings.get("metric")).split(" at ")[0],
)
def test_neighbours_keep_their_distance(settings):
    model = neighbors.KNeighborsRegressor(**settings)
    assert_same_answers(model.fit(ROWS, ROWS[:, :2]))


def test_neighbours_with_several_outputs_or_given_distances():
    labels = np.column_stack([LABELS, 3 - LABELS])
    assert_same_answers(neighbors.KNeighborsClassifier().fit(ROWS, labels))
    search = neighbors.NearestNeighbors(n_neighbors=9).fit(ROWS)
    rows, queries = (search.kneighbors_graph(each, mode="distance") for each in (ROWS, QUERIES))
    model = neighbors.KNeighborsClassifier(metric="precomputed").fit(rows, LABELS)
    assert_same_answers(model, queries)


@pytest.mark.parametrize("marker", [np.nan, -1])
@pytest.mark.parametrize("form", [np.asarray, lambda rows: pd.DataFrame(rows).add_prefix("x")])
def test_the_imputer(marker, form):
    model = impute.KNNImputer(missing_values=marker, weights="distance", add_indicator=True)
    model.fit(form(with_gaps(ROWS, marker)))
    twin = assert_same_answers(model, form(with_gaps(QUERIES, marker)))
    assert_array_equal(twin.get_feature_names_out(), model.get_feature_names_out())


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("average", [False, True, 200])
def test_a_stream_goes_on_in_the_twin(average, n_classes):
    labels = LABELS % n_classes
    model = linear_model.SGDClassifier(average=average, shuffle=False)
    twin = to_sklearn(model.partial_fit(ROWS, labels, classes=range(n_classes)))
    for each in (model, twin):
        each.partial_fit(ROWS, labels)
    assert_allclose(twin.decision_function(QUERIES), model.decision_function(QUERIES))


def test_neighbours_with_missing_cells():
    model = neighbors.KNeighborsClassifier(metric="nan_euclidean").fit(with_gaps(ROWS), LABELS)
    assert_same_answers(model, with_gaps(QUERIES))


@pytest.mark.parametrize(
    ("model", "rows", "remedy"),
    [
        (impute.KNNImputer(), with_gaps(ROWS) + 1e9, "Centre X"),
        (impute.KNNImputer(missing_values=-9.9), np.float32(with_gaps(ROWS, -9.9)), "Use NaN"),
        (neighbors.KNeighborsClassifier(metric="braycurtis"), ROWS - ROWS.mean(), "negative"),
        (neighbors.NearestCentroid(), ROWS + 1e9, "Centre X"),
        (neighbors.LocalOutlierFactor(), ROWS * 1e-9, "Scale X up"),
        (neighbors.KernelDensity(kernel="cosine"), ROWS[:, :2], "another kernel"),
    ],
    ids=["imputer", "marker", "braycurtis", "centroids", "outliers", "density"],
)
def test_distances_that_the_peer_would_spoil_are_refused(model, rows, remedy):
    with pytest.raises(ValueError, match=remedy):
        to_sklearn(model.fit(rows, LABELS))


def test_an_ensemble_keeps_the_penalty_of_the_model_that_it_clones():
    model = multiclass.OneVsRestClassifier(linear_model.LogisticRegression(alpha=30))
    refitted = clone(to_sklearn(model.fit(ROWS, LABELS))).fit(ROWS, LABELS)
    assert_allclose(refitted.predict_proba(QUERIES), model.predict_proba(QUERIES), atol=1e-3)


@pytest.mark.parametrize("weights", [None, LABELS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    "model",
    [
        neighbors.KernelDensity(bandwidth="scott", algorithm="brute"),
        neighbors.KernelDensity(kernel="exponential", metric="manhattan"),
        neighbors.KernelDensity(kernel="epanechnikov", bandwidth=5),
        neighbors.KernelDensity(metric="minkowski", metric_params={"p": 3}),
    ],
    ids=name_of,
)
def test_densities(model, weights):
    rows, queries = (pd.DataFrame(each).add_prefix("x") for each in (ROWS, QUERIES))
    assert_same_answers(clone(model).fit(rows, sample_weight=weights), queries)


@pytest.mark.parametrize("tree", [spatial.KDTree, spatial.cKDTree])
def test_a_periodic_box_is_kept(tree):
    tree = tree(ROWS % 2, boxsize=2)
    twin = converted(tree)
    assert type(twin).__name__ == type(tree).__name__
    assert_allclose(twin.query(QUERIES % 2), tree.query(QUERIES % 2))


def test_trees():
    for tree in (
        neighbors.KDTree(ROWS, p=3),
        neighbors.BallTree(ROWS, metric="l1"),
        spatial.KDTree(ROWS),
    ):
        assert_allclose(converted(tree).query(QUERIES, k=3), tree.query(QUERIES, k=3))
    with pytest.raises(ValueError, match="refuses this metric"):
        to_sklearn(neighbors.BallTree(ROWS, metric="cosine"))


def test_neighbours_far_from_the_origin_get_a_tree_or_are_refused():
    rows, queries = np.tile(ROWS, 4) + 1e8, np.tile(QUERIES, 4) + 1e8
    twin = assert_same_answers(neighbors.KNeighborsClassifier().fit(rows, LABELS), queries)
    assert twin.algorithm == "ball_tree"
    with pytest.raises(ValueError, match="Centre X"):
        to_sklearn(neighbors.NearestNeighbors().fit(scipy.sparse.csr_array(rows)))
    with pytest.raises(ValueError, match="refuses this metric"):
        to_sklearn(neighbors.NearestNeighbors(p=3).fit(scipy.sparse.csr_array(ROWS)))


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(preprocessing.StandardScaler(), "passthrough", make_pipeline(svm.SVC())),
        ensemble.BaggingClassifier(linear_model.LogisticRegression(), 3, random_state=0),
        ensemble.StackingClassifier(
            [("svm", svm.LinearSVC()), ("bayes", naive_bayes.GaussianNB())],
            linear_model.LogisticRegression(),
            cv=2,
        ),
        multiclass.OneVsRestClassifier(svm.SVC()),
        calibration.CalibratedClassifierCV(svm.SVC(), cv=2),
        model_selection.GridSearchCV(svm.LinearSVC(), {"C": [0.1, 1]}, cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_our_models_are_found_inside_the_peers(model):
    assert_same_answers(clone(model).fit(ROWS, LABELS))


def test_what_is_not_a_fitted_model_is_refused():
    class Custom(svm.SVC):
        pass

    with pytest.raises(TypeError, match="subclass"):
        to_sklearn(Custom().fit(ROWS, LABELS))
    with pytest.raises(TypeError, match="model must be a fitted estimator"):
        to_sklearn(svm.SVC)
    for unfitted in (svm.SVC(), make_pipeline(svm.SVC())):
        with pytest.raises(NotFittedError):
            to_sklearn(unfitted)
