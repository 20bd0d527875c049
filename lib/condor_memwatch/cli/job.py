"""`condor_memwatch job`: gathers records from logs and the schedd."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Sequence

import rich.console
import rich.progress

from ..errors import MemwatchError
from ..jobs import eventlog, history, report
from ..jobs.record import Record
from ..pool.daemons import Ad, Daemons, JobId, job_name, value
from . import job_view
from .terminal import print_json, warn

_FOLLOW_S = 4
_AT_REST = ("finished", "removed", "held")
_WARNINGS_SHOWN = 10
_STDERR = rich.console.Console(stderr=True)


def run(options: argparse.Namespace) -> int:
    daemons = Daemons(options.timeout, options.pool, options.name)
    job_ids = [job_id for name in options.jobs if (job_id := JobId.parse(name))]
    logs = [name for name in options.jobs if not JobId.parse(name)]
    if options.follow:
        if logs:
            raise MemwatchError("--follow needs a job number: a log holds no current figures")
        return _follow(daemons, job_ids, options.json)
    warnings: list[str] = []
    from_logs: dict[str, Record] = {}
    for path in logs:
        _read_log(path, from_logs, warnings)
    with _STDERR.status("Asking the schedd") if job_ids else contextlib.nullcontext():
        found = {job_name(ad): ad for job_id in job_ids for ad in history.find(daemons, job_id)}
        ads = list(found.values())
        from_schedd = {record.job: record for record in history.records(daemons, ads)}
    if len(ads) == 1 and not logs and not options.name and (log := history.log_path(ads[0])):
        with contextlib.suppress(MemwatchError):  # it only adds detail
            _read_log(log, from_logs, warnings, only=next(iter(from_schedd)))
    for ad, record in zip(ads, from_schedd.values()):
        if logged := from_logs.get(record.job):
            _add_logged_detail(record, logged, since=value(ad, "QDate") or 0)
    records = list({**from_logs, **from_schedd}.values())
    if not records:
        raise MemwatchError(f"no job's events are in {', '.join(logs)}")
    for warning in warnings:
        warn(warning)
    _present(records, warnings, options.json)
    return 0


def _read_log(
    path: str, records: dict[str, Record], warnings: list[str], only: str | None = None
) -> None:
    flaws = 0

    def note(message: str) -> None:
        nonlocal flaws
        flaws += 1
        if flaws <= _WARNINGS_SHOWN:
            warnings.append(f"{path}: {message}")

    shows_progress = sys.stderr.isatty() and os.path.isfile(path)
    try:
        with rich.progress.open(
            path, "r", encoding="utf-8-sig", errors="replace", description="Reading events",
            console=_STDERR, transient=True, disable=not shows_progress,
        ) as file:  # fmt: skip
            eventlog.read(file, records, note, only)
    except OSError as error:
        raise MemwatchError(f"{path}: {error.strerror}") from None
    except MemwatchError as error:
        raise MemwatchError(f"{path}: {error}") from None
    if flaws > _WARNINGS_SHOWN:
        warnings.append(f"{path}: and {flaws - _WARNINGS_SHOWN} more flaws")


def _add_logged_detail(record: Record, logged: Record, since: float) -> None:
    # An older job of the same number may be in the log. A day allows for time zones.
    record.maxima = tuple(point for point in logged.maxima if point[0] >= since - 86400)
    if record.maxima:
        record.htcondor_peak_mib = max(record.htcondor_peak_mib or 0, record.maxima[-1][1])
        for incident in logged.incidents:
            if not any(known.reason in incident.reason for known in record.incidents):
                record.add_incident(*incident)


def _present(records: Sequence[Record], warnings: list[str], as_json: bool) -> None:
    if not as_json:
        job_view.show(records)
        return
    # A job at a time, so that 100,000 reports are never all in memory.
    for index, record in enumerate(records):
        sys.stdout.write((", " if index else '{"jobs": [') + json.dumps(report.of_job(record)))
    print(
        f'], "summary": {json.dumps(report.of_jobs(records))}, "warnings": {json.dumps(warnings)}}}'
    )


def _follow(daemons: Daemons, job_ids: Sequence[JobId], as_json: bool) -> int:
    """In JSON, one object a line."""

    def ask(source: Callable[[Daemons, JobId], list[Ad]]) -> list[Record]:
        return history.records(
            daemons, [ad for job_id in job_ids for ad in source(daemons, job_id)]
        )

    def print_line(records: Sequence[Record]) -> None:
        print_json({"time": int(time.time()), "jobs": [report.of_job(r) for r in records]})

    series: dict[str, list[tuple[float, float]]] = {}
    # A search of the history is costly, so it waits for the end.
    while active := [r for r in ask(history.in_queue) if r.status not in _AT_REST]:
        if as_json:
            print_line(active)
        for record in [] if as_json else active:
            job_view.show_progress(record)
            if (current := record.sampled.get("current_memory_mib")) is not None:
                series.setdefault(record.job, []).append((time.time(), current))
        time.sleep(_FOLLOW_S)
    if as_json:
        print_line(ask(history.find))
    else:
        job_view.show(ask(history.find), series)
    return 0
