"""The cores and GPUs that the gate keeps from jobs."""

from __future__ import annotations

from collections.abc import Sequence

from ..agent import verdict
from ..condor.ads import Ad, value
from . import offers
from .offers import figure

# Only these slots can be ones that the gate has no say in: the rest need not send their policy.
MAY_BE_UNGATED = (
    "DynamicSlot isnt true && ((!Start) is true || Draining is true || Offline is true || "
    'MemwatchWithheld is undefined || !regexp("MemwatchGate", unparse(Requirements)))'
)
ATTRIBUTES = ("Name", "State", "Start", "Requirements", "MemwatchWithheld", "Draining", "Offline")


def is_ungated(slot: Ad) -> bool:
    return bool(offers.closed_by_site(slot)) or not offers.has_gate(slot)


def cores(free: Sequence[Ad], headroom_mib: float) -> int:
    offered = sum(figure(slot, "Cpus") for slot in free)
    by_share = verdict.idle_cores(offered, memory_mib(free), headroom_mib)
    return max(by_share, _in_shut_slots(free, "Cpus"))


def gpus(free: Sequence[Ad], headroom_mib: float) -> int:
    """The idle GPUs, by the cores' share but to the nearest: a lone GPU needs little RAM."""
    slots = [slot for slot in free if "GPUs" in slot and figure(slot, "GPUs")]
    if not (offered_mib := memory_mib(slots)):
        return 0
    offered = sum(figure(slot, "GPUs") for slot in slots)
    by_share = round(offered * (1 - max(headroom_mib, 0) / offered_mib))
    return max(by_share, _in_shut_slots(slots, "GPUs"))


def memory_mib(slots: Sequence[Ad]) -> float:
    return sum(figure(slot, "Memory") for slot in slots)


def _in_shut_slots(slots: Sequence[Ad], resource: str) -> int:
    """How much of it is in slots that are withheld whole, as a static one always is."""
    shut = (s for s in slots if 0 < figure(s, "Memory") <= figure(s, "MemwatchWithheld"))
    return int(sum(figure(slot, resource) for slot in shut))


def free_slots(slots: Sequence[Ad]) -> list[Ad]:
    """Those with something to offer. A backfill slot only offers the others' share again."""
    return [
        slot
        for slot in slots
        if value(slot, "State") == "Unclaimed"
        and not value(slot, "BackfillSlot")
        and figure(slot, "Memory")
    ]
