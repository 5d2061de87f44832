from typing import Any

from statrs_py._types import Array, Floats

def column_moments(numbers: Array | list[Array]) -> Floats: ...
def encode(
    numbers: Array | list[Array] | None,
    codes: Array | list[Array] | None,
    layout: Any,
    means: Floats,
    scales: Floats,
    sparse: bool,
    single_precision: bool,
) -> Any: ...
