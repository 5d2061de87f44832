"""Prediction for every classifier whose scores are ``X @ coef_.T + intercept_``."""

from typing import Any, NamedTuple, Self

import numpy as np

from statrs_py._base.scoring import ClassifierMixin
from statrs_py._inputs.sparse import densified
from statrs_py._inputs.tables import check_rows, csr_class, require_fitted
from statrs_py._statrs import predictor as _core
from statrs_py._types import Array, Floats, Matrix

# A class whose score is this far below the best has a probability of exactly 0.
NO_CHANCE = 1000.0


class LinearClassifierMixin(ClassifierMixin):
    """Predicts from ``coef_``, ``intercept_`` and ``classes_``.

    ``coef_`` has one row per class, or a single row that scores the second of two classes.
    """

    classes_: Array
    coef_: Floats
    intercept_: Floats
    n_jobs: int | None = None

    def decision_function(self, X: Matrix) -> Floats:
        """The score of each row for each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
            With two classes, a positive score stands for ``classes_[1]``.
        """
        scores = _core.scores(*self._linear_terms(X), self.n_jobs)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Matrix) -> Array:
        """The class of highest score for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        X, coef, intercept = self._linear_terms(X)
        return np.asarray(self.classes_)[_core.classes(X, coef, intercept, self.n_jobs)]

    def sparsify(self) -> Self:
        """Store ``coef_`` as a sparse matrix: smaller if most of it is 0, but slower to use."""
        require_fitted(self, "coef_")
        self.coef_ = csr_class()(self.coef_)
        return self

    def densify(self) -> Self:
        """Store ``coef_`` as an array again, after `sparsify`."""
        require_fitted(self, "coef_")
        self.coef_ = dense_coefficients(self.coef_)
        return self

    def _linear_terms(self, X: Matrix) -> tuple[Matrix, Floats, Floats]:
        """``X``, ``coef_`` and ``intercept_``, checked against each other and ``classes_``."""
        if "n_features_in_" in self.__dict__:
            X = check_rows(self, X, reset=False)
        else:
            # Users also build a model by assigning its attributes.
            require_fitted(self, "coef_")
        coef, intercept = self.coef_, self.intercept_
        if type(coef) is not np.ndarray:
            coef = dense_coefficients(coef)
        if type(intercept) is not np.ndarray or not intercept.ndim:
            intercept = np.broadcast_to(intercept, len(coef))
        if (len(coef) if len(coef) > 2 else 2) != len(self.classes_):
            raise ValueError(
                f"coef_ has shape {coef.shape}, but classes_ has {len(self.classes_)} entries"
            )
        return X, coef, intercept

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def dense_coefficients(coef: Matrix) -> Floats:
    """``coef_`` as an array, whether or not it has been made sparse."""
    return np.asarray(densified("coef_", coef), dtype=np.float64)


class WeightedClasses(NamedTuple):
    """Which classes have any weight. A solver sees only those, and the model keeps them all."""

    has_weight: Array

    @classmethod
    def of(cls, n_classes: int, codes: Array, weights: Floats | None) -> Self:
        """From each row's class and weight."""
        if weights is None or weights.all():
            return cls(np.ones(n_classes, dtype=bool))
        return cls(np.bincount(codes, weights, n_classes) > 0)

    @property
    def n_weighted(self) -> int:
        """The number of classes that the solver sees."""
        return int(np.count_nonzero(self.has_weight))

    def renumber(self, codes: Array) -> Array:
        """Codes among the weighted classes. The other rows get any of them: they do not count."""
        if self.has_weight.all():
            return codes
        return np.maximum(self.has_weight.cumsum(dtype=np.int32) - 1, 0)[codes]

    def expand(self, coef: Floats, intercept: Floats, *, softmax: bool) -> tuple[Floats, Floats]:
        """From a fit of the weighted classes (a row of zeros, if there is one) to all classes.

        A class without weight scores less than the mean of the others, so it never wins. If the
        scores go through a ``softmax``, the others keep their probabilities and it gets 0.
        """
        if self.has_weight.all():
            return coef, intercept
        rows = np.column_stack([coef, intercept])
        shortfall = (NO_CHANCE if softmax else 1.0) + 1e-9 * np.abs(intercept).max()
        if len(self.has_weight) == 2:
            return coef, np.array([shortfall if self.has_weight[1] else -shortfall])
        if self.n_weighted == 2:
            rows = np.array([[-1.0], [1.0]]) * rows * (0.5 if softmax else 1.0)
        full = np.tile(rows.mean(axis=0), (len(self.has_weight), 1))
        full[:, -1] -= shortfall
        full[self.has_weight] = rows
        return full[:, :-1].copy(), full[:, -1].copy()

    def restrict(self, rows: Floats, *, softmax: bool) -> Floats:
        """The inverse of `expand`, for ``coef_`` or ``intercept_`` and two weighted classes up."""
        if self.has_weight.all():
            return rows
        rows = rows[self.has_weight]
        return np.diff(rows, axis=0) * (1.0 if softmax else 0.5) if len(rows) == 2 else rows
