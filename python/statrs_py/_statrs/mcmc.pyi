from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from statrs_py._statrs.density import Callback
from statrs_py._types import Floats, RandomSource

_Target: TypeAlias = tuple[Callback, Floats]
_State: TypeAlias = tuple[Floats, NDArray[np.uint64]]
_Kernel: TypeAlias = dict[str, Any]
_Walks: TypeAlias = Sequence[Sequence[Sequence[float]]]
_Moves: TypeAlias = tuple[Sequence[tuple[Sequence[int], str, Any]], Sequence[np.random.Generator]]

def tune_metropolis(
    target: _Target, initial: Floats, rng: RandomSource, warmup: int | None
) -> tuple[_Kernel, _State, int]: ...
def sample_metropolis(
    target: _Target, kernel: _Kernel, state: _State, draws: int, thin: int
) -> dict[str, Any]: ...
def tune_nuts(
    target: _Target,
    initial: Floats,
    rng: RandomSource,
    warmup: int | None,
    target_accept: float | None,
    max_depth: int,
) -> tuple[_Kernel, _State, int]: ...
def sample_nuts(
    target: _Target, kernel: _Kernel, state: _State, draws: int, thin: int
) -> dict[str, Any]: ...
def tune_sweep(
    target: _Target, initial: Floats, rng: RandomSource, warmup: int, moves: _Moves, walks: _Walks
) -> tuple[_Walks, _State, int]: ...
def sample_sweep(
    target: _Target, walks: _Walks, state: _State, draws: int, thin: int, moves: _Moves
) -> dict[str, Any]: ...
def describe(draws: ArrayLike, names: Sequence[str]) -> Floats: ...
