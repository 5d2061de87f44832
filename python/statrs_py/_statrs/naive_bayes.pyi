from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from statrs_py._types import Array, Floats, Integers, Matrix
from statrs_py.naive_bayes._terms import (
    Answer,
    CategoricalTerm,
    GaussianTerm,
    Labels,
    LinearTerm,
    Reading,
)

MOST_LEVELS: int

# The fields of a `NumberSummary`.
_Summary: TypeAlias = tuple[Floats, Floats, NDArray[np.uint8]]

def class_totals(labels: Labels) -> Floats: ...
def summarise_numbers(data: Matrix, reading: Reading, labels: Labels) -> _Summary: ...
def merge_summaries(earlier: _Summary, later: _Summary) -> _Summary: ...
def pool_classes(summary: _Summary) -> Floats: ...
def sum_features(data: Matrix, reading: Reading, labels: Labels) -> Floats: ...
def whole_number_ranges(data: Matrix) -> Floats: ...
def count_slots(data: Matrix, ranges: Integers, labels: Labels) -> Floats: ...
def largest_unseen_share(data: Matrix, ranges: Integers, columns: Integers) -> float: ...
def log(values: Floats) -> Floats: ...
def log_shares(counts: Floats, alpha: Floats) -> tuple[Floats, Floats]: ...
def bernoulli_logs(
    counts: Floats, alpha: Floats, class_counts: Floats
) -> tuple[Floats, Floats, Floats]: ...
def predict(
    answer: Answer,
    offsets: Floats,
    gaussian: GaussianTerm | None = None,
    linear: LinearTerm | None = None,
    categorical: CategoricalTerm | None = None,
) -> tuple[Array, bool]: ...
