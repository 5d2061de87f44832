from statrs_py._base.kernel_model import Kernel
from statrs_py._types import Array, Floats, Matrix, RandomSource
from statrs_py.linear_model._epochs import Reports, Targets

def fit_primal(
    x: Matrix,
    targets: Targets,
    *,
    split: tuple[Array, Array] | None,
    start: tuple[Floats, Floats] | None,
    rate: float,
    l1: float,
    l2: float,
    fit_intercept: bool,
    max_epochs: int | None,
    tol: float | None,
    patience: int,
    rng: RandomSource,
    n_jobs: int | None,
) -> tuple[Floats, Floats, Reports]: ...
def fit_dual(
    data: tuple[Kernel, Matrix],
    targets: Targets,
    *,
    rate: float,
    fit_intercept: bool,
    max_epochs: int | None,
    rng: RandomSource,
    cache_bytes: int,
) -> tuple[Floats, Floats, Reports]: ...
