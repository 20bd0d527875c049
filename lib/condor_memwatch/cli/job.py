"""`condor_memwatch job`."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import rich.console
import rich.progress

from ..condor.ads import Ad, JobId
from ..condor.daemons import Daemons
from ..errors import MemwatchError
from ..jobs import clearing, history, report, sources
from ..jobs.record import Record
from . import job_view
from .terminal import print_json, warn

_FOLLOW_S = 4
_AT_REST = ("finished", "removed", "held")
_STDERR = rich.console.Console(stderr=True)


def run(options: argparse.Namespace) -> int:
    daemons = Daemons(options.timeout, options.pool, options.name)
    job_ids, logs = sources.sort_out(options.jobs)
    if options.follow:
        if logs:
            raise MemwatchError("--follow needs a job number: a log holds no current figures")
        return _follow(daemons, job_ids, options.json)
    # A terminal can show a spinner or a progress bar, but not both.
    with contextlib.nullcontext() if logs else _STDERR.status("Reading the jobs' records"):
        records, warnings = sources.gather(
            daemons, job_ids, logs, bool(options.name), _open_with_progress if logs else open
        )
    for warning in warnings:
        warn(warning)
    _present(records, warnings, options.json)
    return 0


def _open_with_progress(path: str, mode: Any, **text_options: Any) -> Any:
    is_shown = sys.stderr.isatty() and os.path.isfile(path)
    return rich.progress.open(
        path, mode, **text_options, description="Reading events",
        console=_STDERR, transient=True, disable=not is_shown,
    )  # fmt: skip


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
    ended = ask(history.find)
    clearing.clear(daemons, ended, warn)
    if as_json:
        print_line(ended)
    else:
        job_view.show(ended, series)
    return 0
