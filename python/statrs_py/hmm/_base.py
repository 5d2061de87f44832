"""The settings that all models share, and ``fit``."""

import copy
import logging
import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from statrs_py._base.estimator import atomic
from statrs_py._inputs.parameters import check_choice, check_integer, check_real
from statrs_py._inputs.sequences import Sequences, gather, gather_states, shared_column_names
from statrs_py._inputs.tables import check_column_names
from statrs_py._types import Floats, Integers, Matrix, RandomSource
from statrs_py._warn import warn_caller
from statrs_py.hmm._arrays import Model, as_floats, check_prior
from statrs_py.hmm._inference import ALGORITHMS, Inference
from statrs_py.hmm._monitor import ConvergenceMonitor
from statrs_py.hmm._starts import Start
from statrs_py.hmm._training import Rules, SumStatistics, Training

_log = logging.getLogger("statrs_py.hmm")

# The default tolerance is the larger of these: in all, and for each row.
_LEAST_TOL = 1e-5
_TOL_PER_ROW = 1e-8

_PASSES_TO_COUNT = 3

_MOST_STARTS = 10_000

# More starts than the default may have this many parameters between them.
_DEFAULT_STARTS = 10
_MOST_PARAMETERS_OF_STARTS = 2**28

# A subclass written for hmmlearn overrides these, and must not be silently ignored.
_UNUSED_HOOKS = ("_compute_likelihood", "_compute_log_likelihood", "_do_mstep", "_init")


