"""What `job` and `waste` share as they read: their options, and a progress bar."""

from __future__ import annotations

import argparse
import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..condor.streams import Listener
from ..errors import MemwatchError
from ..jobs.selection import Selection
from . import times

if TYPE_CHECKING:
    from rich.progress import Progress


def selection_of(options: argparse.Namespace) -> Selection:
    if options.csv and options.json:
        raise MemwatchError("give --csv or --json, not both")
    since = None if options.since is None else times.period(options.since, None, time.time())[0]
    return Selection(tuple(options.owner), tuple(options.constraint), since)


class _Bar(Listener):
    """It pulses while the size of the input is unknown."""

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress, self._total = progress, 0
        self._task = progress.add_task("Reading", total=None)

    def expect(self, size: int) -> None:
        self._total += size
        self._progress.update(self._task, total=self._total or None)

    def advance(self, size: int) -> None:
        self._progress.advance(self._task, size)


@contextlib.contextmanager
def progress_bar() -> Iterator[Listener]:
    if not sys.stderr.isatty():
        yield Listener()
        return
    from rich.console import Console  # This is slow to import, and a pipe has no use for it.
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        yield _Bar(progress)
