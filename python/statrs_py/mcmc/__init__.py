"""Markov chain Monte Carlo that tunes itself, and says when not to trust it."""

from statrs_py.mcmc._convergence import ConvergenceWarning
from statrs_py.mcmc._diagnostics import ess, mcse, rhat
from statrs_py.mcmc._gibbs import gibbs
from statrs_py.mcmc._metropolis import metropolis
from statrs_py.mcmc._nuts import nuts
from statrs_py.mcmc._result import Result
from statrs_py.mcmc._summary import Summary

__all__ = [
    "ConvergenceWarning",
    "Result",
    "Summary",
    "ess",
    "gibbs",
    "mcse",
    "metropolis",
    "nuts",
    "rhat",
]
