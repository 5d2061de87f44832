"""What the kernel machines share: the solver's settings, its result, and the linear shortcut."""

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning

from statrs_py._base.kernel_model import LINEAR, Kernel, KernelModel
from statrs_py._base.state import State
from statrs_py._inputs.parameters import check_flag, check_integer, check_real
from statrs_py._inputs.tables import require_fitted
from statrs_py._statrs import kernels, predictor
from statrs_py._types import Array, Floats, Matrix
from statrs_py.svm._scaling import (
    is_harmless,
    merge_pairs,
    narrowings,
    principal_axes,
    rotate,
    scale_columns,
)

Data: TypeAlias = tuple[Kernel, Matrix]
# (tol, shrinking, cache bytes, most steps)
Settings: TypeAlias = tuple[float, bool, int, int | None]
Solution: TypeAlias = dict[str, Any]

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
    # A rotation of the columns, under which the linear kernel was solved.
    _axes: Any = None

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

    def _fit_data(self, X: Matrix, weights: Floats | None, bounds: Floats) -> Data:
        """Fixes the kernel, and returns it with the points on the axes that suit the solver."""
        kernel, points = self._fit_kernel(X, weights)
        self._axes = principal_axes(X, bounds) if self._may_rescale() else None
        return kernel, rotate(points, self._axes)

    def _may_rescale(self) -> bool:
        return self._kernel == LINEAR and self._balanced

    def _solve(
        self, X: Matrix, data: Data, bounds: Floats, solve: Callable[[Data], Solution]
    ) -> None:
        """Fits by ``solve(data)``, and warns if the solver stopped short."""
        solution = self._solve_at_best_scale(X, data, bounds, solve)
        name, violation = type(self).__name__, f"violation of {self.violation_:.3g}"
        if self.verbose:
            steps, count = solution["steps"].sum(), len(self.support_)
            print(f"{name}: {steps} steps, {count} support vectors, {violation}")
        if not self.converged_:
            cause = _REMEDIES[solution["failure"]]
            message = f"{name} stopped with a {violation}, above tol={self.tol:g}, because {cause}."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _solve_at_best_scale(
        self, X: Matrix, data: Data, bounds: Floats, solve: Callable[[Data], Solution]
    ) -> Solution:
        """Fits each linear machine with the widest columns scaled down, if that changes nothing.

        On a column as wide as a year in seconds, the last bit of a multiplier outweighs ``tol``.
        But such a column's weight is so small that its penalty counts for nothing, and still does
        when the column is far narrower. The factors are powers of two, so they add no rounding.
        """
        points = data[1]
        kept: Solution = {}
        settled = np.zeros(1, dtype=bool)
        for factors in [*(narrowings(points, bounds) if self._may_rescale() else ()), None]:
            solution = solve(data if factors is None else (LINEAR, scale_columns(points, factors)))
            if settled.any():
                solution = merge_pairs(kept, solution, settled, self.tol)
                others = 1.0 if factors is None else factors
                factors = np.where(settled[:, None], self._column_factors, others)
            self._keep_solution(X, solution, factors)
            if factors is None:
                break
            kept, settled = (
                solution,
                (solution["gaps"] <= self.tol) & self._ignore_narrowing(bounds),
            )
            if settled.all():
                break
        return solution

    def _ignore_narrowing(self, bounds: Floats) -> Array:
        """For each machine, whether its scaled columns' weights are those of the unscaled ones."""
        weights, verdicts = self._solved_weights(), []
        points = rotate(self.support_vectors_, self._axes)
        all_factors = np.broadcast_to(self._column_factors, weights.shape)
        for line, factors, (rows, values) in zip(weights, all_factors, self._terms(), strict=True):
            narrowed, limits = np.flatnonzero(factors < 1), bounds[self.support_[rows]]
            vectors = points[np.ix_(rows[abs(values) < limits], narrowed)]
            verdicts.append(is_harmless(line[narrowed], factors[narrowed], vectors, values, limits))
        return np.array(verdicts)

    def _keep_solution(self, X: Matrix, solution: Solution, factors: Floats | None) -> None:
        """Sets the attributes that every machine has.

        ``factors`` scaled the solver's columns, for all machines or with a row for each.
        """
        self._column_factors: Any = factors
        support, failure = solution["support"], solution["failure"]
        self._keep_support(X, support)
        self.n_support_ = solution.get("counts", np.array([len(support)], dtype=np.int32))
        coefficients = solution["coefficients"]
        coefficients = coefficients.reshape(max(len(self.n_support_) - 1, 1), len(support))
        if isinstance(self.support_vectors_, np.ndarray):
            self.dual_coef_ = coefficients
        else:
            self.support_vectors_.sum_duplicates()
            self.dual_coef_ = type(X)(coefficients)
        self._freeze_support()
        self.intercept_: Floats = solution["intercepts"]
        self.n_iter_ = solution["steps"] if "counts" in solution else int(solution["steps"][0])
        self.violation_ = float(solution["gaps"].max())
        self.converged_ = failure is None
        self.fit_status_ = int(not self.converged_)

    def _set_state(self, state: State) -> None:
        super()._set_state(state)
        if "support_" in state:
            self._freeze_support()

    def _freeze_support(self) -> None:
        """Predictions use a prepared copy, which would miss a change made in place."""
        for matrix in (self.support_vectors_, self.dual_coef_):
            values = matrix.data if scipy.sparse.issparse(matrix) else matrix
            if isinstance(values, np.ndarray):
                values.flags.writeable = False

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
        terms: dict[int, list[tuple[Any, Floats]]] = {}
        start = 0
        for count, outputs in self._groups(coefficients):
            for output, line in zip(outputs, coefficients[:, start : start + count], strict=True):
                used = np.flatnonzero(line)
                terms.setdefault(output, []).append((used + start, line[used]))
            start += count
        return [tuple(map(np.concatenate, zip(*terms[i], strict=True))) for i in range(len(terms))]

    def _solved_weights(self) -> Floats:
        """Each machine's weights along the solver's axes."""
        points, coefficients = rotate(self.support_vectors_, self._axes), self._coefficients()
        groups = self._groups(coefficients)
        weights = kernels.linear_weights(points, coefficients, groups, self._balanced)
        return weights if self._column_factors is None else weights * self._column_factors**2

    def _build_weights(self) -> Floats:
        weights = rotate(self._solved_weights(), None if self._axes is None else self._axes.T)
        weights.flags.writeable = False
        return weights

    def _values(self, X: Matrix) -> Floats:
        """Each machine's decision value for each row."""
        X = self._check_queries(X)
        if self._kernel == LINEAR:
            return predictor.scores(X, self._weights(), self.intercept_, None)
        return self._expansion().values(X, self.intercept_)

    def _decisions(self, X: Matrix) -> Any:
        """The machines' decision values, or what the core needs to compute them as it counts."""
        if self.__dict__.get("_kernel") == LINEAR:
            return self._values(X)
        X = self._check_queries(X)
        return self._expansion(), X, self.intercept_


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
