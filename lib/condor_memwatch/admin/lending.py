"""What a node's ads say of lending: what it could lend, and why it lends a job nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..agent.accounting import FULL_SHARE
from ..condor.ads import Ad, expression, number, value
from ..text import size
from .offers import figure, of_first_slot

ATTRIBUTES = """TotalSlotMemory NumDynamicSlots MemwatchJobsMemory MemwatchLent MemwatchBorrowers
    MemwatchRam MemwatchShort"""
_JOB_ROOM = expression("MY.MemwatchJobRoom")
_PARALLEL_UNIVERSE = 11


class Prospect(NamedTuple):
    cores: int = 0  # These are free, but the running jobs have requested the Memory.
    lendable_mib: float = 0  # What those jobs have requested and do not use.


def prospect(slots: Sequence[Ad]) -> Prospect:
    """What lending could gain. Only a partitionable slot can have free cores and no Memory."""
    cores, promised_mib = 0, 0.0
    for slot in slots:
        jobs = figure(slot, "NumDynamicSlots")
        if not jobs or value(slot, "BackfillSlot") or value(slot, "State") in ("Owner", "Drained"):
            continue
        whole_mib, left_mib = figure(slot, "TotalSlotMemory"), figure(slot, "Memory")
        promised_mib += whole_mib - left_mib
        # What is left would not do for one more job of the size that runs there.
        if left_mib < min((whole_mib - left_mib) / jobs, (1 - FULL_SHARE) * whole_mib):
            cores += int(figure(slot, "Cpus"))
    used_mib = number(of_first_slot(slots, "MemwatchJobsMemory")) if cores else None
    return Prospect(cores, 0 if used_mib is None else max(promised_mib - used_mib, 0))


def why_job_never_borrows(slot: Ad, job: Ad) -> str | None:
    """The slot's own rule decides, and the job's attributes only word it. This changes `slot`."""
    slot.update({"Memory": 0, "MemwatchWithheld": 0, "MemwatchLoanRoom": 1, "MemwatchPlaceRoom": 0})
    if _JOB_ROOM.eval(slot, job) != 0:
        return None
    if value(job, "JobUniverse") == _PARALLEL_UNIVERSE:
        return "a parallel job never borrows"
    if value(job, "MemwatchBorrow") not in (None, True):
        return "the job's MemwatchBorrow says that it does not borrow"
    return f"a job that has been started {figure(job, 'NumJobStarts'):g} times borrows no more"


def wait_for_loan(room_mib: float, request_mib: float) -> str:
    lent = f"it can lend {size(room_mib)}" if room_mib else "it can lend nothing"
    return f"{lent} now, and the job asks {size(request_mib)}"
