"""Naive Bayes for data frames whose columns differ in kind."""

from typing import Any

import numpy as np

from statrs_py._inputs.categories import Codes
from statrs_py._inputs.columns import Kind
from statrs_py._inputs.frames import Columns
from statrs_py._inputs.kinds import (
    declared_kinds,
    require_categories,
    undeclared_kind,
    warn_of_dates,
)
from statrs_py._inputs.tables import read_columns
from statrs_py._inputs.text import are_dates, has_numbers
from statrs_py._statrs import naive_bayes as _core
from statrs_py._types import Array, Matrix
from statrs_py.naive_bayes._category_columns import CategoryColumns, count_categories
from statrs_py.naive_bayes._discrete import DiscreteNB
from statrs_py.naive_bayes._gaussian import GaussianColumns
from statrs_py.naive_bayes._statistics import NumberSummary, Statistics
from statrs_py.naive_bayes._terms import GaussianTerm, Labels, Terms

_KINDS = ("gaussian", "categorical", "bernoulli")

# The model that suits a kind of column, if that is not "categorical".
_MODELS: dict[Kind, str] = {"number": "gaussian", "flag": "bernoulli"}

_NEED = "is modelled as Gaussian"


class MixedNB(GaussianColumns, CategoryColumns, DiscreteNB):
    """Naive Bayes with a model for each column, chosen by its type.

    Numbers are Gaussian, booleans Bernoulli, and strings and categories categorical. A missing
    cell, or a category first seen at prediction time, is left out for that row. Times, and text
    that seems to hold numbers, are refused unless the column is declared categorical.

    Parameters
    ----------
    kinds : dict or sequence, optional
        "gaussian", "categorical" or "bernoulli" (two categories, even if only one occurs), by
        column name or position, or one for each column. Other columns follow their type.
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count of a categorical or Bernoulli column.
    var_smoothing : float, default=1e-9
        The share of a Gaussian column's own variance that is added to its variance in every class.
        See `GaussianNB`.
    fit_prior : bool, default=True
        Whether the prior is learnt; otherwise it is uniform.
    class_prior : array-like of shape (n_classes,), optional
        A prior to use instead.
    prior_alpha : float, default=0.0
        Added to each class's count when the prior is learnt.

    Attributes
    ----------
    kinds_ : ndarray of shape (n_features,)
        Each column's model. The attributes below follow the order of the columns of their kind,
        with the Bernoulli columns among the categorical ones.
    classes_ : ndarray of shape (n_classes,)
    class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    theta_, var_ : ndarray of shape (n_classes, n_gaussian)
    epsilon_ : ndarray of shape (n_gaussian,)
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
    >>> from statrs_py.naive_bayes import MixedNB
    >>> X = [[25, "rents", True], [31, None, True], [58, "owns", False], [None, "owns", False]]
    >>> model = MixedNB().fit(X, ["junior", "junior", "senior", "senior"])
    >>> model.kinds_.tolist()
    ['gaussian', 'categorical', 'bernoulli']
    >>> model.predict([[None, "owns", False]]).tolist()
    ['senior']
    """

    kinds_: Array

    def __init__(
        self,
        *,
        kinds: Any = None,
        alpha: Any = 1.0,
        var_smoothing: float = 1e-9,
        fit_prior: bool = True,
        class_prior: Any = None,
        prior_alpha: float = 0.0,
    ) -> None:
        self.kinds = kinds
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.prior_alpha = prior_alpha

    def _read(self, X: Matrix, *, reset: bool) -> Columns:
        columns = read_columns(self, X, reset=reset)
        if reset:
            self.kinds_ = np.array([kind or "categorical" for kind in self._find_kinds(columns)])
        return columns

    def _find_kinds(self, X: Columns) -> list[str | None]:
        """Each column's model, or None if it has neither a type nor a value to go by."""
        given = self._given_kinds(X)
        return [given.get(j) or _model_for(X, j) for j in X.chosen]

    def _given_kinds(self, X: Columns) -> dict[int, str]:
        """By position."""
        return declared_kinds(X, self.kinds, _KINDS)

    def _by_kind(self, X: Columns) -> tuple[Columns, Columns]:
        """The Gaussian columns, and the others."""
        kinds = np.asarray(self.kinds_).tolist()
        if len(kinds) != X.shape[1]:
            raise ValueError(f"kinds_ has {len(kinds)} entries, but X has {X.shape[1]} columns")
        return (
            X.select([j for j, kind in enumerate(kinds) if kind == "gaussian"]),
            X.select([j for j, kind in enumerate(kinds) if kind != "gaussian"]),
        )

    def _add(self, X: Matrix, table: Any, codes: Codes, sample_weight: Any, *, first: bool) -> None:
        if not first and type(table) is Columns:
            self._require_no_late_numbers(table)
        super()._add(X, table, codes, sample_weight, first=first)

    def _summarise(self, X: Columns, labels: Labels) -> Statistics:
        numeric, discrete = self._by_kind(X)
        numbers, counts = None, count_categories(discrete, labels)
        if numeric.chosen:
            summary = _core.summarise_numbers(numeric.numbers(_NEED), "number or missing", labels)
            numbers = NumberSummary(*summary)
        for index, categories in enumerate(counts.categories):
            if has_numbers(categories) and discrete.chosen[index] not in self._given_kinds(X):
                require_categories(discrete, index)
            if are_dates(categories) and discrete.chosen[index] not in self._given_kinds(X):
                warn_of_dates(discrete, index, categories)
        return Statistics(_core.class_totals(labels), numbers=numbers, categories=counts)

    def _learn(self, chunk: Statistics, *, first: bool) -> None:
        assert chunk.categories is not None
        alpha = np.broadcast_to(self._checked_alpha(), self.n_features_in_)
        if chunk.numbers is not None:
            self._learn_numbers(chunk.numbers, first=first)
        else:
            self.theta_, self.var_ = np.zeros((2, len(self.classes_), 0))
            self.epsilon_ = np.zeros(0)
        chosen = self.kinds_ != "gaussian"
        least = np.where(self.kinds_[chosen] == "bernoulli", 2, 0)
        self._learn_categories(chunk.categories, alpha[chosen], least, first=first)
        for j in np.flatnonzero((least == 2) & (self.n_categories_ > 2)).tolist():
            raise ValueError(
                f"{chunk.categories.names[j]} is modelled as Bernoulli, "
                f"but has {self.n_categories_[j]} distinct values"
            )

    def _require_no_late_numbers(self, X: Columns) -> None:
        """A column without a value so far was made categorical for want of anything better."""
        given, (_, discrete) = self._given_kinds(X), self._by_kind(X)
        for j, known in enumerate(self._categories):
            is_guess = len(known) == 0 and discrete.chosen[j] not in given
            if is_guess and discrete.kind(j) == "number":
                raise ValueError(
                    f"{discrete.name(j)} had no values in the first call to partial_fit, and now "
                    "holds numbers: declare its model in kinds"
                )

    def _name_bad_column(self, X: Matrix, table: Columns) -> None:
        self._by_kind(table)[0].require_no_infinity()

    def _terms(self, X: Columns) -> Terms:
        numeric, discrete = self._by_kind(X)
        return Terms(
            self.class_log_prior_,
            GaussianTerm(numeric.numbers(_NEED), "number or missing", self.theta_, self.var_)
            if numeric.chosen
            else None,
            None,
            self._categorical_term(discrete) if discrete.chosen else None,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _model_for(X: Columns, index: int) -> str | None:
    kind = undeclared_kind(X, index)
    return None if kind == "unknown" else _MODELS.get(kind, "categorical")
