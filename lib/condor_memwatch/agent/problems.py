"""What is wrong with the plugin on this node, for MemwatchProblem and for standard error."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator

from ..text import printable
from . import debug

# A failure may last one turn. It is advertised for this long, so that someone gets to see it.
_FAILURE_SHOWN_S = 600
# The startd keeps our standard error in memory, so each complaint is made once, up to this many.
_MOST_COMPLAINTS = 100


class Problems:
    def __init__(self, clock_s: Callable[[], float]) -> None:
        self._clock_s = clock_s
        self._standing: dict[str, tuple[str, ...]] = {}
        self._failures: dict[str, tuple[str, float]] = {}
        self._complaints: set[str] = set()

    @property
    def messages(self) -> list[str]:
        since_s = self._clock_s() - _FAILURE_SHOWN_S
        standing = [message for messages in self._standing.values() for message in messages]
        return standing + [message for message, at_s in self._failures.values() if at_s > since_s]

    def set(self, topic: str, *messages: str) -> None:
        """These stand until the topic is set again. An empty message is no problem."""
        self._standing[topic] = tuple(filter(None, messages))
        for message in self._standing[topic]:
            self.complain(message)

    def note_failure(self, topic: str, message: str) -> None:
        self._failures[topic] = message, self._clock_s()
        self.complain(message)

    @contextlib.contextmanager
    def catching(self, feature: str) -> Iterator[None]:
        """Whatever goes wrong in a feature, even a bug, must not stop the gate."""
        try:
            yield
        except Exception as error:
            self.note_failure(feature, f"{feature} failed: {error!r} at {_place(error)}")

    @contextlib.contextmanager
    def using_files(self, topic: str, if_it_fails: str) -> Iterator[None]:
        """A failure stands until a later try under the same topic works."""
        try:
            yield
        except OSError as error:
            self.set(topic, f"{if_it_fails}: {error.strerror}")
        else:
            self.set(topic)

    def complain(self, message: str) -> None:
        if message not in self._complaints and len(self._complaints) < _MOST_COMPLAINTS:
            self._complaints.add(message)
            print(f"memwatch: {printable(message)}", file=sys.stderr, flush=True)
            debug.log("problem: %s", message)


def _place(error: Exception) -> str:
    """The file and line at which the error was raised."""
    place, step = "an unknown place", error.__traceback__
    while step:
        place = f"{os.path.basename(step.tb_frame.f_code.co_filename)}:{step.tb_lineno}"
        step = step.tb_next
    return place
