"""The smoothing and the class prior of the models that count."""

import warnings
from abc import abstractmethod
from typing import Any

import numpy as np

from statrs_py._inputs.parameters import check_flag, check_real
from statrs_py._inputs.tables import read_numbers
from statrs_py._statrs import naive_bayes as _core
from statrs_py._types import Floats, Matrix
from statrs_py.naive_bayes._base import MOST_WEIGHT, BaseNB, add_counts
from statrs_py.naive_bayes._statistics import Statistics
from statrs_py.naive_bayes._terms import Labels, Reading

_LEAST_UNFORCED_ALPHA = 1e-10


class DiscreteNB(BaseNB):
    """A model with pseudo-counts ``alpha`` and a ``class_log_prior_``."""

    alpha: Any
    force_alpha: bool = True
    fit_prior: bool
    class_prior: Any
    class_log_prior_: Floats

    def _set_prior(self) -> None:
        n_classes = len(self.classes_)
        is_learnt = check_flag("fit_prior", self.fit_prior)
        given = None if is_learnt else np.full(n_classes, 1 / n_classes)
        if self.class_prior is not None:
            given = self._given_prior("class_prior", self.class_prior)
        self.class_log_prior_ = _core.log(self._prior(given))

    def _checked_alpha(self) -> Floats:
        """One ``alpha`` for each column, or a single one for all."""
        if np.ndim(self.alpha) == 0:
            alpha = np.array([check_real("alpha", self.alpha)])
        else:
            alpha = np.asarray(self.alpha, dtype=np.float64)
            if alpha.shape != (self.n_features_in_,):
                raise ValueError(
                    f"alpha has shape {alpha.shape}, but X has {self.n_features_in_} columns"
                )
        least = check_real("alpha", alpha.min(), 0, MOST_WEIGHT, "[)")
        check_real("alpha", alpha.max(), 0, MOST_WEIGHT, "[)")
        if not check_flag("force_alpha", self.force_alpha) and least < _LEAST_UNFORCED_ALPHA:
            warnings.warn(
                f"alpha too small: raised to {_LEAST_UNFORCED_ALPHA:g}, since force_alpha is False",
                stacklevel=2,
            )
            return np.maximum(alpha, _LEAST_UNFORCED_ALPHA)
        return alpha


class ColumnSumNB(DiscreteNB):
    """A model whose statistics are each class's column sums, and whose scores are linear."""

    _reads_sparse = True

    feature_count_: Floats
    feature_log_prob_: Floats

    @abstractmethod
    def _smooth(self, alpha: Floats) -> None:
        """Derives the parameters from ``feature_count_``."""

    def _reading(self, X: Matrix) -> Reading:
        return "count"

    def _read(self, X: Matrix, *, reset: bool) -> Matrix:
        return read_numbers(self, X, reset=reset, sparse=True)

    def _summarise(self, X: Matrix, labels: Labels) -> Statistics:
        return Statistics(
            _core.class_totals(labels), sums=_core.sum_features(X, self._reading(X), labels)
        )

    def _learn(self, chunk: Statistics, *, first: bool) -> None:
        alpha, sums = self._checked_alpha(), chunk.sums
        assert sums is not None
        self.feature_count_ = sums if first else add_counts(self, "feature_count_", sums)
        if not self.feature_count_.max() < MOST_WEIGHT:
            raise ValueError(f"the columns of X must add up to less than {MOST_WEIGHT:g}")
        self._smooth(alpha)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags


def split_limit(log_probs: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """``a`` and ``b`` in ``log_probs ≈ a + b ln(alpha)``: a count of 0 gives ``alpha / total``."""
    vanishes = np.isneginf(log_probs)
    return np.where(vanishes, -_core.log(totals), log_probs), vanishes.astype(np.float64)
