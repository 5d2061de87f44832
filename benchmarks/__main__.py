"""Times statrs_py beside its peers, checks the answers, and prints a Markdown table."""

import argparse
import os
import pickle
import re
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import statrs_py
from benchmarks.measure import UnavailableError, measure
from benchmarks.row import OURS, all_rows

SAVED_PEERS = Path(__file__).parents[1] / "target" / "peer-measurements"


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="regular expression for row names")
    parser.add_argument("--list", action="store_true", help="name the rows and stop")
    parser.add_argument(
        "--limit", type=float, default=60, help="seconds after which a contender is stopped"
    )
    parser.add_argument(
        "--reuse-peers",
        action="store_true",
        help="while tuning: take the peers' figures from their last run on this machine",
    )
    return parser.parse_args()


def measure_peers(row, options):
    """The peers that ran. One that is slower than a finished peer is stopped: it cannot matter."""
    saved = SAVED_PEERS / row.name.encode().hex()
    if options.reuse_peers and saved.exists():
        return pickle.loads(saved.read_bytes())
    peers, limit = {}, options.limit
    for name in [name for name in row.contenders if name != OURS]:
        try:
            peers[name] = measure(row.name, name, limit)
        except (UnavailableError, RuntimeError) as error:
            print(f"{row.name}: {name} did not run: {error}", file=sys.stderr)
            continue
        if row.units is None:
            limit = min(limit, 2 * peers[name].seconds + 0.5)
    saved.parent.mkdir(parents=True, exist_ok=True)
    saved.write_bytes(pickle.dumps(peers))
    return peers


def cost(row, measurement):
    if row.units is None or measurement.timed_out:
        return measurement.seconds
    return measurement.seconds / row.units(measurement.answer)


def format_cost(row, measurement):
    seconds = cost(row, measurement)
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{'>' if measurement.timed_out else ''}{float(f'{seconds * scale:.3g}'):g} {unit}"


def format_memory(measurement):
    return "?" if measurement.peak_bytes is None else f"{measurement.peak_bytes / 1e6:.0f}"


def run_row(row, options):
    """Prints the row. Returns its ratio, if there is one, and whether our answer stood."""
    try:
        ours = measure(row.name, OURS, options.limit)
    except UnavailableError as error:
        print(f"{row.name}: skipped: {error}", file=sys.stderr)
        return None, True
    peers = measure_peers(row, options)
    if ours.timed_out or not peers:
        print(
            f"| {row.name} | {format_cost(row, ours)} | | | {format_memory(ours)} | unchecked | |"
        )
        return None, not ours.timed_out
    ranking = sorted(peers, key=lambda name: cost(row, peers[name]))
    answers = {name: peer.answer for name, peer in peers.items() if not peer.timed_out}
    disputed = {name: a for name, a in answers.items() if not row.agrees(ours.answer, a)}
    if disputed:
        print(f"{row.name}: our answer is {ours.answer}, but {disputed}", file=sys.stderr)
    fastest = peers[ranking[0]]
    ratio = cost(row, fastest) / cost(row, ours)
    timings = [f"{name} {format_cost(row, peers[name])}" for name in ranking]
    cells = [
        row.name,
        format_cost(row, ours),
        timings[0],
        f"{'>' if fastest.timed_out else ''}{ratio:.1f}x",
        f"{format_memory(ours)} / {format_memory(fastest)}",
        "DIFFERS" if disputed else "agrees" if answers else "unchecked",
        ", ".join(timings[1:]),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return ratio, not disputed


def main():
    options = parse_options()
    rows = [row for name, row in all_rows().items() if re.search(options.filter, name)]
    if not rows:
        sys.exit(f"no row matches {options.filter!r}; --list names them all")
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return
    # These would pin the peers' BLAS to a slower kernel.
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)

    statrs_py.show_config()
    print("\n| Row | Ours | Fastest peer | Ratio | Peak MB, ours / peer | Answer | Other peers |")
    print("|---|---|---|---|---|---|---|", flush=True)
    ratios, all_stood = defaultdict(list), True
    for row in rows:
        ratio, stood = run_row(row, options)
        all_stood &= stood
        if ratio is not None:
            ratios[row.work, row.target].append(ratio)

    print("\n| Work | Rows | Geometric mean | Worst | Target |\n|---|---|---|---|---|")
    for (work, target), values in ratios.items():
        mean, worst = geometric_mean(values), min(values)
        print(f"| {work} | {len(values)} | {mean:.1f}x | {worst:.1f}x | {target:g}x |")
    if not all_stood:
        sys.exit("\nAt least one of our answers differs from a peer's, or timed out.")


if __name__ == "__main__":
    main()
