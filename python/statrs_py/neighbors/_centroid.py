"""Nearest centroids, and the shrunken ones of Tibshirani, Hastie, Narasimhan and Chu (2002).

With ``s`` each column's deviation within the classes, a class of ``nₖ`` of the ``n`` rows has::

    deviations = (centroid - mean) / (sqrt(1 / nₖ - 1 / n) * (s + median(s)))
    score(x)   = 2 log prior - distance(x / s, centroid / s)²
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils import assert_all_finite
from sklearn.utils.metaestimators import available_if

from statrs_py._base.estimator import Estimator, atomic
from statrs_py._base.scoring import ClassifierMixin
from statrs_py._inputs.arrays import as_floats
from statrs_py._inputs.labels import encode_labels, rows_by_class
from statrs_py._inputs.parameters import check_choice, check_real
from statrs_py._inputs.sparse import checked_csr
from statrs_py._inputs.tables import check_rows
from statrs_py._statrs import neighbors as _core
from statrs_py._statrs import predictor as _predictor
from statrs_py._types import Array, Floats, Integers, Matrix
from statrs_py._warn import warn_caller

_EXPONENTS = {"euclidean": 2.0, "manhattan": 1.0}

_if_euclidean: Callable[[Any], Any] = available_if(lambda model: model.metric == "euclidean")


class _Class(NamedTuple):
    """The columns of one class's rows."""

    mean: Floats
    centroid: Floats
    squares: Floats
    """The sum of squared gaps from the centroid."""


