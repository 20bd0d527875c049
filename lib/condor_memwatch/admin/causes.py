"""Why one slot does not run one job: found by evaluating the two ads, then changing one thing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import attributes
from ..condor.ads import Ad, conjuncts, expression, number, value
from ..text import size
from . import lending, offers
from .nodes import Node
from .trial import Trial

# The nearest to running comes first. A node's cause is that of its most promising slot.
ORDER = (
    "fits",
    "negotiator",
    "loan",
    "real-memory",
    "stale",
    "slot-memory",
    "cpus",
    "other-resources",
    "start-policy",
    "owner",
    "draining",
    "job-requirements",
)
_ATTRIBUTES = (
    "Start",
    "Requirements",
    "WithinResourceLimits",
    "Draining",
    "Offline",
    "DetectedMemory",
    offers.ROUNDING,  # The gate names this in a string, so the collector would not add it.
)

OF_A_JOB = ("Requirements", "RequestMemory", "RequestCpus", "_condor_RequestMemory")
_AT_MOST_RAM = ("DetectedFreeMemory", "CacheAdjustedFreeMemory")
_PLENTY = {a.name: a.plenty for a in attributes.MACHINE if a.plenty is not None}
_REQUIREMENTS = expression("MY.Requirements")
_START = expression("MY.Start")
_START_AND_GATE = expression("MY.Start && MY.MemwatchGate isnt false")


class SlotCause(NamedTuple):
    cause: str
    detail: str
    too_big: bool = False  # The job would not fit even if the slot were empty.
    has_room: bool = False  # The smallest job would fit now.
    wants_more: bool = False  # The job's own requirements ask for more free memory.
    is_shut: bool = False  # The slot would take no job even if its own were to end.
    needs_own_place: bool = False  # The job never borrows.

    @property
    def rank(self) -> tuple[bool, int]:
        return self.too_big, ORDER.index(self.cause)


def best_of(findings: Sequence[SlotCause]) -> SlotCause:
    """The cause of the nearest slot. A smaller job could go to another of the node's slots."""
    best = min(findings, key=lambda finding: finding.rank)
    if len(findings) == 1:
        return best
    has_room, is_shut = any(f.has_room for f in findings), all(f.is_shut for f in findings)
    return best._replace(has_room=has_room, is_shut=is_shut)


def best_if_taken(node: Node) -> SlotCause:
    """The best finding that a slot of this node could have while it runs another job."""
    return SlotCause("real-memory" if node.status == "starved" else "cpus", "")


class _Request(NamedTuple):
    memory_mib: float
    cpus: float


def references(ad: Ad) -> list[str]:
    """What the ad's Requirements read of the other ad."""
    found = ad.externalRefs(ad.lookup("Requirements")) if "Requirements" in ad else []
    return [name.rpartition(".")[2] for name in found if name]


def _totals(job: Ad) -> dict[str, str]:
    return {name: f"TotalSlot{name}" for name in ("Memory", "Cpus", "Disk", *references(job))}


def slot_attributes(job: Ad) -> set[str]:
    """The collector is asked for these, and also sends whatever they refer to."""
    totals = _totals(job)
    return {*_ATTRIBUTES, *totals, *totals.values()}


