"""What a run found for one row, its place on disk, and its line in a table."""

import pickle
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from benchmarks.measure import Measurement
from benchmarks.row import Row

FOLDER = Path(__file__).parents[1] / "target" / "measurements"

ROW_HEADING = (
    "| Row | Ours | Fastest peer | Ratio | At AVX2 | Peak MB, ours / peer | Other peers |\n"
    "|---|---|---|---|---|---|---|"
)

# Work without a target of its own may take this much longer per call than a peer.
ALLOWANCE_SECONDS = 2e-6


@dataclass
class Result:
    row: Row
    ours: Measurement
    at_avx2: Measurement
    peers: dict[str, Measurement]

    @classmethod
    def load(cls, row):
        """The row's last result on this machine, or None."""
        path = FOLDER / row.name.encode().hex()
        return cls(row, *pickle.loads(path.read_bytes())) if path.exists() else None

    def save(self):
        FOLDER.mkdir(parents=True, exist_ok=True)
        measurements = self.ours, self.at_avx2, self.peers
        (FOLDER / self.row.name.encode().hex()).write_bytes(pickle.dumps(measurements))

    def cost(self, measurement):
        if self.row.units is None or measurement.timed_out:
            return measurement.seconds
        return measurement.seconds / float(self.row.units(measurement.answer))

    @property
    def ranking(self):
        return sorted(self.peers, key=lambda name: self.cost(self.peers[name]))

    @property
    def fastest(self):
        return self.peers[self.ranking[0]]

    @property
    def ratio(self):
        return self.cost(self.fastest) / self.cost(self.ours)

    @property
    def ratio_at_avx2(self):
        return self.cost(self.fastest) / self.cost(self.at_avx2)

    @property
    def is_short(self):
        """Below a third of a target or below 2x; without a target, slower than the peer."""
        if self.row.target == 1:
            return self.cost(self.ours) > self.cost(self.fastest) + ALLOWANCE_SECONDS
        return self.ratio < max(self.row.target / 3, 2)

    @property
    def disputes(self):
        """The answers of the peers that did better than we did."""
        finished = {name: peer.answer for name, peer in self.peers.items() if not peer.timed_out}
        return {n: a for n, a in finished.items() if not self.row.agrees(self.ours.answer, a)}

    def line(self):
        timings = [f"{name} {self._time(self.peers[name])}" for name in self.ranking]
        bound = ">" if self.fastest.timed_out else ""
        ratio = bound + times(self.ratio)
        return table_line(
            self.row.name,
            self._time(self.ours),
            timings[0],
            f"**{ratio}**" if self.is_short else ratio,
            bound + times(self.ratio_at_avx2),
            f"{megabytes(self.ours)} / {megabytes(self.fastest)}",
            ", ".join(timings[1:]),
        )

    def _time(self, measurement):
        return (">" if measurement.timed_out else "") + duration(self.cost(measurement))


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def times(ratio):
    return f"{ratio:.1f}x" if ratio < 100 else f"{ratio:.0f}x"


def megabytes(measurement):
    return "?" if measurement.peak_bytes is None else f"{measurement.peak_bytes / 1e6:.0f}"


def table_line(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def by_work(results):
    groups = defaultdict(list)
    for result in results:
        groups[result.row.work, result.row.target].append(result)
    return groups


def summary(results):
    lines = [
        table_line("Work", "Rows", "Geometric mean", "At AVX2", "Worst", "Target", "Short in"),
        "|---|---|---|---|---|---|---|",
    ]
    for (work, target), group in by_work(results).items():
        mean = geometric_mean(result.ratio for result in group)
        at_avx2 = geometric_mean(result.ratio_at_avx2 for result in group)
        worst = min(result.ratio for result in group)
        n_short = sum(result.is_short for result in group)
        short = ["mean"] * (1 < target > mean) + [f"{n_short} of the rows"] * (n_short > 0)
        figures = map(times, (mean, at_avx2, worst))
        lines.append(table_line(work, len(group), *figures, f"{target:g}x", ", ".join(short)))
    return "\n".join(lines)
