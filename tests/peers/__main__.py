"""Runs scikit-learn's and SciPy's own tests on our classes, and counts the failures by reason.

A failure that tests/peers/accounts does not explain fails the run. Other options go to pytest:
`python -m tests.peers svm sparse -k nusvc --tb=short` runs two files, and shows the tracebacks.
"""

import argparse
import os
import sys
from collections import Counter, defaultdict

import pytest

from tests.peers import reasons
from tests.peers.plugin import NOT_OURS, SKIPPED, Accountant
from tests.peers.substitution import SUITES, path_of, put_ours_in

_LONGEST_CAUSE = 300


def parse_arguments():
    names = [suite.removeprefix("test_") for suite in SUITES]
    parser = argparse.ArgumentParser(
        prog="python -m tests.peers",
        description=__doc__,
        epilog=reasons.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("files", nargs="*", help=f"by default all: {', '.join(names)}")
    parser.add_argument("-k", default="", help="pytest's expression for the tests to run")
    options, for_pytest = parser.parse_known_args()
    if unknown := set(options.files) - set(names):
        parser.error(f"no test file {unknown.pop()!r}: choose from {', '.join(names)}")
    return [f"test_{name}" for name in options.files or names], options.k, for_pytest


def print_unaccounted(failures):
    """A line for each test and cause, however many parameters it has."""
    groups = defaultdict(list)
    for suite, name, cause in failures:
        groups[suite, name.split("[")[0], cause[:40]].append((name, cause))
    for (suite, *_), [(name, cause), *others] in groups.items():
        more = f" and {len(others)} more" if others else ""
        print(f"{suite} {name}{more}\n    {cause[:_LONGEST_CAUSE]}")


def print_counts(counts):
    def listed(counter):
        return ", ".join(f"{count} {heading}" for heading, count in counter.most_common())

    for suite, counter in sorted(counts.items()):
        print(f"{suite}: {listed(counter)}")
    total = sum(counts.values(), Counter())
    apart = Counter({key: total.pop(key, 0) for key in (reasons.NOT_OFFERED, NOT_OURS, SKIPPED)})
    print(f"\nOf {total.total()} tests of our classes: {listed(total)}")
    print(f"Not counted: {listed(apart)}")


def main():
    suites, expression, for_pytest = parse_arguments()
    accountant = Accountant([entry for entry in reasons.read_entries() if entry.suite in suites])
    put_ours_in()
    # Neither our settings nor our plugins apply, and nothing is written into the peers' folders.
    sys.dont_write_bytecode = True
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    root = path_of("test_naive_bayes").parents[2]
    settings = ["-c", os.devnull, f"--rootdir={root}", f"--confcutdir={root}", "-pno:cacheprovider"]
    output = ["-q", "--tb=no", "-rN", "--disable-warnings"]
    paths = [str(path_of(suite)) for suite in suites]
    status = pytest.main([*settings, *output, "-k", expression, *for_pytest, *paths], [accountant])

    print_unaccounted(accountant.unaccounted)
    print_counts(accountant.counts)
    if not expression:
        # Not a failure: each release of a peer has other tests.
        for entry in accountant.entries:
            if entry not in accountant.used:
                print(f"Not needed with these releases: {entry.suite} {entry.pattern}")
    undocumented = reasons.undocumented(accountant.entries)
    for reason in undocumented:
        print(f"No row of docs/differences.md starts with {reason!r}")
    return int(status) or len(undocumented) > 0


sys.exit(main())
