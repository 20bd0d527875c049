"""Splits the node's memory between jobs and the outside, from readings taken together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..released import old_fields
from ..sense.jobs import JobReading
from ..sense.node import NodeReading


@old_fields(reachable_mib="for_jobs_mib", promisable_mib="for_requests_mib")
class Census(NamedTuple):
    outside_mib: int
    for_jobs_mib: int  # what is available, plus what jobs hold
    for_requests_mib: int  # the same, but each job counts only up to its request
    held_mib: Mapping[str, int]  # by job
    provisional: bool = False  # it counts on pages that an exiting job has yet to free


def take(
    node: NodeReading,
    jobs: Sequence[JobReading] | None,
    requests_mib: Mapping[str, int],
    last: Census | None = None,
) -> Census | None:
    if jobs is None or node.ram_mib is None or node.available_mib is None or node.used_mib is None:
        return None
    held_mib, within_requests_mib = {}, 0
    for job in jobs:
        estimate = job.held_kib // 1024
        request = requests_mib.get(job.key, estimate)
        # The estimate may count shared pages twice, so it is believed only up to the request.
        held_mib[job.key] = max(job.surely_held_kib // 1024, min(estimate, request))
        within_requests_mib += min(estimate, request)
    held = sum(held_mib.values())
    census = Census(
        max(node.used_mib - held, 0),
        min(node.available_mib + held, node.ram_mib),
        min(node.available_mib + within_requests_mib, node.ram_mib),
        held_mib,
    )
    return census if last is None or last.provisional else _allow_for_exits(census, last)


def _allow_for_exits(census: Census, last: Census) -> Census:
    """An exiting job stops holding its pages a moment before they are free.

    They would look like outside use meanwhile, so they get until the next census to turn up.
    """
    released = sum(max(mib - census.held_mib.get(key, 0), 0) for key, mib in last.held_mib.items())
    in_transit = min(released, last.for_jobs_mib - census.for_jobs_mib)
    if in_transit <= 0:
        return census
    return Census(
        max(census.outside_mib - in_transit, 0),
        census.for_jobs_mib + in_transit,
        census.for_requests_mib + in_transit,
        census.held_mib,
        provisional=True,
    )
