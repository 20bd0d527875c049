"""`condor_memwatch job`."""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Sequence

from ..condor.ads import JobId
from ..condor.daemons import Daemons
from ..condor.streams import Listener
from ..errors import MemwatchError
from ..jobs import capacity, groups, kinds, report, sources
from ..jobs.groups import Grouped
from ..jobs.record import Record
from ..jobs.schedd import Schedd
from ..jobs.selection import EVERY_JOB, own_name
from . import job_view, progress, reading, spreadsheet
from .terminal import print_json, warn

_FOLLOW_S = 4
_AT_REST = ("finished", "removed", "held")
_RECENT_S = 7 * 86400
_NOT_IN_CSV = ("pss_note", "incidents", "release_command", "held_commands", "runs")


def run(options: argparse.Namespace) -> int:
    daemons = Daemons(options.timeout, options.pool, options.name)
    job_ids, paths = sources.sort_out(options.jobs)
    selection, group_by = reading.selection_of(options), kinds.GroupBy.parse(options.by)
    if options.follow:
        if paths or not job_ids:
            raise MemwatchError("--follow needs a job number: a file holds no current figures")
        if options.csv or selection != EVERY_JOB:
            raise MemwatchError("--follow takes no --csv, --owner, -constraint, --since or --until")
        return _follow(daemons, job_ids, options.json)
    if not (options.jobs or selection.needs_ads):
        selection = selection._replace(owners=[own_name()])
        if selection.since is None:
            selection = selection._replace(since=(selection.until or time.time()) - _RECENT_S)
    with progress.bar() as listener:
        records, warnings = sources.gather(
            daemons, job_ids, paths, selection, listener, group_by.attribute
        )
    for warning in warnings:
        warn(warning)
    grouped = groups.of(records, group_by)
    largest_slot_mib = capacity.for_groups(daemons, grouped.groups)
    if options.json:
        _print_json(records, grouped, largest_slot_mib, warnings)
    elif options.csv:
        _print_csv(records, grouped)
    elif records:
        job_view.show(records, grouped, largest_slot_mib, every_row=options.all)
    else:
        job_view.show_none(selection)
    if warnings and not (options.json or options.csv):
        job_view.say_partial(warnings)
    return 0


def _print_json(
    records: Sequence[Record], grouped: Grouped, largest_slot_mib: float | None, warnings: list[str]
) -> None:
    # A few jobs are written at a time, so that 100,000 reports are never all in memory.
    sys.stdout.write('{"jobs": [')
    for start in range(0, len(records), 100):
        some = json.dumps([report.of_job(record) for record in records[start : start + 100]])
        sys.stdout.write(f", {some[1:-1]}" if start else some[1:-1])
    rest = {
        "summary": report.of_jobs(records, grouped),
        "groups": [group._asdict() for group in grouped.groups],
        "notes": grouped.notes,
        "largest_slot_mib": largest_slot_mib,
        "warnings": warnings,
        "partial": bool(warnings),
    }
    print("], " + json.dumps(rest)[1:])


def _print_csv(records: Sequence[Record], grouped: Grouped) -> None:
    figures = [name for name in report.JobUsage._fields if name not in _NOT_IN_CSV]
    rows = (
        {
            **report.of_job(record),
            **JobId.require(record.job)._asdict(),
            "owner": record.owner,
            "kind": kind,
        }
        for record, kind in zip(records, grouped.kinds)
    )
    spreadsheet.write(["job", "cluster", "proc", "owner", "kind", *figures[1:]], rows)


def _follow(daemons: Daemons, job_ids: Sequence[JobId], as_json: bool) -> int:
    """Shows the jobs' progress until they end. In JSON, that is one object a line."""

    def in_queue() -> list[Record]:
        schedd = Schedd(daemons, Listener())
        return schedd.records(ad for job_id in job_ids for ad in schedd.in_queue(job_id))

    def print_line(records: Sequence[Record]) -> None:
        print_json({"time": int(time.time()), "jobs": [report.of_job(r) for r in records]})

    series: dict[str, list[tuple[float, float]]] = {}
    # A search of the history is costly, so it waits for the end.
    while active := [r for r in in_queue() if r.status not in _AT_REST]:
        if as_json:
            print_line(active)
        else:
            for record in active:
                job_view.show_progress(record)
                if (current := record.sampled.get("current_memory_mib")) is not None:
                    series.setdefault(record.job, []).append((time.time(), current))
        time.sleep(_FOLLOW_S)
    ended, warnings = sources.gather(daemons, job_ids, [])
    for warning in warnings:
        warn(warning)
    if as_json:
        print_line(ended)
    else:
        grouped = groups.of(ended)
        job_view.show(ended, grouped, capacity.for_groups(daemons, grouped.groups), series)
    return 0
