from typing import Any, TypeAlias

from statrs_py._base.kernel_model import Kernel
from statrs_py._statrs.kernels import Expansion
from statrs_py._types import Array, Floats, Integers, Matrix, RandomSource

_Data: TypeAlias = tuple[Kernel, Matrix]
_Settings: TypeAlias = tuple[float, bool, int, int | None]
_Decisions: TypeAlias = tuple[Expansion, Matrix, Floats] | Floats

def classify(
    data: _Data,
    settings: _Settings,
    classes: Array,
    bounds: Floats,
    calibration: tuple[Floats, RandomSource] | None,
) -> dict[str, Any]: ...
def regress(
    data: _Data, settings: _Settings, targets: Array, bounds: Floats, epsilon: float
) -> dict[str, Any]: ...
def enclose(data: _Data, settings: _Settings, weights: Floats, nu: float) -> dict[str, Any]: ...
def pair_groups(counts: Array) -> list[tuple[int, list[int]]]: ...
def winners(decisions: _Decisions, n_classes: int, break_ties: bool) -> Integers: ...
def scores(decisions: _Decisions, n_classes: int) -> Floats: ...
def probabilities(
    decisions: _Decisions, n_classes: int, break_ties: bool, sigmoids: tuple[Floats, Floats]
) -> Floats: ...
