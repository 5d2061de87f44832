"""Baum-Welch: the expectation step on the workers, and the rest of the model's own fit here."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn, cast

import dask.bag as db
import numpy as np
from dask.delayed import Delayed

from statrs_py._inputs.categories import factorize
from statrs_py._inputs.sequences import Sequences, as_array, as_numbers, gather
from statrs_py._inputs.tables import check_column_names
from statrs_py._statrs import hmm as _core
from statrs_py._types import Array, Floats, Integers
from statrs_py.distributed._cluster import Blueprint, compute, each, merged, partitions, persist
from statrs_py.distributed._table import joined
from statrs_py.hmm import BaseHMM, CategoricalHMM, MultinomialHMM


def fit_hmm(model: BaseHMM, bag: Any, scope: ExitStack) -> None:
    if not isinstance(bag, db.Bag):
        raise TypeError(
            f"X must be a Dask bag with one sequence in each item, got a {type(bag).__name__}"
        )
    if isinstance(model, MultinomialHMM) and np.size(model._given("n_trials")) > 1:
        raise ValueError("n_trials with an entry for each row cannot be distributed")
    fresh = model._letters_to_initialise()
    unencoded = scope.enter_context(ExitStack())
    parts = persist(each(partial(_read, model._preset_columns(fresh)), partitions(bag)), unencoded)
    sizes, telling = compute(
        each(lambda data: 0 if data is None else len(data.X), parts),
        merged(partial(_join_telling_rows, type(model)), each(partial(_tell, type(model)), parts)),
    )
    if telling is None:
        raise ValueError("X is empty: the bag holds no sequence")
    trials = model._adopt(Sequences(telling, None), fresh).trials
    check_column_names(model, None, reset=True)
    if isinstance(model, MultinomialHMM) and np.asarray(model.n_trials).size > 1:
        # The totals of all the rows would be as long as the data.
        model.n_trials = None
    parts = persist(each(partial(_encode, Blueprint.of(model, "symbols_"), trials), parts), scope)
    unencoded.close()

    # Only the making of starts looks at the lengths.
    lengths = None
    if fresh:
        (own,) = compute(each(lambda data: [] if data is None else data.lengths, parts))
        lengths = np.concatenate(own).astype(np.int64)
    rows = _StackedRows(parts, np.cumsum([0, *sizes]), telling.shape[1])
    model._learn(
        Sequences(cast(Array, rows), lengths), None, fresh, partial(_sum_statistics, parts)
    )


def as_sequences(items: Any) -> list[Array]:
    """A partition of a bag, with a row for each step of each sequence."""
    arrays = [as_array(list(item) if isinstance(item, str) else item) for item in items]
    if any(array.ndim == 0 for array in arrays):
        raise ValueError("each item of the bag must be a whole sequence, not a single value")
    return [array[:, None] if array.ndim == 1 else array for array in arrays]


def _read(columns: int | None, items: Any) -> Sequences | None:
    sequences = as_sequences(items)
    return gather(sequences, None, columns) if sequences else None


def _tell(kind: type[BaseHMM], data: Sequences | None) -> Array | None:
    return None if data is None else _telling_rows(kind, data.X)


def _join_telling_rows(kind: type[BaseHMM], some: Array, others: Array) -> Array:
    if some.shape[1] != others.shape[1]:
        raise ValueError(
            f"the sequences of X have different columns: {some.shape[1]} and {others.shape[1]}"
        )
    return _telling_rows(kind, joined([some, others]))


def _telling_rows(kind: type[BaseHMM], X: Array) -> Array:
    """A few rows from which a model infers the same shape as from all of ``X``."""
    if issubclass(kind, CategoricalHMM):
        if X.dtype.kind in "biuf":
            return np.fmax.reduce(X, keepdims=True)
        symbols, _ = factorize(X[:, 0], "X")
        return symbols[:, None] if len(symbols) else X[:1]
    if issubclass(kind, MultinomialHMM):
        # The extreme totals, and a row with a gap if there is one.
        totals = as_numbers("X", X).sum(axis=1, dtype=np.float64)
        order = totals.argsort()
        return X[order[[0, max(np.count_nonzero(~np.isnan(totals)) - 1, 0), -1]]]
    return X[:1]


def _encode(
    blueprint: Blueprint, trials: Floats | None, data: Sequences | None
) -> Sequences | None:
    return None if data is None else blueprint.build()._encode(data)._replace(trials=trials)


@dataclass
class _StackedRows:
    """Stands in for the table of all rows, of which starts and variance floors read a sample.

    They so get the very rows that they would on one machine.
    """

    parts: list[Delayed]
    edges: Integers
    n_columns: int
    column: int | None = None

    def __len__(self) -> int:
        return int(self.edges[-1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_columns

    def __getitem__(self, index: Integers | tuple[slice, int]) -> Any:
        """Some rows by number, or a part of a column. A whole column can only be reduced."""
        if isinstance(index, tuple):
            rows, column = index
            if rows == slice(None):
                return replace(self, column=column)
            return self[np.arange(*rows.indices(len(self)))][:, column]
        order = index.argsort()
        groups = np.split(index[order], index[order].searchsorted(self.edges[1:-1]))
        wanted = [group - edge for group, edge in zip(groups, self.edges, strict=False)]
        tasks = each(lambda data, own: data.X[own], self.parts, wanted)
        (found,) = compute([task for task, own in zip(tasks, wanted, strict=True) if len(own)])
        return np.concatenate(found)[order.argsort()]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> Any:
        if method != "reduce" or self.column is None:
            return NotImplemented
        return compute(merged(ufunc, each(partial(_reduce, ufunc, self.column), self.parts)))[0]

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("the rows are spread over the workers, and cannot become one array")


def _reduce(ufunc: np.ufunc, column: int, data: Sequences | None) -> Any:
    return None if data is None else ufunc.reduce(data.X[:, column])


def _sum_statistics(parts: list[Delayed], models: list[Any]) -> list[Floats]:
    """One round of tasks, shared by all the runs that are still going."""
    (totals,) = compute(merged(np.add, each(partial(_statistics, models), parts)))
    return list(totals)


def _statistics(models: list[Any], data: Sequences | None) -> Floats | None:
    return None if data is None else np.stack([_core.statistics(model, data) for model in models])
