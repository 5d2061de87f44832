from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from statrs_py._statrs.density import Callback
from statrs_py._types import Floats, RandomSource

_Target: TypeAlias = tuple[Callback, Floats]
_State: TypeAlias = tuple[Floats, NDArray[np.uint64]]
_Kernel: TypeAlias = dict[str, Any] | Sequence[Sequence[Sequence[float]]]
_Block: TypeAlias = tuple[Sequence[int], str, Any]
_Moves: TypeAlias = tuple[Sequence[_Block], Sequence[np.random.Generator], dict[int, Any]]

def tune(
    target: _Target,
    initial: Floats,
    rng: RandomSource,
    warmup: int | None,
    method: dict[str, Any] | None,
) -> tuple[_Kernel, _State, int]: ...
def sample(
    target: _Target, kernel: _Kernel, state: _State, draws: int, thin: int, moves: _Moves
) -> dict[str, Any]: ...
def evaluate(target: _Target, points: Floats, has_gradient: bool) -> list[float]: ...
def describe(draws: ArrayLike, names: Sequence[str]) -> Floats: ...
