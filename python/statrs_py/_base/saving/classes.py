"""The classes that a file may hold. A name in a file is only ever a key of this table."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

from statrs_py import (
    hmm,
    impute,
    kernels,
    linear_model,
    mcmc,
    naive_bayes,
    neighbors,
    preprocessing,
    spatial,
    svm,
)
from statrs_py._base.estimator import Estimator
from statrs_py._base.saving import shapes
from statrs_py._base.state import Persistent, State


@dataclass(frozen=True)
class SavedClass:
    cls: type[Persistent]
    check_shapes: Callable[[shapes.Entries], None] | None

    def check(self, state: State) -> None:
        """Raises ``ValueError`` unless the state's entries fit the class and each other."""
        entries = shapes.Entries(self.cls, state)
        for name in state:
            if name.startswith("__") or callable(getattr(self.cls, name, None)):
                raise entries.error(name, "would hide a method")
        is_fitted = True
        if issubclass(self.cls, Estimator):
            entries.require(*inspect.signature(self.cls).parameters)
            is_fitted = any(name.endswith("_") for name in state)
        if self.check_shapes and is_fitted:
            self.check_shapes(entries)


SAVED_CLASSES = {
    f"{module.__name__.removeprefix('statrs_py.')}.{name}": SavedClass(getattr(module, name), check)
    for module, names, check in [
        (neighbors, "KDTree BallTree", shapes.tree),
        (spatial, "KDTree cKDTree", shapes.tree),
        (neighbors, "KernelDensity", shapes.density),
        (neighbors, "NearestNeighbors", shapes.neighbours),
        (neighbors, "KNeighborsClassifier KNeighborsClassifierCV", shapes.voters),
        (neighbors, "RadiusNeighborsClassifier", shapes.voters),
        (neighbors, "KNeighborsRegressor RadiusNeighborsRegressor", shapes.averagers),
        (neighbors, "KNeighborsTransformer RadiusNeighborsTransformer", shapes.neighbours),
        (neighbors, "LocalOutlierFactor", shapes.outlier_factors),
        (neighbors, "NearestCentroid", shapes.centroids),
        (impute, "KNNImputer", shapes.donors),
        (kernels, "SpectrumKernel SubsequenceKernel", None),
        (svm, "SVC NuSVC", shapes.one_versus_one),
        (svm, "SVCCV", shapes.tuned_one_versus_one),
        (svm, "SVR NuSVR OneClassSVM", shapes.one_expansion),
        (svm, "LinearSVC", shapes.linear),
        (svm, "LinearSVR", shapes.linear_regressor),
        (linear_model, "LogisticRegression LogisticRegressionCV Perceptron", shapes.linear),
        (linear_model, "SGDClassifier", shapes.descent),
        (linear_model, "KernelPerceptron", shapes.one_versus_rest),
        (naive_bayes, "GaussianNB", shapes.gaussian_bayes),
        (naive_bayes, "CategoricalNB", shapes.categorical_bayes),
        (naive_bayes, "MultinomialNB BernoulliNB ComplementNB", shapes.count_bayes),
        (naive_bayes, "MixedNB", shapes.mixed_bayes),
        (preprocessing, "TableEncoder", shapes.table_encoder),
        (hmm, "CategoricalHMM GaussianHMM PoissonHMM MultinomialHMM GMMHMM", shapes.hidden_markov),
        (hmm, "ConvergenceMonitor", None),
        (mcmc, "Result", shapes.run),
    ]
    for name in names.split()
}


def find_class(name: str) -> SavedClass:
    if name not in SAVED_CLASSES:
        raise ValueError(f"it holds a {name!r}, which this release of statrs_py does not have")
    return SAVED_CLASSES[name]


def saved_name(cls: type) -> str:
    for name, known in SAVED_CLASSES.items():
        if known.cls is cls:
            return name
    raise TypeError(f"cannot save a {cls.__name__}: a subclass is code, so it needs pickle")
