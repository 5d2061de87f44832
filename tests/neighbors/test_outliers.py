import numpy as np
import pytest
import sklearn.neighbors as peer
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from statrs_py.neighbors import LocalOutlierFactor, _base
from tests.reference import neighbors as reference

X, Q = np.random.default_rng(0).standard_t(3, size=(2, 100, 3))


@parametrize_with_checks([LocalOutlierFactor(5), LocalOutlierFactor(5, novelty=True)])
@pytest.mark.filterwarnings("ignore:Duplicate values")
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@given(st.integers(0, 2**32), st.integers(1, 59), st.sampled_from([1, 3, 20]))
def test_factors_equal_the_reference_among_ties(seed, k, n_cols):
    rng = np.random.default_rng(seed)
    rows, queries = rng.integers(0, 4, (2, 60, n_cols))
    rows[:, 0] = rng.permutation(60)
    model = LocalOutlierFactor(k, novelty=True).fit(rows)
    assert_allclose(-model.negative_outlier_factor_, reference.outlier_factors(rows, k), 1e-9)
    assert_allclose(
        -model.score_samples(queries), reference.outlier_factors(rows, k, queries), 1e-9
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("settings", [{}, {"contamination": 0.2, "p": 1}, {"metric": "cosine"}])
def test_results_equal_scikit_learns_in_chunks(settings, dtype, monkeypatch):
    monkeypatch.setattr(_base, "_NEIGHBORS_AT_ONCE", 500)
    rows, queries = X.astype(dtype), Q.astype(dtype)
    ours, theirs = LocalOutlierFactor(**settings), peer.LocalOutlierFactor(**settings)
    assert_array_equal(ours.fit_predict(rows), theirs.fit_predict(rows), strict=True)
    found, expected = (
        m.set_params(novelty=True).decision_function(queries) for m in (ours, theirs)
    )
    assert_allclose(found, expected, atol=1e-4 if dtype == "f4" else 1e-10, strict=True)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize("unit", [1e-200, 1e-12, 1e200])
def test_the_unit_of_the_distances_changes_no_factor(unit):
    found = LocalOutlierFactor().fit(X * unit).negative_outlier_factor_
    assert_allclose(-found, reference.outlier_factors(X, 20), 1e-5)


def test_too_many_duplicates_get_a_warning_and_finite_factors():
    with pytest.warns(UserWarning, match="Duplicate values"):
        model = LocalOutlierFactor(3).fit(np.r_[X, np.zeros((5, 3))])
    assert np.isfinite(model.negative_outlier_factor_).all()
    assert_allclose(model.negative_outlier_factor_[-5:], -1)
    assert_array_equal(LocalOutlierFactor(3).fit_predict(0 * X), 1)


def test_a_row_that_shares_no_column_is_an_outlier():
    model = LocalOutlierFactor(metric="nan_euclidean", contamination=0.01)
    assert model.fit_predict(np.r_[X, [[np.nan] * 3]])[-1] == -1


def test_too_few_rows_use_all_the_others():
    with pytest.warns(UserWarning, match="only 9 rows"):
        assert LocalOutlierFactor().fit(X[:9]).n_neighbors_ == 8


def test_each_method_belongs_to_one_setting_of_novelty():
    assert not hasattr(LocalOutlierFactor(novelty=True), "fit_predict")
    for method in ("predict", "decision_function", "score_samples"):
        assert not hasattr(LocalOutlierFactor(), method)


@pytest.mark.parametrize("contamination", [0, 0.6, "some"])
def test_a_bad_contamination_is_named(contamination):
    with pytest.raises(ValueError, match="contamination"):
        LocalOutlierFactor(contamination=contamination).fit(X)
