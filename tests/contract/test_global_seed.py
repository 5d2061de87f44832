"""``random_state=None`` stands for NumPy's global generator, as in scikit-learn."""

import numpy as np
import pytest
from sklearn.datasets import make_classification

from statrs_py.hmm import GaussianHMM
from statrs_py.linear_model import KernelPerceptron, Perceptron, SGDClassifier
from statrs_py.svm import SVC

X, y = make_classification(80, n_features=5, flip_y=0.2, random_state=0)

RANDOM_RESULTS = {
    "SVC": lambda: SVC(probability=True).fit(X, y).predict_proba(X),
    "Perceptron": lambda: Perceptron(max_iter=2, random_state=None).fit(X, y).coef_,
    "KernelPerceptron": lambda: KernelPerceptron(max_iter=2, random_state=None).fit(X, y).alpha_,
    "SGDClassifier": lambda: SGDClassifier().fit(X, y).coef_,
    "GaussianHMM": lambda: GaussianHMM(2, n_iter=2).fit(X).sample(10)[0],
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", RANDOM_RESULTS)
def test_the_global_seed_makes_a_fit_repeatable(name):
    def after_seed(seed):
        np.random.seed(seed)  # noqa: NPY002
        return RANDOM_RESULTS[name]()

    assert np.array_equal(after_seed(0), after_seed(0))
    assert not np.array_equal(after_seed(0), after_seed(1))
