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
        MemwatchLends=config.fill("MemwatchLends", may_borrow=may_borrow),
        SlotMergeConstraint=config.fill("WhenLending"),
    )
    # The schedd has no SlotEval, so its copy of a slot's ad gets a number.
    is_working_copy = config.fill("WhenWorkingCopy")
    for_schedd = ads.tagged("room", {"MemwatchLoanRoom": 0}, SlotMergeConstraint=is_working_copy)
    return for_startd + for_negotiator + for_schedd


def figures_ad(config: Config, figures: Mapping[str, Value]) -> str:
    """These go on the first slot alone, to spare the collector."""
    is_first = f"TARGET.SlotID == 1 && {config.fill('WhenLending')}"
    return ads.tagged("lent", figures, SlotMergeConstraint=is_first)


def terms_ad(config: Config, first_slot: str, terms: Terms | None, wall_time: float) -> str:
    """Without `terms`, it ends the lending."""
    capacity, credits = literal(None), ["0"]
    if terms:
        times = {"printed_at": str(int(wall_time) - 1), "expires_at": str(int(wall_time) + VALID_S)}
        capacity = config.fill("Capacity", mib=str(terms.capacity_mib), **times)
        length, seen_at = 0, str(int(terms.seen_at))
        for slot, mib in sorted(terms.credits_mib.items(), key=lambda credit: -credit[1]):
            credits.append(config.fill("Credit", slot=literal(slot), seen_at=seen_at, mib=str(mib)))
            if (length := length + len(credits[-1]) + 1) > _LONGEST_SUM:
                break
    return ads.for_first_slot(
        "terms",
        first_slot,
        {},
        FirstUpdateMemwatchCapacity=capacity,
        FirstUpdateMemwatchCredit=f"sum({{{','.join(credits)}}})",
    )
