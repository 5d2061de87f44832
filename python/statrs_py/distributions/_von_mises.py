"""The von Mises law of an angle."""

import numpy as np
from numpy.typing import ArrayLike

from statrs_py.distributions._arguments import Domain, Values
from statrs_py.distributions._base import Continuous
from statrs_py.distributions._summaries import quadrature


class VonMises(Continuous):
    """The distribution of an angle, with density in proportion to ``exp(kappa cos(x - mu))``.

    The density repeats every turn, so it takes any angle. Draws, tails, quantiles and moments are
    those of the one turn from ``mu - pi`` to ``mu + pi``.

    Parameters
    ----------
    mu : float or array_like
        The mean direction, in radians.
    kappa : float or array_like
        The concentration. At 0 the law is uniform, and a large one is about one over the variance.

    Examples
    --------
    >>> low, high = VonMises(3, kappa=10).interval(0.95)
    >>> print(f"{low:.2f} to {high:.2f}")
    2.36 to 3.64
    """

    _law = "von_mises"
    _domains = (
        Domain("mu", -1e6, 1e6, "from -1e6 to 1e6"),
        Domain("kappa", 0.0, 1e300, "from 0 to 1e300"),
    )

    def __init__(self, mu: ArrayLike, kappa: ArrayLike) -> None:
        super().__init__(mu, kappa)

    def _mean(self, mu: Values, kappa: Values) -> Values:
        return mu

    def _variance(self, mu: Values, kappa: Values) -> Values:
        return self._moments(kappa)[0]

    def _entropy(self, mu: Values, kappa: Values) -> Values:
        return self._moments(kappa)[1]

    def _moments(self, kappa: Values) -> tuple[Values, Values]:
        """By quadrature, out to where the density has fallen by e⁻⁵⁰."""
        reach = 2 * np.arcsin(np.minimum(5 / np.sqrt(abs(kappa)), 1))
        nodes, weights = quadrature(40)
        fall = 2 * kappa * np.sin(nodes * reach / 2) ** 2
        mass = weights * np.exp(-fall)
        total = mass.sum(axis=0)
        variance = reach**2 * (mass * nodes**2).sum(axis=0) / total
        return variance, np.log(2 * reach * total) + (mass * fall).sum(axis=0) / total
