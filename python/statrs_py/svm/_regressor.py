"""Support vector regression."""

from typing import Any, Self

from statrs_py._base.estimator import atomic
from statrs_py._base.scoring import RegressorMixin
from statrs_py._inputs.labels import check_target
from statrs_py._inputs.parameters import check_real
from statrs_py._inputs.weights import check_sample_weight
from statrs_py._statrs import svm as _core
from statrs_py._types import Floats, Matrix
from statrs_py.svm._base import KernelMachine, multiplier_bounds


class SVR(RegressorMixin, KernelMachine):
    """Support vector regression, which ignores errors of up to ``epsilon``.

    Parameters
    ----------
    C : float, default=1.0
        The cost per unit of error beyond ``epsilon``. ``float("inf")`` allows none.
    epsilon : float, default=0.1
        The half-width of the tube within which errors are free, in the units of ``y``.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter
        As for :class:`SVC`.

    Attributes
    ----------
    dual_coef_ : ndarray or sparse matrix of shape (1, n_SV)
    intercept_, n_support_ : ndarray of shape (1,)
    n_iter_ : int
    support_, support_vectors_, coef_, converged_, violation_
        As for :class:`SVC`.

    Examples
    --------
    >>> from statrs_py.svm import SVR
    >>> model = SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [1], [2]], [0, 2, 4])
    >>> model.predict([[0], [2]])
    array([0.5, 3.5])
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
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
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    @atomic
    def fit(self, X: Matrix, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row's weight multiplies its ``C``; weight 0 leaves it out."""
        settings = self._settings()
        epsilon = check_real("epsilon", self.epsilon, 0, ends="[)")
        X = self._check_training_input(X)
        n_rows = self.shape_fit_[0]
        targets = check_target(y, n_rows)
        weights = check_sample_weight(sample_weight, n_rows)
        bounds = multiplier_bounds(self.C, weights, n_rows)
        data = self._fit_kernel(X, weights, self.gamma)
        self._keep_solution(X, _core.regress(data, settings, targets, bounds, epsilon))
        return self

    def predict(self, X: Matrix) -> Floats:
        """The fitted function at each row."""
        return self._values(X)[:, 0]
