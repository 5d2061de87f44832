"""Covariances of the four types: their checks, their floor and their starting values."""

from typing import Any

import numpy as np

from statrs_py._inputs.parameters import check_choice, check_real
from statrs_py._types import Array, Floats, Integers
from statrs_py.hmm._arrays import check_shape, check_values
from statrs_py.hmm._starts import fill_missing, finite_rows
from statrs_py.hmm._training import Rules

_RELATIVE_FLOOR = 1e-6

# A floor that the user chose may be above a real state's variance, so reaching it proves nothing.
_SPIKE_BELOW_GIVEN_FLOOR = 1e-4

# A standard deviation above this share of a column's range cannot inflate a likelihood much.
_NARROW = 1 / 128

_LEAST_VARIANCE = 1e-300
_LEAST_RANGE = 1e-145
_SAMPLE_ROWS = 1024
_WIDENING = 1.5
_MOST_ENTRIES = 2**27

# Multiples of the golden ratio spread evenly without falling in step with periodic data.
_SPREAD = np.arange(_SAMPLE_ROWS) * 0.6180339887498949 % 1


def check_type(covariance_type: Any) -> str:
    return check_choice("covariance_type", covariance_type, ("spherical", "diag", "full", "tied"))


def has_matrices(covariance_type: str) -> bool:
    return covariance_type in ("full", "tied")


def check_size(covariance_type: str, n_gaussians: int, n_columns: int) -> None:
    if n_gaussians * n_columns ** (1 + has_matrices(covariance_type)) > _MOST_ENTRIES:
        raise ValueError(
            f"{n_gaussians} {covariance_type!r} covariances of {n_columns} columns have more than "
            f"{_MOST_ENTRIES} entries: X must have a row for each step"
        )


def check_means(value: Any, shape: tuple[int | None, ...]) -> Floats:
    means = check_shape("means_", value, shape)
    return check_values("means_", means, np.abs(means) <= 1e150, "finite")


def check_entries(covariances: Floats, matrices: bool) -> Floats:
    """Whether matrices are positive definite is left to the factorisation."""
    variances = covariances.diagonal(axis1=-2, axis2=-1) if matrices else covariances
    check_values("covars_", variances, (variances > 0) & (variances < 1e307), "positive and finite")
    if matrices:
        check_values("covars_", covariances, np.abs(covariances) < 1e307, "finite")
        scale = np.sqrt(variances)
        skew = np.abs(covariances - covariances.swapaxes(-2, -1))
        symmetric = skew <= 1e-5 * scale[..., None] * scale[..., None, :]
        check_values("covars_", covariances, symmetric, "symmetric")
    return covariances


def n_free_entries(covariance_type: str, n_columns: int) -> int:
    """In one covariance."""
    if has_matrices(covariance_type):
        return n_columns * (n_columns + 1) // 2
    return n_columns if covariance_type == "diag" else 1


def add_floor(rules: Rules, X: Array, min_covar: float | None, covariance_type: str) -> None:
    """The least variance of each column: ``min_covar``, or a millionth of the column's own. Also
    the variance below which a Gaussian sits on one value.
    """
    first = np.arange(len(X)) if len(X) <= _SAMPLE_ROWS else (_SPREAD * len(X)).astype(np.int64)
    rows = finite_rows(X[first])
    least_gaps, spans = _gaps(rows)
    narrow = (_NARROW * spans) ** 2
    # A variance under a sixteenth of the squared gap needs over 93% of the weight on one value.
    # That is ordinary for a flag, so it counts only if it is also narrow.
    resolution = np.minimum(least_gaps**2 / 16, narrow)
    rules.resolution = np.asarray(
        resolution.min() if covariance_type == "spherical" else resolution
    )
    if min_covar is not None and check_real("min_covar", min_covar, 0, ends="[)") > 0:
        rules.floor = np.asarray(float(min_covar))
        rules.spike_below = _SPIKE_BELOW_GIVEN_FLOOR if min_covar < narrow.max() else -np.inf
        return
    variances, is_constant = _typical_variances(X, rows, first)
    if covariance_type == "spherical":
        variances = (variances if is_constant.all() else variances[~is_constant]).mean()
    share = _RELATIVE_FLOOR if min_covar is None else _RELATIVE_FLOOR**3
    rules.floor = np.asarray(np.maximum(share * variances, _LEAST_VARIANCE))


def _gaps(rows: Floats) -> tuple[Floats, Floats]:
    """For each column, the least gap between two different values, and its range."""
    gaps = np.diff(np.sort(rows, axis=0), axis=0)
    return gaps.min(axis=0, where=gaps > 0, initial=np.inf), np.nansum(gaps, axis=0)


def _typical_variances(X: Array, rows: Floats, first: Integers) -> tuple[Floats, Array]:
    """Each column's variance, and whether the column is constant, so that this is made up.

    ``rows`` are those at the indices ``first``. Outliers and far-apart states inflate a variance,
    so the usual step between rows caps it.
    """
    steps = np.abs(finite_rows(X[np.minimum(first + 1, len(X) - 1)]) - rows)
    steps = np.sort(np.where(steps > 0, steps, np.inf), axis=0)
    quartile = steps[np.isfinite(steps).sum(axis=0) // 4, np.arange(X.shape[1])]
    rows = fill_missing(rows)
    variances = np.minimum((rows - rows[0]).var(axis=0), (5 * quartile) ** 2)
    is_constant = np.zeros(len(variances), dtype=bool)
    for column in np.flatnonzero(variances < _LEAST_RANGE**2):
        ends = [extreme.reduce(X[:, column]) for extreme in (np.fmin, np.fmax)]
        low, high = np.nan_to_num(finite_rows(np.array(ends)))
        if 0 < high - low < _LEAST_RANGE:
            raise ValueError(
                f"column {column} of X spans only {high - low:.3g}, so its variance is too small "
                "for a float: multiply the column by a constant, or set min_covar to ignore it"
            )
        is_constant[column] = high == low
        if variances[column] == 0:
            variances[column] = (high - low) ** 2 / len(X) or max(1, 1e-12 * high**2)
    return variances, is_constant


def initial_covariances(
    rows: Floats, members: Floats, pulls: Floats, floor: Floats, matrices: bool
) -> Floats:
    """Each cluster's covariance, drawn to their average by its pull so that a small one is usable.

    Hard clusters cut off the tails where states overlap, so the result is widened.
    """
    sizes, scatters = members.sum(axis=0), []
    for member in members.T:
        own = rows[member > 0]
        own = own - own.mean(axis=0) if len(own) else own
        scatters.append(own.T @ own if matrices else np.einsum("ij,ij->j", own, own))
    pulls, average = pulls * (1 + rows.shape[1] * matrices), np.sum(scatters, axis=0) / len(rows)
    covariances = _WIDENING * (scatters + np.multiply.outer(pulls, average)).T / (sizes + pulls)
    if not matrices:
        return covariances.T + floor
    return covariances.T + np.eye(rows.shape[1]) * (floor + 1e-6 * covariances.T)
