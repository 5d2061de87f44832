"""Logistic regression that chooses its penalty by cross-validation."""

import math
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from statrs_py._base.callbacks import fit_with_callbacks
from statrs_py._base.estimator import atomic
from statrs_py._base.linear_fit import require_classes
from statrs_py._base.tuning import Scorer, best_setting, check_grid, find_scorer, make_folds
from statrs_py._inputs.labels import encode_labels
from statrs_py._inputs.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_real,
    unless_unset,
)
from statrs_py._inputs.tables import check_rows, require_fitted
from statrs_py._inputs.weights import check_sample_weight
from statrs_py._types import Array, Floats, Matrix, RandomSource
from statrs_py._warn import warn_caller
from statrs_py.linear_model._logistic import LogisticRegression, inverse
from statrs_py.linear_model._paths import Paths, Training

_N_PENALTIES = 10


class LogisticRegressionCV(LogisticRegression):
    """`LogisticRegression` with ``C`` and ``l1_ratio`` chosen by cross-validation.

    The result is that of a grid search, but each fold follows the path from the strongest penalty
    to the weakest, and the folds run side by side. Of equal scores the first ``C`` wins, and then
    the first ``l1_ratio``.

    Parameters
    ----------
    alphas : int, list of float or None, default=None
        The values of ``alpha``, which is ``1 / C``, or how many to space evenly in the logarithm
        from 1e4 to 1e-4. Set either this or ``Cs``.
    Cs : int or list of float, default=10
        The values of ``C``, or how many to space evenly in the logarithm from 1e-4 to 1e4.
    l1_ratios : list of float or None, default=None
        The values of ``l1_ratio``; None for the L2 penalty alone.
    fit_intercept : bool, default=True
    cv : int, splitter, list of (train, test) rows or None, default=None
        A number stands for stratified folds in the order of the rows, and None for five.
    dual : bool, default=False
        No effect: the primal and the dual problem have the same solution.
    penalty : {"l2", "l1", "elasticnet"}, optional
        Another way to say ``l1_ratios=[0]``, ``l1_ratios=[1]`` and the given ``l1_ratios``.
    scoring : str, callable or None, default=None
        A scikit-learn scorer or its name; None for accuracy. `score` uses it too.
    solver : str, default="lbfgs"
        As in `LogisticRegression`.
    tol : float, default=1e-4
        For each fit, as in `LogisticRegression`.
    max_iter : int, default=10000
        The most iterations of each fit.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights in the fits, but not in the scores. "balanced" gives each
        class the same total among the rows of each fit.
    n_jobs : int or None, default=None
        Threads; None uses all.
    verbose : int, default=0
        If not 0, prints the choice and how the last fit ended.
    refit : bool, default=True
        Fit all the rows at the setting of best mean score. If False, each fold takes its own best
        setting, and ``C_``, ``l1_ratio_``, ``coef_`` and ``intercept_`` are their means.
    intercept_scaling : float, default=1
        No effect, since the intercept is not penalised.
    random_state : int, Generator or None, default=None
        No effect: the solvers are deterministic. To shuffle the folds, pass a splitter.
    use_legacy_attributes : bool or None, default=None
        Whether the attributes have the shapes of scikit-learn up to 1.9, not those listed below.
        None means yes, unless ``alphas``, which came with 1.10, is given.
        ``C_`` and ``l1_ratio_`` then repeat for each row of ``coef_``. ``scores_`` and
        ``coefs_paths_`` are dictionaries by the class of such a row, and ``n_iter_`` has a first
        axis of length 1. Their other axes begin (n_folds, n_Cs, n_l1_ratios), without the last
        if ``l1_ratios`` is None.

    Attributes
    ----------
    alpha_, C_, l1_ratio_ : float
    alphas_, Cs_, l1_ratios_ : ndarray
        The grid. ``l1_ratios_`` is ``[None]`` if ``l1_ratios`` is None.
    scores_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, len(coef_), n_features + 1)
        The coefficients of every fit, and then its intercept if ``fit_intercept``.
    n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    converged_ : bool
        Whether every fit did. If False, a ``ConvergenceWarning`` has said which and why.
    violation_ : float
        The smallest ``tol`` that every fit meets.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` was a frame with string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from statrs_py.linear_model import LogisticRegressionCV
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LogisticRegressionCV(Cs=[0.01, 10, 1e4], use_legacy_attributes=False).fit(X, y)
    >>> model.scores_.mean(axis=0).round(2).tolist()
    [[0.86, 0.97, 0.97]]
    >>> model.C_
    10.0
    """

    # Under metadata routing, groups reach the splitter without being asked for.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        *,
        alphas: int | Sequence[float] | Floats | None = None,
        Cs: int | Sequence[float] | Floats = _N_PENALTIES,
        l1_ratios: Sequence[float] | Floats | None = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = None,
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 10_000,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: RandomSource = None,
        use_legacy_attributes: bool | None = None,
    ) -> None:
        self.alphas = alphas
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes

    @atomic
    def fit(
        self, X: Matrix, y: Any, sample_weight: Any = None, *, groups: Any = None, **params: Any
    ) -> Self:
        """Score every setting on every fold, and keep the best.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts, in the fits and in the scores.
        groups : array-like of shape (n_samples,), optional
            For a splitter such as ``GroupKFold``.
        **params
            For the callbacks, through scikit-learn's metadata routing.

        Returns
        -------
        self
        """
        search = partial(self._search, X, y, sample_weight, groups)
        fit_with_callbacks(self, search, None, X, y, sample_weight, params)
        return self

    def _search(self, X: Matrix, y: Any, sample_weight: Any, groups: Any) -> None:
        (alphas, Cs), ratios = self._grids_of_alpha_and_c(), self._grid_of_ratios()
        options, refit = self._options_at(Cs[0], ratios[0]), check_flag("refit", self.refit)
        is_legacy = self._is_legacy()
        rows = check_rows(self, X, reset=True)
        classes, codes = encode_labels(y, rows.shape[0])
        require_classes(self, classes)
        weights = check_sample_weight(sample_weight, len(codes))
        scorer = Scorer(unless_unset(self.scoring), classes, codes, weights)
        folds = make_folds(self.cv, X, classes, codes, weights, groups)
        training = Training(rows, classes, codes, weights, self.class_weight)
        paths = Paths(training, folds, Cs, ratios, options)
        scores = paths.scores(scorer, X, getattr(self, "feature_names_in_", None))

        voters = [scores] if refit else np.split(scores, len(folds))
        best_c, best_ratio = np.transpose([best_setting(voter.T)[1] for voter in voters])
        alpha, c, ratio = map(
            float, (alphas[best_c].mean(), Cs[best_c].mean(), ratios[best_ratio].mean())
        )
        if not refit:
            # The mean is of the parameter that was given.
            alpha, c = (alpha, inverse(alpha)) if self._has_alphas() else (inverse(c), c)
        if self.verbose:
            print(f"{type(self).__name__}: chose C={c:g} and l1_ratio={ratio:g}")
        self.classes_, self.converged_, self.violation_ = classes, True, 0.0
        if refit:
            training.fit(self, options._replace(c=c, l1_ratio=ratio))
        else:
            mean = paths.coefficients[np.arange(len(folds)), best_ratio, best_c].mean(axis=0)
            self.coef_, self.intercept_ = paths.split(mean)
        self.converged_ &= paths.warn_unless_converged(type(self).__name__)
        self.violation_ = max(self.violation_, float(paths.violations.max()))

        has_ratios = unless_unset(self.l1_ratios) is not None
        self.Cs_, self.l1_ratios_ = Cs, ratios if has_ratios else np.array([None])
        self.alphas_, self.alpha_ = alphas, alpha
        self.C_: Any = c
        self.l1_ratio_: Any = ratio
        self.scores_: Any = scores
        self.coefs_paths_: Any = paths.coefficients
        self.n_iter_ = paths.n_iter
        if is_legacy:
            self._reshape_as_legacy(has_ratios)

    def score(self, X: Matrix, y: Any, sample_weight: Any = None) -> float:
        """The score of these rows by ``scoring``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        if unless_unset(self.scoring) is None:
            return super().score(X, y, sample_weight)
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(find_scorer(self.scoring)(self, X, y, **weights))

    def _is_legacy(self) -> bool:
        choice = unless_unset(self.use_legacy_attributes)
        return (
            self.alphas is None if choice is None else check_flag("use_legacy_attributes", choice)
        )

    def _has_alphas(self) -> bool:
        """Whether the grid is ``alphas``. Either gives way to the other if it is 10."""
        if self.alphas is None or _is_default_grid(self.Cs):
            return self.alphas is not None
        if not _is_default_grid(self.alphas):
            raise ValueError("set alphas or their inverses Cs, not both")
        return False

    def _grids_of_alpha_and_c(self) -> tuple[Floats, Floats]:
        has_alphas = self._has_alphas()
        name, ends, first = ("alphas", "[)", 4) if has_alphas else ("Cs", "(]", -4)
        values = unless_unset(getattr(self, name), _N_PENALTIES)
        if isinstance(values, Integral):
            values = np.logspace(first, -first, check_integer(name, values, 1, 100_000))
        check = partial(check_real, low=0, high=math.inf, ends=ends)
        given = check_grid(name, values, check, "[0.1, 1, 10]")
        inverses = np.array([inverse(value) for value in given.tolist()])
        return (given, inverses) if has_alphas else (inverses, given)

    def _grid_of_ratios(self) -> Floats:
        """``l1_ratios``, after ``penalty`` has had its say."""
        penalty = check_choice("penalty", self.penalty, ("deprecated", "l2", "l1", "elasticnet"))
        if unless_unset(self.l1_ratios) is None:
            if penalty == "elasticnet":
                raise ValueError("l1_ratios must be specified when penalty is 'elasticnet'")
            return np.array([float(penalty == "l1")])
        given = check_grid(
            "l1_ratios", self.l1_ratios, lambda name, r: check_real(name, r, 0, 1, "[]"), "[0.5, 1]"
        )
        ratios = np.full(len(given), float(penalty == "l1")) if penalty in ("l1", "l2") else given
        if (ratios != given).any():
            warn_caller(f"penalty={penalty!r} overrides l1_ratios={given.tolist()}", UserWarning)
        return ratios

    def _penalty(self) -> tuple[float, float]:
        require_fitted(self, "C_")
        return float(np.ravel(self.C_)[0]), float(np.ravel(self.l1_ratio_)[0])

    def _reshape_as_legacy(self, has_ratios: bool) -> None:
        def reshaped(values: Array) -> Array:
            return values.swapaxes(1, 2) if has_ratios else values[:, 0]

        labels = self.classes_.tolist()[-len(self.coef_) :]
        self.C_ = np.full(len(labels), self.C_)
        self.l1_ratio_ = np.full(len(labels), self.l1_ratio_)
        self.scores_ = {label: reshaped(self.scores_).copy() for label in labels}
        by_class = np.moveaxis(reshaped(self.coefs_paths_), -2, 0)
        self.coefs_paths_ = dict(zip(labels, by_class, strict=True))
        self.n_iter_ = reshaped(self.n_iter_)[None]


def _is_default_grid(values: Any) -> bool:
    values = unless_unset(values, _N_PENALTIES)
    return isinstance(values, Integral) and int(values) == _N_PENALTIES
