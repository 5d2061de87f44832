"""The one-class support vector machine."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from statrs_py._base.estimator import atomic
from statrs_py._inputs.parameters import check_real
from statrs_py._inputs.weights import check_sample_weight
from statrs_py._statrs import svm as _core
from statrs_py._types import Floats, Integers, Matrix
from statrs_py.svm._base import KernelMachine

_SIDES = np.array([-1, 1])


class OneClassSVM(OutlierMixin, KernelMachine):
    """Novelty detection: a region that holds all but a share ``nu`` of the training rows.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of the rows is outside, and at least this share are support vectors.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter
        As for :class:`SVC`.

    Attributes
    ----------
    dual_coef_ : ndarray or sparse matrix of shape (1, n_SV)
    intercept_, n_support_ : ndarray of shape (1,)
    offset_ : ndarray of shape (1,)
        The :meth:`score_samples` on the boundary, which is ``-intercept_``.
    n_iter_ : int
    support_, support_vectors_, coef_, converged_, violation_
        As for :class:`SVC`.

    Examples
    --------
    >>> from statrs_py.svm import OneClassSVM
    >>> model = OneClassSVM(gamma=0.1).fit([[0], [1], [2], [3]])
    >>> model.predict([[1.5], [9]])
    array([ 1, -1])
    """

    _balanced = False
    _predicts_by_sign = True

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    @atomic
    def fit(self, X: Matrix, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. A weight counts as that many copies of the row; ``y`` is not used."""
        settings = self._settings()
        nu = check_real("nu", self.nu, 0, 1, "(]")
        X = self._check_training_input(X)
        weights = check_sample_weight(sample_weight, self.shape_fit_[0])
        bounds = np.ones(self.shape_fit_[0]) if weights is None else weights
        data = self._fit_kernel(X, weights, self.gamma)
        self._keep_solution(X, _core.enclose(data, settings, bounds, nu))
        self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: Matrix) -> Floats:
        """Positive inside the region, and negative outside."""
        return self._values(X)[:, 0]

    def score_samples(self, X: Matrix) -> Floats:
        """The decision function without its intercept. Lower is more unusual."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Matrix) -> Integers:
        """1 for each row inside the region, and -1 for each outside."""
        return _SIDES.take(_core.winners(self._decisions(X), 2, False))
