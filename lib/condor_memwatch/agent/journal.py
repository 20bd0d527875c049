"""Output: the journal, which is two files of bounded size under HTCondor's LOG."""

from __future__ import annotations

import collections
import contextlib
import os
import time
from collections.abc import Iterator

from ..decide.decision import Decision
from ..decide.entry import STORY_S, Entry
from ..decide.tick import Feedback
from ..publish import journal

NAME = "MemwatchJournal"
LARGEST_FILE = 4 << 20
_MOST_WAITING = 100
_RETRY_S = 5


def paths(folder: str) -> list[str]:
    """The older one first."""
    return [f"{folder}/{NAME}.old", f"{folder}/{NAME}"]


class Journal:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._waiting: collections.deque[bytes] = collections.deque(maxlen=_MOST_WAITING)
        self._problem, self._retry_s = "", 0.0

    def recall(self) -> Iterator[Entry]:
        """The recent entries that have victims, and then the last change of state."""
        last_change = []
        for path in paths(self._folder) if self._folder else ():
            with contextlib.suppress(OSError), open(path, "rb") as file:
                if time.time() - os.fstat(file.fileno()).st_mtime > STORY_S:
                    continue
                # Parsing every line would keep the gate waiting.
                for line in file:
                    if b'"victims":' in line:
                        yield from _whole([line])
                    elif b'"event":"state"' in line:
                        last_change = [line]
        yield from _whole(last_change)

    def __call__(self, decision: Decision) -> Feedback:
        for entry in decision.entries if self._folder else ():
            named = entry._replace(node=entry.node or os.uname().nodename)
            self._waiting.append(journal.line(named).encode())
        if self._waiting and decision.tick.now_s >= self._retry_s:
            try:
                while self._waiting:
                    self._append(self._waiting[0])
                    self._waiting.popleft()
                self._problem = ""
            except OSError as error:
                self._problem = f"cannot write {self._folder}/{NAME}: {error.strerror}"
                self._retry_s = decision.tick.now_s + _RETRY_S
        return Feedback(self._problem)

    def _append(self, line: bytes) -> None:
        old, path = paths(self._folder)
        if os.path.exists(path) and os.path.getsize(path) + len(line) >= LARGEST_FILE:
            os.replace(path, old)
        with open(path, "a+b") as file:
            # A crash or a full disk may have left a line without its end.
            size = file.tell()
            is_torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" * is_torn + line)


def _whole(lines: list[bytes]) -> Iterator[Entry]:
    for line in lines:
        with contextlib.suppress(ValueError):
            yield journal.parse(line.decode())
