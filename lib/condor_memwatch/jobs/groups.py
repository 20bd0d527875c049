"""What each kind of job requested and used, and what it should request."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..text import count, size
from . import advice, batches, kinds, memory_time, outcome, sizing, submitfile
from .advice import Advice
from .kinds import AUTO, GroupBy
from .memory_time import MemoryTime
from .outcome import Outcome
from .record import Record
from .sizing import Needs

_MIXED = "(other kinds)"


class JobGroup(NamedTuple):
    name: str
    owner: str | None
    jobs: int
    measured_jobs: int
    stopped_jobs: int
    too_few_jobs: bool
    recommended_request_mib: int | None
    recommended_retry_mib: list[int]
    recommendation_reason: str
    submit_lines: list[str]
    older_submit_lines: list[str]
    requested_gib_hours: float
    used_gib_hours: float
    unused_gib_hours: float
    saved_gib_hours: float  # This is below 0 if the advice would have cost more.
    peaks: list[dict[str, int]]  # How many `jobs` had a peak `up_to_mib`, in powers of two.
    lost_gib_hours: float
    overusing_jobs: int = 0  # These used a quarter more than they requested.
    worst_overuse: float = 0  # One of those used so many times its request.
    takes_retries: bool | None = None  # Whether their HTCondor takes `submit_lines`.


class _Tally:
    def __init__(self) -> None:
        self.jobs = self.stopped = self.unfinished = self.doubtful = self.overusing = 0
        self.worst_overuse = 0.0
        self.takes_retries: set[bool] = set()
        self.peaks: dict[int, int] = {}
        self.memory_time = MemoryTime()
        self.shown = Needs()  # The needs of the jobs that finished, or that a limit stopped.
        self.at_least = Needs()  # What the other jobs have needed so far.
        self.last_try_mib = self.enough_for_all_mib = 0
        self.has_open_need = False  # A measured job has no advice, as its request is unknown.
        self.priced, self.paid = Needs(), 0.0  # These are the finished jobs whose cost is known.

    def add(self, jobs: Sequence[Outcome]) -> None:
        self.jobs += len(jobs)
        spent = itertools.chain([self.memory_time], (job.memory_time for job in jobs))
        self.memory_time = memory_time.total(spent)
        for job in _judged_by_known_peaks(jobs):
            if job.peak_mib:
                up_to_mib = max(128, 1 << (math.ceil(job.peak_mib) - 1).bit_length())
                self.peaks[up_to_mib] = self.peaks.get(up_to_mib, 0) + 1
            if job.overuse:
                self.overusing += 1
                self.worst_overuse = max(self.worst_overuse, job.overuse)
            if job.takes_retries is not None:
                self.takes_retries.add(job.takes_retries)
            self._add_need(job)

    def _add_need(self, job: Outcome) -> None:
        seconds = job.node_s or 1
        self.enough_for_all_mib = max(self.enough_for_all_mib, job.advised_mib)
        self.stopped += job.was_stopped
        if job.advised_mib and (job.has_succeeded or job.was_stopped):
            need_mib = sizing.step(max(job.need_mib, job.unseen_mib))
            self.doubtful += job.unseen_mib > _with_margin(job.highest_mib)
            self.shown.add(need_mib, seconds)
            self.last_try_mib = max(self.last_try_mib, need_mib, sizing.step(job.advised_mib))
            if job.has_succeeded and job.memory_time.requested:
                self.priced.add(need_mib, seconds)
                self.paid += job.memory_time.requested
        elif job.highest_mib:
            self.unfinished += 1
            self.at_least.add(sizing.step(job.need_mib), seconds)
            self.last_try_mib = max(self.last_try_mib, _with_margin(job.highest_mib))
            if not job.advised_mib:
                self.has_open_need = True
                least_mib = advice.rounded(advice.MARGIN * job.highest_mib)
                self.enough_for_all_mib = max(self.enough_for_all_mib, least_mib)

    @property
    def speaks_for_all(self) -> bool:
        return bool(self.shown.count) and _are_enough(self.shown.count, self.unfinished)

    def advise(self) -> tuple[list[int], str]:
        """The first request and its retries, and why."""
        if self.speaks_for_all:
            has_spread = self.shown.count >= sizing.FEWEST_JOBS
            tries, reason = self._tries() if has_spread else self._one_try()
            if self.doubtful:
                reason += (
                    f"; {self.doubtful} had too few samples, and count at the most that is possible"
                )
            return tries, reason
        if self.has_open_need:
            return [], "too few jobs have shown how much they need, and not all have a request"
        if not self.enough_for_all_mib:
            return [], "no job has shown how much it needs"
        reason = "too few jobs have finished to judge by, so no request is cut"
        return [self.enough_for_all_mib], reason

    def _one_try(self) -> tuple[list[int], str]:
        reason = "too few jobs to judge their spread, so this is enough for the largest"
        return [self.last_try_mib], reason

    def _tries(self) -> tuple[list[int], str]:
        # An unfinished job tells nothing, unless it has already outgrown the first request.
        first_mib = sizing.cheapest_tries(self.shown, self.last_try_mib)[0]
        needs = self.shown.joined(self.at_least, above_mib=first_mib)
        tries = sizing.cheapest_tries(needs, self.last_try_mib)
        share = needs.share_above(tries[0])
        reason = f"all {needs.count} jobs would fit in {size(tries[0])}"
        if share:
            retried = round(share * needs.count)
            reason = f"{retried} of {needs.count} jobs would need a retry after {size(tries[0])}"
        if self.stopped:
            reason += f"; {self.stopped} were stopped, and may need more than is known"
        return tries, reason


def _are_enough(telling: int, others: int) -> bool:
    """Whether so many jobs that have shown their need may speak for the others of their kind."""
    return telling >= min(sizing.FEWEST_JOBS, others)


def _judged_by_known_peaks(jobs: Sequence[Outcome]) -> Iterator[Outcome]:
    """The jobs, each missed peak bounded by what the known ones show of how loose a bound is.

    ImageSize may be the virtual size, and a request may be ten times the need. So such a job is
    taken to need the largest known peak, and as much more as its bound is above all of theirs.
    """
    known = [job for job in jobs if job.has_succeeded and job.highest_mib and not job.unseen_mib]
    if not (known and _are_enough(len(known), sum(bool(job.unseen_mib) for job in jobs))):
        yield from jobs
        return
    peak_mib = max(job.highest_mib for job in known)
    bound_mib = max(job.bound_mib for job in known)
    for job in jobs:
        likely_mib = peak_mib + (job.bound_mib - bound_mib if job.bound_mib > bound_mib else 0)
        if likely_mib < job.unseen_mib:
            need_mib = max(likely_mib, job.need_mib)
            advised_mib = advice.rounded(advice.MARGIN * need_mib)
            advised_mib = min(advised_mib, job.advised_mib or advised_mib)
            yield job._replace(need_mib=need_mib, unseen_mib=0, advised_mib=advised_mib)
        else:
            yield job


def _with_margin(mib: float) -> int:
    return sizing.step(advice.MARGIN * mib)


class Groups:
    """The sums for each kind. No job is kept, so a million take no more memory than a thousand."""

    def __init__(self, most_kinds: float = math.inf) -> None:
        """An owner's least wasteful kinds, past `most_kinds`, share one row without advice."""
        self._most_kinds = most_kinds
        self._tallies: dict[str, dict[str, _Tally]] = {}
        self.notes: Counter[str] = Counter()

    def add(self, owner: str, jobs: Sequence[Outcome]) -> list[str]:
        """Takes all of an owner's jobs, or a fair sample at a time. Returns each one's kind."""
        names = kinds.of([job.traits for job in jobs])
        by_kind: dict[str, list[Outcome]] = {}
        for name, job in zip(names, jobs):
            by_kind.setdefault(name, []).append(job)
        self.notes.update(note for job in jobs for note in job.notes)
        tallies = self._tallies.setdefault(owner, {})
        for name in sorted(
            by_kind, key=lambda one: -sum(j.memory_time.unused for j in by_kind[one])
        ):
            row = name if name in tallies or len(tallies) < self._most_kinds else _MIXED
            tallies.setdefault(row, _Tally()).add(by_kind[name])
        return names

    def worst_first(self) -> list[JobGroup]:
        found = [
            _group(name, owner, tally)
            for owner, tallies in self._tallies.items()
            for name, tally in tallies.items()
        ]
        return sorted(found, key=lambda group: (-group.unused_gib_hours, -group.jobs, group.name))

    @property
    def enough_for_all(self) -> Advice:
        """One request for the jobs of every kind, with no retry."""
        largest = Advice(None, "no job has shown how much it needs")
        for tallies in self._tallies.values():
            for name, tally in tallies.items():
                if tally.has_open_need and not tally.speaks_for_all:
                    return Advice(None, f"{name}: {tally.advise()[1]}")
                if tally.enough_for_all_mib > (largest.request_mib or 0):
                    reason = f"enough for the largest job of {name}"
                    largest = Advice(tally.enough_for_all_mib, reason)
        return largest

    @property
    def memory_time(self) -> MemoryTime:
        tallies = (tally for some in self._tallies.values() for tally in some.values())
        return memory_time.total(tally.memory_time for tally in tallies)


