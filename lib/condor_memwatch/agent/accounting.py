"""Splits the node's memory between its jobs and the outside."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ..linux.jobs import JobReading
from ..linux.node import Memory, NodeReading
from .peers import Peers
from .settings import Settings
from .startd import JobName, Offer, Slots

NOTICEABLE_MIB = 16  # An idle node's memory wanders by less than this.
MARGIN_MIB = 128  # HTCondor rounds requests to this, so a smaller change seldom matters to a job.
FULL_SHARE = 0.75  # With less of its Memory requested, a node waits for jobs and not for memory.
_LONGEST_EXIT_S = 3  # By then, the pages that a job has let go of should show as available.
_ZFS_FLOOR_PART = 32  # By default ZFS keeps this part of RAM. A higher floor is the admin's doing.


class Job(NamedTuple):
    """A running job, with what the kernel and the startd each know of it."""

    key: str
    slot: str | None
    used_mib: int
    request_mib: int | None = None  # Its slot's size, once the startd has listed that.
    age_s: float = 0  # This is 0 while it has no process.
    cpus: int = 1
    is_backfill: bool = False
    name: JobName | None = None
    doubtful_mib: int = 0  # The part of `used_mib` that may be shared pages, counted again.
    is_parallel: bool = False
    is_borrower: bool = False

    @property
    def has_process(self) -> bool:
        return self.age_s > 0

    @property
    def label(self) -> str:
        return self.name.number if self.name else f"on {self.slot}"

    @property
    def within_request_mib(self) -> int:
        return self.used_mib if self.request_mib is None else min(self.used_mib, self.request_mib)

    @property
    def excess_mib(self) -> int:
        """What it surely uses beyond its request."""
        if self.request_mib is None:
            return 0
        return max(self.used_mib - self.doubtful_mib - self.request_mib, 0)

    @property
    def is_far_over(self) -> bool:
        if self.request_mib is None:
            return False
        return self.excess_mib >= max(MARGIN_MIB, self.request_mib / 4)

    @property
    def is_at_fault(self) -> bool:
        """Whether a shortage is its own doing. A borrower was let in without room, so it is not."""
        return self.is_far_over and not self.is_borrower


def jobs_of(
    readings: Sequence[JobReading], memory: Memory | None, slots: Slots | None
) -> list[Job]:
    # If the jobs seem to use more than the whole node does, some pages were counted again.
    used_mib = sum(reading.used_kib for reading in readings) // 1024
    surplus_mib = max(used_mib - memory.used_mib, 0) if memory else 0
    jobs = []
    for reading in readings:
        job = Job(
            key=reading.key,
            slot=reading.slot,
            used_mib=reading.used_kib // 1024,
            age_s=reading.age_s,
            doubtful_mib=min(surplus_mib, (reading.used_kib - reading.surely_used_kib) // 1024),
        )
        jobs.append(_with_slot(job, slots) if slots else job)
    return jobs


def _with_slot(job: Job, slots: Slots) -> Job:
    slot, is_listed = slots.by_name.get(job.slot or ""), job.key in slots.job_keys
    # A dynamic slot of that name may have been an earlier job's, and of another size.
    if slot is None or (slot.is_dynamic and not is_listed):
        return job
    return job._replace(
        request_mib=slot.memory_mib,
        cpus=slot.cpus,
        is_backfill=slot.is_backfill,
        name=slot.job if is_listed else None,
        is_parallel=slot.is_parallel and is_listed,
        is_borrower=slot.is_borrower,
    )


class Shared(NamedTuple):
    """The memory that this startd's jobs draw on together with those of other startds."""

    ram_mib: int
    for_requests_mib: int
    used_mib: int  # By all their jobs, each up to its request.
    others_slots_mib: int  # The RAM that the other startds' slots stand for.


class Accounts(NamedTuple):
    jobs_mib: int
    outside_mib: int
    available_mib: int
    # This is what is available, plus what each job uses up to its request. It stands still while
    # a job grows into its request, and falls when the outside grows or a job overruns.
    for_requests_mib: int
    overrun_mib: int  # What the jobs use beyond their requests.
    shared: Shared | None = None
    unexplained_mib: int = 0  # What has gone since the last scan, to jobs or to the outside.


