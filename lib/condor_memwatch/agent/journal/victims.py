"""Names the jobs that a kill struck, and lists the blameless ones for their owners."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...attributes import INCIDENTS_ADVERTISED_S, Value
from ...linux.kills import Kills
from ..accounting import NOTICEABLE_MIB, Job
from ..sample import Sample
from .entries import Entry, Victim

_SETTLING_S = 3  # By then, a job that the kernel killed has let go of its memory.
_MOST_ADVERTISED = 100
_LONGEST_JOB_ID = 140


class Kill:
    """Kills that follow each other within moments, which make one entry."""

    def __init__(self, entry: Entry, before: Sample, refused_keys: set[str]) -> None:
        self._entry, self.before, self.refused_keys = entry, before, refused_keys
        self.killed_s = before.now_s
        self._jobs: dict[str, Job] = {}
        self._victim_keys: set[str] = set()
        self._possible_keys: set[str] = set()
        self._is_explained = True

    def add(self, count: int, kills: Kills, recent: Sequence[Sample], now_s: float) -> None:
        """Takes in more kills. The last of the `recent` samples may be from after them."""
        self._entry = self._entry._replace(oom_kills=self._entry.oom_kills + count)
        self.killed_s = now_s
        for job in (job for sample in recent for job in sample.jobs if job.has_process):
            known = self._jobs.get(job.key, job)
            named = job if job.name else known
            self._jobs[job.key] = named._replace(used_mib=max(job.used_mib, known.used_mib))
        self._victim_keys.update(kills.victims)
        self._possible_keys.update(kills.possible_victims)
        # A job without a cgroup of its own, as in a pilot, leaves no trace in the counters.
        are_all_counted = all(
            job.cgroup for sample in recent for job in sample.scan.jobs if job.has_process
        )
        self._is_explained &= count <= kills.of_shortage and (
            are_all_counted or bool(kills.victims)
        )

    def entry(self, sample: Sample) -> Entry | None:
        """The entry, or None until the jobs and the outsiders have had a late enough look."""
        for job in sample.jobs:  # The startd may only now have told us a dead job's name.
            if job.name and (known := self._jobs.get(job.key)):
                self._jobs[job.key] = job._replace(used_mib=known.used_mib, age_s=known.age_s)
        waited_s = sample.scanned_s - self.killed_s
        if sample.ranked_s < self.killed_s or waited_s < (0 if self._is_explained else _SETTLING_S):
            return None
        possible_keys = self._possible_keys
        if not self._is_explained:
            possible_keys = possible_keys | _collapsed(list(self._jobs.values()), sample.jobs)
        return self._entry._replace(
            victims=self._notes(self._victim_keys),
            possible_victims=self._notes(possible_keys - self._victim_keys),
            is_limit_ruled_out=self._is_explained and bool(possible_keys),
        )

    def _notes(self, keys: set[str]) -> tuple[Victim, ...]:
        jobs = (job for key, job in self._jobs.items() if key in keys)
        return tuple(Victim.of(job, job.key in self.refused_keys) for job in jobs)


def _collapsed(before: Sequence[Job], after: Sequence[Job]) -> set[str]:
    """The keys of those that have ended, or lost half their memory."""
    left_mib = {job.key: job.used_mib for job in after if job.has_process}
    return {
        job.key
        for job in before
        if job.key not in left_mib
        or job.used_mib - left_mib[job.key] >= max(NOTICEABLE_MIB, job.used_mib / 2)
    }


class Cleared(NamedTuple):
    """A job that ended through no fault of its own, or may have."""

    event: str  # kill, shed or loan; or what HTCondor must say of it, if-oom or if-sigkill
    time: int
    global_id: str


class RecentIncidents:
    """What the node advertises of its last week. condor/victims.py reads that."""

    def __init__(self) -> None:
        self._last_incident = 0  # Unix time
        self.cleared: list[Cleared] = []
        self._possible: list[Cleared] = []

    def add(self, entry: Entry) -> None:
        if not entry.is_news:
            return
        self._last_incident = max(int(entry.time), self._last_incident)
        ids = _blameless(entry.victims)
        if entry.event in ("kill", "shed"):
            is_loan = entry.event == "shed" and any(each.was_borrower for each in entry.victims)
            event = "loan" if is_loan else entry.event
            self.cleared += [Cleared(event, int(entry.time), each) for each in ids]
        elif entry.takes_back_a_shed:
            undone = [c for c in self.cleared if c.event == "shed" and c.global_id in ids][-1:]
            self.cleared = [c for c in self.cleared if c not in undone]
        condition = "if-oom" if entry.is_limit_ruled_out else "if-sigkill"
        possible_ids = _blameless(entry.possible_victims)
        self._possible += [Cleared(condition, int(entry.time), each) for each in possible_ids]
        del self.cleared[:-_MOST_ADVERTISED], self._possible[:-_MOST_ADVERTISED]

    def attributes(self, wall_time: float) -> dict[str, Value]:
        since = wall_time - INCIDENTS_ADVERTISED_S
        found: dict[str, Value] = {}
        if self._last_incident >= since:
            found["MemwatchLastIncident"] = self._last_incident
        lists = {"MemwatchVictims": self.cleared, "MemwatchPossibleVictims": self._possible}
        for name, listed in lists.items():
            rows = [
                f"{event} {time} {global_id[-_LONGEST_JOB_ID:]}".replace(";", "?")
                for event, time, global_id in listed
                if time >= since
            ]
            if rows:
                found[name] = "; ".join(rows)
        return found


def _blameless(victims: Sequence[Victim]) -> list[str]:
    return [victim.global_id for victim in victims if victim.global_id and not victim.is_at_fault]
