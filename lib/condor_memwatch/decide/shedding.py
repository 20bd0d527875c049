"""Gives an order to shed when the node is in danger, and follows what becomes of it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..sense.node import NodeReading
from ..settings import Settings
from . import danger, gate, ranking, trend
from .danger import Danger, Watch
from .roster import Job
from .tick import Tick

ORDER_S = 20  # the startd ignores an older order
_LONGEST_EXIT_S = 60
_FASTEST_MIB_S = 4000  # the next sample comes before a fall this fast could take all the room
_SHORTEST_WAIT_S = 0.1


class Order(NamedTuple):
    job: Job
    cause: str
    given_s: float
    given_at: float  # Unix time, as the next is
    seen_at: float  # a job that started on the slot after this is not the one
    awaited_mib: int  # what the job has yet to give back


class Pause(NamedTuple):
    """After a job goes back to the queue, the node waits until it could take that job again."""

    since_s: float
    wanted_mib: int


class State(NamedTuple):
    watch: Watch = Watch()
    orders: tuple[Order, ...] = ()  # whose jobs are still there
    pause: Pause | None = None
    deaf_keys: frozenset[str] = frozenset()  # running jobs that the startd did not end when told
    inherited_until_s: float = -math.inf  # until then, the last hook's order may be at work
    needs_startd: bool = False  # an order is out or near, and should find the startd at leisure

    @property
    def wants_scan(self) -> bool:
        return self.watch.wants_scan or self.needs_startd


class Outcome(NamedTuple):
    state: State
    given: Order | None = None
    ignored: tuple[Order, ...] = ()


def wait_s(node: NodeReading, settings: Settings) -> float:
    if settings.shed == "false" or node.available_mib is None:
        return math.inf
    return max(trend.room_mib(node) / _FASTEST_MIB_S, _SHORTEST_WAIT_S)


def step(
    state: State, tick: Tick, jobs: Sequence[Job], stalled_s: float, settings: Settings
) -> Outcome:
    node = tick.node
    if state.pause and not settings.sheds:  # the last hook had other settings
        state = state._replace(pause=None)
    if settings.shed == "false":
        return Outcome(state)
    if node.ram_mib is None or node.available_mib is None or node.may_have_more:
        return Outcome(state._replace(watch=Watch(), needs_startd=False))

    ignored: tuple[Order, ...] = ()
    if settings.sheds:
        state, returned_mib = _credit_rise(state, node)
        state, ignored = _follow_up(state, tick, jobs)
    else:  # in a dry run, an ordered job counts as gone for as long as the shortage lasts
        is_tight = node.available_mib < danger.tight_mib(node, settings)
        running = {job.key for job in jobs} if is_tight else set()
        orders = tuple(order for order in state.orders if order.job.key in running)
        state, returned_mib = state._replace(orders=orders), 0
    watch = state.watch._replace(trend=trend.extend(state.watch.trend, tick, jobs, returned_mib))
    awaited_mib = sum(order.awaited_mib for order in state.orders)
    watch, found = danger.assess(watch, tick, jobs, awaited_mib, stalled_s, settings)
    spare_mib = gate.spare_mib(node.available_mib, node.ram_mib, settings)
    pause, orders = _pause(state.pause, spare_mib, tick.now_s, settings), state.orders
    if order := found and _order(state, tick, jobs, found):
        watch, orders = watch._replace(ordered_s=tick.now_s), (*orders, order)
        if settings.sheds and not order.job.is_far_over:
            pause = Pause(tick.now_s, order.job.held_mib)
    needs_startd = settings.sheds and (watch.is_near or bool(orders))
    state = state._replace(watch=watch, orders=orders, pause=pause, needs_startd=needs_startd)
    return Outcome(state, order, ignored)


def _order(state: State, tick: Tick, jobs: Sequence[Job], found: Danger) -> Order | None:
    """One job at most, so that the node is read again before the next."""
    taken = state.deaf_keys | {order.job.key for order in state.orders}
    # The startd tells a job from the next by its start, which it knows only to the second.
    free = [job for job in jobs if job.slot and (job.age_s or 0) >= 1 and job.key not in taken]
    can_help = sum(job.held_mib for job in ranking.rank(free, found.need_mib)) >= found.least_mib
    if not (can_help and tick.scan) or tick.now_s < state.inherited_until_s:
        return None
    job = ranking.choose(free, found.need_mib)[0]
    return Order(job, found.cause, tick.now_s, tick.wall_time, tick.scan.began_at, job.held_mib)


def _credit_rise(state: State, node: NodeReading) -> tuple[State, int]:
    """Takes a rise for the memory that the ordered jobs owe. Returns how much of it that is."""
    points = state.watch.trend
    rise_mib = max(trend.room_mib(node) - points[-1].room_mib, 0) if points else 0
    orders, returned_mib = [], 0
    for order in state.orders:
        part_mib = min(order.awaited_mib, rise_mib - returned_mib)
        orders.append(order._replace(awaited_mib=order.awaited_mib - part_mib))
        returned_mib += part_mib
    return state._replace(orders=tuple(orders)), returned_mib


def _follow_up(state: State, tick: Tick, jobs: Sequence[Job]) -> tuple[State, tuple[Order, ...]]:
    """Drops the orders whose jobs have gone, and returns those that expired unheeded."""
    held_mib = {job.key: job.held_mib for job in jobs if job.age_s is not None}
    kept, ignored = [], []
    for order in state.orders:
        age_s, left_mib = tick.now_s - order.given_s, held_mib.get(order.job.key)
        if left_mib is None:
            continue
        is_untouched = tick.scan and left_mib >= 0.9 * order.job.held_mib
        if is_untouched and age_s > ORDER_S + danger.LEAD_S:
            ignored.append(order)
        elif age_s < _LONGEST_EXIT_S:
            kept.append(order)
    deaf_keys = (state.deaf_keys | {order.job.key for order in ignored}) & held_mib.keys()
    if len(kept) < len(state.orders):  # what is left of the shortage must prove itself afresh
        state = state._replace(watch=state.watch._replace(dire_s=math.inf))
    return state._replace(orders=tuple(kept), deaf_keys=frozenset(deaf_keys)), tuple(ignored)


def _pause(pause: Pause | None, spare_mib: int, now_s: float, settings: Settings) -> Pause | None:
    if pause is None:
        return None
    waited_s = now_s - pause.since_s
    is_over = spare_mib >= pause.wanted_mib or waited_s >= settings.hold_s
    return None if is_over and waited_s >= settings.oom_hold_s else pause


def after_restart(held_mib: int | None, since_s: float) -> State:
    """The last hook gave an order at `since_s`. `held_mib` is None if that job will not be back."""
    pause = None if held_mib is None else Pause(since_s, held_mib)
    return State(pause=pause, inherited_until_s=since_s + ORDER_S + danger.LEAD_S)
