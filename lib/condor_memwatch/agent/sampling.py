"""Takes one sample a turn. The node is read every time, and the dearer looks only when they pay."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from ..linux.kills import Kills
from ..linux.node import Memory, NodeReading
from ..linux.processes import Outsider
from . import accounting, debug
from .accounting import MARGIN_MIB, NOTICEABLE_MIB, Accountant, Accounts, Job
from .sensors import Scan, Sensors
from .settings import Settings
from .startd import Offer, Slots, Startd

# With this pause between samples, the gate closes within a second.
_USUAL_WAIT_S = 0.8
QUICK_WAIT_S = 0.25
_IDLE_SCAN_S = 30
_USUAL_ASKING_S, _QUICK_ASKING_S = 30, 2
_USUAL_RANKING_S, _QUICK_RANKING_S = 600, 60
_HIDDEN_JOB = "the ledger is off: a job is hidden, by hidepid or in a virtual machine"


class Clock(Protocol):
    """The module `time`, or a test's stand-in for it."""

    def monotonic(self) -> float: ...
    def time(self) -> float: ...


class Sample(NamedTuple):
    now_s: float  # By the monotonic clock, as is every name that ends in _s.
    wall_time: float
    node: NodeReading
    age_s: float = 0  # How long before `now_s` the node was read.
    gap_s: float = 0  # How long before `now_s` the last sample was taken.
    kills: Kills = Kills()
    accounts: Accounts | None = None  # None if a job or the node cannot be measured.
    slots: Slots | None = None
    awaits_slots: bool = False  # The verdict depends on an answer that the startd has yet to give.
    # The rest may be from an earlier turn.
    jobs: Sequence[Job] = ()
    scan: Scan = Scan(())
    scanned_s: float = -math.inf
    outsiders: Sequence[Outsider] = ()  # The largest first.
    ranked_s: float = -math.inf

    @property
    def is_scanned(self) -> bool:
        return self.scanned_s == self.now_s

    @property
    def problems(self) -> list[str]:
        broken = [fault.message for fault in self.node.faults if not fault.is_absence]
        return broken if self.scan.is_complete else [*broken, _HIDDEN_JOB]

    @property
    def outside_mib(self) -> int | None:
        return self.accounts.outside_mib if self.accounts else None

    @property
    def promised_mib(self) -> int:
        """This lacks the jobs that the startd has not listed for us yet."""
        return sum(job.request_mib for job in self.jobs if job.request_mib)

    @property
    def free_cores(self) -> int:
        """Backfill slots only offer the others' cores again."""
        slots = self.slots.fixed if self.slots else ()
        cores = sum(slot.cpus for slot in slots if not slot.is_backfill)
        return max(cores - sum(job.cpus for job in self.jobs), 0)

    @property
    def own_slots_mib(self) -> int:
        """The RAM that this startd's slots stand for."""
        if self.node.memory is None:
            return 1
        ram_mib = self.node.memory.ram_mib
        real_mib = round(self.slots.offer.real_mib(ram_mib)) if self.slots else ram_mib
        return max(min(real_mib, ram_mib), 1)


