from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from statrs_py._types import Array, Floats, Integers, Matrix

# The name of what a cell holds, or the threshold above which it counts as 1.
_Reading: TypeAlias = Literal["number", "number or missing", "count", "share"] | float
# Each row's class and weight, and the number of classes.
_Labels: TypeAlias = tuple[NDArray[np.int32], Floats | None, int]

def class_totals(labels: _Labels) -> Floats: ...
def add_moments(
    data: Matrix, reading: _Reading, labels: _Labels, earlier: Floats
) -> tuple[Floats, Floats]: ...
def sum_features(data: Matrix, reading: _Reading, labels: _Labels) -> Floats: ...
def whole_number_ranges(data: Matrix) -> Floats: ...
def count_slots(data: Matrix, ranges: Integers, labels: _Labels) -> Floats: ...
def log(values: Floats) -> Floats: ...
def log_shares(counts: Floats, alpha: Floats) -> tuple[Floats, Floats]: ...
def bernoulli_logs(
    counts: Floats, alpha: Floats, class_counts: Floats
) -> tuple[Floats, Floats, Floats]: ...
def predict(
    answer: Literal["scores", "log probabilities", "probabilities", "classes"],
    offsets: Floats,
    gaussian: tuple[Matrix, _Reading, Floats, Floats] | None = None,
    linear: tuple[Matrix, _Reading, Floats] | None = None,
    categorical: tuple[Matrix, Integers, Integers, Floats] | None = None,
) -> tuple[Array, bool]: ...
