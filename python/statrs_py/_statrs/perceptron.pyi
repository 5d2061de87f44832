from statrs_py._base.kernel_model import Kernel
from statrs_py._types import Array, Floats, Matrix, RandomSource
from statrs_py.linear_model._epochs import Reports, Targets

def fit_primal(
    x: Matrix,
    targets: Targets,
    *,
    split: tuple[Array, Array] | None,
    start: tuple[Floats, Floats],
    rule: tuple[float, float, float, bool],
    max_epochs: int | None,
    plateau: tuple[float, int] | None,
    rng: RandomSource,
    n_jobs: int | None,
) -> tuple[Floats, Floats, Reports]: ...
def fit_dual(
    data: tuple[Kernel, Matrix],
    targets: Targets,
    *,
    rule: tuple[float, bool],
    max_epochs: int | None,
    rng: RandomSource,
    cache_bytes: int,
) -> tuple[Floats, Floats, Reports]: ...
