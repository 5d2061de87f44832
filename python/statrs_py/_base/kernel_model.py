"""What the kernel learners share: from ``kernel, gamma, degree, coef0`` and ``X`` to the core."""

import copy
import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from statrs_py._base.estimator import Estimator
from statrs_py._base.state import State
from statrs_py._inputs.parameters import check_choice, check_integer, check_real
from statrs_py._inputs.sparse import dense_floats
from statrs_py._inputs.tables import check_rows, require_fitted
from statrs_py._statrs import kernels as _core
from statrs_py._types import Array, Floats, Matrix
from statrs_py.kernels import StringKernel, check_strings

T = TypeVar("T")

# A string kernel, or (name, gamma, degree, coef0).
Kernel: TypeAlias = tuple[str, float, int, float] | StringKernel

LINEAR = ("linear", 0.0, 0, 0.0)
PRECOMPUTED = ("precomputed", 0.0, 0, 0.0)

_NAMES = ("linear", "poly", "rbf", "sigmoid", "precomputed")


class Prepared:
    """Keeps what was derived from some attributes until one is assigned."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[tuple[Any, ...], Any]] = {}

    def get(self, sources: tuple[Any, ...], derive: Callable[[], T], name: str = "") -> T:
        entry = self._entries.get(name)
        if entry is None or not all(map(operator.is_, entry[0], sources)):
            entry = self._entries[name] = (sources, derive())
        return entry[1]


class KernelModel(Estimator):
    """An estimator that predicts with ``Σ dual_coef_[r, j] k(support_vectors_[j], x)``.

    ``fit`` calls :meth:`_check_training_input`, :meth:`_fit_kernel` and :meth:`_keep_support` in
    turn, and sets ``dual_coef_``. Predictions are
    ``self._expansion().values(self._check_queries(X), intercepts)``.
    """

    kernel: Any
    degree: int
    coef0: float
    dual_coef_: Matrix

    # Whether predictions need only the signs of the outputs.
    _predicts_by_sign = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        takes_strings = isinstance(self.kernel, StringKernel)
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        tags.input_tags.sparse = not (tags.input_tags.pairwise or takes_strings)
        tags.input_tags.string = tags.input_tags.one_d_array = takes_strings
        return tags

    def _get_state(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "_prepared"}

    def _set_state(self, state: State) -> None:
        super()._set_state(state)
        if "support_" in state:
            self._prepared = Prepared()

    def _check_training_input(self, X: Matrix) -> Matrix:
        """``X`` as the kernel takes it. Sets ``shape_fit_``, whose first entry counts its rows."""
        if callable(self.kernel):
            # Such a kernel has its own idea of a point, so there may be no columns to speak of.
            self.__dict__.pop("n_features_in_", None)
            self.__dict__.pop("feature_names_in_", None)
            X = check_strings(X) if isinstance(self.kernel, StringKernel) else X
        else:
            name = check_choice("kernel", self.kernel, _NAMES)
            X = check_rows(self, X, reset=True, sparse=name != "precomputed")
        self.shape_fit_ = _shape(X)
        if self.shape_fit_[0] == 0:
            raise ValueError("X has 0 rows, but at least 1 is required")
        return X

    def _fit_kernel(
        self, X: Matrix, weights: Floats | None, gamma: float | str
    ) -> tuple[Kernel, Matrix]:
        """Fixes the kernel. Returns it with what it applies to, as the core takes them."""
        gamma = check_gamma("gamma", gamma)
        degree = check_integer("degree", self.degree, 0, 2**31 - 1)
        coef0 = check_real("coef0", self.coef0)
        self._function, self._training = None, None
        self._kernel: Kernel
        if isinstance(self.kernel, StringKernel):
            self._kernel = copy.copy(self.kernel)
        elif callable(self.kernel):
            self._kernel, self._function, self._training = PRECOMPUTED, self.kernel, copy.copy(X)
            X = self._call_kernel(X)
        elif self.kernel in ("linear", "precomputed"):
            self._kernel = LINEAR if self.kernel == "linear" else PRECOMPUTED
        else:
            self._gamma = resolve_gamma(gamma, X, weights)
            self._kernel = (self.kernel, self._gamma, degree, coef0)
        return self._kernel, X

    def _keep_support(self, X: Matrix, support: Array) -> None:
        """Sets ``support_`` and ``support_vectors_`` to these rows of the training input."""
        self.support_ = support
        self.support_vectors_: Matrix
        if self._kernel == PRECOMPUTED:
            self.support_vectors_ = np.empty((0, 0))
        elif isinstance(self._kernel, StringKernel):
            self.support_vectors_ = X[support]
        else:
            rows = X.take(support, axis=0) if isinstance(X, np.ndarray) else X[support]
            self.support_vectors_ = rows.astype(np.float64, copy=False)
        self._prepared = Prepared()

    def _check_queries(self, X: Matrix) -> Matrix:
        """``X`` as the fitted kernel takes it."""
        require_fitted(self, "support_")
        if self._function is not None:
            return self._call_kernel(X)
        if isinstance(self._kernel, StringKernel):
            return check_strings(X)
        return check_rows(self, X, reset=False, sparse=self._kernel != PRECOMPUTED)

    def _expansion(self) -> "_core.Expansion":
        return self._prepared.get(self._sources(), self._build_expansion)

    def _sources(self) -> tuple[Any, ...]:
        """The attributes that the expansion is derived from."""
        return self.support_, self.support_vectors_, self.dual_coef_

    def _groups(self, coefficients: Floats) -> list[tuple[int, list[int]]]:
        """Runs of support vectors, each with the output that every row of coefficients feeds."""
        return [(coefficients.shape[1], list(range(len(coefficients))))]

    def _coefficients(self) -> Floats:
        coefficients = dense_floats("dual_coef_", self.dual_coef_)
        if coefficients.ndim != 2:
            raise ValueError(f"dual_coef_ must be a matrix, got shape {coefficients.shape}")
        return coefficients

    def _build_expansion(self) -> "_core.Expansion":
        support = self.support_ if self._kernel == PRECOMPUTED else self.support_vectors_
        coefficients = self._coefficients()
        groups = self._groups(coefficients)
        return _core.Expansion(self._kernel, support, coefficients, groups, self._predicts_by_sign)

    def _call_kernel(self, X: Matrix) -> Floats:
        """The user's function between ``X`` and the training input."""
        assert self._function is not None
        gram = dense_floats("kernel", self._function(X, self._training))
        expected = (_shape(X)[0], self.shape_fit_[0])
        if gram.shape != expected:
            raise ValueError(f"kernel must return a matrix of shape {expected}, got {gram.shape}")
        if not np.isfinite(gram).all():
            raise ValueError("kernel returned NaN or infinity")
        return gram


def _shape(X: Matrix) -> tuple[int, ...]:
    return X.shape if hasattr(X, "shape") else (len(X),)


def check_gamma(name: str, gamma: Any) -> float | str:
    if isinstance(gamma, str):
        return check_choice(name, gamma, ("scale", "auto"))
    return check_real(name, gamma, 0, ends="[)")


def resolve_gamma(gamma: float | str, X: Matrix, weights: Floats | None) -> float:
    if gamma == "auto":
        return 1 / X.shape[1]
    if gamma == "scale":
        variance = _core.total_variance(X, weights)
        return 1 / variance if variance > 0 else 1.0
    return float(gamma)
