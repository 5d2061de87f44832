"""Maximum-likelihood fits of the laws whose parameters are vectors."""

from typing import Any

import numpy as np

from statrs_py._inputs.arrays import as_floats, as_numbers
from statrs_py._statrs import fitting as _core
from statrs_py._types import Array, Floats
from statrs_py.distributions._arguments import (
    check_vectors,
    count,
    require,
    rounding_allowance,
)
from statrs_py.distributions._fit import (
    check_data,
    check_fixed,
    check_names,
    check_weights,
    with_errors,
)


def _check_rows(
    kind: Any, data: Any, weights: Any, censored: Any, fixed: dict[str, Any]
) -> tuple[Floats, Floats | None, Floats, float]:
    """The rows, their weights, their mean and their total weight."""
    check_names(kind, fixed)
    if censored is not None:
        raise ValueError(f"vectors have no order, so {kind.__name__}.fit takes no censored")
    rows, weights = as_floats("data", data), check_weights(weights)
    if rows.ndim != 2 or not rows.shape[1]:
        raise ValueError(f"data must have one vector in each row, got shape {rows.shape}")
    mean, total = _core.column_means(rows, weights)
    if not np.isfinite(mean).all():
        _require_of_rows(np.isfinite(rows), "data must be finite", rows, weights)
        raise ValueError("data is too large to be summed: rescale it")
    return rows, weights, mean, total


def _require_of_rows(holds: Array, requirement: str, shown: Array, weights: Floats | None) -> None:
    """As ``require``, but a row without weight may be anything."""
    require(holds if weights is None else (holds.T | (weights == 0)).T, requirement, shown)


def _held(law: Any, log_terms: Any, weights: Floats | None) -> Any:
    """A law with every parameter fixed, once the data are known to be in its support."""
    if law.batch_shape:
        raise ValueError(f"the fixed parameters must be those of one law, got {law.batch_shape}")
    terms = log_terms()
    requirement = "data is outside the support: its log-probability must be finite"
    _require_of_rows(np.isfinite(terms), requirement, terms, weights)
    return with_errors(law, [0.0 * value for value in law.parameters.values()])


def _share_errors(shares: Floats, variances: Floats) -> Floats:
    """No theory gives a standard error at 0 or 1."""
    return np.where((shares > 0) & (shares < 1), np.sqrt(np.maximum(variances, 0)), np.nan)


def fit_categorical(
    kind: Any, data: Any, weights: Any, censored: Any, fixed: dict[str, Any]
) -> Any:
    """The categories run to the greatest value. With censoring this is Kaplan-Meier."""
    check_names(kind, fixed)
    x, weights, marks = check_data(data, weights, censored)
    _core.column_means(x[:, None], weights)
    if marks is not None and len(marks) != len(x):
        raise ValueError(f"censored has {len(marks)} values, but data has {len(x)}")
    is_category = (x >= 0) & (x < 2**40) & (x == np.floor(x))
    requirement = "data is outside the support: categories must be whole numbers from 0"
    _require_of_rows(is_category, requirement, x, weights)
    if fixed:
        law = kind(**fixed)
        bounds = False if marks is None else marks
        return _held(law, lambda: np.where(bounds, law.logsf(x - 1), law.logpmf(x)), weights)

    codes = (x if weights is None else np.where(weights > 0, x, 0)).astype(np.intp)
    counts = np.bincount(codes, weights).astype(np.float64)
    from_here = counts[::-1].cumsum()[::-1]
    exact: Any = counts
    at_risk = from_here
    if marks is not None:
        # A bound at the last category can mean nothing else.
        is_exact = ~marks | (codes == len(counts) - 1)
        exact = np.bincount(codes, is_exact if weights is None else weights * is_exact)
        at_risk = exact + np.append(from_here[1:], 0)
    # The weight of a bound is shared among the values that it could be.
    p = exact / from_here[0] * (from_here / at_risk).cumprod()
    with np.errstate(all="ignore"):
        # Greenwood's formula, which without censoring is p (1 − p) / n.
        survivors = np.append(from_here[1:], 0)
        earlier = np.append(0, (exact / at_risk / survivors)[:-1].cumsum())
        variances = p * p * (survivors / at_risk / exact + earlier)
    return with_errors(kind(p), [_share_errors(p, variances)])


