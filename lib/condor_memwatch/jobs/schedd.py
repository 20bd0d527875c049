"""Jobs' ads from the schedd's queue and history, and their records."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator

from ..condor import history
from ..condor.ads import Ad, JobId, number, value
from ..condor.daemons import Daemons
from ..condor.deadline import side_by_side
from ..condor.history import Query
from ..condor.jobad import JobAd
from ..condor.streams import Listener
from ..errors import MemwatchError
from . import submitfile
from .fromad import PROJECTION, record_of
from .record import Record
from .selection import EVERY_JOB, Selection

_MOST_ASKED_LIVE = 20
_SCHEDULER_UNIVERSE = 7
MAY_BE_DAG = f"JobUniverse == {_SCHEDULER_UNIVERSE}"


class Schedd:
    def __init__(self, daemons: Daemons, listener: Listener, attribute: str = "") -> None:
        """`attribute` is one more to read from each ad."""
        self._daemons, self._listener, self._attribute = daemons, listener, attribute
        self._projection = (*PROJECTION, attribute) if attribute else PROJECTION

    def in_queue(self, job_id: JobId) -> list[JobAd]:
        return list(map(JobAd.of, self._daemons.queued(job_id.constraint, self._projection)))

    def search(self, job_id: JobId, selection: Selection = EVERY_JOB) -> list[JobAd]:
        """A job, a cluster's jobs, or a DAG's nodes."""
        chosen, query = selection.query.constraint, Query.for_job(job_id)
        ads = _newest(self.select(query._replace(constraint=f"{query.constraint} && {chosen}")))
        if not job_id.proc and all(map(is_dag, ads)):  # With no ads, DAGMan's own may be gone.
            since = ads[0].number("QDate") if ads else None
            ads = self._nodes(job_id.cluster, chosen, since) or ads
        if not ads and selection != EVERY_JOB and not self._listener.warnings:
            raise MemwatchError(f"nothing in the queue or the history is {job_id} and is selected")
        if not ads:
            raise history.not_found(job_id, self._listener)
        return ads

    def select(self, query: Query) -> Iterator[JobAd]:
        """The jobs that match. The queue comes first, so one that ends meanwhile is found once."""
        queued = set()
        for ad in map(JobAd.of, self._daemons.queued(query.constraint, self._projection)):
            queued.add(_identity(ad))
            query = query.knowing(ad)
            yield ad
        if not (queued and query.is_single):
            for ad in history.ended(self._daemons, query, self._projection, self._listener):
                if not queued or _identity(ad) not in queued:
                    yield ad

    def _nodes(self, dag: int, chosen: str, since: float | None) -> list[JobAd]:
        """The DAGs' nodes. One may be a DAG in turn, and each level takes one search."""
        nodes: list[JobAd] = []
        dags, seen = {dag}, set[int]()
        while dags := dags - seen:
            seen |= dags
            constraint = f"{is_node_of(dags)} && ({MAY_BE_DAG} || {chosen})"
            containing = f"DAGManJobId = {min(dags) if len(dags) == 1 else ''}"
            found = list(self.select(Query(constraint, since, containing)))
            nodes += [ad for ad in found if not is_dag(ad)]
            dags = {int(ad.amount("ClusterId")) for ad in found if is_dag(ad)}
        return _newest(nodes)

    @functools.cached_property
    def takes_retries(self) -> bool | None:
        return submitfile.takes_retries(self._daemons.if_quick(Daemons.schedd_version) or "")

    def records(self, ads: Iterable[JobAd]) -> list[Record]:
        """The schedd's figures for a running job are minutes old, so a few startds are asked."""
        found, running = [], []
        for ad in ads:
            record = record_of(ad, self._attribute)
            record.in_commands = self._daemons.asked_schedd
            found.append(record)
            if record.status in ("running", "suspended") and ad.string("RemoteHost"):
                running.append((record, ad.string("RemoteHost")))
        if len(running) <= _MOST_ASKED_LIVE:
            asks = (functools.partial(self._daemons.slot_now, name) for _, name in running)
            for (record, _), slot in zip(running, side_by_side(asks)):
                _take_live_figures(record, slot)
        return found


def _take_live_figures(record: Record, slot: Ad | None) -> None:
    if slot is None:
        record.is_node_silent = True
    elif value(slot, "GlobalJobId") == record.global_id:
        record.take_samples(lambda name: number(value(slot, name)))
        record.is_borrower = _is_borrower(slot)
        record.waits_for_cores = value(slot, "MemwatchGivesWay") is True


def _is_borrower(slot: Ad) -> bool | None:
    """Whether its job borrows. A node that lends and does not say has a release before 1.9."""
    said = value(slot, "MemwatchIsBorrower")
    if isinstance(said, bool):
        return said
    return None if value(slot, "MemwatchMode") == "lend" else False


def _identity(ad: JobAd) -> tuple[str, float | None]:
    return ad.job, ad.number("QDate")


def _newest(ads: Iterable[JobAd]) -> list[JobAd]:
    """The newest ad of each number, which an older job may have had too."""
    kept: dict[tuple[float, float], JobAd] = {}
    for ad in ads:
        key = ad.amount("ClusterId"), ad.amount("ProcId")
        if key not in kept or ad.amount("QDate") > kept[key].amount("QDate"):
            kept[key] = ad
    return [kept[key] for key in sorted(kept)]


def is_dag(ad: JobAd) -> bool:
    return ad.number("JobUniverse") == _SCHEDULER_UNIVERSE and "dagman" in ad.string("Cmd")


def is_node_of(dags: Iterable[int]) -> str:
    return f"member(DAGManJobId, {{{', '.join(map(str, dags))}}})"


def log_path(ad: JobAd) -> str | None:
    log = ad.string("UserLog")
    path = os.path.join(ad.string("Iwd"), log)
    return path if log and os.path.isfile(path) and os.access(path, os.R_OK) else None
