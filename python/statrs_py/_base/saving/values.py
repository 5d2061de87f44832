"""A model's state as JSON and a list of arrays, and back.

None, booleans, integers, finite floats, strings and lists stand as they are. Any other value is an
object with one key, which says what it is.
"""

import datetime
import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import pairwise
from typing import Any
from uuid import UUID

import numpy as np
import scipy.sparse

from statrs_py._base.saving import pipelines
from statrs_py._base.saving.archive import PLAIN_KINDS
from statrs_py._base.saving.classes import find_class, saved_name
from statrs_py._base.saving.laws import build_law, is_law, law_parts
from statrs_py._base.saving.splitters import build_splitter, is_splitter, splitter_parts
from statrs_py._base.state import Persistent, migrate
from statrs_py._inputs.categories import is_from
from statrs_py._inputs.sparse import checked_csr
from statrs_py._types import Array

# By tag: the type, its value as something simpler, and the way back.
_SIMPLE: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "tuple": (tuple, list, tuple),
    "set": (set, list, set),
    "frozenset": (frozenset, list, frozenset),
    "deque": (deque, list, deque),
    "dict": (dict, lambda value: list(map(list, value.items())), dict),
    "range": (
        range,
        lambda value: [value.start, value.stop, value.step],
        lambda ends: range(*ends),
    ),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "timedelta": (
        datetime.timedelta,
        lambda value: [value.days, value.seconds, value.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    "uuid": (UUID, str, UUID),
}
_TAGS = {kind: tag for tag, (kind, _, _) in _SIMPLE.items()}
_TAGS |= dict.fromkeys((Counter, OrderedDict, defaultdict), "dict")

_SPARSE = {"csr_array": scipy.sparse.csr_array, "csr_matrix": scipy.sparse.csr_matrix}

_PRECISIONS = {"float32": np.float32, "float64": np.float64}

_BIT_GENERATORS = {
    kind.__name__: kind
    for kind in (
        np.random.PCG64,
        np.random.PCG64DXSM,
        np.random.MT19937,
        np.random.Philox,
        np.random.SFC64,
    )
}


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[Array] = []

    def encode(self, value: Any, where: str) -> Any:
        """``where`` names the attribute, for the message if it cannot be saved."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [self.encode(item, where) for item in value]
        if isinstance(value, Persistent):
            name, state = saved_name(kind), value._get_state()
            # scikit-learn's own object, which only tells a pipeline or a search what to pass on.
            state.pop("_metadata_request", None)
            # Whatever is saved can be loaded.
            find_class(name).check(state)
            entries = {key: self.encode(item, f"{where}.{key}") for key, item in state.items()}
            return {"object": [name, entries]}
        if pipelines.is_pipeline(value):
            steps, *settings = pipelines.take_apart(value, where)
            named = [[name, self.encode(step, f"{where}[{name!r}]")] for name, step in steps]
            return {"pipeline": [named, *self.encode(settings, where)]}
        if is_from("pandas", value, "Series", "DataFrame", "Index") or is_from(
            "polars", value, "Series", "DataFrame"
        ):
            # A parameter such as ``priors=y.value_counts(...)``, which models read as an array.
            value = np.asarray(value)
        if isinstance(value, np.ndarray) and value.dtype.kind in PLAIN_KINDS:
            self.arrays.append(np.asarray(value))
            return {"array": len(self.arrays) - 1}
        tag, parts = _take_apart(value, where)
        return {tag: self.encode(parts, where)}


def _take_apart(value: Any, where: str) -> tuple[str, Any]:
    kind = type(value)
    if kind in _TAGS:
        return _TAGS[kind], _SIMPLE[_TAGS[kind]][1](value)
    if isinstance(value, np.generic) and value.dtype.kind in PLAIN_KINDS:
        return "scalar", np.asarray(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        items = value.ravel().tolist()
        if not all(type(item) is str for item in items):
            return "objects", [list(value.shape), items]
        text = np.frombuffer("".join(items).encode("utf-8", "surrogatepass"), np.uint8)
        ends = np.cumsum([0, *map(len, items)], dtype=np.int64)
        return "strings", [list(value.shape), value.dtype.kind, text, ends]
    if _SPARSE.get(kind.__name__) is kind:
        return "sparse", [
            kind.__name__,
            list(map(int, value.shape)),
            value.data,
            value.indices,
            value.indptr,
        ]
    for name in _PRECISIONS:
        if isinstance(value, type | np.dtype) and np.dtype(name) == value:
            return "dtype", name
    if kind is np.random.Generator:
        return "generator", value.bit_generator.state
    if kind is np.random.RandomState:
        return "random_state", value.get_state(legacy=False)
    if kind is np.random.SeedSequence:
        return "seed_sequence", value.state
    if is_from("pandas", value, "Interval"):
        return "interval", [value.left, value.right, value.closed]
    if is_from("pandas", value, "Timestamp"):
        return "timestamp", [value.to_datetime64(), _zone_name(value)]
    if is_from("pandas", value, "Period"):
        return "period", [value.ordinal, value.freqstr]
    if is_from("pandas", value, "Timedelta"):
        return "duration", value.to_timedelta64()
    if kind.__name__ == "NAType":
        return "missing", None
    if is_law(value):
        return "law", law_parts(value)
    if is_splitter(value):
        return "splitter", splitter_parts(value)
    what = "a function" if callable(value) else f"of type {kind.__name__}"
    remedy = "pass it as a list" if isinstance(value, Iterator) else "use pickle"
    raise TypeError(
        f"cannot save {where}: it is {what}, and a saved model holds only data; {remedy}"
    )


def _zone_name(stamp: Any) -> str | None:
    """A zone without a name, such as one of dateutil's, is kept as its offset at that instant."""
    if stamp.tz is None:
        return None
    name = getattr(stamp.tz, "key", None) or getattr(stamp.tz, "zone", None)
    return name or str(datetime.timezone(stamp.utcoffset()))


class Decoder:
    def __init__(self, arrays: list[Array], version: int) -> None:
        # Each is handed out once, so that a small file cannot unfold into a large model.
        self._arrays = dict(enumerate(arrays))
        self._version = version

    def decode(self, tree: Any) -> Any:
        if isinstance(tree, list):
            return list(map(self.decode, tree))
        if not isinstance(tree, dict):
            return tree
        ((tag, content),) = tree.items()
        if tag == "array":
            return self._arrays.pop(content)
        if tag == "object":
            return self._decode_object(*content)
        parts = self.decode(content)
        if tag in _SIMPLE and isinstance(parts, str | list):
            return _SIMPLE[tag][2](parts)
        if tag not in _PUT_TOGETHER:
            raise ValueError(f"it has a value of the unknown kind {tag!r}")
        return _PUT_TOGETHER[tag](parts)

    def _decode_object(self, name: str, entries: dict[str, Any]) -> Persistent:
        known = find_class(name)
        state = {key: self.decode(item) for key, item in entries.items()}
        state = migrate(known.cls, state, self._version)
        known.check(state)
        instance: Persistent = object.__new__(known.cls)
        instance._set_state(state)
        return instance


def _objects(parts: list[Any]) -> Array:
    shape, items = parts
    return np.fromiter(items, object, len(items)).reshape(shape)


def _strings(parts: list[Any]) -> Array:
    shape, kind, encoded, ends = parts
    if (np.diff(ends.astype(np.int64)) < 0).any() or ends[0] != 0:
        raise ValueError("it has strings that overlap")
    text = encoded.tobytes().decode("utf-8", "surrogatepass")
    strings = _objects([shape, [text[start:end] for start, end in pairwise(ends.tolist())]])
    return strings.astype(np.dtypes.StringDType()) if kind == "T" else strings


def _sparse(parts: list[Any]) -> Any:
    name, shape, *arrays = parts
    return checked_csr("an entry", _SPARSE[name](tuple(arrays), shape=tuple(shape)))


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    # NumPy takes these positions in its buffers on trust.
    inner = state["state"]
    if not (0 <= inner.get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("it has a random generator in an impossible state")
    bits: np.random.BitGenerator = _BIT_GENERATORS[state["bit_generator"]](0)
    bits.state = state
    return bits


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    random_state = np.random.RandomState(_bit_generator(state))
    random_state.set_state(state)
    return random_state


def _seed_sequence(state: dict[str, Any]) -> np.random.SeedSequence:
    # Mixing the pool takes time as the square of its size.
    if state["pool_size"] > 1024:
        raise ValueError("it has a seed sequence with a pool of over 1,024 words")
    return np.random.SeedSequence(**state)


def _pandas() -> Any:
    """Needed only for a model that has its labels."""
    import pandas

    return pandas


def _timestamp(parts: list[Any]) -> Any:
    instant, zone = parts
    stamp = _pandas().Timestamp(instant)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(zone)


_PUT_TOGETHER: dict[str, Callable[[Any], Any]] = {
    "scalar": lambda array: array.reshape(())[()],
    "objects": _objects,
    "strings": _strings,
    "sparse": _sparse,
    "dtype": _PRECISIONS.__getitem__,
    "pipeline": pipelines.put_together,
    "generator": lambda state: np.random.Generator(_bit_generator(state)),
    "random_state": _random_state,
    "seed_sequence": _seed_sequence,
    "interval": lambda parts: _pandas().Interval(*parts),
    "period": lambda parts: _pandas().Period(ordinal=parts[0], freq=parts[1]),
    "duration": lambda span: _pandas().Timedelta(span),
    "timestamp": _timestamp,
    "missing": lambda _: _pandas().NA,
    "splitter": build_splitter,
    "law": build_law,
}
