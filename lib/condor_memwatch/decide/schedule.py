"""When to sample, and how much to read. A node with nothing going on costs one line of meminfo."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..sense.jobs import JobReading
from ..sense.kernel import broken
from ..settings import Settings
from . import cadence, gate, shedding
from .census import NOTICEABLE_MIB as NOTICEABLE_MIB
from .state import State
from .tick import Tick

_THOROUGH_S = 4
_IDLE_SCAN_S = 30
_NAMING_S = 60
_BASELINE_S = 600
_RELISTING_S = 30
_HURRIED_S = 2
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
    name_below_mib: float = math.inf  # look for the largest outsiders if less is available
    ask_startd: bool = False
    watched_keys: frozenset[str] = frozenset()  # without a scan, see if these jobs have ended
    known_kills: float = math.inf  # after one more, read everything: its victim must be found


def plan(state: State, settings: Settings, now_s: float) -> Plan:
    if state.last is None:
        return Plan()
    node, listing = state.last.node, state.listing
    thorough_s = _time_s(state.thorough) + min(_THOROUGH_S, settings.silence_s / 4)
    if broken(node.faults):  # a quick reading skips some files, and would take them for mended
        thorough_s = now_s

    scan = state.scanned.scan if state.scanned else None
    has_jobs = bool(scan and scan.seen)
    scan_s = state.budget.due_s
    may_hurry = now_s >= scan_s or state.budget.may_hurry(now_s)
    if not (has_jobs or _may_share_a_shortage(state, settings)):
        scan_s = max(scan_s, _time_s(state.scanned) + _IDLE_SCAN_S)
    scan_below_mib = doubtful_below_mib(state, settings) if may_hurry else -math.inf

    retry_s = min(2**listing.failures, _LONGEST_RETRY_S) if listing.failures else 0
    may_ask = not listing.is_pending and now_s - listing.asked_s >= retry_s
    may_ask &= not (settings.sheds and state.shedding.orders)  # the startd has better to do
    ask_startd = may_ask and (
        lacks_listing(state, settings)
        or _is_relisting_due(state, now_s)
        or _may_miscount_idle_cores(state, settings)
    )

    wait_s = cadence.sample_interval_s(node.available_mib, node.ram_mib)
    if ask_startd or listing.is_pending:
        wait_s = cadence.SHORT_SAMPLE_S
    # MemAvailable says nothing of the room under a cgroup's limit, or on one NUMA node.
    may_rest = wait_s == cadence.SAMPLE_S and node.cgroup_path is None and node.host is None
    # A scan may come between a fall and its verdict, so a slow one shortens the wait.
    wait_s = max(wait_s - 3 * (scan.cpu_s if scan else 0), cadence.SHORT_SAMPLE_S)
    wait_s = min(wait_s, shedding.wait_s(node, settings))
    if state.shedding.wants_scan or state.chronicle.drafts:
        wait_s, scan_s = min(wait_s, cadence.SHORT_SAMPLE_S), now_s
    is_short = state.gate.verdict.usable_mib is not None
    return Plan(
        wait_s,
        min(thorough_s, scan_s) if may_rest else -math.inf,
        state.last.glanced_kib,
        now_s >= thorough_s,
        math.inf if now_s >= scan_s else scan_below_mib,
        may_hurry and not has_jobs,
        _name_below_mib(state, settings, now_s),
        ask_startd,
        state.job_keys if is_short else frozenset(),
        math.inf if node.oom_kills is None else node.oom_kills,
    )


def doubtful_below_mib(state: State, settings: Settings) -> float:
    """A fall below this could change the verdict, and only a scan can tell who took the memory."""
    available_mib = state.scanned.node.available_mib if state.scanned else None
    if state.census is None or available_mib is None:
        return -math.inf
    credited_mib = state.census.for_requests_mib - state.census.available_mib
    healthy_mib = math.inf if state.peers else _healthy_mib(state, settings)
    return min(healthy_mib - credited_mib, available_mib - NOTICEABLE_MIB)


def lacks_listing(state: State, settings: Settings) -> bool:
    """Whether the verdict depends on slots that the startd has not listed for us yet.

    A job's request is its slot's size. It matters if the node would be short were that job to hold
    all its memory beyond its request.
    """
    if state.listing.layout is None:
        return True
    unlisted_mib = [job.held_kib // 1024 for job in _unlisted(state)]
    if state.census is None or max(unlisted_mib, default=0) < NOTICEABLE_MIB:
        return False
    least_mib = state.census.for_requests_mib - sum(unlisted_mib)
    return bool(state.peers) or least_mib < _healthy_mib(state, settings) + gate.MARGIN_MIB


def _is_relisting_due(state: State, now_s: float) -> bool:
    """The hook's own count of the headroom needs every request, and the journal every job's name.

    Neither is in a hurry on a node that has nothing to fear.
    """
    node = state.last.node if state.last else None
    is_tight = node and (node.available_mib or 0) < gate.TIGHT_SHARE * (node.ram_mib or 0)
    is_uneasy = is_tight or state.shedding.wants_scan or state.gate.verdict.kind != "healthy"
    listing = state.listing
    is_time = now_s - listing.asked_s >= (_HURRIED_S if is_uneasy else _RELISTING_S)
    return is_time and any(job.key not in listing.job_keys for job in state.roster)


def _may_miscount_idle_cores(state: State, settings: Settings) -> bool:
    """Only the startd knows if an owner has come, so each tally of a long incident asks anew."""
    tally = state.chronicle.tally
    is_settled = tally.gap_s >= _RELISTING_S and not state.shedding.wants_scan
    return is_settled and state.listing.asked_s < tally.written_s and not settings.publish_only


def _unlisted(state: State) -> list[JobReading]:
    listing = state.listing
    new = [job for job in state.jobs or () if job.key not in listing.job_keys]
    known = listing.requests_mib(new) if new else {}
    return [job for job in new if job.key not in known]


def _may_share_a_shortage(state: State, settings: Settings) -> bool:
    """Whether it would matter if the host had another startd, which only a scan can find."""
    if state.peers or not state.last:
        return True
    node = state.last.node
    ram_mib, available_mib = node.host or (node.ram_mib or 0, node.available_mib or 0)
    whole = gate.Slots(ram_mib)
    return available_mib < gate.healthy_mib(ram_mib, whole, settings, node.cache_floor_mib)


def _name_below_mib(state: State, settings: Settings, now_s: float) -> float:
    """The largest outsiders are looked up as the node nears starvation, to be ready for its reason.

    That reads every process, so it waits a minute, or until half of what was left has gone. Each
    entry of the journal needs them too, and a healthy node now and then, to tell later who grew.
    """
    named_s = _time_s(state.named)
    if now_s - named_s >= (_HURRIED_S if state.shedding.wants_scan else _BASELINE_S) or any(
        draft.since_s > named_s for draft in state.chronicle.drafts
    ):
        return math.inf
    ram_mib = (state.last.node.ram_mib if state.last else None) or 0
    near_mib = max(gate.TIGHT_SHARE * ram_mib, gate.reserve_mib(ram_mib, settings))
    if state.named and now_s - named_s < _NAMING_S:
        left_mib = state.named.node.available_mib or 0
        return left_mib / 2 if left_mib < near_mib else near_mib
    return math.inf if state.gate.verdict.starved else near_mib


def _healthy_mib(state: State, settings: Settings) -> float:
    layout, node = state.listing.layout, state.scanned.node if state.scanned else None
    if not (layout and node and node.ram_mib):
        return 0
    return gate.healthy_mib(node.ram_mib, layout.totals, settings, node.cache_floor_mib)


def _time_s(tick: Tick | None) -> float:
    return tick.now_s if tick else -math.inf
