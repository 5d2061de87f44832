"""How often adaptive integration's 95% interval covers the truth, and its error beside vegas's.

    python -m benchmarks.integration [--size 1e5] [--seeds 300] [--rtol R | --vegas] [names]

Any part of a name selects it. A run is honest if its interval covers the truth, or it warns. Errors
are relative, and the root mean square over the seeds. With ``--vegas`` the columns are errors at
equal calls.
"""

import argparse
import warnings

import numpy as np

from benchmarks.integrands import INTEGRALS
from statrs_py.montecarlo import MonteCarloWarning


def error(integral, means):
    return f"{np.sqrt(np.mean((np.array(means) / integral.value - 1) ** 2)):.1e}"


def our_runs(integral, seeds, **options):
    """Each run's mean, whether it covers the truth, and whether it warned."""
    for seed in seeds:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", MonteCarloWarning)
            estimate = integral.ours(rng=seed, **options)
        low, high = estimate.interval()
        yield estimate.mean, low <= integral.value <= high, bool(caught)


def coverage(integral, seeds, **options):
    runs = our_runs(integral, seeds, adaptive=True, **options)
    means, covers, warns = map(np.array, zip(*runs, strict=True))
    shares = [f"{flags.mean():.1%}" for flags in (covers, warns, covers | warns)]
    return [*shares, error(integral, means)]


def errors(integral, seeds, size):
    ours = [
        [mean for mean, *_ in our_runs(integral, seeds, size=size, **options)]
        for options in ({"adaptive": True}, {"sobol": True})
    ]
    peer = [integral.by_vegas(size, seed)[0] for seed in seeds]
    return [error(integral, means) for means in (*ours, peer)]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.integration", description=__doc__)
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--size", type=lambda text: int(float(text)), default=100_000)
    parser.add_argument("--seeds", type=int, default=300)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--rtol", type=float, help="run to this tolerance, not to a size")
    mode.add_argument("--vegas", action="store_true")
    options = parser.parse_args()
    goal = {"rtol": options.rtol} if options.rtol else {"size": options.size}
    columns = (
        ["adaptive", "sobol", "vegas"] if options.vegas else ["Covers", "Warns", "Honest", "Error"]
    )
    print("| Integral |", " | ".join(columns), "|\n|" + "---|" * (len(columns) + 1))
    for name, integral in INTEGRALS.items():
        if any(part in name for part in options.names):
            cells = (errors if options.vegas else coverage)(integral, range(options.seeds), **goal)
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
