"""One small fitted example of every model, for the tests that hold for them all."""

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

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

# Whole numbers, so that every model takes them and every dtype holds them exactly.
_GRID = np.arange(36)
Y = _GRID % 3
X = np.column_stack([4 * (k == Y) + _GRID * (k + 2) // 3 % 3 for k in range(3)]).astype(float)
QUERIES = X[::5, ::-1].copy()
WORDS = [["cart", "dogs", "bird"][k] + "aeiou"[i % 5] for i, k in enumerate(Y)]

# By saved name: unfitted estimators that take rows of numbers.
ESTIMATORS = {
    "neighbors.NearestNeighbors": neighbors.NearestNeighbors(n_neighbors=3),
    "neighbors.KNeighborsClassifier": neighbors.KNeighborsClassifier(weights="distance"),
    "neighbors.KNeighborsClassifierCV": neighbors.KNeighborsClassifierCV(n_neighbors=range(1, 6)),
    "neighbors.KNeighborsRegressor": neighbors.KNeighborsRegressor(p=1),
    "neighbors.RadiusNeighborsClassifier": neighbors.RadiusNeighborsClassifier(radius=4),
    "neighbors.RadiusNeighborsRegressor": neighbors.RadiusNeighborsRegressor(radius=4),
    "neighbors.KNeighborsTransformer": neighbors.KNeighborsTransformer(n_neighbors=3),
    "neighbors.RadiusNeighborsTransformer": neighbors.RadiusNeighborsTransformer(radius=1.5),
    "neighbors.LocalOutlierFactor": neighbors.LocalOutlierFactor(15, novelty=True),
    "neighbors.NearestCentroid": neighbors.NearestCentroid(shrink_threshold=0.1),
    "impute.KNNImputer": impute.KNNImputer(missing_values=2, weights="distance"),
    "neighbors.KernelDensity": neighbors.KernelDensity(bandwidth=2.0),
    "svm.SVC": svm.SVC(probability=True, random_state=0),
    "svm.SVCCV": svm.SVCCV([1, 10], [0.01, "scale"], cv=2),
    "svm.SVR": svm.SVR(kernel="poly"),
    "svm.NuSVC": svm.NuSVC(probability=True, random_state=0, nu=0.3),
    "svm.NuSVR": svm.NuSVR(),
    "svm.LinearSVR": svm.LinearSVR(epsilon=0.1),
    "svm.OneClassSVM": svm.OneClassSVM(),
    "svm.LinearSVC": svm.LinearSVC(),
    "linear_model.LogisticRegression": linear_model.LogisticRegression(),
    "linear_model.LogisticRegressionCV": linear_model.LogisticRegressionCV(Cs=3, cv=3),
    "linear_model.Perceptron": linear_model.Perceptron(random_state=0),
    "linear_model.SGDClassifier": linear_model.SGDClassifier(random_state=0),
    "linear_model.KernelPerceptron": linear_model.KernelPerceptron(random_state=0),
    "naive_bayes.GaussianNB": naive_bayes.GaussianNB(),
    "naive_bayes.CategoricalNB": naive_bayes.CategoricalNB(),
    "naive_bayes.MultinomialNB": naive_bayes.MultinomialNB(),
    "naive_bayes.BernoulliNB": naive_bayes.BernoulliNB(binarize=2),
    "naive_bayes.ComplementNB": naive_bayes.ComplementNB(),
    "naive_bayes.MixedNB": naive_bayes.MixedNB(kinds={0: "categorical"}),
    "preprocessing.TableEncoder": preprocessing.TableEncoder(
        kinds={0: "categorical"}, drop="first"
    ),
}

HMMS = {
    "hmm.CategoricalHMM": hmm.CategoricalHMM(2, random_state=0),
    "hmm.GaussianHMM": hmm.GaussianHMM(2, "full", random_state=0),
    "hmm.PoissonHMM": hmm.PoissonHMM(2, random_state=0),
    "hmm.MultinomialHMM": hmm.MultinomialHMM(2, random_state=0),
    "hmm.GMMHMM": hmm.GMMHMM(2, 2, random_state=0),
}

TRAINABLE = ESTIMATORS | HMMS

# Settings that take another path through the core.
VARIANTS = {
    "brute force": neighbors.KNeighborsClassifier(algorithm="brute"),
    "cosine neighbours": neighbors.KNeighborsRegressor(metric="cosine", weights="distance"),
    "linear SVC": svm.SVC(kernel="linear"),
    "Gaussian SVR": svm.SVR(),
    "hinge": svm.LinearSVC(loss="hinge"),
    "elastic net": linear_model.LogisticRegression(l1_ratio=0.5),
    "penalised perceptron": linear_model.Perceptron(penalty="elasticnet", max_iter=50, tol=1e-3),
    "averaged descent": linear_model.SGDClassifier(
        "log_loss", penalty="elasticnet", alpha=0.01, average=True, random_state=0
    ),
    "sparse encoder": preprocessing.TableEncoder(sparse_output=True, dtype=np.float32),
    "diagonal HMM": hmm.GaussianHMM(3, random_state=0),
    "tied mixtures": hmm.GMMHMM(2, 2, covariance_type="tied", random_state=0),
}


def log_density(x):
    return -x @ x / 2


OTHERS = {
    "neighbors.KDTree": lambda: neighbors.KDTree(X),
    "neighbors.BallTree": lambda: neighbors.BallTree(X, metric="manhattan"),
    "spatial.KDTree": lambda: spatial.KDTree(X.astype(np.float32)),
    "spatial.cKDTree": lambda: spatial.cKDTree(X, boxsize=[7, 0, 9]),
    "kernels.SpectrumKernel": lambda: svm.SVC(kernel=kernels.SpectrumKernel(2)).fit(WORDS, Y),
    "kernels.SubsequenceKernel": lambda: svm.SVR(kernel=kernels.SubsequenceKernel(2)).fit(WORDS, Y),
    "mcmc.Result": lambda: mcmc.metropolis(log_density, [0.0], chains=2, draws=800, rng=0),
}

NAMES = [*TRAINABLE, *OTHERS]
ALL_NAMES = [*NAMES, *VARIANTS]


def columns_for(model, rows):
    """A categorical HMM takes only the first column."""
    return rows[:, :1] if isinstance(model, hmm.CategoricalHMM) else rows


def training_data(model, rows, labels):
    """The positional arguments of ``fit``. An HMM takes no labels."""
    return [rows] if isinstance(model, hmm.BaseHMM) else [rows, labels]


def fit(model, rows, labels=Y, **arguments):
    return model.fit(*training_data(model, rows, labels), **arguments)


def fitted(name):
    if name in OTHERS:
        return OTHERS[name]()
    model = clone((TRAINABLE | VARIANTS)[name])
    return fit(model, columns_for(model, X))


def pipeline():
    encoder = make_pipeline("passthrough", fitted("preprocessing.TableEncoder"))
    return make_pipeline(encoder, naive_bayes.BernoulliNB()).fit(X, Y)


def queries_for(model):
    takes_words = isinstance(getattr(model, "kernel", None), kernels.StringKernel)
    return ["cat", "dog", "birds", ""] if takes_words else columns_for(model, QUERIES)


def answers(model, queries=None):
    """Everything that the model says about some queries, by method."""
    if isinstance(model, mcmc.Result):
        return {"draws": model.draws, "acceptance_rate": model.acceptance_rate}
    if queries is None:
        queries = queries_for(model)
    methods = ("predict", "predict_proba", "decision_function", "kneighbors", "query", "transform")
    if isinstance(model, neighbors.KernelDensity):
        methods += ("score_samples",)
    found = {m: getattr(model, m)(queries) for m in methods if hasattr(model, m)}
    if isinstance(model, neighbors.KNeighborsTransformer | neighbors.RadiusNeighborsTransformer):
        # A graph is too wide to be made dense.
        graph = found["transform"]
        found["transform"] = np.concatenate([graph.data, graph.indices, graph.indptr])
    return {m: said.toarray() if issparse(said) else np.asarray(said) for m, said in found.items()}
