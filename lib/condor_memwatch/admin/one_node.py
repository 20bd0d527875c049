"""All that the collector knows of one node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .. import attributes
from ..attributes import Value
from ..condor.ads import Ad, number, quoted, value
from ..condor.daemons import Daemons
from ..errors import MemwatchError
from . import idle, nodes, offers
from .nodes import Node

_OF_A_SLOT = ("SlotID", "DSlotId", "DynamicSlot", "Activity", "JobId", "RemoteUser")
_OURS = ("RecentRealMemoryUsage", *(attribute.name for attribute in attributes.MACHINE))
_ATTRIBUTES = sorted({*nodes.ATTRIBUTES, *idle.ATTRIBUTES, *_OF_A_SLOT, *_OURS})


class SlotView(NamedTuple):
    name: str
    state: str
    activity: str
    cpus: float | None
    gpus: float | None
    memory_mib: float | None
    withheld_mib: float | None
    used_mib: float | None  # What its job uses.
    job: str | None
    owner: str | None
    closed: str | None  # Why the site lets it take no job.
    loan_room_mib: float | None


class FullNode(NamedTuple):
    node: Node
    ad: dict[str, Value]
    slots: list[SlotView]


def is_named(typed: str) -> str:
    """A constraint. A host's name finds each of its startds, and a slot's the node that has it."""
    name = quoted(typed.strip())
    names = ["Name", "splitSlotName(Name)[1]", "Machine", 'split(Machine, ".")[0]']
    return " || ".join(f"({known} == {name}) is true" for known in names)


def find(daemons: Daemons, typed: str, constraints: Sequence[str]) -> list[FullNode]:
    meant = nodes.by_node(daemons.slots(is_named(typed), ["Name"]))
    if not meant:
        raise MemwatchError(f"the pool has no node {typed}; `pool --all` lists those it has")
    by_name = nodes.by_node(daemons.slots(nodes.named(meant), _ATTRIBUTES))
    is_wanted = nodes.name_filter(daemons, constraints)
    by_name = {name: by_name[name] for name in meant if name in by_name and is_wanted(name)}
    for slots in by_name.values():
        slots.sort(key=lambda slot: (offers.figure(slot, "SlotID"), offers.figure(slot, "DSlotId")))
    fixed = {node: offers.fixed_slots(slots) for node, slots in by_name.items()}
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
    for name in ("MemwatchWithheld", "MemwatchLoanRoom", "MemwatchLoanCpus", "MemwatchPlaceRoom"):
        del ad[name]  # Each slot has its own.
    return ad


def _slot(ad: Ad) -> SlotView:
    def text(name: str) -> str | None:
        return None if (found := value(ad, name)) is None else str(found)

    return SlotView(
        name=str(text("Name")).split("@")[0],
        state=text("State") or "",
        activity=text("Activity") or "",
        cpus=number(value(ad, "Cpus")),
        gpus=number(value(ad, "GPUs")),
        memory_mib=number(value(ad, "Memory")),
        withheld_mib=number(value(ad, "MemwatchWithheld")),
        used_mib=number(value(ad, "RecentRealMemoryUsage")),
        job=text("JobId"),
        owner=text("RemoteUser"),
        closed=None if text("JobId") else offers.closed_by_site(ad),
        loan_room_mib=number(value(ad, "MemwatchLoanRoom")),
    )
