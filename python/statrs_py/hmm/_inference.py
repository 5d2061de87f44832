"""What every model can do once it has parameters."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError

from statrs_py._base.estimator import Estimator
from statrs_py._inputs.parameters import check_choice, check_integer
from statrs_py._inputs.sequences import Sequences, as_numbers, gather, shared_column_names
from statrs_py._inputs.tables import check_column_names
from statrs_py._statrs import hmm as _core
from statrs_py._stats.seeds import estimator_generator
from statrs_py._types import Array, Floats, Integers, Matrix, RandomSource
from statrs_py.hmm._arrays import Model, check_probabilities, check_shape
from statrs_py.hmm._problem import Problem

ALGORITHMS = ("viterbi", "map")


class Inference(Estimator, ABC):
    """In each method, ``X`` has a row for each step, and ``lengths`` splits it into sequences.

    ``X`` may instead be a list of sequences. Results still have one row for each step, stacked.
    """

    # The attribute behind each letter of ``params``.
    _ATTRIBUTES: ClassVar[dict[str, str]]

    n_components: int
    algorithm: str
    random_state: RandomSource
    startprob_: Floats
    transmat_: Floats

    @abstractmethod
    def _emission(self, n_states: int) -> tuple[str, Sequence[Floats]]:
        """The kind of emission and its arrays, checked, as the core takes them."""

    @abstractmethod
    def _n_emission_parameters(self, model: Model) -> int: ...

    @abstractmethod
    def _expected_rows(self, model: Model) -> Floats:
        """For each state, the mean observation."""

    def _columns(self, model: Model) -> int:
        return model.emission[-1].shape[-1]

    def _encode(self, data: Sequences) -> Sequences:
        """The data as numbers for the core."""
        if data.X.dtype.kind in "fiu":
            return data
        return data._replace(X=as_numbers("X", data.X, self.__dict__.get("feature_names_in_")))

    def _n_states(self) -> int:
        return check_integer("n_components", self.n_components, 1, _core.MOST_STATES)

    def _has(self, attribute: str) -> bool:
        return attribute in self.__dict__ or f"_{attribute}" in self.__dict__

    def _require(self, *attributes: str) -> None:
        for attribute in attributes:
            if not self._has(attribute):
                raise NotFittedError(
                    f"This {type(self).__name__} has no {attribute} yet: call fit, or assign it"
                )

    def _check(self) -> Model:
        """The parameters as they stand, checked."""
        self._require(*self._ATTRIBUTES.values())
        n = self._n_states()
        start = check_probabilities("startprob_", self.startprob_, (n,))
        transitions = check_probabilities("transmat_", self.transmat_, (n, n))
        kind, emission = self._emission(n)
        return Model(kind, start, transitions, emission)

    def _problem(self, X: Matrix, lengths: ArrayLike | None) -> Problem:
        model = self._check()
        if (names := shared_column_names(X)) is not None and "feature_names_in_" in self.__dict__:
            check_column_names(self, names, reset=False)
        return self._pose(model, gather(X, lengths, self._columns(model)))

    def _pose(self, model: Model, data: Sequences) -> Problem:
        return Problem(model, self._encode(data))

    def _generator(self, random_state: RandomSource) -> np.random.Generator:
        return estimator_generator(self.random_state if random_state is None else random_state)

    def score(self, X: Matrix, lengths: ArrayLike | None = None) -> float:
        """The log-likelihood of the data; -inf if the model cannot produce them."""
        return self._problem(X, lengths).log_likelihoods()[0]

    def score_sequences(self, X: Matrix, lengths: ArrayLike | None = None) -> Floats:
        """The log-likelihood of each sequence."""
        return self._problem(X, lengths).log_likelihoods()[1]

    def score_samples(self, X: Matrix, lengths: ArrayLike | None = None) -> tuple[float, Floats]:
        """Both :meth:`score` and :meth:`predict_proba`."""
        return self._problem(X, lengths).posteriors()

    def predict_proba(self, X: Matrix, lengths: ArrayLike | None = None) -> Floats:
        """Each state's probability at each step, given the whole of its sequence."""
        return _core.posteriors(*self._problem(X, lengths).for_states())[1]

    def decode(
        self, X: Matrix, lengths: ArrayLike | None = None, algorithm: str | None = None
    ) -> tuple[float, Integers]:
        """The joint log-probability of the data and a path of states, and that path.

        ``algorithm`` is "viterbi" for the likeliest path, or "map" for the likeliest state at each
        step, which may make an impossible path. It defaults to the model's own.
        """
        algorithm = check_choice("algorithm", algorithm or self.algorithm, ALGORITHMS)
        return self._problem(X, lengths).decode(algorithm == "map")

    def predict(self, X: Matrix, lengths: ArrayLike | None = None) -> Integers:
        """The path of states that :meth:`decode` finds."""
        return self.decode(X, lengths)[1]

    def filter(
        self,
        X: Matrix,
        lengths: ArrayLike | None = None,
        *,
        state: ArrayLike | None = None,
        return_state: bool = False,
    ) -> Any:
        """Each state's probability at each step, given the rows up to that step.

        Parameters
        ----------
        X, lengths
            The data.
        state : array of shape (n_components,), optional
            What an earlier call returned. ``X`` then continues that call's last sequence.
        return_state : bool
            Whether to return ``(probabilities, state)``. The state holds the log-probabilities of
            the next step, so that even a state too unlikely for a float is carried over.
        """
        model, data = self._resumed_problem(X, lengths, state)
        probabilities = _core.filter(model, data, state)[1]
        if return_state:
            return probabilities, _core.log_predictions(model, data, state)[-1]
        return probabilities

    def forecast(
        self,
        X: Matrix,
        n_steps: int = 1,
        lengths: ArrayLike | None = None,
        *,
        state: ArrayLike | None = None,
        observations: bool = False,
    ) -> Floats:
        """Each state's probability at each of the ``n_steps`` after the data.

        Parameters
        ----------
        X, lengths
            The data so far.
        n_steps : int
        state : array of shape (n_components,), optional
            From :meth:`filter`: what came before ``X``.
        observations : bool
            Whether to forecast the mean observation instead; for symbols, their probabilities.

        Returns
        -------
        array of shape (n_steps, n_components) or (n_steps, n_features)
            With ``lengths`` or a list of sequences, a first axis runs over the sequences.
        """
        n_steps = check_integer("n_steps", n_steps, 1, 10**8)
        model, data = self._resumed_problem(X, lengths, state)
        first = np.exp(_core.log_predictions(model, data, state))
        future = np.empty((len(first), n_steps, len(model.start)))
        future[:, 0], power, done = first, model.transitions, 1
        while done < n_steps:
            power = power / power.sum(axis=1, keepdims=True)
            future[:, done : 2 * done] = future[:, : min(done, n_steps - done)] @ power
            power, done = power @ power, 2 * done
        if observations:
            future = future @ self._expected_rows(model)
        return future[0] if data.lengths is None else future

    def _resumed_problem(
        self, X: Matrix, lengths: ArrayLike | None, state: ArrayLike | None
    ) -> tuple[Model, Sequences]:
        model, data = self._problem(X, lengths).for_states()
        if state is not None and data.lengths is not None and len(data.lengths) > 1:
            raise ValueError(f"state continues one sequence, but X has {len(data.lengths)}")
        if state is not None:
            logs = check_shape("state", state, model.start.shape)
            if np.isnan(logs).any() or abs(np.logaddexp.reduce(logs)) > 1e-4:
                raise ValueError(
                    "state must hold the logarithms of probabilities that sum to 1, as from "
                    f"filter(..., return_state=True), got {logs}"
                )
        return model, data

    def sample(
        self, n_samples: int = 1, random_state: RandomSource = None, currstate: int | None = None
    ) -> tuple[Array, Integers]:
        """Draws one sequence, and returns its rows and its states. ``currstate`` is the first."""
        model = self._check()
        n_samples = check_integer("n_samples", n_samples, 1)
        if currstate is not None:
            currstate = check_integer("currstate", currstate, 0, len(model.start) - 1)
        rng = self._generator(random_state)
        return _core.sample(model, n_samples, currstate, self._trials_to_sample(), rng)

    def _trials_to_sample(self) -> int:
        return 0

    def sample_posterior(
        self,
        X: Matrix,
        lengths: ArrayLike | None = None,
        *,
        n_samples: int = 1,
        random_state: RandomSource = None,
    ) -> Integers:
        """Draws paths of states given the data, in an array of shape (n_samples, len(X))."""
        n_samples = check_integer("n_samples", n_samples, 1)
        model, data = self._problem(X, lengths).for_states()
        return _core.sample_paths(model, data, n_samples, self._generator(random_state))

    def aic(self, X: Matrix, lengths: ArrayLike | None = None) -> float:
        """Akaike's information criterion. Lower is better."""
        problem = self._problem(X, lengths)
        return 2 * self._n_parameters(problem.model) - 2 * problem.log_likelihoods()[0]

    def bic(self, X: Matrix, lengths: ArrayLike | None = None) -> float:
        """The Bayesian information criterion, for the rows that are not wholly missing. Lower is
        better.
        """
        problem = self._problem(X, lengths)
        penalty = math.log(max(problem.n_observed_rows(), 1)) * self._n_parameters(problem.model)
        return penalty - 2 * problem.log_likelihoods()[0]

    def _n_parameters(self, model: Model) -> int:
        return len(model.start) ** 2 - 1 + self._n_emission_parameters(model)

    def get_stationary_distribution(self) -> Floats:
        """Each state's long-run share; from ``startprob_``, if the start matters."""
        from statrs_py.hmm._stationary import long_run_distribution

        self._require("transmat_")
        n = self._n_states()
        start = getattr(self, "startprob_", np.full(n, 1 / n))
        return long_run_distribution(
            check_probabilities("startprob_", start, (n,)),
            check_probabilities("transmat_", self.transmat_, (n, n)),
        )
