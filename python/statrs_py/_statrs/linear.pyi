from statrs_py._base.linear_fit import Options, Partitions, Solution
from statrs_py._types import Array, Floats, Matrix
from statrs_py.linear_model._paths import TrainingRows

def fit(
    x: Matrix,
    labels: Array,
    n_classes: int,
    weights: Floats | None,
    start: tuple[Floats, Floats] | None,
    options: Options,
    partitions: Partitions | None,
) -> Solution: ...
def regress(
    x: Matrix, targets: Array, epsilon: float, weights: Floats | None, options: Options
) -> Solution: ...
def infer(
    x: Matrix,
    labels: Array,
    weights: Floats | None,
    probabilities: Floats,
    robust: bool,
    repeats: Floats | None,
    options: Options,
) -> tuple[Floats, Floats] | list[list[int]]: ...
def fit_paths(
    x: Matrix,
    folds: list[TrainingRows],
    n_outputs: int,
    cs: Floats,
    l1_ratios: Floats,
    options: Options,
) -> tuple[Floats, list[str], Floats, Array, Array]: ...
def answer(
    x: Matrix, labels: Array, weights: Floats | None, question: list[Floats], n_jobs: int | None
) -> Floats: ...
def merge(topic: float, first: Floats, second: Floats) -> Floats: ...