class Wishes:
    """What the features want of the next sample. A wish lapses unless it is made again."""

    def __init__(self) -> None:
        self.within_s = math.inf
        self.scan = False
        self.outsiders = False
        self.slots = False
        self.slots_now = False
        self.slots_soon = False  # New jobs' requests matter, even if the node has nothing to fear.
        self.borrower_keys: Collection[str] = ()  # The sample is to mark these jobs.
        self.no_query = False  # The startd has better to do than to list its slots.
        self.no_ranking = False  # To rank the outsiders would make the reading too old to act on.
        self.no_restart = False  # The node cannot be left unwatched for a reconfig now.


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
        self.wishes = Wishes()

    @property
    def wait_s(self) -> float:
        """How long to sleep before the next sample."""
        memory = self._last.node.memory
        is_asking = self._startd and self._startd.is_asking
        if is_asking or self.wishes.scan or (memory and memory.is_tight):
            return min(QUICK_WAIT_S, self.wishes.within_s)
        # A scan may come between a fall and its verdict, so a slow one shortens the wait.
        wait_s = max(_USUAL_WAIT_S - 3 * self._last.scan.cpu_s, QUICK_WAIT_S)
        return min(wait_s, self.wishes.within_s)

    def read(self, is_healthy: bool) -> Sample:
        """`is_healthy` is the last verdict."""
        last, began_s = self._last, self._clock.monotonic()
        # This comes first, so that the reading of the node shows what these jobs have freed.
        ended = set() if is_healthy else self._sensors.ended(job.key for job in last.jobs)
        self._sensors.kills.watch(last.scan.jobs)
        read_s, node = began_s, self._sensors.node.read()
        if kills := self._sensors.kills.read(node, began_s):
            debug.log("the kernel has killed: %s", kills)
        scan, outsiders = None, None
        if (
            reason := "the kernel has killed a process"
            if kills
            else self._reason_to_scan(node, began_s)
        ):
            scan = self._sensors.scan(node, last.own_slots_mib)
            debug.log("scanned %d jobs in %.4f s of CPU: %s", len(scan.jobs), scan.cpu_s, reason)
            # A scan takes a while, and the accounts need the node as it is at the end.
            read_s, node = self._clock.monotonic(), self._sensors.node.read()
        if kills or self._wants_outsiders(node, began_s):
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
            jobs=last.jobs,
            scan=scan or last.scan,
            scanned_s=now_s if scan else last.scanned_s,
            outsiders=last.outsiders if outsiders is None else outsiders,
            ranked_s=last.ranked_s if outsiders is None else now_s,
        )
        sample = self._with_accounts(sample, ended)
        if self._startd:
            lacks_slots = self._verdict_needs_slots(sample)
            sample = sample._replace(awaits_slots=lacks_slots and not self._startd.failure)
            is_urgent = lacks_slots or self.wishes.slots_now
            if is_urgent or self._wants_slots(sample, self._startd.asked_s, is_healthy):
                self._ask_for_slots(self._startd, sample)
        self._last, self.wishes = sample, Wishes()
        debug.log(
            "read %s, pressure %s, %s", node.memory, node.pressure_full_percent, sample.accounts
        )
        return sample

    def _reason_to_scan(self, node: NodeReading, now_s: float) -> str | None:
        last = self._last
        if self.wishes.scan:
            return "a feature wants it"
        if now_s >= self._budget.due_s and (last.jobs or self._may_share_a_shortage()):
            return "it is due"
        if now_s >= max(self._budget.due_s, last.scanned_s + _IDLE_SCAN_S):
            return "it is due, even on an idle node"
        if not self._budget.allows_scan(now_s):
            return None
        if node.memory and self._fall_matters(node.memory):
            return "memory has fallen, and the verdict depends on who took it"
        if not last.jobs and self._sensors.has_new_sandbox():
            return "a first job may have started"
        return None

    def _may_share_a_shortage(self) -> bool:
        """Whether it would matter if the host had another startd, which only a scan can find."""
        node = self._last.node
        whole = node.host or node.memory
        if whole is None or self._last.scan.peers:
            return True
        offer = Offer(whole.ram_mib)
        return whole.available_mib < accounting.healthy_mib(
            node, whole.ram_mib, offer, self._settings
        )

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

    def _wants_outsiders(self, node: NodeReading, now_s: float) -> bool:
        """They are ranked as the node nears starvation, so that the journal can name one.

        A healthy node has them ranked now and then too, to tell later on who has grown.
        """
        age_s, memory = now_s - self._last.ranked_s, node.memory
        if self.wishes.no_ranking:
            return False
        if self.wishes.outsiders or age_s >= _USUAL_RANKING_S:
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
            if keys := self.wishes.borrower_keys:
                jobs = [job._replace(is_borrower=True) if job.key in keys else job for job in jobs]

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
        """A new job's request matters if the node would be short, were all its use beyond that."""
        if sample.slots is None:
            return True
        new = [job for job in sample.jobs if job.key not in sample.slots.job_keys]
        unknown_mib = [job.used_mib for job in new if job.request_mib is None]
        if sample.accounts is None or max(unknown_mib, default=0) < NOTICEABLE_MIB:
            return False
        least_mib = sample.accounts.for_requests_mib - sum(unknown_mib)
        return bool(sample.scan.peers) or least_mib < self._healthy_mib(sample.slots) + MARGIN_MIB

    def _wants_slots(self, sample: Sample, asked_s: float, is_healthy: bool) -> bool:
        """New jobs' names and requests are in no hurry on a node that has nothing to fear."""
        memory, slots = sample.node.memory, sample.slots
        is_hurried = self.wishes.scan or self.wishes.slots_soon
        is_at_ease = is_healthy and not is_hurried and not (memory and memory.is_tight)
        if sample.now_s - asked_s < (_USUAL_ASKING_S if is_at_ease else _QUICK_ASKING_S):
            return False
        has_new_jobs = slots and any(job.key not in slots.job_keys for job in sample.jobs)
        return bool(has_new_jobs or self.wishes.slots)

    def _ask_for_slots(self, startd: Startd, sample: Sample) -> None:
        # An answer that came in after this sample took its copy makes the query needless.
        is_answered = startd.slots is not sample.slots
        if startd.may_ask(sample.now_s) and not (is_answered or self.wishes.no_query):
            startd.ask_for_slots({job.key for job in sample.jobs}, sample.now_s)
