"""Seconds to a given relative error, learning included.

Each contender is timed at the fewest calls that reach the error, which its set-up finds.
"""

from functools import partial

import numpy as np

from benchmarks.integrands import INTEGRALS
from benchmarks.row import OURS, Row

SEEDS = range(3)

# Each is an error that vegas reaches with between 1e5 and 1e6 calls.
ERRORS = {
    "peak d=2": 1e-4,
    "peak d=8": 1e-3,
    "tilted peak d=6": 1e-2,
    "two peaks d=8": 1e-2,
    "peak on a plateau d=3": 5e-4,
    "ball d=5": 2e-3,
    "tilted in space d=5": 1e-2,
    "Genz product peak d=5 severe": 5e-4,
    "Genz corner peak d=5 severe": 5e-4,
    "Genz continuous d=8 mild": 3e-4,
    "Asian call d=16": 1e-3,
}


def ours(integral, size, seed):
    estimate = integral.ours(size, adaptive=True, rng=seed)
    return estimate.mean, estimate.stderr


def vegas(integral, size, seed):
    return integral.by_vegas(size, seed)


def relative_error(integral, runs):
    """The stated error, unless the true one is far larger."""
    means, errors = np.transpose(runs) / integral.value
    return float(max(np.sqrt(np.mean(errors**2)), np.sqrt(np.mean((means - 1) ** 2)) / 2.5))


def at_fewest_calls(contender, goal, integral):
    def runs(size):
        return [contender(integral, size, seed) for seed in SEEDS]

    size = 4096
    while size < 4e6 and relative_error(integral, runs(size)) > goal:
        size = size * 3 // 2
    return partial(runs, size)


ROWS = [
    Row(
        "montecarlo/adaptive",
        f"{name} to {goal:.0e}",
        partial(INTEGRALS.get, name),
        {
            OURS: partial(at_fewest_calls, ours, goal),
            "vegas": partial(at_fewest_calls, vegas, goal),
        },
        relative_error,
        lambda our_error, _, goal=goal: our_error <= goal,
        target=4,
    )
    for name, goal in ERRORS.items()
]
