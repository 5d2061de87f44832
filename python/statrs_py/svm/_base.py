"""What the kernel machines share: the solver's settings, its result, and the linear shortcut."""

import operator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning

from statrs_py._base.kernel_model import LINEAR, KernelModel
from statrs_py._base.state import State
from statrs_py._inputs.parameters import check_flag, check_integer, check_real
from statrs_py._inputs.sparse import as_configured, checked_csr
from statrs_py._inputs.tables import require_fitted
from statrs_py._statrs import kernels
from statrs_py._types import Floats, Matrix
from statrs_py._warn import warn_caller

Solution: TypeAlias = dict[str, Any]

# A linear model predicts from its weights while there are at most so many, or so many for each
# number that it stores anyway. With many classes, its support vectors can be far fewer.
_MOST_WEIGHTS = 1 << 22
_MOST_WEIGHTS_PER_STORED = 4

# Beyond this product of multipliers and kernel values, their rounding would show in predictions.
_MOST_LEVERAGE = 1e10

_NO_WEIGHTS = np.empty((0, 3))

REMEDIES = {
    "StepLimit": "it reached max_iter. Raise max_iter, or standardise X",
    "WorkLimit": (
        "the problem is too ill-conditioned to finish in a reasonable time. Lower C, standardise "
        "X, or set a large max_iter to keep going"
    ),
    "Rounding": (
        "rounding errors undo its progress. Standardise X, lower C or raise tol; a kernel of your "
        "own must be symmetric"
    ),
    "NoMargin": (
        "the classes overlap by more than nu, so there is no margin and the model is arbitrary. "
        "Raise nu, or use a more flexible kernel"
    ),
}


class Settings(NamedTuple):
    tol: float
    shrinking: bool
    cache_bytes: int
    max_steps: int | None


class Decisions(NamedTuple):
    """What the core needs to compute the machines' decision values as it counts them."""

    expansion: "kernels.Expansion"
    queries: Matrix
    intercepts: Floats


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
        return Settings(
            check_real("tol", self.tol, 0),
            check_flag("shrinking", self.shrinking),
            int(min(check_real("cache_size", self.cache_size, 0) * 2**20, 2**60)),
            None if max_iter == -1 else max_iter,
        )

    def _keep_solution(self, X: Matrix, solution: Solution) -> None:
        """Sets the attributes that every machine has, and warns if the solver stopped short."""
        support, failure = solution["support"], solution["failure"]
        self._keep_support(X, support)
        self.n_support_ = solution.get("counts", np.array([len(support)], dtype=np.int32))
        coefficients = solution["coefficients"]
        coefficients = coefficients.reshape(max(len(self.n_support_) - 1, 1), len(support))
        if isinstance(self.support_vectors_, np.ndarray):
            self.dual_coef_ = coefficients
        else:
            self.support_vectors_.sum_duplicates()
            self.support_vectors_ = as_configured(self.support_vectors_)
            self.dual_coef_ = type(self.support_vectors_)(coefficients)
        self._freeze_support()
        self._solved = (self._sources(), solution["solved_weights"].reshape(-1, 3))
        self.intercept_: Floats = solution["intercepts"]
        self.n_iter_ = solution["steps"] if "counts" in solution else int(solution["steps"][0])
        self.violation_ = solution["violation"]
        self.converged_ = failure is None
        self.fit_status_ = int(not self.converged_)

        name, violation = type(self).__name__, f"violation of {self.violation_:.3g}"
        if self.verbose:
            steps = solution["steps"].sum()
            print(f"{name}: {steps} steps, {len(support)} support vectors, {violation}")
        if not self.converged_:
            cause = REMEDIES[failure]
            message = f"{name} stopped with a {violation}, above tol={self.tol:g}, because {cause}."
            warn_caller(message, ConvergenceWarning)

    def _solved_weights(self) -> Floats:
        """A row (machine, column, weight) for each column too wide to take from ``dual_coef_``.

        They belong to the fit, so there are none once its attributes have been assigned.
        """
        sources, weights = self._solved
        return weights if all(map(operator.is_, sources, self._sources())) else _NO_WEIGHTS

    def _get_state(self) -> State:
        state = super()._get_state()
        if "_solved" in state:
            state["_solved"] = self._solved_weights()
        return state

    def _set_state(self, state: State) -> None:
        super()._set_state(state)
        if "support_" in state:
            self._freeze_support()
            self._solved = (self._sources(), state["_solved"])

    @classmethod
    def _migrate(cls, state: State, version: int) -> State:
        """Version 1 had multipliers for rotated and scaled columns, in place of their weights."""
        if version != 1 or "support_" not in state:
            return state
        axes, factors = state.pop("_axes", None), state.pop("_column_factors", None)
        if axes is None and factors is None:
            return state | {"_solved": _NO_WEIGHTS}
        old: KernelMachine = object.__new__(cls)
        old.__dict__ = state
        vectors = scipy.sparse.csr_array(old.support_vectors_)
        weights = old._combine(vectors if axes is None else vectors @ axes, _NO_WEIGHTS)
        if factors is not None:
            weights = weights.multiply(np.square(factors))
        solved = scipy.sparse.csr_array(weights if axes is None else weights @ axes.T).tocoo()
        return state | {"_solved": np.column_stack([*solved.coords, solved.data])}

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
        return self._prepared.get(self._sources(), self._build_weights, "coef_")

    def _combine(self, vectors: Matrix, solved_weights: Floats) -> Matrix:
        """Each machine's sum of its coefficients times ``vectors``, as a sparse matrix."""
        coefficients = self._coefficients()
        groups = self._groups(coefficients)
        arrays = kernels.linear_weights(
            vectors, coefficients, groups, self._balanced, solved_weights
        )
        return scipy.sparse.csr_array(arrays, shape=(len(arrays[2]) - 1, np.shape(vectors)[1]))

    def _build_weights(self) -> Matrix:
        weights = self._combine(self.support_vectors_, self._solved_weights())
        is_sparse = scipy.sparse.issparse(self.support_vectors_)
        weights = type(self.support_vectors_)(weights) if is_sparse else weights.toarray()
        (weights.data if is_sparse else weights).flags.writeable = False
        return weights

    def _build_expansion(self) -> "kernels.Expansion":
        if self._kernel == LINEAR and self._predicts_from_weights():
            return kernels.Expansion.from_weights(self._build_weights())
        return super()._build_expansion()

    def _predicts_from_weights(self) -> bool:
        """Whether they fit in memory that follows the model's size, or only they are accurate."""
        vectors = self.support_vectors_
        # The size of a sparse matrix is that of its entries.
        n_weights = np.size(self.intercept_) * min(np.shape(vectors)[-1], np.size(vectors))
        n_stored = np.size(vectors) + np.size(self.dual_coef_)
        if n_weights <= max(_MOST_WEIGHTS, _MOST_WEIGHTS_PER_STORED * n_stored):
            return True
        mass = abs(self._coefficients()).sum(axis=1).max()
        is_sparse = scipy.sparse.issparse(vectors)
        squares = checked_csr("support_vectors_", vectors).power(2) if is_sparse else vectors**2
        return len(self._solved_weights()) > 0 or mass * squares.sum(axis=1).max() > _MOST_LEVERAGE

    def _values(self, X: Matrix) -> Floats:
        """Each machine's decision value for each row."""
        X = self._check_queries(X)
        return self._expansion().values(X, self.intercept_)

    def _decisions(self, X: Matrix) -> Decisions:
        X = self._check_queries(X)
        return Decisions(self._expansion(), X, self.intercept_)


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