class Matcher:
    def __init__(self, job: Ad) -> None:
        self._job, self._totals = job, _totals(job)
        requirements = job.lookup("Requirements")
        mentioned = {name.lower() for name in self._totals}
        self._plenty = {name: mib for name, mib in _PLENTY.items() if name.lower() in mentioned}
        self._memory, self._cpus = _request(job, "RequestMemory"), _request(job, "RequestCpus")
        self._carved = _request(job, "_condor_RequestMemory")  # It decides a new slot's size.
        self._clauses = conjuncts(str(requirements))
        # One expression gives a digit for each clause. That is quicker than one call for each.
        digits = (f"int((({clause}) && true) is true)" for clause in self._clauses)
        self._clause_digits = expression(f"strcat({', '.join(digits)})")

    def nearest(self, slots: Sequence[Ad], node: Node) -> SlotCause:
        """The finding for the slot that is nearest to running the job."""
        findings = []
        for slot in slots:
            findings.append(self.explain(slot, node))
            if findings[-1].cause == "fits":
                break
        return best_of(findings)

    def explain(self, slot: Ad, node: Node) -> SlotCause:
        trial = Trial(slot)
        found = self._obstacle(trial, node)
        trial.undo()
        return found

    def _obstacle(self, trial: Trial, node: Node) -> SlotCause:
        """The obstacles that last come first."""
        job, slot = self._job, trial.slot
        job_agrees = _is_true(_REQUIREMENTS, job, slot)
        is_on_offer = offers.is_free(slot) and not value(slot, "Offline")
        if job_agrees and is_on_offer and _is_true(_REQUIREMENTS, slot, job):
            return SlotCause("fits", "")
        carved_mib = self._carved(slot) if value(slot, "PartitionableSlot") else None
        request = _Request(carved_mib or self._memory(slot) or 0, self._cpus(slot) or 1)
        if found := _too_big_for(slot, node, request) or _owner_or_draining(slot):
            return found

        gate_refuses = not _is_true(_START_AND_GATE, slot, job)
        room_mib = offers.free_mib(slot)
        if gate_refuses:
            room_mib -= offers.unlent_mib(slot)
            if not self._starts_without_gate(trial):
                return SlotCause("start-policy", "the site's own START refuses this job")
        # The trial of the job's requirements refills the slot, so what is taken is noted first.
        has_room = room_mib >= offers.smallest_request_mib(slot)
        taken = _taken_by_other_jobs(slot, request, has_room)
        wants_more = not job_agrees and self._agrees_with_plenty(trial, node)
        if wants_more and (ram := self._ram_if_too_little(trial, node)):
            detail = f"the node has {size(ram)} of RAM; the job's requirements want more than that"
            is_shut = gate_refuses and room_mib <= 0
            return SlotCause("real-memory", detail, too_big=True, wants_more=True, is_shut=is_shut)
        if not (job_agrees or wants_more) and (unmet := self._unmet_when_empty(trial)):
            hint = "; the node has no plugin" if self._plenty and node.status == "no-plugin" else ""
            return SlotCause("job-requirements", f"not true here: {' and '.join(unmet)}{hint}")

        lacks_place = taken.cause == "slot-memory" if taken else gate_refuses
        if lacks_place and node.ram_mib and node.status == "ok":
            return self._wait_on_lending_node(trial, node.ram_mib, request, has_room)
        # A starved node would refuse the job even if the other jobs were to end.
        if taken and not (gate_refuses and node.status == "starved"):
            return taken
        if not (gate_refuses or wants_more):
            detail = "too little disk, GPUs or the like is free"
            return SlotCause("other-resources", detail, has_room=has_room)
        if node.status == "stale":
            return SlotCause("stale", node.detail)
        detail = _shortage(node, request.memory_mib, gate_refuses)
        return SlotCause("real-memory", detail, has_room=has_room, wants_more=not gate_refuses)

    def _wait_on_lending_node(
        self, trial: Trial, ram_mib: float, request: _Request, has_room: bool
    ) -> SlotCause:
        full = f"its {size(ram_mib)} of RAM have no room for another request of this size"
        wait = lending.wait_for_loan(trial.slot, request.memory_mib, request.cpus)
        never = lending.why_job_never_borrows(trial, self._job)
        detail = f"{full}; {never or wait}"
        return SlotCause("loan", detail, has_room=has_room, needs_own_place=bool(never))

    def _starts_without_gate(self, trial: Trial) -> bool:
        trial.change({"MemwatchWithheld": 0, "MemwatchTakesParallel": True})
        return _is_true(_START, trial.slot, self._job)

    def _agrees_with_plenty(self, trial: Trial, node: Node) -> bool:
        """Whether the job's requirements would be met if the node had no shortage at all."""
        if not self._plenty or node.status in ("no-plugin", "bad-attributes"):
            return False
        trial.change(self._plenty)
        return _is_true(_REQUIREMENTS, self._job, trial.slot)

    def _ram_if_too_little(self, trial: Trial, node: Node) -> float | None:
        if not (detected := number(value(trial.slot, "DetectedMemory"))):
            return None
        ram = max(detected, (node.available_mib or 0) + (node.outside_mib or 0))
        trial.change(dict.fromkeys(_AT_MOST_RAM, int(ram)))
        return None if _is_true(_REQUIREMENTS, self._job, trial.slot) else ram

    def _unmet_when_empty(self, trial: Trial) -> list[str]:
        for name, total_name in self._totals.items():
            if (total := number(value(trial.slot, total_name))) is not None:
                trial.change({name: total})
        digits = self._clause_digits.eval(self._job, trial.slot)
        return [clause for clause, digit in zip(self._clauses, digits) if digit == "0"]


