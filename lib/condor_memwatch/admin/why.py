"""Why a job is not starting, node by node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..condor import history, victims
from ..condor.ads import (
    STATUSES,
    UNIVERSES_WITHOUT_NODES,
    Ad,
    JobId,
    htcondor2,
    job_name,
    number,
    share_equal_expressions,
    value,
)
from ..condor.daemons import Daemons
from ..condor.deadline import in_own_child_process
from ..condor.jobad import JobAd
from ..condor.streams import Listener
from ..errors import MemwatchError
from ..jobs import advice, fromad, held
from ..jobs.runs import NODE_SHORT
from ..text import size
from . import causes, nodes

NEXT_STEPS = {
    "fits": "wait for a negotiation cycle; if it stays idle, see condor_userprio and any limits",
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
_FLOCK_HOSTS = "FLOCK_COLLECTOR_HOSTS"  # This is FLOCK_TO, unless the admin has set it.
_FROM_HISTORY = (
    "ClusterId",
    "ProcId",
    "JobStatus",
    "RequestMemory",
    "GlobalJobId",
    "JobCurrentStartDate",
    "EnteredCurrentStatus",
    "ExitBySignal",
    "ExitSignal",
    "ExitCode",
)


class NodeCause(NamedTuple):
    node: str
    cause: str
    detail: str
    next_step: str
    too_big: bool
    available_mib: float | None
    outside_mib: float | None
    headroom_mib: float | None


class Answer(NamedTuple):
    job: str
    status: str
    request_memory_mib: float | None
    summary: str
    note: str | None
    nodes: Sequence[NodeCause]
    memory_trouble: str | None = None  # If a lack of memory ended its last run: whose fault.
    held_commands: Sequence[str] = ()


def explain(daemons: Daemons, job_id: JobId) -> Answer:
    job = _find(daemons, job_id)
    status = STATUSES.get(value(job, "JobStatus"), "unknown")
    summary = _why_no_node_matters(job, status)
    surveyed = [] if summary else _survey(daemons, job)
    summary = summary or _summary(daemons, job, surveyed)
    victim = _as_victim(daemons, job, status)
    trouble, commands = NODE_SHORT if victim else None, []
    if status == "held" and (record := fromad.record_of(JobAd.of(job))).is_held_for_memory:
        if victim:
            record.runs[-1].blame_node()
        advised = advice.for_job(record)
        trouble = record.memory_trouble
        commands = held.commands([record])
        summary = _held_for_memory(job, trouble, advised.reason, commands) or summary
    if victim:
        summary += f" Its last run was cut short: {victim.story}."
    return Answer(
        job=job_name(job),
        status=status,
        request_memory_mib=number(value(job, "RequestMemory")),
        summary=summary,
        note=_note_on_cache(surveyed),
        nodes=surveyed,
        memory_trouble=trouble,
        held_commands=commands,
    )


def _find(daemons: Daemons, job_id: JobId) -> Ad:
    is_idle = f"{job_id.constraint} && JobStatus == {htcondor2.JobStatus.IDLE:d}"
    if found := daemons.queued(is_idle, limit=1) or daemons.queued(job_id.constraint, limit=1):
        return found[0]
    listener = Listener()
    if ended := history.newest(daemons, job_id, _FROM_HISTORY, listener):
        return ended.as_classad(list(_FROM_HISTORY))
    raise history.not_found(job_id, listener)


def _held_for_memory(job: Ad, trouble: str | None, advised: str, commands: list[str]) -> str | None:
    if not commands:
        return None
    steps = "Run " + ", then ".join(f"`{command}`" for command in commands) + "."
    if trouble == NODE_SHORT:
        return f"It is held, but need not ask for more. {steps}"
    reason = str(value(job, "HoldReason")).rstrip(". ")
    return f"It is held: {reason}. {advised[0].upper()}{advised[1:]}. {steps}"


def _as_victim(daemons: Daemons, job: Ad, status: str) -> victims.ListedVictim | None:
    """The node's word on the job's last run, if a shortage ended that."""
    started_at, ended_at = (
        number(value(job, name)) for name in ("JobCurrentStartDate", "EnteredCurrentStatus")
    )
    if started_at is None or ended_at is None or status in ("running", "suspended"):
        return None
    try:
        found = in_own_child_process(lambda: victims.by_job(daemons)).get(job_name(job), [])
    except MemwatchError:  # The answer stands without the node's word.
        return None
    if not found:
        return None
    run = fromad.record_of(JobAd.of(job)).last_run
    for victim in reversed(found):
        if not victim.agrees_with(run.was_sigkilled, run.was_oom_killed):
            continue
        # An idle job may have been released since, and a held one may be held for something else.
        is_last = victim.ended_run(started_at, victim.time if status == "idle" else ended_at)
        if is_last and victim.global_id == value(job, "GlobalJobId"):
            return victim
    return None


def _why_no_node_matters(job: Ad, status: str) -> str | None:
    if status == "held":
        release = f"condor_release {job_name(job)}"
        return f"It is held: {value(job, 'HoldReason')}. Put that right, then run `{release}`."
    if status in ("running", "suspended"):
        return f"It is already {status}, on {value(job, 'RemoteHost') or 'the submit host'}."
    if status != "idle":
        return f"It is {status}; `condor_memwatch job {job_name(job)}` shows what it used."
    if value(job, "JobUniverse") in UNIVERSES_WITHOUT_NODES:
        return "It is a scheduler, grid or local job, which no node of this pool runs."
    return None


def _survey(daemons: Daemons, job: Ad) -> list[NodeCause]:
    matcher = causes.Matcher(job)
    share_equal_expressions()
    projection = sorted({*nodes.ATTRIBUTES, *matcher.attributes})
    found = {}
    for name, slots in nodes.by_node(daemons.slots(nodes.FIRST_OR_FREE, projection)).items():
        node = nodes.describe(name, slots)
        found[name] = node, matcher.nearest(slots, node)
    # A taken slot matters only if it would suit the job, and the others would not.
    unsuited = {
        name for name, (node, best) in found.items() if best.rank > causes.best_if_taken(node).rank
    }
    for name, slots in nodes.taken_static_slots(daemons, unsuited, projection).items():
        node, best = found[name]
        found[name] = node, causes.best_of([best, matcher.nearest(slots, node)])
    surveyed = [_node_cause(node, best) for node, best in found.values()]
    return sorted(
        surveyed, key=lambda n: (causes.ORDER.index(n.cause), n.too_big, n.next_step, n.node)
    )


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


def _may_flock(daemons: Daemons, job: Ad) -> bool | None:
    """Whether the job may flock, or None if the schedd does not say."""
    try:
        return bool(
            value(job, "FlockTo")
            or in_own_child_process(lambda: daemons.schedd_setting(_FLOCK_HOSTS))
        )
    except MemwatchError:
        return None


def _summary(daemons: Daemons, job: Ad, surveyed: Sequence[NodeCause]) -> str:
    if all(node.too_big for node in surveyed):
        may_flock = _may_flock(daemons, job)
        ending = ", but the job may flock to another pool." if may_flock else "."
        if not surveyed:
            return f"The pool has no nodes{ending}"
        if may_flock is False:
            ending = ", and will never start as it is."
        return f"It is too big for any node in this pool{ending}"
    fitting = sum(node.cause == "fits" for node in surveyed)
    return (
        f"It fits on {fitting} of {len(surveyed)} nodes."
        if fitting
        else "No node will take it now."
    )


def _note_on_cache(surveyed: Sequence[NodeCause]) -> str | None:
    measured = next((node for node in surveyed if node.available_mib is not None), None)
    if measured is None or any(node.cause == "fits" for node in surveyed):
        return None
    return (
        "Page cache is not the cause: HTCondor ignores it, and it already counts as available "
        f"({size(measured.available_mib)} on {measured.node})."
    )
