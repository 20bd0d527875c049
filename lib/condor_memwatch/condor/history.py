"""The ads of the jobs that have left a schedd's queue."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import MemwatchError
from . import adfile, streams
from .ads import JobId, htcondor2
from .daemons import HISTORY_LIMIT, Daemons
from .jobad import JobAd
from .streams import Listener

_NO_LIMIT = 100_000_000  # From HTCondor 25, the default limit is above this.


class Query(NamedTuple):
    constraint: str = "true"
    since: float | None = None  # No job that ended before this can match.
    containing: str = ""  # Any matching ad has this text in a history file.
    is_single: bool = False  # The newest match is enough.
    is_one_cluster: bool = False  # Then no job ended before any of them was submitted.

    @staticmethod
    def for_job(job_id: JobId) -> Query:
        containing = f"ClusterId = {job_id.cluster}"
        return Query(job_id.constraint, None, containing, job_id.proc is not None, True)

    def knowing(self, match: JobAd | None) -> Query:
        """The same, with a shorter search if one match tells how far back the others can be."""
        submitted_at = match and self.is_one_cluster and match.number("QDate")
        return self._replace(since=submitted_at) if submitted_at else self

    def admits(self, ad: JobAd) -> bool:
        return self.constraint == "true" or ad.evaluate(f"({self.constraint}) && true") is True


def ended(
    daemons: Daemons, query: Query, projection: Sequence[str], listener: Listener
) -> Iterator[JobAd]:
    """The jobs in the history, from its files where possible, since a schedd limits a search."""
    paths = _local_files() if daemons.is_local else []
    if paths:
        yield from _from_files(paths, query, listener)
        return
    ads = daemons.ended(query.constraint, projection, 1 if query.is_single else -1, query.since)
    yield from map(JobAd.of, ads)
    if not (ads and query.is_single):
        _warn_of_limit(daemons, query.knowing(JobAd.of(ads[-1]) if ads else None).since, listener)


def newest(
    daemons: Daemons, job_id: JobId, projection: Sequence[str], listener: Listener
) -> JobAd | None:
    query = Query.for_job(job_id)._replace(is_single=True)
    found = ended(daemons, query, (*projection, "QDate"), listener)
    return max(found, key=lambda ad: ad.amount("QDate"), default=None)


def not_found(job_id: JobId, listener: Listener) -> MemwatchError:
    if listener.warnings:
        doubt = listener.warnings[-1]
        return MemwatchError(f"{job_id} is not in the queue, and may be in the history: {doubt}")
    return MemwatchError(f"{job_id} is in neither the queue nor the history")


def _local_files() -> list[str]:
    """The newest comes first. A rotated file's name ends in the time of its rotation."""
    current = str(htcondor2.param.get("HISTORY") or "")
    rotated = glob.glob(f"{glob.escape(current)}.[0-9]*T[0-9]*") if current else []
    paths = [*filter(os.path.isfile, [current]), *sorted(rotated, reverse=True)]
    return paths if all(os.access(path, os.R_OK) for path in paths) else []


def _from_files(paths: list[str], query: Query, listener: Listener) -> Iterator[JobAd]:
    paths = [path for path in paths if os.path.getmtime(path) >= (query.since or 0)]
    listener.expect(sum(map(os.path.getsize, paths)))
    for path in paths:
        is_found = False
        with listener.reading(path) as warn:
            for ad in adfile.ads(streams.chunks(path, listener.advance), warn, query.containing):
                if query.admits(ad):
                    is_found = True
                    yield ad
        if is_found and query.is_single:
            return


def _warn_of_limit(daemons: Daemons, since: float | None, listener: Listener) -> None:
    """Warns if the schedd has stopped at its limit, which it does without a word."""
    if any(HISTORY_LIMIT in warning for warning in listener.warnings):
        return
    try:
        limit = daemons.history_limit()
        if (
            not 0 < limit < _NO_LIMIT
            or len(daemons.ended("true", ["ProcId"], limit, since)) < limit
        ):
            return
    except MemwatchError as error:
        listener.warn(f"cannot tell if the whole history was searched: {error}")
        return
    listener.warn(
        f"the schedd searches only its newest {limit} records ({HISTORY_LIMIT}); "
        "for older ones, run this on its host, or on its history files"
    )
