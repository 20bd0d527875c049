"""Keeps every running job's usage, and hands it to its slot, its starter and the next hook."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Mapping, Sequence

from ...attributes import IMAGE_SIZE_IS_PEAK, literal
from ...linux.jobs import JobReading
from .. import ads
from ..config import Config
from ..errands import Chore
from ..sample import Sample
from ..turn import NO_WISHES, Feature, Turn, Wishes
from ..updates import Update
from . import figures
from .figures import Usage
from .pushes import Deliveries
from .sandbox import Sandboxes
from .store import Store

_PRINT_INTERVAL_S = 4  # Each ad that we print costs the startd a pass over all its slots.
_LONGEST_TABLE = 59_800  # The startd splits a line at 64 KiB.


class Tracker(Feature):
    def __init__(
        self, config: Config, startd_pid: int | None, with_pss: bool, image_size_is_peak: bool
    ) -> None:
        self._with_pss, self._execute_folders = with_pss, " or ".join(config.execute_folders)
        self._sandboxes = Sandboxes(config.execute_folders, config.sandboxes_are_nested)
        self._deliveries = Deliveries(image_size_is_peak, config.update_interval_s)
        self._store = Store(config.state_folder, startd_pid)
        self.usages = self._store.load()  # These are by the jobs' keys.
        self._scanned_s: float | None = None
        self._gap_s = 0.0  # The time between the last two scans.
        self._is_printed, self._printed_s = False, -math.inf
        if image_size_is_peak:
            self.first_wishes = Wishes(ads=_image_size_ad(config))
        self._planned_keys: frozenset[str] = frozenset()  # Updates were last planned for these.
        # The chores leave their results in these two.
        self._unreached_keys: frozenset[str] = frozenset()
        self._pss_answers: collections.deque[dict[str, float]] = collections.deque(maxlen=1)

    def update(self, turn: Turn) -> Wishes:
        sample, wishes = turn.sample, NO_WISHES
        if sample.is_scanned:
            wishes |= self._follow_scan(sample.scan.jobs, sample.now_s)
        if self._with_pss and self.usages:
            wishes |= Wishes(
                chores=(Chore("read the jobs' PSS", self._store.folder, self._read_pss),)
            )
        return wishes | self._advertise(sample)

    def _follow_scan(self, jobs: Sequence[JobReading], now_s: float) -> Wishes:
        is_first = self._scanned_s is None
        self._gap_s = 0 if self._scanned_s is None else now_s - self._scanned_s
        self._scanned_s = now_s
        if not (jobs or self.usages or is_first):
            return NO_WISHES
        self.usages = usages = self._measure(jobs, now_s)
        self._deliveries.note_scan(jobs, usages)
        self._is_printed = False
        deliver = functools.partial(self._hand_to_starters, usages)
        save = functools.partial(self._store.save, usages, for_helper=self._with_pss)
        delivering = Chore("hand job usage to the starters", self._execute_folders, deliver)
        return Wishes(chores=(delivering, Chore("keep job usage", self._store.folder, save)))

    def _measure(self, jobs: Sequence[JobReading], now_s: float) -> dict[str, Usage]:
        pss_mib = self._pss_answers.pop() if self._pss_answers else {}
        usages = {}
        for job in jobs:
            usage = figures.after_scan(self.usages.get(job.key), job, now_s, self._gap_s)
            if usage is None:
                continue
            if job.key in pss_mib:
                pss = figures.extend(usage.pss_mib, pss_mib[job.key], now_s)
                usage = usage._replace(pss_mib=pss)
            usages[job.key] = usage
        return usages

    def _advertise(self, sample: Sample) -> Wishes:
        """The table of the jobs' figures, and the updates that take them to the starters."""
        if sample.slots is None:
            return NO_WISHES
        keys = self._unreached_keys
        updates: tuple[Update, ...] = ()
        if sample.is_scanned or keys != self._planned_keys:
            updates, self._planned_keys = self._deliveries.updates(keys, self._gap_s), keys
        is_due = bool(updates) or sample.now_s - self._printed_s >= _PRINT_INTERVAL_S
        if self._is_printed or not is_due:
            return Wishes(updates=updates) if updates else NO_WISHES
        self._is_printed, self._printed_s = True, sample.now_s
        jobs = sample.scan.jobs
        by_slot = {j.slot: self.usages[j.key] for j in jobs if j.slot and j.key in self.usages}
        table = table_ad(sample.slots.first, by_slot, sample.scan.began_at)
        return Wishes(ads=table, updates=updates)

    def _read_pss(self) -> None:
        if answer := self._store.new_pss_mib():
            self._pss_answers.append(answer)

    def _hand_to_starters(self, usages: Mapping[str, Usage]) -> None:
        deliver = self._sandboxes.deliver
        unreached = [key for key, usage in usages.items() if not deliver(key, usage.assignments())]
        if not self._with_pss:  # The PSS helper can write in the sandboxes that the hook cannot.
            self._unreached_keys = frozenset(unreached)


def _image_size_ad(config: Config) -> str:
    """Marks the node's jobs. Nothing else in a job's ad tells whether its ImageSize is a peak."""
    values = {IMAGE_SIZE_IS_PEAK.name: True}
    return ads.tagged("image", values, SlotMergeConstraint=config.fill("SlotMergeConstraint"))


def table_ad(first_slot: str, by_slot: Mapping[str, Usage], sampled_at: float) -> str:
    """One table of all jobs, on the first slot. zz-memwatch.usage.conf gives each slot its row."""
    table = ""
    for slot, usage in by_slot.items():
        table += f" {slot}:{int(sampled_at)},{','.join(map(literal, usage.figures().values()))}"
        if len(table) > _LONGEST_TABLE:
            break
    return ads.for_first_slot("jobs", first_slot, {"FirstUpdateMemwatchJobs": table})
