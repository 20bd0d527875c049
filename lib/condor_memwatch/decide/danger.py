"""Is the node about to run out, and how much must be freed? docs/shedding.md has the rules."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..sense.node import NodeReading
from ..settings import Settings
from ..text import size
from . import gate, trend
from .census import NOTICEABLE_MIB
from .roster import Job
from .tick import Tick
from .trend import Trend

LEAD_S = 2  # for the startd to end a job, and the kernel to free its memory
_LONGEST_DELAY_S = 10
_DIRE_S = 3  # a low level, or thrashing, must last this long
_AFTERMATH_S = 10  # for so long, a job that has been shed disturbs the readings
_OLDEST_READING_S = 2


class Watch(NamedTuple):
    trend: Trend = ()
    dire_s: float = math.inf  # since when the level is low, or the node thrashes
    fell_s: float = -math.inf  # when a fall was last a danger
    ordered_s: float = -math.inf
    is_near: bool = False  # a fall may be a danger within seconds
    wants_scan: bool = False


class Danger(NamedTuple):
    cause: str
    need_mib: int
    least_mib: float  # jobs that hold less between them cannot help


def tight_mib(node: NodeReading, settings: Settings) -> float:
    ram_mib = node.ram_mib or 0
    return max(gate.TIGHT_SHARE * ram_mib, 2 * gate.reserve_mib(ram_mib, settings))


def assess(
    watch: Watch,
    tick: Tick,
    jobs: Sequence[Job],
    awaited_mib: int,
    stalled_s: float,
    settings: Settings,
) -> tuple[Watch, Danger | None]:
    """The trend must end with this tick. `stalled_s` is when the whole node last had to reclaim."""
    node, now_s, points = tick.node, tick.now_s, watch.trend
    reserve_mib = gate.reserve_mib(node.ram_mib or 0, settings)
    room_mib = points[-1].room_mib + awaited_mib
    available_mib = (node.available_mib or 0) + awaited_mib
    is_tight, is_low = available_mib < tight_mib(node, settings), room_mib < reserve_mib // 2
    is_thrashing = (
        is_tight
        and trend.is_pressed(points, settings.pressure_percent)
        # A job at its own limit causes pressure too, but makes the node reclaim nothing.
        and (now_s - stalled_s <= _DIRE_S or available_mib < 2 * reserve_mib)
        and now_s - watch.ordered_s >= _AFTERMATH_S
        and not awaited_mib
    )
    # The kernel keeps freed pages on lists that MemAvailable leaves out, and gives those out
    # first. So a fall seems to pause after a job has gone, and need not prove itself again.
    is_falling = is_tight and (now_s - watch.fell_s < _AFTERMATH_S or trend.is_steady_fall(points))
    dire_s = min(watch.dire_s, now_s) if is_low or is_thrashing else math.inf
    is_due, lead_s = now_s - dire_s >= _DIRE_S, _lead_s(tick)
    is_near = room_mib - 3 * lead_s * trend.fastest_mib_s(points) < reserve_mib < room_mib
    watch = watch._replace(
        dire_s=dire_s, is_near=is_near, wants_scan=is_near or is_due or is_falling
    )
    if not tick.scan or tick.reading_age_s > _OLDEST_READING_S:
        return watch, None

    have, lacking_mib = f"{size(node.available_mib)} available", reserve_mib - room_mib
    least_mib = max(lacking_mib, gate.MARGIN_MIB)
    fall_mib = trend.expected_fall_mib(points, jobs, lead_s) if is_falling else 0
    # A fall is met early. Once the daemons' own code is paged out, they end no job in time.
    if fall_mib >= NOTICEABLE_MIB and lacking_mib + fall_mib > 0:
        rate = fall_mib / lead_s
        cause = f"{have}, and falling by {size(rate)} a second"
        danger = Danger(cause, math.ceil(lacking_mib + fall_mib), max(least_mib, rate / 2))
        watch = watch._replace(fell_s=now_s)
    elif is_due and is_low:
        danger = Danger(f"only {have}", reserve_mib // 2 - room_mib, least_mib)
    elif is_due:
        cause = f"{have}, and tasks stalled {points[-1].pressure_percent:.0f}% of the time"
        danger = Danger(cause, reserve_mib, least_mib)
    else:
        return watch, None
    return watch._replace(dire_s=math.inf), danger


def _lead_s(tick: Tick) -> float:
    """A startd that is slow to list its slots is as slow to end a job."""
    delays_s = (feedback.order_delay_s for feedback in tick.feedback)
    return LEAD_S + min(tick.listing.took_s + max(delays_s, default=0), _LONGEST_DELAY_S)
