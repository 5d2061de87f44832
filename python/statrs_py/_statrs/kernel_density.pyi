from typing import Self, final

from statrs_py._statrs.neighbors import Index
from statrs_py._types import Array, Floats

@final
class DensityEstimate:
    def __new__(cls, tree: Index, shares: Floats | None) -> Self: ...
    def log_means(
        self, queries: Array, kernel: str, bandwidth: float, log_atol: float, rtol: float
    ) -> Floats: ...

def log_means_of_distances(
    distances: Floats, shares: Floats, kernel: str, bandwidth: float
) -> Floats: ...
