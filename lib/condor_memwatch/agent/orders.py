"""Output: the orders to shed a job, for the startd's own policy to carry out."""

from __future__ import annotations

from collections.abc import Mapping

from ..condor.tools import Startd
from ..decide.decision import Decision
from ..decide.shedding import ORDER_S
from ..decide.tick import Feedback
from ..publish import classad
from ..settings import Settings
from .node_ad import tell_startd

_SLOW = (
    "shedding is slow, since condor_update_machine_ad failed: "
    "give user condor WRITE access to its own startd, or set POLLING_INTERVAL = 1"
)


class Orders:
    def __init__(self, startd: Startd, macros: Mapping[str, str], settings: Settings) -> None:
        self._startd, self._macros, self._is_on = startd, macros, settings.sheds
        self._templates = classad.templates_in(macros)
        interval = macros.get("POLLING_INTERVAL", "")
        self._polling_s = int(interval) if interval.isdecimal() else 5
        self._printed: set[str] | None = None  # the jobs' keys
        self._has_tried_push = False
        self._began_s: float | None = None

    def __call__(self, decision: Decision) -> Feedback:
        if not self._is_on:
            return Feedback()
        tick, keys = decision.tick, {order.job.key for order in decision.orders}
        if self._began_s is None:
            self._began_s = tick.now_s
        is_new = bool(keys - (self._printed or set()))
        # The last hook's order is left to run its course, and is then withdrawn.
        may_withdraw = self._printed is not None or tick.now_s - self._began_s > ORDER_S
        if is_new or (keys != self._printed and may_withdraw):
            tell_startd(classad.orders_ad(decision.orders, self._templates))
            self._printed = keys
        # Without a push, the startd looks at its policy only at each poll. One is tried at the
        # start, so that the admin hears of a refusal before it matters.
        if is_new or (tick.listing.layout and not self._has_tried_push):
            self._startd.push(self._macros)
            self._has_tried_push = True
        if not self._startd.push_failed:
            return Feedback()
        problem = _SLOW if self._polling_s > 1 else ""
        return Feedback(problem, order_delay_s=self._polling_s)
