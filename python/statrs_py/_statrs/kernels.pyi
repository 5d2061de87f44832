from typing import final

from statrs_py._base.kernel_model import Kernel
from statrs_py._types import Array, Floats, Matrix
from statrs_py.kernels import StringKernel

def string_gram(kernel: StringKernel, rows: Array, columns: Array | None) -> Floats: ...

@final
class Expansion:
    def __new__(
        cls,
        kernel: Kernel,
        support: Matrix,
        coefficients: Floats,
        groups: list[tuple[int, list[int]]],
        for_signs: bool,
    ) -> Expansion: ...
    @staticmethod
    def from_weights(weights: Matrix) -> Expansion: ...
    def values(self, x: Matrix, intercepts: Floats) -> Floats: ...

def total_variance(x: Matrix, weights: Floats | None) -> float: ...
def linear_weights(
    x: Matrix,
    coefficients: Floats,
    groups: list[tuple[int, list[int]]],
    balanced: bool,
    solved: Floats,
) -> tuple[Floats, Array, Array]: ...
