"""Naive Bayes: one pass for the classes, and one for the statistics."""

from functools import partial
from typing import Any, TypeAlias

import numpy as np

from statrs_py.distributed._cluster import Blueprint, compute, each, merged
from statrs_py.distributed._table import SCHEMA, Inspection, read_labels, read_table, require_weight
from statrs_py.naive_bayes import BaseNB, MixedNB

# Each column's model, or None for want of any value.
Kinds: TypeAlias = list[str | None]


def fit_naive_bayes(model: BaseNB, X: Any, y: Any, sample_weight: Any) -> None:
    if isinstance(model, MixedNB):
        inspection = Inspection(partial(_kinds, Blueprint.of(model)), _first_known_kinds)
        table = read_table(model, X, y, sample_weight, inspection)
        model.kinds_ = np.array([kind or "categorical" for kind in table.findings])
    else:
        table = read_table(model, X, y, sample_weight)
    summarise = partial(_statistics, Blueprint.of(model, *SCHEMA, "kinds_"))
    (statistics,) = compute(merged(_merge, each(summarise, table.X, table.y, table.weights)))
    require_weight(statistics.totals)
    model._update(statistics, first=True)


def _statistics(blueprint: Blueprint, X: Any, y: list[Any], weights: Any) -> Any:
    if X.shape[0] == 0:
        return None
    model = blueprint.build()
    codes, weights = read_labels(model.classes_, y, weights)
    return model._statistics(X, model._read(X, reset=False), codes, weights)


def _merge(earlier: Any, later: Any) -> Any:
    return earlier.merged(later)


def _kinds(blueprint: Blueprint, X: Any) -> Kinds | None:
    if X.shape[0] == 0:
        return None
    model = blueprint.build()
    return model._find_kinds(model._read(X, reset=True))


def _first_known_kinds(earlier: Kinds, later: Kinds) -> Kinds:
    """A column of objects takes after its first value, whichever partition holds that."""
    return [first or second for first, second in zip(earlier, later, strict=True)]
