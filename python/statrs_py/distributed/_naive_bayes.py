"""Naive Bayes: one pass for the classes, and one for the statistics."""

from functools import partial
from typing import Any

import numpy as np

from statrs_py._inputs.categories import is_missing
from statrs_py._statrs import naive_bayes as _core
from statrs_py._types import Array, Floats
from statrs_py.distributed._cluster import Blueprint, compute, each, merged
from statrs_py.distributed._table import SCHEMA, read_labels, read_table, require_weight
from statrs_py.naive_bayes import MixedNB
from statrs_py.naive_bayes._base import BaseNB
from statrs_py.naive_bayes._statistics import Statistics

# The weight of each class, and the rest.
Summary = tuple[Floats, Statistics]

# Each column's kind, and whether that is only a guess for want of any value.
Kinds = tuple[list[str], list[bool]]


def fit_naive_bayes(model: BaseNB, X: Any, y: Any, sample_weight: Any) -> None:
    if isinstance(model, MixedNB):
        survey = partial(_kinds, Blueprint.of(model)), _first_known_kinds
        table = read_table(model, X, y, sample_weight, survey)
        model.kinds_ = np.array(table.findings[0])
    else:
        table = read_table(model, X, y, sample_weight)
    summarise = partial(_summarise, Blueprint.of(model, *SCHEMA, "kinds_"))
    summaries = each(summarise, table.X, table.y, table.weights)
    ((class_totals, statistics),) = compute(merged(_merge, summaries))
    require_weight(class_totals)
    model._count_classes(class_totals, first=True)
    model._learn(statistics, first=True)
    model._set_prior(class_totals > 0)


def _summarise(blueprint: Blueprint, X: Any, y: list[Any], weights: Any) -> Summary | None:
    if X.shape[0] == 0:
        return None
    model = blueprint.build()
    labels = *read_labels(model.classes_, y, weights), len(model.classes_)
    return _core.class_totals(labels), model._summarise(model._read(X, reset=False), labels)


def _merge(earlier: Summary, later: Summary) -> Summary:
    return earlier[0] + later[0], earlier[1].merged(later[1])


def _kinds(blueprint: Blueprint, X: Any) -> Kinds | None:
    if X.shape[0] == 0:
        return None
    model = blueprint.build()
    columns = model._read(X, reset=True)
    guesses = [
        kind == "categorical" and _is_blank(columns.column(j))
        for j, kind in enumerate(model.kinds_)
    ]
    return model.kinds_.tolist(), guesses


def _is_blank(column: Array) -> bool:
    return column.dtype.name == "object" and bool(is_missing(np.asarray(column)).all())


def _first_known_kinds(earlier: Kinds, later: Kinds) -> Kinds:
    """A column of objects takes after its first value, whichever partition holds that."""
    kinds = np.where(earlier[1], later[0], earlier[0])
    return kinds.tolist(), np.logical_and(earlier[1], later[1]).tolist()
