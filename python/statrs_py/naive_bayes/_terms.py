"""The arguments of the core: labels to fit, and the terms of a score to predict."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from statrs_py._inputs.categories import Codes
from statrs_py._types import Floats, Integers, Matrix

Answer: TypeAlias = Literal["scores", "log probabilities", "probabilities", "classes"]

# The name of what a cell holds, or the threshold above which it counts as 1.
Reading: TypeAlias = Literal["number", "number or missing", "count", "share"] | float


class Labels(NamedTuple):
    """Each row's class and weight."""

    codes: Codes
    weights: Floats | None
    n_classes: int


class GaussianTerm(NamedTuple):
    data: Matrix
    reading: Reading
    means: Floats
    variances: Floats


class LinearTerm(NamedTuple):
    data: Matrix
    reading: Reading
    weights: Floats


class CategoricalTerm(NamedTuple):
    """Each whole number in a column's range has a slot, and all other values share one."""

    data: Matrix
    # Each column's lowest number and the length of its range.
    ranges: Integers
    # For each slot, its column of the weights, or -1 for none.
    columns: Integers
    weights: Floats


class Terms(NamedTuple):
    """A class's score is its offset plus these terms, whose parameters have a row per class."""

    offsets: Floats
    gaussian: GaussianTerm | None = None
    linear: LinearTerm | None = None
    categorical: CategoricalTerm | None = None

    def in_the_limit(
        self, finite: Floats, powers: Floats, offsets: Floats, power_offsets: Floats | float = 0.0
    ) -> tuple["Terms", "Terms"]:
        """The terms with each part of ``finite + powers ln(alpha)`` in place of their weights."""

        def weighted(weights: Floats) -> tuple[LinearTerm | None, CategoricalTerm | None]:
            return (
                self.linear and self.linear._replace(weights=weights),
                self.categorical and self.categorical._replace(weights=weights),
            )

        return (
            Terms(offsets, self.gaussian, *weighted(finite)),
            Terms(np.full(len(offsets), power_offsets), None, *weighted(powers)),
        )
