"""Starting points for Baum-Welch, made from a sample of the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from statrs_py._inputs.sequences import Sequences
from statrs_py._statrs import hmm as _core
from statrs_py._types import Array, Floats, Integers
from statrs_py.hmm._arrays import normalised

_SAMPLE_ROWS = 2048
_LLOYD_ROUNDS = 6

# The most symbols, or small clusters, that are grouped by their context.
MOST_TO_GROUP = 256

# The extra probability of staying in a state, for successive starts.
_STICKINESS = (0.5, 0.0, 0.9, 0.0, 0.99)

# The start that looks for a constant regime, and the repeats that make one.
_CONSTANT_START = 2
_LEAST_REPEATS = 4


@dataclass
class Start:
    """What one start has to go on."""

    number: int
    rng: np.random.Generator
    n_states: int
    rows: Floats
    """The sample, with NaN wherever a cell is missing or not finite."""
    known: Integers
    """For each row of the sample, its state, or -1."""
    X: Array
    """All the rows."""
    successors: Integers
    """For each row of the sample, the index in ``X`` of the next in its sequence, or its own."""
    has_successor: Array

    @classmethod
    def draw(
        cls,
        count: int,
        rng: np.random.Generator,
        n_states: int,
        data: Sequences,
        labels: Integers | None,
        in_order: bool,
    ) -> list["Start"]:
        """``in_order`` says that each sequence is expected to pass through the states in turn."""
        size = min(max(_SAMPLE_ROWS, 16 * n_states), 8 * _SAMPLE_ROWS)
        indices = _some(np.arange(len(data.X)) if len(data.X) <= size else len(data.X), size, rng)
        edges = np.r_[0, len(data.X) if data.lengths is None else np.cumsum(data.lengths)]
        if labels is not None:
            indices = np.union1d(indices, _some(np.flatnonzero(labels >= 0), size, rng))
        known = by_position = np.full(len(indices), -1) if labels is None else labels[indices]
        if in_order and labels is None:
            position = np.interp(indices + 0.5, edges, np.arange(len(edges))) % 1
            by_position = (position * n_states).astype(np.int64)
        rows = finite_rows(data.X[indices])
        # Sorted, a sample that holds all the rows is the same whatever the order of the sequences.
        order = np.lexsort([by_position, *rows.T[:4]])
        has_successor = ~np.isin(indices[order] + 1, np.r_[edges, len(data.X)])
        successors = indices[order] + has_successor
        rows, guides = np.asfortranarray(rows[order]), (by_position[order], known[order])
        return [
            cls(number, rng, n_states, rows, guides[number % 2], data.X, successors, has_successor)
            for number in range(count)
        ]

    def transitions(self) -> Floats:
        stay = _STICKINESS[self.number % len(_STICKINESS)]
        if (self.known >= 0).all():
            return np.full((self.n_states, self.n_states), 1 / self.n_states)
        noise = self.rng.gamma(20.0 if stay else 1.0, size=(self.n_states, self.n_states))
        return stay * np.eye(self.n_states) + (1 - stay) * normalised(noise + 0.05)

    def memberships(self, features: Floats) -> Floats:
        """For each row and state, 1 if the row falls in that state's cluster."""
        # Every third start skips the polish, which would make them all alike.
        rounds = 0 if self.number % 3 == 2 else _LLOYD_ROUNDS
        return k_means(features, self.n_states, self.rng, rounds, self.known)

    def gaussian_memberships(self, features: Floats) -> Floats:
        """The same, but one start gives a state to a constant regime, which clusters would miss."""
        if (is_constant := self._in_constant_regime) is None:
            return self.memberships(features)
        members = np.zeros((len(features), self.n_states))
        members[is_constant, -1] = 1
        members[~is_constant, :-1] = k_means(
            features[~is_constant], self.n_states - 1, self.rng, _LLOYD_ROUNDS
        )
        return members

    def covariance_pulls(self) -> Floats:
        """How hard each state's covariance is drawn to the average: a constant regime's, hardly."""
        pulls = np.ones(self.n_states)
        if self._in_constant_regime is not None:
            pulls[-1] = 1e-5
        return pulls

    @cached_property
    def _in_constant_regime(self) -> Array | None:
        """The rows that hold the value, in one column, which most often lasts to the next row."""
        if self.number != _CONSTANT_START or self.n_states == 1 or self.known.max() >= 0:
            return None
        lasts = (self.rows == finite_rows(self.X[self.successors])) & self.has_successor[:, None]
        most, found = _LEAST_REPEATS - 1, None
        for column in np.flatnonzero(lasts.sum(axis=0) > most):
            own = self.rows[:, column]
            values, codes, counts = np.unique(own, return_inverse=True, return_counts=True)
            repeats, shares = np.bincount(codes, lasts[:, column]), counts / len(own)
            # An autocorrelation above 0.5, which a column that is constant throughout lacks.
            repeats[repeats / counts <= (1 + shares) / 2] = 0
            if repeats.max() > most:
                most, found = repeats.max(), own == values[repeats.argmax()]
        return found

    def memberships_by_context(self, n_cells: int) -> Floats:
        """The same from small clusters, grouped by which follow which and not by where they lie."""
        rows = fill_missing(self.rows)
        features = standardised(rows)
        cells = k_means(features, n_cells, self.rng, rounds=3)
        centres = cluster_means(features, cells)
        following = np.nan_to_num(standardised(finite_rows(self.X[self.successors]), like=rows))
        nearest = (np.sum(centres**2, axis=1) - 2 * following @ centres.T).argmin(axis=1)
        return cells @ self.group_by_context(cells.T @ np.eye(n_cells)[nearest])

    def group_by_context(self, pairs: Array) -> Floats:
        """Memberships of symbols, from the leading eigenvectors of the table of their pairs."""
        table = pairs + 1 / len(pairs)
        table += table.T
        roots = np.sqrt(table.sum(axis=1))
        values, vectors = np.linalg.eigh(table / np.outer(roots, roots))
        leading = np.argsort(-np.abs(values))[1 : self.n_states]
        points = vectors[:, leading] * values[leading]
        points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-12
        return k_means(points, self.n_states, self.rng, rounds=5)


