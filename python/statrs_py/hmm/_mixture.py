"""Models in which each state emits a mixture of Gaussians."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._inputs.parameters import check_integer
from statrs_py._inputs.sequences import Sequences
from statrs_py._types import Floats, RandomSource
from statrs_py.hmm import _covariance as covariance
from statrs_py.hmm._arrays import Model, check_prior, check_probabilities, check_shape
from statrs_py.hmm._base import BaseHMM
from statrs_py.hmm._starts import (
    MOST_TO_GROUP,
    Start,
    cluster_means,
    fill_missing,
    k_means,
    standardised,
)
from statrs_py.hmm._training import Rules

_MOST_COMPONENTS = 4096


class GMMHMM(BaseHMM):
    """A hidden Markov model in which each state emits a mixture of Gaussians.

    Parameters
    ----------
    n_mix : int
        The number of components in each state.
    covariance_type : {"diag", "spherical", "full", "tied"}
        Each component has a variance for each column, one variance, or a matrix; or the components
        of a state share a matrix.
    min_covar : float, optional
        The least variance. By default it is a millionth of each column's own.
    weights_prior : float or array of shape (n_components, n_mix)
        Dirichlet parameters of the weights.
    means_prior : float or array of shape (n_components, n_mix, n_features)
    means_weight : float or array of shape (n_components, n_mix)
        Each mean is pulled to ``means_prior`` as if by ``means_weight`` rows.
    covars_prior, covars_weight : float or array, optional
        For matrices, the scale and the degrees of freedom of an inverse Wishart prior. Otherwise,
        the shape and the scale of an inverse gamma prior. The default is maximum likelihood.
    params, init_params : str
        Any of "s" (start), "t" (transitions), "m" (means), "c" (covariances) and "w" (weights).
    n_components, startprob_prior, transmat_prior, algorithm, random_state, n_iter, tol, verbose, \
