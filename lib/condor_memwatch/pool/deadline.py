"""Bounds the wait for a daemon. The bindings block in C, where no Python handler can run."""

from __future__ import annotations

import contextlib
import mmap
import os
import signal
import sys
from collections.abc import Iterator

from ..errors import MemwatchError

_awaited = mmap.mmap(-1, 512)  # shared with the supervising process


def supervise() -> int | None:
    """Forks. Returns None in the child, which does the work, and its exit status in the parent."""
    child = os.fork()
    if child == 0:
        return None
    for interruption in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interruption, lambda *_: os.kill(child, signal.SIGTERM))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0 and sys.stderr.isatty():
        sys.stderr.write("\r\x1b[K\x1b[?25h")  # clears a progress line, and shows the cursor again
    if status == -signal.SIGALRM:
        raise MemwatchError(_awaited[:].rstrip(b"\0").decode(errors="replace"))
    return status if status >= 0 else 128 - status


@contextlib.contextmanager
def deadline(daemon: str, timeout_s: int) -> Iterator[None]:
    message = f"{daemon} gave no answer in {timeout_s} s (see --timeout)"
    _awaited[:] = message.encode(errors="replace")[-512:].ljust(512, b"\0")
    signal.alarm(timeout_s)
    try:
        yield
    finally:
        signal.alarm(0)
