"""From the user's ``rng`` or ``random_state`` to the seed of the Rust generator."""

import os

import numpy as np
from numpy.typing import NDArray

from statrs_py._types import RandomSource


def as_generator(rng: RandomSource, name: str = "rng") -> np.random.Generator:
    """The generator that ``rng`` stands for. It shares the state of one that the user holds."""
    if isinstance(rng, np.random.RandomState):
        return np.random.Generator(rng._bit_generator)
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            f"{name} must be a non-negative integer, a numpy.random.Generator or None, got {rng!r}"
        ) from None


def estimator_generator(random_state: RandomSource) -> np.random.Generator:
    """The generator for an estimator's ``random_state``.

    None stands for NumPy's global generator, as in scikit-learn and hmmlearn, so that
    ``np.random.seed`` makes a fit repeatable.
    """
    if random_state is None:
        return np.random.Generator(np.random.get_bit_generator())  # type: ignore[attr-defined]
    return as_generator(random_state, "random_state")


def draw_seed(rng: RandomSource) -> NDArray[np.uint64]:
    """Four words from ``rng``, so that a generator advances with each call."""
    if rng is None:
        return np.frombuffer(os.urandom(32), np.uint64)
    return as_generator(rng).bit_generator.random_raw(4)
