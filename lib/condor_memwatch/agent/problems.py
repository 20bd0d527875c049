"""What is wrong with the plugin on this node, for MemwatchProblem and for standard error."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

from ..text import printable
from . import debug
from .errands import describe_bug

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
        """Replaces the topic's problems. An empty message is no problem."""
        self._standing[topic] = tuple(filter(None, messages))
        for message in self._standing[topic]:
            self.complain(message)

    @contextlib.contextmanager
    def catching(self, feature: str) -> Iterator[None]:
        """Makes a problem of any error in a feature, even a bug, so that the gate works on."""
        try:
            yield
        except Exception as error:
            message = f"{feature} failed: {describe_bug(error)}"
            self._failures[feature] = message, self._clock_s()
            self.complain(message)

    def complain(self, message: str) -> None:
        if message not in self._complaints and len(self._complaints) < _MOST_COMPLAINTS:
            self._complaints.add(message)
            print(f"memwatch: {printable(message)}", file=sys.stderr, flush=True)
            debug.log("problem: %s", message)
