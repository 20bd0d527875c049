"""Why one job is not starting."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from ..condor import history, victims
from ..condor.ads import (
    IS_IDLE,
    STATUSES,
    UNIVERSES_WITHOUT_NODES,
    Ad,
    JobId,
    job_name,
    number,
    value,
)
from ..condor.daemons import Daemons
from ..condor.deadline import in_own_child_process
from ..condor.jobad import JobAd
from ..condor.naming import ScheddName
from ..condor.streams import Listener
from ..errors import MemwatchError
from ..jobs import advice, capacity, fromad, held
from ..jobs.runs import NODE_SHORT
from ..jobs.schedd import is_dag
from ..text import size
from .limits import Limits
from .survey import NEXT_STEPS, NodeCause, Survey

_OF_MEMORY = ("loan", "real-memory", "slot-memory")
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


class Answer(NamedTuple):
    job: str
    status: str
    request_memory_mib: float | None
    summary: str
    note: str | None
    nodes: Sequence[NodeCause]
    memory_trouble: str | None = None  # If a lack of memory ended its last run: whose fault.
    held_commands: Sequence[str] = ()
    dag_node: str | None = None


class Explainer:
    """Answers for any number of jobs, and asks the pool each question only once."""

    def __init__(self, daemons: Daemons, survey: Survey) -> None:
        self._daemons, self._survey, self._limits = daemons, survey, Limits(daemons)

    def answer(self, job: Ad) -> Answer:
        status = STATUSES.get(value(job, "JobStatus"), "unknown")
        victim = self._as_victim(job, status)
        answer = Answer(
            job=job_name(job),
            status=status,
            request_memory_mib=number(value(job, "RequestMemory")),
            summary=_why_no_node_matters(job, status, self._daemons.asked_schedd) or "",
            note=None,
            nodes=[],
            memory_trouble=NODE_SHORT if victim else None,
            dag_node=JobAd.of(job).string("DAGNodeName") or None,
        )
        if not answer.summary:
            answer = self._by_nodes(answer, job)
        elif status == "held":
            answer = self._if_held_for_memory(answer, job, is_victim=bool(victim))
        story = f" Its last run was cut short: {victim.story}." if victim else ""
        return answer._replace(summary=answer.summary + story)

    @functools.cached_property
    def _victims(self) -> dict[str, list[victims.ListedVictim]]:
        try:
            return in_own_child_process(lambda: victims.by_job(self._daemons))
        except MemwatchError:  # The answer stands without the nodes' word.
            return {}

    def _as_victim(self, job: Ad, status: str) -> victims.ListedVictim | None:
        """The node's word on the job's last run, if a shortage ended that."""
        started_at, ended_at = (
            number(value(job, name)) for name in ("JobCurrentStartDate", "EnteredCurrentStatus")
        )
        if started_at is None or ended_at is None or status in ("running", "suspended"):
            return None
        found = self._victims.get(job_name(job))
        if not found:
            return None
        run = fromad.record_of(JobAd.of(job)).last_run
        for victim in reversed(found):
            if not victim.agrees_with(run.was_sigkilled, run.was_oom_killed):
                continue
            # An idle job may have been released since, and a held one held for something else.
            is_last = victim.ended_run(started_at, victim.time if status == "idle" else ended_at)
            if is_last and victim.global_id == value(job, "GlobalJobId"):
                return victim
        return None

    def _by_nodes(self, answer: Answer, job: Ad) -> Answer:
        surveyed = self._survey.of(job)
        if all(node.too_big for node in surveyed):
            return answer._replace(summary=self._too_big(job, surveyed), nodes=surveyed)
        fitting, limit = sum(node.cause == "fits" for node in surveyed), self._limits.on(job)
        if not fitting:
            also = f" The negotiator holds it back too: {limit}." if limit else ""
            summary = f"No node will take it now.{also}"
            return answer._replace(summary=summary, nodes=surveyed, note=_note_on_cache(surveyed))
        summary = f"It fits on {fitting} of {len(surveyed)} nodes."
        if limit:
            summary = f"The negotiator holds it back: {limit}."
            step = NEXT_STEPS["negotiator"]
            surveyed[:fitting] = [
                node._replace(cause="negotiator", detail=limit, next_step=step)
                for node in surveyed[:fitting]
            ]
        return answer._replace(summary=summary, nodes=surveyed)

    def _too_big(self, job: Ad, surveyed: Sequence[NodeCause]) -> str:
        may_flock = bool(value(job, "FlockTo")) or self._schedd_flocks
        ending = ", but the job may flock to another pool." if may_flock else "."
        if not surveyed:
            return f"The pool has no nodes{ending}"
        if may_flock is False:
            ending = ", and will never start as it is."
        return f"It is too big for any node in this pool{ending}"

    @functools.cached_property
    def _schedd_flocks(self) -> bool | None:
        """This is None if the schedd does not say."""
        try:
            return bool(in_own_child_process(lambda: self._daemons.schedd_setting(_FLOCK_HOSTS)))
        except MemwatchError:
            return None

    def _if_held_for_memory(self, answer: Answer, job: Ad, is_victim: bool) -> Answer:
        record = fromad.record_of(JobAd.of(job))
        if not record.is_held_for_memory:
            return answer
        if is_victim:
            record.runs[-1].blame_node()
        record.in_commands = self._daemons.asked_schedd
        advised_mib, advised = advice.for_job(record)
        trouble, commands = record.memory_trouble, held.commands([record])
        largest_mib = capacity.largest_if_below(self._daemons, advised_mib or 0)
        return answer._replace(
            summary=_held_for_memory(job, trouble, advised, commands) or answer.summary,
            note=capacity.warning(advised_mib or 0, largest_mib),
            memory_trouble=trouble,
            held_commands=commands,
        )


def find(daemons: Daemons, job_id: JobId) -> Ad:
    """The job's ad. That of a cluster is its first idle job's, if it has one."""
    is_idle = f"{job_id.constraint} && {IS_IDLE}"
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


def _why_no_node_matters(job: Ad, status: str, schedd: ScheddName) -> str | None:
    if status == "held":
        release = schedd.command("condor_release", job_name(job))
        return f"It is held: {value(job, 'HoldReason')}. Put that right, then run `{release}`."
    if status == "running" and is_dag(JobAd.of(job)):
        return "It is a running DAG, and none of its nodes is idle or held."
    if status in ("running", "suspended"):
        return f"It is already {status}, on {value(job, 'RemoteHost') or 'the submit host'}."
    if status != "idle":
        command = schedd.command("condor_memwatch job", job_name(job))
        return f"It is {status}; `{command}` shows what it used."
    if value(job, "JobUniverse") in UNIVERSES_WITHOUT_NODES:
        return "It is a scheduler, grid or local job, which no node of this pool runs."
    return None


def _note_on_cache(surveyed: Sequence[NodeCause]) -> str | None:
    """Users who see little free memory on a node take its cache for the cause."""
    for node in surveyed:
        if node.cause in _OF_MEMORY and not node.too_big and node.available_mib is not None:
            return (
                "Page cache is not the cause: HTCondor ignores it, and it already counts as "
                f"available ({size(node.available_mib)} on {node.node})."
            )
    return None
