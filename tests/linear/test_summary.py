"""``LogisticRegression.summary``, and the columns that it and the separation warning name."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from statsmodels.discrete.discrete_model import Logit, MNLogit

from statrs_py.linear_model import LogisticRegression
from tests.linear.problems import make, storages
from tests.reference.logistic_summary import estimates


def summary(X, y, weights=None, *, robust=False, level=0.95, **parameters):
    model = LogisticRegression(C=np.inf, **parameters).fit(X, y, weights)
    return model.summary(X, y, weights, robust=robust, level=level)


def named(X):
    return pd.DataFrame(X, columns=list("abcdefgh"[: X.shape[1]]))


@given(st.integers(1, 6), st.integers(2, 4), st.integers(0, 999), storages, *[st.booleans()] * 3)
def test_equals_the_twin(n_cols, n_classes, seed, storage, is_weighted, robust, fit_intercept):
    X, y = make(400, n_cols, n_classes, density=0.6, signal=0.5, seed=seed)
    weights = np.random.default_rng(seed).integers(0, 4, 400) / 2 if is_weighted else None
    table = summary(storage(X), y, weights, robust=robust, fit_intercept=fit_intercept)
    coef, stderr = estimates(X, y, weights, robust=robust, fit_intercept=fit_intercept)
    assert_allclose(table["coef"], coef, atol=1e-9)
    assert_allclose(table["stderr"], stderr, rtol=1e-6)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(("peer", "n_classes"), [(Logit, 2), (MNLogit, 4)])
def test_equals_statsmodels(peer, n_classes, robust):
    X, y = make(6000, 5, n_classes)
    X = X * [1, 1e3, 1e-2, 1, 7] + [0, 5e3, 1, -40, 0]
    design = np.column_stack([np.ones(len(X)), X])
    fit = peer(y, design).fit(disp=0, cov_type="HC0" if robust else "nonrobust")
    low, high = fit.conf_int(0.1).reshape(-1, 2).T
    expected = {"coef": fit.params, "stderr": fit.bse, "z": fit.tvalues, "p": fit.pvalues}
    expected |= {"low": low, "high": high, "odds_ratio": np.exp(fit.params)}
    # A loose fit makes no difference.
    table = summary(X, y, robust=robust, level=0.9, tol=1e-2)
    assert list(table) == list(expected)
    for key, values in expected.items():
        assert_allclose(table[key], values.T.ravel(), rtol=1e-3 if key == "p" else 1e-6, atol=1e-12)


def test_a_two_by_two_table_gives_woolfs_interval():
    counts = np.array([40, 10, 20, 30])
    table = summary([[0], [0], [1], [1]], [0, 1, 0, 1], counts)
    assert_allclose(table["odds_ratio"], [0.25, 6])
    assert_allclose(table["stderr"][1], np.sqrt((1 / counts).sum()))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("robust", [False, True])
def test_offsets_units_and_repeats_change_no_test(storage, robust):
    X, y = make(500, 3, 3)
    weights = np.arange(500) % 3
    moved = storage(X * [1e3, 1e-150, 1e150] + [1.7e9, 0, 0])
    table = summary(moved, y, weights, robust=robust)
    clean = summary(X.repeat(weights, axis=0), y.repeat(weights), robust=robust)
    assert_allclose(table["z"].reshape(2, 4)[:, 1:], clean["z"].reshape(2, 4)[:, 1:], rtol=1e-5)


def test_class_weights_need_robust_errors():
    X, y = make(500, 3)
    with pytest.raises(ValueError, match=r"class_weight.*robust=True"):
        summary(X, y, class_weight="balanced")
    table = summary(X, y, robust=True, class_weight={0: 1, 1: 30})
    expected = estimates(X, y, robust=True, class_weights=[1, 30])
    assert_allclose([table["coef"], table["stderr"]], expected, rtol=1e-6)


@pytest.mark.parametrize("n_classes", [3, 4])
def test_a_class_without_weight_is_left_out(n_classes):
    X, y = make(600, 2, n_classes)
    table, clean = summary(X, y, y > 0), summary(X[y > 0], y[y > 0])
    pd.testing.assert_frame_equal(table.to_frame(), clean.to_frame(), rtol=1e-6)


def test_rows_are_named():
    X, y = make(300, 2, 3)
    assert summary(X, y > 0).names == ("intercept", "x0", "x1")
    assert summary(named(X), y > 0, fit_intercept=False).names == ("a", "b")
    table = summary(named(X).rename(columns={"b": "<b>"}), np.array(["no", "so-so", "yes"])[y])
    frame = table.to_frame()
    assert frame.index[[0, 1, -1]].tolist() == ["so-so: intercept", "so-so: a", "yes: <b>"]
    assert frame.loc["yes: a", "z"] == table["z"][4]
    assert repr(table).splitlines()[0].split() == list(table)
    assert "<b>" not in table._repr_html_()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_collinear_columns_are_named(n_classes):
    X, y = make(500, 3, n_classes)
    flags = np.eye(3)[np.arange(500) % 3]
    redundant = named(np.column_stack([X, flags, X[:, 0] - 2 * X[:, 2] + 5]))
    message = "columns 'a', 'c', 'g' are collinear; columns 'd', 'e', 'f' are collinear.*drop="
    with pytest.raises(ValueError, match=message):
        summary(redundant, y)
    with pytest.raises(ValueError, match="column 3 is constant"):
        summary(sparse.csr_array(np.column_stack([X, np.zeros(500)])), y)
    assert len(summary(np.column_stack([X, flags]), y, fit_intercept=False).names) % 6 == 0


def separated(kind):
    X, y = make(2000, 5, 4 if kind == "two groups" else 2)
    rare = np.zeros(2000)
    rare[np.flatnonzero(y)[:4]] = 1
    if kind == "two groups":
        X[:, 2] = X[:, 2].clip(-3, 3) + 10 * (y % 2)
    elif kind == "threshold":
        X[:, 2], y = X[:, 2] + 50, X[:, 2] > 0.3
    elif kind == "rare categories":
        X[:, 1], X[:, 3] = rare, 1 - rare * (np.arange(2000) != rare.argmax())
    elif kind == "sum":
        y = X[:, 1] + 2 * X[:, 4] > 0
    else:
        X[:, 4] = X[:, 1] + rare
    return X, y


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("two groups", "by column 'c'"),
        ("threshold", "by column 'c'"),
        ("rare categories", "by each of columns 'b', 'd'"),
        ("sum", "chiefly columns 'e', 'b'"),
        ("difference", "chiefly columns '[be]', '[be]'"),
    ],
)
def test_separating_columns_are_named(kind, cause):
    X, y = separated(kind)
    with pytest.warns(ConvergenceWarning, match=rf"{cause}\. "):
        model = LogisticRegression(C=np.inf).fit(named(X), y)
    with pytest.raises(ValueError, match=rf"{cause}\. "):
        model.summary(named(X), y)


def test_a_separating_column_keeps_its_number_among_empty_ones():
    X, y = separated("rare categories")
    wide = sparse.hstack([sparse.csr_array((2000, 100_000)), X[:, :3]], format="csr")
    with pytest.warns(ConvergenceWarning, match=r"by column 100001\. "):
        LogisticRegression(C=np.inf).fit(wide, y)


def test_what_has_no_standard_errors_is_refused():
    X, y = make(400, 3)
    model = LogisticRegression(C=np.inf)
    with pytest.raises(NotFittedError):
        model.summary(X, y)
    penalised = LogisticRegression(C=0.01).fit(X, y)
    with pytest.raises(ValueError, match=r"C=0\.01.*shrinks.*C=float"):
        penalised.summary(X, y)
    with pytest.raises(ValueError, match="does not maximise"):
        penalised.set_params(C=np.inf).summary(X, y)
    model.fit(X, y)
    for data in [(X[:200], y[:200]), (X, y, 1 + np.arange(400) % 5), (X, 1 - y)]:
        with pytest.raises(ValueError, match=r"does not maximise.*fitted on"):
            model.summary(*data)
    with pytest.raises(ValueError, match="level"):
        model.summary(X, y, level=95)
    with pytest.raises(ValueError, match="not among the classes"):
        model.summary(X, y + 1)
    with pytest.raises(ValueError, match="only one"):
        model.summary(X[y == 0], y[y == 0])
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=1).fit(X, y)
    with pytest.raises(ValueError, match="did not converge"):
        model.summary(X, y)


def test_too_many_coefficients_are_refused():
    X, y = sparse.vstack([sparse.eye_array(5000)] * 2, format="csr"), np.repeat([0, 1], 5000)
    with pytest.raises(ValueError, match=r"5,001 coefficients.*limit"):
        summary(X, y)
