"""What the kernel machines share: the solver's settings, its result, and the linear shortcut."""

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning

from statrs_py._estimator import require_fitted
from statrs_py._kernel_model import LINEAR, Kernel, KernelModel, as_dense
from statrs_py._parameters import check_flag, check_integer, check_real
from statrs_py._statrs import kernels, predictor
from statrs_py._types import Array, Floats, Matrix

Data: TypeAlias = tuple[Kernel, Matrix]
# (tol, shrinking, cache bytes, most steps)
Settings: TypeAlias = tuple[float, bool, int, int | None]
Solution: TypeAlias = dict[str, Any]

# The largest multiplier times a column's squared spread that double precision handles with ease.
_EASY_LEVERAGE = 1e10

# Columns are narrowed to that only if one is this many times too wide.
_LEAST_EXCESS = 10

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

    def _settings(self) -> Settings:
        if not isinstance(self.verbose, bool | np.bool_):
            check_integer("verbose", self.verbose)
        max_iter = check_integer("max_iter", self.max_iter, -1)
        return (
            check_real("tol", self.tol, 0),
            check_flag("shrinking", self.shrinking),
            int(min(check_real("cache_size", self.cache_size, 0) * 2**20, 2**60)),
            None if max_iter == -1 else max_iter,
        )

    def _solve(
        self, X: Matrix, data: Data, bounds: Floats, solve: Callable[[Data], Solution]
    ) -> None:
        """Fits by ``solve(data)``, and warns if the solver stopped short."""
        solution = self._solve_narrowed(X, bounds, solve)
        if solution is None:
            solution = solve(data)
            self._keep_solution(X, solution, None)
        name, violation = type(self).__name__, f"violation of {self.violation_:.3g}"
        if self.verbose:
            steps, count = solution["steps"].sum(), len(self.support_)
            print(f"{name}: {steps} steps, {count} support vectors, {violation}")
        if not self.converged_:
            cause = _REMEDIES[solution["failure"]]
            message = f"{name} stopped with a {violation}, above tol={self.tol:g}, because {cause}."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _solve_narrowed(
        self, X: Matrix, bounds: Floats, solve: Callable[[Data], Solution]
    ) -> Solution | None:
        """Fits a linear problem with its widest columns scaled down, if that changes nothing.

        On a column as wide as a year in seconds, the last bit of a multiplier outweighs ``tol``.
        But such a column's weight is so small that its penalty counts for nothing, and still does
        when the column is far narrower. The factors are powers of two, so they add no rounding.
        """
        if self._kernel != LINEAR or not self._balanced or not 0 < bounds.max() < np.inf:
            return None
        widest = np.sqrt(_EASY_LEVERAGE / bounds.max())
        values = X.data if scipy.sparse.issparse(X) else X
        if not _LEAST_EXCESS * widest < max(values.max(initial=0), -values.min(initial=0)) < np.inf:
            return None
        spreads = column_spreads(X, bounds)
        if spreads.max() <= _LEAST_EXCESS * widest:
            return None
        factors = np.ldexp(1.0, -np.frexp(spreads / widest)[1].clip(0))
        solution = solve((LINEAR, scale_columns(X, factors)))
        self._keep_solution(X, solution, factors)
        added_penalties = ((self._weights() / factors)[:, factors < 1] ** 2).sum(axis=1)
        # The objective is at least half the sum of the multipliers.
        objectives = np.array([abs(values).sum() for _, values in self._terms()])
        is_same = self.converged_ and (added_penalties <= 1e-7 * objectives).all()
        return solution if is_same else None

    def _keep_solution(self, X: Matrix, solution: Solution, factors: Floats | None) -> None:
        """Sets the attributes that every machine has. ``factors`` scaled the solver's columns."""
        self._column_factors = factors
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

    def _terms(self) -> list[tuple[Array, ...]]:
        """Each machine's support vectors, by index, and their coefficients."""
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
        return [tuple(map(np.concatenate, zip(*terms[i], strict=True))) for i in range(len(terms))]

    def _build_weights(self) -> Floats:
        terms = self._terms()
        weights = np.empty((len(terms), np.shape(self.support_vectors_)[-1]))
        for output, (rows, values) in enumerate(terms):
            # Assigned coefficients need not be balanced.
            balanced = self._balanced and abs(values.sum()) <= 1e-3 * abs(values).sum()
            weights[output] = kernels.combine_rows(self.support_vectors_, rows, values, balanced)
        if self._column_factors is not None:
            weights *= self._column_factors**2
        weights.flags.writeable = False
        return weights

    def _values(self, X: Matrix) -> Floats:
        """Each machine's decision value for each row."""
        X = self._check_queries(X)
        if self._kernel == LINEAR:
            return predictor.scores(X, self._weights(), self.intercept_, None)
        return self._expansion().values(X, self.intercept_)


def column_spreads(X: Matrix, bounds: Floats) -> Floats:
    """Each column's range over the rows that count. It is not finite where the data are not."""
    rows = X[bounds > 0].astype(np.float64, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        return (as_dense(rows.max(axis=0)) - as_dense(rows.min(axis=0))).ravel()


def scale_columns(X: Matrix, factors: Floats) -> Matrix:
    return X.multiply(factors).tocsr() if scipy.sparse.issparse(X) else X * factors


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
