"""Small classification problems, and how well a model has solved one."""

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

from tests.reference import linear as reference

storages = st.sampled_from([np.asarray, sparse.csr_array])


def make(n_rows, n_cols, n_classes=2, *, density=1.0, signal=1.5, seed=0):
    """Correlated columns and noisy labels, with every class present."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_cols)) + rng.normal(size=(n_rows, 1))
    X *= rng.random(X.shape) < density
    scores = X @ rng.normal(size=(n_cols, n_classes))
    y = (signal * scores / (scores.std() + 1e-9) + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:n_classes] = range(n_classes)
    return X, y


@st.composite
def problems(draw, most_classes=4):
    """X, y and sample weights."""
    n_rows, seed = draw(st.integers(5, 150)), draw(st.integers(0, 1000))
    shape = n_rows, draw(st.integers(1, 12)), draw(st.integers(2, most_classes))
    X, y = make(*shape, density=draw(st.sampled_from([0.3, 1.0])), seed=seed)
    weights = np.random.default_rng(seed).uniform(0.1, 3, n_rows) if draw(st.booleans()) else None
    return X, y, weights


def _terms(model, X, y):
    if hasattr(model, "loss"):
        loss = model.loss if model.multi_class == "ovr" else model.multi_class
        return loss, X, y, model.coef_, model.intercept_, model.C, float(model.penalty == "l1")
    return "logistic", X, y, model.coef_, model.intercept_, model.C, model.l1_ratio


def objective(model, X, y, weights=None):
    return reference.objective(*_terms(model, X, y), weights)


def violation(model, X, y, weights=None):
    return reference.violation(*_terms(model, X, y), weights, model.fit_intercept)


def room_below(model, X, y, weights=None):
    """The share of the objective that SciPy can still take off it."""
    return 1 - reference.descend(*_terms(model, X, y), weights) / objective(model, X, y, weights)


def in_row_space(X):
    """No more columns than rows, and the same minimum under a ridge penalty with an intercept."""
    left, singular, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    return left * singular