class BaseHMM(Inference):
    """The parameters, attributes and methods that every hidden Markov model has.

    Parameters
    ----------
    n_components : int
        The number of states, at most 4096.
    startprob_prior, transmat_prior : float or array
        Dirichlet parameters: the estimates are counts plus prior minus 1, normalised.
    algorithm : {"viterbi", "map"}
        What ``decode`` and ``predict`` find: the likeliest path, or state at each step.
    random_state : int, Generator, RandomState or None
        For the starts of ``fit``, and for sampling.
    n_iter : int
        The most iterations of Baum-Welch.
    tol : float or None
        A fit has converged when an iteration moves the log-likelihood by less. None stands for
        1e-8 for each row, and at least 1e-5. With 0 or less, a fit runs all ``n_iter`` iterations.
    verbose : bool
        Whether to print each iteration of the best run to standard error.
    params, init_params : str
        The letters of the parameters that ``fit`` learns, and of those that it initialises even if
        they are set: "s" for the start, "t" for the transitions, and the emission's own.
    implementation : {"log", "scaling"}
        Both give the same exact answer.
    n_init : int
        The number of starts. With nothing to initialise there is one. With more than one, the best
        is then improved by splitting and removing states.

    Attributes
    ----------
    startprob_ : array of shape (n_components,)
    transmat_ : array of shape (n_components, n_components)
    monitor_ : ConvergenceMonitor
    converged_ : bool
        Whether the last fit met ``tol``.
    """

    def __init__(
        self,
        n_components: int,
        startprob_prior: ArrayLike,
        transmat_prior: ArrayLike,
        algorithm: str,
        random_state: RandomSource,
        n_iter: int,
        tol: float | None,
        verbose: bool,
        params: str,
        init_params: str,
        implementation: str,
        n_init: int,
    ) -> None:
        for hook in _UNUSED_HOOKS:
            if hasattr(self, hook):
                raise TypeError(
                    f"{type(self).__name__} defines {hook}, which would never be called: for an "
                    "emission of your own, use forward, forward_backward and viterbi"
                )
        self.n_components = n_components
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.algorithm = algorithm
        self.random_state = random_state
        self.n_iter = n_iter
        self.tol = tol
        self.verbose = verbose
        self.params = params
        self.init_params = init_params
        self.implementation = implementation
        self.n_init = n_init
        self.monitor_ = ConvergenceMonitor(_LEAST_TOL if tol is None else tol, n_iter, verbose)

    @abstractmethod
    def _initial_emission(self, start: Start, rules: Rules, letters: str) -> dict[str, Floats]:
        """Starting values by letter, at least for those in ``letters``."""

    @abstractmethod
    def _add_priors(self, rules: Rules, data: Sequences) -> None: ...

    def _store_emission(self, arrays: Sequence[Floats]) -> None:
        setattr(self, list(self._ATTRIBUTES.values())[-1], arrays[0])

    def _record_occupancy(self, occupancy: Floats, rules: Rules) -> None:
        """Told the expected number of observed rows in each state, after a fit."""

    def _preset_columns(self, fresh: str) -> int | None:
        """The number of columns that the parameters which stay demand, if they do."""
        letter = next(letter for letter in "eml" if letter in self._ATTRIBUTES)
        if letter in fresh:
            return None
        name = self._ATTRIBUTES[letter]
        shape = as_floats(name, getattr(self, name)).shape
        return shape[-1] if len(shape) > 1 else None

    def _adopt(self, data: Sequences, fresh: str) -> Sequences:
        """Records what the training data say of the model's shape, and encodes them."""
        self.n_features: int | None = data.X.shape[1]
        return self._encode(data)

    def _is_counted_when_labelled(self) -> bool:
        return True

    def _infer(self, name: str, value: Any) -> None:
        """Fills in a parameter that was left as None, in a way that the next fit can undo."""
        setattr(self, name, value)
        self._inferred = (name, value)

    def _given(self, name: str) -> Any:
        """A parameter as the user gave it: None if ``fit`` filled it in."""
        value = getattr(self, name)
        inferred_name, inferred = self.__dict__.get("_inferred", (None, None))
        return None if name == inferred_name and np.array_equal(value, inferred) else value

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters as given, so that a clone keeps nothing of the training data."""
        return {name: self._given(name) for name in super().get_params(deep)}

    def set_params(self, **params: Any) -> Self:
        """A value that ``fit`` had filled in counts as given once it is set here."""
        super().set_params(**params)
        if self.__dict__.get("_inferred", (None,))[0] in params:
            del self._inferred
        return self

    @atomic
    def fit(self, X: Matrix, lengths: ArrayLike | None = None, states: Any = None) -> Self:
        """Estimates the parameters.

        Parameters
        ----------
        X : array of shape (n_samples, n_features), or a list of sequences
            NaN is a missing cell.
        lengths : array of int, optional
            The lengths of the sequences that were stacked in ``X``.
        states : array of shape (n_samples,), or a list of sequences, optional
            The state at each step, or -1 where it is unknown. If all are known, the estimate is
            found by counting.
        """
        n, fresh = self._n_states(), self._letters_to_initialise()
        data = gather(X, lengths, self._preset_columns(fresh))
        check_column_names(self, shared_column_names(X), reset=True)
        data = self._adopt(data, fresh)
        labels = None if states is None else gather_states(states, data, n)
        return self._learn(data, labels, fresh)

    def _learn(
        self,
        data: Sequences,
        labels: Integers | None,
        fresh: str,
        sum_statistics: SumStatistics | None = None,
    ) -> Self:
        """``fit`` on adopted data. Given ``sum_statistics``, it reads only a sample of the rows."""
        n, n_iter = self._n_states(), check_integer("n_iter", self.n_iter)
        n_init = check_integer("n_init", self.n_init, 1, _MOST_STARTS)
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        check_choice("implementation", self.implementation, ("log", "scaling"))
        tol = max(_LEAST_TOL, _TOL_PER_ROW * len(data.X)) if self.tol is None else self.tol
        tol = check_real("tol", tol, ends="[]")
        rules = Rules(
            self._letters("params"),
            check_prior("startprob_prior", self.startprob_prior, (n,)),
            check_prior("transmat_prior", self.transmat_prior, (n, n)),
        )
        self._add_priors(rules, data)

        counted = labels is not None and labels.min() >= 0 and self._is_counted_when_labelled()
        if counted:
            # Counting is not an iteration to be rationed: one pass counts, and the next ones agree.
            n_iter = max(n_iter, _PASSES_TO_COUNT)
        n_starts = n_init if fresh.strip("s") and n_iter and n > 1 - ("w" in fresh) else 1
        rng = self._generator(None) if fresh else None
        starts = self._starts(1 if counted else n_starts, fresh, data, labels, rules, rng)
        if type(self.monitor_) is ConvergenceMonitor:
            self.monitor_ = ConvergenceMonitor(tol, n_iter, self.verbose)
        self.monitor_._reset()
        local = data if sum_statistics is None else None
        training = Training(local, labels, sum_statistics, rules, len(data.X), n_iter, tol)
        # Known states and parameters that stay give each state a meaning, which must be kept.
        may_rearrange = labels is None and fresh == "".join(self._ATTRIBUTES)
        may_rearrange &= rules.letters.lstrip("s") == fresh.lstrip("s")
        run, self.converged_ = training.best_run(starts, may_rearrange, rng, self.monitor_)

        _, self.startprob_, self.transmat_, emission = run.model()
        self._store_emission(emission)
        self._record_occupancy(run.occupancy, rules)
        # A state that the user placed on a row or two is the user's own choice.
        collapsed = [state for state, is_on_ties in run.collapsed if is_on_ties or may_rearrange]
        # Without a tolerance, a fit is a number of iterations and claims nothing of their outcome.
        if collapsed and tol > 0:
            self._warn_of_collapse(collapsed)
        if not self.converged_ and n_iter and tol > 0:
            self._warn_of_iterations(n_iter, tol)
        return self

    def _warn_of_collapse(self, states: list[int]) -> None:
        names = f"State {states[0]} has" if len(states) == 1 else f"States {states} have"
        warn_caller(
            f"{names} collapsed onto scattered equal values, or too few rows, and no start avoided "
            "that. The variance there is only its floor, which inflates the likelihood, aic and "
            "bic. Mark filled-in values as NaN, set min_covar to the variance of the data's "
            "rounding, or try fewer states.",
            ConvergenceWarning,
        )

    def _warn_of_iterations(self, n_iter: int, tol: float) -> None:
        change = abs(self.monitor_._gain)
        moved = "" if math.isnan(change) else f": the last gained {change:.2g}, above tol={tol:.2g}"
        warn_caller(
            f"Baum-Welch did not converge in n_iter={n_iter} iterations{moved}. Raise n_iter or "
            "tol, or try fewer states.",
            ConvergenceWarning,
        )

    def _letters(self, name: str) -> str:
        """Letters that the model does not have are allowed, so that one string suits all models."""
        letters = getattr(self, name)
        if not isinstance(letters, str | list | tuple | set | frozenset):
            raise TypeError(f"{name} must be a string of letters, got {letters!r}")
        return "".join(letter for letter in self._ATTRIBUTES if letter in letters)

    def _letters_to_initialise(self) -> str:
        asked = self._letters("init_params")
        for letter in asked:
            if self._has(self._ATTRIBUTES[letter]) and "converged_" not in self.__dict__:
                message = "%s is set, but will be overwritten because init_params contains %r"
                _log.warning(message, self._ATTRIBUTES[letter], letter)
        attributes = self._ATTRIBUTES.items()
        return "".join(key for key, name in attributes if key in asked or not self._has(name))

    def _starts(
        self,
        count: int,
        fresh: str,
        data: Sequences,
        labels: Integers | None,
        rules: Rules,
        rng: np.random.Generator | None,
    ) -> list[Model]:
        if rng is None:
            return [self._check()]
        n, starts = self._n_states(), []
        in_order, trial = False, copy.copy(self)
        if "t" not in fresh:
            preset = as_floats("transmat_", self.transmat_)
            in_order = preset.shape == (n, n) and not np.tril(preset, -1).any()
        for start in Start.draw(count, rng, n, data, labels, in_order):
            values = {"s": np.full(n, 1 / n), "t": start.transitions()}
            if fresh.strip("st"):
                values |= self._initial_emission(start, rules, fresh)
            for letter in fresh:
                setattr(trial, self._ATTRIBUTES[letter], values[letter])
            starts.append(trial._check())
            if start.number == 0 and count > _DEFAULT_STARTS:
                _require_room(count, starts[0])
        return starts


def _require_room(count: int, start: Model) -> None:
    size = start.transitions.size + sum(array.size for array in start.emission)
    most = max(_MOST_PARAMETERS_OF_STARTS // size, _DEFAULT_STARTS)
    if count > most:
        raise ValueError(
            f"n_init must be at most {most} for a model of {size} parameters, got {count}: the "
            f"starts may have {_MOST_PARAMETERS_OF_STARTS} parameters in all"
        )
