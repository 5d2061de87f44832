"""A converted model passes through skl2onnx, and onnxruntime gives our answers."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline

from statrs_py import impute, linear_model, naive_bayes, neighbors, svm, to_sklearn
from statrs_py.preprocessing import TableEncoder
from tests.export import cases

# skl2onnx reads attributes that scikit-learn is retiring.
pytestmark = pytest.mark.filterwarnings("ignore:Attribute `prob[AB]_`:FutureWarning")

ROWS, QUERIES = cases.ROWS, cases.QUERIES.astype(np.float32)


def run(model, inputs):
    """The outputs of the model's ONNX file, on a dictionary of matrices."""
    types = [
        (name, (StringTensorType if x.dtype == object else FloatTensorType)([None, x.shape[1]]))
        for name, x in inputs.items()
    ]
    options = (
        {"zipmap": False} if is_classifier(model) and hasattr(model, "predict_proba") else None
    )
    onnx = to_onnx(to_sklearn(model), initial_types=types, options=options)
    session = onnxruntime.InferenceSession(onnx.SerializeToString())
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs.values(), strict=True)))


def convertible(models):
    """Without those on which skl2onnx fails, as docs/export.md lists them."""
    faults = ("Radius", "weights='distance'", "'ovo'", "NearestCentroid")
    return [model for model in models if not any(fault in repr(model) for fault in faults)]


def by_column(frame):
    return {
        name: frame[[name]].to_numpy(np.float32)
        if frame[name].dtype.kind in "biuf"
        else frame[[name]].fillna("nan").to_numpy(object)
        for name in frame
    }


def assert_classifies_alike(model, queries, outputs):
    assert_array_equal(outputs[0], model.predict(queries))
    if hasattr(model, "predict_proba"):
        atol = 5e-3 if hasattr(model, "probA_") else 1e-4
        assert_allclose(outputs[1], model.predict_proba(queries), atol=atol)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("model", convertible(cases.CLASSIFIERS), ids=cases.name_of)
def test_classifiers(model, n_classes):
    model = clone(model).fit(ROWS, cases.LABELS % n_classes)
    assert_classifies_alike(model, QUERIES, run(model, {"X": QUERIES}))


@pytest.mark.parametrize("model", convertible(cases.REGRESSORS), ids=cases.name_of)
def test_regressors(model):
    model = clone(model).fit(ROWS, cases.LABELS)
    assert_allclose(run(model, {"X": QUERIES})[0].ravel(), model.predict(QUERIES), atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [svm.OneClassSVM(nu=0.2), neighbors.LocalOutlierFactor(novelty=True)],
    ids=cases.name_of,
)
def test_outlier_detectors(model):
    model = clone(model).fit(ROWS)
    labels, scores = run(model, {"X": QUERIES})
    assert_array_equal(labels.ravel(), model.predict(QUERIES))
    assert_allclose(scores.ravel(), model.decision_function(QUERIES), atol=1e-4)


def test_the_graph_of_neighbours():
    model = neighbors.KNeighborsTransformer().fit(ROWS)
    assert_allclose(run(model, {"X": QUERIES})[0], model.transform(QUERIES).toarray(), atol=1e-5)


def test_the_imputer():
    model, queries = impute.KNNImputer().fit(cases.with_gaps(ROWS)), cases.with_gaps(QUERIES)
    assert_allclose(run(model, {"X": queries})[0], model.transform(queries), atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"drop": "first", "min_frequency": 15},
        {"max_categories": 3, "handle_unknown": "infrequent_if_exist"},
    ],
    ids=str,
)
def test_the_encoder(settings):
    encoder = TableEncoder(kinds={"floor": "categorical"}, sparse_output=False, **settings)
    queries = cases.strangers()
    encoder.fit(cases.people(200, 0)[0])
    assert_allclose(run(encoder, by_column(queries))[0], encoder.transform(queries), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "is_sparse"),
    [
        (linear_model.LogisticRegressionCV(Cs=3), True),
        (svm.SVC(), True),
        (naive_bayes.GaussianNB(), True),
        (neighbors.KNeighborsClassifier(), False),
    ],
    ids=cases.name_of,
)
def test_a_pipeline_from_a_raw_frame(model, is_sparse):
    pipeline = make_pipeline(TableEncoder(sparse_output=is_sparse), clone(model))
    queries = cases.strangers()
    pipeline.fit(*cases.people(200, 0))
    assert_classifies_alike(pipeline, queries, run(pipeline, by_column(queries)))


def test_categorical_bayes():
    (frame, labels), columns = cases.people(200, 0), ["town", "job", "floor"]
    model, queries = naive_bayes.CategoricalNB().fit(frame[columns], labels), cases.strangers()
    assert_classifies_alike(model, queries[columns], run(model, by_column(queries[columns])))
