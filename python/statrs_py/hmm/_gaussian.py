"""Models in which each state emits one Gaussian."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._inputs.parameters import check_real
from statrs_py._inputs.sequences import Sequences
from statrs_py._statrs import hmm as _core
from statrs_py._types import Floats, RandomSource
from statrs_py.hmm import _covariance as covariance
from statrs_py.hmm._arrays import Model, as_floats, check_prior, check_shape
from statrs_py.hmm._base import BaseHMM
from statrs_py.hmm._starts import Start, cluster_means, fill_missing, standardised
from statrs_py.hmm._training import Rules

# The core takes a Gaussian as a mixture of one.
_WEIGHTS = np.ones((_core.MOST_STATES, 1))


class GaussianHMM(BaseHMM):
    """A hidden Markov model in which each state emits a Gaussian row.

    Parameters
    ----------
    covariance_type : {"diag", "spherical", "full", "tied"}
        Each state has a variance for each column, one variance, or a matrix; or all share a matrix.
    min_covar : float, optional
        The least variance. By default it is a millionth of each column's own.
    means_prior, means_weight : float or array of shape (n_components, n_features)
        Each mean is pulled to ``means_prior`` as if by ``means_weight`` rows.
    covars_prior : float or array
        Added to the sums of squares.
    covars_weight : float
        Its excess over 1, or over ``n_features`` for matrices, is added to the count of rows.
    params, init_params : str
        Any of "s" (start), "t" (transitions), "m" (means) and "c" (covariances).
    n_components, startprob_prior, transmat_prior, algorithm, random_state, n_iter, tol, verbose, \