def healthy_mib(node: NodeReading, ram_mib: int, offer: Offer, settings: Settings) -> float:
    """What a healthy node has left for requests, at the least. With less, it is short."""
    allowance_mib = settings.allowance_mib
    if allowance_mib is None:
        allowance_mib = max(round(0.03 * ram_mib), 512)
        allowance_mib += min(node.cache_floor_mib, ram_mib // _ZFS_FLOOR_PART)
    return offer.real_mib(ram_mib) - allowance_mib


def count(node: NodeReading, jobs: Sequence[Job], peers: Peers | None = None) -> Accounts | None:
    """The accounts of a node and of its jobs, which must have been read at one moment."""
    memory = node.memory
    if memory is None:
        return None
    jobs_mib, within_mib = sum(job.used_mib for job in jobs), within_requests_mib(jobs)
    for_requests_mib = min(memory.available_mib + within_mib, memory.ram_mib)
    shared = None
    if peers:
        whole = node.host if node.host and not peers.share_our_limit else memory
        used_mib = within_mib + peers.used_mib
        shared = Shared(whole.ram_mib, whole.available_mib + used_mib, used_mib, peers.slots_mib)
    return Accounts(
        jobs_mib=jobs_mib,
        outside_mib=max(memory.used_mib - jobs_mib, 0),
        available_mib=memory.available_mib,
        for_requests_mib=for_requests_mib,
        overrun_mib=min(memory.available_mib + jobs_mib, memory.ram_mib) - for_requests_mib,
        shared=shared,
    )


def shown_mib(released_mib: float, risen_mib: float) -> float:
    """How much of what jobs have let go of has shown as available, given how far that has risen.

    Freed pages show late. A rise is taken for them, and the rest is still awaited. Only the length
    of that wait differs: in doubt, the gate must close, and shedding must spare a job.
    """
    return max(min(risen_mib, released_mib), 0)


class Accountant:
    """Keeps the accounts from one scan of the jobs to the next."""

    def __init__(self) -> None:
        self.accounts: Accounts | None = None
        self._jobs: Sequence[Job] = ()
        self._counted_s = 0.0
        # Pages that are late would look like outside use, so they get until the next scan.
        self.awaits_pages = False
        self._awaited_mib = 0

    def start_over(self, accounts: Accounts | None, jobs: Sequence[Job] = ()) -> None:
        self.accounts, self._jobs = accounts, jobs
        self.awaits_pages, self._awaited_mib = False, 0

    def note_scan(self, counted: Accounts | None, jobs: Sequence[Job], now_s: float) -> None:
        last, last_jobs, was_awaiting = self.accounts, self._jobs, self.awaits_pages
        self.start_over(counted, jobs)
        self._counted_s = now_s
        if counted and last and not was_awaiting:
            self.accounts = self._with_late_pages(counted, last, last_jobs)

    def note_reading(self, memory: Memory, ended: Collection[str], now_s: float) -> None:
        """Takes in a reading between two scans. What has gone meanwhile counts as the outside's."""
        if self.accounts is None:
            return
        expected_mib = self.accounts.available_mib
        expected_mib += within_requests_mib(job for job in self._jobs if job.key in ended)
        if now_s - self._counted_s > _LONGEST_EXIT_S:
            expected_mib += self._awaited_mib
        gone_mib = expected_mib - memory.available_mib
        if gone_mib >= max(NOTICEABLE_MIB, self.accounts.unexplained_mib):
            self.accounts = self.accounts._replace(unexplained_mib=gone_mib)

    def _with_late_pages(self, now: Accounts, last: Accounts, last_jobs: Sequence[Job]) -> Accounts:
        """The accounts as they will be once the pages that have been freed since `last` show."""
        used_mib = {job.key: job.used_mib for job in self._jobs}
        released_mib = sum(max(job.used_mib - used_mib.get(job.key, 0), 0) for job in last_jobs)
        then_mib = last.for_requests_mib + last.overrun_mib - last.unexplained_mib
        change_mib = now.for_requests_mib + now.overrun_mib - then_mib
        self._awaited_mib = self._await(released_mib, change_mib)
        shared = now.shared
        if shared and last.shared:
            released_mib = max(last.shared.used_mib - shared.used_mib, 0)
            change_mib = shared.for_requests_mib - last.shared.for_requests_mib
            for_requests_mib = shared.for_requests_mib + self._await(released_mib, change_mib)
            shared = shared._replace(for_requests_mib=for_requests_mib)
        return now._replace(
            outside_mib=max(now.outside_mib - self._awaited_mib, 0),
            for_requests_mib=now.for_requests_mib + self._awaited_mib,
            shared=shared,
        )

    def _await(self, released_mib: int, change_mib: int) -> int:
        """The part of a release that is late. The change is of what is available or is jobs'."""
        late_mib = released_mib - round(shown_mib(released_mib, released_mib + change_mib))
        self.awaits_pages |= late_mib > 0
        return late_mib


def requested_mib(jobs: Iterable[Job]) -> int:
    """The sum of those requests that are known."""
    return sum(job.request_mib for job in jobs if job.request_mib)


def within_requests_mib(jobs: Iterable[Job]) -> int:
    return sum(job.within_request_mib for job in jobs)
