"""Adds the saved examples that the current format version lacks. Existing ones are never redone.

Run it as `python -m tests.saving.write_examples` after adding a class or a format version.
"""

from functools import partial
from pathlib import Path

import numpy as np

import statrs_py
from statrs_py._base.state import FORMAT_VERSION
from tests import models

EXAMPLES = Path(__file__).parent / "examples"


def write_example(stem, make_model):
    stem.parent.mkdir(parents=True, exist_ok=True)
    if not Path(f"{stem}.model.npz").exists():
        model = make_model()
        statrs_py.save(model, f"{stem}.model.npz")
        np.savez(f"{stem}.answers.npz", **models.answers(model))


if __name__ == "__main__":
    version = f"version-{FORMAT_VERSION}"
    for name in models.NAMES:
        write_example(EXAMPLES / version / name, partial(models.fitted, name))
    write_example(EXAMPLES / "pipelines" / version, models.pipeline)
