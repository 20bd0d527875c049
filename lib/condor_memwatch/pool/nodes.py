"""Slot ads, gathered into nodes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..settings import Settings
from .daemons import Ad, Daemons, checked_constraint, number, value

TOP_LEVEL = "DynamicSlot isnt true"
_SIZES = ("DetectedFreeMemory", "NonCondorMemory", "MemoryHeadroom", "MemorySampleTime")
ATTRIBUTES = (
    "Name", "State", "Cpus", "Memory", "TotalMemory", "PartitionableSlot", "BackfillSlot", *_SIZES,
    "MemoryStarved", "MemoryStarvedReason", "MemoryStale", "MyCurrentTime", "MemwatchWithheld",
    "MemwatchProblem",
)  # fmt: skip
WORST_FIRST = ("starved", "stale", "bad-attributes", "short", "no-plugin", "ok")


@dataclass
class Node:
    node: str
    status: str
    total_mib: float | None
    available_mib: float | None
    outside_mib: float | None
    headroom_mib: float | None
    detail: str
    cores_idle_for_memory: int = 0


def by_node(slots: Iterable[Ad]) -> dict[str, list[Ad]]:
    """A node is one startd, so two pilots on a host are two nodes."""
    nodes: dict[str, list[Ad]] = {}
    for slot in slots:
        nodes.setdefault(str(value(slot, "Name")).split("@", 1)[-1], []).append(slot)
    return nodes


def describe(name: str, slots: Sequence[Ad]) -> Node:
    # A busy slot is resent more often than its idle neighbours.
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
    node = Node(
        name, status, number(value(ad, "TotalMemory")), available, outside, headroom, detail
    )
    if status in ("ok", "starved"):
        _count_idle_cores(node, slots)
    return node


def _count_idle_cores(node: Node, slots: Sequence[Ad]) -> None:
    """Free cores that the headroom cannot supply with their share of the free slots' Memory."""
    cores = memory = 0.0
    for slot in slots:
        if value(slot, "State") == "Unclaimed" and not value(slot, "BackfillSlot"):
            cores += number(value(slot, "Cpus")) or 0
            memory += number(value(slot, "Memory")) or 0
    if node.status == "starved":
        node.cores_idle_for_memory = int(cores)
    elif node.headroom_mib is not None and max(node.headroom_mib, 0) < memory:
        node.status = "short"
        node.cores_idle_for_memory = math.ceil(cores * (1 - max(node.headroom_mib, 0) / memory))


def worst_first(daemons: Daemons, constraints: Sequence[str]) -> list[Node]:
    constraint = " && ".join(f"({checked_constraint(text)})" for text in constraints)
    nodes = by_node(daemons.slots(TOP_LEVEL, ATTRIBUTES))
    if constraint:  # it may be true of a dynamic slot alone
        wanted = by_node(daemons.slots(constraint, ["Name"]))
        nodes = {name: slots for name, slots in nodes.items() if name in wanted}
    return sorted((describe(name, slots) for name, slots in nodes.items()), key=_severity)


def _severity(node: Node) -> tuple[int, float, str]:
    share = (node.available_mib or 0) / (node.total_mib or 1)
    return WORST_FIRST.index(node.status), share, node.node
