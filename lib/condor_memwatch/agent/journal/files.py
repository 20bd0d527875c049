"""Where entries are written: two files of bounded size under LOG, and the startd's own log."""

from __future__ import annotations

import collections
import contextlib
import os
import time
from collections.abc import Callable, Iterator

from ...attributes import INCIDENTS_ADVERTISED_S
from ...files import read_bounded
from ..errands import Chore
from ..logfile import LogFile
from . import entries
from .entries import Entry

NAME = "MemwatchJournal"
_MOST_WAITING = 100


class JournalFiles:
    def __init__(self, folder: str, startd_log: str, is_private: Callable[[], bool]) -> None:
        """The journal is private where it names processes that /proc would not show others."""
        path = f"{folder}/{NAME}"
        self._file = LogFile("write the journal", path, ".old", _MOST_WAITING, is_private)
        self._startd_log = startd_log
        self._for_startd_log: collections.deque[Entry] = collections.deque(maxlen=_MOST_WAITING)

    def recent_news(self) -> Iterator[Entry]:
        """The last week's entries that have victims, and then the last change of state."""
        lines = []
        for path in (self._file.old_path, self._file.path):
            with contextlib.suppress(OSError):
                if time.time() - os.stat(path).st_mtime <= INCIDENTS_ADVERTISED_S:
                    lines += read_bounded(path).split("\n")
        # To parse every line would take seconds.
        with_victims = [line for line in lines if 'victims":' in line]
        changes = [line for line in lines if '"event":"state"' in line]
        for line in with_victims + changes[-1:]:
            with contextlib.suppress(ValueError):
                yield entries.parse(line)

    def add(self, entry: Entry) -> None:
        self._file.add(entries.line(entry))
        if entry.is_news:
            self._for_startd_log.append(entry)

    def chores(self) -> tuple[Chore, ...]:
        """The writing of the entries that have been added."""
        if not self._for_startd_log:
            return self._file.chores()
        noting = Chore("write the startd's log", self._startd_log, self._note_in_startd_log)
        return (*self._file.chores(), noting)

    def _note_in_startd_log(self) -> None:
        """Appends the news there. The startd logs a cron job's errors only when debugging."""
        while self._for_startd_log:
            line = f"memwatch: {entries.sentence(self._for_startd_log.popleft())}"
            if self._startd_log == "SYSLOG":
                import syslog

                syslog.syslog(syslog.LOG_DAEMON | syslog.LOG_WARNING, line)
                continue
            flags = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK
            # The journal has the entry too, and reports a full disk.
            with contextlib.suppress(OSError), open(os.open(self._startd_log, flags), "wb") as log:
                log.write(f"{time.strftime('%m/%d/%y %H:%M:%S')} {line}\n".encode())
