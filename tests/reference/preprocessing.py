"""Encoding a table, one column at a time. A column is a list, with None where a cell is missing."""

from collections import Counter

import numpy as np


def encode_table(train, test, drop_first=False, min_frequency=1, max_categories=None):
    """The outputs for ``test`` by name, as learnt from ``train``. Both map names to columns."""
    outputs = {}
    for name, column in train.items():
        present = [cell for cell in column if cell is not None]
        if present and not isinstance(present[0], str | bool):
            outputs[name] = standardised(present, test[name])
        else:
            groups = group_levels(present, min_frequency, max_categories)
            for label, levels in groups[drop_first:]:
                outputs[f"{name}_{label}"] = [cell in levels for cell in test[name]]
        if len(present) < len(column):
            outputs[f"{name}_missing"] = [cell is None for cell in test[name]]
    return {name: np.array(values, dtype=float) for name, values in outputs.items()}


def standardised(present, cells):
    if min(present) == max(present):
        return np.zeros(len(cells))
    mean, sd = np.mean(present), np.std(present)
    return [0 if cell is None else (cell - mean) / sd for cell in cells]


def group_levels(present, min_frequency, max_categories):
    """A label and its levels, for each output. Equally rare levels are pooled in order."""
    counts = Counter(present)
    by_rarity = sorted(counts, key=lambda level: (counts[level], level))
    frequent = [level for level in by_rarity if counts[level] >= min_frequency]
    while max_categories is not None and len(frequent) + 1 > max_categories:
        frequent.pop(0)
    pool = [level for level in counts if level not in frequent]
    return [(level, [level]) for level in sorted(frequent)] + [("infrequent", pool)] * bool(pool)
