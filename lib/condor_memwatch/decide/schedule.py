"""When to sample, and how much to read. A node with nothing going on costs one line of meminfo."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..sense.kernel import broken
from ..settings import Settings
from . import cadence, gate
from .state import State
from .tick import Tick

NOTICEABLE_MIB = 16
_THOROUGH_S = 4
_IDLE_SCAN_S = 30
_NAMING_S = 60
_LONGEST_RETRY_S = 60


class Plan(NamedTuple):
    """What the next sample must do. The default is to read everything."""

    wait_s: float = 0  # the pause between samples
    # Until this time, read nothing more while MemAvailable is within NOTICEABLE_MIB of this size.
    rest_until_s: float = -math.inf
    resting_kib: int | None = None
    is_thorough: bool = True
    scan_below_mib: float = math.inf  # scan the jobs if less than this is available
    scan_new_sandbox: bool = False  # or if a starter has made a sandbox
    name_below_mib: float = math.inf  # look for the largest outsider if less is available
    ask_startd: bool = False


def plan(state: State, settings: Settings, now_s: float) -> Plan:
    if state.last is None:
        return Plan()
    node, listing = state.last.node, state.listing
    thorough_s = _time_s(state.thorough) + min(_THOROUGH_S, settings.stale_s / 4)
    if broken(node.faults):  # a quick reading skips some files, and would take them for mended
        thorough_s = now_s

    scan_s = state.budget.due_s
    may_hurry = now_s >= scan_s or state.budget.may_hurry(now_s)
    if not state.jobs:
        scan_s = max(scan_s, _time_s(state.scanned) + _IDLE_SCAN_S)
    scan_below_mib = doubtful_below_mib(state, settings) if may_hurry else -math.inf

    retry_s = min(2**listing.failures, _LONGEST_RETRY_S) if listing.failures else 0
    may_ask = not listing.is_pending and now_s - listing.asked_s >= retry_s
    ask_startd = may_ask and lacks_listing(state, settings)

    wait_s = cadence.sample_interval_s(node.available_mib, node.ram_mib)
    if ask_startd or listing.is_pending:
        wait_s = cadence.SHORT_SAMPLE_S
    # MemAvailable says nothing of the room under a cgroup's limit.
    may_rest = wait_s == cadence.SAMPLE_S and node.cgroup_path is None
    return Plan(
        wait_s,
        min(thorough_s, scan_s) if may_rest else -math.inf,
        state.last.glanced_kib,
        now_s >= thorough_s,
        math.inf if now_s >= scan_s else scan_below_mib,
        may_hurry and not state.jobs,
        _name_below_mib(state, settings, now_s),
        ask_startd,
    )


def doubtful_below_mib(state: State, settings: Settings) -> float:
    """A fall below this could change the verdict, and only a scan can tell who took the memory."""
    available_mib = state.scanned.node.available_mib if state.scanned else None
    if state.census is None or available_mib is None:
        return -math.inf
    held_mib = sum(state.census.held_mib.values())
    return min(_healthy_mib(state, settings) - held_mib, available_mib - NOTICEABLE_MIB)


def lacks_listing(state: State, settings: Settings) -> bool:
    """Whether the verdict depends on slots that the startd has not listed for us yet.

    A job's request is its slot's size. It matters only on a node that may be short.
    """
    if state.listing.layout is None:
        return True
    if not (state.scanned and state.jobs):
        return False
    surely_held_mib = sum(job.surely_held_kib for job in state.jobs) // 1024
    for_jobs_mib = (state.scanned.node.available_mib or 0) + surely_held_mib
    return for_jobs_mib < _healthy_mib(state, settings) + gate.MARGIN_MIB and any(
        job.key not in state.listing.job_keys and job.held_kib >= NOTICEABLE_MIB * 1024
        for job in state.jobs
    )


def _name_below_mib(state: State, settings: Settings, now_s: float) -> float:
    """The largest outsider is looked up as the node nears starvation, to be ready for its reason.

    That reads every process, so it waits a minute, or until half of what was left has gone.
    """
    ram_mib = (state.last.node.ram_mib if state.last else None) or 0
    near_mib = max(gate.TIGHT_SHARE * ram_mib, gate.reserve_mib(ram_mib, settings))
    if state.named and now_s - state.named.now_s < _NAMING_S:
        left_mib = state.named.node.available_mib or 0
        return left_mib / 2 if left_mib < near_mib else near_mib
    return math.inf if state.gate.verdict.starved else near_mib


def _healthy_mib(state: State, settings: Settings) -> float:
    layout, ram_mib = state.listing.layout, state.scanned.node.ram_mib if state.scanned else None
    return gate.healthy_mib(ram_mib, layout.totals, settings) if layout and ram_mib else 0


def _time_s(tick: Tick | None) -> float:
    return tick.now_s if tick else -math.inf
