"""Tells the startd which jobs to end. zz-memwatch.shed.conf has it carry that out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...attributes import literal
from .. import ads
from ..accounting import Job
from ..config import Config
from ..sampling import Sample

if TYPE_CHECKING:
    from ..main import Hook

# The startd ignores an older order, so that one which has stalled ends no job on an old reading.
ORDER_S = 5
_LONGEST_GAP_S = 25
_RENEWAL_S = 1.5
MOST_ORDERS = 128  # The startd cuts a cron job's line at 64 KiB.
_SLOW = "shedding is slow: {}, or set POLLING_INTERVAL = 1"


def orders_ad(config: Config, jobs: Sequence[Job], seen_at: float, expires_at: float) -> str:
    """For every slot, each of which works out whether its job is meant. The times are Unix time."""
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
        "orders", {}, FirstUpdateMemwatchOrder=expression, SlotMergeConstraint=for_slots
    )


class Courier:
    def __init__(self, hook: Hook) -> None:
        self._startd, self._config, self._problems = hook.startd, hook.config, hook.problems
        self._printed: Sequence[Job] = ()
        self._printed_s, self._told_bytes = -math.inf, 0
        self._has_tried_push = False

    @property
    def delay_s(self) -> float:
        """Without a push, the startd looks at its policy only at each poll."""
        return self._config.polling_interval_s if self._startd.push_failed else 0

    @property
    def is_prompt(self) -> bool:
        return self.delay_s <= 1

    def deliver(self, jobs: Sequence[Job], sample: Sample) -> None:
        """These are all the jobs whose orders stand, and the sample's scan has seen them."""
        is_due = bool(jobs) and sample.now_s - self._printed_s >= _RENEWAL_S
        # A startd that wakes from a stall looks at its policy before it has read all that waits.
        # It must not find a fresh order there, ahead of the withdrawal.
        is_due = is_due and self._startd.has_read(self._told_bytes)
        wakes_startd = is_due or any(job not in self._printed for job in jobs)
        if is_due or list(jobs) != list(self._printed):
            # On a node that thrashes, the hook will be as slow to renew an order as it just was.
            expires_at = sample.wall_time + ORDER_S + min(sample.gap_s, _LONGEST_GAP_S)
            self._startd.tell(orders_ad(self._config, jobs, sample.scan.began_at, expires_at))
            self._printed, self._printed_s = jobs, sample.now_s
            self._told_bytes = self._startd.told_bytes
        # A push is tried at the start too, so that the admin hears of a refusal before it matters.
        if wakes_startd or (sample.slots and not self._has_tried_push):
            self._startd.push()
            self._has_tried_push = True
        slowness = "" if self.is_prompt else _SLOW.format(self._config.push_refusal)
        self._problems.set("orders", slowness)