def _some(population: Integers | int, size: int, rng: np.random.Generator) -> Integers:
    if isinstance(population, np.ndarray) and len(population) <= size:
        return population
    return rng.choice(population, size)


def finite_rows(rows: Floats) -> Floats:
    """Hides the values that the core will refuse, so that the error is the core's."""
    rows = rows.astype(np.float64)
    rows[np.abs(rows) > 1e150] = np.nan
    return rows


def fill_missing(rows: Floats) -> Floats:
    """The rows with each missing cell replaced by its column's mean."""
    missing = np.isnan(rows)
    if not missing.any():
        return rows
    means = np.nansum(rows, axis=0) / np.maximum((~missing).sum(axis=0), 1)
    return np.where(missing, means, rows)


def standardised(rows: Floats, like: Floats | None = None) -> Floats:
    """The rows less their mean and over their spread, or those of ``like``."""
    like = rows if like is None else like
    offsets = like - like[0]
    scale = offsets.std(axis=0)
    return (rows - like[0] - offsets.mean(axis=0)) / np.where(scale > 0, scale, 1)


def cluster_means(rows: Floats, members: Floats, pull: float = 1e-3) -> Floats:
    """Each cluster's mean, pulled to the overall mean as if by ``pull`` rows."""
    overall = rows.mean(axis=0)
    return overall + members.T @ (rows - overall) / (members.sum(axis=0) + pull)[:, None]


def k_means(
    points: Floats, k: int, rng: np.random.Generator, rounds: int, known: Integers | None = None
) -> Floats:
    """Memberships, 0 or 1, from greedy k-means++ and Lloyd's rounds. ``known`` rows stay put."""
    if known is None:
        known = np.full(len(points), -1)
    clusters = _core.k_means(np.ascontiguousarray(points.T), known, k, rounds, rng)
    return (clusters == np.arange(k)[:, None]).astype(np.float64).T
