"""Wrong versions of a value, and of any one part of a nested value."""

import copy
import dataclasses

import numpy as np
import scipy.sparse

INTEGERS = (-1, 0, 1, 2, 3, 65, 2**31 - 1, 2**32, 10**12, 2**62, 2**63 - 1, 2**64 - 1, -(2**63))
REALS = (np.nan, np.inf, -np.inf, -1.0, 0.0, 5e-324, 1e-300, 0.5, 1.0, 1e15, 1e300, -1e308)
MISFITS = (None, "", "text", [], (), {}, [[]], -1, 10**12, np.nan, 1j, np.zeros(0), np.ones((2, 2)))


def pick(rng, options):
    return options[rng.integers(len(options))]


def mutate(value, rng):
    """A copy of ``value`` with one part spoilt, and a description of that."""
    parts = _parts(value)
    if not parts or rng.random() < 0.1:
        return _spoil(value, rng)
    return mutate_part(value, rng)


def mutate_part(value, rng):
    """As :func:`mutate`, but the outermost container keeps its form."""
    parts = _parts(value)
    # Arrays and containers can go wrong in more ways than scalars can.
    odds = np.array([1 if np.isscalar(part) or part is None else 3 for part in parts.values()])
    key = list(parts)[rng.choice(len(odds), p=odds / odds.sum())]
    part, description = mutate(parts[key], rng)
    return _assemble(value, parts | {key: part}), f".{key}{description}"


def _parts(value):
    if isinstance(value, dict):
        return value
    if type(value) in (list, tuple) or hasattr(value, "_fields"):
        return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    return vars(value) if dataclasses.is_dataclass(value) else {}


def _assemble(like, parts):
    if isinstance(like, dict):
        return parts
    if dataclasses.is_dataclass(like):
        vars(twin := copy.copy(like)).update(parts)
        return twin
    return getattr(like, "_make", type(like))(parts.values())


def _spoil(value, rng):
    if rng.random() < 0.9:
        if scipy.sparse.issparse(value):
            return malform(value, rng)
        if isinstance(value, np.ndarray) and value.ndim:
            return _spoil_array(value, rng)
        if type(value) in (list, tuple):
            name, change = pick(rng, [("shorter", lambda v: v[:-1]), ("twice", lambda v: v + v)])
            return change(value), f" {name}"
    if isinstance(value, bool):
        options = (not value, *MISFITS[:2])
    elif isinstance(value, int | np.integer):
        options = (*INTEGERS, int(value) - 1, int(value) + 1, None, 0.5)
    elif isinstance(value, float | np.floating):
        options = (*REALS, None, "text")
    else:
        options = MISFITS + (INTEGERS + REALS if value is None else ())
    wrong = pick(rng, options)
    return wrong, f" = {wrong!r}"


def _spoil_array(array, rng):
    if array.size and array.dtype.kind in "iuf" and rng.random() < 0.5:
        near = (array.max() + 1, array.max() - 1, array.size)
        value = pick(rng, REALS if array.dtype.kind == "f" else INTEGERS + near)
        place = pick(rng, (0, -1, int(rng.integers(array.size)), slice(None)))
        spoilt = array.copy()
        spoilt.flat[place] = np.array(value).astype(array.dtype)
        return spoilt, f".flat[{place}] = {value}"
    axis = int(rng.integers(array.ndim))
    hollow = [10**12 if other == axis else 0 for other in range(array.ndim)]
    changes = {
        "shorter": lambda: array.take(range(array.shape[axis] - 1), axis),
        "longer": lambda: np.concatenate([array, array], axis),
        "cut to one": lambda: array.take(range(min(array.shape[axis], 1)), axis),
        "emptied": lambda: array.take([], axis),
        "reversed": lambda: np.flip(array, axis),
        "transposed": lambda: array.T,
        "flattened": array.ravel,
        "with a new axis": lambda: np.expand_dims(array, axis),
        "vast but empty": lambda: np.zeros(hollow if array.ndim > 1 else (0, 10**12), array.dtype),
    }
    name = pick(rng, list(changes))
    return changes[name](), f" {name} on axis {axis}"


def malform(matrix, rng):
    """SciPy checks a matrix's arrays when it is made, if at all, and not when they are assigned."""
    matrix = matrix.copy()
    names = [n for n in ("indices", "indptr", "coords", "offsets", "rows") if hasattr(matrix, n)]
    name = pick(rng, [*names, *names, "data", "_shape"])
    if name == "rows":
        value = pick(rng, INTEGERS)
        matrix.rows[0] = [value, *matrix.rows[0][1:]]
        return matrix, f".rows[0][0] = {value}"
    part = getattr(matrix, name)
    if name == "_shape":
        axis = int(rng.integers(2))
        length = pick(rng, (0, 1, part[axis] - 1, part[axis] + 1, 2**31 - 1, 10**12))
        wrong, description = (*part[:axis], length, *part[axis + 1 :]), f"[{axis}] = {length}"
    else:
        wrong, description = mutate(part, rng)
    setattr(matrix, name, wrong)
    return matrix, f".{name}{description}"