def fit_multinomial(
    kind: Any, data: Any, weights: Any, censored: Any, fixed: dict[str, Any]
) -> Any:
    rows, weights, mean, total = _check_rows(kind, data, weights, censored, fixed)
    requirement = "data is outside the support: counts must be whole numbers from 0"
    _require_of_rows((rows >= 0) & (rows == np.floor(rows)), requirement, rows, weights)
    sums = np.einsum("ij->i", rows)
    first = sums[0 if weights is None else weights.argmax()]
    n = check_fixed(count("n"), fixed.get("n", first))
    requirement = f"data is outside the support: every row must sum to the same n, {n}"
    _require_of_rows(sums == n, requirement, sums, weights)
    if "pvals" in fixed:
        law = kind(n, fixed["pvals"])
        return _held(law, lambda: law.logpmf(rows), weights)
    if n == 0:
        raise ValueError("the likelihood has no single maximum, since data holds no trials")
    p = np.maximum(mean / n, 0)
    return with_errors(kind(n, p), [0.0, _share_errors(p, p * (1 - p) / n / total)])


def fit_dirichlet(kind: Any, data: Any, weights: Any, censored: Any, fixed: dict[str, Any]) -> Any:
    given = as_numbers("data", data)
    rows, weights, mean, _ = _check_rows(kind, given, weights, censored, fixed)
    sums = np.einsum("ij->i", rows)
    requirement = "data is outside the support: every row must sum to 1"
    _require_of_rows(abs(sums - 1) <= rounding_allowance(given), requirement, sums, weights)
    requirement = "data is outside the support: a share must be positive, unless it is always 0"
    _require_of_rows((rows > 0) | ((rows == 0) & (mean == 0)), requirement, rows, weights)
    if fixed:
        law = kind(**fixed)
        return _held(law, lambda: law.logpdf(given), weights)
    present, alpha, errors = mean > 0, np.zeros(len(mean)), np.full(len(mean), np.nan)
    with np.errstate(all="ignore"):
        shares = (rows if present.all() else rows[:, present]) / sums[:, None]
    alpha[present], errors[present] = _core.fit_dirichlet(shares, weights)
    return with_errors(kind(alpha), [errors])


def fit_normal(kind: Any, data: Any, weights: Any, censored: Any, fixed: dict[str, Any]) -> Any:
    rows, weights, mean, total = _check_rows(kind, data, weights, censored, fixed)
    width = len(mean)
    mean = check_vectors(kind._domains[0], fixed.get("mean", mean))
    if mean.shape != (width,):
        raise ValueError(f"mean must have shape ({width},), as data's rows do, got {mean.shape}")
    cov = fixed["cov"] if "cov" in fixed else _core.covariance(rows, weights, mean)
    if "cov" not in fixed and not np.isfinite(cov).all():
        raise ValueError("the covariance of data is too large for a float: rescale it")
    law = kind(mean, cov)
    if law.batch_shape:
        raise ValueError(f"cov must be one matrix in a fit, got shape {np.shape(cov)}")
    if law._singular and "cov" in fixed:
        raise ValueError("cov is singular, so the distribution has no density")
    if law._singular:
        raise ValueError(
            "the likelihood of MultivariateNormal has no maximum for these data: a column is "
            "constant or a combination of the others, or there are too few rows"
        )
    sd = law.std()
    # The variance of an entry is (Σᵢᵢ Σⱼⱼ + Σᵢⱼ²) / n.
    errors = {"mean": sd, "cov": np.hypot(np.outer(sd, sd), law.cov())}
    return with_errors(law, [x * (name not in fixed) / total**0.5 for name, x in errors.items()])
