"""What a node's ads say of lending: what it could lend, and why it lends a job nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..agent.accounting import FULL_SHARE
from ..condor.ads import Ad, expression, number, value
from ..text import count, size
from .offers import figure, of_first_slot
from .trial import Trial

ATTRIBUTES = """TotalSlotMemory NumDynamicSlots MemwatchJobsMemory MemwatchLent MemwatchBorrowers
    MemwatchRam MemwatchShort MemwatchLoanRoom MemwatchLoanCpus MemwatchPlaceRoom"""
_JOB_ROOM = expression("MY.MemwatchJobRoom")
_OPTS_OUT = expression("(TARGET.MemwatchBorrow ?: true) isnt true")
_STARTS = expression("int(TARGET.NumJobStarts)")
_PARALLEL_UNIVERSE = 11
_MOST_STARTS = 2  # zz-memwatch.lend.conf has the same limit.


class Prospect(NamedTuple):
    cores: int = 0  # These are free, but the running jobs have requested the Memory.
    lendable_mib: float = 0  # What could still be lent of that.


def prospect(slots: Sequence[Ad]) -> Prospect:
    """What lending could gain. Only a partitionable slot can have free cores and no Memory."""
    lends = of_first_slot(slots, "MemwatchRam") is not None
    cores, promised_mib = 0, 0.0
    for slot in slots:
        jobs = figure(slot, "NumDynamicSlots")
        if not jobs or value(slot, "BackfillSlot") or value(slot, "State") in ("Owner", "Drained"):
            continue
        whole_mib = figure(slot, "TotalSlotMemory")
        left_mib = figure(slot, "MemwatchPlaceRoom" if lends else "Memory")
        promised_mib += whole_mib - left_mib
        # What is left would not do for one more job of the size that runs there.
        if left_mib < min((whole_mib - left_mib) / jobs, (1 - FULL_SHARE) * whole_mib):
            cores += int(figure(slot, "MemwatchLoanCpus" if lends else "Cpus"))
    if not cores:
        return Prospect()
    if lends:  # Its slots all draw on the same room.
        return Prospect(cores, max(figure(slot, "MemwatchLoanRoom") for slot in slots))
    used_mib = number(of_first_slot(slots, "MemwatchJobsMemory"))
    unused_mib = 0 if used_mib is None else max(promised_mib - used_mib, 0)
    return Prospect(cores, min(unused_mib, figure(slots[0], "DetectedFreeMemory")))


def why_job_never_borrows(trial: Trial, job: Ad) -> str | None:
    """The slot's own rule decides, and the job's attributes only word it."""
    slot = trial.slot
    trial.change({"Memory": 0, "MemwatchWithheld": 0, "MemwatchPlaceRoom": 0})
    trial.change({"MemwatchLoanRoom": 1, "MemwatchLoanCpus": math.inf})
    if _JOB_ROOM.eval(slot, job) != 0:
        return None
    if value(job, "JobUniverse") == _PARALLEL_UNIVERSE:
        return "a parallel job never borrows"
    if _OPTS_OUT.eval(slot, job) is True:
        return "the job's MemwatchBorrow says that it does not borrow"
    if (starts := number(_STARTS.eval(slot, job))) and starts >= _MOST_STARTS:
        return f"a job that has been started {starts:g} times borrows no more"
    return "the node's MEMWATCH_MAY_BORROW leaves this job out"


def wait_for_loan(slot: Ad, request_mib: float, request_cpus: float) -> str:
    cores, room_mib = number(value(slot, "MemwatchLoanCpus")), figure(slot, "MemwatchLoanRoom")
    if cores is not None and request_cpus > cores:
        return (
            f"a borrower could have {count(int(cores), 'core')}, and the job asks {request_cpus:g}"
        )
    lent = f"it can lend {size(room_mib)}" if room_mib else "it can lend nothing"
    return f"{lent} now, and the job asks {size(request_mib)}"
