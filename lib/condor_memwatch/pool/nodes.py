"""Slot ads, gathered into nodes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ..condor.ads import Ad, checked_constraint, number, quoted, value
from ..condor.daemons import Daemons
from ..decide import gate
from ..settings import Settings

# Most of a busy pool's ads are of slots that can take no job, and only repeat their node's figures.
_IS_TAKEN = '(SlotID > 1 && State == "Claimed" && PartitionableSlot isnt true) is true'
FIRST_OR_FREE = f"DynamicSlot isnt true && !({_IS_TAKEN})"
# A longer list of names in a constraint would slow the collector, which searches it for each slot.
_MOST_NAMED = 256
_SIZES = ("DetectedFreeMemory", "NonCondorMemory", "MemoryHeadroom", "MemorySampleTime")
ATTRIBUTES = (
    "Name", "State", "Cpus", "Memory", "TotalMemory", "PartitionableSlot", "BackfillSlot", *_SIZES,
    "MemoryStarved", "MemoryStarvedReason", "MemoryStale", "MyCurrentTime", "MemwatchWithheld",
    "MemwatchProblem", "MemwatchLastIncident",
)  # fmt: skip
WORST_FIRST = ("starved", "stale", "bad-attributes", "short", "no-plugin", "ok")


class Node(NamedTuple):
    node: str
    status: str
    total_mib: float | None
    available_mib: float | None
    outside_mib: float | None
    headroom_mib: float | None
    detail: str
    cores_idle_for_memory: int = 0
    last_incident: float | None = None  # Unix time


def by_node(slots: Iterable[Ad]) -> dict[str, list[Ad]]:
    """A node is one startd, so two pilots on a host are two nodes."""
    nodes: dict[str, list[Ad]] = {}
    for slot in slots:
        nodes.setdefault(str(value(slot, "Name")).split("@", 1)[-1], []).append(slot)
    return nodes


def taken_static_slots(
    daemons: Daemons, names: Collection[str], projection: Sequence[str]
) -> dict[str, list[Ad]]:
    """The static slots of these nodes that FIRST_OR_FREE leaves out."""
    if not names:
        return {}
    constraint = f"DynamicSlot isnt true && {_IS_TAKEN}"
    if len(names) <= _MOST_NAMED:
        constraint += f" && member(splitSlotName(Name)[1], {{{', '.join(map(quoted, names))}}})"
    found = by_node(daemons.slots(constraint, projection))
    return {name: slots for name, slots in found.items() if name in names}


def describe(name: str, slots: Sequence[Ad]) -> Node:
    # A slot is resent alone when its state changes, so some ads are newer than others.
    ad = slots[0]
    if len(slots) > 1:
        ad = max(slots, key=lambda slot: number(value(slot, "MemorySampleTime")) or 0)
    raw = [value(ad, size) for size in _SIZES]
    available, outside, headroom, sampled = sizes = [number(size) for size in raw]
    starved, stale = value(ad, "MemoryStarved"), value(ad, "MemoryStale")
    if stale is None and sampled is not None:
        stale = (number(value(ad, "MyCurrentTime")) or 0) - sampled > Settings().stale_s
    wrong = [
        size for size, given, read in zip(_SIZES, raw, sizes) if read is None and given is not None
    ]
    if not (starved is None or isinstance(starved, bool)):
        wrong.append("MemoryStarved")

    status, detail = "ok", str(value(ad, "MemwatchProblem") or "")
    if wrong:
        status, detail = "bad-attributes", f"wrong type: {', '.join(wrong)}"
    elif sampled is None and available is None:
        status = "no-plugin"
        if "MemwatchWithheld" in ad:
            status, detail = "stale", "the hook has never spoken"
    elif stale is True or available is None:
        status, detail = "stale", detail or "the hook has fallen silent"
    elif starved:
        status, detail = "starved", str(value(ad, "MemoryStarvedReason") or "")
    total = number(value(ad, "TotalMemory"))
    marked = (slot for slot in slots if "MemwatchLastIncident" in slot)
    last_incident = next((number(value(slot, "MemwatchLastIncident")) for slot in marked), None)
    return Node(name, status, total, available, outside, headroom, detail, 0, last_incident)


def _with_idle_cores(node: Node, slots: Sequence[Ad]) -> Node:
    if node.status not in ("ok", "starved"):
        return node
    cores = memory = 0.0
    for slot in slots:
        if value(slot, "State") == "Unclaimed" and not value(slot, "BackfillSlot"):
            cores += number(value(slot, "Cpus")) or 0
            memory += number(value(slot, "Memory")) or 0
    if node.status == "starved":
        return node._replace(cores_idle_for_memory=int(cores))
    if node.headroom_mib is None or max(node.headroom_mib, 0) >= memory:
        return node
    idle = gate.idle_cores(cores, memory, node.headroom_mib)
    return node._replace(status="short", cores_idle_for_memory=idle)


def worst_first(daemons: Daemons, constraints: Sequence[str]) -> list[Node]:
    constraint = " && ".join(f"({checked_constraint(text)})" for text in constraints)
    nodes = by_node(daemons.slots(FIRST_OR_FREE, ATTRIBUTES))
    if constraint:  # it needs its own query, since it may be true of only a dynamic slot
        wanted = by_node(daemons.slots(constraint, ["Name"]))
        nodes = {name: slots for name, slots in nodes.items() if name in wanted}
    described = (_with_idle_cores(describe(name, slots), slots) for name, slots in nodes.items())
    return sorted(described, key=_severity)


def _severity(node: Node) -> tuple[int, float, str]:
    share = (node.available_mib or 0) / (node.total_mib or 1)
    return WORST_FIRST.index(node.status), share, node.node
