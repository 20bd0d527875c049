"""The ads by which the startd lends. zz-memwatch.lend.conf explains each expression in them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ...attributes import Value, literal
from .. import ads
from ..config import Config

VALID_S = 10  # The startd lends nothing on an older word of the hook's.
_LONGEST_SUM = 59_800  # The startd splits a line at 64 KiB.


class Terms(NamedTuple):
    capacity_mib: int  # What all jobs' forecasts may add up to.
    credits_mib: Mapping[str, int]  # By slot: its job's request, less its forecast.
    unplaced_mib: Mapping[str, int]  # Likewise, the requests of the jobs that have no place yet.
    seen_at: float  # When the scan that saw those jobs began, in Unix time.

    @property
    def credit_mib(self) -> int:
        return sum(self.credits_mib.values())


def rules_ads(config: Config, ram_mib: int, offer_mib: int | None) -> str:
    may_borrow = config.fill("MayBorrow", job="TARGET.")
    for_startd = ads.tagged(
        "ram",
        {"FirstUpdateMemwatchRam": ram_mib, "FirstUpdateMemwatchOffer": offer_mib},
        FirstUpdateMemwatchLends=config.fill("FirstUpdateMemwatchLends", may_borrow=may_borrow),
        SlotMergeConstraint=config.fill("SlotMergeConstraint"),
    )
    for_negotiator = ads.tagged(
        "lends",
        {},
        MemwatchJobRoom=config.fill("MemwatchJobRoom", may_borrow=may_borrow),
        SlotMergeConstraint=config.fill("WhenLending"),
    )
    # The schedd has no SlotEval, so its copy of a slot's ad gets numbers.
    rooms = {"MemwatchLoanRoom": 0, "MemwatchPlaceRoom": 0}
    for_schedd = ads.tagged("room", rooms, SlotMergeConstraint=config.fill("WhenWorkingCopy"))
    return for_startd + for_negotiator + for_schedd


def figures_ad(config: Config, figures: Mapping[str, Value]) -> str:
    """What is lent. It goes on the first slot alone, to spare the collector."""
    is_first = f"TARGET.SlotID == 1 && {config.fill('WhenLending')}"
    return ads.tagged("lent", figures, SlotMergeConstraint=is_first)


def terms_ad(config: Config, first_slot: str, terms: Terms | None, wall_time: float) -> str:
    """The terms, or with none the end of the lending."""
    capacity, credit, unplaced = literal(None), "0", "0"
    if terms:
        times = {"printed_at": str(int(wall_time) - 1), "expires_at": str(int(wall_time) + VALID_S)}
        capacity = config.fill("Capacity", mib=str(terms.capacity_mib), **times)
        credit = _sum_while_running(config, terms.credits_mib, terms.seen_at)
        unplaced = _sum_while_running(config, terms.unplaced_mib, terms.seen_at)
    return ads.for_first_slot(
        "terms",
        first_slot,
        {},
        FirstUpdateMemwatchCapacity=capacity,
        FirstUpdateMemwatchCredit=credit,
        FirstUpdateMemwatchUnplaced=unplaced,
    )


def _sum_while_running(config: Config, mib_by_slot: Mapping[str, int], seen_at: float) -> str:
    """Their sum. If the line would be too long, the smallest are left out, and less is lent."""
    parts, length, when = ["0"], 0, str(int(seen_at))
    for slot, mib in sorted(mib_by_slot.items(), key=lambda each: -each[1]):
        parts.append(config.fill("WhileRunning", slot=literal(slot), seen_at=when, mib=str(mib)))
        length += len(parts[-1]) + 1
        if length > _LONGEST_SUM:
            break
    return f"sum({{{','.join(parts)}}})"
