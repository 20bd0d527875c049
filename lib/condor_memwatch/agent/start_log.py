"""Output: a line in the startd's own log for each turn of an incident.

The startd logs a cron job's standard error only when it is debugging, so the line is appended here.
"""

from __future__ import annotations

import contextlib
import os
import time

from ..decide.decision import Decision
from ..decide.tick import Feedback
from ..publish import journal


class StartLog:
    def __init__(self, path: str) -> None:
        self._path = path

    def __call__(self, decision: Decision) -> Feedback:
        for entry in decision.entries:
            if sentence := journal.sentence(entry):
                with contextlib.suppress(OSError):  # the journal has it, and reports a full disk
                    self._write(f"memwatch: {sentence}")
        return Feedback()

    def _write(self, line: str) -> None:
        if self._path == "SYSLOG":
            import syslog

            syslog.syslog(syslog.LOG_DAEMON | syslog.LOG_WARNING, line)
            return
        with open(os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK), "wb") as log:
            log.write(f"{time.strftime('%m/%d/%y %H:%M:%S')} {line}\n".encode())
