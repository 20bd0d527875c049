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
from .figures import Usage

if TYPE_CHECKING:
    from ..features import Turn
    from ..main import Hook

_SHORTEST_COVERED_RUN_S = 20
_DELIVERY_S = 4  # The startd waits a second to push, and a run is longer than its process.
_PEAK_GROWTH = 1.1  # The advice's margin is twice this.
_FIRST_REPORT_S = 8  # The starter then reports what the job uses by itself.
_YOUNG_S = 150
# Where only all slots can be pushed, a push is paid for with savings, counted in slots' ads. A job
# that starts earns part of the one ad that it costs anyway. Time earns a little, for small nodes.
_ADS_A_JOB, _ADS_A_SECOND = 0.3, 0.05
_PUSHES_SAVED = 4


class _Delivered(NamedTuple):
    age_s: float = 0
    peak_mib: float = 0
    was_rising: bool = False


class Pusher:
    def __init__(self, hook: Hook, image_size_is_peak: bool) -> None:
        self._hook, self._image_size_is_peak = hook, image_size_is_peak
        self._pushes_one_slot = versions.pushes_one_slot(hook.config.version)
        self._delivered: dict[str, _Delivered] = {}
        self._peaks_mib: dict[str, float] = {}
        self._rising_keys: set[str] = set()  # These jobs reached a new peak in the last scan.
        self._saved_ads, self._cost_ads = math.inf, 1
        self._due: list[tuple[JobReading, Usage]] = []

    @property
    def is_due(self) -> bool:
        return bool(self._due)

    def plan(self, turn: Turn, unreached: Sequence[tuple[JobReading, Usage]], gap_s: float) -> None:
        """Call this after each scan. `gap_s` is the time since the scan before."""
        last, last_peaks_mib = self._delivered, self._peaks_mib
        self._peaks_mib = {job.key: usage.memory_mib.peak for job, usage in unreached}
        self._rising_keys = {
            key for key, mib in self._peaks_mib.items() if mib > last_peaks_mib.get(key, 0) + 1
        }
        self._delivered = {job.key: last.get(job.key, _Delivered()) for job, _ in unreached}
        for job, _ in unreached:
            if (job.age_s or 0) <= _FIRST_REPORT_S and not job.in_container:
                self._delivered[job.key] = _Delivered(0, job.used_kib / 1024)
        lacking_peak = [(job, usage) for job, usage in unreached if self._lacks_peak(job, usage)]
        lacking_cover = [(job, usage) for job, usage in unreached if self._lacks_cover(job, gap_s)]
        if self._pushes_one_slot:
            self._due = lacking_peak + lacking_cover
            return
        sample = turn.sample
        slots = sample.slots.fixed if sample.slots else []
        carved = len(sample.jobs) if any(slot.is_partitionable for slot in slots) else 0
        self._cost_ads = cost_ads = len(slots) + carved + 1  # The startd's own ad goes too.
        earned_ads = _ADS_A_JOB * len(self._delivered.keys() - last) + _ADS_A_SECOND * gap_s
        self._saved_ads = min(self._saved_ads + earned_ads, _PUSHES_SAVED * cost_ads)
        # An average is worth a push only if most jobs need it, and a peak could still have one.
        young = [job for job, _ in lacking_cover if (job.age_s or 0) < _YOUNG_S]
        is_for_average = 2 * len(young) > len(sample.jobs) and self._saved_ads >= 3 * cost_ads
        is_for_peak = lacking_peak and self._saved_ads >= cost_ads
        self._due = list(unreached) if is_for_average or is_for_peak else []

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
            self._saved_ads -= self._cost_ads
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
