"""Taking a run to a given size, or to a tolerance."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from statrs_py._inputs.parameters import check_count, check_real
from statrs_py._progress import Bar
from statrs_py._stats.estimate import Estimate, MonteCarloWarning
from statrs_py._stats.runs import IndependentRun, Run

_DEFAULT_SIZE = 100_000

# A run to a tolerance starts with this many draws, so that it does not stop on a lucky few.
_FIRST_SIZE = 1 << 13

# It waits this many draws for an output to vary, and so to show its scale. A tolerance wider than
# all the values seen was meant for larger ones, so it waits for those too.
_PATIENCE = 1 << 20


class _Tolerance(NamedTuple):
    """The widths of interval that will do, of which either is enough; 0 if not given."""

    absolute: float
    relative: float

    def __str__(self) -> str:
        named = zip(("tol", "rtol"), self, strict=True)
        return " or ".join(f"{name}={value:g}" for name, value in named if value)


def finish(
    run: Run, unit: float, size: int | None, tol: float | None, rtol: float | None, max_size: int
) -> Estimate:
    """The estimate, times ``unit``. The other arguments are the user's, as yet unchecked."""
    if tol is None and rtol is None:
        size = _DEFAULT_SIZE if size is None else size
        size = check_count(run.size_name, size, run.LEAST_DRAWS, run.MOST_DRAWS)
        with Bar() as bar:
            run.extend_to(size, bar, size)
        doubts = []
    elif size is not None:
        name = "rtol" if tol is None else "tol"
        raise ValueError(f"pass size or {name}, not both; max_size caps a run to {name}")
    else:
        tolerance = _Tolerance(
            0.0 if tol is None else check_real("tol", tol, 0),
            0.0 if rtol is None else check_real("rtol", rtol, 0),
        )
        max_size = check_count("max_size", max_size, run.LEAST_DRAWS, IndependentRun.MOST_DRAWS)
        with Bar() as bar:
            doubts = _run_to_tolerance(run, unit, tolerance, max_size, bar)
    for doubt in doubts + run.doubts():
        warnings.warn(doubt, MonteCarloWarning, stacklevel=3)
    return run.estimate(unit)


def _run_to_tolerance(
    run: Run, unit: float, tolerance: _Tolerance, max_size: int, bar: Bar
) -> list[str]:
    """Extends the run until every output's 95% interval is narrow enough, or says why not."""
    most = min(max_size, run.MOST_DRAWS)
    run.extend_to(min(_FIRST_SIZE, most), bar, most)
    while True:
        estimate = run.estimate(unit)
        low, high = estimate.interval()
        widths = np.where(estimate._has_no_scale, 0, high - low).ravel()
        allowed = np.maximum(tolerance.absolute, tolerance.relative * np.abs(estimate.mean)).ravel()
        excesses = widths / np.maximum(allowed, 1e-9 * np.minimum(widths, 1e300) + 5e-324)
        excess = min(float(excesses.max()), 1e9)
        # The width falls as 1/√n, or faster; so the run at most doubles before the next look.
        goal = run.size * 1.05 * excess**2 if excess > 1 else 0
        is_within = all(not t.is_event and t.span * unit < tolerance.absolute for t in run.tallies)
        if is_within or np.any(estimate._has_no_scale):
            goal = max(goal, _PATIENCE)
        size = run.next_size(math.ceil(min(goal, 2 * run.size)), most)
        if min(size, goal) <= run.size:
            break
        run.extend_to(size, bar, max(min(goal, most), size))
    doubts = []
    if excess > 1:
        name = "tol" if tolerance.absolute else "rtol"
        remedy = f"raise max_size or {name}" if max_size < run.MOST_DRAWS else f"raise {name}"
        zero = "" if tolerance.absolute else ". A mean of 0 never meets rtol: pass tol as well"
        doubts.append(
            f"the 95% interval is still {widths[excesses.argmax()]:.3g} wide after {run.size} "
            f"draws, not {tolerance}; {remedy}, or reduce the variance{zero}"
        )
    if np.any(estimate._has_no_scale):
        which = f"output {np.argmax(estimate._has_no_scale)} of f" if np.ndim(low) else "f"
        doubts.append(
            f"{which} had one value at all {run.size} draws, so nothing bounds its error, and "
            f"{tolerance} may not hold. If it is an event, return booleans; if it differs only "
            "rarely, pass a larger size= or adaptive=True"
        )
    return doubts
