"""Models that emit a row of counts."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._inputs.sequences import Sequences, as_integers
from statrs_py._types import Floats, Integers, RandomSource
from statrs_py.hmm._arrays import (
    Model,
    check_prior,
    check_probabilities,
    check_shape,
    check_values,
    normalised,
)
from statrs_py.hmm._base import BaseHMM
from statrs_py.hmm._starts import Start, cluster_means, fill_missing
from statrs_py.hmm._training import Rules


class PoissonHMM(BaseHMM):
    """A hidden Markov model in which each column is a Poisson count.

    Parameters
    ----------
    lambdas_prior, lambdas_weight : float or array of shape (n_components, n_features)
        A gamma prior: a rate is (its counts + ``lambdas_prior``) / (its rows + ``lambdas_weight``).
    params, init_params : str
        Any of "s" (start), "t" (transitions) and "l" (rates).
    n_components, startprob_prior, transmat_prior, algorithm, random_state, n_iter, tol, verbose, \
implementation, n_init
        See :class:`BaseHMM`.

    Attributes
    ----------
    lambdas_ : array of shape (n_components, n_features)

    Examples
    --------
    >>> from statrs_py.hmm import PoissonHMM
    >>> model = PoissonHMM(2, random_state=0).fit([1, 3, 2, 2, 28, 31, 33, 28])
    >>> sorted(model.lambdas_.ravel().round(1).tolist())
    [2.0, 30.0]
    """

    _ATTRIBUTES: ClassVar = {"s": "startprob_", "t": "transmat_", "l": "lambdas_"}

    lambdas_: Floats

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        lambdas_prior: ArrayLike = 0.0,
        lambdas_weight: ArrayLike = 0.0,
        algorithm: str = "viterbi",
        random_state: RandomSource = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
        implementation: str = "log",
        n_init: int = 10,
    ) -> None:
        super().__init__(
            n_components,
            startprob_prior,
            transmat_prior,
            algorithm,
            random_state,
            n_iter,
            tol,
            verbose,
            params,
            init_params,
            implementation,
            n_init,
        )
        self.lambdas_prior = lambdas_prior
        self.lambdas_weight = lambdas_weight

    def _emission(self, n_states: int) -> tuple[str, Sequence[Floats]]:
        rates = check_shape("lambdas_", self.lambdas_, (n_states, None))
        valid = (rates >= 0) & (rates <= 1e150)
        return "poisson", [check_values("lambdas_", rates, valid, "finite and non-negative")]

    def _add_priors(self, rules: Rules, data: Sequences) -> None:
        shape = (self.n_components, data.X.shape[1])
        rules.mean = check_prior("lambdas_prior", self.lambdas_prior, shape)
        rules.mean_weight = check_prior("lambdas_weight", self.lambdas_weight, shape)

    def _initial_emission(self, start: Start, rules: Rules, letters: str) -> dict[str, Floats]:
        counts = fill_missing(np.abs(start.rows))
        # The square root of a Poisson count has about the same spread at any rate.
        members = start.memberships(np.sqrt(counts))
        return {"l": cluster_means(counts, members, pull=0.1) + 0.1 / len(counts)}

    def _n_emission_parameters(self, model: Model) -> int:
        return model.emission[0].size

    def _expected_rows(self, model: Model) -> Floats:
        return model.emission[0]


class MultinomialHMM(BaseHMM):
    """A hidden Markov model in which each row counts the outcomes of a number of trials.

    Parameters
    ----------
    n_trials : int or array of shape (n_samples,), optional
        The total of each row. By default ``fit`` takes it from the data. Sampling needs a single
        number. The missing cells of a row share whatever the others leave of its total.
    params, init_params : str
        Any of "s" (start), "t" (transitions) and "e" (emissions).
    n_components, startprob_prior, transmat_prior, algorithm, random_state, n_iter, tol, verbose, \
implementation, n_init
        See :class:`BaseHMM`.

    Attributes
    ----------
    emissionprob_ : array of shape (n_components, n_features)

    Examples
    --------
    >>> from statrs_py.hmm import MultinomialHMM
    >>> rows = [[9, 1], [9, 1], [2, 8], [2, 8]]
    >>> MultinomialHMM(2).fit(rows, states=[0, 0, 1, 1]).emissionprob_
    array([[0.9, 0.1],
           [0.2, 0.8]])
    """

    _ATTRIBUTES: ClassVar = {"s": "startprob_", "t": "transmat_", "e": "emissionprob_"}

    emissionprob_: Floats

    def __init__(
        self,
        n_components: int = 1,
        n_trials: ArrayLike | None = None,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        algorithm: str = "viterbi",
        random_state: RandomSource = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        n_init: int = 10,
    ) -> None:
        super().__init__(
            n_components,
            startprob_prior,
            transmat_prior,
            algorithm,
            random_state,
            n_iter,
            tol,
            verbose,
            params,
            init_params,
            implementation,
            n_init,
        )
        self.n_trials = n_trials

    def _emission(self, n_states: int) -> tuple[str, Sequence[Floats]]:
        shape = (n_states, None)
        return "multinomial", [check_probabilities("emissionprob_", self.emissionprob_, shape)]

    def _trials(self) -> Integers:
        trials = as_integers("n_trials", self.n_trials)
        if (trials < 0).any():
            raise ValueError(f"n_trials must not be negative, got {trials.min()}")
        return trials

    def _encode(self, data: Sequences) -> Sequences:
        """A complete row is scored for its own total, so the trials matter only with gaps."""
        data = super()._encode(data)
        if self.n_trials is None or not np.isnan(data.X.max()):
            return data
        if self._given("n_trials") is None and np.size(self.n_trials) > 1:
            return data
        return data._replace(trials=self._trials().astype(np.float64))

    def _adopt(self, data: Sequences, fresh: str) -> Sequences:
        self.n_trials = self._given("n_trials")
        data = super()._adopt(data, fresh)
        if self.n_trials is not None:
            return data._replace(trials=self._trials().astype(np.float64))
        totals = np.einsum("ij->i", data.X, dtype=np.float64, casting="unsafe")
        totals = totals[(totals >= 0) & (totals < 2**63)].astype(np.int64)
        if len(totals) and (totals == totals[0]).all():
            self._infer("n_trials", totals[0])
        elif len(totals) == len(data.X):
            self._infer("n_trials", totals)
        return self._encode(data)

    def _trials_to_sample(self) -> int:
        if self.n_trials is None or len(distinct := np.unique(self._trials())) != 1:
            raise ValueError(f"n_trials must be a single number to sample, got {self.n_trials!r}")
        return int(distinct[0])

    def _add_priors(self, rules: Rules, data: Sequences) -> None:
        """The emissions have no prior."""

    def _initial_emission(self, start: Start, rules: Rules, letters: str) -> dict[str, Floats]:
        counts = fill_missing(np.abs(start.rows))
        members = start.memberships(np.sqrt(normalised(counts + 1e-3)))
        overall = normalised(counts.sum(axis=0) + 0.5)
        return {"e": 0.9 * normalised(members.T @ counts + overall) + 0.1 * overall}

    def _n_emission_parameters(self, model: Model) -> int:
        return model.emission[0].size - len(model.start)

    def _expected_rows(self, model: Model) -> Floats:
        return self._trials_to_sample() * model.emission[0]
