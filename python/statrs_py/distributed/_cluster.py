"""The few things that are asked of Dask.

Everything is a task of a graph, and nothing is scattered, so the scheduler can compute again
whatever a lost worker held. Tasks therefore never change their arguments.
"""

import asyncio
import copy
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import reduce
from typing import Any, NamedTuple, TypeVar

from dask.delayed import Delayed, delayed
from distributed import Client, Future, futures_of, get_client
from sklearn.base import clone

from statrs_py._progress import Bar

T = TypeVar("T")

# The results that one task merges.
_FAN_IN = 8


def current_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise RuntimeError(
            "statrs_py.distributed needs a dask.distributed.Client: start one first, for example "
            "with Client(LocalCluster())"
        ) from None


def partitions(collection: Any) -> list[Delayed]:
    """The blocks of whole rows."""
    if hasattr(collection, "rechunk") and len(collection.chunks) > 1:
        collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    # Optimised one by one, X and y from one frame would each get a shuffle of their own, and so
    # their rows in different orders.
    blocks = collection.to_delayed(optimize_graph=False)
    return blocks if isinstance(blocks, list) else list(blocks.flat)


def each(work: Callable[..., Any], *columns: Iterable[Any]) -> list[Delayed]:
    """The tasks of ``map(work, *columns)``. ``work`` is sent once, however much it holds."""
    shared = delayed(_Shared(work), traverse=False)
    call = delayed(_call, pure=False)
    return [call(shared, index, *items) for index, items in enumerate(zip(*columns, strict=True))]


class _Shared:
    """Keeps Dask from taking a function apart, or for a task."""

    def __init__(self, work: Callable[..., Any]) -> None:
        self.work = work


def _call(shared: _Shared, index: int, *arguments: Any) -> Any:
    try:
        return shared.work(*arguments)
    except Exception as error:
        error.add_note(f"This happened in partition {index}, whose rows are counted from 0.")
        raise


def merged(merge: Callable[[Any, Any], Any], tasks: Sequence[Delayed]) -> Delayed:
    """The tasks' results merged on the workers, in a fixed order. None stands for no result."""
    call = delayed(_merge_all, pure=False)
    while len(tasks) > 1:
        starts = range(0, len(tasks), _FAN_IN)
        tasks = [call(merge, *tasks[start : start + _FAN_IN]) for start in starts]
    return tasks[0]


def _merge_all(merge: Callable[[T, T], T], *results: T | None) -> T | None:
    present = [result for result in results if result is not None]
    return reduce(merge, present) if present else None


def compute(*tasks: Any) -> Any:
    """The results of the tasks, or of the lists of tasks, which run as one graph."""
    client = current_client()
    future = client.compute(delayed(tasks), optimize_graph=False)
    try:
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        with Bar() as bar:
            while not done.wait(0.25) and not future.done():
                bar.show(None)
        return client.gather(future)
    finally:
        _release(client, [future])


def persist(tasks: Sequence[Delayed], scope: ExitStack) -> list[Delayed]:
    """The same tasks, whose results the workers keep until ``scope`` closes.

    Left to the garbage collector, they would fill the workers for as long as a traceback lives.
    """
    kept = list(current_client().persist(list(tasks), optimize_graph=False))
    scope.callback(_release, current_client(), futures_of(kept))
    return kept


def _release(client: Client, futures: list["Future[Any]"]) -> None:
    for future in futures:
        future.release()
    # Lets the message leave before the user's next graph, which may have the same keys, optimised.
    client.sync(asyncio.sleep, 0)


class Blueprint(NamedTuple):
    """A model's parameters and a few of its attributes, without the rest of an earlier fit."""

    unfitted: Any
    attributes: dict[str, Any]

    @classmethod
    def of(cls, model: Any, *names: str) -> "Blueprint":
        return cls(clone(model), attributes_of(model, *names))

    def build(self) -> Any:
        model = copy.copy(self.unfitted)
        model.__dict__.update(self.attributes)
        return model


def attributes_of(model: Any, *names: str) -> dict[str, Any]:
    """Those that the model has."""
    return {name: model.__dict__[name] for name in names if name in model.__dict__}
