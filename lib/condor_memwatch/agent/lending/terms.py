"""The ads by which the startd lends. zz-memwatch.lend.conf explains each expression in them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ...attributes import Value, literal
from .. import ads
from ..config import Config
from ..startd import Slots

VALID_S = 10  # The startd lends nothing on an older word of the hook's.
_LONGEST_SUM = 59_800  # The startd splits a line at 64 KiB.
_OWN_FIGURE = re.compile(r"(?i)(?<![\w.])(?:my\.)?(Memory|Cpus)\b")
_ROOMS = ("MemwatchLoanRoom", "MemwatchLoanCpus", "MemwatchPlaceRoom")
_OFFER = ("Memory", "Cpus", "MemwatchWithheld", *_ROOMS, "MemwatchJobRoom")


class Terms(NamedTuple):
    capacity_mib: int  # What all jobs' forecasts may add up to.
    credits_mib: Mapping[str, int]  # By slot: its job's request, less its forecast.
    seen_at: float  # When the scan that saw those jobs began, in Unix time.

    @property
    def credit_mib(self) -> int:
        return sum(self.credits_mib.values())


def _ad(config: Config, tag: str, when: str, values: Mapping[str, Value], *templates: str) -> str:
    expressions = ads.from_templates(config, *templates)
    return ads.tagged(tag, values, **expressions, SlotMergeConstraint=when)


def ram_ad(config: Config, ram_mib: int, offer_mib: int | None) -> str:
    values = {"FirstUpdateMemwatchRam": ram_mib, "FirstUpdateMemwatchOffer": offer_mib}
    rules = ("FirstUpdateMemwatchLends", "FirstUpdateMemwatchLoanGoesOn")
    return _ad(config, "ram", config.fill("WhenWorking"), values, *rules)


def rules_ads(config: Config, slots: Slots) -> str:
    """What lets a partitionable slot carve beyond its own figures, and offer that."""
    printed = [
        ads.tagged(
            f"limits{slot.number}",
            {},
            WithinResourceLimits=_OWN_FIGURE.sub(r"MY.FirstUpdateMemwatchOpen\1", slot.limits),
            SlotMergeConstraint=config.fill("WhenCarving", number=literal(slot.number)),
        )
        for slot in slots.partitionable
        if slot.limits
    ]
    unneeded = dict.fromkeys(("MemwatchAllowsBorrower", "MemwatchSiteRank"))
    return "".join(
        [
            *printed,
            _ad(config, "lends", config.fill("WhenOffering"), {}, *_OFFER),
            _ad(config, "rank", config.fill("WhenRanking"), {}, "Rank", "CurrentRank"),
            _ad(config, "spared", config.fill("WhenNotOffering"), unneeded),
            _ad(config, "suspended", config.fill("WhenGivingWay"), {"MemwatchGivesWay": True}),
            # The schedd has no SlotEval, so its copy of a slot's ad gets numbers.
            _ad(config, "room", config.fill("WhenWorkingCopy"), dict.fromkeys(_ROOMS, 0)),
        ]
    )


def borrowers_ad(config: Config, names: Iterable[str], listed_at: float) -> str:
    """Marks a new slot that is beyond the places, and after a reconfig, those that are named."""
    listed = ", ".join(map(literal, sorted(names)))
    when = config.fill("WhenBorrowing", slots=listed, listed_at=literal(int(listed_at)))
    return _ad(config, "borrows", when, _marks(True))


def others_ad(config: Config) -> str:
    """Marks every other slot. It must follow the first `borrowers_ad`."""
    return _ad(config, "placed", config.fill("WhenUnsorted"), _marks(False))


def _marks(is_borrower: bool) -> dict[str, Value]:
    return {"FirstUpdateMemwatchBorrows": is_borrower, "MemwatchIsBorrower": is_borrower}


def lease_ad(config: Config, since: float, until: float) -> str:
    """Has the startd evict the borrowers at any time outside this span, which is in Unix time."""
    vacates, is_killed = config.fill("RecalledVacates"), config.fill("RecalledIsKilled")
    policy = {"PREEMPT": "true", "WANT_SUSPEND": "false", "WANT_VACATE": vacates, "KILL": is_killed}
    policy |= {f"{name}_VANILLA": expression for name, expression in policy.items()}
    when = config.fill("WhenRecalled", since=literal(int(since)), until=literal(int(until)))
    values = {"FirstUpdateMemwatchIsRecalled": True, "WANT_HOLD": False}
    return ads.tagged("lease", values, **policy, SlotMergeConstraint=when)


def waiting_ad(config: Config, names: Iterable[str]) -> str:
    return ads.tagged(
        "waiting",
        {},
        FirstUpdateMemwatchWaiting=f"{{{', '.join(map(literal, names))}}}",
        SlotMergeConstraint="TARGET.FirstUpdateMemwatchBorrows",
    )


def figures_ad(config: Config, figures: Mapping[str, Value]) -> str:
    """What is lent. It goes on the first slot alone, to spare the collector."""
    return _ad(config, "lent", f"TARGET.SlotID == 1 && {config.fill('WhenLending')}", figures)


def terms_ad(config: Config, slots: Slots, terms: Terms | None, wall_time: float) -> str:
    """The terms, or with none the end of the lending."""
    capacity, credit, table = literal(None), "0", ""
    if terms:
        times = {"printed_at": str(int(wall_time) - 1), "expires_at": str(int(wall_time) + VALID_S)}
        capacity = config.fill("Capacity", mib=str(terms.capacity_mib), **times)
        credit = _sum_while_running(config, terms.credits_mib, terms.seen_at)
        names = (slot.name for slot in slots.borrowers if slot.name in terms.credits_mib)
        table = "".join(f" {name}:{terms.credits_mib[name]}" for name in names)
    lent = (config.fill("LentBy", slot=literal(slot.name)) for slot in slots.partitionable)
    return ads.tagged(
        "terms",
        {"FirstUpdateMemwatchCredits": table},
        FirstUpdateMemwatchCapacity=capacity,
        FirstUpdateMemwatchCredit=credit,
        FirstUpdateMemwatchAllLent=" + ".join(["0", *lent]),
        SlotMergeConstraint=config.fill("WhenFirst", slot=literal(slots.first)),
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
