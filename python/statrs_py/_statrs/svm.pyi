from collections.abc import Callable
from typing import Any, TypeAlias

from statrs_py._base.kernel_model import Kernel
from statrs_py._types import Array, Floats, Integers, Matrix, RandomSource
from statrs_py.svm._base import Decisions, Settings
from statrs_py.svm._cross_validation import CoreSearch

_Data: TypeAlias = tuple[Kernel, Matrix]

def classify(
    data: _Data,
    settings: Settings,
    n_classes: int,
    classes: Array,
    bounds: Floats,
    nu: float | None,
    calibration: tuple[Floats, RandomSource] | None,
) -> dict[str, Any]: ...
def search(
    data: _Data, settings: Settings, search: CoreSearch, score: Callable[[int, Floats], Floats]
) -> tuple[Floats, list[str]]: ...
def regress(
    data: _Data,
    settings: Settings,
    targets: Array,
    bounds: Floats,
    epsilon: float,
    nu: float | None,
) -> dict[str, Any]: ...
def enclose(data: _Data, settings: Settings, weights: Floats, nu: float) -> dict[str, Any]: ...
def pair_groups(counts: Array) -> list[tuple[int, list[int]]]: ...
def winners(decisions: Decisions, n_classes: int, break_ties: bool) -> Integers: ...
def scores(decisions: Decisions, n_classes: int) -> Floats: ...
def probabilities(
    decisions: Decisions, has_weight: Array, slopes: Floats, offsets: Floats
) -> Floats: ...
