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


class KernelRegressor(RegressorMixin, KernelMachine):
    C: float
    gamma: float | str

    def _tube(self) -> tuple[float, float | None]:
        """``epsilon``, and the ``nu`` that takes its place if there is one."""
        raise NotImplementedError

    @atomic
    def fit(self, X: Matrix, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row's weight multiplies its ``C``; weight 0 leaves it out."""
        settings = self._settings()
        epsilon, nu = self._tube()
        X = self._check_training_input(X)
        n_rows = self.shape_fit_[0]
        targets = check_target(y, n_rows)
        weights = check_sample_weight(sample_weight, n_rows)
        bounds = multiplier_bounds(self.C, weights, n_rows)
        data = self._fit_kernel(X, weights, self.gamma)
        self._keep_solution(X, _core.regress(data, settings, targets, bounds, epsilon, nu))
        return self

    def predict(self, X: Matrix) -> Floats:
        """The fitted function at each row."""
        return self._values(X)[:, 0]


class SVR(KernelRegressor):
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

    def _tube(self) -> tuple[float, float | None]:
        return check_real("epsilon", self.epsilon, 0, ends="[)"), None


class NuSVR(KernelRegressor):
    """Support vector regression whose tube leaves out a share ``nu`` of the rows.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of the weight is outside the tube. At least this share is support
        vectors, unless the tube has shrunk to nothing.
    C : float, default=1.0
        The cost per unit of error beyond the tube.
    kernel, degree, gamma, coef0, shrinking, tol, cache_size, verbose, max_iter
        As for :class:`SVC`.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, n_iter_
        As for :class:`SVR`.
    converged_, violation_
        As for :class:`SVC`.

    Examples
    --------
    >>> from statrs_py.svm import NuSVR
    >>> model = NuSVR(kernel="linear", C=10).fit([[0], [1], [2]], [0, 2, 4])
    >>> model.predict([[3]]).round(3)
    array([6.])
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    def _tube(self) -> tuple[float, float | None]:
        return 0.0, check_real("nu", self.nu, 0, 1, "(]")
