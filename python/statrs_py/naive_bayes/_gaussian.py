"""Naive Bayes for columns of real numbers."""

from typing import Any

import numpy as np

from statrs_py._inputs.parameters import check_real
from statrs_py._statrs import naive_bayes as _core
from statrs_py._types import Array, Floats, Matrix
from statrs_py.naive_bayes._base import BaseNB, Labels, Terms
from statrs_py.naive_bayes._numbers import read_numbers
from statrs_py.naive_bayes._statistics import Statistics

# Keeps a class that is constant in a column from having a density without bound.
_LEAST_SMOOTHING = 1e-30


class GaussianColumns:
    """The mean and variance of each class in each numeric column."""

    var_smoothing: float
    theta_: Floats
    var_: Floats
    epsilon_: Floats

    def _learn_moments(self, chunk: Floats, *, first: bool) -> None:
        smoothing = check_real("var_smoothing", self.var_smoothing, 0, ends="[)")
        if first:
            earlier = np.zeros_like(chunk)
        else:
            variances = np.maximum(self.var_ - self.epsilon_, 0.0)
            earlier = np.stack([self._moment_weights, self.theta_, variances], axis=-1)
        moments, pooled = _core.merge_moments(earlier, chunk)
        self._moment_weights: Floats = moments[..., 0].copy()
        # A class that has had no value in a column takes after all classes together.
        is_known = self._moment_weights > 0
        self.theta_ = np.where(is_known, moments[..., 1], pooled[:, 1])
        self.epsilon_ = max(smoothing, _LEAST_SMOOTHING) * pooled[:, 2]
        self.var_ = np.where(is_known, moments[..., 2], pooled[:, 2]) + self.epsilon_
        varies = (pooled[:, 2] > 0) | (self.theta_ != self.theta_[0]).any(axis=0)
        underflows = varies & (self.var_.min(axis=0) < np.finfo(np.float64).tiny)
        if underflows.any():
            raise ValueError(
                f"the variance of numeric column {underflows.argmax()} of X underflows: rescale it"
            )


class GaussianNB(GaussianColumns, BaseNB):
    """Naive Bayes with a normal distribution for each class and column.

    Shifting or rescaling a column changes no prediction. A constant column is left out.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        The probabilities of the classes. By default they are learnt.
    var_smoothing : float, default=1e-9
        The share of each column's own variance that is added to its variance in every class.
    prior_alpha : float, default=0.0
        Added to each class's count when the prior is learnt.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_count_, class_prior_ : ndarray of shape (n_classes,)
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means, and the variances with ``epsilon_`` added.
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
        return Statistics(moments=_core.class_moments(X, "number", labels))

    def _learn(self, chunk: Statistics, *, first: bool) -> None:
        assert chunk.moments is not None
        self._learn_moments(chunk.moments, first=first)

    def _set_prior(self, candidates: Array) -> None:
        self.class_prior_ = self._frequencies(candidates)
        if self.priors is not None:
            self.class_prior_ = self._given_prior("priors", self.priors)
            if not np.isclose(total := self.class_prior_.sum(), 1.0):
                raise ValueError(f"The sum of the priors should be 1, but is {total}")

    def _terms(self, X: Matrix) -> Terms:
        return Terms(_core.log(self.class_prior_), (X, "number", self.theta_, self.var_))
