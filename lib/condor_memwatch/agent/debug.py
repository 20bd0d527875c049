"""The debug log of MEMWATCH_DEBUG: what the hook read, what it decided, and why."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..text import printable

if TYPE_CHECKING:
    import logging

NAME = "MemwatchLog"
LARGEST_FILE = 4 << 20

_logger: logging.Logger | None = None


def log(message: str, *values: object) -> None:
    """Takes what logging.debug does. The text is made only if the log is on."""
    if _logger:
        _logger.debug(message, *values)


def start(folder: str, report: Callable[[str], None]) -> None:
    """The full file replaces NAME.1, so the two never exceed twice LARGEST_FILE."""
    import logging.handlers  # This adds megabytes to the hook, so it waits until it is wanted.

    class Handler(logging.handlers.RotatingFileHandler):
        def format(self, record: logging.LogRecord) -> str:
            return printable(super().format(record))

        def handleError(self, record: logging.LogRecord) -> None:
            report(f"cannot write the debug log: {sys.exc_info()[1]}")

    global _logger
    handler = Handler(
        f"{folder}/{NAME}", maxBytes=LARGEST_FILE, backupCount=1, encoding="utf-8", delay=True
    )
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    _logger = logging.Logger("memwatch", logging.DEBUG)
    _logger.addHandler(handler)
