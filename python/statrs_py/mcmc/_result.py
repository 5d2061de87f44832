"""The draws of a run, and how more are made."""

import copy
import pickle
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from statrs_py._base.state import Persistent, State
from statrs_py._inputs.parameters import check_count
from statrs_py._types import Floats
from statrs_py.mcmc._arguments import Settings
from statrs_py.mcmc._convergence import ConvergenceWarning
from statrs_py.mcmc._samplers import Sampler, flat, migrate_from_version_1, resume
from statrs_py.mcmc._summary import Summary

# Where the user leaves the number of draws open, a run that has not converged is doubled, at most
# this often and only while it is smaller than this.
_MOST_DOUBLINGS = 5
_MOST_BYTES_TO_DOUBLE = 100e6

# A result prints the statistics of this many parameters.
_MOST_SHOWN = 20


class Result(Persistent):
    """The draws of :func:`metropolis`, :func:`nuts` or :func:`gibbs`.

    It can be saved or pickled. To extend it afterwards, :meth:`attach` its functions again, unless
    pickle could carry them.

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
        count = check_count("draws", draws)
        if self._sampler is not None and self._has_density:
            # Its data may have changed since, or the function that a pickle names.
            self._sampler.check_density(self.draws[:, -1:], self.log_density[:, -1:])
        self._run(count, doublings=0, stacklevel=3)
        return self

    def attach(self, log_density: Any, *functions: Any, args: tuple[Any, ...] = ()) -> Self:
        """Give a loaded run its functions again, so that it can be extended. Returns this result.

        Parameters
        ----------
        log_density : callable or None
            The same function that the run had; None if :func:`gibbs` had none. It is refused if it
            does not give the stored ``log_density`` at a few of the draws.
        *functions : callable
            Its ``proposal`` function, or its conditionals in their order, if it had any.
        args : tuple
            As in the run.
        """
        sampler = self._resumed(log_density, *functions, args=args)
        if self._has_density:
            sampler.check_density(self.draws, self.log_density)
        self._sampler = sampler
        return self

    def to_arviz(self) -> Any:
        """The draws in ArviZ's container, with one variable for each parameter. Needs ArviZ.

        From ArviZ 1 on, "/" separates groups, so in a name it becomes the division slash, U+2215.
        """
        if reserved := sorted({"chain", "draw"}.intersection(self.names)):
            raise ValueError(f"ArviZ keeps {reserved} for its axes: change this result's names")
        import arviz

        is_before_1 = arviz.__version__.startswith("0.")
        names = [name if is_before_1 else name.replace("/", "\u2215") for name in self.names]
        if len(set(names)) < len(names):
            raise ValueError("two of this result's names differ only in their kind of slash")
        groups: dict[str, Any] = {
            "posterior": {name: self.draws[:, :, index] for index, name in enumerate(names)},
            "sample_stats": {"lp": self.log_density, "diverging": self.diverging},
        }
        return arviz.from_dict(**groups) if is_before_1 else arviz.from_dict(groups)

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self._first_rows()!r}"

    def _repr_html_(self) -> str:
        return f"<div><p>{self._headline()}</p>{self._first_rows()._repr_html_()}</div>"

    def _resumed(self, log_density: Any, *functions: Any, args: tuple[Any, ...]) -> Sampler:
        if (log_density is not None) != self._has_density:
            had = "had a" if self._has_density else "had no"
            raise TypeError(f"this run {had} log_density, but attach got {log_density!r}")
        density = flat if log_density is None else log_density
        return resume(self._get_state()["sampler"], density, args, functions)

    def _first_rows(self) -> Summary:
        return Summary(self.draws[:, :, :_MOST_SHOWN], self.names[:_MOST_SHOWN])

    def _headline(self) -> str:
        chains, draws, parameters = self.draws.shape
        state = "converged" if self.converged else "NOT converged"
        if self.interrupted:
            state = "interrupted, and not checked"
        if self.divergences:
            state += f", {_counted(self.divergences, 'divergence')}"
        if parameters > _MOST_SHOWN:
            state += f". The first {_MOST_SHOWN} follow; summary() has all"
        return (
            f"{_counted(chains, 'chain')} of {_counted(draws, 'draw')} of "
            f"{_counted(parameters, 'parameter')}: {state}."
        )

    def _get_state(self) -> State:
        state = dict(vars(self))
        sampler, described = state.pop("_sampler"), state.pop("_described_sampler", None)
        return state | {"sampler": sampler.describe() if sampler else described}

    def _set_state(self, state: State) -> None:
        vars(self).update(state, _sampler=None)
        self._described_sampler = vars(self).pop("sampler")

    @classmethod
    def _migrate(cls, state: State, version: int) -> State:
        if version == 1:
            state["sampler"] = migrate_from_version_1(state["sampler"])
        return state

    def __getstate__(self) -> State:
        pickled = super().__getstate__()
        if self._sampler is None:
            return pickled
        density, blocks = self._sampler.density, self._sampler.blocks
        functions = [density.function if self._has_density else None]
        functions += [function for _, _, function in blocks if function is not None]
        try:
            pickle.dumps((functions, density.args))
        except (pickle.PicklingError, AttributeError, TypeError, ValueError):
            # The draws are worth saving even where the density, a lambda say, cannot be.
            return pickled
        return pickled | {"functions": functions, "args": density.args}

    def __setstate__(self, pickled: State) -> None:
        super().__setstate__(pickled)
        if "functions" in pickled:
            self._sampler = self._resumed(*pickled["functions"], args=pickled["args"])

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self) | {"_sampler": None}, memo))
        twin._sampler = self._sampler
        return twin

    def _run(self, draws: int, doublings: int, stacklevel: int) -> None:
        """Samples, doubles the run while that is allowed and helps, and warns of what is wrong."""
        if self._sampler is None:
            raise ValueError(
                "this result was saved without its functions: give them to attach() first"
            )
        try:
            self._append(self._sampler, draws)
            verdict = self._sampler.judge(self.draws, self.log_density)
            sizes = [0.0, 0.0, verdict.size.min()]
            for _ in range(doublings):
                is_gaining = sizes[-1] > 1.3 * sizes[-3] and not np.isnan(sizes[-1])
                has_room = self.draws.nbytes < _MOST_BYTES_TO_DOUBLE
                if not (verdict.failures.size and is_gaining and has_room):
                    break
                self._append(self._sampler, self.draws.shape[1])
                verdict = self._sampler.judge(self.draws, self.log_density)
                sizes.append(verdict.size.min())
            complaints = verdict.complaints(self.names, self.draws.shape[1], self._sampler.advice)
            complaints += self._other_complaints()
            complaints += self._sampler.complaints(self.draws, self.names)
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


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def run(sampler: Sampler, settings: Settings, usual_draws: int, has_density: bool = True) -> Result:
    """The result of a sampler that has just warmed up."""
    result = Result(sampler, settings, has_density)
    doublings = _MOST_DOUBLINGS if settings.draws is None else 0
    result._run(settings.draws or usual_draws, doublings, stacklevel=4)
    return result
