"""``X``, ``y`` and weights as partitions that hold the same rows."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from dask.delayed import Delayed, delayed

from statrs_py._inputs.categories import Codes, factorize, is_from, look_up
from statrs_py._inputs.frames import column_names
from statrs_py._inputs.labels import factorize_labels
from statrs_py._inputs.tables import check_column_count, check_column_names
from statrs_py._inputs.text import warn_of_variants
from statrs_py._inputs.weights import check_sample_weight
from statrs_py._types import Array, Floats
from statrs_py.distributed._cluster import compute, each, merged, partitions

# The attributes that `read_table` sets.
SCHEMA = ("n_features_in_", "feature_names_in_", "classes_")


class Table(NamedTuple):
    """The partitions of ``X``, and for each the pieces of ``y`` and of the weights."""

    X: list[Delayed]
    y: list[Any]
    weights: list[Any]
    lengths: list[int]
    findings: Any


class Inspection(NamedTuple):
    """What to find in each partition of ``X``, and how to merge two findings."""

    find: Callable[[Any], Any]
    merge: Callable[[Any, Any], Any]


def is_table(value: Any) -> bool:
    return isinstance(value, da.Array) or is_from("dask.dataframe", value, "DataFrame", "Series")


def read_table(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    inspection: Inspection | None = None,
) -> Table:
    """Records the model's ``SCHEMA``, in one pass. The inspection is made on the way."""
    if not is_table(X):
        raise TypeError(
            f"X must be a Dask array or data frame, got a {type(X).__name__}: for data in memory, "
            "call the model's own fit"
        )
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, got {X.ndim}")
    if y is None:
        raise ValueError(f"{type(model).__name__} requires y to be passed, but y is None")
    given = {"X": X, "y": _as_vector("y", y)}
    if sample_weight is not None and not np.isscalar(sample_weight):
        given["sample_weight"] = _as_vector("sample_weight", sample_weight)
    parts = {name: partitions(collection) for name, collection in given.items()}
    class_counts, findings, *all_lengths = compute(
        merged(_all_classes, each(_classes, parts["y"])),
        inspection and merged(inspection.merge, each(inspection.find, parts["X"])),
        *(_lengths(given[name], parts[name]) for name in given),
    )
    lengths = dict(zip(given, all_lengths, strict=True))
    n_rows = sum(lengths["X"])
    for name, own in lengths.items():
        if sum(own) != n_rows:
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: X has {n_rows} rows, "
                f"{name} has {sum(own)}"
            )
    if n_rows == 0:
        raise ValueError("X has no rows")
    check_column_names(model, column_names(X), reset=True)
    check_column_count(model, int(X.shape[1]), reset=True)
    model.classes_, counts = class_counts
    warn_of_variants(model.classes_, lambda: counts, "y")

    aligned = {
        name: _cut(parts[name], lengths[name], lengths["X"]) for name in given if name != "X"
    }
    weights = aligned.get("sample_weight", [sample_weight] * len(parts["X"]))
    return Table(parts["X"], aligned["y"], weights, lengths["X"], findings)


def read_labels(classes: Array, y: list[Any], weights: Any) -> tuple[Codes, Floats | None]:
    """A partition's codes and weights, from their pieces. The weights may all be 0."""
    codes = [look_up(piece, classes, "y") for piece in y]
    all_codes = np.concatenate([np.zeros(0, dtype=np.int32), *codes])
    if isinstance(weights, list):
        weights = np.concatenate([[], *(np.asarray(piece, dtype=np.float64) for piece in weights)])
    if weights is not None and not np.any(weights):
        return all_codes, np.zeros(len(all_codes))
    return all_codes, check_sample_weight(weights, len(all_codes))


def require_weight(class_totals: Floats) -> None:
    if not class_totals.any():
        raise ValueError("sample_weight must contain at least one non-zero weight")


def _as_vector(name: str, value: Any) -> Any:
    if not is_dask_collection(value):
        raise TypeError(
            f"{name} must be a Dask array or series, as X is, got a {type(value).__name__}: "
            "convert it with dask.array.from_array"
        )
    if is_table(value) and value.ndim == 2 and value.shape[1] == 1:
        return value[:, 0] if isinstance(value, da.Array) else value[value.columns[0]]
    if not is_table(value) or value.ndim != 1:
        raise ValueError(f"{name} must be a one-dimensional Dask array or a series")
    return value


def _lengths(collection: Any, parts: list[Delayed]) -> list[Any]:
    if isinstance(collection, da.Array) and not np.isnan(collection.shape[0]):
        return list(collection.chunks[0])
    return each(lambda part: part.shape[0], parts)


def _classes(y: Any) -> tuple[Array, Array] | None:
    """The distinct labels, and the rows of each."""
    if len(y) == 0:
        return None
    labels, codes = factorize_labels(y, "y")
    return labels, np.bincount(codes)


def _all_classes(some: tuple[Array, Array], others: tuple[Array, Array]) -> tuple[Array, Array]:
    labels, codes = factorize(joined([some[0], others[0]]), "y")
    return labels, np.bincount(codes, np.concatenate([some[1], others[1]]))


def joined(arrays: list[Array]) -> Array:
    """As ``np.concatenate``, which would turn numbers into strings to join them with strings."""
    are_numbers = {array.dtype.kind in "biuf" for array in arrays}
    return np.concatenate(arrays, dtype=object if len(are_numbers) > 1 else None)


def _cut(parts: list[Delayed], lengths: list[int], wanted: list[int]) -> list[list[Delayed]]:
    """For each of the ``wanted`` lengths in turn, the pieces of ``parts`` that hold those rows."""
    edges = np.cumsum([0, *lengths])

    def pieces(start: int, end: int) -> list[Delayed]:
        first, last = edges.searchsorted(start, "right") - 1, edges.searchsorted(end)
        spans = [(k, max(start - edges[k], 0), end - edges[k]) for k in range(first, last)]
        return [
            delayed(_slice, pure=False)(parts[k], int(low), int(high))
            for k, low, high in spans
            if low < min(high, lengths[k])
        ]

    return [pieces(start, end) for start, end in pairwise(np.cumsum([0, *wanted]).tolist())]


def _slice(vector: Any, start: int, end: int) -> Any:
    return getattr(vector, "iloc", vector)[start:end]
