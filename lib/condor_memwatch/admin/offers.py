"""What slots offer now, to any job at all. It is read from their ads alone."""

from __future__ import annotations

from collections.abc import Sequence

from ..condor.ads import Ad, classad2, conjuncts, expression, number, value
from ..text import size

ROUNDING = "MODIFY_REQUEST_EXPR_REQUESTMEMORY"
_SMALLEST_JOB = classad2.ClassAd({"RequestMemory": 1, "RequestCpus": 1})


def figure(slot: Ad, name: str) -> float:
    return number(value(slot, name)) or 0


def of_first_slot(slots: Sequence[Ad], name: str) -> object:
    """The value of a figure of the whole node, which is advertised only once."""
    return next((value(slot, name) for slot in slots if name in slot), None)


def is_free(slot: Ad) -> bool:
    state = value(slot, "State")
    return bool(state == "Unclaimed" or (state == "Claimed" and value(slot, "PartitionableSlot")))


def is_draining(slot: Ad) -> bool:
    return bool(
        value(slot, "State") == "Drained" or value(slot, "Draining") or value(slot, "Offline")
    )


def has_gate(slot: Ad) -> bool:
    """Whether a clause of its Requirements goes by what the gate withholds."""
    names = slot.internalRefs(slot.lookup("Requirements")) if "Requirements" in slot else []
    clauses = (str(slot.lookup(name)) for name in names if name in slot)
    is_known = number(value(slot, "MemwatchWithheld")) is not None
    return is_known and any("memwatchwithheld" in clause.lower() for clause in clauses)


def is_shut(slot: Ad) -> bool:
    """Whether HTCondor has replaced its Requirements, by false or by why the slot is broken."""
    return "Requirements" in slot and str(slot.lookup("Requirements")).startswith(("false", '"'))


def is_shutting_down(slot: Ad) -> bool:
    """Whether its startd is. No other cause makes Requirements false in these states."""
    is_settled = value(slot, "State") in ("Unclaimed", "Owner", "Claimed")
    return slot.get("Requirements") is False and is_settled and not is_draining(slot)


def closed_by_site(slot: Ad) -> str | None:
    """Why the slot would take no job without the plugin either, if that is so."""
    if value(slot, "Offline"):
        return "it is offline"
    if is_draining(slot):
        return "it is draining"
    if is_shutting_down(slot):
        return "it is shutting down"
    if value(slot, "State") == "Owner":
        return "its owner is using it"
    return "the site's own START is false" if _refuses_every_job(slot) else None


def _refuses_every_job(slot: Ad) -> bool:
    """Whether START is false for any job, and not only for want of a job to judge."""
    if value(slot, "Start") != 0:
        return False
    clauses = map(expression, conjuncts(str(slot.lookup("Start"))))
    # What the slot's own ad lacks may be the job's. For no such name, the bindings give [""].
    return any(clause.eval(slot) == 0 and not any(slot.externalRefs(clause)) for clause in clauses)


def has_room(slot: Ad, withheld_mib: float) -> bool:
    """Whether the smallest job would fit."""
    return free_mib(slot) - withheld_mib >= smallest_request_mib(slot)


def free_mib(slot: Ad) -> float:
    """The Memory that a new job could have. It is of use only beside a free core."""
    return figure(slot, "Memory") if is_free(slot) and figure(slot, "Cpus") > 0 else 0


def smallest_request_mib(slot: Ad) -> float:
    """The smallest request there is, once the startd has rounded it."""
    if ROUNDING in slot and value(slot, "PartitionableSlot"):
        return number(slot.lookup(ROUNDING).eval(_SMALLEST_JOB, slot)) or 1
    return 1


def fixed_slots(slots: Sequence[Ad]) -> Sequence[Ad]:
    """Those that are not dynamic, unless the node has shown no others."""
    return [slot for slot in slots if not value(slot, "DynamicSlot")] or slots


def why_no_job_fits(slots: Sequence[Ad]) -> str | None:
    """Why the node would take no job at all. The site's reasons come before the gate's."""
    slots = fixed_slots(slots)
    closures = [closed_by_site(slot) for slot in slots]
    if all(closures):
        return closures[0]
    unclosed = [slot for slot, closure in zip(slots, closures) if not closure]
    free = [slot for slot in unclosed if has_room(slot, 0)]
    if any(has_room(slot, _withheld_mib(slot)) for slot in free):
        return None
    ad = slots[0]
    if value(ad, "MemoryStarved") is True and any(map(has_gate, unclosed)):
        return str(value(ad, "MemoryStarvedReason"))
    if free and value(ad, "DetectedFreeMemory") is None:
        return "there is no fresh figure"
    if (headroom_mib := value(ad, "MemoryHeadroom")) == 0:
        return "all the memory that jobs can have is promised"
    if free:
        return f"no job fits in the {size(headroom_mib)} that can still be promised"
    return "its jobs have taken all the cores or all the Memory of its slots"


def _withheld_mib(slot: Ad) -> float:
    return unlent_mib(slot) if has_gate(slot) else 0


def unlent_mib(slot: Ad) -> float:
    """What the gate withholds even from a job that may borrow."""
    beyond_loan_mib = figure(slot, "Memory") - figure(slot, "MemwatchLoanRoom")
    return min(figure(slot, "MemwatchWithheld"), beyond_loan_mib)
