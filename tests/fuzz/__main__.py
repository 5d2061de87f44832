"""Fuzzes for longer than the tests do, and prints each case that ends badly."""

import argparse
import sys

from tests.fuzz.sandbox import find_faults
from tests.fuzz.targets import TARGETS, case_maker

parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
parser.add_argument("target", choices=TARGETS)
parser.add_argument("--only", default="", help="regular expression for the functions or models")
parser.add_argument("--first", type=int, default=0, help="the number of the first case")
parser.add_argument("--cases", type=int, default=10_000)
options = parser.parse_args()

numbers = range(options.first, options.first + options.cases)
count = 0
for fault in find_faults(case_maker(options.target, options.only), numbers):
    print(fault, flush=True)
    count += 1
print(f"{count} of {len(numbers)} cases ended badly")
sys.exit(count > 0)