implementation, n_init
        See :class:`BaseHMM`.

    Attributes
    ----------
    weights_ : array of shape (n_components, n_mix)
    means_ : array of shape (n_components, n_mix, n_features)
    covars_ : array
        Its shape is (n_components, n_mix) if spherical, with one more axis of n_features if
        diagonal and two if full; (n_components, n_features, n_features) if tied.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py.hmm import GMMHMM
    >>> X = np.random.default_rng(0).normal(np.r_[[0, 10] * 100, [50, 60] * 100])
    >>> model = GMMHMM(2, n_mix=2, random_state=0).fit(X, states=np.repeat([0, 1], 200))
    >>> np.sort(model.means_[1].ravel()).round()
    array([50., 60.])
    """

    _ATTRIBUTES: ClassVar = {
        "s": "startprob_",
        "t": "transmat_",
        "w": "weights_",
        "m": "means_",
        "c": "covars_",
    }

    weights_: Floats
    means_: Floats
    covars_: Floats

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float | None = None,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        weights_prior: ArrayLike = 1.0,
        means_prior: ArrayLike = 0.0,
        means_weight: ArrayLike = 0.0,
        covars_prior: ArrayLike | None = None,
        covars_weight: ArrayLike | None = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: RandomSource = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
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
        self.n_mix = n_mix
        self.covariance_type = covariance_type
        self.min_covar = min_covar
        self.weights_prior = weights_prior
        self.means_prior = means_prior
        self.means_weight = means_weight
        self.covars_prior = covars_prior
        self.covars_weight = covars_weight

    def _shapes(self, n: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shape of ``covars_``, and the same with an axis of size 1 for what is shared."""
        k, m = self.n_components, self.n_mix
        return {
            "spherical": ((k, m), (k, m, 1)),
            "diag": ((k, m, n), (k, m, n)),
            "tied": ((k, n, n), (k, 1, n, n)),
            "full": ((k, m, n, n), (k, m, n, n)),
        }[self.covariance_type]

    def _unshared(self, values: Floats, n: int) -> Floats:
        """Values in the shape of ``covars_``, repeated for each component and column."""
        shape, padded = self._shapes(n)
        whole = (self.n_components, self.n_mix, *[n] * (len(padded) - 2))
        return np.ascontiguousarray(
            np.broadcast_to(np.broadcast_to(values, shape).reshape(padded), whole)
        )

    def _emission(self, n_states: int) -> tuple[str, Sequence[Floats]]:
        matrices = covariance.has_matrices(covariance.check_type(self.covariance_type))
        m = check_integer("n_mix", self.n_mix, 1, _MOST_COMPONENTS)
        weights = check_probabilities("weights_", self.weights_, (n_states, m))
        means = covariance.check_means(self.means_, (n_states, m, None))
        own = check_shape("covars_", self.covars_, self._shapes(means.shape[2])[0])
        own = self._unshared(covariance.check_entries(own, matrices), means.shape[2])
        return "full" if matrices else "diagonal", [weights, means, own]

    def _store_emission(self, arrays: Sequence[Floats]) -> None:
        self.weights_, self.means_, own = arrays
        shape, padded = self._shapes(self.means_.shape[2])
        self.covars_ = own[tuple(map(slice, padded))].reshape(shape).copy()

    def _is_counted_when_labelled(self) -> bool:
        return self.n_mix == 1

    def _add_priors(self, rules: Rules, data: Sequences) -> None:
        kind, k, n = covariance.check_type(self.covariance_type), self.n_components, data.X.shape[1]
        m = check_integer("n_mix", self.n_mix, 1, _MOST_COMPONENTS)
        covariance.check_size(kind, k * m, n)
        rules.probabilities = check_prior("weights_prior", self.weights_prior, (k, m))
        rules.mean = check_prior("means_prior", self.means_prior, (k, m, n), -np.inf)
        pull = check_prior("means_weight", self.means_weight, (k, m))
        rules.mean_weight = np.repeat(pull, n) if pull.ndim else pull
        covariance.add_floor(rules, data.X, self.min_covar, kind)
        rules.tie = {"tied": "components", "spherical": "columns"}.get(kind, "nothing")

        # The posterior's mode adds `scatter` to the sums of squares, and `rows` to their count.
        shape, sharing = self._shapes(n)[0], {"tied": m, "spherical": n}.get(kind, 1)
        scatter = rows = np.zeros(())
        if covariance.has_matrices(kind):
            if self.covars_prior is not None:
                scatter = check_prior("covars_prior", self.covars_prior, shape, -np.inf)
            if self.covars_weight is not None:
                freedom = check_prior("covars_weight", self.covars_weight, shape[:-2], -np.inf)
                rows = freedom[..., None, None] + sharing + n + 1
        else:
            if self.covars_weight is not None:
                scatter = 2 * check_prior("covars_weight", self.covars_weight, shape)
            if self.covars_prior is not None:
                rows = (
                    2 * check_prior("covars_prior", self.covars_prior, shape, -np.inf) + 2 + sharing
                )
        rules.scatter, rules.scatter_weight = (
            np.asarray(own / sharing) if own.size == 1 else self._unshared(own / sharing, n)
            for own in (scatter, rows)
        )

    def _initial_emission(self, start: Start, rules: Rules, letters: str) -> dict[str, Floats]:
        kind, k, m = self.covariance_type, start.n_states, self.n_mix
        rows = fill_missing(start.rows)
        features = standardised(rows)
        members, means = np.zeros((len(rows), k, m)), np.empty((k, m, rows.shape[1]))
        # A state's components may lie far apart, with those of other states between them.
        n_cells = 2 * k * m
        if (
            start.number % 2
            and min(k, m) > 1
            and n_cells <= MOST_TO_GROUP
            and start.known.max() < 0
        ):
            states = start.memberships_by_context(n_cells)
        else:
            states = start.gaussian_memberships(features)
        for state, member in enumerate(states.T > 0):
            own = member if member.any() else np.ones_like(member)
            components = k_means(features[own], m, start.rng, rounds=3)
            means[state] = cluster_means(rows[own], components)
            members[member, state] = components[member[own]]
        pulls = np.repeat(start.covariance_pulls(), m)
        if "m" not in letters:
            members, pulls = np.ones((len(rows), 1, 1)), np.ones(1)
        matrices = covariance.has_matrices(kind)
        own = covariance.initial_covariances(
            rows, members.reshape(len(rows), -1), pulls, rules.floor, matrices
        )
        own = np.broadcast_to(own, (k * m, *own.shape[1:])).reshape(k, m, *own.shape[1:])
        own = own.mean(1) if kind == "tied" else own.mean(2) if kind == "spherical" else own
        return {"w": np.full((k, m), 1 / m), "m": means, "c": own}

    def _n_emission_parameters(self, model: Model) -> int:
        _, means, _ = model.emission
        k, m, n = means.shape
        count = k if self.covariance_type == "tied" else k * m
        return k * (m - 1) + k * m * n + count * covariance.n_free_entries(self.covariance_type, n)

    def _expected_rows(self, model: Model) -> Floats:
        weights, means, _ = model.emission
        return np.einsum("km,kmn->kn", weights, means)
