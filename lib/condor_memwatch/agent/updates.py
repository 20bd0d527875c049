"""When the startd is to update the collector. Every limit on how often is here."""

from __future__ import annotations

import math
from typing import NamedTuple

from .sample import Sample

ROUTINE_S = 60  # To send all slots costs an ad for each, so only urgent news comes more often.
# Where one slot cannot be sent alone, its urgent news takes all the others along. So each of their
# ads uses up this much time. A node can have saved the time of a few such updates, or ten minutes.
_AD_COST_S = 15
_SAVED_UPDATES, _SAVED_S = 3, 600


class Update(NamedTuple):
    """A wish that the collector hear some news. It comes sooner if no other has of late."""

    within_s: float
    slot: str | None = None  # The one slot whose ad has the news.
    is_minor: bool = False  # The news is not worth sending the other slots too.


AT_ONCE, ROUTINE = Update(0), Update(ROUTINE_S)


class Schedule:
    def __init__(self, can_push_one_slot: bool) -> None:
        self._can_push_one_slot = can_push_one_slot
        self._is_urgent = False
        self._routine_s = -math.inf  # When the last routine update was.
        self._owed_s = -math.inf  # A routine update must come at or after this time.
        self._slots: set[str] = set()  # These have news of their own.
        self._slots_due_s, self._slots_pushed_s = math.inf, -math.inf
        self._paid_until_s = -math.inf

    def add(self, update: Update, from_s: float) -> None:
        """Takes a wish, whose news is there from `from_s` on."""
        if update.slot and self._can_push_one_slot:
            self._slots.add(update.slot)
            self._slots_due_s = min(self._slots_due_s, self._slots_pushed_s + update.within_s)
        elif update.is_minor:
            return
        elif update.within_s > 0:
            self._owed_s = max(self._owed_s, from_s)
        elif update.slot:
            self._slots.add(update.slot)
        else:
            self._is_urgent = True

    def take_all(self, sample: Sample) -> str:
        """Why all slots are to be sent now, if they are. That settles every slot's own news."""
        now_s = sample.now_s
        if self._is_urgent:
            cause, self._owed_s = "there is urgent news", -math.inf
        elif self._owed_s > self._routine_s and now_s - self._routine_s >= ROUTINE_S:
            cause, self._routine_s = "figures have changed", now_s
        elif self._slots and not self._can_push_one_slot and self._pay_for_all(sample):
            cause = "a job's figures have changed"
        else:
            return ""
        self._is_urgent, self._slots, self._slots_due_s = False, set(), math.inf
        return cause

    def take_slots(self, now_s: float) -> list[str]:
        """The slots that are to be sent alone now."""
        if now_s < self._slots_due_s:
            return []
        slots, self._slots = sorted(self._slots), set()
        self._slots_due_s, self._slots_pushed_s = math.inf, now_s
        return slots

    def _pay_for_all(self, sample: Sample) -> bool:
        """Whether the node can afford to send all slots for the sake of some that still run."""
        self._slots &= {job.slot for job in sample.jobs}
        if not (self._slots and sample.slots):
            return False
        fixed = sample.slots.fixed
        carved = len(sample.jobs) if any(slot.is_partitionable for slot in fixed) else 0
        cost_s = (len(fixed) + carved + 1) * _AD_COST_S  # The startd's own ad goes too.
        if self._paid_until_s > sample.now_s + max(_SAVED_UPDATES * cost_s, _SAVED_S):
            return False
        self._paid_until_s = max(self._paid_until_s, sample.now_s) + cost_s
        return True
