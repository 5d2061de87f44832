"""Models that emit one symbol a step."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._inputs.categories import factorize, is_missing, look_up
from statrs_py._inputs.parameters import check_integer
from statrs_py._inputs.sequences import Sequences, as_numbers
from statrs_py._types import Array, Floats, Integers, RandomSource
from statrs_py.hmm._arrays import (
    Model,
    check_prior,
    check_probabilities,
    check_shape,
    check_values,
    normalised,
)
from statrs_py.hmm._base import BaseHMM
from statrs_py.hmm._problem import Problem, ProblemWithUnseenSymbols
from statrs_py.hmm._starts import MOST_TO_GROUP, Start
from statrs_py.hmm._training import Rules, SumStatistics

_MOST_PROBABILITIES = 2**27

# These starts group the symbols by their neighbours in the first rows, if there are few enough.
_CONTEXT_STARTS = (1, 3)
_CONTEXT_ROWS = 50_000


class CategoricalHMM(BaseHMM):
    """A hidden Markov model in which each state emits one of ``n_features`` symbols.

    Symbols are the integers from 0, or strings. NaN and None are missing. A string that ``fit``
    did not see says nothing about its state, but it counts in every likelihood: with the
    probability that ``emissionprob_prior`` gives to a symbol with no count, which is 0 by default.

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

    def _encode(self, data: Sequences) -> Sequences:
        """For training, where a symbol outside ``symbols_`` is an error."""
        encoded, is_unseen = self._look_up(data)
        if is_unseen is not None:
            row = is_unseen.argmax()
            raise ValueError(
                f"X has the symbol {data.X.item(row)!r} at row {row}, which is not in symbols_: "
                'put "e" in init_params to learn the symbols afresh'
            )
        return encoded

    def _pose(self, model: Model, data: Sequences) -> Problem:
        data, is_unseen = self._look_up(data)
        if is_unseen is None:
            return Problem(model, data)
        name = "the probabilities of an unseen symbol"
        own = self.__dict__.get("_unseen_probabilities", np.zeros(len(model.start)))
        own = check_shape(name, own, model.start.shape)
        check_values(name, own, (own >= 0) & (own <= 1), "from 0 to 1")
        return ProblemWithUnseenSymbols(model, data, is_unseen, own)

    def _look_up(self, data: Sequences) -> tuple[Sequences, Array | None]:
        """The codes, with NaN for an unseen symbol; and where those are, if there are any."""
        if not self._has("symbols_"):
            if _holds_text(data.X):
                raise ValueError(
                    "X holds strings, but the model has no symbols_: fit it on strings"
                )
            return super()._encode(data), None
        known, symbols = np.asarray(self.symbols_), data.X[:, 0]
        if _holds_text(known) and not _holds_text(symbols):
            numbers = as_numbers("X", symbols)
            if not np.isnan(numbers).all():
                raise ValueError("X holds numbers, but the model's symbols_ are strings")
        codes = look_up(symbols, known, "X")
        if (
            codes.max() < 0
            and _holds_text(symbols)
            and _holds_bytes(symbols) != _holds_bytes(known)
        ):
            raise ValueError("X and the model's symbols_ must both be str, or both be bytes")
        is_unseen = codes < 0
        is_unseen[is_unseen] = ~is_missing(symbols[is_unseen])
        return _with_codes(data, codes), is_unseen if is_unseen.any() else None

    def _adopt(self, data: Sequences, fresh: str) -> Sequences:
        size = self._given("n_features")
        if "e" in fresh:
            self.__dict__.pop("_unseen_probabilities", None)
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

    def _learn(
        self,
        data: Sequences,
        labels: Integers | None,
        fresh: str,
        sum_statistics: SumStatistics | None = None,
    ) -> Self:
        """Symbols that never occur end with probability 0, so they are left out of the work."""
        size = self.n_features or 0
        is_learnt = "e" in fresh and "e" in self._letters("params") and self.n_iter != 0
        is_flat = np.array_equal(self.emissionprob_prior, 1)
        may_shrink = is_learnt and is_flat and sum_statistics is None and not self._has("symbols_")
        if not may_shrink or (used := _few_used_symbols(data.X[:, 0], size)) is None:
            return super()._learn(data, labels, fresh, sum_statistics)
        self.n_features = len(used)
        super()._learn(_with_codes(data, look_up(data.X[:, 0], used, "X")), labels, fresh)
        probabilities = np.zeros((self.n_components, size))
        probabilities[:, used.astype(np.int64)] = self.emissionprob_
        self.n_features, self.emissionprob_ = size, probabilities
        return self

    def _record_occupancy(self, occupancy: Floats, rules: Rules) -> None:
        """An unseen symbol gets what the estimate would give to a known one with no count."""
        if "e" not in rules.letters:
            return
        self.__dict__.pop("_unseen_probabilities", None)
        if self._has("symbols_") and (rules.probabilities > 1).all():
            extra = np.broadcast_to(rules.probabilities - 1, self.emissionprob_.shape)
            self._unseen_probabilities = extra.min(axis=1) / (occupancy + extra.sum(axis=1))

    def _add_priors(self, rules: Rules, data: Sequences) -> None:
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


def _few_used_symbols(symbols: Array, size: int) -> Array | None:
    """Those that occur, if they are valid and a small part of a large alphabet."""
    if size <= max(MOST_TO_GROUP, len(symbols) // 8):
        return None
    used = np.unique(symbols)
    used = used[used == used]
    is_valid = ((used >= 0) & (used < size) & (used % 1 == 0)).all()
    return used if is_valid and 0 < len(used) <= size // 2 else None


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


def _with_codes(data: Sequences, codes: Array) -> Sequences:
    return data._replace(
        X=(codes if codes.min() >= 0 else np.where(codes < 0, np.nan, codes))[:, None]
    )
