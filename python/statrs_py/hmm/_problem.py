"""A model and data, checked and ready for the core."""

from dataclasses import dataclass

import numpy as np

from statrs_py._inputs.sequences import Sequences
from statrs_py._statrs import hmm as _core
from statrs_py._types import Array, Floats, Integers
from statrs_py._warn import warn_caller
from statrs_py.hmm._arrays import Model


@dataclass
class Problem:
    model: Model
    data: Sequences

    def log_likelihoods(self) -> tuple[float, Floats]:
        """In all, and of each sequence."""
        return _core.log_likelihoods(self.model, self.data)

    def for_states(self) -> tuple[Model, Sequences]:
        """What the states are inferred from."""
        return self.model, self.data

    def posteriors(self) -> tuple[float, Floats]:
        return _core.posteriors(*self.for_states())

    def decode(self, stepwise: bool) -> tuple[float, Integers]:
        return _core.decode(*self.for_states(), stepwise)

    def n_observed_rows(self) -> int:
        X = self.data.X
        return len(X) - (int(np.isnan(X).all(axis=1).sum()) if X.dtype.kind == "f" else 0)


@dataclass
class ProblemWithUnseenSymbols(Problem):
    """``data`` has the unseen symbols as missing, so that the states pass over them. But every
    likelihood counts them, with their own probability in each state.
    """

    is_unseen: Array
    probabilities: Floats

    def log_likelihoods(self) -> tuple[float, Floats]:
        (seen,) = self.model.emission
        model = self.model._replace(emission=[np.column_stack([seen, self.probabilities])])
        codes = np.where(self.is_unseen[:, None], seen.shape[1], self.data.X)
        return _core.log_likelihoods(model, self.data._replace(X=codes))

    def for_states(self) -> tuple[Model, Sequences]:
        unseen, observed = int(self.is_unseen.sum()), self.n_observed_rows()
        if 2 * unseen > observed:
            warn_caller(
                f"{unseen} of the {observed} symbols in X are not among the model's symbols_, so "
                "they say nothing of the states. Check their case and spelling.",
                UserWarning,
            )
        return super().for_states()

    def posteriors(self) -> tuple[float, Floats]:
        return self.log_likelihoods()[0], super().posteriors()[1]

    def decode(self, stepwise: bool) -> tuple[float, Integers]:
        of_seen, path = super().decode(stepwise)
        with np.errstate(divide="ignore"):
            return of_seen + float(np.log(self.probabilities)[path[self.is_unseen]].sum()), path

    def n_observed_rows(self) -> int:
        return super().n_observed_rows() + int(self.is_unseen.sum())
