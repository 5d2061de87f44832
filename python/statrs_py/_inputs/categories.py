"""A column of labels, categories or symbols as codes 0, 1, … Does not load scikit-learn.

A column is a one-dimensional array, a list, a pandas or polars series, or an Arrow column. None,
NaN, NaT, pandas' NA and masked entries are missing values, whose code is -1.
"""

import sys
from collections.abc import Callable
from numbers import Real
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from statrs_py._statrs import columns as _core
from statrs_py._types import Array

Codes: TypeAlias = NDArray[np.int32]


def factorize(column: Any, name: str) -> tuple[Array, Codes]:
    """The sorted distinct values, in the column's own dtype, and each row's index among them."""
    found = []

    def rank(values: Array) -> Array:
        distinct, ranks = sort_distinct(values, name)
        found.append(distinct)
        return ranks

    codes = encode(column, name, rank)
    return found[0], codes


def look_up(column: Any, known: Array, name: str) -> Codes:
    """Each row's index in ``known``, or -1 if it is not there. Values match as in a ``dict``."""
    return encode(column, name, lambda values: positions(values, known))


def own_codes(column: Any) -> tuple[Array, Array] | None:
    """A pandas column's categories and codes, if the former are a few sorted integers or strings.

    This reads no row, so unlike in :func:`factorize` a category need not occur.
    """
    column = column.array if is_from("pandas", column, "Series") else column
    if not is_from("pandas", column, "Categorical"):
        return None
    codes = column.codes
    if codes.dtype != np.int8:
        return None
    values = np.asarray(column.dtype.categories)
    is_plain = values.dtype.kind in "iu" or (
        values.dtype.kind == "O" and set(map(type, values)) == {str}
    )
    return (values, codes) if is_plain and (values[:-1] < values[1:]).all() else None


def positions(values: Array, known: Array, index: dict[Any, int] | None = None) -> Array:
    """:func:`look_up` for a short array. ``index`` is :func:`index_of` the known values."""
    if known.dtype.kind in "mM" and values.dtype.kind in (known.dtype.kind, "O"):
        # What ``tolist`` makes of a time depends on its unit.
        unit = known.dtype if values.dtype.kind == "O" else np.result_type(values, known)
        values, index = values.astype(unit), index_of(known.astype(unit))
    index = index or index_of(known)
    return np.array([index.get(value, -1) for value in values.tolist()], dtype=np.int32)


def index_of(known: Array) -> dict[Any, int]:
    return dict(zip(known.tolist(), range(len(known)), strict=True))


def sort_distinct(values: Array, name: str) -> tuple[Array, Array]:
    """:func:`factorize` for a short array without missing values."""
    if values.dtype.kind == "O":
        if len(values) > 0 and (order := _core.order_strings(values)) is not None:
            ordered, ranks = values[order], np.empty_like(order)
            is_new = np.concatenate([[True], ordered[1:] != ordered[:-1]])
            ranks[order] = is_new.cumsum() - 1
            return ordered[is_new], ranks
        _require_one_kind(values, name)
    try:
        # Small integers and pandas' categories mostly arrive in order.
        if (values[:-1] < values[1:]).all():
            return values, np.arange(len(values))
        return np.unique(values, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"the values in {name} cannot be sorted ({error})") from None


def is_from(library: str, value: Any, *classes: str) -> bool:
    """Whether ``value`` is of one of the library's classes, without importing the library."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, attrgetter(*classes)(module))


def _require_one_kind(values: Array, name: str) -> None:
    examples = dict(zip(map(type, values), values, strict=True))
    kinds: dict[type, Any] = {}
    for own, example in examples.items():
        kind = str if issubclass(own, str) else Real if issubclass(own, Real | np.bool_) else own
        kinds[kind] = example
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise ValueError(
            f"{name} mixes values of different types, such as {first!r} and {second!r}: "
            "convert them to one type"
        )


def encode(column: Any, name: str, choose_codes: Callable[[Array], Array]) -> Codes:
    """Each row's code. ``choose_codes`` is called once, on the values that occur."""
    keys, dictionary = _keys_and_dictionary(column)
    if keys.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, got shape {keys.shape}")
    if keys.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}")

    def codes_at(rows: Array) -> Array:
        values = keys[rows]
        present = values >= 0 if dictionary is not None else ~is_missing(values)
        values = values[present]
        if dictionary is not None:
            values = dictionary[values]
        if isinstance(column, list | tuple):
            values = narrowed(values, name)
        if len(values) == len(rows):
            return choose_codes(values)
        codes = np.full(len(rows), -1, dtype=np.int32)
        codes[present] = choose_codes(values)
        return codes

    comparable = keys
    if keys.dtype.kind in "OT":
        try:
            comparable = _core.number_objects(keys.astype(object, copy=False))
        except TypeError as error:
            raise TypeError(
                f"{name}: each argument must be a string or a number ({error})"
            ) from None
    return _core.encode_bytes(np.ascontiguousarray(comparable)[:, None].view(np.uint8), codes_at)


