from typing import Self, final

from statrs_py._statrs.neighbors import Index
from statrs_py._types import Array, Floats, Integers

@final
class Estimate:
    def __new__(cls, tree: Index, shares: Floats | None) -> Self: ...
    def log_means(
        self, queries: Array, kernel: str, bandwidth: float, log_atol: float, rtol: float
    ) -> Floats: ...

def with_periods(tree: Index, periods: Floats) -> Index: ...
def within(
    first: Index,
    second: Index,
    radius: float,
    *,
    later_only: bool = False,
    with_distances: bool = False,
) -> Integers: ...
def counts(first: Index, second: Index, radii: Floats) -> Integers: ...
def weighted_counts(
    first: Index,
    second: Index,
    radii: Floats,
    first_weights: Floats | None,
    second_weights: Floats | None,
) -> Floats: ...
def log_means_of_distances(
    distances: Floats, shares: Floats, kernel: str, bandwidth: float
) -> Floats: ...
