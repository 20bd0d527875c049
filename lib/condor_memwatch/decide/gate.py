"""Is the node starved, and how much may be promised to its jobs?"""

from __future__ import annotations

import math
from typing import NamedTuple

from ..sense.node import NodeReading
from ..settings import Settings
from ..text import size
from .census import Census
from .ratchet import Ratchet, follow

MARGIN_MIB = 128
TIGHT_SHARE = 0.15  # with more than this available, pressure and kills are some job's own affair
_STALL_TO_KILL_S = 5


class Slots(NamedTuple):
    total_mib: int  # what the slots can promise between them
    configured_mib: int | None = None  # MEMORY less RESERVED_MEMORY, if the admin set MEMORY


class Verdict(NamedTuple):
    starved: bool | None = None
    reason: str = ""
    usable_mib: int | None = None  # the ledger's sum; None while the ledger does not apply


class State(NamedTuple):
    verdict: Verdict = Verdict()
    decided_s: float = -math.inf
    available: Ratchet | None = None
    calm: Ratchet | None = None  # pressure, negated
    reachable: Ratchet | None = None
    promisable: Ratchet | None = None
    oom_kills: int | None = None
    stalls: int | None = None
    stalled_s: float = -math.inf
    killed_s: float = -math.inf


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

    reachable = promisable = usable = None
    if census and slots:
        reachable = follow(state.reachable, census.reachable_mib, now_s, MARGIN_MIB, hold_s)
        promisable = follow(state.promisable, census.promisable_mib, now_s, MARGIN_MIB, hold_s)
        if reachable.value < healthy_mib(node.ram_mib, slots, settings):
            usable = int(max(promisable.value - reserve, 0) * _overcommit(node.ram_mib, slots))
    return State(
        Verdict(bool(reason), reason, usable), now_s,
        available, calm, reachable, promisable,
        node.oom_kills, node.stalls, stalled_s, killed_s,
    )  # fmt: skip


def reserve_mib(ram_mib: int, settings: Settings) -> int:
    return min(settings.reserve_mib, ram_mib // 2)


def healthy_mib(ram_mib: int, slots: Slots, settings: Settings) -> float:
    """While jobs can reach this much, the node takes what it takes without the plugin."""
    allowance = settings.allowance_mib
    if allowance is None:
        allowance = max(round(0.03 * ram_mib), 512)
    return slots.total_mib / _overcommit(ram_mib, slots) - allowance


def _overcommit(ram_mib: int, slots: Slots) -> float:
    return max((slots.configured_mib or 0) / max(ram_mib, 1), 1)


def _rose(before: int | None, now: int | None) -> bool:
    return before is not None and now is not None and now > before
