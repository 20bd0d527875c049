"""Gathers jobs' records from files and from the schedd."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Sequence

from ..condor import adfile, streams
from ..condor.ads import JobId
from ..condor.daemons import Daemons
from ..condor.jobad import JobAd
from ..condor.naming import OWN_SCHEDD
from ..condor.streams import Listener
from ..errors import MemwatchError
from . import clearing, eventlog, fromad, inputs, kinds, merging, projection, schedd, sizing
from .record import Record
from .selection import EVERY_JOB, Selection


def sort_out(names: Iterable[str | int | os.PathLike[str]]) -> tuple[list[JobId], list[str]]:
    """The job numbers among these, and the paths."""
    job_ids, paths = [], []
    for name in names:
        if isinstance(name, os.PathLike):
            paths.append(os.fspath(name))
        elif job_id := JobId.parse(str(name)):
            job_ids.append(job_id)
        else:
            paths.append(str(name))
    return job_ids, paths


def gather(
    daemons: Daemons,
    job_ids: Sequence[JobId],
    paths: Sequence[str],
    selection: Selection = EVERY_JOB,
    listener: Listener | None = None,
    attribute: str = "",
) -> tuple[list[Record], list[str]]:
    """The records, and warnings of what is missing. With no job or path, the schedd's selection.

    `attribute` is one more to read from each ad.
    """
    listener = listener or Listener()
    from_ads, from_logs = _from_files(paths, selection, listener, attribute)
    _name_schedds(daemons, itertools.chain(from_ads, from_logs))
    asked = schedd.Schedd(daemons, listener, attribute)
    ads = [ad for job_id in job_ids for ad in asked.search(job_id, selection)]
    if job_ids or paths:
        from_ads += asked.records(ads)
    else:
        from_ads = asked.records(asked.select(selection.query))
        from_ads.sort(key=lambda record: (record.submitted_at or 0, JobId.parse(record.job)))
    if len(ads) == 1 and not paths and daemons.is_local:
        from_logs = _from_own_log(ads[0], from_ads[0])
    kinds.forget_logs_of_single_jobs(from_logs)
    records = merging.merged(from_ads, from_logs)
    if not records and paths and (selection == EVERY_JOB or listener.warnings):
        raise inputs.nothing_read(paths, listener)
    clearing.clear(daemons, records, listener.warn)
    if len(records) >= sizing.FEWEST_JOBS:  # Fewer get no retries.
        _take_version(asked, records, is_source=not paths)
    return records, list(dict.fromkeys(listener.warnings))


def _from_files(
    paths: Sequence[str], selection: Selection, listener: Listener, attribute: str
) -> tuple[list[Record], list[Record]]:
    from_ads: list[Record] = []
    from_logs: dict[str, Record] = {}
    query = selection.query

    def read(file: inputs.Input, warn: Callable[[str], None]) -> None:
        if not file.is_log:
            ads = adfile.ads(file.chunks(), warn)
            ads = projection.checked(ads, selection.needed_attributes(), warn)
            from_ads.extend(fromad.record_of(ad, attribute) for ad in ads if query.admits(ad))
        elif selection.needs_ads:
            raise MemwatchError("an event log has no job ads for --owner or -constraint to test")
        else:
            eventlog.add(
                file.chunks(), from_logs, warn, log=file.family, written_at=file.written_at
            )

    inputs.read_each(paths, read, listener)
    return from_ads, list(filter(selection.has_time_of, eventlog.distinct(from_logs.values())))


def _name_schedds(daemons: Daemons, from_files: Iterable[Record]) -> None:
    named = functools.cache(daemons.schedd_in_file)
    for record in from_files:
        record.in_commands = named(record.schedd)


def _take_version(asked: schedd.Schedd, records: Sequence[Record], is_source: bool) -> None:
    """The schedd knows best what it takes, as it may have been upgraded since a job ran."""
    for record in records:
        is_its_own = is_source or (record.schedd and record.in_commands == OWN_SCHEDD)
        if is_its_own and asked.takes_retries is not None:
            record.takes_retries = asked.takes_retries


def _from_own_log(ad: JobAd, record: Record) -> list[Record]:
    """It only adds detail, so its flaws are no loss."""
    found: dict[str, Record] = {}
    if path := schedd.log_path(ad):
        with contextlib.suppress(MemwatchError, OSError):
            chunks, written_at = streams.chunks(path, lambda _: None), os.path.getmtime(path)
            eventlog.add(chunks, found, lambda _: None, record.job, written_at=written_at)
    return [logged for logged in found.values() if merging.is_same_job(record, logged)][-1:]
