"""Taking a run to a given size, or to a tolerance."""

import math
import warnings

import numpy as np

from statrs_py._inputs.parameters import check_count, check_real
from statrs_py._progress import Bar
from statrs_py._stats.estimate import Estimate, MonteCarloWarning
from statrs_py._stats.runs import IndependentRun, SobolRun

_DEFAULT_SIZE = 100_000

# A run to a tolerance starts with this many draws, so that it does not stop on a lucky few.
_FIRST_SIZE = 1 << 13

# It waits this many draws for an output to vary, and so to show its scale. A tolerance wider than
# all the values seen was meant for larger ones, so it waits for those too.
_PATIENCE = 1 << 20


def finish(
    run: IndependentRun, unit: float, size: int | None, tol: float | None, max_size: int
) -> Estimate:
    """The estimate, times ``unit``. The other arguments are the user's, as yet unchecked."""
    if tol is None:
        name = "size, with sobol=True," if isinstance(run, SobolRun) else "size"
        size = check_count(name, _DEFAULT_SIZE if size is None else size, 1, run.MOST_DRAWS)
        with Bar() as bar:
            run.extend_to(size, bar, size)
    elif size is not None:
        raise ValueError("pass size or tol, not both; max_size caps a run to tol")
    else:
        max_size = check_count("max_size", max_size, 1, IndependentRun.MOST_DRAWS)
        with Bar() as bar:
            _run_to_tolerance(run, unit, check_real("tol", tol, 0), max_size, bar)
    for tally in run.tallies:
        tally.warn_if_unreliable(stacklevel=3)
    return run.estimate(unit)


def _run_to_tolerance(
    run: IndependentRun, unit: float, tol: float, max_size: int, bar: Bar
) -> None:
    """Extends the run until every output's 95% interval is at most ``tol`` wide."""
    most = min(max_size, run.MOST_DRAWS)
    run.extend_to(min(_FIRST_SIZE, most), bar, most)
    while True:
        estimate = run.estimate(unit)
        low, high = estimate.interval()
        width = float(np.max(high - low, where=~estimate._has_no_scale, initial=0))
        # The width falls as 1/√n, or faster; so the run at most doubles before the next look.
        goal = run.size * 1.05 * min(width / tol, 1e9) ** 2 if width > tol else 0
        is_within_tol = all(not t.is_event and t.span * unit < tol for t in run.tallies)
        if is_within_tol or np.any(estimate._has_no_scale):
            goal = max(goal, _PATIENCE)
        size = run.next_size(math.ceil(min(goal, 2 * run.size)), most)
        if min(size, goal) <= run.size:
            break
        run.extend_to(size, bar, max(min(goal, most), size))
    if width > tol:
        remedy = "raise max_size or tol" if max_size < run.MOST_DRAWS else "raise tol"
        warnings.warn(
            f"the 95% interval is still {width:.3g} wide after {run.size} draws, not "
            f"tol={tol:g}; {remedy}, or reduce the variance",
            MonteCarloWarning,
            stacklevel=4,
        )
    if np.any(estimate._has_no_scale):
        which = f"output {np.argmax(estimate._has_no_scale)} of f" if run.output_shape else "f"
        warnings.warn(
            f"{which} had one value at all {run.size} draws, so nothing bounds its error, and "
            f"tol={tol:g} may not hold. If it is an event, return booleans; if it differs only "
            "rarely, pass a larger size= or use importance_sample",
            MonteCarloWarning,
            stacklevel=4,
        )
