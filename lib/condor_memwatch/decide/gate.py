"""Is the node starved, and how much may be promised to its jobs?"""

from __future__ import annotations

import math
from typing import NamedTuple

from ..released import old_fields
from ..sense.node import NodeReading
from ..settings import Settings
from ..text import size
from .census import Census
from .ratchet import Ratchet, follow

MARGIN_MIB = 128  # a smaller change may be noise
# With more than this share of RAM available, pressure or a kill comes from one job's own limit.
TIGHT_SHARE = 0.15
_STALL_TO_KILL_S = 5  # a kill this soon after the whole node stalled is due to the node
_ZFS_FLOOR_PART = 32  # by default, ZFS keeps this part of RAM; a higher floor is the admin's doing


class Slots(NamedTuple):
    total_mib: int  # what the slots can promise between them
    configured_mib: int | None = None  # MEMORY less RESERVED_MEMORY, if the admin set MEMORY
    stretch: float = 1  # if not, the same over the detected RAM; RESERVED_MEMORY may be negative


class Verdict(NamedTuple):
    starved: bool | None = None
    reason: str = ""
    usable_mib: int | None = None  # what all jobs may request together; None unless it is short

    @property
    def kind(self) -> str:
        return "starved" if self.starved else "healthy" if self.usable_mib is None else "short"


@old_fields(reachable="for_jobs", promisable="for_requests")
class State(NamedTuple):
    verdict: Verdict = Verdict()
    decided_s: float = -math.inf
    available: Ratchet | None = None
    calm: Ratchet | None = None  # pressure with its sign turned, since a ratchet falls at once
    for_jobs: Ratchet | None = None  # unused; scripts of release 1.0 may name it
    for_requests: Ratchet | None = None
    oom_kills: int | None = None
    stalls: int | None = None
    stalled_s: float = -math.inf
    killed_s: float = -math.inf
    shared: Ratchet | None = None


def step(
    state: State,
    node: NodeReading,
    census: Census | None,
    slots: Slots | None,
    settings: Settings,
    now_s: float,
) -> State:
    """`now_s` is monotonic, so a step of the wall clock changes nothing here."""
    if node.ram_mib is None or node.available_mib is None or node.may_have_more:
        return state if now_s - state.decided_s <= settings.hold_s else State()

    hold_s, limit = settings.reopen_s, settings.pressure_percent
    available = follow(state.available, node.available_mib, now_s, MARGIN_MIB, hold_s)
    calm = follow(state.calm, -(node.pressure_full_percent or 0), now_s, limit / 2, hold_s)
    tight = available.value < TIGHT_SHARE * node.ram_mib
    stalled_s = (
        now_s if node.stalls is None or _rose(state.stalls, node.stalls) else state.stalled_s
    )
    node_wide = tight and now_s - stalled_s <= _STALL_TO_KILL_S
    killed_s = now_s if node_wide and _rose(state.oom_kills, node.oom_kills) else state.killed_s

    reserve = reserve_mib(node.ram_mib, settings)
    have = f"{size(node.available_mib)} available"
    reason = ""
    if node.available_mib < reserve:
        reason = f"{have}, less than the {size(reserve)} reserve"
    elif available.value < reserve:
        reason = f"{have}, and still recovering from {size(available.value)}"
    elif tight and -calm.value >= limit:
        reason = f"{have}, and tasks stalled for memory {-calm.value:.0f}% of the time"
    elif now_s - killed_s < settings.oom_hold_s:
        reason = f"{have}, just after the node ran out and the kernel killed a process"
    if reason and census and census.outside_mib:
        reason += f"; {size(census.outside_mib)} is held outside HTCondor"

    for_requests = shared = usable = None
    if census and slots:
        for_requests = follow(
            state.for_requests, census.for_requests_mib, now_s, MARGIN_MIB, hold_s
        )
        if census.shared:
            shared = follow(state.shared, census.shared.for_requests_mib, now_s, MARGIN_MIB, hold_s)
        usable = _usable_mib(node, census, slots, settings, for_requests, shared)
    return State(
        Verdict(bool(reason), reason, usable), now_s, available, calm, None, for_requests,
        node.oom_kills, node.stalls, stalled_s, killed_s, shared,
    )  # fmt: skip


def _usable_mib(
    node: NodeReading,
    census: Census,
    slots: Slots,
    settings: Settings,
    for_requests: Ratchet,
    shared: Ratchet | None,
) -> int | None:
    """None unless the node is short, or the memory that it shares with other startds is."""

    def spare_if_short(held: Ratchet, now_mib: int, ram_mib: int, wanted: Slots) -> int | None:
        # What is unexplained stays out of the ratchets, so that a scan can take it back at once.
        left_mib = int(min(held.value, now_mib - census.unexplained_mib))
        is_short = left_mib < healthy_mib(ram_mib, wanted, settings, node.cache_floor_mib)
        return spare_mib(left_mib, ram_mib, settings) if is_short else None

    ram_mib = node.ram_mib or 0
    usable = spare_if_short(for_requests, census.for_requests_mib, ram_mib, slots)
    if shared and (whole := census.shared):
        ours_mib = claim_mib(ram_mib, slots)
        all_mib = ours_mib + whole.others_mib
        together = Slots(min(all_mib, whole.ram_mib))
        for_all = spare_if_short(shared, whole.for_requests_mib, whole.ram_mib, together)
        if for_all is not None:
            share = for_all * ours_mib // all_mib
            usable = share if usable is None else min(usable, share)
    return None if usable is None else int(usable * overcommit(ram_mib, slots))


def reserve_mib(ram_mib: int, settings: Settings) -> int:
    return min(settings.reserve_mib, ram_mib // 2)


def spare_mib(mib: int, ram_mib: int, settings: Settings) -> int:
    """How much of `mib` may go to jobs."""
    return max(mib - reserve_mib(ram_mib, settings), 0)


def limit_mib(verdict: Verdict, unlimited_mib: int | None) -> int | None:
    """Headroom before promises are taken off. A healthy node has `unlimited_mib`."""
    if verdict.starved is None:
        return None
    if verdict.starved:
        return 0
    return unlimited_mib if verdict.usable_mib is None else verdict.usable_mib


def idle_cores(free_cores: float, free_mib: float, headroom_mib: float) -> int:
    """The free cores that lack memory: with headroom for half the slots' free Memory, half do."""
    if free_mib <= 0:
        return 0
    return math.ceil(free_cores * (1 - min(max(headroom_mib, 0) / free_mib, 1)))


def healthy_mib(ram_mib: int, slots: Slots, settings: Settings, cache_floor_mib: int = 0) -> float:
    """While this much is left for requests, the node takes what it takes without the plugin."""
    allowance = settings.allowance_mib
    if allowance is None:
        allowance = max(round(0.03 * ram_mib), 512)
        allowance += min(cache_floor_mib, ram_mib // _ZFS_FLOOR_PART)
    return slots.total_mib / overcommit(ram_mib, slots) - allowance


def claim_mib(ram_mib: int, slots: Slots) -> int:
    """The RAM that the slots stand for."""
    return max(min(round(slots.total_mib / overcommit(ram_mib, slots)), ram_mib), 1)


def overcommit(ram_mib: int, slots: Slots) -> float:
    return max((slots.configured_mib or 0) / max(ram_mib, 1), slots.stretch, 1)


def _rose(before: int | None, now: int | None) -> bool:
    return before is not None and now is not None and now > before
