"""Naive Bayes for columns of real numbers."""

import math
from typing import Any

import numpy as np

from statrs_py._base.state import State
from statrs_py._inputs.parameters import check_real
from statrs_py._inputs.tables import read_numbers
from statrs_py._statrs import naive_bayes as _core
from statrs_py._types import Array, Floats, Matrix
from statrs_py.naive_bayes._base import BaseNB
from statrs_py.naive_bayes._statistics import NumberSummary, Statistics
from statrs_py.naive_bayes._terms import GaussianTerm, Labels, Terms

# Keeps a class that is constant in a column from having a density without bound.
_LEAST_SMOOTHING = 1e-30


class GaussianColumns:
    """The mean and variance of each class in each numeric column.

    ``var_ = max(σ², δ² / 12) + epsilon_``, where σ² is the class's own variance and δ the column's
    step. Without that floor, one unusual flag or pixel would outweigh all the other columns.
    """

    var_smoothing: float
    theta_: Floats
    var_: Floats
    epsilon_: Floats
    _moment_weights: Floats
    # What the floor has added to each variance.
    _raised: Floats
    _levels: Floats
    _level_counts: Array

    def _learn_numbers(self, summary: NumberSummary, *, first: bool) -> None:
        smoothing = check_real("var_smoothing", self.var_smoothing, 0, ends="[)")
        if not first:
            summary = self._fitted_summary().merged(summary)
        moments, self._levels, self._level_counts = summary
        means, sds, steps = _core.pool_classes(summary)
        self._moment_weights = moments[..., 0].copy()
        # A class that has had no value in a column takes after all classes together.
        is_known = self._moment_weights > 0
        self.theta_ = np.where(is_known, moments[..., 1], means)
        variances = np.square(np.where(is_known, moments[..., 2], sds))
        floor = np.square(steps / math.sqrt(12)) if smoothing > 0 else 0.0
        self._raised = np.maximum(floor - variances, 0.0)
        self.epsilon_ = max(smoothing, _LEAST_SMOOTHING) * np.square(sds)
        self.var_ = variances + self._raised + self.epsilon_
        varies = (sds > 0) | (steps > 0)
        underflows = varies & (self.var_.min(axis=0) < np.finfo(np.float64).tiny)
        if underflows.any():
            raise ValueError(
                f"the variance of numeric column {underflows.argmax()} of X underflows: rescale it"
            )

    def _fitted_summary(self) -> NumberSummary:
        """From the public attributes, which the user may have assigned."""
        sds = np.sqrt(np.maximum(self.var_ - self.epsilon_ - self._raised, 0.0))
        moments = np.stack([self._moment_weights, self.theta_, sds], axis=-1)
        return NumberSummary(moments, self._levels, self._level_counts)

    @classmethod
    def _migrate(cls, state: State, version: int) -> State:
        if version == 1 and "_moment_weights" in state:
            # The values that it was fitted on are unknown, so every column counts as continuous.
            shape = np.shape(state["_moment_weights"])
            state["_raised"], state["_levels"] = np.zeros(shape), np.zeros(0)
            state["_level_counts"] = np.full(shape[-1:], _core.MOST_LEVELS + 1, dtype=np.uint8)
        return state


class GaussianNB(GaussianColumns, BaseNB):
    """Naive Bayes with a normal distribution for each class and column.

    Shifting or rescaling a column changes no prediction. A constant column is left out.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        The probabilities of the classes. By default they are learnt.
    var_smoothing : float, default=1e-9
        The share of each column's own variance that is added to its variance in every class.
        Unless this is 0, no variance is below ``step² / 12`` in a column of at most 64 distinct
        values, whose step is the least gap between them.
    prior_alpha : float, default=0.0
        Added to each class's count when the prior is learnt.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_count_, class_prior_ : ndarray of shape (n_classes,)
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means, and the variances with that floor and ``epsilon_`` added.
    epsilon_ : ndarray of shape (n_features,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` had column names.

    Examples
    --------
    >>> from statrs_py.naive_bayes import GaussianNB
    >>> model = GaussianNB().fit([[1.0], [2.0], [8.0], [9.0]], ["low", "low", "high", "high"])
    >>> model.predict([[3.0], [7.0]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self, *, priors: Any = None, var_smoothing: float = 1e-9, prior_alpha: float = 0.0
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.prior_alpha = prior_alpha

    def _read(self, X: Matrix, *, reset: bool) -> Matrix:
        return read_numbers(self, X, reset=reset, sparse=False)

    def _summarise(self, X: Matrix, labels: Labels) -> Statistics:
        return Statistics(
            _core.class_totals(labels),
            numbers=NumberSummary(*_core.summarise_numbers(X, "number", labels)),
        )

    def _learn(self, chunk: Statistics, *, first: bool) -> None:
        assert chunk.numbers is not None
        self._learn_numbers(chunk.numbers, first=first)

    def _set_prior(self) -> None:
        given = None if self.priors is None else self._given_prior("priors", self.priors)
        if given is not None and not np.isclose(given.sum(), 1.0):
            raise ValueError(f"The sum of the priors should be 1, but is {given.sum()}")
        self.class_prior_ = self._prior(given)

    def _terms(self, X: Matrix) -> Terms:
        gaussian = GaussianTerm(X, "number", self.theta_, self.var_)
        return Terms(_core.log(self.class_prior_), gaussian)
