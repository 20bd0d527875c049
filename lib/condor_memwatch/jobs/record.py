"""What is known of one job's use of memory, from its ad or its events."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import attributes

_MOST_POINTS = 64
_MOST_INCIDENTS = 10


class Incident(NamedTuple):
    kind: str  # hold, eviction, kill or removal
    reason: str
    ran_out: bool  # as opposed to a hold for asking too much, or a kill of unknown cause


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

    def take_samples(self, lookup: Callable[[str], float | None]) -> None:
        found = {key: lookup(attribute.name) for key, attribute in attributes.JOB.items()}
        self.sampled = {key: v for key, v in found.items() if v is not None} or self.sampled

    def add_maximum(self, time: float, mib: float) -> None:
        if self.htcondor_peak_mib is None or mib > self.htcondor_peak_mib:
            self.htcondor_peak_mib = mib
            kept = self.maxima[::2] if len(self.maxima) >= _MOST_POINTS else self.maxima
            self.maxima = (*kept, (time, mib))

    def add_incident(self, kind: str, reason: str, ran_out: bool) -> None:
        incident = Incident(kind, reason[:300], ran_out)
        if incident not in self.incidents:
            self.incidents = (*self.incidents[1 - _MOST_INCIDENTS :], incident)

    def note_reason(self, kind: str, reason: str) -> None:
        """Keeps a hold, eviction or removal if it was about memory."""
        if re.search(r"(?i)memory|\boom\b|ResidentSetSize", reason):
            asked_too_much = re.search(r"(?i)wast|less than|under-?(us|util)", reason)
            self.add_incident(kind, reason, ran_out=not asked_too_much)
            if usage := re.search(r"(?i)usage: ([0-9]{1,9}) megabytes", reason):
                self.htcondor_peak_mib = max(self.htcondor_peak_mib or 0, int(usage[1]))

    def note_signal(self, signal: float | None) -> None:
        if signal == 9:
            near_limit = (self.highest_mib or 0) >= 0.9 * (self.request_memory_mib or float("inf"))
            self.add_incident(
                "kill", "ended by SIGKILL, which is how the OOM killer ends a job", near_limit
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
