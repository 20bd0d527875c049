"""Gives an order to shed when the node is in danger, and follows what becomes of it."""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING, NamedTuple

from ...linux.node import Memory
from .. import debug
from ..features import JobEvent, Turn
from ..gate import UNKNOWN
from ..sampling import Sample
from ..statefile import StateFile
from . import danger, ranking
from .danger import LEAD_S, Danger, Watch
from .orders import ORDER_S, Courier, Order

if TYPE_CHECKING:
    from ..main import Hook

_LONGEST_DELAY_S = 10
_LONGEST_EXIT_S = 60
_FASTEST_MIB_S = 4000  # The next sample comes before a fall this fast could take all the room.
_SHORTEST_WAIT_S = 0.1
_RANKING_S = 2
_PAUSED = "just after a job was shed"


class _Pause(NamedTuple):
    """After a job goes back to the queue, the node waits until it could take that job again."""

    since_s: float
    wanted_mib: int


class Shedder:
    def __init__(self, hook: Hook) -> None:
        self._hook, self._settings = hook, hook.settings
        self._courier = Courier(hook) if hook.settings.sheds else None  # A dry run has none.
        self._watch = Watch(hook.settings)
        self.orders: list[Order] = []  # Those whose jobs are still there.
        self._awaited_mib: dict[str, int] = {}  # What each of those jobs has yet to give back.
        self._ignored_keys: set[str] = set()  # The startd did not end these jobs when told.
        self._pause: _Pause | None = None
        self._inherited_until_s = -math.inf  # Until then, the last hook's order may be at work.
        self._file = StateFile(hook.config.state_folder, "shedding")
        if self._courier:
            self._take_over()

    def update(self, turn: Turn) -> None:
        sample, memory = turn.sample, turn.sample.node.memory
        last_pause = self._pause
        if memory is None:
            self._watch = Watch(self._settings)
        elif turn.verdict.state != UNKNOWN:
            self._follow_orders(turn, memory)
            self._end_pause_if_over(sample, memory)
            if found := self._assess(sample, memory):
                self._give_order(turn, found)
            self._make_wishes(turn, memory)
        if self._pause:
            self._hook.gate.keep_closed(_PAUSED)
        if self._courier:
            self._courier.deliver(self.orders, sample)
            if self._watch.ordered_s == sample.now_s or self._pause != last_pause:
                self._hand_over()

    def _follow_orders(self, turn: Turn, memory: Memory) -> None:
        sample, returned_mib = turn.sample, 0
        room_mib = danger.room_mib(sample, memory)
        if self._courier:
            returned_mib = self._credit_rise(room_mib)
            self._drop_finished_orders(turn)
        else:
            # In a dry run, an ordered job counts as gone for as long as the shortage lasts.
            is_at_risk = danger.is_at_risk(memory, self._settings)
            running = {job.key for job in sample.jobs} if is_at_risk else set()
            self.orders = [order for order in self.orders if order.job.key in running]
        self._awaited_mib = {o.job.key: self._awaited_mib[o.job.key] for o in self.orders}
        self._watch.trend.add(sample, room_mib, returned_mib)

    def _credit_rise(self, room_mib: int) -> int:
        """Takes a rise for the memory that the ordered jobs owe. Returns how much of it that is."""
        points, returned_mib = self._watch.trend.points, 0
        rise_mib = max(room_mib - points[-1].room_mib, 0) if points else 0
        for key, awaited_mib in self._awaited_mib.items():
            part_mib = min(awaited_mib, rise_mib - returned_mib)
            self._awaited_mib[key] -= part_mib
            returned_mib += part_mib
        return returned_mib

    def _drop_finished_orders(self, turn: Turn) -> None:
        sample, kept = turn.sample, []
        used_mib = {job.key: job.used_mib for job in sample.jobs if job.age_s is not None}
        for order in self.orders:
            age_s, left_mib = sample.now_s - order.given_s, used_mib.get(order.job.key)
            if left_mib is None:
                continue
            is_untouched = sample.is_scanned and left_mib >= 0.9 * order.job.used_mib
            if is_untouched and age_s > ORDER_S + LEAD_S:
                self._ignored_keys.add(order.job.key)
                turn.events.append(JobEvent("not-shed", order.job))
            elif age_s < _LONGEST_EXIT_S:
                kept.append(order)
        if len(kept) < len(self.orders):
            self._watch.dire_since_s = math.inf  # What is left of the shortage must prove itself.
        self.orders = kept
        self._ignored_keys &= used_mib.keys()
        ignored = "the startd ignored an order to shed a job" if self._ignored_keys else ""
        self._hook.problems.set("ignored orders", ignored)

    def _end_pause_if_over(self, sample: Sample, memory: Memory) -> None:
        if self._pause:
            settings, waited_s = self._settings, sample.now_s - self._pause.since_s
            fits = settings.spare_of(memory.available_mib, memory.ram_mib) >= self._pause.wanted_mib
            if waited_s >= settings.oom_hold_s and (fits or waited_s >= settings.hold_s):
                self._pause = None

    def _assess(self, sample: Sample, memory: Memory) -> Danger | None:
        # A startd that is slow to list its slots is as slow to end a job.
        delay_s = sample.slots.took_s if sample.slots else 0
        delay_s += self._courier.delay_s if self._courier else 0
        return self._watch.assess(
            sample,
            memory,
            awaited_mib=sum(self._awaited_mib.values()),
            reclaimed_s=self._hook.gate.reclaimed_s,
            lead_s=LEAD_S + min(delay_s, _LONGEST_DELAY_S),
        )

    def _give_order(self, turn: Turn, found: Danger) -> None:
        """One job at most, so that the node is read again before the next."""
        sample, taken = turn.sample, self._ignored_keys | self._awaited_mib.keys()
        # The startd tells a job from the next by its start, which it knows only to the second.
        free = [j for j in sample.jobs if j.slot and (j.age_s or 0) >= 1 and j.key not in taken]
        their_mib = sum(job.used_mib for job in ranking.rank(free, found.need_mib))
        debug.log("in danger: %s; the jobs that could go use %d MiB", found, their_mib)
        if their_mib < found.least_mib or sample.now_s < self._inherited_until_s:
            return
        job = ranking.choose(free, found.need_mib)[0]
        self.orders.append(Order(job, sample.now_s, sample.wall_time, sample.scan.began_at))
        self._awaited_mib[job.key], self._watch.ordered_s = job.used_mib, sample.now_s
        turn.events.append(JobEvent("shed" if self._courier else "would-shed", job, found.cause))
        debug.log("%s: %s", turn.events[-1].kind, job)
        if self._courier and not job.is_far_over:
            self._pause = _Pause(sample.now_s, job.used_mib)

    def _make_wishes(self, turn: Turn, memory: Memory) -> None:
        sample, wishes = turn.sample, turn.next_sample
        time_to_fall_s = danger.room_mib(sample, memory) / _FASTEST_MIB_S
        wishes.within_s = min(wishes.within_s, max(time_to_fall_s, _SHORTEST_WAIT_S))
        has_orders_out = bool(self._courier and self.orders)
        if self._watch.wants_scan or has_orders_out:
            wishes.scan = True
            wishes.outsiders |= sample.now_s - sample.ranked_s >= _RANKING_S
        # A query or a push keeps a large startd busy for longer than an order can wait.
        wishes.no_query = has_orders_out
        turn.push.not_now = has_orders_out or bool(self._courier and self._watch.is_near)

    def _hand_over(self) -> None:
        """The next hook must give no second order for the same danger, and must keep the pause."""
        pause = self._pause._asdict() if self._pause else {}
        self._file.save({"ordered_s": self._watch.ordered_s, **pause})

    def _take_over(self) -> None:
        saved, settings = self._file.load(), self._settings
        with contextlib.suppress(KeyError, TypeError, ValueError):  # There may be no pause.
            self._inherited_until_s = float(saved["ordered_s"]) + ORDER_S + LEAD_S
            pause = _Pause(float(saved["since_s"]), int(saved["wanted_mib"]))
            waited_s = self._hook.clock.monotonic() - pause.since_s
            if 0 <= waited_s < max(settings.hold_s, settings.oom_hold_s):
                self._pause = pause
                self._hook.gate.keep_closed(_PAUSED)
