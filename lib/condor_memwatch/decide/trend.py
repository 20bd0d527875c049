"""The last seconds of the node's memory: how fast it is going, and whether that is a mere dip."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..sense.node import NodeReading
from .census import NOTICEABLE_MIB
from .roster import Job
from .tick import Tick

_KEPT_S = 4
_RATE_S = 1  # a rate is measured over at least this long
_DIP_S = 1.5  # a fall that began more recently may be undone as quickly


class Point(NamedTuple):
    now_s: float
    room_mib: int
    taken_mib: int  # a running total of the falls and rises, without what shed jobs gave back
    pressure_percent: float
    held_mib: Mapping[str, int] | None  # by job, if the tick had a scan


Trend = tuple[Point, ...]


def room_mib(node: NodeReading) -> int:
    """What can be taken before the kernel kills. A cgroup may have no right to the host's swap."""
    return (node.available_mib or 0) + (0 if node.cgroup_path else node.free_swap_mib or 0)


def extend(trend: Trend, tick: Tick, jobs: Sequence[Job], returned_mib: int) -> Trend:
    room = room_mib(tick.node)
    taken_mib = trend[-1].taken_mib + trend[-1].room_mib - room + returned_mib if trend else 0
    held_mib = {job.key: job.held_mib for job in jobs} if tick.scan else None
    point = Point(tick.now_s, room, taken_mib, tick.node.pressure_full_percent or 0, held_mib)
    while len(trend) > 1 and tick.now_s - trend[1].now_s >= _KEPT_S:
        trend = trend[1:]
    return (*trend, point)


def fastest_mib_s(trend: Trend) -> float:
    """The highest rate of any noticeable fall that ends now."""
    now = trend[-1]
    falls = ((now.taken_mib - then.taken_mib, now.now_s - then.now_s) for then in trend)
    return max((mib / s for mib, s in falls if mib >= NOTICEABLE_MIB and s > 0), default=0)


def is_steady_fall(trend: Trend) -> bool:
    """It began before a dip would have, it goes on, and it is more than a step or two."""
    first, now = trend[0], trend[-1]
    then = next((point for point in reversed(trend) if now.now_s - point.now_s >= _DIP_S), first)
    earlier_mib, recent_mib = then.taken_mib - first.taken_mib, now.taken_mib - then.taken_mib
    steps = sorted(after.taken_mib - before.taken_mib for before, after in zip(trend, trend[1:]))
    return (
        min(earlier_mib, recent_mib) >= max(NOTICEABLE_MIB, recent_mib / 10)
        and sum(steps[:-2]) >= sum(steps) / 10
    )


def expected_fall_mib(trend: Trend, jobs: Sequence[Job], ahead_s: float) -> float:
    """How much more will go. A job that is growing into its request is expected to stop there."""
    now = trend[-1]
    for then in reversed(trend):
        if then.held_mib is not None and now.now_s - then.now_s >= _RATE_S:
            scale = ahead_s / (now.now_s - then.now_s)
            fall_mib = (now.taken_mib - then.taken_mib) * scale
            for job in jobs:
                if not job.excess_mib:
                    growth_mib = (job.held_mib - then.held_mib.get(job.key, 0)) * scale
                    unfilled_mib = max((job.request_mib or 0) - job.held_mib, 0)
                    fall_mib -= max(growth_mib - unfilled_mib, 0)
            return max(fall_mib, 0)
    return 0


def is_pressed(trend: Trend, limit_percent: float) -> bool:
    """Pressure is an average, which stays high for a while after its cause. Then it only falls."""
    return trend[-1].pressure_percent >= max(
        limit_percent, 0.9 * max(point.pressure_percent for point in trend)
    )
