"""Times statrs_py beside its peers, checks the answers, and prints a Markdown table."""

import argparse
import os
import re
import sys

import statrs_py
from benchmarks.measure import UnavailableError, measure
from benchmarks.results import ROW_HEADING, Result, summary
from benchmarks.row import OURS, all_rows
from statrs_py._statrs import runtime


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


def measure_peers(row, limit):
    """The peers that ran. One that is slower than a finished peer is stopped: it cannot matter."""
    peers = {}
    for name in [name for name in row.contenders if name != OURS]:
        try:
            peers[name] = measure(row.name, name, limit)
        except (UnavailableError, RuntimeError) as error:
            print(f"{row.name}: {name} did not run: {error}", file=sys.stderr)
            continue
        if row.units is None:
            limit = min(limit, 2 * peers[name].seconds + 0.5)
    return peers


def run_row(row, options):
    ours = at_avx2 = measure(row.name, OURS, options.limit)
    if ours.timed_out:
        raise RuntimeError(f"we took more than {options.limit:g} s")
    if runtime.simd_level() == "avx512":
        at_avx2 = measure(row.name, OURS, options.limit, simd_level="avx2")
    earlier = Result.load(row) if options.reuse_peers else None
    peers = earlier.peers if earlier else measure_peers(row, options.limit)
    if not peers:
        raise UnavailableError("no peer ran")
    result = Result(row, ours, at_avx2, peers)
    result.save()
    return result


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
    print(f"\n{ROW_HEADING}", flush=True)
    results, failures = [], []
    for row in rows:
        try:
            results.append(result := run_row(row, options))
        except UnavailableError as error:
            print(f"{row.name}: skipped: {error}", file=sys.stderr)
            continue
        except RuntimeError as error:
            failures.append(f"{row.name}: {error}")
            continue
        print(result.line(), flush=True)
        if result.disputes:
            failures.append(
                f"{row.name}: our answer is {result.ours.answer}, but {result.disputes}"
            )
    print(f"\n{summary(results)}")
    if failures:
        sys.exit("\n".join(["\nFAILED", *failures]))


if __name__ == "__main__":
    main()
