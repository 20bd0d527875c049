"""Why many jobs are not starting: a user's, a cluster's or a DAG's, grouped by cause."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..condor.ads import IS_HELD, IS_IDLE, Ad, JobId, job_name
from ..condor.daemons import Daemons
from ..condor.jobad import JobAd
from ..condor.streams import Listener
from ..jobs import clearing, fromad, held, schedd
from ..jobs.record import Record
from ..jobs.selection import Selection
from . import causes, limits, why
from .survey import Survey
from .why import Answer

MOST_SHAPES = 200  # Each is evaluated against every node.
HELD, NO_NODE, NOT_EXAMINED = "held", "no-node", "not-examined"
_OF_ONE_JOB = ("ClusterId", "ProcId", "ServerTime")
_OF_A_SHAPE = ("JobStatus", "JobUniverse", "FlockTo", *causes.OF_A_JOB, *limits.OF_A_JOB)


class WaitingJobs(NamedTuple):
    cause: str
    jobs: list[str]
    example: Answer | None  # This is for the first of them.
    held_commands: Sequence[str] = ()


def of_owner(daemons: Daemons, owner: str) -> list[WaitingJobs]:
    return _grouped(daemons, Selection(owners=[owner]).query.constraint)


def explain(daemons: Daemons, job_id: JobId) -> tuple[Answer, list[WaitingJobs]]:
    """The answer for one job, and for a cluster or a DAG, the groups of its waiting jobs too.

    The one job is a cluster's first idle one, or the first of a DAG's group that matters most.
    """
    job = why.find(daemons, job_id)
    is_dag = schedd.is_dag(JobAd.of(job))
    groups = []
    if is_dag:
        groups = _grouped(daemons, f"{job_id.constraint} || {_nodes_of(daemons, job_id.cluster)}")
    elif job_id.proc is None:
        groups = _grouped(daemons, job_id.constraint)
    for group in groups:
        if group.example and (is_dag or group.example.job == job_name(job)):
            return group.example, groups
    return why.Explainer(daemons, Survey(daemons, [job])).answer(job), groups


def _nodes_of(daemons: Daemons, dag: int) -> str:
    """A constraint for the DAG's nodes, and for those of its sub-DAGs."""
    dags: set[int] = set()
    found = {dag}
    while not found <= dags:
        dags |= found
        constraint = schedd.is_node_of(dags)
        ads = daemons.queued(f"{constraint} && {schedd.MAY_BE_DAG}", ["ClusterId"])
        found = {int(JobAd.of(ad).amount("ClusterId")) for ad in ads}
    return constraint


def _grouped(daemons: Daemons, constraint: str) -> list[WaitingJobs]:
    """Those that will never start come first, then the held ones, and then the most numerous."""
    is_idle = f"({constraint}) && {IS_IDLE}"
    # What the jobs ask of a slot decides what is fetched of the slots, and that of the jobs.
    asking = {ad.printOld(): ad for ad in daemons.queued(is_idle, ["Requirements"])}
    survey = Survey(daemons, [*asking.values()])
    explainer = why.Explainer(daemons, survey)
    groups = _held(daemons, explainer, f"({constraint}) && {IS_HELD}")
    if asking:
        groups += _idle(daemons, explainer, _shapes(daemons, is_idle, survey.job_attributes()))

    def rank(group: WaitingJobs) -> tuple[bool, bool, bool, int]:
        nodes = group.example.nodes if group.example else ()
        can_start = not (nodes and nodes[0].too_big)
        return can_start, group.cause != HELD, group.cause == NOT_EXAMINED, -len(group.jobs)

    return sorted(groups, key=rank)


class _Shape(NamedTuple):
    """Jobs that no node can tell apart."""

    first: Ad
    jobs: list[str]


def _shapes(daemons: Daemons, constraint: str, of_interest: Iterable[str]) -> list[_Shape]:
    """The schedd's own autoclusters would not do, as a job has none before a negotiation."""
    names = {name.lower() for name in (*_OF_A_SHAPE, *of_interest)}
    ignored = {name.lower() for name in _OF_ONE_JOB} - names
    shapes: dict[object, _Shape] = {}
    # The schedd also sends whatever these refer to.
    ads = daemons.queued(constraint, sorted(names | ignored))
    for ad in sorted(ads, key=lambda ad: JobId.require(job_name(ad))):
        parsed = JobAd.of(ad)
        shapes.setdefault(parsed.apart_from(ignored), _Shape(ad, [])).jobs.append(parsed.job)
    return list(shapes.values())


def _idle(daemons: Daemons, explainer: why.Explainer, shapes: list[_Shape]) -> list[WaitingJobs]:
    examined = shapes[:MOST_SHAPES]
    whole = _whole_ads(daemons, [shape.jobs[0] for shape in examined], IS_IDLE)
    groups: dict[object, WaitingJobs] = {}
    for first, jobs in examined:
        answer = explainer.answer(whole.get(jobs[0], first))
        cause, key = NO_NODE, answer.summary
        if answer.nodes:
            nearest = answer.nodes[0]
            cause, key = nearest.cause, nearest.next_step
            if cause in ("negotiator", "job-requirements"):  # Their detail is the cause itself.
                key = nearest.detail
        groups.setdefault((cause, key), WaitingJobs(cause, [], answer)).jobs.extend(jobs)
    if others := [job for shape in shapes[MOST_SHAPES:] for job in shape.jobs]:
        groups[NOT_EXAMINED] = WaitingJobs(NOT_EXAMINED, others, None)
    return [group._replace(jobs=sorted(group.jobs, key=JobId.require)) for group in groups.values()]


def _held(daemons: Daemons, explainer: why.Explainer, constraint: str) -> list[WaitingJobs]:
    ads = [*map(JobAd.of, daemons.queued(constraint, fromad.PROJECTION))]
    ads.sort(key=lambda ad: JobId.require(ad.job))
    records = schedd.Schedd(daemons, Listener()).records(ads)
    clearing.clear(daemons, records, lambda _: None)
    alike: dict[object, list[Record]] = {}
    for ad, record in zip(ads, records):
        cause = record.memory_trouble if record.is_held_for_memory else ad.number("HoldReasonCode")
        alike.setdefault(cause, []).append(record)
    whole = _whole_ads(daemons, [some[0].job for some in alike.values()], IS_HELD)
    return [
        WaitingJobs(
            cause=HELD,
            jobs=[record.job for record in some],
            example=explainer.answer(whole[some[0].job]) if some[0].job in whole else None,
            held_commands=held.commands(some),
        )
        for some in alike.values()
    ]


def _whole_ads(daemons: Daemons, jobs: Sequence[str], still: str) -> dict[str, Ad]:
    if not jobs:
        return {}
    ads = daemons.queued(f"{still} && ({held.constraint(jobs)})")
    return {job_name(ad): ad for ad in ads}
