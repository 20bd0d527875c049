"""Why one slot does not run one job: found by evaluating the two ads, then changing one thing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import attributes
from ..condor.ads import Ad, conjuncts, expression, number, value
from ..text import size
from . import offers
from .nodes import Node

# Nearest to running first. A node's cause is that of its most promising slot.
ORDER = (
    "fits", "real-memory", "stale", "slot-memory", "cpus", "other-resources", "start-policy",
    "owner", "draining", "job-requirements",
)  # fmt: skip
_ATTRIBUTES = (
    "Start", "Requirements", "WithinResourceLimits", "Draining", "Offline", "DetectedMemory",
    offers.ROUNDING,  # the gate names it in a string
)  # fmt: skip

_AT_MOST_RAM = ("DetectedFreeMemory", "CacheAdjustedFreeMemory")
_PLENTY = {a.name: a.plenty for a in attributes.MACHINE if a.plenty is not None}
_REQUIREMENTS = expression("MY.Requirements")
_START = expression("MY.Start")


class Finding(NamedTuple):
    cause: str
    detail: str
    too_big: bool = False  # for this slot even when it is empty
    has_room: bool = False  # for the smallest job, now
    wants_more: bool = False  # the job's own requirements ask for more free memory
    is_shut: bool = False  # it would take no job even if its own were to end

    @property
    def rank(self) -> tuple[bool, int]:
        return self.too_big, ORDER.index(self.cause)


def best_of(findings: Sequence[Finding]) -> Finding:
    """A smaller job could go to another of the node's slots than the one that is nearest."""
    best = min(findings, key=lambda finding: finding.rank)
    if len(findings) == 1:
        return best
    has_room, is_shut = any(f.has_room for f in findings), all(f.is_shut for f in findings)
    return best._replace(has_room=has_room, is_shut=is_shut)


def best_if_taken(node: Node) -> Finding:
    """The best finding that a slot of this node could have while it runs another job."""
    return Finding("real-memory" if node.status == "starved" else "cpus", "")


