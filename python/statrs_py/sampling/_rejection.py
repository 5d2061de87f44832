"""Sampling by rejection."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._inputs.arrays import Size, as_floats, output_shape
from statrs_py._inputs.parameters import check_real
from statrs_py._progress import Bar
from statrs_py._statrs import sampling as _core
from statrs_py._stats.law import Law, show_point
from statrs_py._stats.seeds import as_generator
from statrs_py._types import Array, Floats, Integers, RandomSource
from statrs_py.distributions import Uniform
from statrs_py.sampling._bound import Maximum, find_maximum
from statrs_py.sampling._overflow import overflow_as_nan

# Room above the largest ratio found, in case the search stopped just short of the top.
_MARGIN = 1.001

# Below this a run would in effect never end.
_LEAST_ACCEPTANCE = 1e-7

_BATCH_NUMBERS = 1 << 16


class RejectionSampler:
    """Exact draws from a density that lies under a multiple of a proposal's.

    Parameters
    ----------
    pdf : callable
        The target, normalised or not, on the proposal's support. It is a NumPy function of a batch
        of points, shape (n,) or (n, d); a function of one point, if ``vectorized=False``; or a
        compiled one.
    proposal
        One of ``statrs_py.distributions``, or a frozen SciPy one.
    bound : float, optional
        A number with ``pdf(x) <= bound * proposal.pdf(x)`` everywhere. By default it is searched
        for. Either way, a point that breaks it raises ``ValueError``.
    vectorized : bool

    Attributes
    ----------
    bound : float
    proposed, accepted : int
        Totals over all calls of `sample`.

    Examples
    --------
    >>> from statrs_py.distributions import Uniform
    >>> from statrs_py.sampling import RejectionSampler
    >>> sampler = RejectionSampler(lambda x: 6 * x * (1 - x), Uniform(0, 1))
    >>> draws = sampler.sample(100_000, rng=0)
    >>> round(sampler.bound, 2), round(sampler.acceptance_rate, 1)
    (1.5, 0.7)
    """

    def __init__(
        self, pdf: Any, proposal: Any, bound: float | None = None, *, vectorized: bool = True
    ) -> None:
        self._proposal = Law(proposal, "proposal")
        self._pdf = self._proposal.target(pdf, vectorized, "pdf")
        if bound is not None:
            bound = check_real("bound", bound, 0)
        with overflow_as_nan(self._pdf) as probe:
            self._maximum = find_maximum(probe, self._proposal)
        self.bound = self._bound_from(self._maximum) if bound is None else bound
        self.proposed = self.accepted = 0

    @property
    def acceptance_rate(self) -> float:
        """The share of proposals accepted so far; before any, an estimate of it."""
        if self.proposed:
            return self.accepted / self.proposed
        return math.exp(min(self._maximum.log_mean_ratio - math.log(self.bound), 0))

    def sample(self, size: Size = None, rng: RandomSource = None) -> Any:
        """Draws of that shape, with one more axis if the points are vectors; or one point."""
        shape, generator = output_shape(size, ()), as_generator(rng)
        # The draws might not meet a place where the bound fails, yet be biased by it.
        if self._maximum.log_ratio > math.log(self.bound):
            self._accept(self._maximum.point[None], np.array([self._maximum.density]), np.ones(1))
        wanted, law = math.prod(shape), self._proposal
        draws = np.empty((wanted, *law.shape), self._maximum.point.dtype)
        proposed = accepted = 0
        with Bar() as bar:
            while accepted < wanted:
                bar.show(accepted / wanted)
                rate = (accepted + 1) / (proposed + 1)
                if rate < _LEAST_ACCEPTANCE:
                    raise ValueError(
                        f"only {accepted} of {proposed} proposals were accepted: "
                        f"bound={self.bound:g} is far too high, or the proposal misses the target"
                    )
                count = min(
                    int(1.1 * (wanted - accepted) / rate) + 16, _BATCH_NUMBERS // law.dimension + 1
                )
                points = law.draw(count, generator)
                kept = self._accept(
                    points, self._pdf(points), Uniform(0, 1).sample(count, rng=generator)
                )
                room = draws[accepted : accepted + len(kept)]
                np.take(points, kept[: len(room)], axis=0, out=room, mode="clip")
                proposed, accepted = proposed + count, accepted + len(kept)
        self.proposed += proposed
        self.accepted += accepted
        draws = draws.reshape((*shape, *law.shape))
        return draws if draws.ndim else draws.item()

    def accepts(self, points: ArrayLike, uniforms: ArrayLike) -> Array:
        """Whether each of your own proposals is accepted: ``u * bound * q(x) < pdf(x)``."""
        points, uniforms = as_floats("points", points), as_floats("uniforms", uniforms)
        if uniforms.ndim != 1 or points.shape != (len(uniforms), *self._proposal.shape):
            raise ValueError(
                f"uniforms must be one per point, got shapes {uniforms.shape} and {points.shape}"
            )
        decisions = np.zeros(len(points), dtype=bool)
        decisions[self._accept(points, self._pdf(points), uniforms)] = True
        return decisions

    def __repr__(self) -> str:
        return f"<RejectionSampler: bound {self.bound:.6g}, accepts {self.acceptance_rate:.1%}>"

    def _accept(self, points: Array, densities: Floats, uniforms: Floats) -> Integers:
        log_proposals = self._proposal.log_density(points)
        kept, failure = _core.accept(densities, log_proposals, uniforms, math.log(self.bound))
        if failure is None:
            return kept
        density, where = densities[failure], f"at x = {show_point(points[failure])}"
        if not 0 <= density < math.inf:
            raise ValueError(f"pdf is {density} {where}")
        with np.errstate(over="ignore"):
            ratio = np.exp(np.log(density) - log_proposals[failure])
        raise ValueError(
            f"bound={self.bound:.9g} is too low: {where}, pdf is {density:.9g}, which is "
            f"{ratio:.9g} times the proposal's density"
        )

    def _bound_from(self, maximum: Maximum) -> float:
        where = f"at x = {show_point(maximum.point)}"
        if maximum.log_ratio == -math.inf:
            # Calling it unguarded lets the function's own exception through.
            value = self._pdf(maximum.point[None])[0]
            raise ValueError(
                f"pdf is nowhere positive where the proposal draws: it is {value} {where}. "
                "Values under 1e-290 count as 0, so rescale a pdf that is that small"
            )
        if not maximum.log_mean_ratio - maximum.log_ratio > math.log(_LEAST_ACCEPTANCE):
            raise ValueError(
                f"no usable bound exists: {where}, pdf is {maximum.density:.3g}, which is "
                f"e**{maximum.log_ratio:.4g} times the proposal's density. Use a proposal that "
                "covers that place, with tails at least as heavy as the target's"
            )
        return check_real(
            "the bound found", _MARGIN * float(np.exp(min(maximum.log_ratio, 709))), 0, 8e307
        )
