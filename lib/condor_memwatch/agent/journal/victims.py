"""Finds the jobs that the kernel killed, and lists the blameless victims for their owners."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...attributes import INCIDENTS_ADVERTISED_S, Value
from ..accounting import NOTICEABLE_MIB, Job
from ..sampling import Sample
from ..settings import Settings
from .entries import Entry

_SETTLING_S = 3  # By then, a job that the kernel killed has let go of its memory.
_NEXT_VICTIM_S = 0.5  # One job may account for several kills, so the wait for a second is short.
_MOST_ADVERTISED = 100
_LONGEST_JOB_ID = 140


class KillSearch:
    """The kernel tells only root whom it killed. So the victims are the jobs that collapse."""

    def __init__(self, entry: Entry, before: Sample, refused_keys: set[str], now_s: float) -> None:
        self.entry, self.before, self.refused_keys = entry, before, refused_keys
        self.killed_s = now_s
        self._struck: list[Job] = []

    def add_kills(self, count: int, now_s: float) -> None:
        """Kills that follow each other within moments make one entry."""
        self.entry = self.entry._replace(oom_kills=self.entry.oom_kills + count)
        self.killed_s, self._struck = now_s, []

    def look(self, sample: Sample, shed_keys: Collection[str]) -> bool:
        """Returns whether the search is over."""
        waited_s = sample.scanned_s - self.killed_s
        # The later the scan, the more jobs have ended by themselves.
        if not self._struck or waited_s <= _SETTLING_S:
            suspects = [job for job in self.before.jobs if job.key not in shed_keys]
            self._struck = _collapsed(suspects, sample.jobs)[: self.entry.oom_kills]
        patience_s = _NEXT_VICTIM_S if self._struck else _SETTLING_S
        return len(self._struck) == self.entry.oom_kills or waited_s >= patience_s

    def victims(self, settings: Settings) -> list[Job]:
        """On a node that was merely tight, a job may as well have died at its own limit."""
        ram_mib = self.entry.ram_mib or 0
        nearly_none_mib = max(2 * settings.reserve_of(ram_mib), 0.03 * ram_mib, 512)
        had_run_out = any(s.available_mib < nearly_none_mib for s in self.entry.samples[-2:])
        return self._struck if had_run_out else []


def _collapsed(before: Sequence[Job], after: Sequence[Job]) -> list[Job]:
    """Those that have ended or lost half their memory, the largest loss first."""
    left_mib = {job.key: job.used_mib for job in after if job.age_s is not None}

    def lost_mib(job: Job) -> int:
        return job.used_mib - left_mib.get(job.key, 0)

    struck = [
        job
        for job in before
        if job.age_s is not None
        and (job.key not in left_mib or lost_mib(job) >= max(NOTICEABLE_MIB, job.used_mib / 2))
    ]
    return sorted(struck, key=lost_mib, reverse=True)


class Cleared(NamedTuple):
    """A job that ended through no fault of its own."""

    event: str  # kill or shed
    time: int
    global_id: str


class RecentIncidents:
    """What the node advertises of its last week. condor/victims.py reads that."""

    def __init__(self) -> None:
        self._last_incident = 0  # Unix time
        self.cleared: list[Cleared] = []

    def add(self, entry: Entry) -> None:
        if not entry.is_news:
            return
        self._last_incident = max(int(entry.time), self._last_incident)
        ids = [v.global_id for v in entry.victims if v.global_id and not v.is_at_fault]
        if entry.event in ("kill", "shed"):
            self.cleared += [Cleared(entry.event, int(entry.time), each) for each in ids]
        elif entry.event == "not-shed":
            undone = [c for c in self.cleared if c.event == "shed" and c.global_id in ids][-1:]
            self.cleared = [c for c in self.cleared if c not in undone]
        del self.cleared[:-_MOST_ADVERTISED]

    def attributes(self, wall_time: float) -> dict[str, Value]:
        since = wall_time - INCIDENTS_ADVERTISED_S
        found: dict[str, Value] = {}
        if self._last_incident >= since:
            found["MemwatchLastIncident"] = self._last_incident
        rows = [
            f"{event} {time} {global_id[-_LONGEST_JOB_ID:]}".replace(";", "?")
            for event, time, global_id in self.cleared
            if time >= since
        ]
        if rows:
            found["MemwatchVictims"] = "; ".join(rows)
        return found
