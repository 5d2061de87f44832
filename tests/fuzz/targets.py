"""What is fuzzed. Each target lists its subjects: functions from a generator to a case."""

import contextlib
import copy
import functools
import pickle
import re
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse
from sklearn.base import clone

import statrs_py
from statrs_py._base.saving.archive import read_archive, write_archive
from tests import models
from tests.fuzz import calls, recording
from tests.fuzz.mutate import malform, mutate_part, pick

# Arguments that say how much work to do. A call may then be long, so long as Ctrl-C stops it.
_AMOUNTS = re.compile(
    r"\.(max_iter|n_iter|iterations|max_epochs|n_iter_no_change|draws|warmup|thin|size|tol) = "
)
_FORMATS = ("csr", "csr", "csc", "coo", "bsr", "lil", "dia")


class Case(NamedTuple):
    description: str
    steps: Sequence[Callable[[], object]]

    @property
    def may_be_long(self):
        return _AMOUNTS.search(self.description) is not None


def arguments():
    """Every argument of the public functions, absurd sizes included."""
    return [partial(_spoilt_call, name, [call]) for name, *call in calls.public_calls()]


def entry_points():
    """The same for the extension, without the checks that Python makes before it."""
    return [partial(_spoilt_call, name, heard) for name, heard in recorded_calls().items() if heard]


def attributes():
    return [partial(_overwritten, name, models.fitted(name)) for name in models.ALL_NAMES]


def sparse():
    return [
        partial(_malformed, name, models.fitted(name))
        for name in models.TRAINABLE | models.VARIANTS
    ]


def files():
    """The digest is made anew, so that each change reaches the checks behind it."""
    subjects = []
    with tempfile.TemporaryDirectory() as folder:
        saved = {name: models.fitted(name) for name in models.ALL_NAMES}
        for name, model in (saved | {"pipeline": models.pipeline()}).items():
            statrs_py.save(model, path := Path(folder, "model"))
            with path.open("rb") as file:
                _, tree, arrays = read_archive(file)
            uses = list(calls.method_calls(model))
            subjects.append(partial(_altered, name, {"header": tree, "arrays": arrays}, uses))
    return subjects


TARGETS = {f.__name__: f for f in (arguments, entry_points, attributes, sparse, files)}


def case_maker(target, only=""):
    """A function from a number to its case, which is the same each time."""
    with warnings.catch_warnings(action="ignore"):
        subjects = [s for s in TARGETS[target]() if re.search(only, s.args[0])]

    def make_case(number):
        with warnings.catch_warnings(action="ignore"):
            return subjects[number % len(subjects)](np.random.default_rng(number))

    return make_case


@functools.cache
def recorded_calls():
    def exercise():
        for _, function, valid in calls.public_calls():
            with contextlib.suppress(ValueError):
                function(**valid)
        calls.reach_the_rest()

    with warnings.catch_warnings(action="ignore"):
        return recording.record(exercise)


def _spoilt_call(name, valid_calls, rng):
    function, valid = pick(rng, valid_calls)
    spoilt, description = mutate_part(valid, rng)
    return Case(name + description, [partial(function, **spoilt)])


def _steps(get_model, uses):
    def step(method, arguments):
        getattr(get_model(), method)(**arguments)

    return [partial(step, *use) for use in uses]


def _overwritten(name, model, rng):
    twin = copy.copy(model)
    known = [key for key in dir(model) if key in vars(model) or re.fullmatch(r"[a-z]\w+_", key)]
    values = {key: getattr(model, key) for key in known if hasattr(model, key)}
    spoilt, description = mutate_part(values, rng)
    changed = [key for key in values if spoilt[key] is not values[key]]
    assignments = [partial(setattr, twin, key, spoilt[key]) for key in changed]
    uses = list(calls.method_calls(model))
    # A copy by pickle builds its index or predictor again, from the wrong attribute.
    reloaded = functools.cache(lambda: pickle.loads(pickle.dumps(twin)))
    return Case(
        name + description, assignments + _steps(lambda: twin, uses) + _steps(reloaded, uses)
    )


def _malformed(name, model, rng):
    form, dtype = pick(rng, _FORMATS), pick(rng, ("f4", "f8", "i8"))
    valid = scipy.sparse.csr_array(models.columns_for(model, models.X), dtype=dtype)
    matrix, description = malform(valid.asformat(form), rng)
    wrong = {"X": matrix, "y": models.Y}
    uses = [
        (method, {key: wrong.get(key, value) for key, value in arguments.items()})
        for method, arguments in calls.method_calls(model)
        if "X" in arguments
    ]
    steps = [partial(models.fit, clone(model), matrix), *_steps(partial(copy.copy, model), uses)]
    return Case(f"{name} on {form} of {dtype}{description}", steps)


def _altered(name, contents, uses, rng):
    # Straight to the entries, past the few levels that only name the class.
    header, arrays = contents["header"], contents["arrays"]
    cls, entries = header.get("object", (None, header))
    spoilt, description = mutate_part({"entries": entries, "arrays": arrays}, rng)

    @functools.cache
    def loaded():
        with tempfile.TemporaryDirectory() as folder:
            tree = {"object": [cls, spoilt["entries"]]} if cls else spoilt["entries"]
            write_archive(path := Path(folder, "model"), tree, spoilt["arrays"])
            try:
                return statrs_py.load(path)
            except ValueError:
                return None

    return Case(name + description, _steps(loaded, uses))
