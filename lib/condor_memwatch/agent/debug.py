"""The debug log of MEMWATCH_DEBUG: what the hook read, what it decided, and why."""

from __future__ import annotations

import time

from ..text import printable
from .errands import Chore
from .logfile import LogFile

NAME = "MemwatchLog"
_MOST_WAITING = 1000

_file: LogFile | None = None


def start(folder: str) -> None:
    global _file
    _file = LogFile("write the debug log", f"{folder}/{NAME}", ".1", _MOST_WAITING)


def log(message: str, *values: object) -> None:
    """Adds `message % values`. That text is made only if the log is on."""
    if _file:
        second, millisecond = divmod(time.time_ns() // 1_000_000, 1000)
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(second))
        _file.add(f"{stamp},{millisecond:03} {printable(message % values)}\n")


def chores() -> tuple[Chore, ...]:
    return _file.chores() if _file else ()
