"""The fits of ``LogisticRegressionCV`` on its folds, and their scores on the held-out rows."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from statrs_py._base.linear_classifier import WeightedClasses
from statrs_py._base.linear_fit import Options, allow_for_cancelling, explain, solve_linear
from statrs_py._base.tuning import Fold, Scorer
from statrs_py._inputs.weights import row_weights
from statrs_py._progress import Bar
from statrs_py._statrs import linear as _core
from statrs_py._statrs import predictor
from statrs_py._types import Array, Floats, Integers, Matrix
from statrs_py._warn import warn_caller
from statrs_py.linear_model._logistic import LogisticRegression

# The settings of a fold are scored together, up to so many decision values at a time.
_MOST_VALUES = 2**21


class TrainingRows(NamedTuple):
    """Some of the rows, as the core reads them: it sees only the classes that have weight."""

    rows: Integers
    labels: Array
    weights: Floats | None
    n_classes: int


class Training(NamedTuple):
    """The checked arguments of ``fit``."""

    X: Matrix
    classes: Array
    codes: Array
    sample_weight: Floats | None
    class_weight: Any

    def select(self, rows: Integers) -> tuple[WeightedClasses, TrainingRows]:
        """What a fit of these rows alone would see."""
        codes = self.codes[rows]
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        weights = row_weights(weights, self.class_weight, self.classes, codes)
        weighted = WeightedClasses.of(len(self.classes), codes, weights)
        return weighted, TrainingRows(rows, weighted.renumber(codes), weights, weighted.n_weighted)

    def fit(self, model: LogisticRegression, options: Options) -> None:
        """Fits all the rows."""
        weighted, (_, labels, weights, _) = self.select(np.arange(len(self.codes)))
        solve_linear(model, self.classes, weighted, (self.X, labels, weights), options, warm=False)


class Paths:
    """Fits every setting on every fold. The arrays' first axes are fold, ``l1_ratio`` and ``C``."""

    def __init__(
        self, training: Training, folds: list[Fold], Cs: Floats, ratios: Floats, options: Options
    ) -> None:
        self._training, self._folds, self._options = training, folds, options
        self._Cs, self._ratios = Cs, ratios
        n_classes, self._n_columns = len(training.classes), training.X.shape[1]
        weighted, parts = zip(*(training.select(fold.train) for fold in folds), strict=True)
        self.coefficients, outcomes, violations, n_iter, is_used = _core.fit_paths(
            training.X, list(parts), n_classes if n_classes > 2 else 1, Cs, ratios, options
        )
        shape = len(folds), len(ratios), len(Cs)
        self.coefficients = self.coefficients.reshape(*shape, *self.coefficients.shape[2:])
        sizes = np.abs(self._intercepts(self.coefficients)).max(axis=-1).ravel()
        worst = sizes.argmax()
        outcomes[worst], violations[worst] = allow_for_cancelling(
            outcomes[worst], violations[worst], sizes, options.tol
        )
        self._outcomes, self.violations = np.reshape(outcomes, shape), violations.reshape(shape)
        self.n_iter = n_iter.reshape(shape)
        self._is_used: Array = is_used.reshape(*shape[:2], -1).max(axis=1)
        self._restore_weightless_classes(weighted)

    def _restore_weightless_classes(self, weighted: tuple[WeightedClasses, ...]) -> None:
        if all(classes.has_weight.all() for classes in weighted):
            return
        # Only an intercept keeps such a class from being predicted, even if none was fitted.
        if not self._options.fit_intercept:
            self.coefficients = np.insert(self.coefficients, self._n_columns, 0, axis=-1)
        for fits, classes in zip(self.coefficients, weighted, strict=True):
            for fit in fits.reshape(-1, *fits.shape[2:]):
                found = fit[: classes.n_weighted if classes.n_weighted > 2 else 1]
                fit[:] = np.column_stack(classes.expand(*self.split(found), softmax=True))

    def split(self, fits: Floats) -> tuple[Floats, Floats]:
        """The coefficients and the intercepts in a part of ``coefficients``."""
        return fits[..., : self._n_columns].copy(), self._intercepts(fits)

    def _intercepts(self, fits: Floats) -> Floats:
        return fits[..., self._n_columns :].sum(axis=-1)

    def scores(self, scorer: Scorer, given: Matrix, names: Array | None) -> Floats:
        """Of each fit, on the test rows of its fold.

        A scorer that may look at anything gets the rows as ``given``, with their ``names``.
        """
        scores = np.empty(self.n_iter.shape)
        with Bar() as bar:
            for number, (fold, out) in enumerate(zip(self._folds, scores, strict=True)):
                fits = self.coefficients[number].reshape(out.size, *self.coefficients.shape[3:])
                if scorer.method is None:
                    out.flat[:] = self._score_models(scorer, fits, fold.test, given, names)
                else:
                    out.flat[:] = self._score_responses(
                        scorer, fits, fold.test, self._is_used[number]
                    )
                bar.show((number + 1) / len(scores))
        return scores

    def _score_models(
        self, scorer: Scorer, fits: Floats, test: Integers, given: Matrix, names: Array | None
    ) -> list[float]:
        from sklearn.utils import _safe_indexing as take

        X, scores = take(self._training.X if hasattr(given, "tocsr") else given, test), []
        settings = product(self._ratios.tolist(), self._Cs.tolist())
        for (ratio, c), fit in zip(settings, fits, strict=True):
            model = LogisticRegression(C=c, l1_ratio=ratio, n_jobs=self._options.n_jobs)
            model.classes_, model.n_features_in_ = self._training.classes, self._n_columns
            model.coef_, model.intercept_ = self.split(fit)
            if names is not None:
                model.feature_names_in_ = names
            scores.append(scorer.of_model(model, X, test))
        return scores

    def _score_responses(
        self, scorer: Scorer, fits: Floats, test: Integers, is_used: Array
    ) -> Floats:
        X, columns = self._training.X, np.flatnonzero(is_used)
        intercepts, coef = self._intercepts(fits), fits[..., : self._n_columns]
        if 0 < len(columns) < self._n_columns / 2:
            X = X[np.ix_(test, columns)] if type(X) is np.ndarray else X[test][:, columns]
            coef = fits.take(columns, axis=-1)
        else:
            X = X[test]
        scores, step = [], max(1, _MOST_VALUES // (max(X.shape) * fits.shape[1]))
        for first in range(0, len(fits), step):
            part = slice(first, first + step)
            stacked = coef[part].reshape(-1, X.shape[1]), intercepts[part].ravel()
            decisions = predictor.scores(X, *stacked, self._options.n_jobs)
            decisions = decisions.reshape(len(test), -1, fits.shape[1])
            responses = _respond(str(scorer.method), decisions).swapaxes(0, 1)
            scores.append(scorer.of_responses(responses, test))
        return np.concatenate(scores)

    def warn_unless_converged(self, name: str) -> bool:
        """Returns whether every fit converged."""
        failures = np.argwhere(self._outcomes != "converged")
        if len(failures):
            first = fold, ratio, c = tuple(failures[failures[:, 2].argmin()])
            cause = explain(
                self._outcomes[first], self.n_iter[first], self.violations[first], self._options
            )
            warn_caller(
                f"{name} did not converge in {len(failures)} of its {self.n_iter.size} fits on the "
                f"folds, so their scores may be off. At C={self._Cs[c]:g} and "
                f"l1_ratio={self._ratios[ratio]:g} on fold {fold}, {cause}",
                ConvergenceWarning,
            )
        return not len(failures)


def _respond(method: str, decisions: Floats) -> Array:
    """What ``method`` returns for these decision values, whose last axis is the output."""
    if decisions.shape[-1] > 1:
        if method == "predict":
            return decisions.argmax(axis=-1)
        return special.softmax(decisions, axis=-1) if method == "predict_proba" else decisions
    if method == "predict_proba":
        return special.expit(decisions * [-1, 1])
    return (decisions[..., 0] > 0).view(np.int8) if method == "predict" else decisions[..., 0]
