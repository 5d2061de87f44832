"""What a benchmark row is. Each module in ``benchmarks/rows`` lists its own in ``ROWS``."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

OURS = "statrs_py"


@dataclass(frozen=True)
class Row:
    """One job on one shape of input, done by us and by each peer in a process of its own."""

    work: str
    """The job, such as "kdtree/query". Its rows share a target for their geometric mean."""

    shape: str

    data: Callable[[], Any]
    """Makes or loads the input, identically in every process."""

    contenders: dict[str, Callable[[Any], Callable[[], Any]]]
    """By name, ``OURS`` among them: does the imports, set-up and any JIT compilation for that
    input, and returns the call to time."""

    answer: Callable[[Any, Any], Any]
    """From the input and the call's result to something small, such as an accuracy. Not timed."""

    agrees: Callable[[Any, Any], bool]
    """Whether our answer is as good as a peer's."""

    target: float = 1.0

    units: Callable[[Any], float] | None = None
    """From an answer to the work that it stands for, such as effective draws, where contenders do
    unequal work. Times are then per unit."""

    @property
    def name(self) -> str:
        return f"{self.work} {self.shape}"


def all_rows() -> dict[str, Row]:
    modules = pkgutil.iter_modules([str(Path(__file__).parent / "rows")])
    lists = (importlib.import_module(f"benchmarks.rows.{m.name}").ROWS for m in modules)
    return {row.name: row for rows in lists for row in rows}
