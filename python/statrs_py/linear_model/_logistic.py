"""Binary and multinomial logistic regression."""

import math
from typing import Any, Self

import numpy as np

from statrs_py._base.callbacks import CallbackMixin, fit_with_callbacks
from statrs_py._base.estimator import Estimator, atomic
from statrs_py._base.linear_classifier import LinearClassifierMixin
from statrs_py._base.linear_fit import Options, check_options, fit_linear
from statrs_py._base.state import State
from statrs_py._inputs.parameters import check_choice, check_flag, check_real, unless_unset
from statrs_py._inputs.tables import require_fitted
from statrs_py._statrs import predictor as _core
from statrs_py._types import Floats, Matrix, RandomSource
from statrs_py._warn import warn_caller
from statrs_py.linear_model._summary import CoefficientSummary, summarise

_PEER_SOLVERS = "auto liblinear newton-cd newton-cd-gram newton-cg newton-cholesky sag saga"
_SOLVERS = ("lbfgs", "gd", *_PEER_SOLVERS.split())
_PENALTIES = ("deprecated", "l2", "l1", "elasticnet", None)


class LogisticRegression(CallbackMixin, LinearClassifierMixin, Estimator):
    """Logistic regression, multinomial for more than two classes.

    Minimises ``C Σ wᵢ logloss + l1_ratio ‖coef‖₁ + (1 − l1_ratio) ‖coef‖² / 2``. The intercept is
    not penalised. Columns need no centring or scaling.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, optional
        Another way to say ``l1_ratio=0``, ``l1_ratio=1``, the given ``l1_ratio`` and ``C=inf``.
    alpha : float, default=1.0
        The penalty's strength, ``1 / C``; 0 for no penalty. Set either this or ``C``.
    C : float, default=1.0
        The inverse of the penalty's strength; ``inf`` for no penalty.
    l1_ratio : float, default=0.0
        The share of the L1 penalty, from 0 to 1.
    dual : bool, default=False
        No effect: the primal and the dual problem have the same solution.
    tol : float, default=1e-4
        The fit ends when no entry of the mean gradient, for standardised columns, exceeds ``tol``,
        and the objective is estimated to be within a relative ``10 tol²`` of its minimum. A
        duality gap confirms that, unless Newton's method on tall data makes it needless.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        No effect, since the intercept is not penalised.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights. "balanced" gives each class the same total.
    random_state : int, Generator or None, default=None
        No effect: the solvers are deterministic.
    solver : str, default="lbfgs"
        "lbfgs" is a quasi-Newton method that starts from an estimated Hessian, and "gd" is gradient
        descent. The names of scikit-learn's other solvers, and "auto", run "lbfgs".
    max_iter : int, default=10000
        The most iterations of the whole fit.
    verbose : int, default=0
        If not 0, prints how the fit ended.
    warm_start : bool, default=False
        Start from the present ``coef_`` and ``intercept_``.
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
    solver_ : {"lbfgs", "gd"}
    n_iter_ : ndarray of shape (1,)
    loss_curve_ : ndarray of shape (n_iter_ + 1,)
        The least objective known at the start and after each iteration, divided by ``C Σ wᵢ``.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` was a frame with string column names.

    Examples
    --------
    >>> from statrs_py.linear_model import LogisticRegression
    >>> X = [[1_700_000_000], [1_700_000_001], [1_700_000_003], [1_700_000_004]]
    >>> model = LogisticRegression().fit(X, ["early", "early", "late", "late"])
    >>> model.predict([[1_700_000_005]]).tolist()
    ['late']
    >>> model.predict_proba([[1_700_000_002]]).round(3).tolist()
    [[0.5, 0.5]]
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        alpha: float = 1.0,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        random_state: RandomSource = None,
        solver: str = "lbfgs",
        max_iter: int = 10_000,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @atomic
    def fit(self, X: Matrix, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Find the coefficients.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts.
        **params
            For the callbacks, through scikit-learn's metadata routing.

        Returns
        -------
        self
        """
        options, warm = self._options(), check_flag("warm_start", self.warm_start)

        def fit(limit: int = options.max_iter) -> int:
            stage = options._replace(max_iter=limit, is_stage=limit < options.max_iter)
            n_iter, self.loss_curve_ = fit_linear(self, X, y, sample_weight, stage, warm=warm)
            self.n_iter_ = np.array([n_iter], dtype=np.int32)
            return n_iter

        fit_with_callbacks(self, fit, options.max_iter, X, y, sample_weight, params)
        return self

    @property
    def solver_(self) -> str:
        """The method that ``solver`` stands for."""
        require_fitted(self, "coef_")
        return "gd" if self.solver == "gd" else "lbfgs"

    def predict_proba(self, X: Matrix) -> Floats:
        """The probability of each class, in the order of ``classes_``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return _core.probabilities(*self._linear_terms(X), self.n_jobs, False)

    def predict_log_proba(self, X: Matrix) -> Floats:
        """The logarithm of `predict_proba`, finite even where that underflows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return _core.probabilities(*self._linear_terms(X), self.n_jobs, True)

    def summary(
        self,
        X: Matrix,
        y: Any,
        sample_weight: Any = None,
        *,
        level: float = 0.95,
        robust: bool = False,
    ) -> CoefficientSummary:
        """Standard errors, tests and intervals for a fit without a penalty.

        With more than two classes, each is compared with the first.

        Parameters
        ----------
        X, y, sample_weight
            As they were given to `fit`. A weight counts as so many observations.
        level : float, default=0.95
            The coverage of the intervals.
        robust : bool, default=False
            Whether to use the sandwich estimator (HC0), which holds even if the model does not.

        Returns
        -------
        CoefficientSummary
            A row for each coefficient, the intercept first.

        Raises
        ------
        ValueError
            If the fit was penalised, or if columns are collinear or separate the classes.

        Examples
        --------
        >>> from statrs_py.linear_model import LogisticRegression
        >>> X, y, counts = [[0], [0], [1], [1]], [0, 1, 0, 1], [40, 10, 20, 30]
        >>> model = LogisticRegression(C=float("inf")).fit(X, y, counts)
        >>> model.summary(X, y, counts)["odds_ratio"].round(3).tolist()
        [0.25, 6.0]
        """
        return summarise(self, self._options(), X, y, sample_weight, level, robust)

    @classmethod
    def _migrate(cls, state: State, version: int) -> State:
        return state | {"alpha": 1.0} if version == 1 else state

    def _options(self) -> Options:
        return self._options_at(*self._penalty())

    def _options_at(self, c: float, l1_ratio: float) -> Options:
        check_flag("dual", unless_unset(self.dual, False))
        solver = check_choice("solver", self.solver, _SOLVERS)
        return check_options(self, "logistic", c, l1_ratio, gradient_descent=solver == "gd")

    def _penalty(self) -> tuple[float, float]:
        """``C`` and ``l1_ratio``, after ``penalty`` has had its say."""
        penalty = check_choice("penalty", self.penalty, _PENALTIES)
        c = check_real("C", unless_unset(self.C, 1.0), 0, math.inf, "(]")
        strength = f"C={c:g}"
        if (alpha := check_real("alpha", self.alpha, 0, math.inf, "[)")) != 1:
            if c != 1:
                raise ValueError(
                    f"set alpha or its inverse C, not both: got {alpha=:g} and C={c:g}"
                )
            c, strength = inverse(alpha), f"{alpha=:g}"
        if self.l1_ratio is None and penalty == "elasticnet":
            raise ValueError("l1_ratio must be specified when penalty is 'elasticnet'")
        given = 0.0 if self.l1_ratio is None else check_real("l1_ratio", self.l1_ratio, 0, 1, "[]")
        ratio = {"l2": 0.0, "l1": 1.0, None: 0.0}.get(penalty, given)
        if given not in (0.0, ratio):
            warn_caller(f"penalty={penalty!r} overrides l1_ratio={given:g}", UserWarning)
        if penalty is None and c not in (1.0, math.inf):
            warn_caller(f"penalty=None overrides {strength}", UserWarning)
        return math.inf if penalty is None else c, ratio


def inverse(strength: float) -> float:
    """From ``alpha`` to ``C``, or back."""
    return 1 / strength if strength else math.inf
