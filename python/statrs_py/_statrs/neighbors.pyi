from typing import Self, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from statrs_py._types import Array, Floats, Integers, Matrix
from statrs_py.neighbors._classification import Ballots

@final
class Index:
    def __new__(
        cls,
        rows: Matrix,
        metric: str,
        p: float,
        weights: ArrayLike | None,
        algorithm: str,
        k: int,
        n_jobs: int | None,
        may_change: bool = False,
    ) -> Self: ...
    @property
    def tree_bytes(self) -> int | None: ...
    def with_p(self, p: float) -> Index: ...
    def rows(self) -> Array: ...
    def nearest(
        self, queries: Matrix, k: int, radius: float, first_row: int | None, n_jobs: int | None
    ) -> tuple[Floats, Integers]: ...
    def count(self, queries: Matrix, radii: Floats, n_jobs: int | None) -> Integers: ...
    def within(
        self,
        queries: Matrix,
        radii: Floats,
        n_jobs: int | None,
        *,
        first_row: int | None = None,
        later_only: bool = False,
        with_distances: bool = False,
        by_distance: bool = False,
    ) -> tuple[Floats, Integers, Integers]: ...

@final
class Donors:
    def __new__(cls, rows: Matrix) -> Self: ...
    def nearest(self, queries: Matrix, k: int) -> tuple[Floats, Floats]: ...

def neighbor_means(
    neighbors: Integers, values: Floats, floors: Floats | None, n_jobs: int | None
) -> Floats: ...
def order_by_value(values: Array, offsets: Array) -> Integers: ...
def inverse_distances(distances: Floats, offsets: Integers | None) -> Floats: ...
def winners(ballots: Ballots, prefixes: ArrayLike, n_jobs: int | None) -> NDArray[np.int32]: ...
def shares(ballots: Ballots, n_jobs: int | None) -> Floats: ...
