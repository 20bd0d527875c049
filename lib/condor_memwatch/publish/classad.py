"""The ads that the hook prints. docs/gate.md explains SlotEval and the FirstUpdate names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Union

from .. import attributes
from ..decide.census import Census
from ..decide.gate import Verdict
from ..jobs.usage import Usage
from ..sense.node import NodeReading
from ..settings import Settings
from ..text import printable
from .startd import Slot

Value = Union[bool, int, float, str, None]

_EXPIRING = {attribute.name for attribute in attributes.MACHINE if attribute.expires}
_LONGEST_LINE = 60_000  # the startd splits a line at 64 KiB
# MyCurrentTime stands still between the startd's refreshes, so it should only be early. A sample
# from the future means that the clock was set back, and the hook has not spoken since.
_AGE_IN_THE_STARTD = (
    "max({min({MyCurrentTime, time()}) - MemorySampleTime, MemorySampleTime - time()})"
)
# Elsewhere time() is another machine's, and the ad is minutes old by design.
_AGE = "(FirstUpdateMemwatchAge ?: (MyCurrentTime - MemorySampleTime))"
_HAS_JOB = '((State == "Claimed" || State == "Preempting") && Activity != "Idle")'
# The startd's ad about itself would otherwise get a copy, hidden names and all.
_SLOTS_ONLY = {"SlotMergeConstraint": 'TARGET.MyType isnt "StartD"'}


def literal(value: Value) -> str:
    if value is None:
        return "undefined"
    if isinstance(value, str):
        # The old and new ClassAd syntaxes disagree on backslashes, so none is written.
        return '"' + printable(value).replace("\\", "/").replace('"', "'") + '"'
    return str(value).lower()


def measured(
    node: NodeReading, census: Census | None, verdict: Verdict, wall_time: float
) -> dict[str, Value]:
    return {
        "DetectedFreeMemory": node.available_mib,
        "CacheAdjustedFreeMemory": node.cache_adjusted_mib,
        "FreeSwapMemory": node.free_swap_mib,
        "NonCondorMemory": census.outside_mib if census else None,
        "MemoryPressureSome": node.pressure_some_percent,
        "MemoryPressureFull": node.pressure_full_percent,
        "MemoryStarved": verdict.starved,
        "MemoryStarvedReason": None if verdict.starved is None else verdict.reason,
        "MemoryOomKills": node.oom_kills,
        "MemorySampleTime": int(wall_time),
    }


def plain_ad(values: Mapping[str, Value]) -> str:
    return "".join(f"{name} = {literal(value)}\n" for name, value in values.items())


def node_ad(
    values: Mapping[str, Value],
    verdict: Verdict,
    first_slot: str | None,
    slots_mib: int | None,
    settings: Settings,
    push: bool,
) -> str:
    """For every slot. The startd works out ages and promises whenever it reads them."""
    ad = {name: literal(value) for name, value in values.items()}
    for name in _EXPIRING:
        if values[name] is not None:
            ad[name] = f"MemoryStale ? undefined : {ad[name]}"
    ad["FirstUpdateMemwatchAge"] = _AGE_IN_THE_STARTD
    ad["MemoryStale"] = f"{_AGE} > {settings.stale_s}"
    unless_given_up = f"{_AGE} > {settings.hold_s} ? undefined :"
    if verdict.starved:
        ad["MemoryStarved"] = f"{unless_given_up} true"
    ad["FirstUpdateMemwatchUsable"] = f"{unless_given_up} {literal(verdict.usable_mib)}"
    ad["FirstUpdateMemwatchHome"] = literal(first_slot)
    ad["MemoryHeadroom"] = "undefined"
    if first_slot and verdict.starved is not None:
        usable = slots_mib if verdict.usable_mib is None else verdict.usable_mib
        room = 0 if verdict.starved else f"max({{{usable} - FirstUpdateMemwatchPromised, 0}})"
        ad["MemoryHeadroom"] = f'SlotEval("{first_slot}", MemoryStale ? undefined : {room})'
    return _lines({**ad, **_SLOTS_ONLY}) + f"- update:{literal(push)}\n"


def promises_ads(slots: Sequence[Slot]) -> str:
    """For every slot, what it has promised; for the first, the sum over the node."""
    # A backfill slot's Memory has the primary slots' use deducted too.
    carved = "TotalSlotMemory - Memory"
    backfill = f"min({{(sum(ChildMemory) ?: ({carved})), {carved}}})"
    own = (
        f"PartitionableSlot isnt true ? ({_HAS_JOB} ? Memory : 0)"
        f" : BackfillSlot is true ? {backfill} : {carved}"
    )
    terms = [f'SlotEval("{slot.name}", FirstUpdateMemwatchOwn)' for slot in slots]
    groups = {  # of 500, to keep each line short
        f"FirstUpdateMemwatchSum{start}": f'SlotEval("{slots[0].name}", '
        f"sum({{{', '.join(terms[start : start + 500])}}}))"
        for start in range(0, len(terms), 500)
    }
    total = {
        "SlotName": f'"{slots[0].name}@"',
        **groups,
        "FirstUpdateMemwatchPromised": " + ".join(groups),
    }
    each = {"FirstUpdateMemwatchOwn": own, **_SLOTS_ONLY}
    return f"{_lines(each)}- own update:false\n{_lines(total)}- sum update:false\n"


def usage_table_ad(first_slot: str, usages: Mapping[str, Usage], sampled_at: float) -> str:
    """For the first slot: all jobs in one ad, since each ad printed costs a pass over all slots."""
    rows, room = [], _LONGEST_LINE
    for slot, usage in usages.items():
        figures = ",".join(map(literal, usage.figures().values()))
        rows.append(f" {slot}:{int(sampled_at)},{figures}")
        room -= len(rows[-1])
        if room < 200:
            break
    table = {"SlotName": f'"{first_slot}@"', "FirstUpdateMemwatchJobs": literal("".join(rows))}
    return _lines(table) + "- jobs update:false\n"


def _lines(ad: Mapping[str, str]) -> str:
    return "".join(f"{name} = {expression}\n" for name, expression in ad.items())
