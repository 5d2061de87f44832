from statrs_py._base.kernel_model import Kernel
from statrs_py._types import Floats, Matrix, RandomSource
from statrs_py.linear_model._epochs import Descent, Reports, Split, Targets, Weights

def fit_primal(
    x: Matrix,
    targets: Targets,
    *,
    split: Split | None,
    start: Weights | None,
    mean_start: Weights | None,
    rate: float,
    l1: float,
    l2: float,
    fit_intercept: bool,
    descent: Descent | None,
    max_epochs: int | None,
    tol: float | None,
    patience: int,
    rng: RandomSource,
    n_jobs: int | None,
) -> tuple[Weights, Weights | None, Reports]: ...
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
