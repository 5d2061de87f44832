"""Adds the saved examples that the current format version lacks. Existing ones are never redone.

Run it as `python -m tests.saving.write_examples` after adding a class or a format version.
"""

from pathlib import Path

import numpy as np

import statrs_py
from statrs_py._base.state import FORMAT_VERSION
from tests import models

EXAMPLES = Path(__file__).parent / "examples"

if __name__ == "__main__":
    folder = EXAMPLES / f"version-{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in models.NAMES:
        if not (folder / f"{name}.model.npz").exists():
            model = models.fitted(name)
            statrs_py.save(model, folder / f"{name}.model.npz")
            np.savez(folder / f"{name}.answers.npz", **models.answers(model))
