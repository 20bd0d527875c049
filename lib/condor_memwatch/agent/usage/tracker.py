"""Keeps every running job's usage, and hands it to its slot, its starter and the next hook."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ...attributes import IMAGE_SIZE_IS_PEAK, literal
from ...linux.jobs import JobReading
from .. import ads, versions
from . import figures
from .figures import Usage
from .pushes import Pusher
from .sandbox import Sandboxes
from .store import Store

if TYPE_CHECKING:
    from ..features import Turn
    from ..main import Hook

_PRINT_INTERVAL_S = 4  # Each ad that we print costs the startd a pass over all its slots.
_LONGEST_TABLE = 59_800  # The startd splits a line at 64 KiB.


class Tracker:
    def __init__(self, hook: Hook) -> None:
        self._hook, self._with_pss = hook, hook.settings.pss
        self._sandboxes = Sandboxes(hook.config.execute_folders, hook.config.sandboxes_are_nested)
        self._store = Store(hook.config.state_folder, hook.sensors.startd_pid)
        self._store_failure = f"cannot keep job usage in {self._store.folder}"
        self.usages: dict[str, Usage] = {}  # These are by the jobs' keys.
        self._scanned_s: float | None = None
        self._pusher = Pusher(hook, _announce_image_size(hook))
        self._is_saved = self._is_printed = False
        self._printed_s = -math.inf
        with hook.problems.using_files("usage", self._store_failure):
            self.usages = self._store.load()

    def update(self, turn: Turn) -> None:
        sample, jobs = turn.sample, turn.sample.scan.jobs
        if sample.is_scanned:
            gap_s = 0 if self._scanned_s is None else sample.now_s - self._scanned_s
            self._scanned_s = sample.now_s
            if jobs or self.usages or not self._is_saved:
                self._measure(jobs, sample.now_s, gap_s)
                self._pusher.plan(turn, self._hand_to_starters(jobs), gap_s)
                self._save()
                self._is_printed = False
        is_due = self._pusher.is_due or sample.now_s - self._printed_s >= _PRINT_INTERVAL_S
        if sample.slots and not self._is_printed and is_due:
            by_slot = {j.slot: self.usages[j.key] for j in jobs if j.slot and j.key in self.usages}
            self._hook.startd.tell(table_ad(sample.slots.first, by_slot, sample.scan.began_at))
            self._is_printed, self._printed_s = True, sample.now_s
        if self._is_printed:
            self._pusher.push(turn)

    def _measure(self, jobs: Sequence[JobReading], now_s: float, gap_s: float) -> None:
        pss_mib = self._store.new_pss_mib() if self._with_pss else {}
        last_usages, self.usages = self.usages, {}
        for job in jobs:
            usage = figures.after_scan(last_usages.get(job.key), job, now_s, gap_s)
            if usage is None:
                continue
            if job.key in pss_mib:
                pss = figures.extend(usage.pss_mib, pss_mib[job.key], now_s)
                usage = usage._replace(pss_mib=pss)
            self.usages[job.key] = usage

    def _hand_to_starters(self, jobs: Sequence[JobReading]) -> list[tuple[JobReading, Usage]]:
        """Returns the jobs whose starters were out of reach."""
        measured = [(job, self.usages[job.key]) for job in jobs if job.key in self.usages]
        unreached = [
            (job, usage)
            for job, usage in measured
            if not self._sandboxes.deliver(job.key, usage.assignments())
        ]
        # The PSS helper can write in the sandboxes that the hook cannot.
        return [] if self._with_pss else unreached

    def _save(self) -> None:
        with self._hook.problems.using_files("usage", self._store_failure):
            self._store.save(self.usages, for_helper=self._with_pss)
            self._is_saved = True


def _announce_image_size(hook: Hook) -> bool:
    """Nothing else in a job's ad tells whether its ImageSize is a peak. Returns if it is."""
    has_cache = versions.has_fault(hook.config.version, versions.CACHE_IN_IMAGE_SIZE)
    if has_cache or not hook.sensors.has_v2_job_cgroups():
        return False
    for_slots = hook.config.fill("SlotMergeConstraint")
    values = {IMAGE_SIZE_IS_PEAK.name: True}
    hook.startd.tell(ads.tagged("image", values, SlotMergeConstraint=for_slots))
    return True


def table_ad(first_slot: str, by_slot: Mapping[str, Usage], sampled_at: float) -> str:
    """One table of all jobs, on the first slot. zz-memwatch.usage.conf gives each slot its row."""
    table = ""
    for slot, usage in by_slot.items():
        table += f" {slot}:{int(sampled_at)},{','.join(map(literal, usage.figures().values()))}"
        if len(table) > _LONGEST_TABLE:
            break
    return ads.for_first_slot("jobs", first_slot, {"FirstUpdateMemwatchJobs": table})
