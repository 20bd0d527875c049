"""Gathers jobs' records from event logs and from the schedd."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TextIO

from ..condor.ads import JobId, job_name, value
from ..condor.daemons import Daemons
from ..errors import MemwatchError
from . import clearing, eventlog, history
from .record import Record

Opener = Callable[..., AbstractContextManager[TextIO]]  # called as `open` is

_WARNINGS_A_LOG = 10


def sort_out(names: Iterable[str | int | os.PathLike[str]]) -> tuple[list[JobId], list[str]]:
    """The job numbers among these, and the paths of logs."""
    job_ids, logs = [], []
    for name in names:
        if isinstance(name, os.PathLike):
            logs.append(os.fspath(name))
        elif job_id := JobId.parse(str(name)):
            job_ids.append(job_id)
        else:
            logs.append(str(name))
    return job_ids, logs


def gather(
    daemons: Daemons,
    job_ids: Sequence[JobId],
    logs: Sequence[str],
    is_remote: bool,
    open_log: Opener = open,
) -> tuple[list[Record], list[str]]:
    """The records, and warnings of flaws in the logs. A remote schedd's logs are not here."""
    warnings: list[str] = []
    from_logs: dict[str, Record] = {}
    read_log = functools.partial(_read_log, open_log, from_logs, warnings)
    for path in logs:
        read_log(path)
    found = {job_name(ad): ad for job_id in job_ids for ad in history.find(daemons, job_id)}
    ads = list(found.values())
    from_schedd = {record.job: record for record in history.records(daemons, ads)}
    if len(ads) == 1 and not logs and not is_remote and (log := history.log_path(ads[0])):
        with contextlib.suppress(MemwatchError):  # the job's own log only adds detail
            read_log(log, only=next(iter(from_schedd)))
    for ad, record in zip(ads, from_schedd.values()):
        if logged := from_logs.get(record.job):
            _add_logged_detail(record, logged, since=value(ad, "QDate") or 0)
    records = list({**from_logs, **from_schedd}.values())
    if not records:
        raise MemwatchError(f"no job's events are in {', '.join(logs)}")
    clearing.clear(daemons, records, warnings.append)
    return records, warnings


def _read_log(
    open_log: Opener,
    records: dict[str, Record],
    warnings: list[str],
    path: str,
    only: str | None = None,
) -> None:
    flaws = 0

    def note(message: str) -> None:
        nonlocal flaws
        flaws += 1
        if flaws <= _WARNINGS_A_LOG:
            warnings.append(f"{path}: {message}")

    try:
        with open_log(path, "r", encoding="utf-8-sig", errors="replace") as file:
            eventlog.read(file, records, note, only)
    except OSError as error:
        raise MemwatchError(f"{path}: {error.strerror}") from None
    except MemwatchError as error:
        raise MemwatchError(f"{path}: {error}") from None
    if flaws > _WARNINGS_A_LOG:
        warnings.append(f"{path}: and {flaws - _WARNINGS_A_LOG} more flaws")


def _add_logged_detail(record: Record, logged: Record, since: float) -> None:
    # An older job of the same number may be in the log. A day allows for time zones.
    record.maxima = tuple(point for point in logged.maxima if point[0] >= since - 86400)
    if record.maxima:
        record.htcondor_peak_mib = max(record.htcondor_peak_mib or 0, record.maxima[-1][1])
        for incident in logged.incidents:
            if not any(known.reason in incident.reason for known in record.incidents):
                record.add_incident(*incident)
        record.incidents = tuple(sorted(record.incidents, key=lambda incident: incident.at or 0))
