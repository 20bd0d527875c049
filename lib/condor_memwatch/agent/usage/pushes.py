"""Gets a job's figures to its starter where we cannot write in its sandbox.

The startd writes them there whenever it sends the job's slot to the collector. So the hook asks for
that when the job would otherwise end with a wrong peak, or with too little of a long run covered.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ...linux.jobs import JobReading
from ..accounting import NOTICEABLE_MIB
from ..updates import Update
from .figures import Usage

_SHORTEST_COVERED_RUN_S = 300
_DELIVERY_S = 4  # The startd waits a second to push, and a run is longer than its process.
_PEAK_GROWTH = 1.1  # The advice's margin is twice this.
_FIRST_REPORT_S = 8  # The starter then reports what the job uses by itself.


class _Delivered(NamedTuple):
    age_s: float = 0
    peak_mib: float = 0
    was_rising: bool = False


class _Progress(NamedTuple):
    job: JobReading
    peak_mib: float
    is_rising: bool  # It reached a new peak in the last scan.
    delivered: _Delivered


class Deliveries:
    """What each job's starter has been sent, and what it lacks."""

    def __init__(self, image_size_is_peak: bool, update_interval_s: int) -> None:
        self._image_size_is_peak, self._update_interval_s = image_size_is_peak, update_interval_s
        self._by_key: dict[str, _Progress] = {}

    def note_scan(self, jobs: Sequence[JobReading], usages: Mapping[str, Usage]) -> None:
        known, self._by_key = self._by_key, {}
        for job in jobs:
            if job.key not in usages:
                continue
            last = known.get(job.key) or _Progress(job, 0, False, _Delivered())
            delivered, peak_mib = last.delivered, usages[job.key].memory_mib.peak
            if job.has_process and job.age_s <= _FIRST_REPORT_S and not job.in_container:
                delivered = _Delivered(peak_mib=job.used_kib / 1024)
            self._by_key[job.key] = _Progress(
                job, peak_mib, peak_mib > last.peak_mib + 1, delivered
            )

    def updates(self, keys: Collection[str], gap_s: float) -> tuple[Update, ...]:
        """The updates that these jobs need. The next scan is expected in `gap_s`."""
        found = []
        for key in self._by_key.keys() & keys:
            job, peak_mib, is_rising, _ = progress = self._by_key[key]
            lacks_peak = self._lacks_peak(progress)
            if job.slot and (lacks_peak or self._lacks_cover(progress, gap_s)):
                found.append(Update(within_s=0, slot=job.slot, is_minor=not lacks_peak))
                delivered = _Delivered(job.age_s, peak_mib, is_rising)
                self._by_key[key] = progress._replace(delivered=delivered)
        return tuple(found)

    def _lacks_peak(self, progress: _Progress) -> bool:
        job, peak_mib, is_rising, delivered = progress
        # ImageSize leaves out swap, and Docker has cgroups of its own.
        if self._image_size_is_peak and not (job.swap_kib or job.in_container):
            return False
        # A push in the middle of a rise is followed by one at its end.
        if delivered.was_rising and not is_rising:
            return peak_mib > delivered.peak_mib + 1
        has_grown = peak_mib > _PEAK_GROWTH * delivered.peak_mib + NOTICEABLE_MIB
        return has_grown and job.age_s > _FIRST_REPORT_S

    def _lacks_cover(self, progress: _Progress, gap_s: float) -> bool:
        """Whether under half of a long run would be covered, if it ended before the next chance."""
        age_s, delivered_s = progress.job.age_s, progress.delivered.age_s
        if age_s > 2 * self._update_interval_s:  # The routine updates will do.
            return False
        return age_s + gap_s + _DELIVERY_S >= max(2 * delivered_s, _SHORTEST_COVERED_RUN_S)