def narrowed(values: Array, name: str) -> Array:
    """The dtype that NumPy would give a list, except that it would turn numbers into strings."""
    _require_one_kind(values, name)
    if len(values) > 0 and isinstance(values[0], tuple):
        return values
    narrow = np.array(values.tolist())
    return narrow if narrow.ndim == 1 and narrow.tolist() == values.tolist() else values


def _keys_and_dictionary(column: Any) -> tuple[Array, Array | None]:
    """The values themselves, or their indices in a dictionary, with -1 where one is missing.

    No index leads to a missing value in the dictionary.
    """
    if type(column) is np.ndarray:
        return column, None
    if isinstance(column, list | tuple):
        return np.array(column, dtype=object), None
    if np.ma.isMaskedArray(column) and column.ndim == 1:
        values, codes = factorize(column.data, "the masked array")
        return np.where(np.ma.getmaskarray(column), -1, codes), values
    if is_from("polars", column, "Series"):
        return _polars_keys_and_dictionary(column)
    if is_from("pandas", column, "Series", "Index"):
        if isinstance(column.dtype, np.dtype):
            return column.to_numpy(), None
        column = column.array
    if is_from("pandas", column, "Categorical"):
        return column.codes, np.asarray(column.categories)
    if is_from("pandas.arrays", column, "ArrowStringArray") and len(column) > 0:
        return _arrow_keys_and_dictionary(column.__arrow_array__())
    if is_from("pandas.api.extensions", column, "ExtensionArray"):
        codes, values = column.factorize()
        values = np.asarray(values)
        # A column that can hold NA may hold NaN as well.
        missing = np.flatnonzero(is_missing(values))
        return np.where(np.isin(codes, missing), -1, codes) if len(missing) else codes, values
    if is_from("pyarrow", column, "ChunkedArray", "Array") and len(column) > 0:
        pyarrow = sys.modules["pyarrow"]
        is_coded = pyarrow.types.is_dictionary(column.type)
        own = column.type.value_type if is_coded else column.type
        if str(own) in ("string", "large_string", "string_view"):
            if is_coded:
                # Arrow cannot look up views of strings, which polars exports.
                column = column.cast(pyarrow.dictionary(column.type.index_type, "large_string"))
            return _arrow_keys_and_dictionary(pyarrow.chunked_array(column.cast("large_string")))
        if is_coded:
            column = column.cast(own)
        if column.null_count > 0 and pyarrow.types.is_integer(own):
            # As an array these would become floats, which cannot tell long identifiers apart.
            coded = pyarrow.chunked_array(column).combine_chunks().dictionary_encode()
            return np.asarray(coded.indices.fill_null(-1)), np.asarray(coded.dictionary)
    return np.asarray(column), None


def _arrow_keys_and_dictionary(chunks: Any) -> tuple[Array, Array]:
    """Arrow's strings, read where they lie: pandas' ``factorize`` is several times slower."""
    strings = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    _, offsets, text = strings.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
    codes, distinct = _core.number_strings(bounds, np.frombuffer(text, np.uint8))
    if strings.null_count > 0:
        codes[strings.is_null().to_numpy(zero_copy_only=False)] = -1
    return codes, np.array(distinct, dtype=object)


def _polars_keys_and_dictionary(column: Any) -> tuple[Array, Array | None]:
    polars = sys.modules["polars"]
    if is_from("polars", column.dtype, "String", "Categorical", "Enum") and len(column) > 0:
        strings = column if isinstance(column.dtype, polars.String) else column.cast(polars.String)
        codes, distinct = _core.number_string_views(strings.rechunk())
        if strings.has_nulls():
            codes[strings.is_null().to_numpy()] = -1
        return codes, np.array(distinct, dtype=object)
    if column.has_nulls() and (column.dtype.is_integer() or column.dtype == polars.Boolean):
        # As an array these would become floats or objects.
        ranks = (column.rank("dense") - 1).cast(polars.Int32).fill_null(-1)
        return ranks.to_numpy(), column.unique().drop_nulls().sort().to_numpy()
    return column.to_numpy(), None


def is_missing(values: Array) -> NDArray[np.bool_]:
    """Which entries of a one-dimensional array are missing values."""
    if values.dtype.kind not in "OT":
        return values != values
    not_available = getattr(sys.modules.get("pandas"), "NA", None)
    missing = [v is None or v is not_available or v != v for v in values.tolist()]
    return np.array(missing, dtype=bool)
