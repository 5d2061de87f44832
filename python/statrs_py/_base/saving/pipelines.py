"""A scikit-learn pipeline of our own estimators, as plain values and back.

Its ``memory`` is not kept: a cache holds pickles, and a file must not choose where those are read.
"""

from typing import Any

from sklearn.pipeline import Pipeline

from statrs_py._base.saving.classes import SAVED_CLASSES


def is_pipeline(value: Any) -> bool:
    """Not a subclass, which is code."""
    return type(value) is Pipeline


def take_apart(pipeline: Any, where: str) -> list[Any]:
    """``where`` names the pipeline, for the message if a step cannot be saved."""
    steps = [[str(name), step] for name, step in pipeline.steps]
    for name, step in steps:
        if not _is_step(step):
            kind = type(step)
            raise TypeError(
                f"cannot save {where}[{name!r}]: that step is a {kind.__name__} from "
                f"{kind.__module__.split('.')[0]}, and only pipelines whose steps are all "
                "statrs_py's own can be saved without code; use pickle"
            )
    return [steps, pipeline.transform_input, bool(pipeline.verbose)]


def put_together(parts: list[Any]) -> Any:
    steps, transform_input, verbose = parts
    if not all(type(name) is str and _is_step(step) for name, step in steps):
        raise ValueError("it has a pipeline with a step that is not a named estimator")
    return Pipeline(list(map(tuple, steps)), transform_input=transform_input, verbose=verbose)


def _is_step(step: Any) -> bool:
    if step is None or isinstance(step, str):
        return step in (None, "passthrough")
    is_ours = any(type(step) is known.cls for known in SAVED_CLASSES.values())
    return is_pipeline(step) or (is_ours and hasattr(step, "fit"))
