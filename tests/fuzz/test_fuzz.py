import faulthandler
import os
import sys

import pytest

if sys.platform != "linux":
    pytest.skip("the caps on memory and time need Linux", allow_module_level=True)

from tests.fuzz import sandbox
from tests.fuzz.targets import TARGETS, Case, case_maker, recorded_calls

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.mark.parametrize("target", TARGETS)
def test_a_result_or_an_ordinary_exception(target):
    assert list(sandbox.find_faults(case_maker(target), range(2000))) == []


def test_every_entry_point_is_fuzzed():
    assert [name for name, heard in recorded_calls().items() if not heard] == []


def test_the_sandbox_notices_each_bad_ending(monkeypatch):
    def panic():
        raise RuntimeError("internal error")

    def spin():
        while True:
            pass

    monkeypatch.setattr(sandbox, "SECONDS_TO_FINISH", 1)
    steps = {
        "crash": [faulthandler.disable, os.abort],
        "ordinary": [lambda: 1 / 0, lambda: bytes(2 * sandbox.MEMORY_CAP)],
        "panic": [panic],
        "spin": [spin],
        "spin.max_iter = 99": [spin],
    }
    cases = [Case(*case) for case in steps.items()]
    assert list(sandbox.find_faults(cases.__getitem__, range(len(cases)))) == [
        "case 0: crash: a crash (-6)",
        "case 2: panic: a panic (internal error)",
        "case 3: spin: a hang",
    ]
