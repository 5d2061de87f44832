"""Linear support vector regression."""

from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from statrs_py._base.estimator import Estimator, atomic
from statrs_py._base.linear_classifier import dense_coefficients
from statrs_py._base.linear_fit import allow_for_cancelling, check_options, explain
from statrs_py._base.scoring import RegressorMixin
from statrs_py._inputs.labels import check_target
from statrs_py._inputs.parameters import check_choice, check_flag, check_real
from statrs_py._inputs.tables import check_rows, require_fitted
from statrs_py._inputs.weights import check_sample_weight
from statrs_py._statrs import linear as _core
from statrs_py._statrs import predictor
from statrs_py._types import Floats, Matrix, RandomSource
from statrs_py._warn import warn_caller

# What each loss has on either side of the tube.
_HINGES = {"epsilon_insensitive": "hinge", "squared_epsilon_insensitive": "squared_hinge"}


class LinearSVR(RegressorMixin, Estimator):
    """Linear support vector regression for millions of rows or columns.

    Minimises ``C Σ wᵢ loss + ‖coef‖² / 2``. The intercept is not penalised, so neither the columns
    nor ``y`` need centring.

    Parameters
    ----------
    epsilon : float, default=0.0
        The half-width of the tube within which errors are free, in the units of ``y``.
    tol : float, default=1e-4
        As for the hinge and the squared hinge of :class:`LinearSVC`, in units of the spread of
        ``y``.
    C : float, default=1.0
        The inverse of the penalty's strength.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        The error beyond the tube, or its square.
    fit_intercept : bool, default=True
    intercept_scaling, dual, random_state
        No effect, as for :class:`LinearSVC`.
    verbose : int, default=0
        If not 0, prints how the fit ended.
    max_iter : int, default=10000
        The most iterations of the whole fit.
    n_jobs : int or None, default=None
        Threads; None uses all.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    converged_, violation_, n_iter_, n_features_in_, feature_names_in_
        As for :class:`LinearSVC`.

    Examples
    --------
    >>> from statrs_py.svm import LinearSVR
    >>> model = LinearSVR(C=10).fit([[0], [1], [2], [3], [4]], [100, 102, 150, 106, 108])
    >>> model.coef_.round(3), model.intercept_.round(3)
    (array([2.]), array([100.]))
    """

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: str | bool = "auto",
        verbose: int = 0,
        random_state: RandomSource = None,
        max_iter: int = 10_000,
        n_jobs: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @atomic
    def fit(self, X: Matrix, y: Any, sample_weight: Any = None) -> Self:
        """Find the coefficients. A weight counts as that many copies of the row."""
        if self.dual != "auto":
            check_flag("dual", self.dual)
        hinge = _HINGES[check_choice("loss", self.loss, tuple(_HINGES))]
        epsilon = check_real("epsilon", self.epsilon, 0, ends="[)")
        options = check_options(self, hinge, check_real("C", self.C, 0), 0.0)
        X = check_rows(self, X, reset=True)
        targets = check_target(y, X.shape[0]).astype(np.float64, copy=False)
        weights = check_sample_weight(sample_weight, X.shape[0])
        found = _core.regress(X, targets, epsilon, weights, options)
        self.coef_, self.intercept_ = found["coef"][0], found["intercept"]
        self.n_iter_ = found["n_iter"]

        # The part of the intercept that the columns cancel, in units of the range of y.
        least, most = targets.min(), targets.max()
        cancelled = (self.intercept_ - self.intercept_.clip(least, most)) / (most - least or 1.0)
        outcome, self.violation_ = allow_for_cancelling(
            found["outcome"], found["violation"], cancelled, options.tol
        )
        self.converged_ = outcome == "converged"
        if self.verbose:
            print(f"LinearSVR: {self.n_iter_} iterations, violation of {self.violation_:.2g}")
        if not self.converged_:
            cause = explain(outcome, self.n_iter_, self.violation_, options)
            warn_caller(f"LinearSVR did not converge: {cause}", ConvergenceWarning)
        return self

    def predict(self, X: Matrix) -> Floats:
        """``X @ coef_ + intercept_``."""
        require_fitted(self, "coef_")
        X = check_rows(self, X, reset=False)
        coef = dense_coefficients(self.coef_).reshape(1, -1)
        return predictor.scores(X, coef, np.atleast_1d(self.intercept_), self.n_jobs)[:, 0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
