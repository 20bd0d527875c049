"""Output: problems and missing kernel files, on standard error."""

from __future__ import annotations

import sys

from ..decide.decision import Decision
from ..decide.tick import Feedback
from ..text import printable

# The startd keeps our standard error in memory, so each complaint is made once, up to this many.
_MOST = 100


class Complaints:
    def __init__(self) -> None:
        self._made: set[str] = set()

    def __call__(self, decision: Decision) -> Feedback:
        for complaint in decision.complaints if decision.print_now else ():
            if complaint not in self._made and len(self._made) < _MOST:
                self._made.add(complaint)
                print(f"memwatch: {printable(complaint)}", file=sys.stderr, flush=True)
        return Feedback()
