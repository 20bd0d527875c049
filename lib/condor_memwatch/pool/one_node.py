"""All that the collector knows of one node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .. import attributes
from ..condor.ads import Ad, number, quoted, value
from ..condor.daemons import Daemons
from ..errors import MemwatchError
from ..publish.classad import Value
from . import idle, nodes, offers
from .nodes import Node

_FIGURES = ("Cpus", "GPUs", "Memory", "MemwatchWithheld", "RecentRealMemoryUsage")
_ATTRIBUTES = sorted({
    *nodes.ATTRIBUTES, *idle.ATTRIBUTES, *_FIGURES, *(a.name for a in attributes.MACHINE),
    "SlotID", "DSlotId", "DynamicSlot", "Activity", "JobId", "RemoteUser",
})  # fmt: skip


class Slot(NamedTuple):
    name: str
    state: str
    activity: str
    cpus: float | None
    gpus: float | None
    memory_mib: float | None
    withheld_mib: float | None
    used_mib: float | None  # by its job
    job: str | None
    owner: str | None
    closed: str | None  # why the site lets it take no job


class FullNode(NamedTuple):
    node: Node
    ad: dict[str, Value]
    slots: list[Slot]


def find(daemons: Daemons, typed: str, constraints: Sequence[str]) -> list[FullNode]:
    """A host's name finds each of its startds. A slot's finds the node that has it."""
    name = quoted(typed.strip())
    names = ["Name", "splitSlotName(Name)[1]", "Machine", 'split(Machine, ".")[0]']
    is_meant = " || ".join(f"({known} == {name}) is true" for known in names)
    meant = nodes.by_node(daemons.slots(is_meant, ["Name"]))
    if not meant:
        raise MemwatchError(f"the pool has no node {typed}; `pool --all` lists those it has")
    by_name = nodes.by_node(daemons.slots(nodes.named(meant), _ATTRIBUTES))
    by_name = nodes.selected(daemons, {n: by_name[n] for n in meant if n in by_name}, constraints)
    for slots in by_name.values():
        slots.sort(key=lambda slot: (offers.figure(slot, "SlotID"), offers.figure(slot, "DSlotId")))
    fixed = {node: nodes.fixed_slots(slots) for node, slots in by_name.items()}
    return [
        FullNode(node, _ad(fixed[node.node]), list(map(_slot, by_name[node.node])))
        for node in nodes.judged(daemons, fixed)
    ]


def _ad(slots: Sequence[Ad]) -> dict[str, Value]:
    """The newest figures, and what the first slot alone says."""
    ad: dict[str, Value] = {}
    for attribute in attributes.MACHINE:
        found = (value(slot, attribute.name) for slot in (nodes.newest(slots), slots[0]))
        plain = (figure for figure in found if isinstance(figure, (int, float, str)))
        ad[attribute.name] = next(plain, None)
    del ad["MemwatchWithheld"]  # each slot has its own
    return ad


def _slot(ad: Ad) -> Slot:
    def text(name: str) -> str | None:
        return None if (found := value(ad, name)) is None else str(found)

    cpus, gpus, memory_mib, withheld_mib, used_mib = (number(value(ad, f)) for f in _FIGURES)
    job = text("JobId")
    return Slot(
        str(text("Name")).split("@")[0], text("State") or "", text("Activity") or "",
        cpus, gpus, memory_mib, withheld_mib, used_mib, job, text("RemoteUser"),
        None if job else offers.closed_by_site(ad),
    )  # fmt: skip
