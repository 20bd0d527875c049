"""Work that may take long or hang, as on a dead file server, and that the loop never waits for."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..errors import MemwatchError

_SLOW_S = 25

Spawn = Callable[[Callable[[], None]], None]


def in_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="errand", daemon=True).start()


def describe_bug(error: Exception) -> str:
    """The error, with the file and line at which it was raised."""
    import traceback  # This is large, and a hook that works never needs it.

    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    return f"{error!r} at {os.path.basename(frame.f_code.co_filename)}:{line}"


class Chore(NamedTuple):
    purpose: str  # This follows "cannot" in a problem.
    awaited: str  # The file or the tool that it may wait for.
    work: Callable[[], object]


class Errand:
    """Runs one chore at a time, in a thread. One that fails is tried again, ever more rarely."""

    def __init__(self, spawn: Spawn, longest_retry_s: float = 60) -> None:
        self._spawn, self._longest_retry_s = spawn, longest_retry_s
        self._chore: Chore | None = None
        self._is_wanted = False
        self.began_s = -math.inf
        # While a chore runs, only its thread writes these three, so they need no lock.
        self.is_running = False
        self.failure = ""  # Why the last try failed, if it did.
        self._failures_in_a_row = 0

    @property
    def is_done(self) -> bool:
        return not (self._is_wanted or self.is_running or self.failure)

    def want(self, chore: Chore) -> None:
        """The chore takes the place of any that has not begun, or that has failed."""
        self._chore, self._is_wanted = chore, True

    def is_rested(self, now_s: float) -> bool:
        """Whether nothing runs, and any failure was long enough ago for another try."""
        rest_s = min(2**self._failures_in_a_row, self._longest_retry_s) if self.failure else 0
        return not self.is_running and now_s - self.began_s >= rest_s

    def advance(self, now_s: float) -> None:
        """Starts the chore if it is new, or if it is time to try it again."""
        chore = self._chore
        if chore is None or self.is_running:
            return
        if self._is_wanted or (self.failure and self.is_rested(now_s)):
            self._is_wanted, self.is_running, self.began_s = False, True, now_s
            try:
                self._spawn(lambda: self._run(chore))
            except RuntimeError as error:  # There is no memory for a thread.
                self._end(str(error))

    def problem(self, now_s: float) -> str:
        if self._chore is None:
            return ""
        cause = self.failure
        if self.is_running and now_s - self.began_s > _SLOW_S:
            cause = f"{self._chore.awaited} gave no answer in {_SLOW_S} s"
        return f"cannot {self._chore.purpose}: {cause}" if cause else ""

    def _run(self, chore: Chore) -> None:
        try:
            chore.work()
        except MemwatchError as error:
            self._end(str(error))
        except OSError as error:
            self._end(f"{chore.awaited}: {error.strerror or error}")
        except Exception as error:
            self._end(describe_bug(error))
        else:
            self._end("")

    def _end(self, failure: str) -> None:
        self._failures_in_a_row = self._failures_in_a_row + 1 if failure else 0
        self.failure = failure
        self.is_running = False


class Writer:
    """Does all the features' work on files. Each purpose has a thread, so none holds up another."""

    def __init__(self, spawn: Spawn) -> None:
        self._spawn = spawn
        self._errands: dict[str, Errand] = {}

    def take_on(self, chores: Iterable[Chore], now_s: float) -> None:
        """Starts these chores, and those that had to wait."""
        for chore in chores:
            self._errands.setdefault(chore.purpose, Errand(self._spawn)).want(chore)
        for purpose, errand in list(self._errands.items()):
            errand.advance(now_s)
            if errand.is_done:
                del self._errands[purpose]

    def problems(self, now_s: float) -> list[str]:
        return [errand.problem(now_s) for errand in self._errands.values()]

    def finish(self, within_s: float) -> None:
        """Waits for the chores, as a hook does before its first turn and after its last."""
        deadline_s = time.monotonic() + within_s
        while (now_s := time.monotonic()) < deadline_s:
            self.take_on((), now_s)
            if not any(errand.is_running for errand in self._errands.values()):
                return
            time.sleep(0.01)
