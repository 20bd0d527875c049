"""Has the startd end as few jobs as will do, for as long as the node is in danger."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable

from ...linux.node import NodeReading
from .. import debug
from ..accounting import Job
from ..config import Config
from ..errands import Chore
from ..sample import Sample
from ..sensors import Scan
from ..settings import Settings
from ..statefile import StateFile
from ..turn import NO_WISHES, Feature, JobEvent, Turn, Wishes
from . import ranking, resident
from .courier import MOST_ORDERS, Courier
from .danger import Danger, Watch
from .orders import Orders
from .pause import Pause

_LEAD_S = 2  # This covers the next sample, the startd's work, and the job's exit.
_LONGEST_POLL_S = 10
_PATIENCE_S = 20  # After this long, an order may be taken for ignored.
_OLDEST_READING_S = 2
_FASTEST_MIB_S = 10_000  # The next sample comes before a fall this fast could take all the room.
_SHORTEST_WAIT_S = 0.1
_RANKING_S = 2
_ASKING_S = 2  # While an order stands, the startd is asked this often what has become of the job.
_LONGEST_HANDOVER_S = 60
_IGNORED = "the startd ignored an order to shed a job"
_ONLY_PARALLEL = "shedding cannot help: the memory is held by parallel jobs, which it leaves alone"


class Shedder(Feature):
    def __init__(
        self,
        config: Config,
        settings: Settings,
        usable_swap_mib: Callable[[NodeReading, Scan], int],
        has_read: Callable[[int], bool],
        now_s: float,
    ) -> None:
        self._settings, self._usable_swap_mib = settings, usable_swap_mib
        self._courier = Courier(config, has_read) if settings.sheds else None  # A dry run has none.
        self._watch, self._orders = Watch(settings), Orders()
        self._is_obeyed = not config.policies_without_shedding()
        self._pause: Pause | None = None
        self._file = StateFile(config.state_folder, "shedding", "the orders to shed")
        if self._courier:
            self._take_over(now_s)
            self.first_wishes = self._restraint(now_s) | resident.locking(config.programs)
        self._saved: object = self._pause, list(self._orders.by_key)

    def update(self, turn: Turn) -> Wishes:
        sample, memory, courier = turn.sample, turn.sample.node.memory, self._courier
        if memory is None:
            self._watch = Watch(self._settings)
            return NO_WISHES
        delay_s = min(courier.delay_s(turn), _LONGEST_POLL_S) if courier else 0
        room_mib = memory.available_mib + self._usable_swap_mib(sample.node, sample.scan)
        lead_s = _LEAD_S + delay_s

        released_mib, ended = self._follow_orders(sample, delay_s)
        self._watch.fall.add(sample, room_mib, lead_s, released_mib, self._orders.owed_mib)
        danger = self._watch.assess(sample, memory, room_mib, lead_s)
        wanted = self._choose(sample, danger) if danger else []
        wishes = Wishes(
            events=ended,
            problems=(self._limit_of_reach(sample, danger, wanted),),
            sample_within_s=_wait_s(room_mib) if sample.jobs else math.inf,
        )
        if sample.age_s <= _OLDEST_READING_S and (sample.is_scanned or not wanted):
            cause, spare_s = (danger.cause, danger.left_s - lead_s) if danger else ("", 0)
            wishes |= self._give_orders(turn, wanted, cause, spare_s)

        is_near = self._watch.is_near and bool(sample.jobs)
        if courier is None:
            # A dry run's orders stand for as long as the shortage, which may be days.
            return wishes | Wishes(scan=is_near or (bool(wanted) and not self._orders.standing))
        if self._pause and self._pause.is_over(sample.now_s, memory, self._settings):
            self._pause = None
        slowness = courier.slowness(turn)
        can_shed = self._is_obeyed and not (slowness or self._orders.ignored_keys)
        wishes |= Wishes(problems=(slowness,), can_shed=can_shed, chores=self._hand_over(sample))
        return (
            wishes | self._attention(sample, is_near, bool(wanted)) | self._restraint(sample.now_s)
        )

    def _follow_orders(self, sample: Sample, delay_s: float) -> tuple[int, tuple[JobEvent, ...]]:
        """What the ordered jobs have let go of, and the orders that have ended."""
        if self._courier is None:
            return self._orders.follow(sample, math.inf, has_read=lambda _: True)[0], ()
        has_read = self._courier.has_read
        released_mib, events = self._orders.follow(sample, _PATIENCE_S + delay_s, has_read)
        for event in events:
            debug.log("%s: %s; %s", event.kind, event.job, event.cause)
            if event.kind == "shed":
                self._watch.note_relief(sample.now_s)
                # A held job does not come back, and lending makes a borrower wait by itself.
                if not (event.job.is_far_over or event.job.is_borrower):
                    self._pause = Pause(sample.now_s, event.job.used_mib)
        return released_mib, tuple(events)

    def _choose(self, sample: Sample, danger: Danger) -> list[Job]:
        """The jobs that must go. Those under orders come first, since they may be going already."""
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
            candidates = self._candidates(sample, list(free.values()))
            chosen += ranking.choose(candidates, need_mib, danger.fall_mib_s)
        return chosen[:MOST_ORDERS]

    def _candidates(self, sample: Sample, free: list[Job]) -> list[Job]:
        """The jobs to choose from. While a borrower is left, none within its request is one."""
        ignored_keys, shed_keys = self._orders.ignored_keys, self._orders.shed_keys
        # A job that was shed and still holds memory is saving its work, and may have to hurry.
        free = [job for job in free if job.used_mib or job.key not in shed_keys]
        heeded = [job for job in free if job.key not in ignored_keys]
        borrowers = [job for job in sample.borrowers if job.key not in ignored_keys]
        # A new hook knows no borrower until the startd has listed the jobs.
        is_listed = sample.slots is not None and bool(sample.slots.job_keys)
        is_unsure = self._settings.lends and not (is_listed or sample.slots_problem)
        if not (borrowers or is_unsure):
            return heeded or free
        # To end a borrower that holds nothing only clears the way to the others, so it goes last.
        least_mib = 1 if any(job.used_mib for job in borrowers) else 0
        going = (job for job in heeded if job.is_borrower or job.is_far_over)
        return [job for job in going if job.used_mib >= least_mib]

    def _limit_of_reach(self, sample: Sample, danger: Danger | None, wanted: list[Job]) -> str:
        if self._orders.ignored_keys:
            return _IGNORED
        parallel = [job for job in sample.jobs if job.is_parallel]
        if danger and not wanted and ranking.can_help(parallel, danger.need_mib, danger.fall_mib_s):
            return _ONLY_PARALLEL
        return ""

    def _give_orders(self, turn: Turn, jobs: list[Job], cause: str, spare_s: float) -> Wishes:
        new = self._orders.stand(jobs, cause, turn.sample)
        for order in new:
            debug.log("ordered: %s", order.job)
        if self._courier is None:
            return Wishes(events=tuple(JobEvent("would-shed", order.job, cause) for order in new))
        standing = [order.job for order in self._orders.standing]
        wishes = self._courier.deliver(standing, turn, spare_s)
        for order in new:
            order.told_bytes = self._courier.told_bytes
        return wishes

    def _attention(self, sample: Sample, is_near: bool, is_in_danger: bool) -> Wishes:
        """What the hook is to look at next, and what it is to leave until the danger has passed."""
        orders, now_s = self._orders, sample.now_s
        if not (is_near or is_in_danger or orders.by_key):
            return NO_WISHES
        # On a node that thrashes, any other work can take longer than an order lasts.
        is_urgent = is_in_danger and not orders.ignored_keys
        # Only the startd can tell whether it had begun to evict before an order was withdrawn.
        withdrawn_s = orders.last_withdrawn_s if orders.last_withdrawn_s <= now_s else -math.inf
        return Wishes(
            scan=True,
            no_restart=True,
            no_ranking=is_urgent,
            outsiders=is_near and now_s - sample.ranked_s >= _RANKING_S,
            slots_since_s=now_s - _ASKING_S if orders.standing else withdrawn_s,
            # An update or a query keeps a large startd busy for longer than a new order can wait.
            no_update=is_near or is_urgent,
            no_query=any(now_s - order.given_s < _LEAD_S for order in orders.standing),
        )

    def _restraint(self, now_s: float) -> Wishes:
        """What the orders and the pause ask of the gate."""
        wishes = NO_WISHES
        if not all(order.job.is_borrower for order in self._orders.by_key.values()):
            wishes = Wishes(closed_for="while a job is being shed")
        if self._pause:
            wishes |= self._pause.restraint(now_s, self._settings)
        return wishes

    def _hand_over(self, sample: Sample) -> tuple[Chore, ...]:
        """Saves any change, since the next hook must follow the orders, and must keep the pause."""
        state = self._pause, list(self._orders.by_key)
        if state == self._saved:
            return ()
        self._saved, pause = state, self._pause._asdict() if self._pause else {}
        fields = {"ordered_s": sample.now_s, "orders": self._orders.to_save(), **pause}
        return (self._file.saving(fields),)

    def _take_over(self, now_s: float) -> None:
        saved = self._file.load()
        with contextlib.suppress(KeyError, TypeError, ValueError):  # There may be no orders.
            if now_s - float(saved["ordered_s"]) < _LONGEST_HANDOVER_S:
                self._orders.restore(saved["orders"], now_s)
        with contextlib.suppress(KeyError, TypeError, ValueError):  # There may be no pause.
            self._pause = Pause(float(saved["since_s"]), int(saved["wanted_mib"]))


def _wait_s(room_mib: int) -> float:
    return max(room_mib / _FASTEST_MIB_S, _SHORTEST_WAIT_S)
