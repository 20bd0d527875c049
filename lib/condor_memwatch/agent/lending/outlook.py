"""What all the running jobs are expected to need, and how much memory there is for that."""

from __future__ import annotations

import contextlib
import math

from ..config import Config
from ..errands import Chore
from ..sample import Sample
from ..settings import Settings
from ..startd import Slots
from ..statefile import StateFile
from ..turn import Turn, Wishes
from .forecast import History

_UNLENT_SHARE = 0.04  # This is twice the floor at which shedding begins.
_SAVE_INTERVAL_S = 10
_BEGINNING_S = 10  # By this time, a starter has told the startd that its job runs.
_ASKING_S = 2
_ASKING_SHARE = 0.05  # A large startd is slow to answer, and spends no more of its time on that.


class Outlook:
    def __init__(self, config: Config, settings: Settings) -> None:
        self._config, self._settings = config, settings
        self._file = StateFile(config.state_folder, "lending", "the jobs' forecasts")
        self._histories: dict[str, History] = {}  # These are by the jobs' keys.
        self._begun_keys: set[str] = set()
        self._slots: Slots | None = None
        self._saved_s = -math.inf
        self.credits_mib: dict[str, int] = {}  # By slot: its job's request, less its forecast.
        # Up to release 1.8, only this file knew which jobs had borrowed.
        self.inherited_borrower_keys: frozenset[str] = frozenset()
        self._take_over()

    def follow(self, sample: Sample, slots: Slots) -> Wishes:
        """Takes in a sample. Returns what it takes to go on."""
        has_answered, self._slots = slots is not self._slots, slots
        if sample.is_scanned:
            self._note_use(sample)
        if has_answered:
            self._note_beginnings(sample, slots)
        if sample.is_scanned or has_answered:
            self.credits_mib = {
                job.slot: mib
                for job in sample.jobs
                if job.slot and job.request_mib and job.key in self._begun_keys
                if (history := self._histories.get(job.key))
                if (mib := job.request_mib - history.forecast_mib(job.request_mib))
            }
        return Wishes(
            problems=(self.problem,),
            chores=self._hand_over(sample.now_s),
            slots_since_s=self._slots_since_s(sample, slots),
        )

    @property
    def problem(self) -> str:
        if self._config.tells_job_pids:
            return ""
        return "no job can be forecast, since a later file has overwritten SYSTEM_STARTD_JOB_ATTRS"

    def capacity_mib(self, turn: Turn) -> int | None:
        """What all jobs' forecasts may add up to. None if nothing may be lent."""
        accounts, ram_mib = turn.sample.accounts, turn.sample.own_slots_mib
        limit_mib = turn.verdict.limit_mib(if_healthy=ram_mib)
        if turn.verdict.is_starved or limit_mib is None or not (accounts and self.credits_mib):
            return None
        # Like the gate, lending believes a fall at once, and a rise only once it has lasted.
        now_mib = accounts.for_requests_mib - accounts.unexplained_mib
        left_mib = min(turn.believed_for_requests_mib, now_mib, ram_mib)
        unlent_mib = max(_UNLENT_SHARE * ram_mib, self._settings.reserve_of(ram_mib))
        return int(min(left_mib - unlent_mib, limit_mib))

    def _note_use(self, sample: Sample) -> None:
        last, self._histories = self._histories, {}
        for job in sample.scan.jobs:
            if job.key in last or job.has_process:
                history = self._histories[job.key] = last.get(job.key) or History(sample.now_s)
                history.add((job.used_kib + job.swap_kib) // 1024, sample.now_s)

    def _note_beginnings(self, sample: Sample, slots: Slots) -> None:
        """A prepare hook or a transfer shows nothing of the job, so its watch begins after them."""
        self._begun_keys = set()
        for job in sample.jobs:
            slot = slots.by_name.get(job.slot or "") if job.key in slots.job_keys else None
            if slot and slot.has_begun:
                self._begun_keys.add(job.key)
            elif slot and (history := self._histories.get(job.key)):
                self._histories[job.key] = History(sample.now_s, history.peak_mib)

    def _slots_since_s(self, sample: Sample, slots: Slots) -> float:
        """How new the startd's list must be: it tells of new jobs, and of slots that have gone."""
        pause_s = max(_ASKING_S, slots.took_s / _ASKING_SHARE)
        carved = {slot.name for slot in slots.by_name.values() if slot.is_dynamic}
        if sample.unlisted_jobs or not carved <= {job.slot for job in sample.jobs}:
            return sample.now_s - pause_s
        if self._histories.keys() - self._begun_keys:
            return sample.now_s - max(pause_s, _BEGINNING_S)
        return -math.inf

    def _hand_over(self, now_s: float) -> tuple[Chore, ...]:
        if now_s - self._saved_s < _SAVE_INTERVAL_S:
            return ()
        self._saved_s = now_s
        histories = {key: [h.since_s, h.peak_mib, h.marks] for key, h in self._histories.items()}
        return (self._file.saving({"histories": histories}),)

    def _take_over(self) -> None:
        saved = self._file.load()
        with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError):
            self._histories = {
                key: History(float(since_s), int(peak_mib), marks)
                for key, (since_s, peak_mib, marks) in saved["histories"].items()
            }
            self.inherited_borrower_keys = frozenset(saved.get("unplaced", ()))
