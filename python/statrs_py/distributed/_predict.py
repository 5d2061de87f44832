"""A fitted model's answers for each partition."""

import copy
from functools import partial
from typing import Any

import dask.array as da
import dask.bag as db
import numpy as np
from dask.delayed import Delayed
from sklearn.utils.validation import check_is_fitted

from statrs_py._base.state import Persistent
from statrs_py._inputs.frames import column_names
from statrs_py._inputs.parameters import check_choice
from statrs_py._inputs.tables import check_column_names
from statrs_py._types import Array
from statrs_py.distributed._cluster import compute, current_client, each, partitions
from statrs_py.distributed._hmm import as_sequences
from statrs_py.distributed._table import is_table
from statrs_py.hmm import BaseHMM

_BY_ROW = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "predict_joint_log_proba",
    "decision_function",
    "score_samples",
)
_BY_STEP = ("predict", "predict_proba", "filter")


def predict(model: Any, X: Any, method: str = "predict") -> Any:
    """A fitted model's predictions, as a lazy Dask collection that stays on the workers.

    Parameters
    ----------
    model : any fitted model
    X : Dask array, data frame, series or bag
        A bag holds strings for a string kernel, or sequences for a hidden Markov model. To such a
        model an array or a frame is a single sequence, which one worker decodes as a whole.
    method : str, default="predict"
        Or "predict_proba", "predict_log_proba", "predict_joint_log_proba", "decision_function" or
        "score_samples". For a hidden Markov model: "predict", "predict_proba" or "filter".

    Returns
    -------
    Dask array with a block for each partition of ``X``
        For a bag of sequences, a bag with an array for each.

    Examples
    --------
    >>> import dask.array as da
    >>> from dask.distributed import Client
    >>> from statrs_py import distributed
    >>> from statrs_py.naive_bayes import GaussianNB
    >>> model = GaussianNB().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> local = {"host": "tcp://127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    >>> with Client(processes=False, **local):
    ...     distributed.predict(model, da.arange(1, 5, chunks=2)[:, None]).compute().tolist()
    ['low', 'low', 'high', 'high']
    """
    is_chain = isinstance(model, BaseHMM)
    method = check_choice("method", method, _BY_STEP if is_chain else _BY_ROW)
    if not hasattr(model, method):
        raise TypeError(f"this {type(model).__name__} has no method {method}")
    if not (is_table(X) or isinstance(X, db.Bag)):
        raise TypeError(
            f"X must be a Dask array, data frame, series or bag, got a {type(X).__name__}: for "
            f"data in memory, call the model's own {method}"
        )
    current_client()
    # The result is lazy, and must not follow a later fit. Our models rebind their attributes, but
    # a pipeline fits its steps in place.
    snapshot = copy.copy(model) if isinstance(model, Persistent) else copy.deepcopy(model)
    answer = getattr(snapshot, method)
    if is_chain:
        return _predict_steps(model, answer, X)
    check_is_fitted(model)
    if "feature_names_in_" in model.__dict__:
        # A worker's warning would not be seen here.
        check_column_names(model, column_names(X), reset=False)

    parts = partitions(X)
    if isinstance(X, db.Bag):
        parts = each(list, parts)
    empty = _answer_to_no_rows(answer, parts)
    if method == "predict" and getattr(model, "outlier_label_", None) is not None:
        empty = empty.astype(np.result_type(empty, np.array(model.outlier_label_)))
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
    return _stack(each(partial(_answer_rows, answer, empty), parts), lengths, empty)


def _answer_to_no_rows(answer: Any, parts: list[Delayed]) -> Array:
    """The dtype and width of the result, from the first row."""
    for probe in each(partial(_answer_first_row, answer), parts):
        (first,) = compute(probe)
        if isinstance(first, list):
            raise ValueError(f"{answer.__name__} of a model with several outputs is not one array")
        if first is not None:
            return first[:0]
    raise ValueError("X has no rows")


def _answer_first_row(answer: Any, X: Any) -> Any:
    if _n_rows(X) == 0:
        return None
    return answer((X.tocsr() if hasattr(X, "tocsr") else getattr(X, "iloc", X))[:1])


def _answer_rows(answer: Any, empty: Array, X: Any) -> Array:
    return answer(X).astype(empty.dtype, casting="safe", copy=False) if _n_rows(X) else empty


def _n_rows(X: Any) -> int:
    return len(X) if isinstance(X, list) else X.shape[0]


def _stack(blocks: list[Delayed], lengths: Any, empty: Array) -> da.Array:
    shapes = [(length, *empty.shape[1:]) for length in lengths]
    arrays = [
        da.from_delayed(b, shape, meta=empty) for b, shape in zip(blocks, shapes, strict=True)
    ]
    return da.concatenate(arrays)


def _predict_steps(model: BaseHMM, answer: Any, X: Any) -> Any:
    n_states = len(model._check().start)
    if isinstance(X, db.Bag):
        return db.from_delayed(each(partial(_answer_sequences, answer), partitions(X)))
    # Each step's answer depends on all the others.
    if isinstance(X, da.Array):
        if X.ndim > 2:
            raise ValueError("X must be one sequence, or else a bag of them")
        whole, length = each(np.concatenate, [partitions(X)]), X.shape[0]
    else:
        whole, length = partitions(X.repartition(npartitions=1)), np.nan
    is_path = answer.__name__ == "predict"
    empty = np.empty(0, dtype=np.int64) if is_path else np.empty((0, n_states))
    return _stack(each(answer, whole), [length], empty)


def _answer_sequences(answer: Any, items: Any) -> list[Array]:
    sequences = as_sequences(items)
    if not sequences:
        return []
    return np.split(
        answer(sequences), np.cumsum([len(sequence) for sequence in sequences[:-1]], dtype=np.int64)
    )
