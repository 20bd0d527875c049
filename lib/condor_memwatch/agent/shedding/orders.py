"""Follows each order to shed a job, until it is known what became of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..accounting import NOTICEABLE_MIB, Job
from ..sample import Sample
from ..startd import JobName, Slots
from ..turn import JobEvent
from .courier import ORDER_S

# A job that has not begun to go by this long after its order last stood has been spared.
_AFTERMATH_S = 2 * ORDER_S
_GOING_SHARE = 0.9  # A job that has less than this left of its memory has begun to go.
_ANSWERS = 5  # A startd that has answered fewer queries since an order may only have stalled.


class Order:
    def __init__(self, job: Job, cause: str, now_s: float, sample: Sample | None = None) -> None:
        self.job, self.cause, self.sample = job, cause, sample  # These are as it was given.
        self.given_s = self.active_s = now_s
        self.left_mib = job.used_mib
        self.stands = False
        self.answers = 0
        self.told_bytes = 0  # The startd cannot know of the order until it has read this much.
        self.withdrawn_s = math.inf
        self.is_spared = False  # Since its withdrawal, the startd has shown that the job runs on.
        self.is_evicting = False  # The startd has shown that the job is on its way out.

    def note_answer(self, slots: Slots) -> None:
        slot = slots.by_name.get(self.job.slot or "")
        if slot and slots.asked_s > self.withdrawn_s and self.job.key in slots.job_keys:
            self.is_spared |= slot.job is not None and not slot.is_evicting
            self.is_evicting = slot.is_evicting


class Orders:
    def __init__(self) -> None:
        self.by_key: dict[str, Order] = {}  # The earliest comes first.
        self.ignored_keys: set[str] = set()
        self.shed_keys: set[str] = set()  # These were shed, and their starters have yet to go.
        self._slots: Slots | None = None

    @property
    def standing(self) -> list[Order]:
        return [order for order in self.by_key.values() if order.stands]

    @property
    def last_withdrawn_s(self) -> float:
        withdrawn = (order.withdrawn_s for order in self.by_key.values() if not order.stands)
        return max(withdrawn, default=-math.inf)

    @property
    def owed_mib(self) -> int:
        return sum(order.left_mib for order in self.by_key.values())

    def stand(self, jobs: Sequence[Job], cause: str, sample: Sample) -> list[Order]:
        """Orders these jobs, and withdraws all other orders. Returns those that are new."""
        keys = {job.key for job in jobs}
        new = [Order(j, cause, sample.now_s, sample) for j in jobs if j.key not in self.by_key]
        self.by_key |= {order.job.key: order for order in new}
        for key, order in self.by_key.items():
            if key in keys:
                order.active_s, order.withdrawn_s, order.is_spared = sample.now_s, math.inf, False
            elif order.stands:
                order.withdrawn_s = sample.now_s
            order.stands = key in keys
        return new

    def follow(
        self, sample: Sample, patience_s: float, has_read: Callable[[int], bool]
    ) -> tuple[int, list[JobEvent]]:
        """What the ordered jobs have let go of since the last sample, and the orders that ended."""
        present = {job.key for job in sample.jobs}
        running = {job.key: job for job in sample.jobs if job.has_process}
        killed = {*sample.kills.victims, *sample.kills.possible_victims}
        has_answered, self._slots = sample.slots is not self._slots, sample.slots
        released_mib, events = 0, []
        for key, order in list(self.by_key.items()):
            job = running.get(key)
            left_mib = job.used_mib if job and key not in killed else 0
            freed_mib, order.left_mib = max(order.left_mib - left_mib, 0), left_mib
            released_mib += freed_mib
            # After a long gap, the order may have run out before the startd saw it.
            order.answers = order.answers + has_answered if sample.gap_s < ORDER_S else 0
            if freed_mib >= NOTICEABLE_MIB and left_mib < _GOING_SHARE * order.job.used_mib:
                order.active_s, order.answers = sample.now_s, 0
            if job and not order.job.name:
                order.job = order.job._replace(name=job.name)
            # A borrower may be ordered before it uses anything, and is there while its starter is.
            is_there = left_mib > 0 if order.job.used_mib else key in present
            if sample.slots and is_there:
                order.note_answer(sample.slots)

            waited_s = sample.now_s - order.given_s
            has_lapsed = not order.stands and sample.now_s - order.active_s > _AFTERMATH_S
            if key in killed:
                events.append(JobEvent("not-shed", order.job, "the kernel came first"))
            elif not is_there and (order.is_spared or not has_read(order.told_bytes)):
                events.append(JobEvent("not-shed", order.job, "it ended by itself"))
            elif not is_there or (has_lapsed and order.is_evicting):
                # Without a cgroup, a large job shows no memory long before it has gone. One that
                # is saving its work goes on doing so, even if the danger has passed.
                if key not in self.shed_keys:
                    events.append(JobEvent("shed", order.job, order.cause, order.sample))
                self.shed_keys.add(key)
            elif has_lapsed:
                events.append(JobEvent("not-shed", order.job, "it was no longer needed"))
            elif order.answers >= _ANSWERS and waited_s > patience_s:
                if key not in self.ignored_keys:
                    events.append(JobEvent("not-shed", order.job, "the startd ignored the order"))
                self.ignored_keys.add(key)
            else:
                continue
            del self.by_key[key]
        self.ignored_keys &= present
        self.shed_keys &= present
        return released_mib, events

    def to_save(self) -> list[dict[str, Any]]:
        return [{"job": o.job._asdict(), "cause": o.cause} for o in self.by_key.values()]

    def restore(self, saved: Iterable[dict[str, Any]], now_s: float) -> None:
        for each in saved:
            job = Job(**{name: v for name, v in dict(each["job"]).items() if name in Job._fields})
            job = job._replace(name=JobName(*job.name) if job.name else None)
            self.by_key[job.key] = order = Order(job, str(each["cause"]), now_s)
            order.withdrawn_s = now_s + ORDER_S  # The last hook's order runs out by itself.
