"""``C`` and ``gamma``, chosen by cross-validation."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from statrs_py._base.estimator import atomic
from statrs_py._base.kernel_model import PRECOMPUTED, Kernel, check_gamma, resolve_gamma
from statrs_py._base.tuning import Fold, Scorer, best_setting, check_grid, make_folds
from statrs_py._inputs.parameters import check_flag, check_real
from statrs_py._inputs.weights import class_weights
from statrs_py._progress import Bar
from statrs_py._statrs import svm as _core
from statrs_py._stats.seeds import estimator_generator
from statrs_py._types import Array, Floats, Integers, Matrix, RandomSource
from statrs_py._warn import warn_caller
from statrs_py.kernels import StringKernel
from statrs_py.svm._base import REMEDIES, multiplier_bounds
from statrs_py.svm._classifier import SVC
from statrs_py.svm._pairwise import Examples

# Divided by the variance of the rows in the kernel's space.
_DEFAULT_CS = np.array([0.1, 1, 10, 100, 1000])

# Times the value of "scale". Larger ones only blow up a polynomial or saturate a sigmoid.
_DEFAULT_GAMMAS = {
    "rbf": np.array([1 / 64, 1 / 16, 1 / 4, 1, 4]),
    "poly": np.array([1 / 16, 1 / 4, 1]),
    "sigmoid": np.array([1 / 16, 1 / 4, 1]),
}

# The variance of strings is judged from so many.
_STRING_SAMPLE = 100

_MOST_FITS = 10_000_000


class Grid(NamedTuple):
    Cs: Floats
    gammas: list[float | str]


class CoreFold(NamedTuple):
    train: Integers
    test: Integers
    class_weights: Floats
    gammas: Floats


class CoreSearch(NamedTuple):
    n_classes: int
    classes: Array
    weights: Floats
    costs: Floats
    folds: list[CoreFold]
    response: str
    seed: RandomSource
    perfect: float


class SVCCV(SVC):
    """:class:`SVC` with the best ``C`` and ``gamma`` of a grid, by cross-validation.

    The choice is that of ``GridSearchCV`` over :class:`SVC`, and is then fitted on all rows.

    Parameters
    ----------
    Cs : sequence of float, optional
        The candidates for ``C``. By default 0.1, 1, 10, 100 and 1000, which for the linear, a
        precomputed, a callable or a string kernel are divided by the rows' variance in its space.
    gammas : sequence of float, "scale" or "auto", optional
        The candidates for ``gamma``, for the kernels that have one. By default the value of "scale"
        times 1/64, 1/16, 1/4, 1 and 4 for "rbf", and times 1/16, 1/4 and 1 for the other two.
    cv : int, splitter or list of (train, test) rows, default=5
        An integer is a number of stratified folds, without shuffling.
    scoring : str or callable, optional
        The name of a scikit-learn scorer, or a function ``(model, X, y)``. By default the accuracy.
        Sample weights count in it. :meth:`score` is always the accuracy.
    drop_early : bool, default=True
        Whether to skip the other folds of a setting that perfect scores on them could not make the
        best. It never changes the choice.
    kernel, degree, coef0, shrinking, probability, tol, cache_size, class_weight
        As in :class:`SVC`.
    verbose, max_iter, decision_function_shape, break_ties, random_state
        As in :class:`SVC`.

    Attributes
    ----------
    C_, gamma_ : float
        The setting with the best score; of equals, the first ``C`` and then the first ``gamma``.
        ``gamma_`` is None if the kernel has none.
    Cs_, gammas_ : ndarray
        The candidates, in the order given. ``gammas_`` is one NaN if the kernel has no ``gamma``.
    scores_ : ndarray of shape (len(Cs_), len(gammas_))
        Each setting's mean score over the folds, or NaN if it was dropped early.
    fold_scores_ : ndarray of shape (n_folds, len(Cs_), len(gammas_))
        Its score on each fold, or NaN on those that were skipped.
    best_score_ : float
    converged_ : bool
        Whether every fit met ``tol``, those on the folds too. ``violation_`` is the final fit's.

    The other attributes are those of :class:`SVC`.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from statrs_py.svm import SVCCV
    >>> X, y = make_circles(100, noise=0.05, factor=0.5, random_state=0)
    >>> model = SVCCV(Cs=[1, 10], gammas=[0.001, 1]).fit(X, y)
    >>> model.C_, model.gamma_, model.best_score_
    (1.0, 1.0, 1.0)
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        Cs: Sequence[float] | None = None,
        gammas: Sequence[float | str] | None = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        drop_early: bool = True,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: RandomSource = None,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.drop_early = drop_early
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    @atomic
    def fit(self, X: Matrix, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Scores the grid, and fits the best setting. ``groups`` goes to the splitter."""
        check_flag("drop_early", self.drop_early)
        examples = self._check_examples(X, y, sample_weight)
        rows, codes, weights = examples.X, examples.codes, examples.sample_weight
        folds = make_folds(self.cv, X, self.classes_, codes, weights, groups)
        methods = [m for m in ("predict", "decision_function", "predict_proba") if hasattr(self, m)]
        scorer = Scorer(self.scoring, self.classes_, codes, weights, methods)
        data = self._fit_kernel(rows, weights, gamma=1.0)
        grid = self._grid(data, examples)
        if (n_fits := len(grid.Cs) * len(grid.gammas) * len(folds)) > _MOST_FITS:
            raise ValueError(f"Cs, gammas and cv make {n_fits:,} fits, over {_MOST_FITS:,}")
        failures: list[str] = []
        if scorer.method is None:
            scores, all_converged = self._score_models(X, examples, grid, folds, scorer)
        else:
            scores, failures = self._score_responses(data, examples, grid, folds, scorer)
            all_converged = not failures

        self.scores_, best = best_setting(scores)
        self.fold_scores_ = scores.transpose(2, 0, 1).copy()
        self.Cs_ = grid.Cs
        self.gammas_ = np.array([resolve_gamma(gamma, rows, weights) for gamma in grid.gammas])
        self.best_score_, self.C_ = float(self.scores_[best]), float(self.Cs_[best[0]])
        self.gamma_ = float(self.gammas_[best[1]]) if self._has_gamma() else None
        if self.gamma_ is not None:
            data = self._fit_kernel(rows, weights, self.gamma_)
        self._fit_machines(data, examples, self.C_)
        if not all_converged:
            self.converged_, self.fit_status_ = False, 1
        if failures:
            warn_caller(
                f"{len(failures)} of SVCCV's fits on folds stopped above tol={self.tol:g}, which "
                f"may affect its choice. The first did so because {REMEDIES[failures[0]]}.",
                ConvergenceWarning,
            )
        return self

    def _has_gamma(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel in _DEFAULT_GAMMAS

    def _grid(self, data: tuple[Kernel, Matrix], examples: Examples) -> Grid:
        weights = examples.sample_weight
        if self.Cs is not None:
            Cs = check_grid("Cs", self.Cs, partial(check_real, low=0, ends="(]"), "[1, 10, 100]")
        else:
            Cs = _DEFAULT_CS / (1.0 if self._has_gamma() else _kernel_variance(data, weights))
        multiplier_bounds(Cs[np.isfinite(Cs)].max(initial=1), examples.weights, len(examples.codes))
        gammas: list[float | str] = [np.nan]
        if self.gammas is not None:
            check_grid("gammas", self.gammas, check_gamma, "[0.01, 0.1, 1]")
        if self._has_gamma() and self.gammas is not None:
            gammas = [check_gamma("gammas", gamma) for gamma in self.gammas]
        elif self._has_gamma():
            gammas = list(_DEFAULT_GAMMAS[self.kernel] * resolve_gamma("scale", data[1], weights))
        return Grid(Cs, gammas)

    def _score_responses(
        self,
        data: tuple[Kernel, Matrix],
        examples: Examples,
        grid: Grid,
        folds: list[Fold],
        scorer: Scorer,
    ) -> tuple[Floats, list[str]]:
        """The scores by ``C``, ``gamma`` and fold, and why each fit that stopped short did so."""
        costs, places = np.unique(grid.Cs, return_inverse=True)
        response = self._response(scorer)
        search = CoreSearch(
            n_classes=len(self.classes_),
            classes=examples.codes,
            weights=examples.sample_weight_or_ones(),
            costs=costs,
            folds=[self._core_fold(fold, examples, grid) for fold in folds],
            response=response,
            seed=estimator_generator(self.random_state) if response == "probabilities" else None,
            perfect=scorer.perfect if self.drop_early else np.inf,
        )

        def score(fold: int, responses: Floats) -> Floats:
            values: Array = responses[:, :, 0] if responses.shape[2] == 1 else responses
            if scorer.method == "predict":
                values = values.astype(np.intp)
            return scorer.of_responses(values, folds[fold].test)

        scores, failures = _core.search(data, self._settings(), search, score)
        return scores.reshape(len(costs), len(grid.gammas), len(folds))[places], failures

    def _response(self, scorer: Scorer) -> str:
        """The core's name for what the scorer's method returns."""
        if scorer.method == "predict":
            return "untied class" if self._breaks_ties() else "class"
        if scorer.method == "predict_proba":
            return "probabilities"
        is_by_class = self.decision_function_shape == "ovr" and len(self.classes_) > 2
        return "class scores" if is_by_class else "pair values"

    def _core_fold(self, fold: Fold, examples: Examples, grid: Grid) -> CoreFold:
        """Balanced class weights and ``gamma="scale"`` follow the training rows alone."""
        counts = np.bincount(fold.train, minlength=len(examples.codes))
        weights = counts * examples.sample_weight_or_ones()
        factors = class_weights(self.class_weight, self.classes_, examples.codes, weights)
        gammas = [resolve_gamma(gamma, examples.X, weights) for gamma in grid.gammas]
        return CoreFold(*fold, factors, np.array(gammas if self._has_gamma() else [0.0]))

    def _score_models(
        self, X: Matrix, examples: Examples, grid: Grid, folds: list[Fold], scorer: Scorer
    ) -> tuple[Floats, bool]:
        """For a scorer that may look at anything: it gets each fold's own :class:`SVC`.

        Also returns whether all of them converged. One that did not has warned for itself.
        """
        from sklearn.utils import _safe_indexing as take

        shared = {
            name: getattr(self, name) for name in SVC._get_param_names() if name in vars(self)
        }
        labels, weights = self.classes_[examples.codes], examples.sample_weight
        # The scorer sees the rows as they were passed, if they can be indexed so.
        X = examples.X if hasattr(X, "tocsr") or self.kernel == "precomputed" else X
        scores = np.empty((len(grid.Cs), len(grid.gammas), len(folds)))
        all_converged = True
        with Bar() as bar:
            for number, (train, test) in enumerate(folds):
                X_train, X_test = take(X, train), take(X, test)
                if self.kernel == "precomputed":
                    X_train, X_test = X_train[:, train], X_test[:, train]
                settings = product(enumerate(grid.Cs), enumerate(grid.gammas))
                for done, ((i, C), (j, gamma)) in enumerate(settings):
                    bar.show((number + done / scores[:, :, 0].size) / len(folds))
                    model = SVC(C=C, gamma=gamma if self._has_gamma() else "scale", **shared)
                    model.fit(X_train, labels[train], None if weights is None else weights[train])
                    scores[i, j, number] = scorer.of_model(model, X_test, test)
                    all_converged &= model.converged_
        return scores, all_converged


def _kernel_variance(data: tuple[Kernel, Matrix], weights: Floats | None) -> float:
    """The mean squared distance of the rows from their mean, in the kernel's space; 1 if none."""
    kernel, X = data
    if isinstance(kernel, StringKernel):
        strings = X if weights is None else X[weights > 0]
        X, weights = kernel(strings[:: -(-len(strings) // _STRING_SAMPLE)]), None
    elif kernel != PRECOMPUTED:
        return 1 / resolve_gamma("scale", X, weights)
    if X.shape[0] != X.shape[1]:
        # The search says what is wrong with it.
        return 1.0
    shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
    variance = shares @ (X.diagonal() - np.einsum("ij,j->i", X, shares))
    return float(variance) if 1e-200 < variance < 1e200 else 1.0
