from statrs_py._linear_solver import Options
from statrs_py._types import Array, Floats, Matrix

def fit(
    x: Matrix,
    labels: Array,
    n_classes: int,
    weights: Floats | None,
    start: tuple[Floats, Floats] | None,
    options: Options,
) -> tuple[Floats, Floats, str, int, float, Floats]: ...
