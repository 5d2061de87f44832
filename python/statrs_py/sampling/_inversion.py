"""Sampling by inversion."""

import math
import warnings
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import LowLevelCallable

from statrs_py._inputs.arrays import Size, as_floats, output_shape
from statrs_py._inputs.parameters import check_flag
from statrs_py._statrs import sampling as _core
from statrs_py._stats.density import Density
from statrs_py._stats.estimate import MonteCarloWarning
from statrs_py._stats.law import call_on_counts
from statrs_py._types import Array, Floats, RandomSource
from statrs_py.distributions import Categorical, Uniform
from statrs_py.sampling._lattice import MassTable, tabulate_pmf
from statrs_py.sampling._overflow import overflow_as_nan

_PROMISED_U_ERROR = 1e-10
_MOST_POINTS = 200


class InverseTransformSampler:
    """Draws from a univariate law by mapping uniforms through its quantile function.

    Give exactly one of ``pdf``, ``logpdf``, ``cdf``, ``pmf`` and ``ppf``. Except for ``ppf``, the
    function is called only while the sampler is built.

    Parameters
    ----------
    pdf : callable
        A density, normalised or not. It is never called at an end of the domain.
    logpdf : callable
        Its logarithm, up to a constant, for a density that would underflow or overflow.
    cdf : callable
        A distribution function, which may have jumps.
    pmf : callable or array
        Masses on the integers, normalised or not. An array starts at 0, or at the domain's low end.
    ppf : callable
        A quantile function, used as it is.
    domain : (low, high), default the whole line
        The law is restricted to this closed interval. Ends may be infinite.
    points : sequence of float, optional
        Places to look at closely: narrow peaks far from 0, poles, and points where the formula has
        no value.
    vectorized : bool
        Whether the function takes a NumPy array. If not, it takes one float, or for ``pmf`` one
        int. A compiled function ignores this.

    Attributes
    ----------
    domain : (float, float)
    mass : float
        The integral or sum that was found. For a normalised function, anything but 1 shows mass
        that lies outside the domain or was missed.
    log_mass : float
        Its logarithm, which is finite even where ``mass`` is 0 or infinite as a float.
    u_error : float
        An estimate of the largest ``|F(ppf(u)) - u|``. A warning says if it is above 1e-10.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py.sampling import InverseTransformSampler
    >>> sampler = InverseTransformSampler(pdf=lambda x: np.exp(-((x - 170) ** 2) / 200))
    >>> round(sampler.ppf(0.975), 4)
    189.5996
    >>> sampler.sample(1000, rng=0).shape
    (1000,)
    """

    def __init__(
        self,
        pdf: Any = None,
        *,
        logpdf: Any = None,
        cdf: Any = None,
        pmf: Any = None,
        ppf: Any = None,
        domain: tuple[float, float] | None = None,
        points: ArrayLike = (),
        vectorized: bool = True,
    ) -> None:
        functions = {"pdf": pdf, "logpdf": logpdf, "cdf": cdf, "pmf": pmf, "ppf": ppf}
        given = [name for name, f in functions.items() if f is not None]
        if len(given) != 1:
            raise TypeError(
                f"pass exactly one of pdf, logpdf, cdf, pmf and ppf, got {given or 'none'}"
            )
        self.domain = _check_domain(domain, may_be_point=pmf is not None)
        hints = _check_points(points, self.domain)
        vectorized = check_flag("vectorized", vectorized)
        self._inverse: _Polynomials | _Table | _Given
        if ppf is not None:
            self._inverse = _Given(Density(ppf, vectorized=vectorized, name="ppf"), self.domain)
        elif pmf is not None:
            self._inverse = _Table(pmf, vectorized, self.domain, hints)
        else:
            function = Density(functions[given[0]], vectorized=vectorized, name=given[0])
            self._inverse = _Polynomials(function, self.domain, hints)
        self.mass, self.u_error = self._inverse.mass, self._inverse.u_error
        self.log_mass = self._inverse.log_mass
        if self._inverse.warning:
            warnings.warn(self._inverse.warning, MonteCarloWarning, stacklevel=2)

    def sample(self, size: Size = None, rng: RandomSource = None) -> Any:
        """Draws of that shape, or one number. ``rng`` is a seed, a ``Generator`` or None."""
        if size is None:
            return self._inverse.sample(1, rng).item()
        shape = output_shape(size, ())
        return self._inverse.sample(math.prod(shape), rng).reshape(shape)

    def ppf(self, u: ArrayLike) -> Any:
        """The quantile of each ``u`` in [0, 1]."""
        uniforms = as_floats("u", u)
        if uniforms.size and not (uniforms.min() >= 0 and uniforms.max() <= 1):
            wrong = uniforms[~((uniforms >= 0) & (uniforms <= 1))][0]
            raise ValueError(f"u must be in [0, 1], got {wrong}")
        quantiles = self._inverse.ppf(uniforms.ravel()).reshape(uniforms.shape)
        return quantiles if uniforms.ndim else quantiles.item()

    def __repr__(self) -> str:
        return f"<InverseTransformSampler on {self.domain}, u-error {self.u_error:.0e}>"


