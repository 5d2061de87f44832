"""Which converter each class has, and finding our models inside scikit-learn's."""

import copy
import importlib
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from statrs_py._base.export import bayes, kernel_machines, linear, neighbors, tables
from statrs_py._base.export.common import inexact, unfitted_twin
from statrs_py._base.state import Persistent
from statrs_py.linear_model import LogisticRegression
from statrs_py.preprocessing import TableEncoder

Converter = Callable[[Any, type], Any]

_FAMILIES: list[tuple[str, str, Converter]] = [
    ("linear_model", "LogisticRegression LogisticRegressionCV", linear.logistic),
    ("linear_model", "Perceptron", linear.linear),
    ("linear_model", "SGDClassifier", linear.descent),
    ("svm", "LinearSVC LinearSVR", linear.linear),
    ("svm", "SVC SVCCV NuSVC SVR NuSVR OneClassSVM", kernel_machines.kernel_machine),
    ("naive_bayes", "GaussianNB", bayes.gaussian),
    ("naive_bayes", "MultinomialNB", bayes.multinomial),
    ("naive_bayes", "ComplementNB", bayes.complement),
    ("naive_bayes", "BernoulliNB", bayes.bernoulli),
    ("naive_bayes", "CategoricalNB", bayes.categorical),
    ("neighbors", "NearestNeighbors KNeighborsClassifierCV", neighbors.searcher),
    ("neighbors", "KNeighborsClassifier RadiusNeighborsClassifier", neighbors.searcher),
    ("neighbors", "KNeighborsRegressor RadiusNeighborsRegressor", neighbors.searcher),
    ("neighbors", "KNeighborsTransformer RadiusNeighborsTransformer", neighbors.searcher),
    ("neighbors", "LocalOutlierFactor", neighbors.outlier_factor),
    ("neighbors", "NearestCentroid", neighbors.centroids),
    ("neighbors", "KernelDensity", neighbors.density),
    ("impute", "KNNImputer", neighbors.imputer),
    ("neighbors", "KDTree BallTree", neighbors.tree),
    ("spatial", "KDTree cKDTree", neighbors.spatial_tree),
    ("preprocessing", "TableEncoder", tables.table_encoder),
]
CONVERTERS = {
    f"{family}.{name}": converter
    for family, names, converter in _FAMILIES
    for name in names.split()
}

# The others have the same module and name in scikit-learn, without any "CV".
_PEERS = {
    "preprocessing.TableEncoder": "sklearn.compose.ColumnTransformer",
    "spatial.KDTree": "scipy.spatial.KDTree",
    "spatial.cKDTree": "scipy.spatial.cKDTree",
}


def export(model: Any) -> Any:
    if not isinstance(model, Persistent | BaseEstimator):
        raise TypeError(f"model must be a fitted estimator or a tree, got a {type(model).__name__}")
    if isinstance(model, Persistent):
        _find(model)
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    return _converted(model)


def _find(model: Persistent) -> tuple[Converter, type]:
    package, _, module = type(model).__module__.partition(".")
    name = f"{module.split('.')[0]}.{type(model).__name__}"
    if package != "statrs_py":
        raise TypeError(
            f"cannot convert a {type(model).__name__}: the code of a subclass would be lost"
        )
    if name not in CONVERTERS:
        raise TypeError(f"scikit-learn has no equivalent of {name}. Keep it with statrs_py.save")
    module, _, peer = _PEERS.get(name, f"sklearn.{name.removesuffix('CV')}").rpartition(".")
    return CONVERTERS[name], getattr(importlib.import_module(module), peer)


def _converted(value: Any) -> Any:
    """A deep copy, with scikit-learn's model for each of ours."""
    if isinstance(value, Persistent):
        converter, peer = _find(value)
        if isinstance(value, BaseEstimator) and not any(name.endswith("_") for name in vars(value)):
            # An ensemble keeps the model that it clones.
            if type(value) is LogisticRegression:
                return linear.unfitted_logistic(value, peer)
            return unfitted_twin(value, peer, transformers=[])
        return converter(value, peer)
    if isinstance(value, BaseSearchCV) and hasattr(value, "cv_results_"):
        check_is_fitted(value, "best_estimator_", msg="this %(name)s has no model: set refit=True")
        return _converted(value.best_estimator_)
    if isinstance(value, BaseEstimator):
        return _converted_container(value)
    if type(value) in (list, tuple):
        return type(value)(map(_converted, value))
    if isinstance(value, dict):
        twin = copy.copy(value)
        for key, item in value.items():
            twin[key] = _converted(item)
        return twin
    if type(value) is np.ndarray and value.dtype == object and value.ndim > 0:
        return np.frompyfunc(_converted, 1, 1)(value)
    # Calibration keeps its models in plain objects.
    if type(value).__module__ == "sklearn.calibration":
        return _converted_container(value)
    return copy.deepcopy(value)


def _converted_container(container: Any) -> Any:
    twin = copy.copy(container)
    vars(twin).update(_converted(vars(container)))
    if isinstance(container, Pipeline):
        pairs = zip(container.steps, twin.steps, strict=True)
        steps = [(old, new) for (_, old), (_, new) in pairs if isinstance(old, BaseEstimator)]
        for (old, new), (old_next, new_next) in pairwise(steps):
            _connect(_end(old, -1), _end(new, -1), _end(old_next, 0), _end(new_next, 0))
    return twin


def _end(step: Any, position: int) -> Any:
    """The first or last step within a step."""
    if isinstance(step, Pipeline):
        return _end(step[position], position)
    if isinstance(step, BaseSearchCV):
        return _end(getattr(step, "best_estimator_", None), position)
    return step


def _encoders(old: Any, new: Any) -> Iterator[tuple[TableEncoder, Any]]:
    """The encoders whose outputs are among those of a step, each with its twin."""
    if isinstance(old, TableEncoder):
        yield old, new
    elif isinstance(old, ColumnTransformer | FeatureUnion):
        parts = "transformer_list" if isinstance(old, FeatureUnion) else "transformers_"
        for own, twin in zip(getattr(old, parts, ()), getattr(new, parts, ()), strict=True):
            yield from _encoders(_end(own[1], -1), _end(twin[1], -1))


def _connect(old: Any, new: Any, old_next: Any, new_next: Any) -> None:
    """An encoder's twin gives no frames, and some models take sparse rows only here."""
    for encoder, columns in _encoders(old, new):
        if isinstance(new_next, BaseEstimator) and not get_tags(new_next).input_tags.sparse:
            columns.sparse_output_ = False
            if isinstance(new, ColumnTransformer):
                new.sparse_output_ = False
        if "feature_names_in_" in getattr(new_next, "__dict__", ()):
            takes_arrays = isinstance(old_next, Persistent) and type(old_next) is not TableEncoder
            if encoder is not old or not takes_arrays:
                cause = "the next step needs the names of its outputs. Fit without set_output"
                raise inexact(encoder, cause)
            del new_next.feature_names_in_
