"""Calls on which ``test_runtime.py`` checks the promises that every family makes.

Each module here has two dictionaries of named functions without arguments:

- ``REPEATABLE``: large enough to use several threads, yet quick at the baseline SIMD level. Each
  returns a list of arrays, whose bits must not depend on threads, SIMD level or ``fork``.
- ``ENDLESS``: each prepares its input and returns a call that would run for many seconds.
"""

import hashlib
import importlib
import pkgutil

import numpy as np


def collect(kind):
    """The workloads of one kind from every family, by name."""
    found = {}
    for module in pkgutil.iter_modules(__path__):
        workloads = getattr(importlib.import_module(f"{__name__}.{module.name}"), kind)
        found |= {f"{module.name}/{name}": call for name, call in workloads.items()}
    return found


def fingerprint(name):
    """A digest of the bits that one repeatable workload returns."""
    arrays = collect("REPEATABLE")[name]()
    assert len(arrays) > 0
    return hashlib.sha256(b"".join(np.asarray(a).tobytes() for a in arrays)).hexdigest()