def _whole(slot: Ad, resource: str) -> float:
    return number(value(slot, f"TotalSlot{resource}")) or offers.figure(slot, resource)


def _too_big_for(slot: Ad, node: Node, request: _Request) -> SlotCause | None:
    if request.memory_mib > (whole_mib := _whole(slot, "Memory")):
        detail = f"the whole slot has {size(whole_mib)}; the job asks {size(request.memory_mib)}"
        return _too_big("slot-memory", detail, slot, node)
    if node.ram_mib and request.memory_mib > node.ram_mib:
        detail = (
            f"the node has {size(node.ram_mib)} of RAM; the job asks {size(request.memory_mib)}"
        )
        return _too_big("real-memory", detail, slot, node)
    if request.cpus > (whole_cpus := _whole(slot, "Cpus")):
        detail = f"the slot has {whole_cpus:g} cores; the job asks {request.cpus:g}"
        return _too_big("cpus", detail, slot, node)
    return None


def _owner_or_draining(slot: Ad) -> SlotCause | None:
    if offers.is_shutting_down(slot):
        return SlotCause("draining", "the node is shutting down")
    if value(slot, "State") == "Owner":
        return SlotCause("owner", "the slot is in Owner state")
    if offers.is_draining(slot):
        return SlotCause("draining", "the node is draining or offline")
    return None


def _taken_by_other_jobs(slot: Ad, request: _Request, has_room: bool) -> SlotCause | None:
    free_cpus = offers.figure(slot, "Cpus") if offers.is_free(slot) else 0
    if request.cpus > free_cpus:
        detail = (
            f"{free_cpus:g} of {_whole(slot, 'Cpus'):g} cores free; the job asks {request.cpus:g}"
        )
        return SlotCause("cpus", detail, has_room=has_room)
    if request.memory_mib > (free_mib := offers.figure(slot, "Memory")):
        detail = (
            f"other jobs have requested all but {size(free_mib)} of "
            f"{size(_whole(slot, 'Memory'))}; the job asks {size(request.memory_mib)}"
        )
        return SlotCause("slot-memory", detail, has_room=has_room)
    return None


def _too_big(cause: str, detail: str, slot: Ad, node: Node) -> SlotCause:
    if offers.closed_by_site(slot):
        return SlotCause(cause, detail, too_big=True, is_shut=True)
    withheld_mib = offers.figure(slot, "MemwatchWithheld")
    has_room = offers.has_room(slot, withheld_mib)
    is_empty = offers.is_free(slot) and value(slot, "Memory") == value(slot, "TotalSlotMemory")
    is_shut = withheld_mib > 0 and not has_room and (is_empty or node.status == "starved")
    return SlotCause(cause, detail, too_big=True, has_room=has_room, is_shut=is_shut)


def _request(job: Ad, name: str) -> Callable[[Ad], float | None]:
    """What the job asks of a slot. Most requests are plain numbers, the same for every slot."""
    if name not in job:
        return lambda _: None
    if (fixed := number(job.get(name))) is not None:
        return lambda _: fixed
    request = expression(f"MY.{name}")
    return lambda slot: number(request.eval(job, slot))


def _shortage(node: Node, request_mib: float, gate_refuses: bool) -> str:
    if node.status == "starved":
        return node.detail
    figures = (
        f"{size(node.available_mib)} available; {size(node.outside_mib)} is held outside HTCondor"
    )
    if gate_refuses:
        return (
            f"{figures}; headroom {size(node.headroom_mib)}, and the job asks {size(request_mib)}"
        )
    return f"{figures}; the job's requirements want more"


def _is_true(condition: Ad, my: Ad, target: Ad) -> bool:
    result = condition.eval(my, target)
    return result is True or bool(number(result))
