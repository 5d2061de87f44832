import numpy as np
import scipy.sparse

from statrs_py.kernels import SpectrumKernel, SubsequenceKernel
from statrs_py.svm import SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM


def noisy(n_rows, n_cols, n_classes=2):
    rng = np.random.default_rng(0)
    y = rng.integers(0, n_classes, n_rows)
    return rng.normal(size=(n_rows, n_cols)) + np.eye(n_cols)[y], y


def dna(count, length):
    rng = np.random.default_rng(0)
    return ["".join(row) for row in rng.choice(list("ACGT"), (count, length))], np.arange(count) % 2


def fitted(model, X, y):
    model.fit(X, y)
    outputs = [
        getattr(model, m)(X[:100]) for m in ("predict", "predict_proba") if hasattr(model, m)
    ]
    return [model.support_, model.intercept_, model.n_iter_, *outputs]


def searched(n_cols, n_classes):
    model = SVCCV([0.1, 1, 100], [0.002, 0.02], cv=4)
    return [*fitted(model, *noisy(300, n_cols, n_classes)), np.nan_to_num(model.fold_scores_)]


def sparse_regression():
    X, y = noisy(400, 30)
    return fitted(SVR(kernel="poly"), scipy.sparse.csr_array(X * (np.linspace(0, 2, 30) < X)), y)


def endless_fit(model, X, y):
    return lambda: model.fit(X, y)


def endless_prediction():
    model, queries = SVC(C=0.01).fit(*noisy(6000, 2)), np.zeros((5_000_000, 2))
    return lambda: model.decision_function(queries)


REPEATABLE = {
    "two classes": lambda: fitted(SVC(), *noisy(900, 5)),
    "kept rows": lambda: fitted(SVC(), *noisy(400, 50)),
    "probabilities": lambda: fitted(SVC(probability=True, random_state=0), *noisy(240, 4, 4)),
    "nu": lambda: fitted(NuSVC(nu=0.7), *noisy(900, 5)) + fitted(NuSVR(), *noisy(900, 5)),
    "pivoting": lambda: fitted(SVC(kernel="linear", C=1e5), *noisy(300, 3)),
    "sparse regression": sparse_regression,
    "one class": lambda: fitted(OneClassSVM(tol=1e-6), *noisy(400, 3)),
    "strings": lambda: fitted(SVC(kernel=SpectrumKernel(4)), *dna(300, 30)),
    "search": lambda: searched(4, 3),
    "search with a table": lambda: searched(80, 2),
}

ENDLESS = {
    "fit": lambda: endless_fit(SVC(C=100), *noisy(200_000, 10)),
    "many classes": lambda: endless_fit(SVC(C=100), *noisy(200_000, 10, 10)),
    "strings": lambda: endless_fit(SVC(kernel=SubsequenceKernel(12)), *dna(1000, 300)),
    "search": lambda: endless_fit(SVCCV(np.geomspace(1, 1e4, 200)), *noisy(6000, 10)),
    "prediction": endless_prediction,
}
