"""Text that is probably not the category or label it seems to be. Does not load scikit-learn."""

import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from statrs_py._inputs.categories import factorize
from statrs_py._types import Array

# A number as people or programs write it: 1,5  1 234.5  (12)  −3  12-  $5  5%  1e-3  12 kg  7k.
_UNIT = r"(\s[A-Za-z]{1,3}|[a-z]{1,3}|[KMB])?"
_SIGN, _CURRENCY = r"+\-\N{MINUS SIGN}\N{EN DASH}", "$€£¥₹"
_GROUPING = r"[,.'\N{RIGHT SINGLE QUOTATION MARK}\s]"
_NUMBER = re.compile(
    rf"""[\s'"=(<>{_SIGN}{_CURRENCY}]* ([A-Z]{{3}}\s)?
    ( (\d+ | \d{{1,3}} ({_GROUPING}\d\d\d?)* {_GROUPING}\d{{3}}) ([.,]\d*)? | [.,]\d+ )
    ([eED][{_SIGN}]?\d+)? {_UNIT} [\s")%\-{_CURRENCY}]*""",
    re.VERBOSE,
)
# A whole number that may be the name of a category: 3  01234  3.0  16 GB  2nd.
_CODE = re.compile(rf"-?\d+(\.0)?{_UNIT}")
# What stands for a missing number, as against a category beside the numbers, such as "5+".
_PLACEHOLDER = re.compile(r"\W*|#.*|n\W?a\W?|nan|null|none|missing|unknown", re.IGNORECASE)

# A day, perhaps with a time: 2024-01-31  2024-01-31T12:00Z  31.01.2024  1/31/24 9:30  31-Jan-2024.
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d? | \d\d?([-/. ])(\d\d?|[A-Za-z]{3})\3(\d\d){1,2}) ([ T]\d\d?:.*)?",
    re.VERBOSE,
)

# Whole numbers are as good as categories if they are this few, or each has this many rows.
_FEW_CODES = 20


def is_text(values: Array) -> bool:
    return len(values) > 0 and isinstance(values[0], str | bytes)


def has_numbers(distinct: Array) -> bool:
    """Whether a sample of a column's distinct values has text that reads as a number."""
    return any(map(_NUMBER.fullmatch, _sample(distinct, 32)))


def are_dates(distinct: Array) -> bool:
    """Whether a column's distinct values are too many for categories, and mostly read as dates."""
    sample = _sample(distinct, 5) if len(distinct) > _FEW_CODES else []
    return 2 * sum(_DATE.fullmatch(text) is not None for text in sample) > len(sample)


def _sample(distinct: Array, size: int) -> list[str]:
    return _decoded(distinct[:: len(distinct) // size + 1].tolist()) if is_text(distinct) else []


def find_unparsed_number(column: Any, name: str) -> str | None:
    """If a column of text holds quantities, the cell that best shows why it was not parsed."""
    distinct, codes = factorize(column, name)
    counts = np.bincount(codes[codes >= 0])
    texts = np.array(_decoded(distinct.tolist()), dtype=object)
    is_number, is_code = _matches(_NUMBER, texts), _matches(_CODE, texts)
    is_stray = ~is_number & (_matches(_PLACEHOLDER, texts) | (100 * counts < counts.sum()))
    is_word = ~is_number & ~is_stray
    if is_number.mean() <= 0.5 and counts[is_number].sum() <= counts.sum() / 2:
        return None
    if (is_code | is_word).all():
        is_padded = any(re.match(r"0\d", text) for text in texts)
        # A word among many numbers, however common, stands for one that is missing: "refused".
        are_common = not is_word.any() and len(texts) <= counts.sum() / _FEW_CODES
        if is_padded or are_common or len(texts) <= _FEW_CODES:
            return None
    suspects = [*texts[~is_number], *(text for text in texts if not _parses(text)), texts[0]]
    return suspects[0]


def warn_of_variants(distinct: Array, count: Callable[[], Array], name: str) -> None:
    """Warns of values that differ only in surrounding spaces, or in case if one is much rarer.

    ``count`` gives the rows of each value, and is called only if some are alike.
    """
    texts = distinct.tolist() if is_text(distinct) else []
    folded = _folded(texts)
    if len(set(folded)) == len(texts):
        return
    counts, commonest = count(), dict[str, int]()
    for index in np.argsort(-counts, kind="stable").tolist():
        common = commonest.setdefault(folded[index], index)
        is_spaced = texts[index].strip() == texts[common].strip()
        if index != common and (is_spaced or 3 * counts[index] <= counts[common]):
            _warn_of_pair(texts[index], texts[common], name)
            return


def by_folded_text(values: Array) -> dict[str, Any]:
    """Any text among the values, under its form without case or surrounding spaces."""
    texts = values.tolist() if is_text(values) else []
    return dict(zip(_folded(texts), texts, strict=True))


def warn_of_new_variants(unseen: Array, known: dict[str, Any], name: str) -> None:
    """Warns of a new value that folds to a known one. ``known`` is from `by_folded_text`."""
    new = by_folded_text(unseen)
    if alike := new.keys() & known.keys():
        _warn_of_pair(new[min(alike)], known[min(alike)], name)


def _warn_of_pair(rare: Any, common: Any, name: str) -> None:
    warnings.warn(
        f"{name} has {rare!r}, which differs from {common!r} only in letter case or surrounding "
        "spaces. They are kept apart: if they mean the same, strip the text and give it one case",
        stacklevel=2,
    )


def _decoded(texts: list[Any]) -> list[str]:
    """The texts are all strings or all bytes."""
    are_bytes = texts and isinstance(texts[0], bytes)
    return [text.decode(errors="replace") for text in texts] if are_bytes else texts


def _folded(texts: list[Any]) -> list[str]:
    return list(map(str.casefold, map(str.strip, _decoded(texts))))


def _matches(pattern: re.Pattern[str], texts: Array) -> Array:
    return np.array([pattern.fullmatch(text) is not None for text in texts], dtype=bool)


def _parses(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
