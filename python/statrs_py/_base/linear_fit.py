"""The fit that ``LogisticRegression`` and ``LinearSVC`` share."""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from statrs_py._base.linear_classifier import WeightedClasses, dense_coefficients
from statrs_py._inputs.labels import encode_labels, require_few_classes
from statrs_py._inputs.parameters import check_flag, check_integer, check_real
from statrs_py._inputs.tables import check_rows
from statrs_py._inputs.weights import row_weights
from statrs_py._statrs import linear as _core
from statrs_py._types import Array, Floats, Matrix


class Options(NamedTuple):
    """Checked parameters, as the core reads them."""

    loss: str
    c: float
    l1_ratio: float
    gradient_descent: bool
    fit_intercept: bool
    tol: float
    max_iter: int
    n_jobs: int | None


class Partitions(NamedTuple):
    """Rows that lie in partitions elsewhere, for the logistic loss."""

    n_rows: int
    n_stored: int
    class_weights: list[float]
    least_weight: float
    ask: Callable[[list[Floats]], Floats]
    """Puts a question to every partition, and merges their answers."""


def check_options(
    model: Any, loss: str, c: float, l1_ratio: float, *, gradient_descent: bool = False
) -> Options:
    """Adds the parameters that both estimators have."""
    check_real("intercept_scaling", model.intercept_scaling, 0)
    return Options(
        loss,
        c,
        l1_ratio,
        gradient_descent,
        check_flag("fit_intercept", model.fit_intercept),
        check_real("tol", model.tol, 0, math.inf, "[)"),
        check_integer("max_iter", model.max_iter),
        None if model.n_jobs is None else check_integer("n_jobs", model.n_jobs, -(2**31)),
    )


def fit_linear(
    model: Any, X: Matrix, y: Any, sample_weight: Any, options: Options, *, warm: bool = False
) -> tuple[int, Floats]:
    """Sets the attributes that both estimators have. Returns the iterations and loss curve."""
    X = check_rows(model, X, reset=True)
    classes, codes = encode_labels(y, X.shape[0])
    weights = row_weights(sample_weight, model.class_weight, classes, codes)
    weighted = WeightedClasses.of(len(classes), codes, weights)
    rows = (X, weighted.renumber(codes), weights)
    return solve_linear(model, classes, weighted, rows, options, warm=warm)


def solve_linear(
    model: Any,
    classes: Array,
    weighted: WeightedClasses,
    rows: tuple[Matrix, Array, Floats | None],
    options: Options,
    *,
    warm: bool,
    partitions: Partitions | None = None,
) -> tuple[int, Floats]:
    """`fit_linear` on checked rows, codes and weights. With ``partitions``, a few rows are enough."""
    X, codes, weights = rows
    if len(classes) < 2:
        raise ValueError(
            f"{type(model).__name__} needs at least 2 classes, but found only one class in y: "
            f"{classes.tolist()[0]!r}"
        )
    require_few_classes(model, classes)
    softmax = options.loss == "logistic"
    start: Any = _previous_fit(model, classes, X.shape[1]) if warm else None
    if weighted.n_weighted == 1:
        found: Any = np.zeros((1, X.shape[1])), np.zeros(1), "converged", 0, 0.0, np.zeros(1)
    else:
        if start is not None:
            start = tuple(weighted.restrict(part, softmax=softmax) for part in start)
        found = _core.fit(X, codes, weighted.n_weighted, weights, start, options, partitions)
    coef, intercept, outcome, n_iter, violation, curve = found
    # The solver centres the columns, so it cannot see what the scores of raw ones lose by
    # cancelling against the intercept. The objective loses about a tenth of the square of that.
    rounding = 0.1 * math.ulp(np.abs(intercept).max())
    if outcome != "separated" and rounding > max(options.tol, 1e-4):
        outcome, violation = "cancelled", max(violation, rounding)
    model.classes_ = classes
    model.coef_, model.intercept_ = weighted.expand(coef, intercept, softmax=softmax)
    model.converged_, model.violation_ = outcome == "converged", violation
    summary = f"after {n_iter} iterations, with a violation of {violation:.2g}"
    if model.verbose:
        print(f"{type(model).__name__}: {outcome.replace('_', ' ')} {summary}")
    if not model.converged_:
        message = f"{type(model).__name__} did not converge: {_cause(outcome, summary, options)}"
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
    return n_iter, curve


def _previous_fit(model: Any, classes: Array, n_columns: int) -> tuple[Floats, Floats] | None:
    if not hasattr(model, "coef_"):
        return None
    coef = dense_coefficients(model.coef_)
    shape = (len(classes) if len(classes) > 2 else 1, n_columns)
    if coef.shape != shape:
        raise ValueError(
            f"warm_start: coef_ has shape {coef.shape}, but {len(classes)} classes and "
            f"{n_columns} columns need {shape}"
        )
    intercept = np.atleast_1d(getattr(model, "intercept_", np.zeros(len(coef))))
    return coef, intercept


def _cause(outcome: str, summary: str, options: Options) -> str:
    if outcome == "separated":
        return (
            "the classes are separable, wholly or in part, so no finite estimate exists (complete "
            "or quasi-complete separation). The size of the coefficients is arbitrary. "
            "Use a finite C."
        )
    if outcome == "cancelled":
        return (
            "the intercept is so large that rounding errors spoil the scores. Columns far from 0 "
            "are nearly constant or nearly collinear. Centre them, or drop the redundant ones."
        )
    if outcome == "stalled":
        return f"rounding errors stopped it {summary} (tol={options.tol:g}). Raise tol or lower C."
    remedy = "use solver='lbfgs'" if options.gradient_descent else "lower C"
    return f"it reached max_iter {summary} (tol={options.tol:g}). Raise max_iter, or {remedy}."
