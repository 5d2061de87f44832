"""A table of statistics with a row for each parameter, as text, as HTML and as a data frame."""

import html
import math
import unicodedata
from typing import TYPE_CHECKING

from statrs_py._types import Floats

if TYPE_CHECKING:
    import pandas


class SummaryTable(dict[str, Floats]):
    """A dictionary with one array per statistic, and the ``names`` of the rows."""

    names: tuple[str, ...]

    def to_frame(self) -> "pandas.DataFrame":
        """The table as a pandas data frame, with ``names`` as its index."""
        import pandas

        return pandas.DataFrame(dict(self), index=list(self.names))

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
            rows.append([_printable(name), *self._format_row(row)])
        return rows

    def _format_row(self, row: dict[str, float]) -> list[str]:
        raise NotImplementedError


def rounded(value: float, spread: float) -> str:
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
