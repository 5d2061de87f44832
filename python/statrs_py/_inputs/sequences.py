"""From data as users hold them to one table of rows and the length of each sequence."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from statrs_py._inputs.categories import is_from
from statrs_py._inputs.columns import describe_wrong_dtype
from statrs_py._inputs.frames import as_reals, column_names, frame_columns
from statrs_py._inputs.sparse import densified
from statrs_py._types import Array, Floats, Integers


class Sequences(NamedTuple):
    """Sequences stacked in one table. Without ``lengths`` there is one."""

    X: Array
    lengths: Integers | None
    trials: Floats | None = None
    """For rows of counts: the total of all, or of each, if that is stated."""


def as_array(value: Any) -> Array:
    """An array with NaN or None where a value is missing. Mixed lists keep their own objects."""
    if type(value) is np.ndarray:
        return value
    if np.ma.isMaskedArray(value):
        wider = np.result_type(value.dtype, np.float32) if value.dtype.kind in "biuf" else object
        return np.ma.filled(value.astype(wider), np.nan) if np.ma.is_masked(value) else value.data
    if names := column_names(value):
        # Only a single column can hold symbols.
        columns = frame_columns(value) if len(names) == 1 else None
        return as_array(columns[0])[:, None] if columns else as_reals("X", value)
    array = np.asarray(densified("X", value))
    if array.dtype.kind == "O" and is_from("pandas", value, "Series"):
        return value.to_numpy(dtype=object, na_value=np.nan)
    if array.dtype.kind in "US" and isinstance(value, list | tuple):
        return np.array(value, dtype=object)
    return array


def as_numbers(name: str, array: Array, names: Any = None) -> Array:
    """The array itself if it is numeric, or else its objects as floats."""
    if array.dtype.kind in "SUTc":
        raise ValueError(describe_wrong_dtype(name, array.dtype, is_table=array.ndim == 2))
    return as_reals(name, array, names)


def as_integers(name: str, value: Any) -> Integers:
    array = as_numbers(name, as_array(value))
    if array.dtype.kind == "f":
        whole = (array == np.trunc(array)) & (np.abs(array) < 2.0**63)
        if not whole.all():
            raise ValueError(f"{name} must hold whole numbers, got {array[~whole][0]}")
    if array.ndim > 1 and array.size != len(array):
        raise ValueError(f"{name} must be one-dimensional, got shape {array.shape}")
    return array.astype(np.int64, copy=False).ravel()


def shared_column_names(X: Any) -> list[Any] | None:
    """The names of a frame's columns, or those of a list of frames, which must agree."""
    if not isinstance(X, list | tuple) or not X:
        return column_names(X)
    names = column_names(X[0])
    if names is None:
        return None
    for number, own in enumerate(map(column_names, X)):
        if own not in (None, names):
            # Lone columns cannot be mixed up, and may well be named after their sequences.
            if len(names) == 1:
                return None
            raise ValueError(
                f"sequence {number} of X has the columns {own}, but sequence 0 has {names}"
            )
    return names


def gather(X: Any, lengths: Any, columns: int | None, name: str = "X") -> Sequences:
    """``X`` as a table. ``columns`` is the number that the model expects, if it knows."""
    if lengths is not None:
        lengths = as_integers("lengths", lengths)
    if isinstance(X, str):
        X = list(X)
    if type(X) is not np.ndarray or X.ndim != 2:
        X, own_lengths = _flatten(X, columns, lengths is not None, name)
        if own_lengths is not None:
            if lengths is not None and not np.array_equal(lengths, own_lengths):
                raise ValueError(f"{name} is a list of sequences, so lengths must be left out")
            lengths = own_lengths
    if 0 in X.shape:
        raise ValueError(f"{name} is empty: its shape is {X.shape}")
    if columns is not None and X.shape[1] != columns:
        raise ValueError(f"{name} has {X.shape[1]} columns, but the model expects {columns}")
    return Sequences(X, lengths)


def _flatten(
    X: Any, columns: int | None, has_lengths: bool, name: str
) -> tuple[Array, Integers | None]:
    if is_from("pandas", X, "Series") or is_from("polars", X, "Series") or column_names(X):
        X = as_array(X)
    elif isinstance(X, list | tuple) and X and column_names(X[0]):
        X = [as_array(frame) for frame in X]
    is_list = isinstance(X, list | tuple) or (
        type(X) is np.ndarray and X.dtype.kind == "O" and X.ndim == 1
    )
    if is_list and _holds_sequences(X, columns, has_lengths, name):
        return _concatenate(X, name)
    try:
        X = as_array(list(X) if is_list and len(X) and _is_collection(X[0]) else X)
    except ValueError as error:
        raise ValueError(f"{name} is neither a table nor a list of sequences: {error}") from None
    if X.ndim == 3:
        return X.reshape(len(X) * X.shape[1], X.shape[2]), np.full(len(X), X.shape[1])
    if X.ndim not in (1, 2):
        raise ValueError(f"{name} must have one row for each step, got shape {X.shape}")
    return (X[:, None] if X.ndim == 1 else X), None


def _is_collection(value: Any) -> bool:
    is_scalar = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
    return hasattr(value, "__len__") and not is_scalar


def _holds_sequences(items: Any, columns: int | None, has_lengths: bool, name: str) -> bool:
    """Flat items of one length are rows, unless the model's rows have another length."""
    if len(items) == 0 or not _is_collection(items[0]):
        return False
    try:
        sizes, first = set(map(len, items)), as_array(items[0])
    except (TypeError, ValueError):
        raise ValueError(f"{name} is neither a table nor a list of sequences") from None
    if len(sizes) > 1 or first.ndim > 1:
        return True
    if columns is not None:
        return columns == 1 and len(first) != 1
    if len(first) > len(items) and not has_lengths and not isinstance(items[0], list | tuple):
        raise ValueError(
            f"{name} is {len(items)} arrays of length {len(first)}, which could be sequences or "
            "rows: give each sequence the shape (length, 1), or make the rows one 2-D array"
        )
    return False


def _concatenate(sequences: Any, name: str) -> tuple[Array, Integers]:
    lengths = np.fromiter(map(len, sequences), dtype=np.int64, count=len(sequences))
    if not lengths.all():
        raise ValueError(f"sequence {lengths.argmin()} of {name} is empty")
    try:
        if isinstance(sequences[0], list | tuple):
            rows = as_array(list(itertools.chain.from_iterable(sequences)))
        else:
            rows = np.concatenate([as_array(sequence) for sequence in sequences])
    except ValueError as error:
        raise ValueError(f"the sequences of {name} have different columns: {error}") from None
    if rows.ndim > 2:
        raise ValueError(f"each sequence of {name} must have one or two dimensions")
    return rows.reshape(len(rows), -1), lengths


def gather_states(states: Any, data: Sequences, n_states: int) -> Integers:
    """One label for each row, from a flat column or one list for each sequence."""
    own = gather(states, None, 1, "states")
    labels = as_integers("states", own.X)
    if len(labels) != len(data.X):
        raise ValueError(f"states has {len(labels)} entries, but X has {len(data.X)} rows")
    lengths = [len(labels)] if data.lengths is None else data.lengths
    if own.lengths is not None and not np.array_equal(own.lengths, lengths):
        raise ValueError("the sequences in states and in X have different lengths")
    invalid = (labels < -1) | (labels >= n_states)
    if invalid.any():
        row = invalid.argmax()
        raise ValueError(
            f"states has {labels[row]} at row {row}, but n_components is {n_states}: states run "
            f"from 0 to {n_states - 1}, or are -1 where unknown"
        )
    return labels
