"""The draws of a run, and how more are made."""

import copy
import pickle
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from statrs_py._parameters import check_integer
from statrs_py._types import Floats
from statrs_py.mcmc._arguments import Settings
from statrs_py.mcmc._convergence import ConvergenceWarning, Verdict
from statrs_py.mcmc._diagnostics import Summary
from statrs_py.mcmc._samplers import Sampler

# Where the user leaves the number of draws open, a run that has not converged is doubled, at most
# this often and only while it is smaller than this.
_MOST_DOUBLINGS = 5
_MOST_BYTES_TO_DOUBLE = 100e6


class Result:
    """The draws of :func:`metropolis`, :func:`nuts` or :func:`gibbs`.

    It can be pickled, and still extended afterwards if the user's functions can be pickled too.

    Attributes
    ----------
    draws : ndarray of shape (chains, draws, parameters)
    log_density : ndarray of shape (chains, draws)
        At each draw, as the user's function gave it. NaN if :func:`gibbs` had no such function.
    acceptance_rate : ndarray of shape (chains,)
        After warm-up. For :func:`nuts`, the mean over the steps of its trajectories.
    diverging : ndarray of bool, shape (chains, draws)
        Whether a trajectory of :func:`nuts` diverged on the way to each draw.
    divergences : int
        How many did.
    names : tuple of str
    warmup : int
        The transitions of each chain before its first draw.
    converged : bool
        False if the run has warned.
    interrupted : bool
        Whether Ctrl-C cut the latest sampling short.

    Examples
    --------
    >>> from statrs_py import mcmc
    >>> result = mcmc.metropolis(lambda x: -0.5 * x @ x, [0.0, 0.0], draws=1000, rng=0)
    >>> result.extend(500).draws.shape
    (4, 1500, 2)
    >>> result.summary()["sd"].round(1)
    array([1., 1.])
    """

    def __init__(self, sampler: Sampler, settings: Settings, has_density: bool) -> None:
        chains, parameters = settings.initial.shape
        self.draws: Floats = np.empty((chains, 0, parameters))
        self.log_density: Floats = np.empty((chains, 0))
        self.diverging: NDArray[np.bool_] = np.empty((chains, 0), dtype=bool)
        self.acceptance_rate: Floats = np.zeros(chains)
        self.names, self.warmup = settings.names, sampler.warmup
        self.converged = self.interrupted = False
        self._sampler: Sampler | None = sampler
        self._has_density = has_density

    @property
    def divergences(self) -> int:
        return int(np.count_nonzero(self.diverging))

    def summary(self) -> Summary:
        """Each parameter's mean, sd, quantiles, Monte Carlo error, effective sizes and R-hat."""
        return Summary(self.draws, self.names)

    def extend(self, draws: int) -> Self:
        """Add ``draws`` to each chain, just as if they had been asked for at first.

        Returns this result, which is changed in place, and warns again if it has not converged.
        """
        self._run(check_integer("draws", draws), doublings=0, stacklevel=3)
        return self

    def to_arviz(self) -> Any:
        """The draws in ArviZ's container, with one variable for each parameter. Needs ArviZ."""
        import arviz

        groups: dict[str, Any] = {
            "posterior": {name: self.draws[:, :, index] for index, name in enumerate(self.names)},
            "sample_stats": {"lp": self.log_density, "diverging": self.diverging},
        }
        is_before_1 = arviz.__version__.startswith("0.")
        return arviz.from_dict(**groups) if is_before_1 else arviz.from_dict(groups)

    def __repr__(self) -> str:
        chains, draws, parameters = self.draws.shape
        state = "converged" if self.converged else "not converged"
        return f"<Result: {chains} chains of {draws} draws of {parameters} parameters, {state}>"

    def __getstate__(self) -> dict[str, Any]:
        try:
            pickle.dumps(self._sampler)
        except (pickle.PicklingError, AttributeError, TypeError, ValueError):
            # The draws are worth saving even where the density, a lambda say, cannot be.
            return vars(self) | {"_sampler": None}
        return vars(self)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self) | {"_sampler": None}, memo))
        twin._sampler = self._sampler
        return twin

    def _run(self, draws: int, doublings: int, stacklevel: int) -> None:
        """Samples, doubles the run while that is allowed and helps, and warns of what is wrong."""
        if self._sampler is None:
            raise ValueError("this result cannot be extended: its functions could not be pickled")
        try:
            self._append(self._sampler, draws)
            verdict = Verdict.of(self.draws)
            sizes = [0.0, 0.0, verdict.size.min()]
            for _ in range(doublings):
                is_gaining = sizes[-1] > 1.3 * sizes[-3] and not np.isnan(sizes[-1])
                has_room = self.draws.nbytes < _MOST_BYTES_TO_DOUBLE
                if not (verdict.failures.size and is_gaining and has_room):
                    break
                self._append(self._sampler, self.draws.shape[1])
                verdict = Verdict.of(self.draws)
                sizes.append(verdict.size.min())
            complaints = verdict.complaints(self.names, self.draws.shape[1], self._sampler.advice)
            complaints += self._other_complaints()
            self.interrupted = False
        except KeyboardInterrupt:
            if self.draws.size == 0:
                raise
            self.interrupted = True
            complaints = [
                f"Sampling was interrupted after {self.draws.shape[1]} draws per chain, which have "
                "not been checked. Look at summary(), or go on with extend()."
            ]
        self.converged = not complaints
        if complaints:
            warnings.warn(" ".join(complaints), ConvergenceWarning, stacklevel=stacklevel)

    def _append(self, sampler: Sampler, draws: int) -> None:
        """Adds draws. After Ctrl-C it keeps those that were made; after an error, none."""
        report, successor = sampler.sample(draws)
        error, made, before = report["error"], report["made"], self.draws.shape[1]
        if error is not None and not isinstance(error, KeyboardInterrupt):
            raise error
        if not self._has_density:
            report["log_density"][:, :made] = np.nan
        if report["diverging"].size == 0:
            report["diverging"] = np.zeros((len(self.draws), made), dtype=bool)
        grown = {}
        for name in ("draws", "log_density", "diverging"):
            new = report[name][:, :made]
            grown[name] = np.concatenate([getattr(self, name), new], axis=1) if before else new
        accepted = self.acceptance_rate * before + np.array(report["accepted"]) / sampler.thin
        rate = accepted / max(before + made, 1)
        vars(self).update(grown, acceptance_rate=rate, _sampler=successor)
        if error is not None:
            raise error

    def _other_complaints(self) -> list[str]:
        complaints = []
        if (stuck := np.flatnonzero(self.acceptance_rate == 0)).size:
            complaints.append(f"Chains {stuck[:10].tolist()} never accepted a move.")
        if self.divergences:
            complaints.append(
                f"{self.divergences} of the {self.diverging.size} draws followed a divergent "
                "trajectory, so part of the target may be missing. Pass bounds= if the density is "
                "0 somewhere; otherwise raise target_accept, or reparameterise."
            )
        return complaints


def run(sampler: Sampler, settings: Settings, usual_draws: int, has_density: bool = True) -> Result:
    """The result of a sampler that has just warmed up."""
    result = Result(sampler, settings, has_density)
    doublings = _MOST_DOUBLINGS if settings.draws is None else 0
    result._run(settings.draws or usual_draws, doublings, stacklevel=4)
    return result
