"""Fitting and prediction as every naive Bayes model does them."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from scipy.special import log_softmax, softmax

from statrs_py._base.estimator import Estimator, atomic
from statrs_py._base.scoring import ClassifierMixin
from statrs_py._inputs.categories import Codes
from statrs_py._inputs.frames import require_finite_cells
from statrs_py._inputs.labels import encode_known_labels, encode_labels, partial_fit_classes
from statrs_py._inputs.parameters import check_real
from statrs_py._inputs.weights import check_sample_weight
from statrs_py._statrs import naive_bayes as _core
from statrs_py._types import Array, Floats, Matrix
from statrs_py.naive_bayes._blocks import DenseBlocks
from statrs_py.naive_bayes._statistics import Statistics
from statrs_py.naive_bayes._terms import Answer, Labels, Terms

# Sums of weights and pseudo-counts below this cannot overflow.
MOST_WEIGHT = 1e290


class BaseNB(ClassifierMixin, Estimator, ABC):
    """The base of the naive Bayes classifiers.

    A model says how it reads ``X``, what it learns from a chunk, and what its terms are. A fit is
    `_statistics` of each chunk and an `_update` with them, on one machine or merged over many.
    """

    prior_alpha: float
    classes_: Array
    class_count_: Floats
    n_features_in_: int

    _reads_sparse = False

    @abstractmethod
    def _read(self, X: Matrix, *, reset: bool) -> Any:
        """``X`` checked, as something with a ``shape``."""

    @abstractmethod
    def _summarise(self, X: Any, labels: Labels) -> Statistics: ...

    @abstractmethod
    def _learn(self, chunk: Statistics, *, first: bool) -> None:
        """Adds the chunk to the statistics, and derives the parameters from them."""

    @abstractmethod
    def _set_prior(self) -> None: ...

    @abstractmethod
    def _terms(self, X: Any) -> Terms: ...

    def _limit_terms(self, terms: Terms) -> tuple[Terms, Terms] | None:
        """``a`` and ``b`` such that the scores tend to ``a + b ln(alpha)`` as ``alpha`` falls."""
        return None

    @atomic
    def fit(self, X: Matrix, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Weight 2 is the row twice, and weight 0 the row left out.

        Returns
        -------
        self
        """
        table = self._open(X, reset=True)
        self.classes_, codes = encode_labels(y, table.shape[0])
        self._add(X, table, codes, sample_weight, first=True)
        return self

    @atomic
    def partial_fit(
        self, X: Matrix, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add rows to the model. A call that fails leaves it as it was.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like of shape (n_classes,), optional
            Every label that will occur. The first call must give it.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        first = "classes_" not in self.__dict__
        self.classes_ = partial_fit_classes(self, classes)
        table = self._open(X, reset=first)
        codes = encode_known_labels(y, table.shape[0], self.classes_)
        self._add(X, table, codes, sample_weight, first=first)
        return self

    def predict(self, X: Matrix) -> Array:
        """The most probable class of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        indices = self._answer(X, "classes")
        return np.asarray(self.classes_).take(indices)

    def predict_proba(self, X: Matrix) -> Floats:
        """The probability of each class, given the row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._answer(X, "probabilities")

    def predict_log_proba(self, X: Matrix) -> Floats:
        """The logarithm of `predict_proba`, accurate where that underflows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._answer(X, "log probabilities")

    def predict_joint_log_proba(self, X: Matrix) -> Floats:
        """``log P(class) + log P(row | class)``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._answer(X, "scores")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _open(self, X: Matrix, *, reset: bool) -> Any:
        """What `_read` gives, or blocks of that for a sparse matrix that it does not take."""
        if self._reads_sparse or type(X) is np.ndarray or not issparse(X) or X.ndim != 2:
            return self._read(X, reset=reset)
        blocks = DenseBlocks(X, partial(self._read, reset=False))
        self._read(blocks.first_row(), reset=reset)
        return blocks

    def _add(self, X: Matrix, table: Any, codes: Codes, sample_weight: Any, *, first: bool) -> None:
        """``table`` is what `_open` has made of ``X``."""
        weights = check_sample_weight(sample_weight, len(codes))
        if type(table) is not DenseBlocks:
            self._update(self._statistics(X, table, codes, weights), first=first)
            return
        for rows in table.runs():
            if weights is None or weights[rows].any():
                with table.reading(rows) as block:
                    part = None if weights is None else weights[rows]
                    self._update(self._statistics(X, block, codes[rows], part), first=first)
                first = False

    def _statistics(
        self, X: Matrix, table: Any, codes: Codes, weights: Floats | None
    ) -> Statistics:
        labels = Labels(codes, weights, len(self.classes_))
        try:
            return self._summarise(table, labels)
        except ValueError:
            self._name_bad_column(X, table)
            raise

    def _update(self, chunk: Statistics, *, first: bool) -> None:
        totals = chunk.totals
        self.class_count_ = totals if first else add_counts(self, "class_count_", totals)
        if not self.class_count_.max() < MOST_WEIGHT:
            raise ValueError(f"sample_weight must add up to less than {MOST_WEIGHT:g} per class")
        self._learn(chunk, first=first)
        self._set_prior()

    def _name_bad_column(self, X: Matrix, table: Any) -> None:
        """After an error from the core, which finds bad cells on its way but knows no names."""
        require_finite_cells("X", X)

    def _prior(self, given: Floats | None) -> Floats:
        """The given prior, or else the smoothed frequencies; 0 for a class without weight."""
        prior_alpha = check_real("prior_alpha", self.prior_alpha, 0, MOST_WEIGHT, "[)")
        has_weight = self.class_count_ > 0
        if given is not None and has_weight.all():
            return given
        if given is None or not given[has_weight].any():
            given = self.class_count_ + prior_alpha
        shares = has_weight * given
        return shares / shares.sum()

    def _given_prior(self, name: str, value: Any) -> Floats:
        prior = np.array(value, dtype=np.float64)
        if prior.shape != (len(self.classes_),):
            raise ValueError(
                f"Number of priors must match number of classes: {name} has shape {prior.shape}, "
                f"and there are {len(self.classes_)} classes"
            )
        if not (np.isfinite(prior).all() and (prior >= 0).all() and prior.any()):
            raise ValueError(
                f"Priors must be non-negative, finite and not all 0: {name} is {prior.tolist()}"
            )
        return prior

    def _answer(self, X: Matrix, answer: Answer) -> Array:
        table = self._open(X, reset=False)
        if type(table) is not DenseBlocks:
            return self._answer_for(X, table, answer)
        parts = []
        for rows in table.runs():
            with table.reading(rows) as block:
                parts.append(self._answer_for(X, block, answer))
        return np.concatenate(parts)

    def _answer_for(self, X: Matrix, table: Any, answer: Answer) -> Array:
        terms = self._terms(table)
        if len(terms.offsets) != len(self.classes_):
            raise ValueError(
                f"the prior has {len(terms.offsets)} entries, but classes_ has {len(self.classes_)}"
            )
        try:
            result, regular = _core.predict(answer, *terms)
        except ValueError:
            self._name_bad_column(X, table)
            raise
        return result if regular else self._answer_in_the_limit(terms, answer)

    def _answer_in_the_limit(self, terms: Terms, answer: Answer) -> Array:
        """As ``alpha`` vanishes, only the classes with its lowest power remain."""
        finite_terms, power_terms = self._limit_terms(terms) or (terms, None)
        scores = _core.predict("scores", *finite_terms)[0]
        powers = _core.predict("scores", *power_terms)[0] if power_terms else np.zeros_like(scores)
        powers[scores == -np.inf] = np.inf
        unusable = ~np.isfinite(scores.max(axis=1))
        if unusable.any():
            raise ValueError(
                f"row {unusable.argmax()} of X has no finite score: its values are too large, "
                "or a fitted attribute is not finite"
            )
        if answer == "scores":
            return np.where(powers == 0, scores, np.copysign(np.inf, -powers))
        lowest = powers.min(axis=1, keepdims=True)
        # Powers are sums of counts, which round if those are not whole.
        scores[powers > lowest + 1e-12 * np.abs(lowest)] = -np.inf
        if answer == "classes":
            return scores.argmax(axis=1)
        return softmax(scores, axis=1) if answer == "probabilities" else log_softmax(scores, axis=1)


def add_counts(model: BaseNB, attribute: str, counts: Floats) -> Floats:
    """``counts`` with the fitted attribute added to it."""
    earlier = getattr(model, attribute)
    if np.shape(earlier) != counts.shape:
        raise ValueError(f"{attribute} has shape {np.shape(earlier)}, but should be {counts.shape}")
    with np.errstate(over="ignore"):
        counts += earlier
    return counts
