from collections.abc import Callable
from typing import Any, final

from numpy.typing import ArrayLike

from statrs_py._types import Floats

@final
class Callback:
    @staticmethod
    def interpreted(
        function: Callable[..., Any],
        args: tuple[Any, ...],
        vectorized: bool,
        name: str,
        has_gradient: bool,
    ) -> Callback: ...
    @staticmethod
    def compiled(capsule: object, owner: object, name: str, has_gradient: bool) -> Callback: ...
    def evaluate(self, points: ArrayLike) -> Floats: ...
