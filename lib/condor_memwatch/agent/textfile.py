"""Output: the file that node_exporter reads, if the admin named one."""

from __future__ import annotations

import contextlib

from ..decide.decision import Decision
from ..decide.tick import Feedback
from ..files import write_atomically
from ..publish import prometheus
from ..settings import Settings

_LONGEST_FILE = 1 << 16


class Textfile:
    def __init__(self, settings: Settings) -> None:
        self._path, self._mode = settings.textfile, settings.mode
        self._problem = ""
        self._counts = prometheus.Counts()
        if self._path:
            with contextlib.suppress(OSError), open(self._path, errors="replace") as earlier:
                self._counts = prometheus.counts_in(earlier.read(_LONGEST_FILE))

    def __call__(self, decision: Decision) -> Feedback:
        if not self._path:
            return Feedback()
        before, self._counts = self._counts, self._counts.after(decision)
        if decision.print_now or self._counts != before:
            text = prometheus.decision_textfile(decision, self._mode, self._counts)
            try:
                write_atomically(self._path, text)
                self._problem = ""
            except OSError as error:
                self._problem = f"cannot write MEMWATCH_TEXTFILE {self._path}: {error.strerror}"
        return Feedback(self._problem)
