"""Naive Bayes for counts, such as those of the words in a document."""

from typing import Any

import numpy as np

from statrs_py._inputs.parameters import check_flag
from statrs_py._statrs import naive_bayes as _core
from statrs_py._types import Floats, Matrix
from statrs_py.naive_bayes._discrete import ColumnSumNB, split_limit
from statrs_py.naive_bayes._terms import LinearTerm, Terms


class MultinomialNB(ColumnSumNB):
    """Naive Bayes for non-negative counts, dense or sparse.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count. 0 gives the maximum-likelihood estimate; a row that is then
        impossible in every class gets the limit of its probabilities as ``alpha`` falls to 0.
    force_alpha : bool, default=True
        If false, an ``alpha`` below 1e-10 is raised to that, with a warning.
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
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` had column names.

    Examples
    --------
    >>> from statrs_py.naive_bayes import MultinomialNB
    >>> model = MultinomialNB().fit([[3, 0, 1], [0, 2, 2]], ["ham", "spam"])
    >>> model.predict_proba([[1, 0, 0]]).round(2).tolist()
    [[0.8, 0.2]]
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        prior_alpha: float = 0.0,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.prior_alpha = prior_alpha

    def _smooth(self, alpha: Floats) -> None:
        self.feature_log_prob_, self._totals = _core.log_shares(self.feature_count_, alpha)

    def _terms(self, X: Matrix) -> Terms:
        return Terms(self.class_log_prior_, None, LinearTerm(X, "number", self.feature_log_prob_))

    def _limit_terms(self, terms: Terms) -> tuple[Terms, Terms]:
        return terms.in_the_limit(
            *split_limit(self.feature_log_prob_, self._totals[:, None]), terms.offsets
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class ComplementNB(ColumnSumNB):
    """Naive Bayes for counts that scores a class by how badly all other classes fit the row.

    It suits text whose classes are imbalanced. By its definition it predicts without a prior.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count. 0 gives the maximum-likelihood estimate; a row that is then
        impossible in every class gets the limit of its probabilities as ``alpha`` falls to 0.
    force_alpha : bool, default=True
        If false, an ``alpha`` below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
    class_prior : array-like of shape (n_classes,), optional
    prior_alpha : float, default=0.0
        These three set ``class_log_prior_`` as in `MultinomialNB`, and change no prediction.
    norm : bool, default=False
        Whether each class's weights are scaled to add up to 1.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_ : ndarray of shape (n_classes, n_features)
    feature_all_ : ndarray of shape (n_features,)
        The counts of all classes together.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weights: minus the log frequency of each feature outside the class.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` had column names.

    Examples
    --------
    >>> from statrs_py.naive_bayes import ComplementNB
    >>> model = ComplementNB().fit([[3, 0, 1], [0, 2, 2]], ["ham", "spam"])
    >>> model.predict([[0, 1, 1]]).tolist()
    ['spam']
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        prior_alpha: float = 0.0,
        norm: bool = False,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.prior_alpha = prior_alpha
        self.norm = norm

    def _smooth(self, alpha: Floats) -> None:
        self.feature_all_ = self.feature_count_.sum(axis=0)
        weights, self._totals = _core.log_shares(self.feature_all_ - self.feature_count_, alpha)
        np.negative(weights, out=weights)
        self.feature_log_prob_ = _normalised(weights) if check_flag("norm", self.norm) else weights
        # Without a prior, nothing else would keep a class that has had no rows from winning.
        self._offsets = np.where(self.class_count_ > 0, 0.0, -np.inf)

    def _terms(self, X: Matrix) -> Terms:
        return Terms(self._offsets, None, LinearTerm(X, "number", self.feature_log_prob_))

    def _limit_terms(self, terms: Terms) -> tuple[Terms, Terms]:
        finite, powers = split_limit(np.negative(self.feature_log_prob_), self._totals[:, None])
        return terms.in_the_limit(-finite, -powers, terms.offsets)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


def _normalised(weights: Floats) -> Floats:
    """Rows that add up to 1. In the limit, infinite weights share all of it."""
    if weights.shape[1] == 1:
        return np.ones_like(weights)
    infinite = np.isinf(weights)
    if infinite.any():
        weights = np.where(infinite.any(axis=1, keepdims=True), infinite, weights)
    return weights / weights.sum(axis=1, keepdims=True)