implementation, n_init
        See :class:`BaseHMM`.

    Attributes
    ----------
    means_ : array of shape (n_components, n_features)
    covars_ : array of shape (n_components, n_features, n_features)
        It can be assigned in that shape, or as (n_components,) if spherical, (n_components,
        n_features) if diagonal, and (n_features, n_features) if tied.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py.hmm import GaussianHMM
    >>> X = np.random.default_rng(0).normal(np.repeat([0, 10, 0], 100))
    >>> model = GaussianHMM(2, random_state=0).fit(X)
    >>> np.flatnonzero(np.diff(model.predict(X))) + 1
    array([100, 200])
    """

    _ATTRIBUTES: ClassVar = {"s": "startprob_", "t": "transmat_", "m": "means_", "c": "covars_"}

    means_: Floats

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float | None = None,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        means_prior: ArrayLike = 0,
        means_weight: ArrayLike = 0,
        covars_prior: ArrayLike = 0,
        covars_weight: float = 1,
        algorithm: str = "viterbi",
        random_state: RandomSource = None,
        n_iter: int = 1000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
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
        self.covariance_type = covariance_type
        self.min_covar = min_covar
        self.means_prior = means_prior
        self.means_weight = means_weight
        self.covars_prior = covars_prior
        self.covars_weight = covars_weight

    @property
    def covars_(self) -> Floats:
        """A full matrix for each state, whatever the covariance type."""
        self._require("covars_")
        own = self._covars_
        if self._covars_type == "tied":
            return np.tile(own, (self.n_components, 1, 1))
        if self._covars_type == "full":
            return own
        spherical = self._covars_type == "spherical" and self._has("means_")
        return own[:, :, None] * np.eye(np.shape(self.means_)[-1] if spherical else own.shape[1])

    @covars_.setter
    def covars_(self, value: ArrayLike) -> None:
        kind = covariance.check_type(self.covariance_type)
        own = _compact(as_floats("covars_", value), kind, self._n_states()).copy()
        covariance.check_entries(own, covariance.has_matrices(kind))
        if covariance.has_matrices(kind):
            try:
                np.linalg.cholesky(own)
            except np.linalg.LinAlgError:
                raise ValueError("covars_ must be positive definite") from None
        self._covars_, self._covars_type = own, kind

    def _emission(self, n_states: int) -> tuple[str, Sequence[Floats]]:
        kind, means = (
            covariance.check_type(self.covariance_type),
            covariance.check_means(self.means_, (n_states, None)),
        )
        own, n = self._covars_, means.shape[1]
        if kind != self._covars_type:
            own = _compact(self.covars_, kind, n_states)
        if kind == "tied":
            own = np.repeat(own[None], n_states, axis=0)
        elif kind == "spherical":
            own = np.repeat(own, n, axis=1)
        elif kind == "full":
            # The user holds this very array, and may have changed it in place.
            covariance.check_entries(own, True)
        matrices = covariance.has_matrices(kind)
        own = check_shape("covars_", own, (n_states, n, n) if matrices else (n_states, n))
        arrays = [_WEIGHTS[:n_states], means[:, None], own[:, None]]
        return "full" if matrices else "diagonal", arrays

    def _store_emission(self, arrays: Sequence[Floats]) -> None:
        _, self.means_, own = (array[:, 0] for array in arrays)
        self._covars_type = kind = self.covariance_type
        self._covars_ = own[0] if kind == "tied" else own[:, :1] if kind == "spherical" else own

    def _add_priors(self, rules: Rules, data: Sequences) -> None:
        kind, k, n = covariance.check_type(self.covariance_type), self.n_components, data.X.shape[1]
        covariance.check_size(kind, k, n)
        matrices, prior = (
            covariance.has_matrices(kind),
            as_floats("covars_prior", self.covars_prior),
        )
        if kind == "spherical" and prior.shape == (k,):
            prior = prior[:, None]
        weight = check_real("covars_weight", self.covars_weight) - (n if matrices else 1)
        sharing = k if kind == "tied" else 1
        rules.mean = check_prior("means_prior", self.means_prior, (k, n), -np.inf)
        rules.mean_weight = check_prior("means_weight", self.means_weight, (k, n))
        shape, low = ((k, n, n), -np.inf) if matrices and prior.size > 1 else ((k, n), 0)
        rules.scatter = np.asarray(check_prior("covars_prior", prior, shape, low) / sharing)
        rules.scatter_weight = np.asarray(max(weight, 0) / sharing)
        covariance.add_floor(rules, data.X, self.min_covar, kind)
        rules.tie = {"tied": "states", "spherical": "columns"}.get(kind, "nothing")

    def _initial_emission(self, start: Start, rules: Rules, letters: str) -> dict[str, Floats]:
        kind, rows = self.covariance_type, fill_missing(start.rows)
        members = start.gaussian_memberships(standardised(rows))
        means, pulls = cluster_means(rows, members), start.covariance_pulls()
        # Clusters say nothing of the spread about other means; and broad starts reach other optima.
        if "m" not in letters or start.number % 2:
            members, pulls = np.ones((len(rows), 1)), np.ones(1)
        own = covariance.initial_covariances(
            rows, members, pulls, rules.floor, covariance.has_matrices(kind)
        )
        own = np.broadcast_to(own, (start.n_states, *own.shape[1:]))
        return {
            "m": means,
            "c": own.mean(0) if kind == "tied" else own.mean(1) if kind == "spherical" else own,
        }

    def _n_emission_parameters(self, model: Model) -> int:
        _, means, _ = model.emission
        k, _, n = means.shape
        count = 1 if self.covariance_type == "tied" else k
        return k * n + count * covariance.n_free_entries(self.covariance_type, n)

    def _expected_rows(self, model: Model) -> Floats:
        _, means, _ = model.emission
        return means[:, 0]


def _compact(value: Floats, kind: str, n_states: int) -> Floats:
    """The free entries: shape (k, 1) if spherical, (k, n) if diagonal, (n, n) if tied."""
    is_stack = value.ndim == 3 and len(value) == n_states and value.shape[1] == value.shape[2] > 0
    if kind == "full" and is_stack:
        return value
    if kind == "tied":
        if is_stack and (value == value[0]).all():
            return value[0]
        if value.ndim == 2 and value.shape[0] == value.shape[1] > 0:
            return value
    elif kind != "full":
        own = value
        if is_stack and np.count_nonzero(value) == np.count_nonzero(value.diagonal(0, 1, 2)):
            own = value.diagonal(0, 1, 2)
        elif value.size == n_states and value.shape[:1] == (n_states,):
            own = value.reshape(n_states, 1)
        if own.ndim == 2 and len(own) == n_states and own.size:
            if kind == "diag":
                return own
            if np.array_equal(own.min(axis=1), own.max(axis=1), equal_nan=True):
                return own[:, :1]
    wanted = {
        "spherical": f"shape ({n_states},), or be {n_states} multiples of the identity",
        "diag": f"shape ({n_states}, n_features), or be {n_states} diagonal matrices",
        "tied": f"shape (n_features, n_features), or be {n_states} equal matrices",
        "full": f"shape ({n_states}, n_features, n_features)",
    }
    raise ValueError(f"{kind!r} covars_ must have {wanted[kind]}; got shape {value.shape}")
