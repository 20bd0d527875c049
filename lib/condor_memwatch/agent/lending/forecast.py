"""What a running job can be expected to need. docs/lending.md states the rule."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# These were chosen by `./run bench lending`, on the workflow eager.
WATCH_S = 30
_ABOVE_PEAK = 1.05
_GROWTH_TO_COME = 0.5
_MARK_SPACING = 0.1  # Marks are this share of the job's time apart, so that a dozen are kept.


def forecast_mib(request_mib: int, watched_s: float, peak_mib: int, half_time_peak_mib: int) -> int:
    """What a job will need. One that grew in the second half of its time will go on growing."""
    if watched_s < WATCH_S:
        return request_mib
    expected_mib = _ABOVE_PEAK * peak_mib + _GROWTH_TO_COME * (peak_mib - half_time_peak_mib)
    return min(math.ceil(expected_mib), request_mib)


class PeakMark(NamedTuple):
    watched_s: float
    peak_mib: int


class History:
    """A job's peak so far, and enough earlier peaks to tell what it was at half its time."""

    def __init__(self, since_s: float, peak_mib: int = 0, marks: Iterable[Sequence[float]] = ()):
        self.since_s, self.peak_mib = since_s, peak_mib
        self.marks = [PeakMark(float(watched_s), int(mib)) for watched_s, mib in marks] or [
            PeakMark(0, 0)
        ]
        self._watched_s = 0.0

    def add(self, used_mib: int, now_s: float) -> None:
        self._watched_s = watched_s = now_s - self.since_s
        self.peak_mib, marks = max(self.peak_mib, used_mib), self.marks
        if watched_s - marks[-1].watched_s > _MARK_SPACING * watched_s:
            marks.append(PeakMark(watched_s, self.peak_mib))
        while len(marks) > 1 and marks[1].watched_s <= watched_s / 2:
            del marks[0]

    def forecast_mib(self, request_mib: int) -> int:
        return forecast_mib(request_mib, self._watched_s, self.peak_mib, self.marks[0].peak_mib)
