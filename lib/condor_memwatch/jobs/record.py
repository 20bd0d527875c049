"""What is known of one job's use of memory, from its ad or its events."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import attributes

_MOST_POINTS = 64
_MOST_INCIDENTS = 10
OVER_REQUEST, NODE_SHORT, UNCLEAR = "over-request", "node-short", "unclear"


class Incident(NamedTuple):
    kind: str  # hold, eviction, kill or removal
    reason: str
    ran_out: bool  # as opposed to a hold for asking too much, or a kill of unknown cause
    trouble: str | None = None  # whose fault it was, if it was for lack of memory
    at: float | None = None
    run_started_at: float | None = None


@dataclass
class Record:
    job: str
    status: str = "idle"
    request_memory_mib: float | None = None
    htcondor_peak_mib: float | None = None  # HTCondor's own MemoryUsage
    htcondor_peak_pss_mib: float | None = None
    htcondor_cpu_cores: float | None = None
    started_at: float | None = None
    run_s: float | None = None
    from_log: bool = False
    sampled: dict[str, float] = field(default_factory=dict)  # by the keys of attributes.JOB
    incidents: tuple[Incident, ...] = ()
    maxima: tuple[tuple[float, float], ...] = ()  # (time, MiB) of event 006
    global_id: str | None = None
    # The start and the end of the last runs that a shortage could have ended.
    cut_runs: tuple[tuple[float | None, float], ...] = ()

    def take_samples(self, lookup: Callable[[str], float | None]) -> None:
        found = {key: lookup(attribute.name) for key, attribute in attributes.JOB.items()}
        self.sampled = {key: v for key, v in found.items() if v is not None} or self.sampled

    def add_maximum(self, time: float, mib: float) -> None:
        if self.htcondor_peak_mib is None or mib > self.htcondor_peak_mib:
            self.htcondor_peak_mib = mib
            kept = self.maxima[::2] if len(self.maxima) >= _MOST_POINTS else self.maxima
            self.maxima = (*kept, (time, mib))

    def add_incident(
        self,
        kind: str,
        reason: str,
        ran_out: bool,
        trouble: str | None = None,
        at: float | None = None,
        run_started_at: float | None = None,
    ) -> None:
        """Of equal incidents, the latest is kept."""
        incident = Incident(kind, reason[:300], ran_out, trouble, at, run_started_at)
        others = [other for other in self.incidents if other[:2] != incident[:2]]
        self.incidents = (*others[1 - _MOST_INCIDENTS :], incident)

    def note_cut(self, at: float) -> None:
        self.cut_runs = (*self.cut_runs[1 - _MOST_INCIDENTS :], (self.started_at, at))

    def note_reason(self, kind: str, reason: str, at: float | None = None) -> None:
        """Keeps a hold, eviction or removal if it was about memory."""
        said = re.sub(r"^Error from \S+: ", "", reason)  # a node may be called bigmemory
        if not re.search(r"(?i)memory|\boom\b|ResidentSetSize", said):
            return
        if usage := re.search(r"(?i)usage: ([0-9]{1,9}) megabytes", said):
            self.htcondor_peak_mib = max(self.htcondor_peak_mib or 0, int(usage[1]))
        trouble: str | None = OVER_REQUEST
        if re.search(r"(?i)wast|less than|under-?(us|util)", said):
            trouble = None
        elif re.search(r"(?i)node is out of memory", said):
            trouble = NODE_SHORT
        elif limit := re.search(r"cgroup memory limit of ([0-9]{1,9}) megabytes", said):
            # HTCondor says this of any job that the kernel kills.
            trouble = self._blame_for_kill(int(limit[1]))
        ran_out = trouble in (OVER_REQUEST, UNCLEAR)
        self.add_incident(kind, reason, ran_out, trouble, at, self.started_at)

    def note_signal(self, signal: float | None, at: float | None = None) -> None:
        if signal == 9:
            trouble = self._blame_for_kill(self.request_memory_mib)
            reason = "ended by SIGKILL, which is how the OOM killer ends a job"
            self.add_incident("kill", reason, trouble == OVER_REQUEST, trouble, at, self.started_at)

    def _blame_for_kill(self, limit_mib: float | None) -> str:
        is_near_limit = limit_mib and (self.highest_mib or 0) >= 0.9 * limit_mib
        return OVER_REQUEST if is_near_limit else UNCLEAR

    @property
    def has_survived(self) -> bool:
        """It finished, and no kill is known in its last run."""
        kills = (incident for incident in self.incidents if incident.kind == "kill")
        is_killed = any(kill.at is None or kill.at >= (self.started_at or 0) for kill in kills)
        return self.status == "finished" and not is_killed

    @property
    def memory_trouble(self) -> str | None:
        return next((i.trouble for i in reversed(self.incidents) if i.trouble), None)

    @property
    def is_wrongly_held(self) -> bool:
        if self.status != "held" or self.memory_trouble != NODE_SHORT or not self.cut_runs:
            return False
        held_at = self.cut_runs[-1][1]
        return any(
            (i.kind, i.trouble, i.at) == ("hold", NODE_SHORT, held_at) for i in self.incidents
        )

    @property
    def highest_mib(self) -> float | None:
        peaks = (self.sampled.get("peak_memory_mib"), self.htcondor_peak_mib)
        return max((peak for peak in peaks if peak is not None), default=None)

    @property
    def peak_mib(self) -> float | None:
        """Our own peak if the samples cover the whole run, and else the higher of the two.

        Ours is the better figure, since it counts shared pages once.
        """
        unseen_s = (self.run_s or 0) - self.sampled.get("covered_s", 0)
        is_whole = unseen_s <= max(15, 0.1 * (self.run_s or 0))
        if is_whole and "peak_memory_mib" in self.sampled and not self.incidents:
            return self.sampled["peak_memory_mib"]
        return self.highest_mib
