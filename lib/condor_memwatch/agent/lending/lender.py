"""Decides what the startd may lend, and tells shedding which jobs have borrowed."""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING

from ..features import Turn
from ..settings import CEILING_LINE
from ..startd import Slots
from ..statefile import StateFile
from .forecast import WATCH_S, History
from .places import Places
from .publisher import Publisher
from .terms import Terms

if TYPE_CHECKING:
    from ..main import Hook

_UNLENT_SHARE = 0.04  # This is twice the floor at which shedding begins.
_SAVE_INTERVAL_S = 10
_UNLISTED_S = 5  # The startd is asked for a job's request once the job has lasted this long.
_NO_SHEDDING = "nothing is lent, since shedding is off: set MEMWATCH_SHED = true"
_POOR_SHEDDING = "nothing is lent while shedding cannot do its work"
_NO_CEILING = (
    "nothing is lent, since the slots offer no more Memory than the RAM: "
    f"set `{CEILING_LINE}`, and restart the startd"
)


class Lender:
    def __init__(self, hook: Hook) -> None:
        self._hook, self._config, self._settings = hook, hook.config, hook.settings
        self._file = StateFile(hook.config.state_folder, "lending")
        self._histories: dict[str, History] = {}  # These are by the jobs' keys.
        self._places = Places()
        # A new hook has missed some of what the jobs did, so it watches them all anew.
        self._resumes_s = hook.clock.monotonic() + WATCH_S
        self._slots: Slots | None = None
        self._credits_mib: dict[str, int] = {}
        self._publisher = Publisher(hook)
        self._saved_s = -math.inf
        self._take_over()

    def update(self, turn: Turn) -> None:
        sample, slots = turn.sample, turn.sample.slots
        if slots and (sample.is_scanned or slots is not self._slots):
            self._follow_jobs(turn, slots)
        turn.next_sample.borrower_keys = self._places.borrowers
        unlisted_s = (job.age_s or 0 for job in sample.jobs if job.name is None)
        turn.next_sample.slots_soon = max(unlisted_s, default=0) >= _UNLISTED_S
        if any(event.kind == "shed" for event in turn.events):
            self._resumes_s = max(self._resumes_s, sample.now_s + self._settings.oom_hold_s)
        terms = self._terms(turn, slots) if slots else None
        self._publisher.publish(turn, terms, self._places.borrowers)
        self._hand_over(sample.now_s)

    def _follow_jobs(self, turn: Turn, slots: Slots) -> None:
        sample, self._slots = turn.sample, slots
        if sample.is_scanned:
            last, self._histories = self._histories, {}
            for job in sample.scan.jobs:
                # A job that has no process yet is fetching its input, and has shown nothing.
                if job.key in last or job.age_s is not None:
                    history = self._histories[job.key] = last.get(job.key) or History(sample.now_s)
                    history.add((job.used_kib + job.swap_kib) // 1024, sample.now_s)
        self._credits_mib = {
            job.slot: mib
            for job in sample.jobs
            if job.slot and job.request_mib and job.key in self._histories
            if (mib := job.request_mib - self._histories[job.key].forecast_mib(job.request_mib))
        }
        self._places.update(sample, slots, turn.verdict.usable_mib)

    def _may_lend(self, turn: Turn, slots: Slots) -> bool:
        obstacles = []
        if not turn.shedding.works:
            obstacles.append(_POOR_SHEDDING if self._settings.sheds else _NO_SHEDDING)
        if slots.offer.total_mib <= turn.sample.own_slots_mib:
            obstacles.append(_NO_CEILING)
        self._hook.problems.set("lending", *obstacles)
        # Without the startd's list, a new borrower could not be told from the other jobs.
        if obstacles or self._hook.startd.failure:
            return False
        return turn.verdict.is_starved is False and turn.sample.now_s >= self._resumes_s

    def _terms(self, turn: Turn, slots: Slots) -> Terms | None:
        """None if nothing may be lent now."""
        sample, accounts, ram_mib = turn.sample, turn.sample.accounts, turn.sample.own_slots_mib
        if not (accounts and self._may_lend(turn, slots) and self._credits_mib):
            return None
        # Like the gate, lending believes a fall at once, and a rise only once it has lasted.
        now_mib = accounts.for_requests_mib - accounts.unexplained_mib
        left_mib = min(self._hook.gate.for_requests.value, now_mib, ram_mib)
        unlent_mib = max(_UNLENT_SHARE * ram_mib, self._settings.reserve_of(ram_mib))
        capacity_mib = int(min(left_mib - unlent_mib, turn.verdict.limit_mib(ram_mib) or 0))
        unplaced_mib = {
            job.slot: job.request_mib
            for job in sample.jobs
            if job.slot and job.request_mib and self._places.can_be_displaced(job.key, sample.now_s)
        }
        return Terms(capacity_mib, self._credits_mib, unplaced_mib, sample.scan.began_at)

    def _hand_over(self, now_s: float) -> None:
        if now_s - self._saved_s < _SAVE_INTERVAL_S:
            return
        self._saved_s = now_s
        saved = {
            "histories": {
                key: [h.since_s, h.peak_mib, h.marks] for key, h in self._histories.items()
            },
            "placed": list(self._places.placed),
            "unplaced": list(self._places.unplaced),
        }
        failure = f"cannot keep the jobs' forecasts in {self._config.state_folder}"
        with self._hook.problems.using_files("forecasts", failure):
            self._file.save(saved)

    def _take_over(self) -> None:
        saved = self._file.load()
        with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError):
            self._histories = {
                key: History(float(since_s), int(peak_mib), marks)
                for key, (since_s, peak_mib, marks) in saved["histories"].items()
            }
            self._places = Places(saved["placed"], saved["unplaced"])
        self._hook.sampler.wishes.borrower_keys = self._places.borrowers
