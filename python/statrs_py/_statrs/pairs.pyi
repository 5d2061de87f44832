from statrs_py._statrs.neighbors import Index
from statrs_py._types import Floats, Integers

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
