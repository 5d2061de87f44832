"""Models that emit one symbol a step."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._inputs.categories import factorize, look_up
from statrs_py._inputs.parameters import check_integer
from statrs_py._types import Array, Floats, Integers, RandomSource
from statrs_py.hmm._arrays import Data, Model, check_prior, check_probabilities, normalised
from statrs_py.hmm._base import BaseHMM
from statrs_py.hmm._search import Rules
from statrs_py.hmm._sequences import as_numbers
from statrs_py.hmm._starts import MOST_TO_GROUP, Start

_MOST_PROBABILITIES = 2**27

# These starts group the symbols by their neighbours in the first rows, if there are few enough.
_CONTEXT_STARTS = (1, 3)
_CONTEXT_ROWS = 50_000


class CategoricalHMM(BaseHMM):
    """A hidden Markov model in which each state emits one of ``n_features`` symbols.

    Symbols are the integers from 0, or strings. NaN and None are missing, and so is a string that
    was not seen in ``fit``: such a step says nothing about its state.

    Parameters
    ----------
    emissionprob_prior : float or array of shape (n_components, n_features)
        Dirichlet parameters of the emissions.
    n_features : int, optional
        The number of symbols. By default ``fit`` takes it from the data.
    params, init_params : str
        Any of "s" (start), "t" (transitions) and "e" (emissions).
    n_components, startprob_prior, transmat_prior, algorithm, random_state, n_iter, tol, verbose, \
implementation, n_init
        See :class:`BaseHMM`.

    Attributes
    ----------
    emissionprob_ : array of shape (n_components, n_features)
    symbols_ : array of shape (n_features,)
        The string behind each column of ``emissionprob_``, if the symbols are strings.

    Examples
    --------
    >>> from statrs_py.hmm import CategoricalHMM
    >>> days = [["walk", "walk", "shop"], ["shop", "clean", "clean", "walk"]]
    >>> weather = [[0, 0, 1], [1, 1, 1, 0]]
    >>> model = CategoricalHMM(2).fit(days, states=weather)
    >>> model.predict(["walk", "clean", "swim"])
    array([0, 1, 1])
    """

    _ATTRIBUTES: ClassVar = {"s": "startprob_", "t": "transmat_", "e": "emissionprob_"}

    emissionprob_: Floats
    symbols_: Array

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        *,
        emissionprob_prior: ArrayLike = 1.0,
        n_features: int | None = None,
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
        self.emissionprob_prior = emissionprob_prior
        self.n_features = n_features

    def sample(
        self, n_samples: int = 1, random_state: RandomSource = None, currstate: int | None = None
    ) -> tuple[Array, Integers]:
        """Draws one sequence: its symbols and its states. ``currstate`` is the first."""
        X, states = super().sample(n_samples, random_state, currstate)
        return (np.asarray(self.symbols_)[X] if self._has("symbols_") else X), states

    def _emission(self, n_states: int) -> tuple[str, Sequence[Floats]]:
        size = np.size(self.symbols_) if self._has("symbols_") else self._given("n_features")
        shape = (n_states, size)
        return "categorical", [check_probabilities("emissionprob_", self.emissionprob_, shape)]

    def _columns(self, model: Model) -> int:
        return 1

    def _preset_columns(self, fresh: str) -> int:
        return 1

    def _encode(self, data: Data) -> Data:
        if self._has("symbols_"):
            known = np.asarray(self.symbols_)
            if _holds_text(known) and not _holds_text(data.X):
                numbers = as_numbers("X", data.X)
                if not np.isnan(numbers).all():
                    raise ValueError("X holds numbers, but the model's symbols_ are strings")
            codes = look_up(data.X[:, 0], known, "X")
            if (
                codes.max() < 0
                and _holds_text(data.X)
                and _holds_bytes(data.X) != _holds_bytes(known)
            ):
                raise ValueError("X and the model's symbols_ must both be str, or both be bytes")
            return _with_codes(data, codes)
        if _holds_text(data.X):
            raise ValueError("X holds strings, but the model has no symbols_: fit it on strings")
        return super()._encode(data)

    def _adopt(self, data: Data, fresh: str) -> Data:
        size = self._given("n_features")
        if "e" not in fresh:
            found, data = self._emission(self._n_states())[1][0].shape[1], self._encode(data)
        elif _holds_text(data.X):
            self.symbols_, codes = factorize(data.X[:, 0], "X")
            found, data = len(self.symbols_), _with_codes(data, codes)
            if size not in (None, found):
                raise ValueError(f"X has {found} different strings, but n_features is {size}")
        else:
            self.__dict__.pop("symbols_", None)
            data = self._encode(data)
            largest = float(np.fmax.reduce(data.X, axis=None))
            if largest == np.inf:
                raise ValueError("X must hold symbols, or NaN where missing; got inf")
            found = int(largest) + 1 if largest > 0 else 1
        if size is None:
            self._infer("n_features", found)
        if check_integer("n_features", self.n_features, 1) * self._n_states() > _MOST_PROBABILITIES:
            raise ValueError(
                f"{self.n_features} symbols in {self.n_components} states are more than "
                f"{_MOST_PROBABILITIES} probabilities: number the symbols 0, 1, 2, … without gaps"
            )
        return data

    def _add_priors(self, rules: Rules, data: Data) -> None:
        shape = (self.n_components, self.n_features or 0)
        rules.probabilities = check_prior("emissionprob_prior", self.emissionprob_prior, shape)

    def _initial_emission(self, start: Start, rules: Rules, letters: str) -> dict[str, Floats]:
        size, symbols = self.n_features or 0, start.rows[:, 0]
        valid = (symbols >= 0) & (symbols < size)
        codes, known = symbols[valid].astype(np.int64), start.known[valid]
        overall = normalised(np.bincount(codes, minlength=size).astype(np.float64) + 0.5)
        weights = np.tile(overall, (start.n_states, 1))
        if (known < 0).any():
            weights *= start.rng.gamma(2.0, size=weights.shape)
        if start.number in _CONTEXT_STARTS and (known < 0).all() and 2 < size <= MOST_TO_GROUP:
            weights = overall * (_clusters_by_context(start, size).T + 0.1 * weights / overall)
        np.add.at(weights, (known[known >= 0], codes[known >= 0]), 0.1)
        return {"e": normalised(weights)}

    def _n_emission_parameters(self, model: Model) -> int:
        return model.emission[0].size - len(model.start)

    def _expected_rows(self, model: Model) -> Floats:
        return model.emission[0]


def _clusters_by_context(start: Start, size: int) -> Floats:
    symbols = start.X[:_CONTEXT_ROWS, 0]
    codes = np.where((symbols >= 0) & (symbols < size), symbols, np.int64(size)).astype(np.int64)
    pairs = np.bincount(codes[:-1] * (size + 1) + codes[1:], minlength=(size + 1) ** 2)
    return start.group_by_context(pairs.reshape(size + 1, -1)[:size, :size])


def _holds_text(array: Array) -> bool:
    if array.dtype.kind == "O":
        return any(isinstance(value, str | bytes) for value in array.flat)
    return array.dtype.kind in "UST"


def _holds_bytes(array: Array) -> bool:
    return any(isinstance(value, bytes) for value in array.flat)


def _with_codes(data: Data, codes: Array) -> Data:
    return data._replace(
        X=(codes if codes.min() >= 0 else np.where(codes < 0, np.nan, codes))[:, None]
    )
