"""Where entries are written: two files of bounded size under LOG, and the startd's own log."""

from __future__ import annotations

import collections
import contextlib
import os
import time
from collections.abc import Callable, Iterator

from ...attributes import INCIDENTS_ADVERTISED_S
from . import entries
from .entries import Entry

NAME = "MemwatchJournal"
_LARGEST_FILE = 4 << 20
_MOST_WAITING = 100
_RETRY_S = 5


class JournalFiles:
    def __init__(self, folder: str, is_private: Callable[[], bool]) -> None:
        self._is_private = is_private
        self._path, self._old_path = f"{folder}/{NAME}", f"{folder}/{NAME}.old"
        self._waiting: collections.deque[bytes] = collections.deque(maxlen=_MOST_WAITING)
        self._retry_s = 0.0
        self.problem = ""

    def recent_news(self) -> Iterator[Entry]:
        """The last week's entries that have victims, and then the last change of state."""
        lines, last_change = [], []
        for path in (self._old_path, self._path):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                if time.time() - os.fstat(file.fileno()).st_mtime > INCIDENTS_ADVERTISED_S:
                    continue
                # To parse every line would keep the gate waiting.
                for line in file:
                    if b'victims":' in line:
                        lines.append(line)
                    elif b'"event":"state"' in line:
                        last_change = [line]
        for line in lines + last_change:
            with contextlib.suppress(ValueError):
                yield entries.parse(line.decode())

    def add(self, entry: Entry) -> None:
        self._waiting.append(entries.line(entry).encode())

    def flush(self, now_s: float) -> None:
        """While the disk is full, the last entries wait in memory."""
        if not self._waiting or now_s < self._retry_s:
            return
        try:
            while self._waiting:
                self._append(self._waiting[0])
                self._waiting.popleft()
            self.problem = ""
        except OSError as error:
            self.problem = f"cannot write {self._path}: {error.strerror}"
            self._retry_s = now_s + _RETRY_S

    def _append(self, line: bytes) -> None:
        if os.path.exists(self._path) and os.path.getsize(self._path) + len(line) >= _LARGEST_FILE:
            os.replace(self._path, self._old_path)
        with open(self._path, "a+b") as file:
            if self._is_private():  # The journal names processes that /proc would not show others.
                os.fchmod(file.fileno(), 0o600)
                with contextlib.suppress(FileNotFoundError):
                    os.chmod(self._old_path, 0o600)
            # A crash or a full disk may have left a line without its end.
            size = file.tell()
            is_torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" + line if is_torn else line)


def note_in_startd_log(path: str, entry: Entry) -> None:
    """The startd logs a cron job's standard error only when debugging, so the line is appended."""
    line = f"memwatch: {entries.sentence(entry)}"
    if path == "SYSLOG":
        import syslog

        syslog.syslog(syslog.LOG_DAEMON | syslog.LOG_WARNING, line)
        return
    flags = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK
    # The journal has the entry too, and reports a full disk.
    with contextlib.suppress(OSError), open(os.open(path, flags), "wb") as log:
        log.write(f"{time.strftime('%m/%d/%y %H:%M:%S')} {line}\n".encode())