class Matcher:
    def __init__(self, job: Ad) -> None:
        self._job = job
        requirements = job.lookup("Requirements")
        references = [name.rpartition(".")[2] for name in job.externalRefs(requirements)]
        self._totals = {
            name: f"TotalSlot{name}" for name in ("Memory", "Cpus", "Disk", *references) if name
        }
        # What to ask the collector for. It also sends whatever these attributes refer to.
        self.attributes = {*_ATTRIBUTES, *self._totals, *self._totals.values()}
        mentioned = {name.lower() for name in references}
        self._plenty = [figure for figure in _PLENTY.items() if figure[0].lower() in mentioned]
        self._memory, self._cpus = _request(job, "RequestMemory"), _request(job, "RequestCpus")
        self._clauses = conjuncts(str(requirements))
        # One expression gives a digit for each clause. That is quicker than one call for each.
        digits = (f"int((({clause}) && true) is true)" for clause in self._clauses)
        self._clause_digits = expression(f"strcat({', '.join(digits)})")

    def nearest(self, slots: Sequence[Ad], node: Node) -> Finding:
        """The finding for the slot that is nearest to running the job."""
        findings = []
        for slot in slots:
            findings.append(self.explain(slot, node))
            if findings[-1].cause == "fits":
                break
        return best_of(findings)

    def explain(self, slot: Ad, node: Node) -> Finding:
        """This changes `slot`, to see what would have to be different."""
        job = self._job
        is_free = offers.is_free(slot)
        job_agrees = _holds(_REQUIREMENTS, job, slot)
        may_match = is_free and job_agrees and not value(slot, "Offline")
        if may_match and _holds(_REQUIREMENTS, slot, job):
            return Finding("fits", "")

        memory, cpus = self._memory(slot) or 0, self._cpus(slot) or 1
        free_memory = offers.figure(slot, "Memory")
        free_cpus = offers.figure(slot, "Cpus")
        all_memory = number(value(slot, "TotalSlotMemory")) or free_memory
        all_cpus = number(value(slot, "TotalSlotCpus")) or free_cpus
        if memory > all_memory:
            detail = f"the whole slot has {size(all_memory)}; the job asks {size(memory)}"
            return _too_big("slot-memory", detail, slot, node)
        if cpus > all_cpus:
            detail = f"the slot has {all_cpus:g} cores; the job asks {cpus:g}"
            return _too_big("cpus", detail, slot, node)
        if value(slot, "State") == "Owner":
            return Finding("owner", "the slot is in Owner state")
        if offers.is_draining(slot):
            return Finding("draining", "the node is draining or offline")

        gate_is_shut = not _holds(_START, slot, job)
        room_mib = offers.free_mib(slot)  # now, since the trials below change the ad
        if gate_is_shut:
            room_mib -= offers.figure(slot, "MemwatchWithheld")
            slot.update({"MemwatchWithheld": 0, "MemwatchTakesParallel": True})
            if not _holds(_START, slot, job):
                return Finding("start-policy", "the site's own START refuses this job")
        wants_more = False
        has_figures = node.status not in ("no-plugin", "bad-attributes")
        if not job_agrees and self._plenty and has_figures:
            for name, plenty in self._plenty:
                slot[name] = plenty
            job_agrees = wants_more = _holds(_REQUIREMENTS, job, slot)
        if wants_more and (ram := self._ram_if_too_little(slot, node)):
            detail = f"the node has {size(ram)} of RAM; the job's requirements want more than that"
            is_shut = gate_is_shut and room_mib <= 0
            return Finding("real-memory", detail, True, wants_more=True, is_shut=is_shut)
        if not job_agrees and (unmet := self._unmet_when_empty(slot)):
            hint = "; the node has no plugin" if self._plenty and node.status == "no-plugin" else ""
            return Finding("job-requirements", f"not true here: {' and '.join(unmet)}{hint}")

        has_room = room_mib >= offers.smallest_request_mib(slot)
        if not (node.status == "starved" and gate_is_shut):
            if not is_free or cpus > free_cpus:
                free = free_cpus if is_free else 0
                detail = f"{free:g} of {all_cpus:g} cores free; the job asks {cpus:g}"
                return Finding("cpus", detail, has_room=has_room)
            if memory > free_memory:
                return Finding(
                    "slot-memory",
                    f"other jobs have requested all but {size(free_memory)} of "
                    f"{size(all_memory)}; the job asks {size(memory)}",
                    has_room=has_room,
                )
        if (gate_is_shut or wants_more) and node.status == "stale":
            return Finding("stale", node.detail)
        if gate_is_shut or wants_more:
            detail = _shortage(node, memory, gate_is_shut)
            return Finding("real-memory", detail, False, has_room, not gate_is_shut)
        detail = "too little disk, GPUs or the like is free"
        return Finding("other-resources", detail, has_room=has_room)

    def _ram_if_too_little(self, slot: Ad, node: Node) -> float | None:
        if not (detected := number(value(slot, "DetectedMemory"))):
            return None
        ram = max(detected, (node.available_mib or 0) + (node.outside_mib or 0))
        for name in _AT_MOST_RAM:
            slot[name] = int(ram)
        return None if _holds(_REQUIREMENTS, self._job, slot) else ram

    def _unmet_when_empty(self, slot: Ad) -> list[str]:
        for name, total_name in self._totals.items():
            if (total := number(value(slot, total_name))) is not None:
                slot[name] = total
        digits = self._clause_digits.eval(self._job, slot)
        return [clause for clause, digit in zip(self._clauses, digits) if digit == "0"]


def _too_big(cause: str, detail: str, slot: Ad, node: Node) -> Finding:
    if offers.closed_by_site(slot):
        return Finding(cause, detail, True, is_shut=True)
    withheld_mib = offers.figure(slot, "MemwatchWithheld")
    has_room = offers.has_room(slot, withheld_mib)
    is_empty = offers.is_free(slot) and value(slot, "Memory") == value(slot, "TotalSlotMemory")
    is_shut = withheld_mib > 0 and not has_room and (is_empty or node.status == "starved")
    return Finding(cause, detail, True, has_room, is_shut=is_shut)


def _request(job: Ad, name: str) -> Callable[[Ad], float | None]:
    """What the job asks of a slot. Most requests are plain numbers, the same for every slot."""
    if (fixed := number(job.get(name))) is not None:
        return lambda _: fixed
    request = expression(f"MY.{name}")
    return lambda slot: number(request.eval(job, slot))


def _shortage(node: Node, request_mib: float, gate_is_shut: bool) -> str:
    if node.status == "starved":
        return node.detail
    figures = (
        f"{size(node.available_mib)} available; {size(node.outside_mib)} is held outside HTCondor"
    )
    if gate_is_shut:
        return (
            f"{figures}; headroom {size(node.headroom_mib)}, and the job asks {size(request_mib)}"
        )
    return f"{figures}; the job's requirements want more"


def _holds(condition: Ad, my: Ad, target: Ad) -> bool:
    result = condition.eval(my, target)
    return result is True or bool(number(result))
