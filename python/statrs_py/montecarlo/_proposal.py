"""A mixture that the core draws from."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from statrs_py._statrs import montecarlo as _core
from statrs_py._types import Floats

# Shares are whole numbers of these parts, so that every Sobol set divides exactly.
_PARTS = 128


class Proposal(NamedTuple):
    components: list[_core.Component]
    shares: list[float]

    @classmethod
    def of_normals(cls, centres: Floats, scales: Floats, shares: Sequence[float]) -> Self:
        return cls(list(map(_core.normal_component, centres, scales)), list(shares))

    def largest(self, count: int) -> Self:
        """With at most so many components."""
        order = sorted(range(len(self.shares)), key=lambda k: -self.shares[k])[:count]
        return type(self)([self.components[k] for k in order], [self.shares[k] for k in order])

    @classmethod
    def blend(cls, *parts: tuple["Proposal", float]) -> Self:
        """The components of all, in order. Each proposal comes with its weight."""
        shares = [share * weight for part, weight in parts for share in part.shares]
        scale = _PARTS / sum(shares)
        counts = [max(round(share * scale), 1) for share in shares]
        while excess := sum(counts) - _PARTS:
            counts[counts.index(max(counts))] -= int(np.sign(excess))
        components = [component for part, _ in parts for component in part.components]
        return cls(components, [count / _PARTS for count in counts])
