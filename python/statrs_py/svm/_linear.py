"""Linear support vector classification."""

from typing import Any, Self

from statrs_py._base.estimator import Estimator, atomic
from statrs_py._base.linear_classifier import LinearClassifierMixin
from statrs_py._base.linear_fit import check_options, fit_linear
from statrs_py._inputs.parameters import check_choice, check_flag, check_real
from statrs_py._types import Matrix, RandomSource


class LinearSVC(LinearClassifierMixin, Estimator):
    """A linear support vector classifier for millions of rows or columns.

    Minimises ``C Σ wᵢ loss + ‖coef‖² / 2``, or ``+ ‖coef‖₁``. The intercept is not penalised.
    Columns need no centring or scaling.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    dual : "auto" or bool, default="auto"
        No effect: the primal and the dual problem have the same solution.
    tol : float, default=1e-4
        Squared hinge: the fit ends when no entry of the mean gradient, for standardised columns,
        exceeds ``tol``, and the objective is estimated to be within a relative ``10 tol²`` of its
        minimum. Hinge: when the relative duality gap is at most ``tol / 10``.
    C : float, default=1.0
        The inverse of the penalty's strength. For a hard margin use `SVC` with ``C=inf``.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        Each class against the rest, or one hinge loss over all classes, which replaces ``loss``.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        No effect, since the intercept is not penalised.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights. "balanced" gives each class the same total.
    verbose : int, default=0
        If not 0, prints how the fit ended.
    random_state : int, Generator or None, default=None
        No effect: the solver is deterministic.
    max_iter : int, default=10000
        The most iterations of the whole fit, for each class.
    n_jobs : int or None, default=None
        Threads; None uses all.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    converged_ : bool
        If False, a ``ConvergenceWarning`` has said why.
    violation_ : float
        The smallest ``tol`` that the result meets.
    n_iter_ : int
        The most that any class took.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` was a frame with string column names.

    Examples
    --------
    >>> from statrs_py.svm import LinearSVC
    >>> X = [[100], [101], [103], [104]]
    >>> LinearSVC().fit(X, [0, 0, 1, 1]).predict(X).tolist()
    [0, 0, 1, 1]
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: str | bool = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: RandomSource = None,
        max_iter: int = 10_000,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @atomic
    def fit(self, X: Matrix, y: Any, sample_weight: Any = None) -> Self:
        """Find the coefficients.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        if self.dual != "auto":
            check_flag("dual", self.dual)
        loss = check_choice("loss", self.loss, ("squared_hinge", "hinge"))
        if check_choice("multi_class", self.multi_class, ("ovr", "crammer_singer")) != "ovr":
            loss = "crammer_singer"
        l1_ratio = float(check_choice("penalty", self.penalty, ("l2", "l1")) == "l1")
        options = check_options(self, loss, check_real("C", self.C, 0), l1_ratio)
        self.n_iter_, _ = fit_linear(self, X, y, sample_weight, options)
        return self