class _Polynomials:
    """The quantile function of a pdf, logpdf or cdf, as polynomial pieces."""

    def __init__(self, function: Density, domain: tuple[float, float], points: list[float]) -> None:
        self.domain = domain
        is_cdf = function.name == "cdf"
        with overflow_as_nan(function) as probe:
            reach = (_just_below(probe, domain[0]), domain[1]) if is_cdf else domain
            self.pieces, mass, shift, self.u_error, peak = _core.invert(
                probe.callback, function.name, reach, points
            )
            self.log_mass = math.log(mass) + shift
            self.mass = float(np.exp(self.log_mass)) if shift else mass
        self.warning = None
        if peak is not None:
            self.warning = (
                f"{function.name} has a peak near x = {peak:.9g} so narrow that the search could "
                "have missed others like it; name every such place in points=, or pass a tighter "
                "domain="
            )
        elif self.u_error > _PROMISED_U_ERROR:
            self.warning = (
                f"the u-error is about {self.u_error:.1e}, not {_PROMISED_U_ERROR:.0e}, and mass "
                f"may have been missed: {function.name} is too rough, or has too few correct "
                "digits. Compute it in float64, or pass a tighter domain="
            )

    def sample(self, count: int, rng: RandomSource) -> Array:
        return _core.draw(self.pieces, count, rng)

    def ppf(self, uniforms: Floats) -> Array:
        return _core.quantiles(self.pieces, uniforms, self.domain)


def _just_below(cdf: Density, low: float) -> float:
    """Where a cdf starts, so that an atom at ``low`` counts, if the formula has a value there."""
    if math.isinf(low):
        return low
    below = math.nextafter(low, -math.inf)
    try:
        outside, inside = cdf([below, low])
    except ValueError:
        # How the math module says that an argument is out of range.
        return low
    return below if 0 <= outside < inside - 1e-12 else low


class _Table:
    """A law on consecutive integers."""

    def __init__(
        self, pmf: Any, vectorized: bool, domain: tuple[float, float], points: list[float]
    ) -> None:
        if callable(pmf) or isinstance(pmf, LowLevelCallable):
            function = Density(pmf, vectorized=vectorized, name="pmf")
            if not (vectorized or function.is_compiled):
                function = Density(lambda k: float(pmf(int(k))), vectorized=False, name="pmf")
            elif not function.is_compiled:
                function = Density(partial(call_on_counts, pmf), vectorized=True, name="pmf")
            with overflow_as_nan(function) as probe:
                table = tabulate_pmf(probe, *domain, points)
        else:
            table = MassTable(*_check_masses(pmf, domain))
        self.first, masses, self.u_error = table.first, table.masses, table.left_out
        self.warning = None
        self.mass = float(masses.sum())
        if not 0 < self.mass < math.inf:
            raise ValueError(f"pmf must have a positive, finite sum, got {self.mass}")
        self.log_mass = math.log(self.mass)
        self.law = Categorical(masses / self.mass)
        if self.u_error > _PROMISED_U_ERROR:
            self.warning = (
                f"about {self.u_error:.0e} of the mass of pmf lies outside the {len(masses)} "
                f"integers from {self.first} that were tabulated, and is never drawn; pass cdf= "
                "in its place, or a finite domain="
            )
        elif table.seems_partial:
            self.warning = (
                f"the masses found sum to {self.mass:.6g}. If pmf is normalised, the rest lies on "
                "integers that were not tried, and is never drawn: name them in points=. If not, "
                "divide it by that sum, or pass a domain= of at most 65,536 integers"
            )

    def sample(self, count: int, rng: RandomSource) -> Array:
        return self._shifted(self.law.sample(count, rng=rng))

    def ppf(self, uniforms: Floats) -> Array:
        return self._shifted(self.law.ppf(uniforms).astype(np.int64))

    def _shifted(self, indices: Array) -> Array:
        return np.add(indices, self.first, out=indices) if self.first else indices