class NearestCentroid(ClassifierMixin, Estimator):
    """Predicts the class whose centroid is nearest.

    With equal priors, :meth:`predict` measures plain distances. With unequal ones, and in the other
    methods, each column is divided by its deviation within the classes, unless that is 0.

    Parameters
    ----------
    metric : {"euclidean", "manhattan"}
        A centroid is the mean, or for "manhattan" the median. Only "euclidean" gives probabilities.
    shrink_threshold : float, optional
        Takes this much off the size of each of the ``deviations_``, which removes weak columns.
    priors : {"uniform", "empirical"} or array-like of shape (n_classes,)
        "empirical" is each class's share of the rows.

    Attributes
    ----------
    centroids_ : ndarray of shape (n_classes, n_features)
    deviations_ : ndarray of shape (n_classes, n_features)
        How many standard errors each centroid lies from the mean of all rows, after shrinking.
    within_class_std_dev_ : ndarray of shape (n_features,)
    class_prior_, classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from statrs_py.neighbors import NearestCentroid
    >>> model = NearestCentroid().fit([[0], [2], [7], [9]], ["low", "low", "high", "high"])
    >>> model.predict([[4], [5]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        metric: str = "euclidean",
        *,
        shrink_threshold: float | None = None,
        priors: Any = "uniform",
    ) -> None:
        self.metric = metric
        self.shrink_threshold = shrink_threshold
        self.priors = priors

    @atomic
    def fit(self, X: Matrix, y: Any) -> Self:
        """Finds the centroids. A sparse ``X`` stays sparse."""
        by_median, threshold = self._exponent() == 1, self.shrink_threshold
        threshold = 0 if threshold is None else check_real("shrink_threshold", threshold, 0)
        X = check_rows(self, X, reset=True)
        X = checked_csr("X", X) if issparse(X) else X
        assert_all_finite(X, input_name="X")
        self.classes_, codes = encode_labels(y, n_rows := X.shape[0])
        if len(counts := np.bincount(codes)) < 2:
            raise ValueError("y has only 1 class, but NearestCentroid needs at least 2")
        self.class_prior_ = self._prior(counts)
        describe = _describe_sparse if issparse(X) else _describe_dense
        classes = [describe(X[rows], by_median) for rows in rows_by_class(codes, counts)]
        means, centroids, squares = map(np.array, zip(*classes, strict=True))
        spread = np.sqrt(squares.sum(axis=0) / max(n_rows - len(counts), 1))
        _check_spread(spread, centroids)
        mean = means[0] + counts @ (means - means[0]) / n_rows
        errors = np.outer(np.sqrt(1 / counts - 1 / n_rows), spread + np.median(spread))
        gaps = centroids - mean
        if threshold:
            gaps = np.sign(gaps) * (abs(gaps) - threshold * errors).clip(0)
            centroids = mean + gaps
        with np.errstate(divide="ignore"):
            self.deviations_ = np.divide(gaps, errors, out=np.zeros(gaps.shape), where=gaps != 0)
        self.centroids_, self.within_class_std_dev_ = centroids, spread
        return self

    def predict(self, X: Matrix) -> Array:
        """Each row's class, the first of equals."""
        X = check_rows(self, X, reset=False)
        is_plain = np.allclose(self.class_prior_, 1 / len(self.classes_))
        if self._exponent() == 2:
            codes = _predictor.classes(X, *self._linear_terms(is_plain), None)
        elif is_plain:
            codes = self._nearest(X, 1, None)[1][:, 0]
        else:
            codes = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_)[codes]

    @_if_euclidean
    def decision_function(self, X: Matrix) -> Floats:
        """Each class's score; for two classes, the second's less the first's."""
        X = check_rows(self, X, reset=False)
        if len(self.classes_) > 2:
            return self._scores(X)
        scores = _predictor.scores(X, *self._linear_terms(), None)
        return scores[:, 1] - scores[:, 0]

    @_if_euclidean
    def predict_proba(self, X: Matrix) -> Floats:
        """The softmax of the scores."""
        X = check_rows(self, X, reset=False)
        return _predictor.probabilities(X, *self._linear_terms(), None, False)

    @_if_euclidean
    def predict_log_proba(self, X: Matrix) -> Floats:
        """The logarithm of :meth:`predict_proba`."""
        X = check_rows(self, X, reset=False)
        return _predictor.probabilities(X, *self._linear_terms(), None, True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _exponent(self) -> float:
        return _EXPONENTS[check_choice("metric", self.metric, _EXPONENTS)]

    def _prior(self, counts: Integers) -> Floats:
        if isinstance(self.priors, str):
            is_uniform = check_choice("priors", self.priors, ("uniform", "empirical")) == "uniform"
            return np.full(len(counts), 1 / len(counts)) if is_uniform else counts / counts.sum()
        prior = as_floats("priors", self.priors)
        if prior.shape != counts.shape:
            raise ValueError(f"priors has shape {prior.shape}, but y has {len(counts)} classes")
        if not ((prior >= 0).all() and 0 < prior.sum() < math.inf):
            raise ValueError(f"priors must be non-negative, finite and not all 0, got {prior}")
        if np.isclose(prior.sum(), 1):
            return prior.copy()
        warn_caller("The priors do not sum to 1, so they are divided by their sum", UserWarning)
        return prior / prior.sum()

    def _units(self) -> Floats:
        return np.where(self.within_class_std_dev_ > 0, self.within_class_std_dev_, 1)

    def _prior_scores(self) -> Floats:
        with np.errstate(divide="ignore"):
            return 2 * np.log(self.class_prior_)

    def _linear_terms(self, is_plain: bool = False) -> tuple[Floats, Floats]:
        """Coefficients and intercepts of the Euclidean scores, less a term that all classes share.

        They are taken about the first centroid, so that no offset of a column is ever squared.
        """
        origin, units = self.centroids_[0], 1.0 if is_plain else self._units()
        steps = (self.centroids_ - origin) / units
        coef = 2 * steps / units
        intercept = -(steps * steps + coef * origin).sum(axis=1)
        return coef, intercept if is_plain else intercept + self._prior_scores()

    def _nearest(self, X: Matrix, k: int, weights: Floats | None) -> tuple[Floats, Integers]:
        p, centroids = self._exponent(), self.centroids_
        # Medians of sparse rows are sparse, and their index reads only a query's stored entries.
        rows = csr_array(centroids) if issparse(X) and p == 1 else centroids
        index = _core.Index(rows, "minkowski", p, weights, "brute", k, None)
        return index.nearest(X, k, math.inf, None, None)

    def _scores(self, X: Matrix) -> Floats:
        distances, codes = self._nearest(X, len(self.classes_), self._units() ** -self._exponent())
        squares = np.empty(distances.shape)
        np.put_along_axis(squares, codes, distances**2, axis=1)
        return self._prior_scores() - squares


def _describe_dense(rows: Array, by_median: bool) -> _Class:
    # About the first row, a constant column has exactly its value and no spread.
    origin = rows[0].astype(np.float64)
    median = np.median(rows.astype(np.float64), axis=0, overwrite_input=True) if by_median else None
    gaps = rows.astype(np.float64, copy=False)
    gaps -= origin
    mean = origin + np.einsum("ij->j", gaps) / len(rows)
    centroid = mean if median is None else median
    gaps -= centroid - origin
    return _Class(mean, centroid, np.einsum("ij,ij->j", gaps, gaps))


def _describe_sparse(rows: Any, by_median: bool) -> _Class:
    rows.sum_duplicates()
    (n_rows, n_cols), columns, values = rows.shape, rows.indices, rows.data
    n_zeros = n_rows - np.bincount(columns, minlength=n_cols)
    mean = np.bincount(columns, values, n_cols) / n_rows
    # A second pass takes out the rounding, which would give a constant column a spread.
    mean += (np.bincount(columns, values - mean[columns], n_cols) - n_zeros * mean) / n_rows
    centroid = mean
    if by_median:
        # Only a column that is at least half full can have a median other than 0.
        centroid, full = np.zeros(n_cols), np.flatnonzero(2 * n_zeros <= n_rows)
        centroid[full] = np.median(rows[:, full].toarray().astype(np.float64), axis=0)
    squares = np.bincount(columns, (values - centroid[columns]) ** 2, n_cols)
    return _Class(mean, centroid, squares + n_zeros * centroid**2)


def _check_spread(spread: Floats, centroids: Floats) -> None:
    if not np.isfinite(spread).all():
        raise ValueError("the squares of X overflow: rescale its columns")
    if not spread.any() and (centroids == centroids[0]).all():
        raise ValueError("All features have zero variance, so no class differs from another")
