"""Kernels on strings, to call for a Gram matrix or to pass as an estimator's ``kernel``."""

from abc import ABC, abstractmethod
from itertools import repeat
from typing import Any

import numpy as np

from statrs_py._base.estimator import Estimator
from statrs_py._inputs.parameters import check_flag, check_integer, check_real, require_unmasked
from statrs_py._statrs import kernels as _core
from statrs_py._types import Array, Floats

__all__ = ["SpectrumKernel", "StringKernel", "SubsequenceKernel"]


def check_strings(strings: Any, name: str = "X") -> Array:
    """A list, array, series or one-column frame of strings as a vector of ``str`` objects."""
    require_unmasked(name, strings)
    array = np.asarray(strings, dtype=object)
    if array.ndim == 0:
        raise TypeError(f"{name} must be a list of strings, got a {type(strings).__name__}")
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must be one column of strings, got shape {array.shape}")
    array = array.reshape(-1)
    if not all(map(isinstance, array, repeat(str))):
        row = next(row for row, item in enumerate(array) if not isinstance(item, str))
        raise TypeError(f"{name} must hold only strings, but row {row} is {array[row]!r:.60}")
    return array


class StringKernel(Estimator, ABC):
    """The base of the string kernels: callable, with ``get_params`` and ``set_params``."""

    length: int
    normalize: bool

    def __call__(self, X: Any, Y: Any = None) -> Floats:
        """The Gram matrix.

        Parameters
        ----------
        X : list, array, series or one-column frame of str
            The strings of the rows.
        Y : the same, optional
            The strings of the columns; by default ``X``.

        Returns
        -------
        ndarray of shape (len(X), len(Y))
        """
        columns = None if Y is None else check_strings(Y, "Y")
        return _core.string_gram(self, check_strings(X), columns)

    @abstractmethod
    def _checked_decay(self) -> float | None:
        """The weight of a gap, or None if there may be no gaps."""

    def _checked_parameters(self) -> tuple[int, float | None, bool]:
        """What the core reads."""
        length = check_integer("length", self.length, 1, 2**31 - 1)
        return length, self._checked_decay(), check_flag("normalize", self.normalize)


class SpectrumKernel(StringKernel):
    """Counts the pairs of equal substrings of ``length`` characters in two strings.

    Parameters
    ----------
    length : int, default=3
        The length of the substrings, in code points. A shorter string has no substrings, so its
        kernel with every string, itself included, is 0.
    normalize : bool, default=True
        Whether to divide ``k(s, t)`` by ``sqrt(k(s, s) * k(t, t))``.

    Examples
    --------
    >>> from statrs_py.kernels import SpectrumKernel
    >>> SpectrumKernel(2, normalize=False)(["banana", "bandana"], ["ananas", "x"])
    array([[8., 0.],
           [6., 0.]])
    """

    def __init__(self, length: int = 3, *, normalize: bool = True) -> None:
        self.length = length
        self.normalize = normalize

    def _checked_decay(self) -> None:
        return None


class SubsequenceKernel(StringKernel):
    """Sums the common subsequences of ``length`` characters, weighted down by their gaps.

    An occurrence of a subsequence that spans ``m`` characters has the weight ``decay ** m``. The
    kernel sums the products of these weights over all pairs of occurrences, one in each string.

    Parameters
    ----------
    length : int, default=3
        The length of the subsequences, in code points. A shorter string has no subsequences, so
        its kernel with every string, itself included, is 0.
    decay : float in (0, 1], default=0.5
        Near 0 only substrings count; at 1 gaps are free.
    normalize : bool, default=True
        Whether to divide ``k(s, t)`` by ``sqrt(k(s, s) * k(t, t))``.

    Examples
    --------
    >>> from statrs_py.kernels import SubsequenceKernel
    >>> SubsequenceKernel(2, decay=0.5, normalize=False)(["cat"], ["car", "cat"])
    array([[0.0625  , 0.140625]])
    """

    def __init__(self, length: int = 3, decay: float = 0.5, *, normalize: bool = True) -> None:
        self.length = length
        self.decay = decay
        self.normalize = normalize

    def _checked_decay(self) -> float:
        return check_real("decay", self.decay, 0, 1, "(]")
