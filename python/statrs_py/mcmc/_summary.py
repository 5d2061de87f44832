"""The table of a run's statistics, as text and as HTML."""

import html
import math
import unicodedata
from collections.abc import Sequence

from numpy.typing import ArrayLike

from statrs_py._inputs.arrays import as_floats
from statrs_py._statrs import mcmc as _core
from statrs_py._types import Floats

_STATISTICS = ("mean", "sd", "q5", "q50", "q95", "mcse", "ess_bulk", "ess_tail", "rhat")

# These are shown to the decimal place that the parameter's spread calls for.
_ROUNDED_BY_SPREAD = ("mean", "sd", "q5", "q50", "q95")
_FORMATS = {"mcse": ".2g", "ess_bulk": ".0f", "ess_tail": ".0f", "rhat": ".3f"}


class Summary(dict[str, Floats]):
    """A dictionary with one array per statistic, which prints as a table.

    The keys are ``mean``, ``sd``, the quantiles ``q5``, ``q50`` and ``q95``, ``mcse`` (of the
    mean), ``ess_bulk``, ``ess_tail`` and ``rhat``.

    Parameters
    ----------
    draws : array of shape (chains, draws, parameters)
    names : sequence of str

    Attributes
    ----------
    names : tuple of str
        The parameters, so that ``pandas.DataFrame(summary, index=summary.names)`` is the table.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py import mcmc
    >>> mcmc.Summary(np.arange(8.0).reshape(2, 4, 1), ["a"])["q50"]
    array([3.5])
    """

    def __init__(self, draws: ArrayLike, names: Sequence[str]) -> None:
        array, self.names = as_floats("draws", draws), tuple(map(str, names))
        if array.shape[2:] != (len(self.names),):
            raise ValueError(
                f"draws must have the shape (chains, draws, {len(self.names)}), with a parameter "
                f"for each of names, got {array.shape}"
            )
        super().__init__(zip(_STATISTICS, _core.describe(array, list(_STATISTICS)).T, strict=True))

    def __repr__(self) -> str:
        rows = self._cells()
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
        lines = []
        for name, *cells in rows:
            padded = name + " " * (widths[0] - _width(name))
            lines.append("  ".join([padded, *map(str.rjust, cells, widths[1:])]))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        heading, *rows = ([html.escape(cell) for cell in row] for row in self._cells())
        head = "".join(f"<th>{cell}</th>" for cell in heading)
        body = "".join(
            f"<tr><th>{name}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
            for name, *cells in rows
        )
        # The classes stop a notebook from typesetting whatever lies between two dollar signs.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        )

    def _cells(self) -> list[list[str]]:
        """The heading, and a row for each parameter."""
        rows = [["", *map(str, self)]]
        for index, name in enumerate(self.names):
            row = {key: values[index] for key, values in self.items()}
            # Heavy tails inflate the sd, and a discrete parameter's quantiles may coincide.
            spreads = row.get("sd", 0), float(row.get("q95", 0)) - float(row.get("q5", 0))
            spread = min((spread for spread in spreads if 0 < spread < math.inf), default=0)
            cells = [
                _rounded(value, spread)
                if key in _ROUNDED_BY_SPREAD
                else format(value, _FORMATS.get(key, ""))
                for key, value in row.items()
            ]
            rows.append([_printable(name), *cells])
        return rows


def _rounded(value: float, spread: float) -> str:
    """``value`` to about a thousandth of ``spread``, however far it is from 0."""
    if spread == 0 or not math.isfinite(value):
        return f"{value:.10g}"
    decimals = 2 - math.floor(math.log10(spread) - 0.5)
    if -4 <= decimals <= 7 and abs(value) < 1e15:
        return f"{value:z.{max(decimals, 0)}f}"
    digits = decimals + math.floor(math.log10(max(abs(value), spread)))
    return f"{value:.{min(digits, 16)}e}"


def _printable(name: str) -> str:
    """``name`` with line breaks and a terminal's control codes spelled out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in name)


def _width(text: str) -> int:
    """The columns that ``text`` takes in a terminal: none for an accent, two for an ideograph."""
    letters = [letter for letter in text if not unicodedata.combining(letter)]
    return len(letters) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in letters)
