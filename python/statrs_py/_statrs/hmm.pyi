from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from statrs_py._types import Array, Floats, Integers, RandomSource

_Model: TypeAlias = tuple[str, Floats, Floats, Sequence[Floats]]
_Data: TypeAlias = tuple[Array, ArrayLike | None, ArrayLike | None]

MOST_STATES: int

def log_likelihoods(model: _Model, data: _Data) -> tuple[float, Floats]: ...
def log_predictions(model: _Model, data: _Data, state: ArrayLike | None) -> Floats: ...
def filter(model: _Model, data: _Data, state: ArrayLike | None) -> tuple[float, Floats]: ...
def posteriors(model: _Model, data: _Data) -> tuple[float, Floats]: ...
def decode(model: _Model, data: _Data, stepwise: bool) -> tuple[float, Integers]: ...
def sample_paths(model: _Model, data: _Data, count: int, rng: RandomSource) -> Integers: ...
def sample(
    model: _Model, rows: int, first: int | None, trials: int, rng: RandomSource
) -> tuple[Array, Integers]: ...
def fit(
    starts: Sequence[_Model],
    data: _Data,
    labels: Integers | None,
    rules: Any,
    iterations: int,
    tolerance: float,
) -> list[tuple[list[Floats], list[float], bool, bool]]: ...
def first_improper_row(probabilities: Floats) -> int | None: ...
