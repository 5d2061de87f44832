"""Logistic regression: the solver runs here, and its passes over the data on the workers."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed
from scipy import sparse

from statrs_py._base.linear_classifier import WeightedClasses
from statrs_py._base.linear_fit import Partitions, solve_linear
from statrs_py._inputs.categories import Codes
from statrs_py._inputs.parameters import check_flag
from statrs_py._inputs.tables import check_rows
from statrs_py._inputs.weights import class_weights
from statrs_py._statrs import linear as _core
from statrs_py._types import Array, Floats, Matrix
from statrs_py.distributed._cluster import Blueprint, compute, each, merged, persist
from statrs_py.distributed._table import SCHEMA, read_labels, read_table, require_weight
from statrs_py.linear_model import LogisticRegression

Labels = tuple[Codes, Floats | None]

# The solver takes the columns' rough location and scale from this many rows.
_SAMPLE_ROWS = 16


def fit_logistic(
    model: LogisticRegression, X: Any, y: Any, sample_weight: Any, scope: ExitStack
) -> None:
    options, warm = model._options(), check_flag("warm_start", model.warm_start)
    table = read_table(model, X, y, sample_weight)
    classes, n_parts = model.classes_, len(table.X)
    kept = persist(
        each(partial(_read_rows, Blueprint.of(model, *SCHEMA)), table.X)
        + each(partial(read_labels, classes), table.y, table.weights),
        scope,
    )
    rows, labels = kept[:n_parts], kept[n_parts:]

    (totals,) = compute(merged(np.add, each(partial(_class_totals, len(classes)), labels)))
    require_weight(totals)
    factors = class_weights(model.class_weight, classes, np.arange(len(classes)), totals)
    totals = totals * factors
    if not totals.any():
        raise ValueError("class_weight and sample_weight leave no row with a non-zero weight")
    present = totals > 0
    weighted = WeightedClasses(present)
    renumbered = weighted.renumber(np.arange(len(classes), dtype=np.int32))
    labels = persist(each(partial(_reweigh, factors, renumbered), labels), scope)

    (census,) = compute(each(_census, rows, labels))
    n_stored, n_weighted, least_weights, forms = zip(*census, strict=True)
    if {"dense", "sparse"} <= set(forms):
        raise ValueError("X has both dense and sparse partitions: convert them to one form")
    sample = _sample(rows, labels, n_weighted)

    def ask(question: list[Floats]) -> Floats:
        answers = each(partial(_answer, question, options.n_jobs), rows, labels)
        return compute(merged(partial(_merge, question[0][0]), answers))[0]

    partitions = Partitions(
        sum(table.lengths), sum(n_stored), totals[present].tolist(), min(least_weights), ask
    )
    is_weighted = sample_weight is not None or model.class_weight is not None
    n = sample.shape[0]
    n_iter, model.loss_curve_ = solve_linear(
        model,
        classes,
        weighted,
        (sample, np.zeros(n, dtype=np.int32), np.ones(n) if is_weighted else None),
        # On one thread the solver asks from this one, where Ctrl-C arrives.
        options._replace(n_jobs=1),
        warm=warm,
        partitions=partitions,
    )
    model.n_iter_ = np.array([n_iter], dtype=np.int32)


def _read_rows(blueprint: Blueprint, X: Matrix) -> Matrix | None:
    """In the form that the core borrows, so that no pass has to convert it."""
    if X.shape[0] == 0:
        return None
    X = check_rows(blueprint.build(), X, reset=False)
    return X if sparse.issparse(X) else np.ascontiguousarray(X)


def _class_totals(n_classes: int, labels: Labels) -> Floats:
    return np.bincount(*labels, minlength=n_classes).astype(np.float64)


def _reweigh(factors: Floats, renumbered: Codes, labels: Labels) -> Labels:
    codes, weights = labels
    if (factors != 1).any():
        weights = factors[codes] * (1.0 if weights is None else weights)
    return renumbered[codes], weights


def _census(X: Matrix | None, labels: Labels) -> tuple[int, int, float, str]:
    """The stored values, the rows that have weight, the least of those weights, and the form."""
    if X is None:
        return 0, 0, np.inf, "empty"
    weights = np.ones(X.shape[0]) if labels[1] is None else labels[1][labels[1] > 0]
    form = "sparse" if sparse.issparse(X) else "dense"
    return X.size, len(weights), float(weights.min(initial=np.inf)), form


def _sample(rows: list[Delayed], labels: list[Delayed], n_weighted: Sequence[int]) -> Matrix:
    """A few of the rows that have weight, evenly spread."""
    edges = np.cumsum([0, *n_weighted])
    ranks = np.unique(np.arange(_SAMPLE_ROWS) * edges[-1] // _SAMPLE_ROWS)
    wanted = [
        own - edges[k] for k, own in enumerate(np.split(ranks, ranks.searchsorted(edges[1:-1])))
    ]
    tasks = each(_weighted_rows, rows, labels, wanted)
    (found,) = compute([task for task, own in zip(tasks, wanted, strict=True) if len(own)])
    return sparse.vstack(found, format="csr") if sparse.issparse(found[0]) else np.vstack(found)


def _weighted_rows(X: Matrix, labels: Labels, ranks: Array) -> Matrix:
    return X[ranks if labels[1] is None else np.flatnonzero(labels[1])[ranks]]


def _answer(
    question: list[Floats], n_jobs: int | None, X: Matrix | None, labels: Labels
) -> Floats | None:
    return None if X is None else _core.answer(X, *labels, question, n_jobs)


def _merge(topic: float, first: Floats, second: Floats) -> Floats:
    return _core.merge(topic, first, second)
