from statrs_py._types import Array, Floats, Matrix, RandomSource

def fit_primal(
    x: Matrix,
    labels: Array,
    *,
    weights: Floats | None,
    class_weights: Floats,
    split: tuple[Array, Array] | None,
    start: tuple[Floats, Floats],
    rule: tuple[float, float, float, bool],
    max_epochs: int | None,
    plateau: tuple[float, int] | None,
    rng: RandomSource,
    n_jobs: int | None,
) -> tuple[Floats, Floats, list[tuple[str, int, int]]]: ...