class _Given:
    """The user's own quantile function."""

    mass, log_mass, u_error, warning = 1.0, 0.0, 0.0, None

    def __init__(self, function: Density, domain: tuple[float, float]) -> None:
        self.function, self.domain = function, domain
        uniforms = np.linspace(0, 1, 129)[1:-1]
        quantiles = self.ppf(uniforms)
        if np.any(falls := np.diff(quantiles) < 0):
            at = falls.argmax()
            raise ValueError(
                f"ppf must not fall, but it is {quantiles[at]} at u = {uniforms[at]} and "
                f"{quantiles[at + 1]} at u = {uniforms[at + 1]}; try 1 - u in place of u"
            )

    def sample(self, count: int, rng: RandomSource) -> Array:
        return self.ppf(Uniform(0, 1).sample(count, rng=rng))

    def ppf(self, uniforms: Floats) -> Array:
        quantiles = self.function(uniforms)
        low, high = self.domain
        if len(quantiles) and not (quantiles.min() >= low and quantiles.max() <= high):
            at = ((quantiles >= low) & (quantiles <= high)).argmin()
            raise ValueError(
                f"ppf is {quantiles[at]} at u = {uniforms[at]}, not in the domain {self.domain}"
            )
        return quantiles


def _check_domain(domain: Any, may_be_point: bool) -> tuple[float, float]:
    ends = as_floats("domain", (-math.inf, math.inf) if domain is None else domain)
    if ends.shape != (2,) or not (ends[0] < ends[1] or (may_be_point and ends[0] == ends[1])):
        raise ValueError(f"domain must be (low, high) with low below high, got {domain!r}")
    if np.any(np.isfinite(ends) & (np.abs(ends) > 1e140)):
        raise ValueError(f"the ends of domain must be infinite or within 1e140, got {domain!r}")
    return float(ends[0]), float(ends[1])


def _check_points(points: ArrayLike, domain: tuple[float, float]) -> list[float]:
    places = as_floats("points", points).ravel()
    if len(places) > _MOST_POINTS:
        raise ValueError(f"points may name at most {_MOST_POINTS} places, got {len(places)}")
    if not np.all((domain[0] <= places) & (places <= domain[1]) & (np.abs(places) <= 1e140)):
        raise ValueError(f"points must be finite and within the domain {domain}, got {points!r}")
    return places.tolist()


def _check_masses(pmf: Any, domain: tuple[float, float]) -> tuple[int, Floats]:
    """The first integer and the masses of a ``pmf`` that is an array."""
    masses = as_floats("pmf", pmf)
    if masses.ndim != 1:
        raise ValueError(f"pmf must be a function or a 1D array, got shape {masses.shape}")
    if not np.all(valid := np.isfinite(masses) & (masses >= 0)):
        raise ValueError(f"pmf is {masses[valid.argmin()]} at index {valid.argmin()}")
    first = math.ceil(domain[0]) if math.isfinite(domain[0]) else 0
    if abs(first) > 2**53:
        raise ValueError(f"domain must start between -2**53 and 2**53, got {domain[0]}")
    if math.isfinite(domain[1]) and first + len(masses) - 1 != math.floor(domain[1]):
        raise ValueError(f"pmf has {len(masses)} masses, not one for each integer of {domain}")
    return first, masses
