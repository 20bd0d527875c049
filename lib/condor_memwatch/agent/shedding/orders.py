"""An order to shed a job, and its delivery. zz-memwatch.shed.conf has the startd carry it out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...attributes import literal
from .. import ads
from ..accounting import Job
from ..config import Config
from ..sampling import Sample
from ..startd import REFUSED

if TYPE_CHECKING:
    from ..main import Hook

ORDER_S = 20  # The startd ignores an older order.
_SLOW = f"shedding is slow: {REFUSED}, or set POLLING_INTERVAL = 1"


class Order(NamedTuple):
    job: Job
    given_s: float
    given_at: float  # Unix time, as the next is.
    seen_at: float  # A job that started on the slot after this is not the one.


def orders_ad(config: Config, orders: Sequence[Order]) -> str:
    """For every slot, each of which works out whether its job is meant."""
    expression = literal(None)
    for order in orders:
        job, hold_reason = order.job, ""
        if job.is_far_over:
            hold_reason = (
                "The node ran short of memory while this job held far more than it requested. "
                f"Request: {job.request_mib} megabytes. Memory usage: {job.used_mib} megabytes."
            )
        expression = ads.fill(
            config,
            "Order",
            slot=literal(job.slot),
            job=literal(job.name.number if job.name else None),
            seen_at=literal(int(order.seen_at)),
            expires_at=literal(int(order.given_at + ORDER_S)),
            hold_reason=literal(hold_reason),
            other_orders=expression,
        )
    for_slots = ads.fill(config, "SlotMergeConstraint")
    return ads.tagged(
        "orders", {}, FirstUpdateMemwatchOrder=expression, SlotMergeConstraint=for_slots
    )


class Courier:
    def __init__(self, hook: Hook) -> None:
        self._startd, self._config, self._problems = hook.startd, hook.config, hook.problems
        self._printed_keys: set[str] | None = None
        self._has_tried_push = False
        self._began_s = hook.clock.monotonic()

    @property
    def delay_s(self) -> float:
        """Without a push, the startd looks at its policy only at each poll."""
        return self._config.polling_interval_s if self._startd.push_failed else 0

    def deliver(self, orders: Sequence[Order], sample: Sample) -> None:
        keys = {order.job.key for order in orders}
        is_new = bool(keys - (self._printed_keys or set()))
        # The last hook's order is left to run its course, and is then withdrawn.
        may_withdraw = self._printed_keys is not None or sample.now_s - self._began_s > ORDER_S
        if is_new or (keys != self._printed_keys and may_withdraw):
            self._startd.tell(orders_ad(self._config, orders))
            self._printed_keys = keys
        # A push is tried at the start too, so that the admin hears of a refusal before it matters.
        if is_new or (sample.slots and not self._has_tried_push):
            self._startd.push()
            self._has_tried_push = True
        self._problems.set("orders", _SLOW if self.delay_s > 1 else "")
