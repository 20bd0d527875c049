"""Has the startd end as few jobs as will do, for as long as the node is in danger."""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING

from .. import debug
from ..accounting import Job
from ..features import JobEvent, Turn
from ..sampling import Sample
from ..statefile import StateFile
from . import ranking, resident
from .courier import MOST_ORDERS, Courier
from .danger import Danger, Watch
from .orders import Orders
from .pause import Pause

if TYPE_CHECKING:
    from ..main import Hook

_LEAD_S = 2  # This covers the next sample, the startd's work, and the job's exit.
_LONGEST_POLL_S = 10
_PATIENCE_S = 20  # After this long, an order may be taken for ignored.
_OLDEST_READING_S = 2
_FASTEST_MIB_S = 10_000  # The next sample comes before a fall this fast could take all the room.
_SHORTEST_WAIT_S = 0.1
_RANKING_S = 2
_LONGEST_HANDOVER_S = 60
_IGNORED = "the startd ignored an order to shed a job"
_ONLY_PARALLEL = "shedding cannot help: the memory is held by parallel jobs, which it leaves alone"


class Shedder:
    def __init__(self, hook: Hook) -> None:
        self._hook, self._settings = hook, hook.settings
        self._courier = Courier(hook) if hook.settings.sheds else None  # A dry run has none.
        self._watch, self._orders = Watch(hook.settings), Orders()
        self._is_obeyed = not hook.config.policies_without_shedding()
        self._pause: Pause | None = None
        self._file = StateFile(hook.config.state_folder, "shedding")
        if self._courier:
            self._take_over()
        if self._courier and resident.may_lock():
            with hook.problems.catching("locking shedding's code in RAM"):
                self._locked = resident.lock(hook.config.programs)
        self._saved: object = self._pause, list(self._orders.by_key)

    def update(self, turn: Turn) -> None:
        sample, memory = turn.sample, turn.sample.node.memory
        if memory is None:
            self._watch = Watch(self._settings)
            return
        swap_mib = self._hook.sensors.usable_swap_mib(sample.node, sample.scan)
        delay_s = min(self._courier.delay_s, _LONGEST_POLL_S) if self._courier else 0
        room_mib, lead_s = memory.available_mib + swap_mib, _LEAD_S + delay_s

        released_mib = self._follow_orders(turn, delay_s)
        self._watch.fall.add(sample, room_mib, lead_s, released_mib, self._orders.owed_mib)
        danger = self._watch.assess(sample, memory, room_mib, lead_s)
        wanted = self._choose(sample, danger) if danger else []
        if sample.age_s <= _OLDEST_READING_S and (sample.is_scanned or not wanted):
            self._give_orders(turn, wanted, danger.cause if danger else "")

        self._hook.problems.set("shedding's reach", self._limit_of_reach(sample, danger, wanted))
        self._make_wishes(turn, room_mib, is_in_danger=bool(wanted))
        if self._courier:
            if self._pause and self._pause.is_over(sample.now_s, memory, self._settings):
                self._pause = None
            self._restrain_gate(sample.now_s)
            self._hand_over(sample)
            is_prompt = self._courier.is_prompt and not self._orders.ignored_keys
            turn.shedding.works = self._is_obeyed and is_prompt

    def _follow_orders(self, turn: Turn, delay_s: float) -> int:
        if not self._courier:
            return self._orders.follow(turn.sample, math.inf, has_read=lambda _: True)[0]
        has_read = self._hook.startd.has_read
        released_mib, events = self._orders.follow(turn.sample, _PATIENCE_S + delay_s, has_read)
        for event in events:
            debug.log("%s: %s; %s", event.kind, event.job, event.cause)
            if event.kind == "shed":
                self._watch.note_relief(turn.sample.now_s)
                # A held job does not come back, and lending makes a borrower wait by itself.
                if not (event.job.is_far_over or event.job.is_borrower):
                    self._pause = Pause(turn.sample.now_s, event.job.used_mib)
        turn.events.extend(events)
        return released_mib

    def _choose(self, sample: Sample, danger: Danger) -> list[Job]:
        """Jobs that were ordered before come first, since the startd may be ending them already."""
        orders, need_mib = self._orders, danger.need_mib
        free = {job.key: job for job in sample.jobs if ranking.can_go(job)}
        debug.log("in danger: %s; %d jobs could go", danger, len(free))
        if not (orders.standing or ranking.can_help(free.values(), need_mib, danger.fall_mib_s)):
            return []
        chosen = []
        for key in orders.by_key:
            if (job := free.pop(key, None)) and need_mib > 0:
                chosen.append(job)
                need_mib -= job.used_mib
        if danger.is_growing:
            chosen += ranking.choose(self._candidates(free, chosen), need_mib, danger.fall_mib_s)
        return chosen[:MOST_ORDERS]

    def _candidates(self, free: dict[str, Job], chosen: list[Job]) -> list[Job]:
        """While a borrower is left, even under orders, no job within its request goes."""
        ignored_keys = self._orders.ignored_keys
        heeded = [job for key, job in free.items() if key not in ignored_keys]
        if any(job.is_borrower and job.key not in ignored_keys for job in [*chosen, *heeded]):
            return [job for job in heeded if job.is_borrower or job.is_far_over]
        return heeded or list(free.values())

    def _limit_of_reach(self, sample: Sample, danger: Danger | None, wanted: list[Job]) -> str:
        if self._orders.ignored_keys:
            return _IGNORED
        parallel = [job for job in sample.jobs if job.is_parallel]
        if danger and not wanted and ranking.can_help(parallel, danger.need_mib, danger.fall_mib_s):
            return _ONLY_PARALLEL
        return ""

    def _give_orders(self, turn: Turn, jobs: list[Job], cause: str) -> None:
        new = self._orders.stand(jobs, cause, turn.sample)
        if self._courier:
            self._courier.deliver([order.job for order in self._orders.standing], turn.sample)
        for order in new:
            debug.log("ordered: %s", order.job)
            order.told_bytes = self._hook.startd.told_bytes
            if not self._courier:
                turn.events.append(JobEvent("would-shed", order.job, cause))

    def _make_wishes(self, turn: Turn, room_mib: int, is_in_danger: bool) -> None:
        sample, wishes = turn.sample, turn.next_sample
        if sample.jobs:
            wait_s = max(room_mib / _FASTEST_MIB_S, _SHORTEST_WAIT_S)
            wishes.within_s = min(wishes.within_s, wait_s)
        is_near = self._watch.is_near and bool(sample.jobs)
        if not self._courier:
            # A dry run's orders stand for as long as the shortage, which may be days.
            wishes.scan |= is_near or (is_in_danger and not self._orders.standing)
            return
        if is_near or is_in_danger or self._orders.by_key:
            wishes.scan = wishes.no_restart = True
        # On a node that thrashes, any other work can take longer than an order lasts.
        is_urgent = is_in_danger and not self._orders.ignored_keys
        wishes.no_ranking = is_urgent
        wishes.outsiders |= is_near and sample.now_s - sample.ranked_s >= _RANKING_S
        # A push or a query keeps a large startd busy for longer than a new order can wait.
        turn.push.not_now = is_near or is_urgent
        ages_s = [sample.now_s - order.given_s for order in self._orders.standing]
        wishes.no_query = any(age_s < _LEAD_S for age_s in ages_s)
        wishes.slots |= bool(ages_s)
        # Only the startd can tell whether it had begun to evict before an order was withdrawn.
        is_in_doubt = self._hook.startd.asked_s <= self._orders.last_withdrawn_s <= sample.now_s
        wishes.slots_now = is_in_doubt and not ages_s

    def _restrain_gate(self, now_s: float) -> None:
        if self._orders.by_key:
            self._hook.gate.keep_closed("while a job is being shed")
        if self._pause:
            self._pause.restrain(self._hook.gate, now_s, self._settings)

    def _hand_over(self, sample: Sample) -> None:
        """The next hook must record what becomes of the orders, and must keep the pause."""
        state = self._pause, list(self._orders.by_key)
        if state != self._saved:
            self._saved, pause = state, self._pause._asdict() if self._pause else {}
            self._file.save({"ordered_s": sample.now_s, "orders": self._orders.to_save(), **pause})

    def _take_over(self) -> None:
        saved, now_s = self._file.load(), self._hook.clock.monotonic()
        with contextlib.suppress(KeyError, TypeError, ValueError):  # There may be no orders.
            if now_s - float(saved["ordered_s"]) < _LONGEST_HANDOVER_S:
                self._orders.restore(saved["orders"], now_s)
        with contextlib.suppress(KeyError, TypeError, ValueError):  # There may be no pause.
            self._pause = Pause(float(saved["since_s"]), int(saved["wanted_mib"]))
        self._restrain_gate(now_s)
