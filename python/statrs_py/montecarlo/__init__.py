"""Monte Carlo means and integrals, each with an honest error bar."""

from statrs_py._stats.estimate import Estimate, MonteCarloWarning
from statrs_py.montecarlo._estimators import expectation, integrate, summarize

__all__ = ["Estimate", "MonteCarloWarning", "expectation", "integrate", "summarize"]
