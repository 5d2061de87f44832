"""The weights with which a round's draws are fitted.

Far from its target g, a proposal q gives weights w = g / q of which a few swamp the rest. So they
are tempered to wᵝ, which stands for q¹⁻ᵝ gᵝ (Korba and Portier, 2022). Each component's draws get
their own β and a fair share of the fit, so that a peak is climbed while another looks higher.
"""

import math
from typing import NamedTuple

import numpy as np

from statrs_py._types import Array, Floats

# The fewest draws at which f is not 0 that can be fitted.
_LEAST_HITS = 12

# A component has reached its peak once β is this high.
_ARRIVED = 0.6

# Whatever their mass, the components share at least this much of the fit while they climb, and
# this much afterwards. One that arrives at a negligible mass is dropped.
_CLIMBING_SHARE = 0.5
_ARRIVED_SHARE = 0.05
_NEGLIGIBLE_MASS = 1e-8

# The explorers start a component only if they have this much of the mass.
_FOUNDING_MASS = 0.5

# The most that ln wᵝ may fall from the top hundredth of the draws to the top fifth. If it is
# normal, that leaves about a fifth of them effective.
_WIDEST_GAP = 2
_LEAST_ELITE = 20


class Tempered(NamedTuple):
    weights: Floats
    groups: Array
    """The component that each draw starts in; negative for none."""
    is_climbing: Array
    """Whether each draw's component is still on its way to a peak."""


def temper_groups(
    log_weights: Floats, masses: Floats, labels: Array, climbers: int, is_patient: bool
) -> Tempered:
    """``masses`` are the weights over their sum. Labels from ``climbers`` on are the explorers',
    which make one group. Unless ``is_patient``, a climb that has found no mass is given up."""
    groups = np.minimum(labels, climbers).astype(np.int8)
    groups[log_weights == -np.inf] = -1
    weights, is_climbing = np.zeros(len(groups)), np.zeros(len(groups), bool)
    for group in range(climbers + 1):
        members = np.flatnonzero(groups == group)
        if len(members) < _LEAST_HITS:
            continue
        power, tempered = _temper(log_weights[members])
        mass, has_arrived = float(masses[members].sum()), power >= _ARRIVED
        if group == climbers:
            groups[members] = group if mass > _FOUNDING_MASS else -1
            is_climbing[members] = mass > _FOUNDING_MASS and not has_arrived
            weights[members] = mass * tempered
        elif mass > _NEGLIGIBLE_MASS or (is_patient and not has_arrived):
            is_climbing[members] = not has_arrived
            least = (_ARRIVED_SHARE if has_arrived else _CLIMBING_SHARE) / climbers
            weights[members] = max(mass, least) * tempered
    return Tempered(weights, groups, is_climbing)


def _temper(log_weights: Floats) -> tuple[float, Floats]:
    """β, and the weights wᵝ over their sum."""
    count = len(log_weights)
    elite, top = min(max(count // 5, _LEAST_ELITE), 2 * count // 3), max(count // 100, 2)
    ranks = [count - 1 - elite, count - 1 - top]
    low, high = np.partition(log_weights, ranks)[ranks]
    power = _WIDEST_GAP / max(high - low, _WIDEST_GAP)
    # The cap keeps a stray draw from deciding the fit. It gets a scout instead.
    weights = np.exp(np.minimum(power * (log_weights - high), math.log(count) / 4))
    return power, weights / weights.sum()
