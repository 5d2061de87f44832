"""How much each neighbour's vote counts."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from statrs_py._inputs.parameters import check_choice
from statrs_py._statrs import neighbors as _core
from statrs_py._types import Floats
from statrs_py.neighbors._searcher import Lists

Weights: TypeAlias = str | Callable[[Any], Any] | None


def is_uniform(weights: Weights) -> bool:
    """Checks ``weights``, and says whether all votes count the same."""
    if callable(weights):
        return False
    return check_choice("weights", weights, ("uniform", "distance", None)) != "distance"


def weigh(weights: Weights, lists: Lists) -> Floats | None:
    """One weight per neighbour, in the layout of ``lists.distances``; None if all are equal."""
    if is_uniform(weights):
        return None
    if not callable(weights):
        return _core.inverse_distances(lists.distances, lists.offsets)
    given = weights(lists.split(lists.distances))
    if lists.offsets is None:
        values = np.asarray(given, dtype=np.float64)
        fits = values.shape == lists.distances.shape
    else:
        fits = np.array_equal([np.size(part) for part in given], np.diff(lists.offsets))
        values = np.concatenate([np.empty(0), *map(np.ravel, given)]).astype(np.float64)
    if not fits:
        raise ValueError("the weights function must return one weight per distance, in its shape")
    if not (valid := np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            f"the weights function returned {values[~valid][0]} for the distance "
            f"{lists.distances[~valid][0]}, but weights must be finite and non-negative"
        )
    if lists.offsets is None and not values.any(axis=1).all():
        raise ValueError(
            "All neighbors of some sample is getting zero weights from the weights function"
        )
    # Sums of huge weights must not overflow.
    return values * 2.0**-64 if values.max(initial=0) > 1e280 else values
