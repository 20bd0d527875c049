"""A figure that falls at once and rises slowly, so that no threshold on it can flap."""

from __future__ import annotations

import math
from collections.abc import Mapping

_SMALL_RISE_PATIENCE = 15  # A rise of less than the margin must last this many times longer.
_STATE = ("value", "small_since_s", "small_lowest", "large_since_s", "large_lowest")


class SlowRise:
    def __init__(self, margin: float, wait_s: float) -> None:
        self._margin, self._wait_s = margin, wait_s
        self.value = math.inf
        # Each pair tells of an unbroken run of readings: those above the value, and those that
        # are above it by the margin.
        self.small_since_s = self.small_lowest = math.inf
        self.large_since_s = self.large_lowest = math.inf

    def follow(self, reading: float, now_s: float) -> float:
        if reading <= self.value:
            self._believe(reading)
            return self.value
        self.small_since_s = min(self.small_since_s, now_s)
        self.small_lowest = min(self.small_lowest, reading)
        if reading >= self.value + self._margin:
            self.large_since_s = min(self.large_since_s, now_s)
            self.large_lowest = min(self.large_lowest, reading)
        else:
            self.large_since_s = self.large_lowest = math.inf
        if now_s - self.large_since_s >= self._wait_s:
            self._believe(self.large_lowest)
        elif now_s - self.small_since_s >= self._wait_s * _SMALL_RISE_PATIENCE:
            self._believe(self.small_lowest)
        return self.value

    def _believe(self, value: float) -> None:
        self.value = value
        self.small_since_s = self.small_lowest = math.inf
        self.large_since_s = self.large_lowest = math.inf

    def state(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in _STATE}

    def restore(self, state: Mapping[str, float]) -> None:
        """Goes on from a saved state. A damaged one raises, and changes nothing."""
        vars(self).update({name: float(state[name]) for name in _STATE})
