"""Why each test that fails may do so, from the files in ``accounts/``.

They hold a table for each test file, from a reason to the names of tests. A name covers all of that
test's parameters unless it gives some in brackets, and ``*`` stands for any text. The reasons:

``wording``
    The right error or warning comes in other words. The rest of the test must pass.
``asserted wording``
    The same, where the test compares the words by itself and so stops there.
``internals``
    It uses a private name of the peer's, or replaces one.
``not offered``
    It tests a class or function that we do not have. It is not run.
anything else
    A difference: the start of the first cell of its row in ``docs/differences.md``.
"""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

WORDING = "wording"
NOT_OFFERED = "not offered"
_COUNTED_AS = {
    WORDING: WORDING,
    "asserted wording": WORDING,
    "internals": "private internals",
    NOT_OFFERED: NOT_OFFERED,
}


@dataclass(frozen=True)
class Entry:
    suite: str
    reason: str
    pattern: str

    @property
    def heading(self):
        return _COUNTED_AS.get(self.reason, "listed difference")

    def covers(self, suite, test):
        if suite != self.suite:
            return False
        expression = ".*".join(map(re.escape, self.pattern.split("*")))
        return re.fullmatch(rf"{expression}(\[.*\])?", test, re.DOTALL) is not None


def read_entries():
    return [
        Entry(suite, reason, pattern)
        for path in sorted((Path(__file__).parent / "accounts").glob("*.toml"))
        for suite, table in tomllib.loads(path.read_text("utf-8")).items()
        for reason, patterns in table.items()
        for pattern in patterns
    ]


def undocumented(entries):
    """The reasons that claim to be a listed difference, and are not."""
    page = (Path(__file__).parents[2] / "docs" / "differences.md").read_text("utf-8")
    claims = {entry.reason for entry in entries} - set(_COUNTED_AS)
    return sorted(claim for claim in claims if f"\n| {claim}" not in page)
