"""A file of lines, of bounded size. The lines wait in memory until a chore has written them."""

from __future__ import annotations

import collections
import contextlib
import os
from collections.abc import Callable

from ..files import LARGEST_FILE
from .errands import Chore


class LogFile:
    """A file and its predecessor. When it is full, it is renamed to end in `suffix`."""

    def __init__(
        self,
        purpose: str,
        path: str,
        suffix: str,
        most_waiting: int,
        is_private: Callable[[], bool] = lambda: False,
    ) -> None:
        self.path, self.old_path, self._is_private = path, path + suffix, is_private
        self._waiting: collections.deque[bytes] = collections.deque(maxlen=most_waiting)
        self._writing, self._has_new_lines = Chore(purpose, path, self._write), False

    def add(self, line: str) -> None:
        self._waiting.append(line.encode())
        self._has_new_lines = True

    def chores(self) -> tuple[Chore, ...]:
        """The writing of the lines that have been added since the last call."""
        is_due, self._has_new_lines = self._has_new_lines, False
        return (self._writing,) if is_due else ()

    def _write(self) -> None:
        while self._waiting:
            self._append(self._waiting[0])
            self._waiting.popleft()

    def _append(self, line: bytes) -> None:
        if os.path.exists(self.path) and os.path.getsize(self.path) + len(line) >= LARGEST_FILE:
            os.replace(self.path, self.old_path)
        with open(self.path, "a+b") as file:
            if self._is_private():
                os.fchmod(file.fileno(), 0o600)
                with contextlib.suppress(FileNotFoundError):
                    os.chmod(self.old_path, 0o600)
            # A crash or a full disk may have left a line without its end.
            size = file.tell()
            is_torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" + line if is_torn else line)
