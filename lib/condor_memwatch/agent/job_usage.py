"""Output: what each job has used, for its slot's ad, its starter and the next hook."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ..condor import site
from ..decide.decision import Decision
from ..decide.tick import Feedback, Scan
from ..publish import classad
from ..settings import Settings
from .node_ad import tell_startd
from .sandbox import Sandboxes
from .store import Store
from .tracker import Tracker

_PRINT_S = 4  # each ad that we print costs the startd a pass over all its slots


class JobUsage:
    def __init__(self, macros: Mapping[str, str], settings: Settings, startd_pid: int) -> None:
        sandboxes = None
        if settings.reports_job_usage and (folders := site.execute_folders(macros)):
            is_nested = macros.get("STARTER_NESTED_SCRATCH", "").lower() == "true"
            sandboxes = Sandboxes(folders, is_nested)
        store = Store(f"{macros['LOCK']}/memwatch", startd_pid)
        self._tracker = Tracker(store, settings.pss, sandboxes)
        self._unprinted: Scan | None = None
        self._printed_s = -math.inf
        self._printed_no_jobs = False

    def __call__(self, decision: Decision) -> Feedback:
        tick, tracker = decision.tick, self._tracker
        if tick.scan and tick.scan.seen is not None:
            tracker.update(tick.scan.seen, {}, tick.now_s)
            self._unprinted = tick.scan if tracker.by_slot or not self._printed_no_jobs else None
        layout = tick.listing.layout
        is_due = decision.push_now or tick.now_s - self._printed_s >= _PRINT_S
        if layout and self._unprinted and is_due:
            first_slot, scanned_at = layout.fixed_slots[0].name, self._unprinted.began_at
            tell_startd(classad.usage_table_ad(first_slot, tracker.by_slot, scanned_at))
            self._unprinted, self._printed_s = None, tick.now_s
            self._printed_no_jobs = not tracker.by_slot
        return Feedback(tracker.problem, tracker.wants_push)
