"""How much of a target lies where a proposal's draws do not reach."""

import math

import numpy as np

from statrs_py._stats.density import Density
from statrs_py._stats.law import Law
from statrs_py._types import Array

_STRETCHES = np.array([2.0, 4.0, 12.0, 50.0])
_MOST_POINTS = 256

# A weight is out of the sample's experience if it is this many times the largest drawn.
_UNSEEN_WEIGHT = 3.0


def log_unreached_mass(
    target: Density, law: Law, points: Array, largest_log_weight: float
) -> float:
    """The target's integral over the tails in which weights are far above any drawn, as a log.

    No test of the weights can see that mass. So some draws are stretched from their centre by a
    factor s, which makes them draws from a wider proposal, of density q(x) / sᵈ.
    """
    some = points[: min(len(points) // 8 + 1, _MOST_POINTS)]
    # A count stands for the unit interval around it.
    spread = (
        some + np.random.default_rng(0).uniform(-0.5, 0.5, some.shape) if law.is_discrete else some
    )
    centre = np.sort(some, axis=0)[len(some) // 2] if some.ndim == 1 else some.mean(axis=0)
    with np.errstate(all="ignore"):
        far = (centre + np.multiply.outer(_STRETCHES, spread - centre)).reshape(-1, *law.shape)
        if law.is_discrete:
            far = np.round(far).astype(points.dtype)
        logs = law.log_density(np.concatenate([some, far]))
        log_proposals, log_far = logs[: len(some)], logs[len(some) :]
        (outer,) = (np.isfinite(log_far) & (log_far < log_proposals.min())).nonzero()
        if not len(outer):
            return -np.inf
        values = target(far[outer])
        unseen = values - log_far[outer] > largest_log_weight + math.log(_UNSEEN_WEIGHT)
        if not np.count_nonzero(unseen):
            return -np.inf
        terms = np.full(len(far), -np.inf)
        terms[outer] = np.where(unseen & (values < np.inf), values, -np.inf)
        terms = terms.reshape(len(_STRETCHES), -1) - log_proposals
        masses = np.logaddexp.reduce(terms, axis=1) + law.dimension * np.log(_STRETCHES)
    return float(masses.max() - np.log(len(some)))
