"""Naive Bayes for features that are present or absent."""

from typing import Any

import numpy as np

from statrs_py._inputs.parameters import check_real
from statrs_py._inputs.tables import require_fitted
from statrs_py._statrs import naive_bayes as _core
from statrs_py._types import Floats, Matrix
from statrs_py.naive_bayes._discrete import ColumnSumNB, split_limit
from statrs_py.naive_bayes._terms import LinearTerm, Reading, Terms


class BernoulliNB(ColumnSumNB):
    """Naive Bayes for binary features, dense or sparse. An absent feature is evidence too.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count. 0 gives the maximum-likelihood estimate; a row that is then
        impossible in every class gets the limit of its probabilities as ``alpha`` falls to 0.
    force_alpha : bool, default=True
        If false, an ``alpha`` below 1e-10 is raised to that, with a warning.
    binarize : float or None, default=0.0
        A feature is present if it is above this. With None, ``X`` must lie between 0 and 1.
    fit_prior : bool, default=True
        Whether the prior is learnt; otherwise it is uniform.
    class_prior : array-like of shape (n_classes,), optional
        A prior to use instead.
    prior_alpha : float, default=0.0
        Added to each class's count when the prior is learnt.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        How often each feature is present in each class, and the log probability of that. The
        latter can be assigned, but not changed in place.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` had column names.

    Examples
    --------
    >>> from statrs_py.naive_bayes import BernoulliNB
    >>> model = BernoulliNB().fit([[1, 0], [0, 1]], ["ham", "spam"])
    >>> model.predict_proba([[5, 0]]).round(2).tolist()
    [[0.8, 0.2]]
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        prior_alpha: float = 0.0,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.prior_alpha = prior_alpha
        self.binarize = binarize

    def _reading(self, X: Matrix) -> Reading:
        if self.binarize is None:
            return "share"
        threshold = check_real("binarize", self.binarize, 0, ends="[)")
        # A float32 0.1 is not above a threshold of 0.1, though as a float64 it is larger.
        return float(np.float32(min(threshold, 3e38))) if X.dtype.char == "f" else threshold

    @property
    def feature_log_prob_(self) -> Floats:
        """Read-only, since predictions use odds that would miss a change in place. Assign it."""
        require_fitted(self, "feature_log_prob_")
        view = self.__dict__["feature_log_prob_"].view()
        view.flags.writeable = False
        return view

    @feature_log_prob_.setter
    def feature_log_prob_(self, value: Any) -> None:
        log_prob = np.array(value, dtype=np.float64)
        if log_prob.ndim != 2:
            raise ValueError(f"feature_log_prob_ has shape {log_prob.shape}, but needs two axes")
        self.__dict__["feature_log_prob_"] = log_prob
        self._log_odds, self._log_all_absent = _linear_form(log_prob, self._log_absent())

    def _smooth(self, alpha: Floats) -> None:
        logs = _core.bernoulli_logs(self.feature_count_, alpha, self.class_count_)
        self.__dict__["feature_log_prob_"], self._log_odds, self._log_all_absent = logs

    def _log_absent(self) -> Floats:
        with np.errstate(all="ignore"):
            return _core.log(-np.expm1(self.feature_log_prob_))

    def _terms(self, X: Matrix) -> Terms:
        offsets = self.class_log_prior_ + self._log_all_absent
        return Terms(offsets, None, LinearTerm(X, self._reading(X), self._log_odds))

    def _limit_terms(self, terms: Terms) -> tuple[Terms, Terms]:
        rows = self.class_count_[:, None]
        present, present_powers = split_limit(self.feature_log_prob_, rows)
        absent, absent_powers = split_limit(self._log_absent(), rows)
        finite, offsets = _linear_form(present, absent)
        powers, power_offsets = _linear_form(present_powers, absent_powers)
        return terms.in_the_limit(finite, powers, self.class_log_prior_ + offsets, power_offsets)


def _linear_form(present: Floats, absent: Floats) -> tuple[Floats, Floats]:
    """``Σ x present + (1 − x) absent`` as weights for ``x`` and a constant."""
    return present - absent, absent.sum(axis=1)
