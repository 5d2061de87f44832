"""scikit-learn's callbacks, which it has from version 1.9, around a fit in the core."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, process_routing

from statrs_py._base.state import State

try:
    from sklearn import callback
except ImportError:
    callback = None

if TYPE_CHECKING or callback is None:

    class _PeerSupport:
        def set_callbacks(self, *callbacks: Any) -> Self:
            """Register scikit-learn's callbacks, which needs its version 1.9 or later."""
            raise ImportError("set_callbacks needs scikit-learn 1.9 or later: upgrade it")

else:
    _PeerSupport = callback.CallbackSupportMixin

# Where scikit-learn keeps an estimator's callbacks.
_CALLBACKS = "_skl_callbacks"
_WHILE_FITTING = ("_skl_callbacks_to_teardown", "_callback_fit_ctx", "_parent_callback_ctx")


class CallbackMixin(_PeerSupport):
    """Callbacks are code, so a saved file leaves them out. A pickle takes them to a worker."""

    def _get_state(self) -> State:
        left_out = (_CALLBACKS, *_WHILE_FITTING)
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def __getstate__(self) -> State:
        pickled: Any = super().__getstate__()
        if hasattr(self, _CALLBACKS):
            pickled["state"][_CALLBACKS] = getattr(self, _CALLBACKS)
        return pickled


def fit_with_callbacks(
    model: Any,
    fit: Callable[..., int | None],
    max_iter: int | None,
    X: Any,
    y: Any,
    sample_weight: Any,
    params: dict[str, Any],
) -> None:
    """Calls ``fit()``, between the hooks of the model's callbacks.

    The core cannot pause, so with a ``max_iter`` the callbacks see stages: ``fit(limit)`` for
    limits of 1, 2, 4 and so on, which returns how many iterations it used. Doubling bounds the
    repeated work, and the last stage is the fit without callbacks.
    """
    callbacks = getattr(model, _CALLBACKS, ())
    if not callbacks and not params:
        fit()
        return
    at_begin, at_end = _metadata(model, sample_weight, params)
    # A bar neither reads the model nor stops the fit, so it is not worth any repeated work.
    is_watched = any(type(each) is not callback.ProgressBar for each in callbacks)
    limits = _doubling(max_iter) if is_watched and max_iter else []
    given = {"estimator": model, "X": X, "y": y}

    def run(model: Any) -> None:
        whole = model._init_callback_context(max_subtasks=len(limits))
        whole.call_on_fit_task_begin(**given, metadata=at_begin)
        if not limits:
            fit()
        start = dict(vars(model))
        for limit in limits:
            stage = whole.subcontext(task_name="iterations")
            so_far: State | None = {} if limit > 1 else None
            stage.call_on_fit_task_begin(
                **given, metadata=at_begin, reconstruction_attributes=so_far
            )
            # Each stage of a warm start begins at the user's coefficients.
            model.__dict__ = dict(start)
            has_ended = fit(limit) != limit
            is_stopped = stage.call_on_fit_task_end(
                **given, metadata=at_end, reconstruction_attributes={}
            )
            if has_ended or is_stopped:
                break
        whole.call_on_fit_task_end(**given, metadata=at_end, reconstruction_attributes={})

    callback.with_callbacks(run)(model)


def _doubling(last: int) -> list[int]:
    return [min(2**power, last) for power in range((last - 1).bit_length() + 1)]


def _metadata(model: Any, sample_weight: Any, params: dict[str, Any]) -> tuple[Any, Any]:
    """What the hooks get at the beginning of a task and at its end."""
    is_routing = get_config()["enable_metadata_routing"]
    if is_routing and isinstance(model.get_metadata_routing(), MetadataRouter):
        routed = process_routing(model, "fit", sample_weight=sample_weight, **params).callback
        return routed.on_fit_task_begin, routed.on_fit_task_end
    if params:
        raise ValueError(
            f"{type(model).__name__}.fit got an unexpected keyword argument {min(params)!r}. To "
            "pass it to a callback, enable the metadata routing of scikit-learn 1.10 or later"
        )
    weights = None if sample_weight is None else {"sample_weight": sample_weight}
    return weights, weights