class Grouped(NamedTuple):
    groups: list[JobGroup]
    kinds: list[str]  # This has the kind of each job, in their order.
    memory_time: MemoryTime
    notes: list[str]
    enough_for_all: Advice


def of(records: Sequence[Record], group_by: GroupBy = AUTO) -> Grouped:
    owned = Counter(record.owner for record in records)
    places: dict[tuple[str, int], list[int]] = {}
    for place, record in enumerate(records):
        batch = batches.number(batches.checksum(record), owned[record.owner])
        places.setdefault((record.owner, batch), []).append(place)
    groups, in_order, was_group_by_used = Groups(), [""] * len(records), False
    for (owner, _), some in places.items():
        jobs = [outcome.of(records[place], group_by) for place in some]
        was_group_by_used |= any(job.traits.dictated for job in jobs)
        for place, name in zip(some, groups.add(owner, jobs)):
            in_order[place] = name
    group_by.check_use(was_group_by_used or not records)
    notes = counted(groups.notes)
    return Grouped(groups.worst_first(), in_order, groups.memory_time, notes, groups.enough_for_all)


def counted(notes: Counter[str]) -> list[str]:
    return [f"for {count(jobs, 'job')}, {note}" for note, jobs in notes.most_common()]


def _group(name: str, owner: str, tally: _Tally) -> JobGroup:
    tries, reason = ([], "these are of many kinds") if name == _MIXED else tally.advise()
    saved = tally.paid - memory_time.gib_hours(tally.priced.cost(tries)) if tries else 0
    return JobGroup(
        name=name,
        owner=owner or None,
        jobs=tally.jobs,
        measured_jobs=sum(tally.peaks.values()),
        stopped_jobs=tally.stopped,
        too_few_jobs=tally.shown.count < sizing.FEWEST_JOBS,
        recommended_request_mib=tries[0] if tries else None,
        recommended_retry_mib=tries[1:],
        recommendation_reason=reason,
        submit_lines=submitfile.lines(tries),
        older_submit_lines=submitfile.lines_for_older_pools(tries),
        saved_gib_hours=round(saved, 4),
        peaks=[{"up_to_mib": mib, "jobs": jobs} for mib, jobs in sorted(tally.peaks.items())],
        overusing_jobs=tally.overusing,
        worst_overuse=round(tally.worst_overuse, 2),
        # The other form works on any version, so one job of an older HTCondor decides.
        takes_retries=all(tally.takes_retries) if tally.takes_retries else None,
        **tally.memory_time.as_report(),
    )
