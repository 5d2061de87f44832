"""The pytest plugin that sorts each test's outcome under a heading."""

import contextlib
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import statrs_py
from tests.peers.reasons import NOT_OFFERED, WORDING

PASSED = "passed"
UNACCOUNTED = "UNACCOUNTED"
SKIPPED = "skipped by the peer"
NOT_OURS = "ran none of our code"
_OUR_FOLDER = str(Path(statrs_py.__file__).parent)


class Accountant:
    """A failure with an entry becomes an expected one; any other fails the run.

    Attributes
    ----------
    counts : dict
        For each test file, the number of tests under each heading.
    unaccounted : list
        The file, name and error of each test that failed without an entry.
    used : set
        The entries that some test needed.
    """

    def __init__(self, entries):
        self.entries = entries
        self.counts = defaultdict(Counter)
        self.unaccounted = []
        self.used = set()
        self._ran_ours = False
        self._other_words = []

    def pytest_configure(self, config):
        patch = pytest.MonkeyPatch()
        config.add_cleanup(patch.undo)
        patch.setattr(pytest, "raises", self._lenient(pytest.raises, lambda got: [got.value]))
        patch.setattr(pytest, "warns", self._lenient(pytest.warns, _messages))

    def _lenient(self, expect, said):
        """``expect``, but noting words that do not match, so that the rest of the test is run."""

        @contextlib.contextmanager
        def noting(kind, match):
            with expect(kind) as caught:
                yield caught
            texts = list(map(str, said(caught)))
            if not any(re.search(match, text) for text in texts):
                self._other_words.append(f"wording: expected {match!r}, got {texts}")

        def lenient(*args, match=None, **kwargs):
            return expect(*args, **kwargs) if match is None else noting(*args, match)

        return lenient

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        kept = []
        for item in items:
            entry = self._find(item, lambda reason: reason == NOT_OFFERED)
            if entry:
                self.counts[item.path.stem][entry.heading] += 1
            else:
                kept.append(item)
        items[:] = kept

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self):
        self._ran_ours, self._other_words = False, []
        sys.setprofile(self._watch)
        try:
            return (yield)
        finally:
            sys.setprofile(None)

    def _watch(self, frame, event, argument):
        if frame.f_code.co_filename.startswith(_OUR_FOLDER):
            self._ran_ours = True
            sys.setprofile(None)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if report.when == "call" or not report.passed:
            self.counts[item.path.stem][self._judge(item, call, report)] += 1
        return report

    def _judge(self, item, call, report):
        if report.skipped:
            return SKIPPED
        if report.passed and not self._other_words:
            return PASSED if self._ran_ours else NOT_OURS
        entry = self._find(item, lambda reason: report.passed or reason != WORDING)
        if entry:
            report.outcome, report.wasxfail = "skipped", entry.reason
            return entry.heading
        if report.passed:
            report.outcome, report.longrepr = "failed", "\n".join(self._other_words)
            cause = self._other_words[0]
        else:
            cause = call.excinfo.exconly() if call.excinfo else str(report.longrepr)
        self.unaccounted.append((item.path.stem, _name(item), " ".join(cause.split())))
        return UNACCOUNTED

    def _find(self, item, is_allowed):
        for entry in self.entries:
            if is_allowed(entry.reason) and entry.covers(item.path.stem, _name(item)):
                self.used.add(entry)
                return entry
        return None


def _name(item):
    return item.nodeid.split("::", 1)[1]


def _messages(caught):
    return [warning.message for warning in caught]
