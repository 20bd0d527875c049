"""`condor_memwatch check`."""

from __future__ import annotations

import argparse

from ..admin import check
from ..admin.findings import UNKNOWN, Finding
from ..errors import MemwatchError
from .terminal import print_json, say

_LEVELS = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
_STYLES = ("green", "yellow", "red", "magenta")


def run(options: argparse.Namespace) -> int:
    try:
        findings = check.findings(options.timeout)
    except (MemwatchError, OSError) as error:
        findings = [Finding(UNKNOWN, str(error))]
    worst = findings[0] if findings else Finding(UNKNOWN, "the startd has no slots")
    if options.json:
        listed = [{**finding._asdict(), "level": _LEVELS[finding.level]} for finding in findings]
        print_json({"status": _LEVELS[worst.level], "findings": listed})
        return worst.level
    for finding in findings or [worst]:
        heading = (
            f"MEMWATCH {_LEVELS[finding.level]}" if finding is worst else _LEVELS[finding.level]
        )
        # Nagios would take a | for the start of the performance data.
        say(f"{heading}: {finding.message.replace('|', '/')}", _STYLES[finding.level])
        if finding.fix:
            say(f"  fix: {finding.fix}")
    return worst.level
