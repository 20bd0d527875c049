"""When to shed a job, and what has become of each order to do so."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..sense.node import NodeReading
from ..settings import Settings
from ..text import size
from . import gate, ranking, trend
from .census import NOTICEABLE_MIB
from .roster import Job
from .tick import Tick
from .trend import Trend

ORDER_S = 20  # the startd ignores an older order
_AFTERMATH_S = 10  # for so long, the readings are disturbed by a job that has been shed
_LONGEST_DELAY_S = 10
_LEAD_S = 2  # for the startd to end a job, and the kernel to free its memory
_DIRE_S = 3  # a low level, or thrashing, must last this long
_OLDEST_READING_S = 2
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
    trend: Trend = ()
    orders: tuple[Order, ...] = ()  # whose jobs are still there
    ordered_s: float = -math.inf
    dire_s: float = math.inf  # since when the level is low, or the node thrashes
    fell_s: float = -math.inf  # when a fall was last a danger
    pause: Pause | None = None
    deaf_keys: frozenset[str] = frozenset()  # running jobs that the startd did not end when told
    inherited_until_s: float = -math.inf  # until then, the last hook's order may be at work
    wants_scan: bool = False
    needs_startd: bool = False  # an order is out or near, and should find the startd at leisure


class Outcome(NamedTuple):
    state: State
    given: Order | None = None
    ignored: tuple[Order, ...] = ()


class _Danger(NamedTuple):
    cause: str
    need_mib: int
    least_mib: float  # jobs that hold less between them cannot help


def wait_s(node: NodeReading, settings: Settings) -> float:
    if settings.shed == "false" or node.available_mib is None:
        return math.inf
    return max(trend.room_mib(node) / _FASTEST_MIB_S, _SHORTEST_WAIT_S)


def step(
    state: State, tick: Tick, jobs: Sequence[Job], stalled_s: float, settings: Settings
) -> Outcome:
    """`stalled_s` is when the node as a whole last had to reclaim memory."""
    node, now_s = tick.node, tick.now_s
    if not settings.sheds:  # the last hook may have had other settings
        state = state._replace(pause=None) if state.pause else state
    if settings.shed == "false":
        return Outcome(state)
    if node.ram_mib is None or node.available_mib is None or node.may_have_more:
        return Outcome(
            state._replace(trend=(), dire_s=math.inf, wants_scan=False, needs_startd=False)
        )
    reserve_mib = gate.reserve_mib(node.ram_mib, settings)
    tight_mib = max(gate.TIGHT_SHARE * node.ram_mib, 2 * reserve_mib)

    ignored: tuple[Order, ...] = ()
    if settings.sheds:
        state, returned_mib = _credit_rise(state, node)
        state, ignored = _follow_up(state, tick, jobs)
    else:  # in a dry run, an ordered job counts as gone for as long as the shortage lasts
        running = {job.key for job in jobs} if node.available_mib < tight_mib else set()
        orders = tuple(order for order in state.orders if order.job.key in running)
        state, returned_mib = state._replace(orders=orders), 0
    points = trend.extend(state.trend, tick, jobs, returned_mib)
    awaited_mib = sum(order.awaited_mib for order in state.orders)
    room_mib, available_mib = points[-1].room_mib + awaited_mib, node.available_mib + awaited_mib
    floor_mib = reserve_mib // 2

    is_thrashing = (
        available_mib < tight_mib
        and trend.is_pressed(points, settings.pressure_percent)
        # A job at its own limit causes pressure too, but makes the node reclaim nothing.
        and (now_s - stalled_s <= _DIRE_S or available_mib < 2 * reserve_mib)
        and not state.orders
        and now_s - state.ordered_s >= _AFTERMATH_S
    )
    dire_s = min(state.dire_s, now_s) if room_mib < floor_mib or is_thrashing else math.inf
    lead_s = _lead_s(tick)
    is_near = room_mib - 3 * lead_s * trend.fastest_mib_s(points) < reserve_mib < room_mib
    is_due = now_s - dire_s >= _DIRE_S
    # The kernel keeps freed pages on lists that MemAvailable leaves out, and gives those out
    # first. So a fall seems to pause after a job has gone, and need not prove itself again.
    is_no_dip = now_s - state.fell_s < _AFTERMATH_S or trend.is_steady_fall(points)
    is_falling = available_mib < tight_mib and is_no_dip
    state = state._replace(
        trend=points,
        dire_s=dire_s,
        pause=_pause(state.pause, node.available_mib - reserve_mib, now_s, settings),
        needs_startd=settings.sheds and (is_near or bool(state.orders)),
        wants_scan=is_near or is_due or is_falling or (settings.sheds and bool(state.orders)),
    )
    is_fresh = tick.scan and tick.reading_age_s <= _OLDEST_READING_S
    if not is_fresh or now_s < state.inherited_until_s:
        return Outcome(state, None, ignored)

    have, lacking_mib = f"{size(node.available_mib)} available", reserve_mib - room_mib
    fall_mib = trend.expected_fall_mib(points, jobs, lead_s) if is_falling else 0
    # A fall is met early. Once the daemons' own code is paged out, they end no job in time.
    if fall_mib >= NOTICEABLE_MIB and room_mib - fall_mib < reserve_mib:
        rate = fall_mib / lead_s
        cause = f"{have}, and falling by {size(rate)} a second"
        danger = _Danger(cause, math.ceil(lacking_mib + fall_mib), rate / 2)
        state = state._replace(fell_s=now_s)
    elif is_due and room_mib < floor_mib:
        danger = _Danger(f"only {have}", floor_mib - room_mib, 0)
    elif is_due:
        cause = f"{have}, and tasks stalled {points[-1].pressure_percent:.0f}% of the time"
        danger = _Danger(cause, reserve_mib, 0)
    else:
        return Outcome(state, None, ignored)
    danger = danger._replace(least_mib=max(danger.least_mib, lacking_mib, gate.MARGIN_MIB))
    return _order(state, tick, jobs, danger, settings)._replace(ignored=ignored)


def _lead_s(tick: Tick) -> float:
    """A startd that is slow to list its slots is as slow to end a job."""
    delays_s = (feedback.order_delay_s for feedback in tick.feedback)
    return _LEAD_S + min(tick.listing.took_s + max(delays_s, default=0), _LONGEST_DELAY_S)


def _order(
    state: State, tick: Tick, jobs: Sequence[Job], danger: _Danger, settings: Settings
) -> Outcome:
    """One job at most, so that the node is read again before the next."""
    state = state._replace(dire_s=math.inf)
    taken = state.deaf_keys | {order.job.key for order in state.orders}
    # The startd tells a job from the next by its start, which it knows only to the second.
    free = [job for job in jobs if job.slot and (job.age_s or 0) >= 1 and job.key not in taken]
    if sum(job.held_mib for job in ranking.rank(free, danger.need_mib)) < danger.least_mib:
        return Outcome(state)
    assert tick.scan
    job = ranking.choose(free, danger.need_mib)[0]
    order = Order(job, danger.cause, tick.now_s, tick.wall_time, tick.scan.began_at, job.held_mib)
    state = state._replace(
        orders=(*state.orders, order),
        ordered_s=tick.now_s,
        wants_scan=True,
        needs_startd=settings.sheds,
    )
    if settings.sheds and not job.is_far_over:
        state = state._replace(pause=Pause(tick.now_s, job.held_mib))
    return Outcome(state, order)


def _credit_rise(state: State, node: NodeReading) -> tuple[State, int]:
    """Takes a rise for the memory that the ordered jobs owe. Returns how much of it that is."""
    rise_mib = max(trend.room_mib(node) - state.trend[-1].room_mib, 0) if state.trend else 0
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
        if is_untouched and age_s > ORDER_S + _LEAD_S:
            ignored.append(order)
        elif age_s < _LONGEST_EXIT_S:
            kept.append(order)
    deaf_keys = (state.deaf_keys | {order.job.key for order in ignored}) & held_mib.keys()
    dire_s = state.dire_s if len(kept) == len(state.orders) else math.inf
    state = state._replace(orders=tuple(kept), deaf_keys=frozenset(deaf_keys), dire_s=dire_s)
    return state, tuple(ignored)


def _pause(pause: Pause | None, spare_mib: int, now_s: float, settings: Settings) -> Pause | None:
    if pause is None:
        return None
    waited_s = now_s - pause.since_s
    is_over = spare_mib >= pause.wanted_mib or waited_s >= settings.hold_s
    return None if is_over and waited_s >= settings.oom_hold_s else pause


def after_restart(held_mib: int | None, since_s: float) -> State:
    """The last hook gave an order at `since_s`. `held_mib` is None if that job will not be back."""
    pause = None if held_mib is None else Pause(since_s, held_mib)
    return State(ordered_s=since_s, pause=pause, inherited_until_s=since_s + ORDER_S + _LEAD_S)
