"""Tells the startd which jobs to end. zz-memwatch.shed.conf has it carry that out."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ...attributes import literal
from .. import ads
from ..accounting import Job
from ..config import Config
from ..turn import Turn, Wishes

# The startd ignores an older order, so that one which has stalled ends no job on an old reading.
ORDER_S = 5
SAVING_S = 5  # zz-memwatch.shed.conf gives a job this long to save its work.
_LONGEST_GAP_S = 25
_RENEWAL_S = 1.5
_PROMPT_S = 1
MOST_ORDERS = 128  # The startd cuts a cron job's line at 64 KiB.
_SLOW = "shedding is slow: {}, or set POLLING_INTERVAL = 1"


def orders_ad(
    config: Config, jobs: Sequence[Job], seen_at: float, expires_at: float, has_time: bool = False
) -> str:
    """The orders, from which each slot works out if its job is meant. The times are Unix time."""
    expression = literal(None)
    for job in jobs:
        hold_reason = ""
        if job.is_at_fault:
            hold_reason = (
                "The node ran short of memory while this job held far more than it requested. "
                f"Request: {job.request_mib} megabytes. Memory usage: {job.used_mib} megabytes."
            )
        expression = config.fill(
            "OneOrder",
            slot=literal(job.slot),
            job=literal(job.name.number if job.name else None),
            hold_reason=literal(hold_reason),
            other_orders=expression,
        )
    if jobs:
        times = {"seen_at": literal(int(seen_at)), "expires_at": literal(int(expires_at))}
        expression = config.fill("Orders", orders=expression, **times)
    for_slots = config.fill("SlotMergeConstraint")
    return ads.tagged(
        "orders",
        {},
        FirstUpdateMemwatchOrder=expression,
        FirstUpdateMemwatchHasTime=literal(has_time),
        SlotMergeConstraint=for_slots,
    )


class Courier:
    def __init__(self, config: Config, has_read: Callable[[int], bool]) -> None:
        self._config, self.has_read = config, has_read
        self._printed: Sequence[Job] = ()
        self._printed_s, self._has_given_time = -math.inf, False
        self.told_bytes = 0  # The startd has the latest orders once it has read this much.
        self._has_tried_push = False

    def delay_s(self, turn: Turn) -> float:
        """How long an order may wait to be read. Without a push, that is until the next poll."""
        return self._config.polling_interval_s if turn.push_failure else 0

    def slowness(self, turn: Turn) -> str:
        """The problem of orders that wait too long, if they do."""
        return _SLOW.format(turn.push_failure) if self.delay_s(turn) > _PROMPT_S else ""

    def deliver(self, jobs: Sequence[Job], turn: Turn, spare_s: float) -> Wishes:
        """Tells of all the jobs whose orders stand, which the turn's scan has seen.

        The node could wait `spare_s` for them, in which a job may save its work.
        """
        sample, ad = turn.sample, ""
        has_time = spare_s >= SAVING_S
        is_out_of_time = self._has_given_time and not has_time
        is_due = bool(jobs) and (sample.now_s - self._printed_s >= _RENEWAL_S or is_out_of_time)
        # A startd that wakes from a stall looks at its policy before it has read all that waits.
        # It must not find a fresh order there, ahead of the withdrawal.
        is_due = is_due and self.has_read(self.told_bytes)
        wakes_startd = is_due or any(job not in self._printed for job in jobs)
        if is_due or list(jobs) != list(self._printed):
            # On a node that thrashes, the hook will be as slow to renew an order as it just was.
            expires_at = sample.wall_time + ORDER_S + min(sample.gap_s, _LONGEST_GAP_S)
            ad = orders_ad(self._config, jobs, sample.scan.began_at, expires_at, has_time)
            self._printed, self._printed_s, self._has_given_time = jobs, sample.now_s, has_time
            self.told_bytes = turn.told_bytes + len(ad.encode())
        # A push is tried at the start too, so that the admin hears of a refusal before it matters.
        wakes_startd |= sample.slots is not None and not self._has_tried_push
        self._has_tried_push |= wakes_startd
        return Wishes(ads=ad, wakes_startd=wakes_startd)
