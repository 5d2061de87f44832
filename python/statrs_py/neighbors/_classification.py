"""Classification by the votes of neighbours."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from statrs_py._base.estimator import atomic
from statrs_py._base.scoring import ClassifierMixin
from statrs_py._inputs.labels import encode_labels
from statrs_py._statrs import neighbors as _core
from statrs_py._types import Array, Floats, Integers, Matrix
from statrs_py.neighbors._base import (
    TYPICAL_K,
    KNeighborsMixin,
    NeighborsBase,
    RadiusNeighborsMixin,
)
from statrs_py.neighbors._distance import Metric
from statrs_py.neighbors._searcher import Lists
from statrs_py.neighbors._weights import Weights, is_uniform, weigh

_WHOLE_LIST = np.array([2**62], np.uintp)


class Ballots(NamedTuple):
    """The neighbours that vote on one output, and the class number of each fitted row."""

    neighbors: Integers
    offsets: Integers | None
    weights: Floats | None
    classes: NDArray[np.int32]
    n_classes: int


class VotingClassifier(ClassifierMixin, NeighborsBase):
    """Votes on each output. Whatever there is one of per output is a list in private methods."""

    weights: Weights

    def _fit_votes(self, X: Matrix, y: Any, k: int) -> None:
        is_uniform(self.weights)
        self._fit_rows(X, k)
        encoded = [encode_labels(column, self.n_samples_fit_) for column in _outputs(y)]
        classes, self._codes = map(list, zip(*encoded, strict=True))
        self.outputs_2d_ = len(classes) > 1
        self.classes_: Any = classes if self.outputs_2d_ else classes[0]

    def _classes(self) -> list[Array]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _ballots(self, lists: Lists) -> list[Ballots]:
        weights = weigh(self.weights, lists)
        return [
            Ballots(lists.indices, lists.offsets, weights, codes, len(classes))
            for codes, classes in zip(self._codes, self._classes(), strict=True)
        ]

    def _winners(self, lists: Lists, _: slice) -> list[NDArray[np.int32]]:
        """Each query's class number, or -1 if it got no vote."""
        return [_core.winners(b, _WHOLE_LIST, self.n_jobs)[:, 0] for b in self._ballots(lists)]

    def _shares(self, lists: Lists, _: slice) -> list[Floats]:
        return [_core.shares(ballots, self.n_jobs) for ballots in self._ballots(lists)]

    def _labels(self, winners: list[NDArray[np.int32]]) -> list[Array]:
        return [np.asarray(c)[codes] for c, codes in zip(self._classes(), winners, strict=True)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _outputs(y: Any) -> list[Any]:
    """The columns of a target that has several, or else the target itself."""
    if isinstance(y, list | tuple) and len(y) > 0 and np.ndim(y[0]) == 1:
        y = np.asarray(y)
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) != 2 or shape[1] < 2 or hasattr(y, "tocsr"):
        return [y]
    return list(np.ma.asarray(y).T if np.ma.is_masked(y) else np.asarray(y).T)


def _typed(label: Any, labels: Array) -> Any:
    """``label`` in a type that holds it. NumPy would wrap -1 to 255 to suit labels of uint8."""
    if isinstance(label, int) and labels.dtype.kind in "iu":
        limits = np.iinfo(labels.dtype)
        if not limits.min <= label <= limits.max:
            return np.asarray(label)
    return label


def _join(chunks: list[list[Array]]) -> list[Array]:
    """From results by chunk and output to results by output."""
    return chunks[0] if len(chunks) == 1 else list(map(np.concatenate, zip(*chunks, strict=True)))


class KNeighborsClassifier(KNeighborsMixin, VotingClassifier):
    """Classifies by the votes of the nearest rows. A tied vote goes to the first class.

    Parameters
    ----------
    n_neighbors : int
        The number of rows that vote.
    weights : {"uniform", "distance"} or callable
        "distance" weighs a neighbour by one over its distance; if some are at distance 0, only they
        count. A function gets each query's distances, and returns weights in the same shape.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in :class:`NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray, or for several outputs a list of them
    outputs_2d_ : bool
        Whether there are several outputs.

    Examples
    --------
    >>> from statrs_py.neighbors import KNeighborsClassifier
    >>> model = KNeighborsClassifier(n_neighbors=3).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    >>> model.predict([[1.1]])
    array([0])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Metric = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        super().__init__(algorithm, leaf_size, p, metric, metric_params, n_jobs)

    @atomic
    def fit(self, X: Matrix, y: Any) -> Self:
        """Indexes ``X`` as :meth:`NearestNeighbors.fit` does. ``y`` has a column per output."""
        self._fit_votes(X, y, self._planned_k())
        return self

    def predict(self, X: Matrix | None) -> Array:
        """Each row's class. None predicts each fitted row from the others."""
        labels = self._labels(_join(self._map_nearest(X, self._winners)))
        return np.column_stack(labels) if self.outputs_2d_ else labels[0]

    def predict_proba(self, X: Matrix | None) -> Any:
        """Each class's share of the votes; for several outputs, a list of such matrices."""
        shares = _join(self._map_nearest(X, self._shares))
        return shares if self.outputs_2d_ else shares[0]


