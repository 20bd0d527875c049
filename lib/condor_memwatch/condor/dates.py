"""The times of a log's events. Older versions of HTCondor write no year."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from datetime import datetime

_DAY_S = 86400
_MONTH_S = 31 * _DAY_S


class Calendar:
    """A date without a year is the one within a month of the event before.

    If there is none, it is the last such date before the log was last written.
    """

    def __init__(self, written_at: float | None, warn: Callable[[str], None]) -> None:
        self._latest = (written_at or time.time()) + _DAY_S  # A day allows for time zones.
        self._warn, self._has_warned = warn, False
        self._last, self._year = -float("inf"), time.localtime(self._latest).tm_year

    def time_of(self, stamp: str) -> int:
        stamp = stamp.replace("Z", "+00:00")
        if stamp[2:3] != "/":
            return int(datetime.fromisoformat(stamp).timestamp())
        day = stamp.replace("/", "-")
        near = _moments(day, range(self._year, self._year + 1))
        if not near or abs(near[0][0] - self._last) > _MONTH_S:
            near = [self._search(day)]
        self._last, self._year = near[0]
        if self._last > self._latest + _MONTH_S and not self._has_warned:
            self._has_warned = True
            self._warn("the dates have no year and span more than one, so some seem too recent")
        return int(self._last)

    def _search(self, day: str) -> tuple[float, int]:
        year = time.localtime(max(self._latest, self._last)).tm_year
        moments = _moments(day, range(year - 4, year + 2))  # One of these is a leap year.
        near = [moment for moment in moments if abs(moment[0] - self._last) <= _MONTH_S]
        return max(near or [moment for moment in moments if moment[0] <= self._latest])


def _moments(day: str, years: range) -> list[tuple[float, int]]:
    moments = []
    for year in years:
        with contextlib.suppress(ValueError):
            moments.append((datetime.fromisoformat(f"{year}-{day}").timestamp(), year))
    return moments
