import numpy as np
import pytest
from numpy.testing import assert_allclose

from statrs_py.kernels import SpectrumKernel, SubsequenceKernel
from statrs_py.svm import SVC


def test_letter(real_data):
    X, X_test, y, y_test = real_data.letter()
    assert SVC(C=10, gamma=1 / 16).fit(X, y).score(X_test, y_test) == pytest.approx(
        0.9728, abs=0.002
    )


def test_magic(real_data):
    X, X_test, y, y_test = real_data.magic()
    assert SVC(gamma=0.1).fit(X, y).score(X_test, y_test) == pytest.approx(0.8594, abs=0.002)


def test_textbook_hard_margin(real_data):
    example = real_data.document("textbook")["li_hang_7_1_7_2_hard_margin_svm"]
    model, expected = SVC(kernel="linear", C=np.inf).fit(**example["inputs"]), example["expected"]
    alpha = np.bincount(model.support_, np.abs(model.dual_coef_[0]))
    assert_allclose(alpha, expected["alpha"], rtol=1e-12)
    assert_allclose([*model.coef_[0], *model.intercept_], [*expected["w"], expected["b"]])


def test_unscaled_census_columns_with_the_linear_kernel(real_data):
    table = real_data.frame("adult")[:3000]
    X = table.select_dtypes("number")
    model = SVC(kernel="linear").fit(X, table["income"])
    assert model.converged_
    assert model.score(X, table["income"]) > 0.78


def test_spam_from_raw_text(real_data):
    table = real_data.frame("sms_spam")
    X, X_test, y, y_test = real_data.fifth_split(table["text"], table["label"])
    assert SVC(kernel=SpectrumKernel(3)).fit(X, y).score(X_test, y_test) > 0.98


@pytest.mark.parametrize("kernel", [SpectrumKernel(5), SubsequenceKernel(4)], ids=repr)
def test_splice_junctions_from_sequences(real_data, kernel):
    table = real_data.frame("splice")
    X, X_test, y, y_test = real_data.fifth_split(table["sequence"], table["class"])
    # These kernels do not see where in the sequence a motif is; the largest class has 52%.
    assert SVC(kernel=kernel).fit(X, y).score(X_test, y_test) > 0.6
