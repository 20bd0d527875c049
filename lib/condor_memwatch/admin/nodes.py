"""Slot ads, gathered into nodes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ..agent.settings import MODES
from ..condor.ads import Ad, checked_constraint, number, quoted, value
from ..condor.daemons import Daemons
from . import idle, lending
from .offers import figure, is_shutting_down, of_first_slot

# Most of a busy pool's ads are of slots that can take no job, and only repeat their node's figures.
_IS_TAKEN = '(SlotID > 1 && State == "Claimed" && PartitionableSlot isnt true) is true'
FIRST_OR_FREE = f"DynamicSlot isnt true && !({_IS_TAKEN})"
# A longer list of names in a constraint would slow the collector, which searches it for each slot.
_MOST_NAMED = 256
_SIZES = ("DetectedFreeMemory", "NonCondorMemory", "MemoryHeadroom", "MemorySampleTime")
_OF_THE_SLOT = "Name State Cpus GPUs Memory TotalMemory PartitionableSlot BackfillSlot Offline"
_OF_THE_PLUGIN = """MemoryStarved MemoryStarvedReason MemoryStale MemwatchWithheld MemwatchProblem
    MemwatchLastIncident MemwatchMode MemwatchVersion"""
ATTRIBUTES = (*_OF_THE_SLOT.split(), *_OF_THE_PLUGIN.split(), *_SIZES, *lending.ATTRIBUTES.split())
_SHUTTING_DOWN = "it is shutting down, and HTCondor has ended the hook"
WORST_FIRST = ("starved", "stale", "bad-attributes", "short", "no-plugin", "offline", "ok")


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
    gpus_idle_for_memory: int = 0
    mode: str | None = None
    version: str | None = None
    cores_behind_requests: int = 0
    lendable_mib: float = 0
    lent_mib: float = 0
    borrowers: int = 0
    ram_mib: float | None = None  # Only a node that has lending on tells this.


def by_node(slots: Iterable[Ad]) -> dict[str, list[Ad]]:
    """The slots of each node. A node is one startd, so two pilots on a host are two."""
    nodes: dict[str, list[Ad]] = {}
    for slot in slots:
        nodes.setdefault(str(value(slot, "Name")).split("@", 1)[-1], []).append(slot)
    return nodes


def named(names: Collection[str]) -> str:
    """A constraint for the slots of these nodes. If they are many, it lets others through too."""
    if len(names) > _MOST_NAMED:
        return "true"
    return f"member(splitSlotName(Name)[1], {{{', '.join(map(quoted, names))}}})"


def taken_static_slots(
    daemons: Daemons, names: Collection[str], projection: Sequence[str]
) -> dict[str, list[Ad]]:
    """The static slots of these nodes that FIRST_OR_FREE leaves out."""
    if not names:
        return {}
    constraint = f"DynamicSlot isnt true && {_IS_TAKEN} && {named(names)}"
    found = by_node(daemons.slots(constraint, projection))
    return {name: slots for name, slots in found.items() if name in names}


def newest(slots: Sequence[Ad]) -> Ad:
    """The ad with the latest sample. A slot is resent alone when its state changes."""
    return max(slots, key=lambda s: figure(s, "MemorySampleTime")) if len(slots) > 1 else slots[0]


def describe(name: str, slots: Sequence[Ad]) -> Node:
    ad = newest(slots)
    raw = [value(ad, size) for size in _SIZES]
    available, outside, headroom, sampled = sizes = [number(size) for size in raw]
    starved, stale = value(ad, "MemoryStarved"), value(ad, "MemoryStale")
    wrong = [
        size for size, given, read in zip(_SIZES, raw, sizes) if read is None and given is not None
    ]
    if not (starved is None or isinstance(starved, bool)):
        wrong.append("MemoryStarved")

    status, detail = "ok", str(value(ad, "MemwatchProblem") or "")
    if any(value(slot, "Offline") is True for slot in slots):
        status, detail, available, outside, headroom = "offline", "", None, None, None
    elif wrong:
        status, detail = "bad-attributes", f"wrong type: {', '.join(wrong)}"
    elif sampled is None and available is None:
        status = "no-plugin"
        if "MemwatchWithheld" in ad:
            status, detail = "stale", "the hook has never spoken"
    elif stale is True or available is None:
        status, detail = "stale", detail or "the hook has fallen silent"
    elif starved:
        status, detail = "starved", str(value(ad, "MemoryStarvedReason") or "")
    elif _is_short(slots, headroom):
        status = "short"
    total = number(value(ad, "TotalMemory"))
    last_incident = number(of_first_slot(slots, "MemwatchLastIncident"))
    mode, version = value(ad, "MemwatchMode"), value(ad, "MemwatchVersion")
    return Node(
        node=name,
        status=status,
        total_mib=total,
        available_mib=available,
        outside_mib=outside,
        headroom_mib=headroom,
        detail=detail,
        last_incident=last_incident,
        mode=mode if isinstance(mode, str) and mode in MODES else None,
        version=version if isinstance(version, str) else None,
        ram_mib=number(of_first_slot(slots, "MemwatchRam")),
    )


def _is_short(slots: Sequence[Ad], headroom_mib: float | None) -> bool:
    """Whether it has less headroom than free Memory. A lender always has, and so tells us."""
    if (said := of_first_slot(slots, "MemwatchShort")) is not None:
        return said is True
    free_mib = idle.memory_mib(idle.free_slots(slots))
    return headroom_mib is not None and max(headroom_mib, 0) < free_mib


def worst_first(daemons: Daemons, constraints: Sequence[str]) -> list[Node]:
    is_wanted = name_filter(daemons, constraints)
    nodes = by_node(daemons.slots(FIRST_OR_FREE, ATTRIBUTES))
    return judged(daemons, {name: slots for name, slots in nodes.items() if is_wanted(name)})


def name_filter(daemons: Daemons, constraints: Sequence[str]) -> Callable[[str], bool]:
    """A test of whether a node meets the constraints, be it only by a dynamic slot."""
    if not constraints:
        return lambda _: True
    constraint = " && ".join(f"({checked_constraint(text)})" for text in constraints)
    wanted = by_node(daemons.slots(constraint, ["Name"]))
    return lambda name: name in wanted


def judged(daemons: Daemons, nodes: Mapping[str, Sequence[Ad]]) -> list[Node]:
    """The nodes, worst first, each with what the gate keeps idle there."""
    found, withholding = {}, {}
    for name, slots in nodes.items():
        found[name] = node = _with_lending(describe(name, slots), slots)
        withholds = node.status in ("short", "starved") and node.mode in ("gate", "shed", "lend")
        if withholds and (free := idle.free_slots(slots)):
            withholding[name] = free
    silent = [name for name, node in found.items() if node.status == "stale"]
    policies = _policies(daemons, {*withholding, *silent})
    for name in silent:
        if any(map(is_shutting_down, policies.get(name, ()))):
            found[name] = found[name]._replace(detail=_SHUTTING_DOWN)
    for name, free in withholding.items():
        ungated = {value(slot, "Name") for slot in policies.get(name, ()) if idle.is_ungated(slot)}
        gated, node = [slot for slot in free if value(slot, "Name") not in ungated], found[name]
        headroom_mib = 0 if node.status == "starved" else node.headroom_mib or 0
        if node.ram_mib:  # A lender's free Memory may include an overcommit that it ignores.
            headroom_mib *= (node.total_mib or 0) / node.ram_mib
        found[name] = node._replace(
            cores_idle_for_memory=idle.cores(gated, headroom_mib),
            gpus_idle_for_memory=idle.gpus(gated, headroom_mib),
        )
    return sorted(found.values(), key=_severity)


def _with_lending(node: Node, slots: Sequence[Ad]) -> Node:
    if node.status == "offline":
        return node
    if node.ram_mib:
        node = node._replace(
            lent_mib=number(of_first_slot(slots, "MemwatchLent")) or 0,
            borrowers=int(number(of_first_slot(slots, "MemwatchBorrowers")) or 0),
        )
    cores, lendable_mib = lending.prospect(slots)
    return node._replace(cores_behind_requests=cores, lendable_mib=lendable_mib) if cores else node


def _policies(daemons: Daemons, names: Collection[str]) -> dict[str, list[Ad]]:
    """The policy of these nodes' slots, where a slot may be closed or may lack the gate."""
    if not names:
        return {}
    return by_node(daemons.slots(f"{idle.MAY_BE_UNGATED} && {named(names)}", idle.ATTRIBUTES))


def _severity(node: Node) -> tuple[int, float, str]:
    share = (node.available_mib or 0) / (node.total_mib or 1)
    return WORST_FIRST.index(node.status), share, node.node
