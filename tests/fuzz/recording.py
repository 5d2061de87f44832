"""Valid calls of the extension's entry points, overheard while public calls run."""

import contextlib
import inspect
from functools import partial
from types import BuiltinFunctionType, MethodDescriptorType, ModuleType
from unittest import mock

from statrs_py import _statrs

CALLS_PER_ENTRY = 40


def entry_points():
    """Yields the name of each function, class and method, with its owner and attribute."""
    for family, module in vars(_statrs).items():
        # The settings of the runtime would change the later cases.
        if not isinstance(module, ModuleType) or family == "runtime":
            continue
        for name, member in vars(module).items():
            if isinstance(member, BuiltinFunctionType):
                yield f"{family}.{name}", module, name
            elif isinstance(member, type) and not name.startswith("__"):
                for method, function in vars(member).items():
                    if isinstance(function, MethodDescriptorType | staticmethod):
                        yield f"{family}.{name}.{method}", member, method
                if "__new__" in vars(member):
                    yield f"{family}.{name}", module, name


def record(exercise):
    """By entry point: functions, each with keyword arguments that it was once called with."""
    calls = {}
    with contextlib.ExitStack() as patches:
        for name, owner, attribute in list(entry_points()):
            if set(inspect.signature(getattr(owner, attribute)).parameters) <= {"self"}:
                continue
            calls[name] = []
            listener = _listener(getattr(owner, attribute), calls[name])
            if isinstance(vars(owner)[attribute], staticmethod):
                listener = staticmethod(listener)
            patches.enter_context(mock.patch.object(owner, attribute, listener))
        exercise()
    return {name: heard[:: len(heard) // CALLS_PER_ENTRY + 1] for name, heard in calls.items()}


def _listener(entry, heard):
    signature = inspect.signature(entry)

    def listen(*args, **kwargs):
        arguments = dict(signature.bind(*args, **kwargs).arguments)
        bound = [arguments.pop("self")] if "self" in arguments else []
        # A partitioned fit would call on a cluster that has since closed.
        if arguments and arguments.get("partitions") is None:
            heard.append((partial(entry, *bound), arguments))
        return entry(*args, **kwargs)

    if isinstance(entry, type):
        # It stands in for the class, and so needs its other constructors.
        statics = [name for name, member in vars(entry).items() if isinstance(member, staticmethod)]
        vars(listen).update({name: getattr(entry, name) for name in statics})
    return listen
