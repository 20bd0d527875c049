"""When to print a sample for the startd, and when to push it on to the collector."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..released import old_fields
from .entry import Cleared
from .gate import MARGIN_MIB, TIGHT_SHARE

SAMPLE_S = 0.8
SHORT_SAMPLE_S = 0.25
PUSH_S = 60
_CLAIM_SETTLES_S = 10  # a slot stays claimed for a moment after its job has ended


@old_fields(rivals="job_keys")
class News(NamedTuple):
    """The part of a sample that decides whether it is worth telling."""

    starved: bool | None
    available_mib: int | None
    usable_mib: int | None
    problem: str = ""
    # On a short node, a job on one slot changes what the other slots may take.
    job_keys: frozenset[str] = frozenset()
    jobs_want_push: bool = False
    cleared: tuple[Cleared, ...] = ()  # their owners may be about to ask


class Told(NamedTuple):
    """What the startd and the collector have last heard."""

    printed: News | None = None
    printed_at: float = -math.inf  # by the wall clock, as the startd judges it
    pushed: News | None = None
    large_push_s: float = -math.inf  # the last push of those that are limited to one a minute
    push_owed_s: float = -math.inf  # one such push must come at or after this time


class Action(NamedTuple):
    print_now: bool
    push_now: bool
    told: Told


def sample_interval_s(available_mib: int | None, ram_mib: int | None) -> float:
    short = available_mib is not None and available_mib < TIGHT_SHARE * (ram_mib or 0)
    return SHORT_SAMPLE_S if short else SAMPLE_S


def decide(
    told: Told, news: News, now_s: float, wall_time: float, stale_s: int, may_push: bool = True
) -> Action:
    """A push that may not be made now is made later. The startd is told all the same."""
    silent_s = abs(wall_time - told.printed_at)  # the startd takes a clock step for silence
    pushed, printed = told.pushed, told.printed
    if (
        pushed is None
        or printed is None
        or (may_push and _kind(news) != _kind(pushed))
        or silent_s >= stale_s
    ):
        return Action(True, True, Told(news, wall_time, news, told.large_push_s))
    # A change that is undone still needs its push. The startd may have sent the changed figure
    # meanwhile, in an update of its own.
    if news.job_keys != pushed.job_keys:
        told = told._replace(push_owed_s=now_s + _CLAIM_SETTLES_S)
    elif (
        _moved(pushed.available_mib, news.available_mib, MARGIN_MIB, 0.2)
        or _moved(pushed.usable_mib, news.usable_mib, MARGIN_MIB, 0.02)
        or news.problem != pushed.problem
        or _kind(news) != _kind(pushed)
    ):
        told = told._replace(push_owed_s=max(told.push_owed_s, now_s))
    is_wanted = told.push_owed_s > told.large_push_s or news.jobs_want_push
    if may_push and is_wanted and now_s - told.large_push_s >= PUSH_S:
        return Action(True, True, Told(news, wall_time, news, now_s, told.push_owed_s))
    if (
        silent_s >= stale_s / 3
        or _kind(news) != _kind(printed)
        or _moved(printed.available_mib, news.available_mib, 16, 0.01)
        or _moved(printed.usable_mib, news.usable_mib, 8, 0)
        or news.problem != printed.problem
    ):
        return Action(True, False, told._replace(printed=news, printed_at=wall_time))
    return Action(False, False, told)


def _kind(news: News) -> tuple[object, ...]:
    return news.starved, news.usable_mib is None, news.cleared[-1:]


def _moved(old: int | None, new: int | None, least_mib: int, share: float) -> bool:
    if old is None or new is None:
        return old != new
    return abs(new - old) >= max(least_mib, share * min(old, new))
