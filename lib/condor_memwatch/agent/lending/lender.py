"""Decides what the startd may lend, and tells shedding which jobs have borrowed."""

from __future__ import annotations

import contextlib
import math

from ..config import Config
from ..errands import Chore
from ..sample import Sample
from ..settings import CEILING_LINE, Settings
from ..startd import Slots
from ..statefile import StateFile
from ..turn import Feature, Turn, Wishes
from .announcing import Announcements
from .forecast import WATCH_S, History
from .places import Places
from .terms import Terms

_UNLENT_SHARE = 0.04  # This is twice the floor at which shedding begins.
_SAVE_INTERVAL_S = 10
_UNLISTED_S = 5  # The startd is asked for a job's request once the job has lasted this long.
_ASKING_S = 2
_NO_SHEDDING = "nothing is lent, since shedding is off: set MEMWATCH_SHED = true"
_POOR_SHEDDING = "nothing is lent while shedding cannot do its work"
_NO_CEILING = (
    "nothing is lent, since the slots offer no more Memory than the RAM: "
    f"set `{CEILING_LINE}`, and restart the startd"
)


class Lender(Feature):
    def __init__(self, config: Config, settings: Settings, now_s: float) -> None:
        self._settings = settings
        self._file = StateFile(config.state_folder, "lending", "the jobs' forecasts")
        self._histories: dict[str, History] = {}  # These are by the jobs' keys.
        self._places = Places()
        # A new hook has missed some of what the jobs did, so it watches them all anew.
        self._resumes_s = now_s + WATCH_S
        self._slots: Slots | None = None
        self._credits_mib: dict[str, int] = {}
        self._announcements = Announcements(config)
        self._saved_s = -math.inf
        self._take_over()
        self.first_wishes = Wishes(borrower_keys=self._places.borrowers)

    def update(self, turn: Turn) -> Wishes:
        sample, slots = turn.sample, turn.sample.slots
        if any(event.kind == "shed" for event in turn.wishes.events):
            self._resumes_s = max(self._resumes_s, sample.now_s + self._settings.oom_hold_s)
        terms = None
        obstacles: tuple[str, ...] = ()
        if slots:
            if sample.is_scanned or slots is not self._slots:
                self._follow_jobs(turn, slots)
            obstacles = self._obstacles(turn, slots)
            terms = None if obstacles else self._terms(turn)
        borrower_keys = self._places.borrowers
        borrowers = [job for job in sample.jobs if job.key in borrower_keys]
        return self._announcements.due(turn, terms, borrowers) | Wishes(
            problems=obstacles,
            chores=self._hand_over(sample.now_s),
            slots_since_s=sample.now_s - _ASKING_S if _has_unlisted_job(sample) else -math.inf,
            borrower_keys=borrower_keys,
        )

    def _follow_jobs(self, turn: Turn, slots: Slots) -> None:
        sample, self._slots = turn.sample, slots
        if sample.is_scanned:
            last, self._histories = self._histories, {}
            for job in sample.scan.jobs:
                # A job that has no process yet is fetching its input, and has shown nothing.
                if job.key in last or job.has_process:
                    history = self._histories[job.key] = last.get(job.key) or History(sample.now_s)
                    history.add((job.used_kib + job.swap_kib) // 1024, sample.now_s)
        self._credits_mib = {
            job.slot: mib
            for job in sample.jobs
            if job.slot and job.request_mib and job.key in self._histories
            if (mib := job.request_mib - self._histories[job.key].forecast_mib(job.request_mib))
        }
        self._places.update(sample, slots, turn.verdict.usable_mib)

    def _obstacles(self, turn: Turn, slots: Slots) -> tuple[str, ...]:
        """What keeps the node from lending until the admin acts."""
        obstacles = []
        if not turn.wishes.can_shed:
            obstacles.append(_POOR_SHEDDING if self._settings.sheds else _NO_SHEDDING)
        if slots.offer.total_mib <= turn.sample.own_slots_mib:
            obstacles.append(_NO_CEILING)
        return tuple(obstacles)

    def _terms(self, turn: Turn) -> Terms | None:
        """What may be lent now, if anything."""
        sample, accounts, ram_mib = turn.sample, turn.sample.accounts, turn.sample.own_slots_mib
        limit_mib = turn.verdict.limit_mib(if_healthy=ram_mib)
        if turn.verdict.is_starved or limit_mib is None or sample.now_s < self._resumes_s:
            return None
        # Without the startd's list, a new borrower could not be told from the other jobs.
        if sample.slots_problem or not (accounts and self._credits_mib):
            return None
        # Like the gate, lending believes a fall at once, and a rise only once it has lasted.
        now_mib = accounts.for_requests_mib - accounts.unexplained_mib
        left_mib = min(turn.believed_for_requests_mib, now_mib, ram_mib)
        unlent_mib = max(_UNLENT_SHARE * ram_mib, self._settings.reserve_of(ram_mib))
        capacity_mib = int(min(left_mib - unlent_mib, limit_mib))
        unplaced_mib = {
            job.slot: job.request_mib
            for job in sample.jobs
            if job.slot and job.request_mib and self._places.can_be_displaced(job.key, sample.now_s)
        }
        return Terms(capacity_mib, self._credits_mib, unplaced_mib, sample.scan.began_at)

    def _hand_over(self, now_s: float) -> tuple[Chore, ...]:
        if now_s - self._saved_s < _SAVE_INTERVAL_S:
            return ()
        self._saved_s = now_s
        saved = {
            "histories": {
                key: [h.since_s, h.peak_mib, h.marks] for key, h in self._histories.items()
            },
            "placed": list(self._places.placed),
            "unplaced": list(self._places.unplaced),
        }
        return (self._file.saving(saved),)

    def _take_over(self) -> None:
        saved = self._file.load()
        with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError):
            self._histories = {
                key: History(float(since_s), int(peak_mib), marks)
                for key, (since_s, peak_mib, marks) in saved["histories"].items()
            }
            self._places = Places(saved["placed"], saved["unplaced"])


def _has_unlisted_job(sample: Sample) -> bool:
    return any(job.age_s >= _UNLISTED_S for job in sample.unlisted_jobs)
