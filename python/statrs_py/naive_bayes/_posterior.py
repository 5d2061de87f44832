"""Bayes' rule over discrete hypotheses."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from statrs_py._types import Floats


def posterior(prior: Any, likelihood: Any) -> Any:
    """The probability of each hypothesis given the evidence: ``prior * likelihood``, normalised.

    Parameters
    ----------
    prior : array-like of shape (..., n_hypotheses), or dict
        Non-negative weights, which need not add up to 1.
    likelihood : array-like of shape (..., n_hypotheses), or dict
        The probability or density of the evidence under each hypothesis. Leading axes are separate
        cases, and broadcast. Two dicts or series are matched by their keys.

    Returns
    -------
    ndarray of shape (..., n_hypotheses), or a dict if ``prior`` is one

    Examples
    --------
    >>> from statrs_py.naive_bayes import posterior
    >>> posterior([0.5, 0.5], [0.75, 0.25]).tolist()
    [0.75, 0.25]
    >>> round(posterior({"ill": 0.01, "well": 0.99}, {"ill": 0.99, "well": 0.05})["ill"], 3)
    0.167
    """
    if hasattr(prior, "keys") and hasattr(likelihood, "keys"):
        if differing := set(prior.keys()) ^ set(likelihood.keys()):
            raise ValueError(f"only one of prior and likelihood has the hypotheses {differing}")
        by_hypothesis = [likelihood[key] for key in prior.keys()]  # noqa: SIM118 (a series)
        likelihood = np.moveaxis(np.array(by_hypothesis), 0, -1)
    weights, evidence = _checked("prior", prior), _checked("likelihood", likelihood)
    if weights.shape[-1] != evidence.shape[-1]:
        raise ValueError(
            f"prior has {weights.shape[-1]} hypotheses, but likelihood has {evidence.shape[-1]}"
        )
    # Mantissas and exponents apart, so that no product underflows or overflows.
    (a, a_exponents), (b, b_exponents) = np.frexp(weights), np.frexp(evidence)
    mantissas, exponents = a * b, a_exponents + b_exponents
    impossible = ~mantissas.any(axis=-1)
    if impossible.any():
        case = f" in case {np.argwhere(impossible)[0].tolist()}" if impossible.ndim else ""
        raise ValueError(f"the evidence{case} is impossible under every hypothesis of the prior")
    largest = exponents.max(axis=-1, keepdims=True, where=mantissas > 0, initial=-(2**20))
    joint = np.ldexp(mantissas, exponents - largest)
    result = joint / joint.sum(axis=-1, keepdims=True)
    if isinstance(prior, Mapping):
        return dict(zip(prior, np.moveaxis(result, -1, 0).tolist(), strict=True))
    return result


def _checked(name: str, value: Any) -> Floats:
    array = np.asarray(list(value.values()) if isinstance(value, Mapping) else value, np.float64)
    if array.ndim == 0 or array.shape[-1] == 0:
        raise ValueError(f"{name} must have one entry per hypothesis, got shape {array.shape}")
    valid = np.isfinite(array) & (array >= 0)
    if not valid.all():
        raise ValueError(f"{name} must be finite and non-negative, got {array[~valid][0]}")
    return array
