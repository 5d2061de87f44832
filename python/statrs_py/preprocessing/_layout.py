"""Where each column's cells go in the output, and what the output's columns are called."""

from collections.abc import Sequence

import numpy as np

from statrs_py._inputs.unseen import Known
from statrs_py._types import Array
from statrs_py.preprocessing._levels import Levels


class Layout:
    """Outputs follow the order of the columns: each one's number or levels, and then its flag.

    The core reads ``outputs``, in which each column that is not ignored has a run of ``lengths``
    entries: the output for a missing cell, and then for a number or for each category; or -1.
    """

    def __init__(self, kinds: list[str], has_missing: list[bool], levels: list[Levels]) -> None:
        self.numeric = [j for j, kind in enumerate(kinds) if kind == "numeric"]
        self.categorical = [j for j, kind in enumerate(kinds) if kind == "categorical"]
        self.levels = dict(zip(self.categorical, levels, strict=True))
        self.known = [Known(own.categories) for own in levels]
        self._used = sorted(self.numeric + self.categorical)

        outputs, lengths, first = [], [], 0
        for j in self._used:
            if j in self.levels:
                places = self.levels[j].outputs()
                run = np.where(places < 0, -1, first + places).tolist()
                first += int(places.max(initial=-1)) + 1
            else:
                run, first = [first], first + 1
            outputs += [first if has_missing[j] else -1, *run]
            lengths.append(1 + len(run))
            first += has_missing[j]

        self.is_numeric = np.array([j not in self.levels for j in self._used], dtype=bool)
        self.outputs = np.array(outputs, dtype=np.int32)
        self.lengths = np.array(lengths, dtype=np.int64)
        self.n_outputs = first

    def names(self, columns: Sequence[str]) -> Array:
        """The outputs' names, all different, from those of the input's columns."""
        labels: list[str] = []
        for j in self._used:
            labels.append(f"{columns[j]}_missing")
            if j in self.levels:
                labels += [f"{columns[j]}_{label}" for label in self.levels[j].labels()]
            else:
                labels.append(str(columns[j]))
        names = np.empty(self.n_outputs, dtype=object)
        names[self.outputs[self.outputs >= 0]] = np.array(labels, dtype=object)[self.outputs >= 0]
        of_numbers = self.outputs[self.lengths.cumsum()[self.is_numeric] - 1]
        return _made_distinct(names, of_numbers.tolist())


def _made_distinct(names: Array, favoured: list[int]) -> Array:
    """Appends _2, _3, … to each repeat of a name. The ``favoured`` positions count as the first."""
    taken = set(names)
    if len(taken) == len(names):
        return names
    last_suffix: dict[str, int] = {}
    for position in dict.fromkeys([*favoured, *range(len(names))]):
        name = names[position]
        if name not in last_suffix:
            last_suffix[name] = 1
            continue
        while names[position] in taken:
            last_suffix[name] += 1
            names[position] = f"{name}_{last_suffix[name]}"
        taken.add(names[position])
    return names
