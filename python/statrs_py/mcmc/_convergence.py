"""Whether a run can be trusted, and what to say if not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from statrs_py._statrs import mcmc as _core
from statrs_py._types import Floats

LEAST_SIZE = 400
_MOST_NAMED = 5

# If more than this share of the draws is within so many floats of a bound, about as much mass again
# is nearer than any float, where no chain can go.
_MOST_AT_BOUND = 0.002
_FLOATS_FROM_BOUND = 16

# At this many standard deviations from a bound, its transform moves in steps of a twentieth of one.
_FARTHEST_BOUND = 1e13


class ConvergenceWarning(UserWarning):
    """The draws may not represent the target."""


@dataclass(frozen=True)
class Verdict:
    rhat: Floats
    size: Floats
    """The lesser of the bulk and tail effective sample sizes."""

    parameters: int
    """Their number. An entry after theirs is that of the log-density."""

    @classmethod
    def of(cls, draws: Floats, log_density: Floats | None) -> "Verdict":
        """Judges a long run on a fraction of its draws, if those alone pass."""
        chains, length, _ = draws.shape
        stride = length // max(2000 // chains, 300)
        if stride > 1 and not (verdict := cls._of_every(stride, draws, log_density)).failures.size:
            return verdict
        return cls._of_every(1, draws, log_density)

    @classmethod
    def _of_every(cls, stride: int, draws: Floats, log_density: Floats | None) -> "Verdict":
        statistics = ["rhat", "ess_bulk", "ess_tail"]
        table = _core.describe(draws[:, ::stride], statistics)
        if log_density is not None:
            row = _core.describe(log_density[:, ::stride, None], statistics)
            # A flat density has no statistics, and is no fault.
            table = table if np.isnan(row).any() else np.vstack([table, row])
        rhat, bulk, tail = table.T
        return cls(rhat, np.minimum(bulk, tail), draws.shape[2])

    @property
    def most_rhat(self) -> float:
        """1.01, and a little more past ten parameters, one of which would exceed that by chance."""
        return 1 + 0.01 * max(1.0, math.log10(self.parameters))

    @property
    def failures(self) -> np.ndarray:
        """The parameters that fail, worst first."""
        failed = np.flatnonzero(~((self.rhat <= self.most_rhat) & (self.size >= LEAST_SIZE)))
        return failed[np.argsort(np.nan_to_num(self.size[failed]), kind="stable")]

    def complaints(self, names: Sequence[str], length: int, advice: str) -> list[str]:
        """What is wrong and what to try, given the sampler's own ``advice`` for slow mixing."""
        failures = self.failures
        if not failures.size:
            return []
        if length < 4:
            return ["There are too few draws to judge convergence. Call extend() for more."]
        names = [*names, "the log-density"]
        described = [self._describe(names[i], i) for i in failures[:_MOST_NAMED]]
        if len(failures) > _MOST_NAMED:
            described.append(f"and {len(failures) - _MOST_NAMED} more parameters")
        if np.isnan(self.size).any():
            remedy = "Check that the density is positive all around the start."
        elif self.rhat.max() > 1.2:
            remedy = (
                "The chains disagree: they may sit in different modes, the density may be "
                "improper, or they need a longer warmup and more draws."
            )
        else:
            remedy = "Call extend() for more draws."
        return [
            f"The chains have not converged: {'; '.join(described)}. R-hat should be under "
            f"{self.most_rhat:.4g} and the effective sample size over {LEAST_SIZE}. "
            f"{remedy} {advice}"
        ]

    def _describe(self, name: str, index: int) -> str:
        if np.isnan(self.size[index]):
            return f"{name} never moves"
        return (
            f"{name} has R-hat {self.rhat[index]:.3f} and "
            f"effective sample size {self.size[index]:.0f}"
        )


def rounding_complaints(draws: Floats, bounds: Floats, names: Sequence[str]) -> list[str]:
    """Where rounding in the bounds' transform distorts all chains alike, so that R-hat is blind."""
    complaints = []
    some_draws = draws[:, :: max(1, draws.shape[0] * draws.shape[1] // 4000)]
    for index in np.flatnonzero(np.isfinite(bounds).any(axis=1)).tolist():
        values, name = some_draws[:, :, index], names[index]
        ends = [end for end in bounds[index].tolist() if math.isfinite(end)]
        for end in ends:
            reach = _FLOATS_FROM_BOUND * math.ulp(end)
            if np.mean((end - reach <= values) & (values <= end + reach)) > _MOST_AT_BOUND:
                complaints.append(
                    f"{name} has mass nearer to its bound {end:g} than a float can be, which the "
                    "draws miss. Write the density in the logarithm or the logit of that distance."
                )
        # The transform measures from the nearest of the ends and their middle.
        least, most = float(values.min()), float(values.max())
        distance = min(abs(least - origin) for origin in [*ends, ends[0] / 2 + ends[-1] / 2])
        if least < most and distance > _FARTHEST_BOUND * (most - least) / 7:
            complaints.append(
                f"The bounds of {name} are so far from its draws that those are coarsely rounded. "
                "Make such a bound infinite."
            )
    return complaints[:_MOST_NAMED]
