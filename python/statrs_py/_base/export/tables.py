"""`TableEncoder` as a ``ColumnTransformer`` with the same outputs in the same order.

It is built only from transformers that skl2onnx converts, which ``MissingIndicator`` is not.
"""

import math
import sys
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from statrs_py._base.export.common import copy_attributes, inexact
from statrs_py._types import Array, Floats, Integers

_NO_OUTPUT = -1


class Part(NamedTuple):
    """A fitted transformer of some columns."""

    name: str
    transformer: Any
    columns: list[int]
    n_outputs: int


def table_encoder(model: Any, peer: type) -> Any:
    parts = list(_parts(model))
    names = getattr(model, "feature_names_in_", None)
    # A fit with stand-ins sets the private attributes, whichever this release has.
    twin = ColumnTransformer([(part.name, "passthrough", part.columns) for part in parts])
    twin.fit(np.zeros((1, model.n_features_in_)))
    twin.transformers, first = [], 0
    for name, transformer, columns, n_outputs in parts:
        if names is not None:
            first_step = transformer[0] if isinstance(transformer, Pipeline) else transformer
            first_step.feature_names_in_ = names[columns]
        twin.transformers.append(
            (name, transformer, columns if names is None else [*names[columns]])
        )
        twin.output_indices_[name] = slice(first, first + n_outputs)
        first += n_outputs
    twin.transformers_[: len(parts)] = twin.transformers
    twin.sparse_output_ = model._gives_sparse() and any(map(_is_one_hot, parts))
    # The parts pass arrays to each other, whatever scikit-learn's global setting is.
    return copy_attributes(model, twin.set_output(transform="default"))


def plain_levels(levels: Array) -> Array:
    """A copy in a dtype that scikit-learn's encoders compare with any column of that kind."""
    return levels.astype(levels.dtype if levels.dtype.kind in "biuf" else object)


def _is_one_hot(part: Part) -> bool:
    return part.name.startswith("levels")


def _parts(model: Any) -> Iterator[Part]:
    """In the order of the outputs. Numeric columns that lie side by side there share a part."""
    layout = model._layout
    moments = dict(zip(layout.numeric, zip(model.mean_, model.scale_, strict=True), strict=True))
    used = sorted(layout.numeric + layout.categorical)
    for is_numeric, run in groupby(used, moments.__contains__):
        columns, waiting = list(run), []
        for j in columns:
            if not is_numeric:
                yield from _one_hot(model, j)
                continue
            waiting.append(j)
            if model.has_missing_[j] or j == columns[-1]:
                means, scales = np.transpose([moments[each] for each in waiting])
                yield Part(f"numbers{waiting[0]}", _scaled(means, scales, 0), waiting, len(waiting))
                waiting = []
            if model.has_missing_[j]:
                yield _flag(j)


def _scaled(means: Floats, scales: Floats, missing: float) -> Any:
    scaler, imputer = StandardScaler(), SimpleImputer(strategy="constant", fill_value=missing)
    steps = make_pipeline(scaler, imputer)
    for step in (scaler, imputer):
        step.fit(np.zeros((1, len(means))))
    scaler.mean_, scaler.scale_, scaler.var_ = means.copy(), scales.copy(), np.square(scales)
    return steps


def _flag(column: int) -> Part:
    """An infinite scale takes every number to 0, and leaves NaN to be filled with 1."""
    return Part(f"missing{column}", _scaled(np.zeros(1), np.full(1, np.inf), 1), [column], 1)


def _one_hot(model: Any, column: int) -> Iterator[Part]:
    own = model._layout.levels[column]
    levels, places = plain_levels(own.categories), own.outputs()
    n_levels, has_flag = int(places.max(initial=_NO_OUTPUT)) + 1, bool(model.has_missing_[column])
    has_pool = own.is_infrequent.any()
    refuses = model.handle_unknown == "error" and len(levels) > 0
    name, n_outputs = f"levels{column}", n_levels + has_flag
    if n_outputs == 0:
        return
    if len(levels) == 0 and levels.dtype != object:
        yield _flag(column)
    elif not (has_flag or has_pool or refuses):
        # A dropped level, a missing cell and an unseen one then all give zeros.
        yield Part(name, _indicators(levels[places >= 0]), [column], n_outputs)
    else:
        steps = []
        if levels.dtype != object:
            if not np.array_equal(levels.astype(np.float64).astype(levels.dtype), levels):
                raise inexact(model, f"column {column} has levels beyond 2**53. Make them strings")
            # It changes no number, but makes None a NaN.
            steps.append(StandardScaler(with_mean=False, with_std=False).fit([[0.0]]))
            steps.append(
                SimpleImputer(strategy="constant", fill_value=_stand_in(levels)).fit([[0.0]])
            )
        unseen = None if refuses else _NO_OUTPUT
        if has_pool and model.handle_unknown in ("infrequent_if_exist", "warn"):
            unseen = int(places[own.is_infrequent.argmax()])
        steps.append(_placer(levels, places, n_levels if has_flag else _NO_OUTPUT, unseen))
        steps.append(_indicators(np.arange(1, n_outputs + 1)))
        yield Part(name, make_pipeline(*steps), [column], n_outputs)


def _indicators(levels: Array) -> Any:
    """An output for each of these levels, and zeros for anything else."""
    return OneHotEncoder(categories=[levels], handle_unknown="ignore").fit(levels[:1, None])


def _placer(levels: Array, places: Integers, missing: int, unseen: int | None) -> Any:
    """From a cell to the number of its output, counted from 1. Without ``unseen``, that raises.

    The encoder's table for pooling levels can hold any such map. skl2onnx reads that table too,
    and takes a code of 0 for unseen cells as -1, which has no output either.
    """
    encoder = OrdinalEncoder(min_frequency=2).fit([[0.0], [np.nan]])
    # NaN must come last, and has a code apart from the table.
    markers = [*_other_missing_markers(levels), np.nan]
    encoder.categories_ = [np.concatenate([levels, np.array(markers)])]
    encoder._missing_indices = {0: len(levels) + len(markers) - 1}
    encoder._default_to_infrequent_mappings = [np.append(places, [missing] * len(markers))[:-1] + 1]
    encoder.encoded_missing_value = missing + 1
    if unseen is not None:
        encoder.handle_unknown, encoder.unknown_value = "use_encoded_value", unseen + 1
    return encoder


def _stand_in(levels: Array) -> float:
    """A number above all the levels, in place of NaN, which ONNX cannot look up."""
    return max(float(np.finfo(np.float32).max), math.nextafter(float(levels.max()), math.inf))


def _other_missing_markers(levels: Array) -> list[Any]:
    if levels.dtype != object:
        return [_stand_in(levels)]
    pandas = sys.modules.get("pandas")
    return [None] if pandas is None else [None, pandas.NA]
