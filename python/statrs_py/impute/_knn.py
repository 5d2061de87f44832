"""Imputation by the mean of the nearest rows that have the column."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from statrs_py._base.estimator import Estimator, atomic
from statrs_py._base.state import State
from statrs_py._inputs.frames import describe_column
from statrs_py._inputs.parameters import check_choice, check_flag, check_integer
from statrs_py._inputs.sparse import densified
from statrs_py._inputs.tables import check_floats, require_fitted
from statrs_py._progress import Bar
from statrs_py._statrs import neighbors as _core
from statrs_py._types import Array, Floats, Integers, Matrix

# Donors held at once. `transform` works through its rows in chunks.
_DONORS_AT_ONCE = 1 << 21


class _Donations(NamedTuple):
    """A row for each missing cell, nearest donor first. An absent donor is infinitely far."""

    distances: Floats
    values: Floats


class KNNImputer(TransformerMixin, Estimator):
    """Fills each missing cell with the mean of the nearest fitted rows that have that column.

    Among equally near rows the earlier ones are taken. A cell that has no such row, because its own
    row shares no column with any of them, gets the column's mean.

    Parameters
    ----------
    missing_values : number, numpy.nan, None or pandas.NA
        What marks a missing cell. The last three all stand for NaN and a frame's nulls.
    n_neighbors : int
        The number of rows that give their value.
    weights : {"uniform", "distance"} or callable
        "distance" weighs a row by one over its distance; if some are at distance 0, only they
        count. A function gets a matrix with each cell's distances, NaN where there is none, and
        returns weights in the same shape, or None for equal ones.
    metric : "nan_euclidean" or callable
        The Euclidean distance over the columns that both rows have, scaled up to all columns. A
        function is called on every pair as ``metric(x, y, missing_values=missing_values)``.
    copy : bool
        With False, :meth:`transform` fills a writeable array of floats in place.
    add_indicator : bool
        Whether to add a column of flags for each column that had a missing cell in :meth:`fit`.
    keep_empty_features : bool
        Whether a column that had no value in :meth:`fit` is returned as zeros, or dropped.

    Attributes
    ----------
    indicator_ : sklearn.impute.MissingIndicator or None
        With ``add_indicator``, its ``features_`` are the flagged columns.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if ``X`` had column names.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py.impute import KNNImputer
    >>> KNNImputer(n_neighbors=2).fit_transform([[1, 10], [2, np.nan], [3, 20], [9, 90]])[1]
    array([ 2., 15.])
    """

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        n_neighbors: int = 5,
        weights: str | Callable[[Floats], Any] | None = "uniform",
        metric: str | Callable[..., float] = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
    ) -> None:
        self.missing_values = missing_values
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.copy = copy
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features

    @atomic
    def fit(self, X: Matrix, y: Any = None) -> Self:
        """Keeps a dense copy of the rows of ``X``."""
        self._check_parameters()
        X = self._read(X, reset=True)
        self._keep(np.where(self._is_missing(X), np.nan, X))
        return self

    def transform(self, X: Matrix) -> Array:
        """``X`` with its missing cells filled: dense, and in float32 if it is float32."""
        require_fitted(self)
        self._check_parameters()
        X = self._read(X, reset=False)
        is_missing, has_values = self._is_missing(X), self._counts > 0
        if self.copy or not X.flags.writeable:
            X = X.copy()
        # A column that is dropped must stay as it is in the caller's array.
        empty = 0 if self.keep_empty_features else X[:, ~has_values]
        self._fill(X, is_missing)
        X[:, ~has_values] = empty
        if not (self.keep_empty_features or has_values.all()):
            X = X[:, has_values]
        return np.hstack([X, is_missing[:, self._flagged()]]) if self.add_indicator else X

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that are kept, and then those of the flags."""
        require_fitted(self)
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        flags = [f"missingindicator_{name}" for name in names[self._flagged()]]
        kept = names if self.keep_empty_features else names[self._counts > 0]
        return np.array([*kept, *(flags if self.add_indicator else [])], dtype=object)

    @property
    def indicator_(self) -> Any:
        require_fitted(self)
        if not self.add_indicator:
            return None
        from sklearn.impute import MissingIndicator

        marker, example = self._marker(), np.zeros((1, self.n_features_in_))
        example[:] = marker == 0
        example[0, self._flagged()] = marker
        return MissingIndicator(missing_values=marker, error_on_new=False).fit(example)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = _stands_for_nan(self.missing_values)
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _get_state(self) -> State:
        """The rows stand for all that is derived from them."""
        state = {name: v for name, v in vars(self).items() if name not in ("_donors", "_counts")}
        if "_rows" in state:
            state["points"] = state.pop("_rows")
        return state

    def _set_state(self, state: State) -> None:
        own = dict(state)
        if "points" in own:
            self._keep(own.pop("points"))
        super()._set_state(own)

    def _keep(self, rows: Array) -> None:
        self._donors = _core.Donors(rows)
        self._rows, self._counts = rows, len(rows) - np.isnan(rows).sum(axis=0)

    def _check_parameters(self) -> None:
        check_integer("n_neighbors", self.n_neighbors, 1)
        if not callable(self.weights):
            check_choice("weights", self.weights, ("uniform", "distance", None))
        if not callable(self.metric):
            check_choice("metric", self.metric, ("nan_euclidean",))
        for name in ("copy", "add_indicator", "keep_empty_features"):
            check_flag(name, getattr(self, name))

    def _marker(self) -> float:
        if _stands_for_nan(self.missing_values):
            return np.nan
        if not isinstance(self.missing_values, Real):
            raise TypeError(f"missing_values must be a number or NaN, got {self.missing_values!r}")
        return float(self.missing_values)

    def _read(self, X: Matrix, *, reset: bool) -> Array:
        dense: Array = densified("X", check_floats(self, X, reset=reset))
        return dense

    def _is_missing(self, X: Array) -> Array:
        marker = self._marker()
        is_missing: Array = np.isnan(X) if np.isnan(marker) else np.equal(X, marker)
        if not (is_valid := is_missing | np.isfinite(X)).all():
            row, column = np.unravel_index(is_valid.argmin(), X.shape)
            place = describe_column("X", getattr(self, "feature_names_in_", None), int(column))
            raise ValueError(
                f"{place} contains {'NaN' if np.isnan(X[row, column]) else 'infinity'} at row "
                f"{row}, but this KNNImputer has missing_values={self.missing_values!r}"
            )
        return is_missing

    def _flagged(self) -> Integers:
        return np.flatnonzero(self._counts < len(self._rows))

    def _fill(self, X: Array, is_missing: Array) -> None:
        """Fills the cells of all columns that have values, and may put zeros in the others."""
        k = min(self.n_neighbors, len(self._rows))
        receivers = np.flatnonzero(is_missing @ (self._counts > 0))
        step = _DONORS_AT_ONCE * len(receivers) // (k * np.count_nonzero(is_missing) + 1) + 1
        with Bar() as bar:
            for start in range(0, len(receivers), step):
                bar.show(start / len(receivers))
                rows = receivers[start : start + step]
                queries, cells = X[rows], np.flatnonzero(is_missing[rows])
                queries.put(cells, np.nan)
                if callable(self.metric):
                    donations = self._search_by_function(self.metric, queries, k)
                else:
                    donations = _Donations(*self._donors.nearest(queries, k))
                queries.put(cells, self._means(donations, cells % X.shape[1]))
                X[rows] = queries

    def _search_by_function(
        self, metric: Callable[..., float], queries: Array, k: int
    ) -> _Donations:
        marker, is_present = self._marker(), ~np.isnan(self._rows)
        rows, is_missing = np.where(is_present, self._rows, marker), np.isnan(queries)
        shape = np.count_nonzero(is_missing), k
        found = _Donations(np.full(shape, np.inf), np.zeros(shape))
        cell = 0
        for query, gaps in zip(np.where(is_missing, marker, queries), is_missing, strict=True):
            measured = (metric(query, row, missing_values=self.missing_values) for row in rows)
            distances = np.fromiter(measured, np.float64, len(rows))
            if (distances < 0).any():
                raise ValueError(
                    f"metric gave {np.nanmin(distances)}, but a distance is at least 0"
                )
            order = np.argsort(distances, kind="stable")[: np.isfinite(distances).sum()]
            for column in np.flatnonzero(gaps):
                donors = order[is_present[order, column]][:k]
                found.distances[cell, : len(donors)] = distances[donors]
                found.values[cell, : len(donors)] = rows[donors, column]
                cell += 1
        return found

    def _means(self, donations: _Donations, columns: Integers) -> Floats:
        """The value of each cell, given its column."""
        distances, values = donations
        if callable(self.weights):
            weights = self._weigh_by_function(self.weights, distances, columns)
        elif self.weights == "distance":
            weights = _core.inverse_distances(distances, None)
        else:
            weights = (distances < np.inf).astype(np.float64)
        with np.errstate(invalid="ignore"):
            means = np.einsum("ij,ij->i", weights, values) / np.einsum("ij->i", weights)
        if (is_alone := distances[:, 0] == np.inf).any():
            totals = np.nansum(self._rows, axis=0, dtype=np.float64)
            means[is_alone] = (totals / np.maximum(self._counts, 1))[columns[is_alone]]
        return means

    def _weigh_by_function(
        self, function: Callable[[Floats], Any], distances: Floats, columns: Integers
    ) -> Floats:
        """The function sees no more distances for a cell than its column has values."""
        weights, has_distance = np.zeros(distances.shape), distances < np.inf
        widths = np.minimum(self._counts[columns], distances.shape[1]) * has_distance[:, 0]
        for width in np.unique(widths[widths > 0]):
            cells = widths == width, slice(width)
            shown = np.where(has_distance[cells], distances[cells], np.nan)
            given = function(shown)
            given = np.ones(shown.shape) if given is None else np.asarray(given, dtype=np.float64)
            if given.shape != shown.shape:
                raise ValueError(
                    "the weights function must return one weight per distance, in its shape"
                )
            weights[cells] = np.where(has_distance[cells] & ~np.isnan(given), given, 0)
        if not (valid := np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(
                f"the weights function returned {weights[~valid][0]} for the distance "
                f"{distances[~valid][0]}, but weights must be finite and non-negative"
            )
        if not weights[widths > 0].any(axis=1).all():
            raise ValueError("the weights function gave no weight to any neighbour of some cell")
        return weights


def _stands_for_nan(marker: Any) -> bool:
    if isinstance(marker, float | np.floating):
        return bool(np.isnan(marker))
    return marker is None or type(marker).__name__ == "NAType"
