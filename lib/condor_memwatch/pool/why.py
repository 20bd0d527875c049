"""Why a job is not starting, node by node."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..errors import MemwatchError
from ..text import size
from . import causes, nodes
from .daemons import STATUSES, Ad, Daemons, JobId, job_name, number, value

NEXT_STEPS = {
    "fits": "wait for a negotiation cycle; if it stays idle, see condor_userprio and any limits",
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


@dataclass
class NodeCause:
    node: str
    cause: str
    detail: str
    next_step: str
    too_big: bool
    available_mib: float | None
    outside_mib: float | None
    headroom_mib: float | None


@dataclass
class Answer:
    job: str
    status: str
    request_memory_mib: float | None
    summary: str = ""
    note: str | None = None
    nodes: list[NodeCause] = field(default_factory=list)


def explain(daemons: Daemons, job_id: JobId) -> Answer:
    found = (
        daemons.queued(f"{job_id.constraint} && JobStatus == 1", limit=1)
        or daemons.queued(job_id.constraint, limit=1)
        or daemons.history(job_id, ["ClusterId", "ProcId", "JobStatus", "RequestMemory"])
    )
    if not found:
        raise MemwatchError(f"{job_id} is in neither the queue nor the history")
    job = found[0]
    status = STATUSES.get(value(job, "JobStatus"), "unknown")
    answer = Answer(job_name(job), status, number(value(job, "RequestMemory")))
    if status == "held":
        answer.summary = (
            f"It is held: {value(job, 'HoldReason')}. Put that right, then run "
            f"`condor_release {answer.job}`."
        )
    elif status in ("running", "suspended"):
        answer.summary = (
            f"It is already {status}, on {value(job, 'RemoteHost') or 'the submit host'}."
        )
    elif status != "idle":
        answer.summary = f"It is {status}; `condor_memwatch job {answer.job}` shows what it used."
    elif value(job, "JobUniverse") in (7, 9, 12):
        answer.summary = "It is a scheduler, grid or local job, which no node of this pool runs."
    else:
        _survey(daemons, job, answer)
    return answer


def _survey(daemons: Daemons, job: Ad, answer: Answer) -> None:
    matcher = causes.Matcher(job)
    # The collector adds whatever these attributes refer to.
    projection = {*nodes.ATTRIBUTES, *causes.ATTRIBUTES, *matcher.references}
    projection |= {f"TotalSlot{name}" for name in matcher.references}
    for name, slots in nodes.by_node(daemons.slots(nodes.TOP_LEVEL, sorted(projection))).items():
        node = nodes.describe(name, slots)
        findings = [matcher.explain(slot, node) for slot in slots]
        best = min(findings, key=lambda found: (found.too_big, causes.ORDER.index(found.cause)))
        next_step = (
            "lower the request: it can never fit" if best.too_big else NEXT_STEPS[best.cause]
        )
        answer.nodes.append(
            NodeCause(
                name, best.cause, best.detail, next_step, best.too_big,
                node.available_mib, node.outside_mib, node.headroom_mib,
            )
        )  # fmt: skip
    answer.nodes.sort(key=lambda node: (causes.ORDER.index(node.cause), node.too_big, node.node))

    fitting = sum(node.cause == "fits" for node in answer.nodes)
    if not answer.nodes:
        answer.summary = "The pool has no nodes."
    elif all(node.too_big for node in answer.nodes):
        answer.summary = "It is too big for any node in this pool, and will never start as it is."
    elif fitting:
        answer.summary = f"It fits on {fitting} of {len(answer.nodes)} nodes."
    else:
        answer.summary = "No node will take it now."
    measured = [node for node in answer.nodes if node.available_mib is not None]
    if measured and not fitting:
        answer.note = (
            "Page cache is not the cause: HTCondor ignores it, and it already counts as available "
            f"({size(measured[0].available_mib)} on {measured[0].node})."
        )
