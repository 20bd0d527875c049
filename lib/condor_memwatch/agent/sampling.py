"""Takes one sample a turn. The node is read every time, and the dearer looks only when they pay."""

from __future__ import annotations

import math
from typing import Protocol

from ..linux.node import Memory, NodeReading
from . import accounting, debug
from .accounting import MARGIN_MIB, NOTICEABLE_MIB, Accountant
from .sample import Sample
from .sensors import Sensors
from .settings import Settings
from .startd import Offer, Slots, Startd
from .turn import NO_WISHES, Wishes

# With this pause between samples, the gate closes within a second.
_USUAL_WAIT_S = 0.8
_QUICK_WAIT_S = 0.25
_IDLE_SCAN_S = 30
_USUAL_ASKING_S, _QUICK_ASKING_S = 30, 2
_USUAL_RANKING_S, _QUICK_RANKING_S = 600, 60


class Clock(Protocol):
    """The module `time`, or a test's stand-in for it."""

    def monotonic(self) -> float: ...
    def time(self) -> float: ...


class ScanBudget:
    """Keeps the scans within a share of one core, however many processes there are."""

    CORE_SHARE = 0.003
    _MOST_SAVINGS_S = 1.0  # This much CPU may be spent early, on a sudden fall or a first job.
    # So few processes are cheap to read on any node. A slow scan of them is a fluke.
    _FEW_PROCESSES = 32

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self.due_s = -math.inf
        self._savings_s, self._counted_s = self._MOST_SAVINGS_S, 0.0

    def allows_scan(self, now_s: float) -> bool:
        return now_s >= self.due_s or self._savings_at(now_s) > 0

    def charge(self, cpu_s: float, processes: int, now_s: float) -> None:
        # Routine scans use nine tenths of the share, so that the savings build up again.
        wait_s = max(self._interval_s, cpu_s / (0.9 * self.CORE_SHARE))
        self.due_s = now_s + (self._interval_s if 0 < processes <= self._FEW_PROCESSES else wait_s)
        self._savings_s, self._counted_s = self._savings_at(now_s) - cpu_s, now_s

    def _savings_at(self, now_s: float) -> float:
        earned_s = (now_s - self._counted_s) * self.CORE_SHARE
        return min(self._savings_s + earned_s, self._MOST_SAVINGS_S)


