"""Where a Markov chain spends its time in the long run.

States are eliminated one by one, as Grassmann, Taksar and Heyman do. Nothing is subtracted, so tiny
transition probabilities keep their digits.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from statrs_py._types import Floats


def long_run_distribution(start: Floats, transitions: Floats) -> Floats:
    """The stationary distribution; if there are several, the one reached from ``start``."""
    n_classes, classes = connected_components(transitions > 0, connection="strong")
    leaves = ((transitions > 0) & (classes[:, None] != classes)).any(axis=1)
    transient = np.isin(classes, classes[leaves])
    flows = np.vstack([transitions, start])
    for state in np.flatnonzero(transient):
        flows[state, state] = 0
        flows += np.outer(flows[:, state], flows[state] / flows[state].sum())
        flows[:, state] = 0
    result = np.zeros(len(start))
    for members in (classes == label for label in range(n_classes)):
        if mass := flows[-1, members].sum():
            result[members] = mass * _irreducible(transitions[np.ix_(members, members)])
    return result / result.sum()


def _irreducible(flows: Floats) -> Floats:
    for state in range(len(flows) - 1, 0, -1):
        flows[:state, state] /= flows[state, :state].sum()
        flows[:state, :state] += np.outer(flows[:state, state], flows[state, :state])
    weights = np.ones(len(flows))
    for state in range(1, len(flows)):
        weights[state] = weights[:state] @ flows[:state, state]
        weights[: state + 1] /= weights[: state + 1].sum()
    return weights
