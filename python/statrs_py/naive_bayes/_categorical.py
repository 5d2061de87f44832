"""Naive Bayes for columns of categories."""

from typing import Any

import numpy as np

from statrs_py._inputs.frames import Columns
from statrs_py._inputs.parameters import check_integer
from statrs_py._inputs.tables import read_columns
from statrs_py._statrs import naive_bayes as _core
from statrs_py._types import Integers, Matrix
from statrs_py.naive_bayes._category_columns import CategoryColumns, count_categories
from statrs_py.naive_bayes._discrete import DiscreteNB
from statrs_py.naive_bayes._statistics import Statistics
from statrs_py.naive_bayes._terms import Labels, Terms

_MOST_DECLARED_CATEGORIES = 10**7


class CategoricalNB(CategoryColumns, DiscreteNB):
    """Naive Bayes for categories: strings, any integers, or pandas or polars categories.

    A column's categories are the values that occur in it, so their numbering does not matter. A
    missing cell, or a category first seen at prediction time, is left out for that row.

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
    min_categories : int or array-like of shape (n_features,), optional
        Smooths each column over at least this many categories. Where its values are all among
        0 to ``min_categories - 1``, those are its categories.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    categories_ : tuple of ndarray
        Each categorical column's sorted categories.
    category_count_, feature_log_prob_ : tuple of ndarray of shape (n_classes, len(categories))
        One table for each of those columns.
    n_categories_ : ndarray
        The number of categories over which each of them is smoothed.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` had column names.

    Examples
    --------
    >>> from statrs_py.naive_bayes import CategoricalNB
    >>> X = [["sunny", 30], ["sunny", 10], ["rain", 10]]
    >>> model = CategoricalNB().fit(X, ["out", "out", "in"])
    >>> model.predict([["rain", 10], ["snow", 30]]).tolist()
    ['in', 'out']
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        prior_alpha: float = 0.0,
        min_categories: Any = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.prior_alpha = prior_alpha
        self.min_categories = min_categories

    def _read(self, X: Matrix, *, reset: bool) -> Columns:
        return read_columns(self, X, reset=reset)

    def _summarise(self, X: Columns, labels: Labels) -> Statistics:
        return Statistics(_core.class_totals(labels), categories=count_categories(X, labels))

    def _learn(self, chunk: Statistics, *, first: bool) -> None:
        assert chunk.categories is not None
        alpha, least = self._checked_alpha(), self._checked_min_categories()
        self._learn_categories(chunk.categories, alpha, least, first=first)

    def _checked_min_categories(self) -> Integers:
        n_columns = self.n_features_in_
        if self.min_categories is None:
            return np.zeros(n_columns, dtype=np.int64)
        given = np.asarray(self.min_categories)
        if given.shape not in ((), (n_columns,)):
            raise ValueError(
                f"min_categories has shape {given.shape}, but X has {n_columns} columns"
            )
        for value in given.ravel().tolist():
            check_integer("min_categories", value, 1, _MOST_DECLARED_CATEGORIES)
        return np.full(n_columns, given, dtype=np.int64)

    def _terms(self, X: Columns) -> Terms:
        return Terms(self.class_log_prior_, None, None, self._categorical_term(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        tags.input_tags.allow_nan = True
        tags.classifier_tags.poor_score = True
        return tags
