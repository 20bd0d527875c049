"""What each kind of job requested and used, and what it should request.

No job is kept, so a million take no more memory than a thousand.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from ..text import size
from . import advice, sizing, submitfile
from .kinds import Kind, kind_of
from .record import Record
from .runs import NODE_SHORT
from .sizing import Needs

_MIXED = Kind("(other kinds)")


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


class _Tally:
    def __init__(self) -> None:
        self.jobs = self.stopped = self.unfinished = 0
        self.peaks: dict[int, int] = {}
        self.requested = self.used = self.unused = 0.0  # MiB-seconds
        self.shown = Needs()  # The needs of the jobs that finished, or that a limit stopped.
        self.at_least = Needs()  # What the other jobs have needed so far.
        self.last_try_mib = self.enough_for_all_mib = 0
        self.priced, self.paid = Needs(), 0.0  # These are the finished jobs whose cost is known.

    def add(self, record: Record) -> None:
        self.jobs += 1
        request_mib, peak_mib, run_s = record.request_memory_mib, record.peak_mib, record.run_s
        if peak_mib:
            up_to_mib = max(128, 1 << (math.ceil(peak_mib) - 1).bit_length())
            self.peaks[up_to_mib] = self.peaks.get(up_to_mib, 0) + 1
        if peak_mib and request_mib and run_s:
            # The request of a held job may have been raised since.
            paid_mib = record.last_run.request_mib or request_mib
            self.requested += paid_mib * run_s
            self.used += peak_mib * run_s
            self.unused += max(paid_mib - peak_mib, 0) * run_s
        self._add_need(record)

    def _add_need(self, record: Record) -> None:
        advised_mib = advice.for_job(record).request_mib or 0
        highest_mib, seconds = record.highest_mib or 0, record.run_s or 1
        need_mib = max(sizing.SLACK * highest_mib, record.unseen_mib)
        self.enough_for_all_mib = max(self.enough_for_all_mib, advised_mib)
        has_succeeded = record.has_succeeded
        was_stopped = not has_succeeded and record.memory_trouble not in (None, NODE_SHORT)
        self.stopped += was_stopped
        if has_succeeded:
            need_mib = max(need_mib, min(record.stopped_at_mib + 1, advised_mib))
            if not advised_mib:
                return
            if record.request_memory_mib and record.run_s:
                self.priced.add(sizing.step(need_mib), seconds)
                self.paid += record.request_memory_mib * seconds
                for run in record.runs[:-1]:
                    if run.ran_out and run.request_mib and run.seconds:
                        self.paid += run.request_mib * run.seconds
        elif advised_mib and was_stopped:
            # It needs more than it was seen to use. Its own advice is the best guess of how much.
            need_mib = advised_mib
        else:
            if highest_mib:
                self.unfinished += 1
                self.at_least.add(sizing.step(need_mib), seconds)
                self.last_try_mib = max(self.last_try_mib, _with_margin(highest_mib))
            return
        self.shown.add(sizing.step(need_mib), seconds)
        self.last_try_mib = max(self.last_try_mib, sizing.step(max(advised_mib, need_mib)))

    def advise(self) -> tuple[list[int], str]:
        """The first request and its retries, and why."""
        judged = self.shown.count
        if judged >= sizing.FEWEST_JOBS:
            return self._tries()
        if not self.enough_for_all_mib:
            return [], "no job has shown how much it needs"
        if not judged or judged < self.unfinished:
            reason = "too few jobs have finished to judge by, so no request is cut"
            return [self.enough_for_all_mib], reason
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


def _with_margin(mib: float) -> int:
    return sizing.step(advice.MARGIN * mib)


class Groups:
    def __init__(self, by: str = "auto", most_kinds: float = math.inf) -> None:
        """An owner's kinds past `most_kinds` go by executable, and past twice that, together."""
        self._by, self._most_kinds = by, most_kinds
        self._tallies: dict[str, dict[Kind, _Tally]] = {}

    def add(self, record: Record) -> None:
        tallies = self._tallies.setdefault(record.owner, {})
        kind = kind_of(record, self._by)
        if kind not in tallies and len(tallies) >= self._most_kinds:
            kind = kind_of(record, "executable")
            if kind not in tallies and len(tallies) >= 2 * self._most_kinds:
                kind = _MIXED
        if kind not in tallies:
            tallies[kind] = _Tally()
        tallies[kind].add(record)

    def worst_first(self) -> list[JobGroup]:
        found = []
        for owner, tallies in self._tallies.items():
            names = Counter(kind.name for kind in tallies)
            for kind, tally in tallies.items():
                is_plain = names[kind.name] == 1 or not kind.folder
                name = kind.name if is_plain else f"{kind.folder}/{kind.name}"
                found.append(_group(name, owner, tally, is_mixed=kind is _MIXED))
        return sorted(found, key=lambda group: (-group.unused_gib_hours, -group.jobs, group.name))


def of(records: Iterable[Record], by: str = "auto") -> list[JobGroup]:
    groups = Groups(by)
    for record in records:
        groups.add(record)
    return groups.worst_first()


def _gib_hours(mib_seconds: float) -> float:
    return round(mib_seconds / 1024 / 3600, 4)


def _group(name: str, owner: str, tally: _Tally, is_mixed: bool) -> JobGroup:
    tries, reason = ([], "these are of many kinds") if is_mixed else tally.advise()
    saved = tally.paid - tally.priced.cost(tries) if tries else 0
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
        requested_gib_hours=_gib_hours(tally.requested),
        used_gib_hours=_gib_hours(tally.used),
        unused_gib_hours=_gib_hours(tally.unused),
        saved_gib_hours=_gib_hours(saved),
        peaks=[{"up_to_mib": mib, "jobs": jobs} for mib, jobs in sorted(tally.peaks.items())],
    )
