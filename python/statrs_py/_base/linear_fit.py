"""The fit that ``LogisticRegression`` and ``LinearSVC`` share."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from statrs_py._base.linear_classifier import WeightedClasses, dense_coefficients
from statrs_py._inputs.labels import encode_labels, require_few_classes
from statrs_py._inputs.parameters import check_flag, check_integer, check_real, unless_unset
from statrs_py._inputs.tables import check_rows
from statrs_py._inputs.weights import row_weights
from statrs_py._statrs import linear as _core
from statrs_py._types import Array, Floats, Matrix
from statrs_py._warn import warn_caller

_MOST_COLUMNS_SHOWN = 8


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
    is_stage: bool = False
    """Whether a fit that reaches ``max_iter`` will go on, and so has nothing to say yet."""


class Partitions(NamedTuple):
    """Rows that lie in partitions elsewhere, for the logistic loss."""

    n_rows: int
    n_stored: int
    class_weights: list[float]
    least_weight: float
    ask: Callable[[list[Floats]], Floats]
    """Puts a question to every partition, and merges their answers."""


class Solution(TypedDict):
    """What the core found, for the classes that have weight."""

    coef: Floats
    intercept: Floats
    outcome: str
    n_iter: int
    violation: float
    losses: Floats
    separating_columns: list[int]
    is_combination: bool
    """Whether those columns separate the classes together, and not each by itself."""


def check_options(
    model: Any, loss: str, c: float, l1_ratio: float, *, gradient_descent: bool = False
) -> Options:
    """Adds the parameters that both estimators have."""
    check_real("intercept_scaling", unless_unset(model.intercept_scaling, 1.0), 0)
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
    """`fit_linear` on checked rows, codes and weights. With ``partitions``, a few rows will do."""
    X, codes, weights = rows
    require_classes(model, classes)
    softmax = options.loss == "logistic"
    start: Any = _previous_fit(model, classes, X.shape[1]) if warm else None
    if weighted.n_weighted == 1:
        found = _constant_model(X.shape[1])
    else:
        if start is not None:
            start = tuple(weighted.restrict(part, softmax=softmax) for part in start)
        found = _core.fit(X, codes, weighted.n_weighted, weights, start, options, partitions)
    coef, intercept = found["coef"], found["intercept"]
    outcome, n_iter, violation = found["outcome"], found["n_iter"], found["violation"]
    outcome, violation = allow_for_cancelling(outcome, violation, intercept, options.tol)
    model.classes_ = classes
    model.coef_, model.intercept_ = weighted.expand(coef, intercept, softmax=softmax)
    model.converged_, model.violation_ = outcome == "converged", violation
    if options.is_stage and n_iter == options.max_iter:
        return n_iter, found["losses"]
    if model.verbose:
        print(f"{type(model).__name__}: {outcome.replace('_', ' ')} {_after(n_iter, violation)}")
    if not model.converged_:
        if outcome == "separated":
            cause = f"{describe_separation(model, found)}. Use a finite C."
        else:
            cause = explain(outcome, n_iter, violation, options)
        warn_caller(f"{type(model).__name__} did not converge: {cause}", ConvergenceWarning)
    return n_iter, found["losses"]


def describe_separation(model: Any, found: Solution) -> str:
    """Why an unpenalised fit has no minimum."""
    columns = found["separating_columns"]
    if found["is_combination"]:
        cause = f"a combination of columns, chiefly {name_columns(model, columns)}"
    else:
        cause = f"{'each of ' * (len(columns) > 1)}{name_columns(model, columns)}"
    return (
        f"the classes are separated, wholly or in part, by {cause}. So no finite estimate exists "
        "(complete or quasi-complete separation), and the size of the coefficients is arbitrary"
    )


def name_columns(model: Any, columns: list[int]) -> str:
    """For messages: "column 3", or "columns 'age', 'year'"."""
    names = getattr(model, "feature_names_in_", range(model.n_features_in_))
    shown = ", ".join(repr(names[column]) for column in columns[:_MOST_COLUMNS_SHOWN])
    n_hidden = len(columns) - _MOST_COLUMNS_SHOWN
    return f"column{'s' * (len(columns) > 1)} {shown}" + f" and {n_hidden:,} more" * (n_hidden > 0)


def _constant_model(n_columns: int) -> Solution:
    return Solution(
        coef=np.zeros((1, n_columns)),
        intercept=np.zeros(1),
        outcome="converged",
        n_iter=0,
        violation=0.0,
        losses=np.zeros(1),
        separating_columns=[],
        is_combination=False,
    )


def require_classes(model: Any, classes: Array) -> None:
    """Fails on only one class, or on too many."""
    if len(classes) < 2:
        raise ValueError(
            f"{type(model).__name__} needs at least 2 classes, but found only one class in y: "
            f"{classes.tolist()[0]!r}"
        )
    require_few_classes(model, classes)


def allow_for_cancelling(
    outcome: str, violation: float, intercept: Floats, tol: float
) -> tuple[str, float]:
    """The solver centres the columns, so it cannot see what the scores of raw ones lose by
    cancelling against the intercept. The objective loses about a tenth of the square of that."""
    rounding = 0.1 * math.ulp(np.abs(intercept).max())
    if outcome != "separated" and rounding > max(tol, 1e-4):
        return "cancelled", max(violation, rounding)
    return outcome, violation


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


def _after(n_iter: int, violation: float) -> str:
    return f"after {n_iter} iterations, with a violation of {violation:.2g}"


def explain(outcome: str, n_iter: int, violation: float, options: Options) -> str:
    """Why a fit did not converge, and what to do."""
    summary = _after(n_iter, violation)
    if outcome == "separated":
        return "the classes are separable, so no finite estimate exists. Use a finite C."
    if outcome == "cancelled":
        return (
            "the intercept is so large that rounding errors spoil the scores. Columns far from 0 "
            "are nearly constant or nearly collinear. Centre them, or drop the redundant ones."
        )
    if outcome == "stalled":
        return f"rounding errors stopped it {summary} (tol={options.tol:g}). Raise tol or lower C."
    remedy = "use solver='lbfgs'" if options.gradient_descent else "lower C"
    return f"it reached max_iter {summary} (tol={options.tol:g}). Raise max_iter, or {remedy}."
