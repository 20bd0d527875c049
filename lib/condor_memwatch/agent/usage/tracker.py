"""Keeps every running job's usage, and hands it to its slot, its starter and the next hook."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ...attributes import literal
from ...linux.jobs import JobReading
from .. import ads
from . import figures
from .figures import Usage
from .sandbox import Sandboxes
from .store import Store

if TYPE_CHECKING:
    from ..features import Turn
    from ..main import Hook

_PRINT_INTERVAL_S = 4  # Each ad that we print costs the startd a pass over all its slots.
_LONGEST_TABLE = 59_800  # The startd splits a line at 64 KiB.
# Where we cannot write in the sandbox, only a collector update carries a job's figures to it.
# A short job could end before the next one, so jobs between these ages get an extra update.
_YOUNG_FROM_S, _YOUNG_UNTIL_S = 15, 150


class Tracker:
    def __init__(self, hook: Hook) -> None:
        self._hook, self._with_pss = hook, hook.settings.pss
        self._sandboxes = Sandboxes(hook.config.execute_folders, hook.config.sandboxes_are_nested)
        self._store = Store(hook.config.state_folder, hook.sensors.startd_pid)
        self._store_failure = f"cannot keep job usage in {self._store.folder}"
        self.usages: dict[str, Usage] = {}  # These are by the jobs' keys.
        self._scanned_s: float | None = None
        self._wants_push = False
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
                self._hand_to_starters(jobs)
                self._save()
                self._is_printed = False
        turn.push.soon |= self._wants_push
        is_due = self._wants_push or sample.now_s - self._printed_s >= _PRINT_INTERVAL_S
        if sample.slots and not self._is_printed and is_due:
            by_slot = {j.slot: self.usages[j.key] for j in jobs if j.slot and j.key in self.usages}
            self._hook.startd.tell(table_ad(sample.slots.first, by_slot, sample.scan.began_at))
            self._is_printed, self._printed_s = True, sample.now_s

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

    def _hand_to_starters(self, jobs: Sequence[JobReading]) -> None:
        young_jobs_missed = 0
        for job in jobs:
            if usage := self.usages.get(job.key):
                # The PSS helper can write in the sandboxes that the hook cannot.
                is_handed = self._sandboxes.deliver(job.key, usage.assignments()) or self._with_pss
                if not is_handed and _YOUNG_FROM_S <= (job.age_s or 0) < _YOUNG_UNTIL_S:
                    young_jobs_missed += 1
        # A push resends every slot's ad, which is worth it only if most jobs need it.
        self._wants_push = 2 * young_jobs_missed > len(jobs)

    def _save(self) -> None:
        with self._hook.problems.using_files("usage", self._store_failure):
            self._store.save(self.usages, for_helper=self._with_pss)
            self._is_saved = True


def table_ad(first_slot: str, by_slot: Mapping[str, Usage], sampled_at: float) -> str:
    """One table of all jobs, on the first slot. zz-memwatch.usage.conf gives each slot its row."""
    table = ""
    for slot, usage in by_slot.items():
        table += f" {slot}:{int(sampled_at)},{','.join(map(literal, usage.figures().values()))}"
        if len(table) > _LONGEST_TABLE:
            break
    return ads.for_first_slot("jobs", first_slot, {"FirstUpdateMemwatchJobs": table})
