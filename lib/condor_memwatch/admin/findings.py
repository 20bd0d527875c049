"""One result of `check`."""

from __future__ import annotations

from typing import NamedTuple

OK, WARNING, CRITICAL, UNKNOWN = range(4)  # These are the exit codes that Nagios expects.
WORST_FIRST = (CRITICAL, UNKNOWN, WARNING, OK)


class Finding(NamedTuple):
    level: int
    message: str
    fix: str = ""