class Sampler:
    def __init__(
        self, sensors: Sensors, startd: Startd | None, settings: Settings, clock: Clock
    ) -> None:
        self._sensors, self._startd, self._settings, self._clock = sensors, startd, settings, clock
        self._budget = ScanBudget(settings.job_interval_s)
        self._accountant = Accountant()
        self._last = Sample(-math.inf, 0, NodeReading(None, None, None))
        self._node_at_scan = self._last.node
        self._available_at_ranking_mib = math.inf

    def wait_s(self, wishes: Wishes) -> float:
        """How long to sleep before the next sample."""
        memory = self._last.node.memory
        is_asking = self._startd and self._startd.is_asking
        if is_asking or wishes.scan or (memory and memory.is_tight):
            return min(_QUICK_WAIT_S, wishes.sample_within_s)
        # A scan may come between a fall and its verdict, so a slow one shortens the wait.
        wait_s = max(_USUAL_WAIT_S - 3 * self._last.scan.cpu_s, _QUICK_WAIT_S)
        return min(wait_s, wishes.sample_within_s)

    def read(self, is_healthy: bool, wishes: Wishes = NO_WISHES) -> Sample:
        """Takes the next sample. The verdict and the wishes are those of the last turn."""
        last, began_s = self._last, self._clock.monotonic()
        # This comes first, so that the reading of the node shows what these jobs have freed.
        ended = set() if is_healthy else self._sensors.ended(job.key for job in last.jobs)
        self._sensors.kills.watch(last.scan.jobs)
        read_s, node = began_s, self._sensors.node.read()
        if kills := self._sensors.kills.read(node, began_s):
            debug.log("the kernel has killed: %s", kills)
        scan, outsiders = None, None
        reason = "the kernel has killed" if kills else self._reason_to_scan(node, wishes, began_s)
        if reason:
            scan = self._sensors.scan(node, last.own_slots_mib)
            debug.log("scanned %d jobs in %.4f s of CPU: %s", len(scan.jobs), scan.cpu_s, reason)
            # A scan takes a while, and the accounts need the node as it is at the end.
            read_s, node = self._clock.monotonic(), self._sensors.node.read()
        if kills or self._wants_outsiders(node, wishes, began_s):
            outsiders = self._sensors.largest_outsiders()
            self._available_at_ranking_mib = node.memory.available_mib if node.memory else math.inf
            debug.log("the largest outside HTCondor use %s MiB", [o.memory_mib for o in outsiders])

        # The clock comes last, because on a thrashing node all that can take a minute.
        now_s = self._clock.monotonic()
        sample = Sample(
            now_s=now_s,
            wall_time=self._clock.time(),
            node=node,
            age_s=now_s - read_s,
            gap_s=now_s - last.now_s if last.wall_time else 0,
            kills=kills,
            slots=self._startd.slots if self._startd else None,
            slots_problem=self._startd.slots_problem(now_s) if self._startd else "",
            jobs=last.jobs,
            scan=scan or last.scan,
            scanned_s=now_s if scan else last.scanned_s,
            outsiders=last.outsiders if outsiders is None else outsiders,
            ranked_s=last.ranked_s if outsiders is None else now_s,
        )
        sample = self._with_accounts(sample, ended)
        if self._startd:
            sample = self._ask_if_needed(self._startd, sample, wishes, is_healthy)
        self._last = sample
        debug.log(
            "read %s, pressure %s, %s", node.memory, node.pressure_full_percent, sample.accounts
        )
        return sample

    def _reason_to_scan(self, node: NodeReading, wishes: Wishes, now_s: float) -> str | None:
        last = self._last
        if wishes.scan:
            return "a feature wants it"
        if now_s >= self._budget.due_s and (last.jobs or self._may_share_a_shortage()):
            return "it is due"
        if now_s >= max(self._budget.due_s, last.scanned_s + _IDLE_SCAN_S):
            return "it is due, even on an idle node"
        if not self._budget.allows_scan(now_s):
            return None
        if node.memory and self._fall_matters(node.memory):
            return "memory has fallen, and the verdict depends on who took it"
        if not last.jobs and self._sensors.may_have_new_job():
            return "a first job may have started"
        return None

    def _may_share_a_shortage(self) -> bool:
        """Whether it would matter if the host had another startd, which only a scan can find."""
        node = self._last.node
        whole = node.host or node.memory
        if whole is None or self._last.scan.peers:
            return True
        ram_mib = whole.ram_mib
        needed_mib = accounting.healthy_mib(node, ram_mib, Offer(ram_mib), self._settings)
        return whole.available_mib < needed_mib

    def _fall_matters(self, memory: Memory) -> bool:
        """Whether the node would be short, if the outside took all that has gone since the scan."""
        accounts, at_scan = self._accountant.accounts, self._node_at_scan.memory
        if accounts is None or at_scan is None:
            return False
        if memory.available_mib >= at_scan.available_mib - NOTICEABLE_MIB:
            return False
        left_mib = accounts.for_requests_mib - (accounts.available_mib - memory.available_mib)
        return bool(self._last.scan.peers) or left_mib < self._healthy_mib(self._last.slots)

    def _healthy_mib(self, slots: Slots | None) -> float:
        node = self._node_at_scan
        if not (slots and node.memory):
            return 0
        return accounting.healthy_mib(node, node.memory.ram_mib, slots.offer, self._settings)

    def _wants_outsiders(self, node: NodeReading, wishes: Wishes, now_s: float) -> bool:
        """Whether to rank them, as a node does that nears starvation, for the journal's sake.

        A healthy node has them ranked now and then too, to tell later on who has grown.
        """
        age_s, memory = now_s - self._last.ranked_s, node.memory
        if wishes.no_ranking:
            return False
        if wishes.outsiders or age_s >= _USUAL_RANKING_S:
            return True
        if memory is None:
            return False
        near_mib = max(memory.tight_mib, self._settings.reserve_mib)
        if age_s < _QUICK_RANKING_S and self._available_at_ranking_mib < near_mib:
            return memory.available_mib < self._available_at_ranking_mib / 2
        return memory.available_mib < near_mib

    def _with_accounts(self, sample: Sample, ended: set[str]) -> Sample:
        accountant, scan, jobs = self._accountant, sample.scan, sample.jobs
        has_new_slots = sample.slots is not self._last.slots
        if sample.is_scanned:
            self._node_at_scan = sample.node
            processes = sum(1 + job.processes for job in scan.jobs)
            processes += scan.peers.processes if scan.peers else 0
            self._budget.charge(scan.cpu_s, processes, sample.now_s)
        if sample.is_scanned or has_new_slots:
            jobs = accounting.jobs_of(scan.jobs, self._node_at_scan.memory, sample.slots)

        memory = sample.node.memory
        if memory is None or not scan.is_complete:
            accountant.start_over(None)
        elif sample.is_scanned:
            counted = accounting.count(sample.node, jobs, scan.peers)
            accountant.note_scan(counted, jobs, sample.now_s)
        elif not (jobs or scan.peers or self._fall_matters(memory)):
            # With no job, all that is used is outside use, and no scan is needed to tell.
            accountant.start_over(accounting.count(sample.node, ()))
        else:
            if has_new_slots and jobs and not accountant.awaits_pages:
                accountant.start_over(accounting.count(self._node_at_scan, jobs, scan.peers), jobs)
            accountant.note_reading(memory, ended, sample.now_s)
        return sample._replace(jobs=jobs, accounts=accountant.accounts)

    def _verdict_needs_slots(self, sample: Sample) -> bool:
        """Whether the node would be short, if new jobs had requested none of what they use."""
        if sample.slots is None:
            return True
        unknown_mib = [job.used_mib for job in sample.unlisted_jobs if job.request_mib is None]
        if sample.accounts is None or max(unknown_mib, default=0) < NOTICEABLE_MIB:
            return False
        least_mib = sample.accounts.for_requests_mib - sum(unknown_mib)
        return bool(sample.scan.peers) or least_mib < self._healthy_mib(sample.slots) + MARGIN_MIB

    def _ask_if_needed(
        self, startd: Startd, sample: Sample, wishes: Wishes, is_healthy: bool
    ) -> Sample:
        """Has the startd list its slots if that pays, and notes if the verdict waits for them."""
        are_needed = self._verdict_needs_slots(sample)
        is_wanted = are_needed or startd.asked_s <= wishes.slots_since_s
        is_wanted = is_wanted or _are_new_jobs_due(sample, startd.asked_s, wishes, is_healthy)
        # An answer that came in after this sample took its copy makes the query needless.
        is_answered = startd.slots is not sample.slots
        if are_needed and not startd.query_failure:
            sample = sample._replace(awaits_slots=True)
        if is_wanted and startd.may_ask(sample.now_s) and not (is_answered or wishes.no_query):
            startd.ask_for_slots({job.key for job in sample.jobs}, sample.now_s)
        return sample


def _are_new_jobs_due(sample: Sample, asked_s: float, wishes: Wishes, is_healthy: bool) -> bool:
    """Whether to ask for new jobs' names and requests. A node with nothing to fear is slow to."""
    memory, slots = sample.node.memory, sample.slots
    is_at_ease = is_healthy and not wishes.scan and not (memory and memory.is_tight)
    if slots is None or sample.now_s - asked_s < (
        _USUAL_ASKING_S if is_at_ease else _QUICK_ASKING_S
    ):
        return False
    return bool(sample.unlisted_jobs)
