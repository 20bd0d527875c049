"""Splits the node's memory between jobs and the outside, from readings taken together."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ..released import old_fields
from ..sense.jobs import JobReading
from ..sense.node import NodeReading
from ..sense.peers import Peers

NOTICEABLE_MIB = 16


class Shared(NamedTuple):
    """The memory that this startd's jobs draw on, together with those of other startds."""

    ram_mib: int
    available_mib: int
    held_mib: int  # by all their jobs, each up to its request
    others_mib: int  # the RAM that the other startds' slots stand for

    @property
    def for_requests_mib(self) -> int:
        return self.available_mib + self.held_mib


@old_fields(reachable_mib="for_jobs_mib", promisable_mib="for_requests_mib")
class Census(NamedTuple):
    outside_mib: int
    for_jobs_mib: int  # what is available, plus what jobs hold
    for_requests_mib: int  # the same, but each job counts only up to its request
    held_mib: Mapping[str, int]  # by job
    provisional: bool = False  # it counts on pages that an exiting job has yet to free
    awaited_mib: int = 0  # those pages
    available_mib: int = 0
    shared: Shared | None = None
    unexplained_mib: int = 0  # what has gone since, to jobs or to the outside

    @property
    def overrun_mib(self) -> int:
        """What jobs hold beyond their requests."""
        return self.for_jobs_mib - self.for_requests_mib


def take(
    node: NodeReading,
    jobs: Sequence[JobReading] | None,
    requests_mib: Mapping[str, int],
    last: Census | None = None,
    peers: Peers | None = None,
) -> Census | None:
    if jobs is None or node.ram_mib is None or node.available_mib is None or node.used_mib is None:
        return None
    held_mib = {job.key: job.held_kib // 1024 for job in jobs}
    held, within_requests = sum(held_mib.values()), _within_requests_mib(held_mib, requests_mib)
    shared = None
    if peers:
        ram_mib, available_mib = node.ram_mib, node.available_mib
        if node.host and not peers.share_our_limit:
            ram_mib, available_mib = node.host
        shared = Shared(ram_mib, available_mib, within_requests + peers.held_mib, peers.claims_mib)
    census = Census(
        max(node.used_mib - held, 0),
        min(node.available_mib + held, node.ram_mib),
        min(node.available_mib + within_requests, node.ram_mib),
        held_mib,
        available_mib=node.available_mib,
        shared=shared,
    )
    return census if last is None or last.provisional else _allow_for_exits(census, last)


def doubt(
    census: Census, available_mib: int, ended: Collection[str], requests_mib: Mapping[str, int]
) -> Census:
    """Only a scan can tell who took memory. Until the next, the outside is taken to have it."""
    freed_mib = {key: mib for key, mib in census.held_mib.items() if key in ended}
    gone_mib = census.available_mib + _within_requests_mib(freed_mib, requests_mib) - available_mib
    if gone_mib < max(NOTICEABLE_MIB, census.unexplained_mib):
        return census
    return census._replace(unexplained_mib=gone_mib)


def _within_requests_mib(held_mib: Mapping[str, int], requests_mib: Mapping[str, int]) -> int:
    return sum(min(mib, requests_mib.get(key, mib)) for key, mib in held_mib.items())


def _allow_for_exits(census: Census, last: Census) -> Census:
    """An exiting job stops holding its pages a moment before they are free.

    They would look like outside use meanwhile, so they get until the next census to turn up.
    """
    if (now := census.shared) and (then := last.shared):
        in_transit = min(then.held_mib - now.held_mib, then.for_requests_mib - now.for_requests_mib)
        if in_transit > 0:
            awaited = now._replace(available_mib=now.available_mib + in_transit)
            census = census._replace(shared=awaited, provisional=True)
    released = sum(max(mib - census.held_mib.get(key, 0), 0) for key, mib in last.held_mib.items())
    in_transit = min(released, last.for_jobs_mib - last.unexplained_mib - census.for_jobs_mib)
    if in_transit <= 0:
        return census
    return census._replace(
        outside_mib=max(census.outside_mib - in_transit, 0),
        for_jobs_mib=census.for_jobs_mib + in_transit,
        for_requests_mib=census.for_requests_mib + in_transit,
        provisional=True,
        awaited_mib=in_transit,
    )
