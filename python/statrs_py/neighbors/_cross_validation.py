"""The number of neighbours, chosen by leave-one-out."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from statrs_py._base.estimator import atomic
from statrs_py._base.tuning import check_grid
from statrs_py._inputs.parameters import check_integer
from statrs_py._statrs import neighbors as _core
from statrs_py._types import Integers, Matrix
from statrs_py.neighbors._classification import KNeighborsClassifier
from statrs_py.neighbors._distance import Metric
from statrs_py.neighbors._searcher import Lists
from statrs_py.neighbors._weights import Weights


class KNeighborsClassifierCV(KNeighborsClassifier):
    """:class:`KNeighborsClassifier` with the most accurate of several numbers of neighbours.

    Each row is predicted from all the others. One search for the largest candidate serves them all.

    Parameters
    ----------
    n_neighbors : sequence of int, optional
        The candidates, each below the number of rows. By default 1 to 30, as far as the rows allow.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in :class:`KNeighborsClassifier`.

    Attributes
    ----------
    n_neighbors_ : int
        The candidate with the best score, and the smallest of equals.
    candidates_ : ndarray
        The candidates, in the order given.
    scores_ : ndarray
        The accuracy of each. With several outputs, a row is right if all of them are.
    best_score_ : float

    Examples
    --------
    >>> from statrs_py.neighbors import KNeighborsClassifierCV
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> model = KNeighborsClassifierCV(n_neighbors=range(1, 6, 2)).fit(X, y)
    >>> model.n_neighbors_, model.scores_
    (1, array([1., 1., 0.]))
    """

    def __init__(
        self,
        n_neighbors: Sequence[int] | None = None,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Metric = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.n_neighbors = n_neighbors

    @atomic
    def fit(self, X: Matrix, y: Any) -> Self:
        """Indexes ``X`` as :meth:`NearestNeighbors.fit` does, and scores the candidates."""
        given = range(1, 31) if self.n_neighbors is None else self.n_neighbors
        candidates = check_grid("n_neighbors", given, partial(check_integer, low=1), "range(1, 31)")
        self._fit_votes(X, y, int(candidates.max()))
        if self.n_neighbors is None:
            candidates = candidates[: max(self.n_samples_fit_ - 1, 1)]
        rising, positions = np.unique(candidates, return_inverse=True)
        count = partial(self._count_right, rising=rising)
        scores = np.sum(self._map_nearest(None, count, rising[-1]), axis=0) / self.n_samples_fit_
        self.candidates_, self.scores_ = candidates, scores[positions]
        self.n_neighbors_, self.best_score_ = int(rising[scores.argmax()]), float(scores.max())
        return self

    def _default_k(self) -> int:
        return check_integer("n_neighbors_", self.n_neighbors_, 1)

    def _count_right(self, lists: Lists, rows: slice, rising: Integers) -> Integers:
        """For each candidate, how many of these fitted rows it gets right."""
        if callable(self.weights) and len(rising) > 1:
            # A function may weigh a neighbour by the rest of its list.
            prefixes = (
                (Lists(lists.distances[:, :k].copy(), lists.indices[:, :k]), k) for k in rising
            )
            return np.concatenate(
                [self._count_right(prefix, rows, np.array([k])) for prefix, k in prefixes]
            )
        right = [
            _core.winners(ballots, rising, self.n_jobs) == codes[rows, None]
            for ballots, codes in zip(self._ballots(lists), self._codes, strict=True)
        ]
        return np.all(right, axis=0).sum(axis=0)
