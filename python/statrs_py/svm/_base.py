"""What the kernel machines share: the solver's settings, its result, and the linear shortcut."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning

from statrs_py._estimator import require_fitted
from statrs_py._kernel_model import LINEAR, KernelModel
from statrs_py._parameters import check_flag, check_integer, check_real
from statrs_py._statrs import kernels, predictor
from statrs_py._types import Floats, Matrix

_REMEDIES = {
    "StepLimit": "it reached max_iter. Raise max_iter, or standardise X",
    "WorkLimit": (
        "the problem is too ill-conditioned to finish in a reasonable time. Lower C, standardise "
        "X, or set a large max_iter to keep going"
    ),
    "Rounding": (
        "rounding errors undo its progress. Standardise X, lower C or raise tol; a kernel of your "
        "own must be symmetric"
    ),
}


class KernelMachine(KernelModel):
    tol: float
    shrinking: bool
    cache_size: float
    verbose: bool | int
    max_iter: int

    # Whether each machine's multipliers sum to 0.
    _balanced = True

    def _settings(self) -> tuple[float, bool, int, int | None]:
        if not isinstance(self.verbose, bool | np.bool_):
            check_integer("verbose", self.verbose)
        max_iter = check_integer("max_iter", self.max_iter, -1)
        return (
            check_real("tol", self.tol, 0),
            check_flag("shrinking", self.shrinking),
            int(min(check_real("cache_size", self.cache_size, 0) * 2**20, 2**60)),
            None if max_iter == -1 else max_iter,
        )

    def _keep_solution(self, X: Matrix, solution: dict[str, Any]) -> None:
        """Sets the attributes that every machine has, and warns if the solver stopped short."""
        support, failure = solution["support"], solution["failure"]
        self._keep_support(X, support)
        self.n_support_ = solution.get("counts", np.array([len(support)], dtype=np.int32))
        coefficients = solution["coefficients"]
        coefficients = coefficients.reshape(max(len(self.n_support_) - 1, 1), len(support))
        if isinstance(self.support_vectors_, np.ndarray):
            # Predictions use a prepared copy, which would miss a change made in place.
            self.support_vectors_.flags.writeable = coefficients.flags.writeable = False
            self.dual_coef_ = coefficients
        else:
            self.dual_coef_ = type(X)(coefficients)
        self.intercept_: Floats = solution["intercepts"]
        self.n_iter_ = solution["steps"] if "counts" in solution else int(solution["steps"][0])
        self.violation_ = float(solution["gaps"].max())
        self.converged_ = failure is None
        self.fit_status_ = int(not self.converged_)
        name = type(self).__name__
        if self.verbose:
            steps, count = solution["steps"].sum(), len(support)
            print(
                f"{name}: {steps} steps, {count} support vectors, violation {self.violation_:.3g}"
            )
        if failure is not None:
            message = (
                f"{name} stopped with a violation of {self.violation_:.3g}, "
                f"above tol={self.tol:g}, because {_REMEDIES[failure]}."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    @property
    def coef_(self) -> Matrix:
        """The weight of each column, with a row per machine. Only the linear kernel has it."""
        require_fitted(self, "support_")
        if self._kernel != LINEAR:
            raise AttributeError("coef_ is only available when using a linear kernel")
        if scipy.sparse.issparse(self.support_vectors_):
            return type(self.support_vectors_)(self._weights())
        return self._weights()

    def _weights(self) -> Floats:
        return self._prepared.get(self._sources(), self._build_weights)

    def _build_weights(self) -> Floats:
        coefficients = self._coefficients()
        groups = self._groups(coefficients)
        shape = (len(groups[0][1]), sum(count for count, _ in groups))
        if coefficients.shape != shape or shape[1] != np.shape(self.support_vectors_)[0]:
            raise ValueError("dual_coef_, n_support_ and support_vectors_ do not match in shape")
        terms: dict[int, list[tuple[Any, Floats]]] = {}
        start = 0
        for count, outputs in groups:
            for output, line in zip(outputs, coefficients[:, start : start + count], strict=True):
                used = np.flatnonzero(line).astype(np.uint32)
                terms.setdefault(output, []).append((used + start, line[used]))
            start += count
        weights = np.empty((len(terms), np.shape(self.support_vectors_)[-1]))
        for output, parts in terms.items():
            rows, values = map(np.concatenate, zip(*parts, strict=True))
            # Assigned coefficients need not be balanced.
            balanced = self._balanced and abs(values.sum()) <= 1e-3 * abs(values).sum()
            weights[output] = kernels.combine_rows(self.support_vectors_, rows, values, balanced)
        weights.flags.writeable = False
        return weights

    def _values(self, X: Matrix) -> Floats:
        """Each machine's decision value for each row."""
        X = self._check_queries(X)
        if self._kernel == LINEAR:
            return predictor.scores(X, self._weights(), self.intercept_, None)
        return self._expansion().values(X, self.intercept_)


def multiplier_bounds(C: Any, weights: Floats | None, n_rows: int) -> Floats:
    """``C`` times each row's weight. Weight 0 gives 0 even where ``C`` is infinite."""
    C = check_real("C", C, 0, ends="(]")
    if weights is None:
        return np.full(n_rows, C)
    with np.errstate(over="ignore"):
        bounds = np.multiply(C, weights, out=np.zeros(n_rows), where=weights > 0)
    if np.isfinite(C) and not np.isfinite(bounds).all():
        raise ValueError("C times the weights overflows")
    return bounds
