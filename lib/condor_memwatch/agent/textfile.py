"""Output: the file that node_exporter reads, if the admin named one."""

from __future__ import annotations

from ..decide.decision import Decision
from ..decide.tick import Feedback
from ..files import write_atomically
from ..publish import classad, prometheus


class Textfile:
    def __init__(self, path: str | None) -> None:
        self._path = path
        self._problem = ""

    def __call__(self, decision: Decision) -> Feedback:
        if self._path and decision.print_now:
            values = classad.values_of(decision)
            text = prometheus.textfile(values, decision.verdict, len(decision.problems))
            try:
                write_atomically(self._path, text)
                self._problem = ""
            except OSError as error:
                self._problem = f"cannot write MEMWATCH_TEXTFILE {self._path}: {error.strerror}"
        return Feedback(self._problem)
