"""The table of an unpenalised logistic regression's coefficients."""

from typing import Any

import numpy as np
from scipy import special

from statrs_py._base.linear_classifier import WeightedClasses, dense_coefficients
from statrs_py._base.linear_fit import Options, describe_separation, name_columns
from statrs_py._base.summary import SummaryTable, rounded
from statrs_py._inputs.labels import encode_known_labels
from statrs_py._inputs.parameters import check_flag, check_real
from statrs_py._inputs.tables import check_rows
from statrs_py._inputs.weights import check_sample_weight, row_weights
from statrs_py._statrs import linear as _core
from statrs_py._statrs import predictor
from statrs_py._types import Array, Floats, Matrix

# The covariance is a dense matrix of this order, and its inverse takes seconds.
MOST_COEFFICIENTS = 5_000

# The fit is taken on to this tolerance, so that the table does not depend on the user's.
_TOL = 1e-8
_MAX_ITER = 10_000

_MOST_SETS_SHOWN = 10


class CoefficientSummary(SummaryTable):
    """What `LogisticRegression.summary` returns: a dictionary of arrays that prints as a table.

    The keys are ``coef``, its ``stderr``, their ratio ``z``, the two-sided ``p`` value, the ends
    ``low`` and ``high`` of the coefficient's Wald interval, and ``odds_ratio``, which is
    ``exp(coef)``.

    Attributes
    ----------
    names : tuple of str
        The coefficients. `to_frame` makes them the index of a data frame.
    """

    def _format_row(self, row: dict[str, float]) -> list[str]:
        formats = {"z": "z.2f", "p": ".3g"}
        return [
            rounded(value, row.get("stderr", 0))
            if key in ("coef", "stderr", "low", "high")
            else format(value, formats.get(key, ".5g"))
            for key, value in row.items()
        ]


def summarise(
    model: Any, options: Options, X: Matrix, y: Any, sample_weight: Any, level: float, robust: bool
) -> CoefficientSummary:
    """`LogisticRegression.summary`."""
    level, robust = check_real("level", level, 0, 1, "()"), check_flag("robust", robust)
    X = check_rows(model, X, reset=False)
    _require_likelihood(model, options, robust)
    codes = encode_known_labels(y, X.shape[0], model.classes_)
    repeats = check_sample_weight(sample_weight, len(codes))
    weights = row_weights(repeats, model.class_weight, model.classes_, codes)
    weighted = WeightedClasses(np.bincount(codes, weights, len(model.classes_)) > 0)
    if weighted.n_weighted < 2:
        raise ValueError("summary needs at least 2 classes with some weight, but y has only one")
    names = _row_names(model, model.classes_[weighted.has_weight], options.fit_intercept)
    codes = weighted.renumber(codes)

    coef, intercept = _maximum(model, options, X, codes, weights, weighted)
    probabilities = predictor.probabilities(X, coef, intercept, options.n_jobs, False)
    found = _core.infer(X, codes, weights, probabilities, robust, repeats, options)
    if isinstance(found, list):
        raise ValueError(f"summary has no standard errors: {_describe_collinear(model, found)}")
    step, stderr = found
    rows = np.column_stack([coef, intercept]) if options.fit_intercept else coef
    rows = (rows if len(rows) == 1 else rows[1:] - rows[0]) + step
    # The core has the intercept last.
    rows, stderr = (np.roll(part, options.fit_intercept, axis=1) for part in (rows, stderr))
    return _tabulate(names, rows.ravel(), stderr.ravel(), level)


def _require_likelihood(model: Any, options: Options, robust: bool) -> None:
    if options.c < np.inf:
        raise ValueError(
            f"summary needs a fit without a penalty, but C={options.c:g}. A penalty shrinks the "
            "coefficients towards 0, so their intervals and p values would be wrong. Fit "
            "LogisticRegression(C=float('inf'))"
        )
    if model.class_weight is not None and not robust:
        raise ValueError(
            "class_weight does not add observations, so the usual standard errors would be wrong. "
            "Pass robust=True, or fit without class_weight"
        )


def _row_names(model: Any, classes: Array, fit_intercept: bool) -> list[str]:
    count = (len(classes) - 1) * (model.n_features_in_ + fit_intercept)
    if count > MOST_COEFFICIENTS:
        raise ValueError(
            f"X and y make {count:,} coefficients, but the limit for summary is "
            f"{MOST_COEFFICIENTS:,}"
        )
    unnamed = (f"x{column}" for column in range(model.n_features_in_))
    names = ["intercept"] * fit_intercept + list(getattr(model, "feature_names_in_", unnamed))
    if len(classes) == 2:
        return names
    return [f"{label}: {name}" for label in classes[1:].tolist() for name in names]


def _maximum(
    model: Any,
    options: Options,
    X: Matrix,
    codes: Array,
    weights: Floats | None,
    weighted: WeightedClasses,
) -> tuple[Floats, Floats]:
    """The model's coefficients and intercepts with more digits, if they maximise the likelihood."""
    coef = weighted.restrict(dense_coefficients(model.coef_), softmax=True)
    intercept = weighted.restrict(model.intercept_, softmax=True)
    strict = options._replace(tol=_TOL, max_iter=_MAX_ITER, gradient_descent=False)
    found = _core.fit(X, codes, weighted.n_weighted, weights, (coef, intercept), strict, None)
    if found["outcome"] == "separated":
        raise ValueError(
            f"summary has no standard errors: {describe_separation(model, found)}. Drop such a "
            "column, or merge a rare category with others"
        )
    if found["outcome"] == "out_of_steps":
        raise ValueError(
            f"summary found no maximum in {_MAX_ITER:,} iterations: the columns of X are nearly "
            "collinear, or nearly separate the classes. Use fewer columns"
        )
    given, least = found["losses"][[0, -1]]
    # Ten times what a converged fit promises.
    if given - least > 100 * max(options.tol, 1e-5) ** 2 * least:
        remedy = "Pass those that the model was fitted on, without a penalty"
        raise ValueError(
            "coef_ does not maximise the likelihood of this X, y and sample_weight. "
            + (remedy if model.converged_ else "The fit did not converge: see its warning")
        )
    return found["coef"], found["intercept"]


def _describe_collinear(model: Any, sets: list[list[int]]) -> str:
    if not sets:
        return "the classes are so nearly separated that the information matrix is singular"
    shown = [
        name_columns(model, columns) + (" is constant" if len(columns) == 1 else " are collinear")
        for columns in sets[:_MOST_SETS_SHOWN]
    ]
    if len(sets) > len(shown):
        shown.append(f"so are {len(sets) - len(shown):,} more sets")
    return (
        f"{'; '.join(shown)}. Drop a column from each set. The one-hot columns of a category add "
        "up to the intercept, unless they come from TableEncoder(drop='first')"
    )


def _tabulate(names: list[str], coef: Floats, stderr: Floats, level: float) -> CoefficientSummary:
    z, half_width = coef / stderr, -special.ndtri((1 - level) / 2) * stderr
    with np.errstate(over="ignore"):
        odds_ratio = np.exp(coef)
    table = CoefficientSummary(
        coef=coef,
        stderr=stderr,
        z=z,
        p=2 * special.ndtr(-np.abs(z)),
        low=coef - half_width,
        high=coef + half_width,
        odds_ratio=odds_ratio,
    )
    table.names = tuple(names)
    return table
