"""The local outlier factor of Breunig, Kriegel, Ng and Sander (2000).

With ``N(x)`` the k nearest rows to ``x``, and ``r(y)`` the distance from ``y`` to its own k-th::

    reach(x)  = mean over y in N(x) of max(d(x, y), r(y))
    factor(x) = mean over y in N(x) of reach(x) / reach(y)
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from statrs_py._base.estimator import atomic
from statrs_py._inputs.parameters import check_choice, check_flag, check_real
from statrs_py._inputs.tables import require_fitted
from statrs_py._statrs import neighbors as _core
from statrs_py._types import Array, Floats, Integers, Matrix
from statrs_py._warn import warn_caller
from statrs_py.neighbors._base import KNeighborsMixin
from statrs_py.neighbors._distance import Metric
from statrs_py.neighbors._searcher import Lists

# The threshold of the paper.
_USUAL_OFFSET = -1.5

# Added to each reach, which is 0 among duplicates. The first is scikit-learn's. In small units it
# would swamp the distances, so it is at most that share of the median reach.
_PADDING = 1e-10
_LARGEST_PADDING_SHARE = 1e-6

# Where there are duplicates, a factor above this comes from the padding and not from the data.
_IMPLAUSIBLE_FACTOR = 1e4


def _only_with(method: str, *, novelty: bool) -> Callable[[Any], Any]:
    def check(model: "LocalOutlierFactor") -> bool:
        if bool(model.novelty) != novelty:
            raise AttributeError(
                f"{method} is not available when novelty={model.novelty}: fit_predict judges "
                "the fitted rows with novelty=False, and the others judge new rows with True"
            )
        return True

    return available_if(check)


class LocalOutlierFactor(OutlierMixin, KNeighborsMixin):
    """Finds the rows whose surroundings are much sparser than their neighbours'.

    Parameters
    ----------
    n_neighbors : int
        The size of a row's surroundings. With too few rows, all the others are used.
    contamination : "auto" or float
        The share of the fitted rows that are outliers, at most 0.5. "auto" takes the rows whose
        factor is above 1.5.
    novelty : bool
        False judges the fitted rows, by :meth:`fit_predict`. True judges new rows, by
        :meth:`predict`, :meth:`decision_function` and :meth:`score_samples`.
    algorithm, leaf_size, metric, p, metric_params, n_jobs
        As in :class:`NearestNeighbors`, whose attributes it also has.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n_samples,)
        About -1 for an ordinary fitted row, and much lower for an outlier.
    offset_ : float
        Rows that score less are outliers.
    n_neighbors_ : int
        The number of neighbours that was used.

    Examples
    --------
    >>> from statrs_py.neighbors import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [3], [20]])
    array([ 1,  1,  1,  1, -1])
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: str | float = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.contamination = contamination
        self.novelty = novelty
        super().__init__(algorithm, leaf_size, p, metric, metric_params, n_jobs)

    @atomic
    def fit(self, X: Matrix, y: Any = None) -> Self:
        """Indexes ``X`` as :meth:`NearestNeighbors.fit` does, and scores each of its rows."""
        k, share = self._default_k(), self._outlier_share()
        novelty = check_flag("novelty", self.novelty)
        self._fit_rows(X, k)
        if k > (n_rows := self.n_samples_fit_):
            warn_caller(
                f"X has only {n_rows} rows, so n_neighbors will be set to (n_samples - 1), not {k}",
                UserWarning,
            )
        self.n_neighbors_ = max(min(k, n_rows - 1), 1)
        lists = Lists(*self.kneighbors(n_neighbors=self.n_neighbors_))
        self._radii = lists.distances[:, -1].copy()
        reaches = self._reaches(lists)
        self._padding = _padding_for(reaches)
        self._densities = 1 / (reaches + self._padding)
        scores = self._scores(lists, reaches)
        if not novelty and reaches.min() == 0 and scores.min() < -_IMPLAUSIBLE_FACTOR:
            warn_caller(
                "Duplicate values are leading to incorrect results: a row beside more than "
                "n_neighbors equal ones looks like an outlier. Raise n_neighbors, or drop the "
                "duplicates",
                UserWarning,
            )
        self.negative_outlier_factor_ = scores = _in_precision(scores, self._searcher.dtype)
        self.offset_ = _USUAL_OFFSET if share is None else np.percentile(scores, 100 * share)
        return self

    @_only_with("fit_predict", novelty=False)
    def fit_predict(self, X: Matrix, y: Any = None) -> Integers:
        """Fits ``X``, and gives -1 for each of its outliers and 1 for the other rows."""
        return self.fit(X)._predict()

    @_only_with("predict", novelty=True)
    def predict(self, X: Matrix | None = None) -> Integers:
        """-1 for each outlier among new rows, and 1 for the others. None judges the fitted rows."""
        return self._predict(X)

    @_only_with("decision_function", novelty=True)
    def decision_function(self, X: Matrix) -> Array:
        """:meth:`score_samples` less ``offset_``, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    @_only_with("score_samples", novelty=True)
    def score_samples(self, X: Matrix) -> Array:
        """Minus the local outlier factor of each new row, in float32 if the rows are float32."""
        require_fitted(self)
        queries, first_row = self._queries(X)
        chunks = self._map_checked(
            queries,
            first_row,
            lambda lists, _: self._scores(lists, self._reaches(lists)),
            self.n_neighbors_,
        )
        return _in_precision(np.concatenate(chunks), queries.dtype)

    def _outlier_share(self) -> float | None:
        if isinstance(self.contamination, str):
            check_choice("contamination", self.contamination, ("auto",))
            return None
        return check_real("contamination", self.contamination, 0, 0.5, ends="(]")

    def _predict(self, X: Matrix | None = None) -> Integers:
        require_fitted(self)
        scores = self.negative_outlier_factor_ if X is None else self.score_samples(X)
        return np.where(scores < self.offset_, -1, 1)

    def _reaches(self, lists: Lists) -> Floats:
        return _core.neighbor_means(lists.indices, self._radii, lists.distances, self.n_jobs)

    def _scores(self, lists: Lists, reaches: Floats) -> Floats:
        """A row that is infinitely far from a neighbour is as far out as can be."""
        densities = _core.neighbor_means(lists.indices, self._densities, None, self.n_jobs)
        with np.errstate(invalid="ignore", over="ignore"):
            return np.where(reaches < np.inf, -densities * (reaches + self._padding), -np.inf)


def _padding_for(reaches: Floats) -> float:
    if reaches.min() * _LARGEST_PADDING_SHARE >= _PADDING or not reaches.any():
        return _PADDING
    relative = _LARGEST_PADDING_SHARE * float(np.median(reaches[reaches > 0]))
    return min(max(relative, np.finfo(np.float64).tiny), _PADDING)


def _in_precision(scores: Floats, dtype: Any) -> Array:
    """Finite scores, between which a percentile can interpolate."""
    return np.maximum(scores, np.finfo(dtype).min).astype(dtype, copy=False)
