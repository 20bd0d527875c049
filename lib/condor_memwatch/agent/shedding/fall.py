"""How fast the node's room is going, and how much more will go before an order can work."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..accounting import NOTICEABLE_MIB, Job, shown_mib
from ..sample import Sample

# From Linux 6.7, freed pages can stay for many seconds on lists that MemAvailable leaves out, and
# are given out first. So they are awaited for the longer time, unless the room shrinks again.
_SHORTEST_RETURN_S, _LONGEST_RETURN_S = 1, 10
_STEP_MEMORY_S = 300
_REPEATS = 3  # A step is expected again once it has come this often.
# Jobs and the node are not read at the same instant, so their growth is known only to a quarter.
_GROWTH_DOUBT = 1.25


class _Point(NamedTuple):
    now_s: float
    room_mib: int
    taken_mib: float  # A running total of the falls and rises, without what shed jobs gave back.


class _Scan(NamedTuple):
    now_s: float
    taken_mib: float
    within_request_mib: Mapping[str, int]  # By the job's key.
    peers_mib: int


class _Step(NamedTuple):
    now_s: float
    mib: float


class Fall:
    """The forecast: the next `lead_s` seconds will take as much as the last did."""

    def __init__(self) -> None:
        self._points: collections.deque[_Point] = collections.deque()
        self._scans: collections.deque[_Scan] = collections.deque()
        self._steps: collections.deque[_Step] = collections.deque()  # No rise has undone these.
        self._returning_mib = 0.0
        self._last_return = _Point(-math.inf, 0, 0)
        self._lead_s = 1.0
        self.recent_mib = 0.0  # What the last `lead_s` took.
        self.expected_mib = 0.0

    @property
    def returning_mib(self) -> int:
        """What shed jobs have let go of, and the kernel does not show as available yet."""
        return max(round(self._returning_mib), 0)

    @property
    def goes_on(self) -> bool:
        """Whether the room itself has shrunk within the last second."""
        now = self._points[-1]
        earlier = [p for p, after in _pairs(self._points) if now.now_s - after.now_s < 1]
        return any(point.room_mib - now.room_mib >= NOTICEABLE_MIB for point in earlier)

    def add(
        self, sample: Sample, room_mib: int, lead_s: float, released_mib: int, owed_mib: int
    ) -> None:
        """Takes in a sample. Ordered jobs have just freed `released_mib`, and hold `owed_mib`."""
        now_s = sample.now_s
        last = self._points[-1] if self._points else _Point(now_s, room_mib, 0)
        now = _Point(now_s, room_mib, last.taken_mib)
        step_mib = last.room_mib - room_mib + self._returned(last, now, released_mib, owed_mib)
        taken_mib = last.taken_mib + step_mib
        self._points.append(now._replace(taken_mib=taken_mib))
        if sample.is_scanned:
            within_mib = {job.key: job.within_request_mib for job in sample.jobs}
            peers_mib = sample.scan.peers.used_mib if sample.scan.peers else 0
            self._scans.append(_Scan(now_s, taken_mib, within_mib, peers_mib))
        for record in (self._points, self._scans):
            while len(record) > 1 and now_s - record[1].now_s >= lead_s:
                record.popleft()
        self._remember_step(_Step(now_s, step_mib))
        self._lead_s = lead_s
        self._forecast(now_s - lead_s)

    def expected_without_promised_mib(self, jobs: Sequence[Job], promises_fit: bool) -> float:
        """The forecast, less the jobs' growth that stops at requests for which there is room."""
        if not self._scans:
            return self.expected_mib
        # The first scan can be much older than the fall, so all that has changed since is scaled.
        then, now = self._scans[0], self._scans[-1]
        fell_mib = now.taken_mib - then.taken_mib
        scale = self.expected_mib / max(fell_mib, self.expected_mib, 1)
        expected_mib = fell_mib * scale if promises_fit else self.expected_mib
        harmless_mib = max(now.peers_mib - then.peers_mib, 0) * scale * _GROWTH_DOUBT
        for job in jobs:
            growth_mib = (job.within_request_mib - then.within_request_mib.get(job.key, 0)) * scale
            if promises_fit:
                harmless_mib += max(growth_mib, 0) * _GROWTH_DOUBT
            elif job.request_mib is not None:
                harmless_mib += max(growth_mib - (job.request_mib - job.within_request_mib), 0)
        return max(expected_mib - harmless_mib, 0)

    def _returned(self, last: _Point, now: _Point, released_mib: int, owed_mib: int) -> float:
        """The part of this change that is shed jobs' memory, which hides the fall as it comes."""
        self._returning_mib += released_mib
        if released_mib >= NOTICEABLE_MIB:
            self._last_return = now
        rise_mib: float = now.room_mib - last.room_mib
        if self._returning_mib > 0 and last.now_s - self._last_return.now_s < _SHORTEST_RETURN_S:
            rise_mib += self.expected_mib * (now.now_s - last.now_s) / self._lead_s
        returned_mib = shown_mib(self._returning_mib + owed_mib, rise_mib)
        # A rise may show before a scan does, and then leaves this below zero.
        self._returning_mib -= returned_mib
        if returned_mib >= NOTICEABLE_MIB:
            self._last_return = now

        is_spent = now.room_mib <= self._last_return.room_mib - NOTICEABLE_MIB
        patience_s = _SHORTEST_RETURN_S if is_spent else _LONGEST_RETURN_S
        if now.now_s - self._last_return.now_s > patience_s:
            self._returning_mib = 0
        return returned_mib

    def _remember_step(self, step: _Step) -> None:
        steps, risen_mib = self._steps, -step.mib
        if step.mib >= NOTICEABLE_MIB:
            steps.append(step)
        while steps and risen_mib >= NOTICEABLE_MIB:
            risen_mib -= steps.pop().mib
        while steps and step.now_s - steps[0].now_s > _STEP_MEMORY_S:
            steps.popleft()

    def _forecast(self, since_s: float) -> None:
        """Adds up the steps since then. The largest counts only if others like it have come."""
        steps_mib = []
        for before, after in _pairs(self._points):
            share = 1.0
            if before.now_s < since_s:
                share = (after.now_s - since_s) / (after.now_s - before.now_s)
            steps_mib.append((after.taken_mib - before.taken_mib) * share)
        largest_mib = max([0, *steps_mib])
        alike = sum(largest_mib / 2 <= step.mib <= largest_mib * 2 for step in self._steps)
        self.recent_mib = max(sum(steps_mib), 0)
        self.expected_mib = max(self.recent_mib - (0 if alike >= _REPEATS else largest_mib), 0)


def _pairs(points: Sequence[_Point]) -> list[tuple[_Point, _Point]]:
    listed = list(points)
    return list(zip(listed, listed[1:]))
