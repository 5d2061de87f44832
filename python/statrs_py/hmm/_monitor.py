"""The record of a fit."""

import math
import sys
from collections import deque

from statrs_py._base.state import Persistent


class ConvergenceMonitor(Persistent):
    """The log-likelihood before each iteration of a fit.

    To stop fits by a rule of your own, override ``converged`` and assign an instance to a model's
    ``monitor_``.

    Parameters
    ----------
    tol : float
        The gain in log-likelihood below which the fit has converged.
    n_iter : int
        The most iterations.
    verbose : bool
        Whether to print each report to standard error.

    Attributes
    ----------
    history : deque of float
    iter : int

    Examples
    --------
    >>> from statrs_py.hmm import ConvergenceMonitor
    >>> monitor = ConvergenceMonitor(tol=0.1, n_iter=10, verbose=False)
    >>> monitor.report(-5.0)
    >>> monitor.report(-4.99)
    >>> monitor.converged
    True
    """

    _template = "{iter:>10d} {log_prob:>16.8f} {delta:>+16.8f}"

    def __init__(self, tol: float, n_iter: int, verbose: bool) -> None:
        self.tol = tol
        self.n_iter = n_iter
        self.verbose = verbose
        self._reset()

    def __repr__(self) -> str:
        settings = f"tol={self.tol}, n_iter={self.n_iter}, verbose={self.verbose}"
        return f"{type(self).__name__}({settings}, iter={self.iter}, history={list(self.history)})"

    def _reset(self) -> None:
        self.history: deque[float] = deque()
        self.iter = 0

    @property
    def _gain(self) -> float:
        return self.history[-1] - self.history[-2] if len(self.history) > 1 else math.nan

    def report(self, log_prob: float) -> None:
        """Records one iteration."""
        self.history.append(log_prob)
        self.iter += 1
        if self.verbose:
            line = self._template.format(iter=self.iter, log_prob=log_prob, delta=self._gain)
            print(line, file=sys.stderr)

    @property
    def converged(self) -> bool:
        """Whether the fit should stop, even if only for lack of iterations.

        The model's ``converged_`` tells the two apart.
        """
        return self.iter == self.n_iter or self._gain < self.tol
