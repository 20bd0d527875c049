"""Gets a job's figures to its starter where we cannot write in its sandbox.

The startd writes them there whenever it sends the job's slot to the collector. So the hook has it
do that when the job would otherwise end with a wrong peak, or with too little of its run covered.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...linux.jobs import JobReading
from .. import ads, debug, versions
from ..accounting import NOTICEABLE_MIB
from ..sampling import Sample
from .figures import Usage

if TYPE_CHECKING:
    from ..features import Turn
    from ..main import Hook

_SHORTEST_COVERED_RUN_S = 20
_DELIVERY_S = 4  # The startd waits a second to push, and a run is longer than its process.
_PEAK_GROWTH = 1.1  # The advice's margin is twice this.
_FIRST_REPORT_S = 8  # The starter then reports what the job uses by itself.
_YOUNG_S = 150


class _Delivered(NamedTuple):
    age_s: float = 0
    peak_mib: float = 0
    was_rising: bool = False


class _Savings:
    """Where only all slots can be pushed, each push is paid for, in slots' ads.

    A job that starts earns part of the one ad that it costs the collector anyway. Time earns a
    little too, so that a small node is seldom without.
    """

    _ADS_A_JOB, _ADS_A_SECOND = 0.3, 0.05
    _MOST_PUSHES = 4

    def __init__(self) -> None:
        self._ads, self._ads_a_push, self._counted_s = 0.0, 1, -math.inf

    def in_pushes(self, sample: Sample, new_jobs: int) -> float:
        slots = sample.slots.fixed if sample.slots else []
        carved = len(sample.jobs) if any(slot.is_partitionable for slot in slots) else 0
        self._ads_a_push = len(slots) + carved + 1  # The startd's own ad goes too.
        earned = self._ADS_A_JOB * new_jobs + self._ADS_A_SECOND * (sample.now_s - self._counted_s)
        # The cap is for a full node, so that an idle one saves enough for when its jobs come.
        most_slots = max(sum(slot.cpus for slot in slots), self._ads_a_push)
        self._ads = min(self._ads + earned, self._MOST_PUSHES * most_slots)
        self._counted_s = sample.now_s
        return self._ads / self._ads_a_push

    def spend(self) -> None:
        self._ads -= self._ads_a_push


class Pusher:
    def __init__(self, hook: Hook, image_size_is_peak: bool) -> None:
        self._hook, self._image_size_is_peak = hook, image_size_is_peak
        self._pushes_one_slot = versions.pushes_one_slot(hook.config.version)
        self._delivered: dict[str, _Delivered] = {}
        self._peaks_mib: dict[str, float] = {}
        self._rising_keys: set[str] = set()  # These jobs reached a new peak in the last scan.
        self._savings = _Savings()
        self._due: list[tuple[JobReading, Usage]] = []

    @property
    def is_due(self) -> bool:
        return bool(self._due)

    def plan(self, turn: Turn, unreached: Sequence[tuple[JobReading, Usage]], gap_s: float) -> None:
        """Call this after each scan. `gap_s` is the time since the scan before."""
        new_jobs = len({job.key for job, _ in unreached} - self._delivered.keys())
        self._note_jobs(unreached)
        lacking_peak = [(job, usage) for job, usage in unreached if self._lacks_peak(job, usage)]
        lacking_cover = [(job, usage) for job, usage in unreached if self._lacks_cover(job, gap_s)]
        if self._pushes_one_slot:
            self._due = lacking_peak + lacking_cover
            return
        pushes = self._savings.in_pushes(turn.sample, new_jobs)
        # An average is worth a push only if most jobs need it, and a peak could still have two.
        young = [job for job, _ in lacking_cover if (job.age_s or 0) < _YOUNG_S]
        is_for_average = 2 * len(young) > len(turn.sample.jobs) and pushes >= 3
        self._due = list(unreached) if is_for_average or (lacking_peak and pushes >= 1) else []

    def _note_jobs(self, unreached: Sequence[tuple[JobReading, Usage]]) -> None:
        last, last_peaks_mib = self._delivered, self._peaks_mib
        self._delivered, self._peaks_mib, self._rising_keys = {}, {}, set()
        for job, usage in unreached:
            self._delivered[job.key] = last.get(job.key, _Delivered())
            if (job.age_s or 0) <= _FIRST_REPORT_S and not job.in_container:
                self._delivered[job.key] = _Delivered(0, job.used_kib / 1024)
            self._peaks_mib[job.key] = usage.memory_mib.peak
            if usage.memory_mib.peak > last_peaks_mib.get(job.key, 0) + 1:
                self._rising_keys.add(job.key)

    def push(self, turn: Turn) -> None:
        """The startd must have the latest figures already."""
        if not self._due or turn.push.not_now:
            return
        for job, usage in self._due:
            self._delivered[job.key] = _Delivered(
                job.age_s or 0, usage.memory_mib.peak, job.key in self._rising_keys
            )
        slots = sorted({job.slot for job, _ in self._due if job.slot})
        self._due = []
        debug.log("pushed for the usage of %s", slots)
        if self._pushes_one_slot:
            self._hook.startd.tell(ads.push_ad(self._hook.config, slots))
        else:
            self._savings.spend()
            turn.push.now = True

    def _lacks_peak(self, job: JobReading, usage: Usage) -> bool:
        # ImageSize leaves out swap, and Docker has cgroups of its own.
        if self._image_size_is_peak and not (job.swap_kib or job.in_container):
            return False
        delivered, peak_mib = self._delivered[job.key], usage.memory_mib.peak
        # A push in the middle of a rise is followed by one at its end.
        if delivered.was_rising and job.key not in self._rising_keys:
            return peak_mib > delivered.peak_mib + 1
        has_grown = peak_mib > _PEAK_GROWTH * delivered.peak_mib + NOTICEABLE_MIB
        return has_grown and (job.age_s or 0) > _FIRST_REPORT_S

    def _lacks_cover(self, job: JobReading, gap_s: float) -> bool:
        """Whether under half of the run would be covered, if it ended before the next chance."""
        age_s, delivered_s = job.age_s or 0, self._delivered[job.key].age_s
        if age_s > 2 * self._hook.config.update_interval_s:  # The routine updates will do.
            return False
        return age_s + gap_s + _DELIVERY_S >= max(2 * delivered_s, _SHORTEST_COVERED_RUN_S)
