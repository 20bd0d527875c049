"""Whether a node takes jobs now, judged by all of its slots."""

from __future__ import annotations

from collections.abc import Sequence

from ..condor.ads import Ad, value
from ..text import size
from . import nodes, offers
from .offers import figure


def refusal(slots: Sequence[Ad]) -> str | None:
    """Why the node would take no job at all. The site's reasons come before the gate's."""
    slots = nodes.fixed_slots(slots)
    closures = [offers.closed_by_site(slot) for slot in slots]
    if all(closures):
        return closures[0]
    unclosed = [slot for slot, closure in zip(slots, closures) if not closure]
    free = [slot for slot in unclosed if offers.has_room(slot, 0)]
    if any(offers.has_room(slot, _withheld_mib(slot)) for slot in free):
        return None
    ad = slots[0]
    if value(ad, "MemoryStarved") is True and any(map(offers.has_gate, unclosed)):
        return str(value(ad, "MemoryStarvedReason"))
    if free and value(ad, "DetectedFreeMemory") is None:
        return "there is no fresh figure"
    if (headroom_mib := value(ad, "MemoryHeadroom")) == 0:
        return "all the memory that jobs can have is promised"
    if free:
        return f"no job fits in the {size(headroom_mib)} that can still be promised"
    return "its jobs have taken all the cores or all the Memory of its slots"


def _withheld_mib(slot: Ad) -> float:
    return figure(slot, "MemwatchWithheld") if offers.has_gate(slot) else 0
