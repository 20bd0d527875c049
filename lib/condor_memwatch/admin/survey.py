"""What each node of the pool says to a job. The slots are fetched once, for any number of jobs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from ..condor.ads import Ad, share_equal_expressions
from ..condor.daemons import Daemons
from . import causes, nodes

NEXT_STEPS = {
    "fits": "wait for a negotiation cycle; if it stays idle, see condor_userprio",
    "negotiator": "wait for jobs under the same limit to end, or ask the admin to raise it",
    "loan": "wait until running jobs end or have shown their need, or lower request_memory",
    "real-memory": "ask for less memory, or have the admin free what is held outside HTCondor",
    "stale": "have the admin run `condor_memwatch check` on the node",
    "slot-memory": "wait for other jobs to end, or lower request_memory",
    "cpus": "wait for other jobs to end, or lower request_cpus",
    "other-resources": "wait for other jobs to end, or lower request_disk or request_gpus",
    "start-policy": "see `condor_status -af:r Start NODE`, or ask the admin",
    "owner": "wait until the machine's owner has left it idle",
    "draining": "wait until the node is back in service",
    "job-requirements": "relax the job's requirements, with condor_qedit or a new submit",
}
# These are for a node that would not take the smallest job either.
_NO_ROOM = {
    "real-memory": "wait, or have the admin free what is held outside HTCondor; no job fits now",
    "loan": "wait until running jobs end or have shown their need",
    **dict.fromkeys(("slot-memory", "cpus", "other-resources"), "wait for other jobs to end"),
}


class NodeCause(NamedTuple):
    node: str
    cause: str
    detail: str
    next_step: str
    too_big: bool
    available_mib: float | None
    outside_mib: float | None
    headroom_mib: float | None


class Survey:
    def __init__(self, daemons: Daemons, jobs: Sequence[Ad]) -> None:
        """It can be asked about any job whose requirements are those of one of `jobs`."""
        self._daemons, self._jobs = daemons, jobs
        self._taken: dict[str, list[Ad]] = {}

    @functools.cached_property
    def _projection(self) -> list[str]:
        return sorted(set(nodes.ATTRIBUTES).union(*map(causes.slot_attributes, self._jobs)))

    @functools.cached_property
    def _nodes(self) -> list[tuple[nodes.Node, list[Ad]]]:
        share_equal_expressions()
        by_node = nodes.by_node(self._daemons.slots(nodes.FIRST_OR_FREE, self._projection))
        return [(nodes.describe(name, slots), slots) for name, slots in by_node.items()]

    def job_attributes(self) -> set[str]:
        """What the slots' policies read of a job."""
        slots = (slot for _, slots in self._nodes for slot in slots)
        return {name for slot in slots for name in causes.references(slot)}

    def of(self, job: Ad) -> list[NodeCause]:
        """Each node's cause, the nearest to running the job first."""
        matcher = causes.Matcher(job)
        found = {node.node: (node, matcher.nearest(slots, node)) for node, slots in self._nodes}
        # A taken slot matters only if it would suit the job, and the others would not.
        unsuited = {
            name
            for name, (node, best) in found.items()
            if best.rank > causes.best_if_taken(node).rank
        }
        self._fetch_taken(unsuited - self._taken.keys())
        for name in filter(self._taken.get, unsuited):
            node, best = found[name]
            found[name] = node, causes.best_of([best, matcher.nearest(self._taken[name], node)])
        surveyed = [_node_cause(node, best) for node, best in found.values()]
        return sorted(
            surveyed, key=lambda n: (n.too_big, causes.ORDER.index(n.cause), n.next_step, n.node)
        )

    def _fetch_taken(self, names: set[str]) -> None:
        found = nodes.taken_static_slots(self._daemons, names, self._projection)
        self._taken |= {name: found.get(name, []) for name in names}


def _node_cause(node: nodes.Node, best: causes.SlotCause) -> NodeCause:
    return NodeCause(
        node=node.node,
        cause=best.cause,
        detail=best.detail,
        next_step=_next_step(best),
        too_big=best.too_big,
        available_mib=node.available_mib,
        outside_mib=node.outside_mib,
        headroom_mib=node.headroom_mib,
    )


def _next_step(best: causes.SlotCause) -> str:
    if best.too_big and best.is_shut:
        return "look to other nodes; this one is too small, and takes no job now"
    if best.needs_own_place:
        return "wait until a job that has a place of its own ends"
    if not (best.too_big or best.has_room):
        return _NO_ROOM.get(best.cause, NEXT_STEPS[best.cause])
    if best.wants_more:
        return "lower the free memory that the job's requirements ask for"
    if best.too_big:  # Even on a busy node, to wait would not help.
        return "ask for less: it would not fit even if the node were empty"
    return NEXT_STEPS[best.cause]
