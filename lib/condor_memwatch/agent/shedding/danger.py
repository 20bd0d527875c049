"""Is the node about to run out, and how much must be freed? docs/incidents.md states the rule."""

from __future__ import annotations

import collections
import math
from typing import NamedTuple

from ...linux.node import Memory
from ...text import size
from ..accounting import MARGIN_MIB, NOTICEABLE_MIB, healthy_mib, within_requests_mib
from ..sample import Sample
from ..settings import Settings
from ..startd import Offer
from .fall import Fall

_FLOOR_SHARE = 0.02  # This holds two steps of 1% of RAM. A third makes them a fall.
_UNSCANNED_SHARE = 0.1  # Jobs take this share of a fall between their scan and the node's reading.
_NEAR_LEADS = 4  # A danger is near if the fall would reach the floor within this many lead times.
_DIP_S = 2  # A program may take the floor for a moment, and give it back.
_PRESSURE_S = 10  # The kernel's figure is an average over this long.


class Danger(NamedTuple):
    cause: str
    need_mib: int
    fall_mib_s: float
    is_growing: bool  # If not, it keeps the orders that stand, and calls for no more.
    left_s: float = 0  # How long the room would last. A node that thrashes has no time at all.


def floor_of(ram_mib: int, settings: Settings) -> int:
    return max(round(_FLOOR_SHARE * ram_mib), settings.reserve_of(ram_mib) // 2)


def promises_fit(sample: Sample, memory: Memory, settings: Settings) -> bool:
    """Whether the gate would let all these jobs in again, if the slots offered only the RAM."""
    if sample.slots is None and not sample.awaits_slots:
        return False  # The startd will not say what it has promised.
    ram_mib = memory.ram_mib
    left_mib = memory.available_mib + within_requests_mib(sample.jobs)
    # A borrower that is yet to run, or is over, takes nothing from the others.
    counted = (job for job in sample.jobs if job.used_mib >= NOTICEABLE_MIB or not job.is_borrower)
    promised_mib = sum(job.request_mib or job.used_mib for job in counted)
    offer = sample.slots.offer if sample.slots else Offer(ram_mib)
    is_healthy = left_mib >= healthy_mib(sample.node, ram_mib, offer, settings)
    if is_healthy and promised_mib <= math.ceil(offer.real_mib(ram_mib)):
        return True
    # The gate fills a node up to its reserve, so half of that is left to tell the two rules apart.
    return promised_mib <= left_mib - settings.reserve_of(ram_mib) // 2


class Watch:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.fall = Fall()
        self.is_near = False  # The fall may be a danger within seconds.
        self._low_since_s = math.inf
        self._pressures: collections.deque[tuple[float, float]] = collections.deque()
        self._relieved_s = -math.inf

    def note_relief(self, now_s: float) -> None:
        """Notes that a job has gone, which the pressure shows only slowly."""
        self._relieved_s = now_s

    def assess(self, sample: Sample, memory: Memory, room_mib: int, lead_s: float) -> Danger | None:
        """The danger, if any. `fall` must end with this sample. Ordered jobs' memory is no room."""
        fall, settings = self.fall, self._settings
        room_mib += fall.returning_mib
        available_mib = memory.available_mib + fall.returning_mib
        doubt_mib = round(_UNSCANNED_SHARE * fall.expected_mib)
        with_doubt = memory._replace(available_mib=available_mib + doubt_mib)
        fit = promises_fit(sample, with_doubt, settings)
        floor_mib = floor_of(memory.ram_mib, settings)
        self.is_near = fall.goes_on and room_mib - _NEAR_LEADS * fall.recent_mib < floor_mib
        if fit:
            floor_mib = min(settings.reserve_of(memory.ram_mib) // 2, MARGIN_MIB)

        fall_mib = fall.expected_without_promised_mib(sample.jobs, fit)
        is_low = self._is_low(sample.now_s, room_mib < floor_mib)
        is_thrashing = self._is_pressed(sample) and available_mib < 2 * floor_mib and not fit
        rate, have = fall_mib / lead_s, f"{size(memory.available_mib)} available"
        need_mib = math.ceil(max(floor_mib, floor_mib / 2 + fall_mib) - room_mib)
        if is_thrashing:
            stalled = f"tasks stalled {sample.node.pressure_full_percent:.0f}% of the time"
            cause = f"{have}, and {stalled}"
            return Danger(cause, max(need_mib, 2 * floor_mib - available_mib), rate, True)
        left_s = room_mib / max(fall.recent_mib / lead_s, 1)
        if fall_mib >= NOTICEABLE_MIB and room_mib - fall_mib < floor_mib / 2:
            cause = f"{have}, and falling by {size(rate)} a second"
            return Danger(cause, need_mib, rate, fall.goes_on or is_low, left_s)
        if is_low:
            cause = f"only {have}, with a floor of {size(floor_mib)}"
            return Danger(cause, need_mib, rate, True, left_s)
        return None

    def _is_low(self, now_s: float, is_below_floor: bool) -> bool:
        self._low_since_s = min(self._low_since_s, now_s) if is_below_floor else math.inf
        return now_s - self._low_since_s >= _DIP_S

    def _is_pressed(self, sample: Sample) -> bool:
        """Whether the pressure is high, and is not just fading, which halves it in _PRESSURE_S."""
        now_s, percent = sample.now_s, sample.node.stalled_percent
        self._pressures.append((now_s, percent))
        while now_s - self._pressures[0][0] > _PRESSURE_S:
            self._pressures.popleft()
        highest = max(then_percent for _, then_percent in self._pressures)
        is_settled = now_s - self._relieved_s >= _PRESSURE_S
        return is_settled and percent >= max(self._settings.pressure_percent, highest / 2)
