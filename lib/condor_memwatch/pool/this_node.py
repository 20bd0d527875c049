"""The node that we run on: a sample of our own, and what its startd advertises."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Mapping
from typing import NamedTuple

from .. import attributes
from ..agent import snapshot
from ..condor import tools
from ..errors import MemwatchError
from ..publish.classad import Value
from ..sense import consumers
from ..sense.consumers import Consumer
from ..sense.kernel import Kernel

_STARTD_TIMEOUT_S = 10
_OUTSIDERS_LISTED = 5


class NodeReport(NamedTuple):
    node: str
    cgroup: str | None  # the cgroup whose limit is the node's size, if there is one
    total_mib: int | None
    jobs_mib: int | None
    outside_mib: int | None
    available_mib: int | None
    cache_mib: int | None  # the part of `available_mib` that is cache
    taking_jobs: bool
    reason: str | None
    is_advertised: bool  # whether `ad` is the startd's, and not what it would say
    ad: dict[str, Value]
    largest: list[Consumer]  # outside HTCondor
    problems: list[str]


def report(root: str) -> NodeReport:
    kernel = Kernel(root)
    taken = snapshot.take(kernel)
    node, advertised = taken.node, _advertised(taken.macros)
    ad, refusal = advertised or (taken.values, _own_refusal(taken.values))
    reason = refusal or str(ad["MemoryStarvedReason"] or "") or None
    outside_mib = taken.values["NonCondorMemory"]
    absences = {fault.message for fault in node.faults if fault.is_absence}
    return NodeReport(
        socket.gethostname(),
        node.cgroup_path,
        node.ram_mib,
        taken.jobs_mib,
        None if outside_mib is None else int(outside_mib),
        node.available_mib,
        None if node.unused_mib is None else (node.available_mib or 0) - node.unused_mib,
        refusal is None,
        reason,
        advertised is not None,
        ad,
        consumers.largest(kernel, taken.outsiders, _OUTSIDERS_LISTED),
        [complaint for complaint in taken.complaints if complaint not in absences],
    )


def _own_refusal(values: Mapping[str, Value]) -> str | None:
    """Why the gate would take no job, if there were a startd."""
    if values["MemoryStarved"]:
        return str(values["MemoryStarvedReason"])
    return "only the reserve is available" if values["MemoryHeadroom"] == 0 else None


def _advertised(macros: Mapping[str, str]) -> tuple[dict[str, Value], str | None] | None:
    """The startd's ad, and why it takes no job. None if it has nothing to say, or is silent."""
    if "MEMWATCH_HOOKS" not in macros:
        return None
    # A machine without HTCondor need not have the bindings.
    from ..condor.ads import value
    from ..condor.daemons import Daemons
    from . import intake

    with contextlib.suppress(MemwatchError):
        slots = Daemons(_STARTD_TIMEOUT_S).startd_slots(tools.address(macros))
        for slot in slots:
            if "MemorySampleTime" in slot:
                ad = {a.name: value(slot, a.name) for a in attributes.MACHINE}
                return ad, intake.refusal(slots)
    return None
