"""Is the node about to run out, and how much must be freed? docs/incidents.md has the rules."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...linux.node import Memory
from ...text import size
from ..accounting import MARGIN_MIB, NOTICEABLE_MIB, Job
from ..sampling import Sample
from ..settings import Settings

LEAD_S = 2  # The startd needs this long to end a job, and the kernel to free its memory.
_DIRE_S = 3  # A low level, or thrashing, must last this long.
_AFTERMATH_S = 10  # For so long, a job that has been shed disturbs the readings.
_OLDEST_READING_S = 2
_TREND_S = 4
_RATE_S = 1  # A rate is measured over at least this long.
_DIP_S = 1.5  # A fall that began more recently may be undone as quickly.


class Danger(NamedTuple):
    cause: str
    need_mib: int
    least_mib: float  # Jobs that use less between them cannot help.


class _Point(NamedTuple):
    now_s: float
    room_mib: int
    taken_mib: int  # A running total of the falls and rises, without what shed jobs gave back.
    pressure_percent: float
    used_mib_by_job: Mapping[str, int] | None  # None if the jobs were not scanned then.


def room_mib(sample: Sample, memory: Memory) -> int:
    """What can be taken before the kernel kills. A cgroup may have no right to the host's swap."""
    swap_mib = 0 if sample.node.cgroup_path else sample.node.free_swap_mib or 0
    return memory.available_mib + swap_mib


def is_at_risk(memory: Memory, settings: Settings) -> bool:
    """On a small node, or with a large reserve, the reserve is near before the node is tight."""
    return memory.is_tight or memory.available_mib < 2 * settings.reserve_of(memory.ram_mib)


class Trend:
    """The last seconds of the node's memory: how fast it is going, and whether that is a dip."""

    def __init__(self) -> None:
        self.points: list[_Point] = []

    def add(self, sample: Sample, room_mib: int, returned_mib: int) -> None:
        taken_mib = 0
        if self.points:
            last = self.points[-1]
            taken_mib = last.taken_mib + last.room_mib - room_mib + returned_mib
        while len(self.points) > 1 and sample.now_s - self.points[1].now_s >= _TREND_S:
            del self.points[0]
        used_mib = {job.key: job.used_mib for job in sample.jobs} if sample.is_scanned else None
        pressure_percent = sample.node.pressure_full_percent or 0
        self.points.append(_Point(sample.now_s, room_mib, taken_mib, pressure_percent, used_mib))

    def fastest_mib_s(self) -> float:
        """The highest rate of any noticeable fall that ends now."""
        now = self.points[-1]
        falls = ((now.taken_mib - then.taken_mib, now.now_s - then.now_s) for then in self.points)
        return max((mib / s for mib, s in falls if mib >= NOTICEABLE_MIB and s > 0), default=0)

    def is_steady_fall(self) -> bool:
        """The fall began before a dip would have, goes on, and is more than a step or two."""
        points = self.points
        first, now = points[0], points[-1]
        then = next((p for p in reversed(points) if now.now_s - p.now_s >= _DIP_S), first)
        earlier_mib, recent_mib = then.taken_mib - first.taken_mib, now.taken_mib - then.taken_mib
        steps = sorted(after.taken_mib - then.taken_mib for then, after in zip(points, points[1:]))
        return (
            min(earlier_mib, recent_mib) >= max(NOTICEABLE_MIB, recent_mib / 10)
            and sum(steps[:-2]) >= sum(steps) / 10
        )

    def expected_fall_mib(self, jobs: Sequence[Job], ahead_s: float) -> float:
        """How much more will go. A job that is growing into its request is taken to stop there."""
        now = self.points[-1]
        for then in reversed(self.points):
            if then.used_mib_by_job is not None and now.now_s - then.now_s >= _RATE_S:
                scale = ahead_s / (now.now_s - then.now_s)
                fall_mib = (now.taken_mib - then.taken_mib) * scale
                for job in jobs:
                    if not job.excess_mib:
                        growth_mib = (job.used_mib - then.used_mib_by_job.get(job.key, 0)) * scale
                        unfilled_mib = max((job.request_mib or 0) - job.used_mib, 0)
                        fall_mib -= max(growth_mib - unfilled_mib, 0)
                return max(fall_mib, 0)
        return 0

    def is_pressed(self, limit_percent: float) -> bool:
        """Pressure is an average, which stays high for a while after its cause, but only falls."""
        highest = max(point.pressure_percent for point in self.points)
        return self.points[-1].pressure_percent >= max(limit_percent, 0.9 * highest)


class Watch:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.trend = Trend()
        self.dire_since_s = math.inf  # Since then the level is low, or the node thrashes.
        self.ordered_s = -math.inf
        self._fell_s = -math.inf  # A fall was last a danger then.
        self.is_near = False  # A fall may be a danger within seconds.
        self.wants_scan = False

    def assess(
        self, sample: Sample, memory: Memory, awaited_mib: int, reclaimed_s: float, lead_s: float
    ) -> Danger | None:
        """The trend must end with this sample. `awaited_mib` is what shed jobs have yet to free."""
        now_s, trend = sample.now_s, self.trend
        reserve_mib = self._settings.reserve_of(memory.ram_mib)
        room_mib = trend.points[-1].room_mib + awaited_mib
        soon = memory._replace(available_mib=memory.available_mib + awaited_mib)
        at_risk, is_low = is_at_risk(soon, self._settings), room_mib < reserve_mib // 2
        is_thrashing = (
            at_risk
            and trend.is_pressed(self._settings.pressure_percent)
            # A job at its own limit causes pressure too, but makes the node reclaim nothing.
            and (now_s - reclaimed_s <= _DIRE_S or soon.available_mib < 2 * reserve_mib)
            and now_s - self.ordered_s >= _AFTERMATH_S
            and not awaited_mib
        )
        # The kernel keeps freed pages on lists that MemAvailable leaves out, and gives those out
        # first. So a fall seems to pause after a job has gone, and need not prove itself again.
        is_falling = at_risk and (now_s - self._fell_s < _AFTERMATH_S or trend.is_steady_fall())
        self.dire_since_s = min(self.dire_since_s, now_s) if is_low or is_thrashing else math.inf
        is_due = now_s - self.dire_since_s >= _DIRE_S
        self.is_near = room_mib - 3 * lead_s * trend.fastest_mib_s() < reserve_mib < room_mib
        self.wants_scan = self.is_near or is_due or is_falling
        if not sample.is_scanned or sample.age_s > _OLDEST_READING_S:
            return None

        have, lacking_mib = f"{size(memory.available_mib)} available", reserve_mib - room_mib
        least_mib = max(lacking_mib, MARGIN_MIB)
        fall_mib = trend.expected_fall_mib(sample.jobs, lead_s) if is_falling else 0
        # A fall is met early. Once the daemons' own code is paged out, they end no job in time.
        if fall_mib >= NOTICEABLE_MIB and lacking_mib + fall_mib > 0:
            rate = fall_mib / lead_s
            cause = f"{have}, and falling by {size(rate)} a second"
            danger = Danger(cause, math.ceil(lacking_mib + fall_mib), max(least_mib, rate / 2))
            self._fell_s = now_s
        elif is_due and is_low:
            danger = Danger(f"only {have}", reserve_mib // 2 - room_mib, least_mib)
        elif is_due:
            stalled = f"tasks stalled {trend.points[-1].pressure_percent:.0f}% of the time"
            danger = Danger(f"{have}, and {stalled}", reserve_mib, least_mib)
        else:
            return None
        self.dire_since_s = math.inf
        return danger
