from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from statrs_py._types import Array

def encode_bytes(
    keys: NDArray[np.uint8], choose_codes: Callable[[NDArray[np.intp]], Array]
) -> NDArray[np.int32]: ...
def number_strings(
    offsets: NDArray[np.int64], bytes: NDArray[np.uint8]
) -> tuple[NDArray[np.int32], list[str]]: ...
def number_objects(objects: NDArray[np.object_]) -> NDArray[np.int32]: ...
def csc_to_csr(
    values: Array, rows: NDArray[np.int32], starts: NDArray[np.int32], n_rows: int
) -> tuple[Array, NDArray[np.int32], NDArray[np.int32]]: ...
def transpose(columns: Array) -> Array: ...
