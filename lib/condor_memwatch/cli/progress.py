"""A progress bar, on standard error if that is a terminal."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..condor.streams import Listener

if TYPE_CHECKING:
    from rich.progress import Progress


class _Bar(Listener):
    """A progress bar, which pulses while the size of the input is unknown."""

    def __init__(self, progress: Progress, label: str) -> None:
        super().__init__()
        self._progress, self._total = progress, 0
        self._task = progress.add_task(label, total=None)

    def expect(self, size: int) -> None:
        self._total += size
        self._progress.update(self._task, total=self._total or None)

    def advance(self, size: int) -> None:
        self._progress.advance(self._task, size)


@contextlib.contextmanager
def bar(label: str = "Reading") -> Iterator[Listener]:
    if not sys.stderr.isatty():
        yield Listener()
        return
    from rich.console import Console  # This is slow to import, and a pipe has no use for it.
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        yield _Bar(progress, label)
