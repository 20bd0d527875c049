"""The public API, which `condor_memwatch` itself exports. docs/api.md is its manual."""

from __future__ import annotations

import os
from typing import NamedTuple

from .admin import nodes, this_node, waiting
from .admin.nodes import Node as Node
from .admin.survey import NodeCause as NodeCause
from .admin.this_node import NodeReport as NodeReport
from .admin.waiting import WaitingJobs as WaitingJobs
from .admin.why import Answer as Answer
from .condor.ads import JobId
from .condor.daemons import Daemons
from .condor.deadline import DEFAULT_TIMEOUT_S, in_child_process
from .errors import MemwatchError
from .jobs import capacity, groups, kinds, report, sources
from .jobs.groups import JobGroup as JobGroup
from .jobs.report import JobUsage as JobUsage
from .jobs.selection import own_name


class UsageReport(NamedTuple):
    jobs: list[JobUsage]
    recommended_request_mib: int | None  # This is enough for all of them.
    warnings: list[str]  # What could not be read.
    groups: list[JobGroup]
    largest_slot_mib: float | None = None  # This is given only if some advice is above it.


def read_node(root: str | os.PathLike[str] = "/") -> NodeReport:
    """Where this node's memory is, and whether it takes jobs. `root` stands in for /."""
    return this_node.report(os.fspath(root))


def list_pool(
    constraint: str | None = None, *, pool: str | None = None, timeout_s: float = DEFAULT_TIMEOUT_S
) -> list[Node]:
    """Every node, worst first; or those with a slot for which `constraint` is true."""
    constraints = [] if constraint is None else [constraint]
    return in_child_process(lambda: nodes.worst_first(Daemons(timeout_s, pool), constraints))


def explain_job(
    job: str | int,
    *,
    pool: str | None = None,
    schedd: str | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> Answer:
    """Why a job, a cluster's first idle job, or a DAG's node is not starting."""
    job_id = JobId.require(str(job))
    return in_child_process(lambda: waiting.explain(Daemons(timeout_s, pool, schedd), job_id)[0])


def explain_jobs(
    cluster: str | int | None = None,
    *,
    pool: str | None = None,
    schedd: str | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> list[WaitingJobs]:
    """Your idle and held jobs, or a cluster's or a DAG's, grouped by cause."""
    daemons = Daemons(timeout_s, pool, schedd)
    if cluster is None:
        return in_child_process(lambda: waiting.of_owner(daemons, own_name()))
    job_id = JobId.require(str(cluster))._replace(proc=None)
    return in_child_process(lambda: waiting.explain(daemons, job_id)[1])


def read_usage(
    *jobs_or_logs: str | int | os.PathLike[str],
    pool: str | None = None,
    schedd: str | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    by: str = "auto",
) -> UsageReport:
    """What jobs really used. A string that is no job number, and any path, is a file or folder."""
    if not jobs_or_logs:
        raise MemwatchError("give at least one job number or event log")
    group_by = kinds.GroupBy.parse(by)
    job_ids, paths = sources.sort_out(jobs_or_logs)

    def read() -> UsageReport:
        daemons = Daemons(timeout_s, pool, schedd)
        records, warnings = sources.gather(daemons, job_ids, paths, attribute=group_by.attribute)
        grouped = groups.of(records, group_by)
        return UsageReport(
            jobs=[report.usage_of(record) for record in records],
            recommended_request_mib=grouped.enough_for_all.request_mib,
            warnings=warnings,
            groups=grouped.groups,
            largest_slot_mib=capacity.for_groups(daemons, grouped.groups),
        )

    return in_child_process(read)
