"""Independent laws side by side."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from statrs_py._stats.law import Law
from statrs_py._types import Array, Floats


class JointLaw:
    """A law of vectors that join a draw of each of ``distributions``. It serves as a `Law`."""

    def __init__(self, distributions: Sequence[Any], name: str) -> None:
        if not distributions:
            raise ValueError(f"{name} must hold at least one distribution")
        self._laws = [Law(law, f"{name}[{i}]") for i, law in enumerate(distributions)]
        self._ends = np.cumsum([law.dimension for law in self._laws])
        self.dimension = int(self._ends[-1])
        self.shape = (self.dimension,)

    @property
    def normal_reach(self) -> float:
        return min(law.normal_reach for law in self._laws)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return np.column_stack([law.draw(count, rng) for law in self._laws])

    def draw_pairs(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        points, mirrored = zip(*(law.draw_pairs(count, rng) for law in self._laws), strict=True)
        return np.column_stack(points), np.column_stack(mirrored)

    def from_uniforms(self, uniforms: Floats) -> Array:
        return self._map(Law.from_uniforms, uniforms)

    def from_normals(self, normals: Floats) -> Array:
        return self._map(Law.from_normals, normals)

    def _map(self, method: Callable[[Law, Floats], Array], rows: Floats) -> Array:
        return np.column_stack(list(map(method, self._laws, np.hsplit(rows, self._ends[:-1]))))


def as_law(distribution: Any, name: str) -> Law | JointLaw:
    """For one distribution, or a list of them."""
    return (JointLaw if isinstance(distribution, list | tuple) else Law)(distribution, name)
