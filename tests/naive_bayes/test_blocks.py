import numpy as np
import pytest
from scipy import sparse

from statrs_py.naive_bayes import CategoricalNB, GaussianNB, MixedNB, _blocks


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(_blocks, "_CELLS_PER_BLOCK", 27)


@pytest.mark.parametrize("make", [GaussianNB, CategoricalNB, MixedNB])
def test_sparse_rows_in_blocks_equal_dense_ones(make):
    rng = np.random.default_rng(0)
    # The first block has no weight, and the next lacks a class.
    X, y, weights = rng.poisson(0.7, (95, 3)), np.arange(95) // 32, np.arange(95) // 12
    expected = make().fit(X, y, weights).predict_proba(X)
    rows = sparse.coo_array(X)
    np.testing.assert_allclose(make().fit(rows, y, weights).predict_proba(rows), expected)


def test_an_error_says_where_its_block_starts():
    X = np.ones((30, 3))
    X[23, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN at row 3, .*from row 20 of X"):
        GaussianNB().fit(sparse.csr_array(X), np.arange(30) % 2)