class RadiusNeighborsClassifier(RadiusNeighborsMixin, VotingClassifier):
    """Classifies by the votes of the rows within a radius. A tied vote goes to the first class.

    Parameters
    ----------
    radius : float
        Rows at most this far away vote.
    outlier_label : label, list of one label per output, "most_frequent" or None
        The prediction for a row that gets no vote. With None such a row is an error.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in :class:`KNeighborsClassifier`.

    Attributes
    ----------
    classes_ : ndarray, or for several outputs a list of them
    outlier_label_ : list of one label per output, or None

    Examples
    --------
    >>> from statrs_py.neighbors import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(1.0, outlier_label=-1).fit([[0], [1], [3]], [0, 0, 1])
    >>> model.predict([[2.5], [9]])
    array([ 1, -1])
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Metric = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.outlier_label = outlier_label
        super().__init__(algorithm, leaf_size, p, metric, metric_params, n_jobs)

    @atomic
    def fit(self, X: Matrix, y: Any) -> Self:
        """Indexes ``X`` as :meth:`NearestNeighbors.fit` does. ``y`` has a column per output."""
        self._check_radius()
        self._fit_votes(X, y, TYPICAL_K)
        self.outlier_label_ = None if self.outlier_label is None else self._outlier_labels()
        return self

    def predict(self, X: Matrix | None) -> Array:
        """Each row's class. None predicts each fitted row from the others."""
        winners = _join(self._map_within(X, self._winners, not is_uniform(self.weights)))
        labels = self._labels(winners)
        if (outliers := winners[0] < 0).any():
            for output, label in enumerate(self._labels_for(outliers)):
                labels[output] = np.where(outliers, _typed(label, labels[output]), labels[output])
        return np.column_stack(labels) if self.outputs_2d_ else labels[0]

    def predict_proba(self, X: Matrix | None) -> Any:
        """Each class's share of the votes; for several outputs, a list of such matrices.

        A row without votes has a 1 for ``outlier_label``, or only zeros if that is not a class.
        """
        shares = _join(self._map_within(X, self._shares, not is_uniform(self.weights)))
        if (outliers := shares[0].sum(axis=1) == 0).any():
            for output, label in enumerate(self._labels_for(outliers)):
                shares[output][outliers] = is_label = self._classes()[output] == label
                if not is_label.any():
                    warnings.warn(
                        f"Outlier label {label} is not in training classes, so all class "
                        "probabilities of outliers are 0",
                        stacklevel=2,
                    )
        return shares if self.outputs_2d_ else shares[0]

    def _outlier_labels(self) -> list[Any]:
        given, all_classes = self.outlier_label, self._classes()
        if isinstance(given, str) and given == "most_frequent":
            outputs = zip(all_classes, self._codes, strict=True)
            return [classes[np.bincount(codes).argmax()] for classes, codes in outputs]
        is_list = isinstance(given, list | tuple) or np.ndim(given) > 0
        labels = list(given) if is_list else [given] * len(all_classes)
        if len(labels) != len(all_classes):
            raise ValueError(
                f"outlier_label has {len(labels)} labels, but y has {len(all_classes)} output(s)"
            )
        for label, classes in zip(labels, all_classes, strict=True):
            if np.ndim(label) > 0:
                raise TypeError(f"each outlier_label must be a scalar, got {label!r}")
            if isinstance(label, str) != isinstance(classes[0], str):
                raise TypeError(f"outlier_label {label!r} is not of the type of classes {classes}")
        return labels

    def _labels_for(self, outliers: Array) -> list[Any]:
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(outliers)}: "
                "use a larger radius, or set outlier_label"
            )
        return self.outlier_label_
