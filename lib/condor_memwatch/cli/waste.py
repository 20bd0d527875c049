"""`condor_memwatch waste`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from ..condor.daemons import Daemons
from ..errors import MemwatchError
from ..jobs import submitfile, waste
from ..jobs.groups import JobGroup
from ..jobs.waste import Owner
from . import group_view, job_view, progress, reading, spreadsheet
from .group_view import hours
from .terminal import count, print_json, say, table, warn

_OWNERS_LISTED = 10
_KINDS_LISTED = 3
_NOT_IN_CSV = ("owner", "name", "submit_lines", "older_submit_lines", "peaks")


def run(options: argparse.Namespace) -> int:
    if sum(map(bool, (options.files, options.is_global, options.name))) > 1:
        raise MemwatchError("give only one of -global, -name and files")
    selection = reading.selection_of(options)
    daemons = Daemons(options.timeout, options.pool, options.name)
    with progress.bar() as listener:
        counter = waste.WasteCounter(daemons, selection.query, options.by, listener)
        if options.files:
            counter.read_files(options.files)
        elif options.is_global:
            counter.ask_every_schedd()
        else:
            counter.ask_schedd()
    owners, warnings = counter.worst_first(), listener.warnings
    for warning in warnings:
        warn(warning)
    if options.json:
        _print_json(owners, warnings)
    elif options.csv:
        figures = [name for name in JobGroup._fields if name not in _NOT_IN_CSV]
        groups = (group for owner in owners for group in owner.groups)
        rows = ({**group._asdict(), "kind": group.name} for group in groups)
        spreadsheet.write(["owner", "kind", *figures], rows)
    else:
        if owners:
            _show(owners, options.all)
        else:
            job_view.show_none(selection)
        if warnings:
            job_view.say_partial(warnings)
    return 0


def _print_json(owners: Sequence[Owner], warnings: list[str]) -> None:
    listed = [
        {**owner._asdict(), "groups": [group._asdict() for group in owner.groups]}
        for owner in owners
    ]
    summary = waste.totals(owners)
    print_json(
        {"owners": listed, "summary": summary, "warnings": warnings, "partial": bool(warnings)}
    )


def _show(owners: Sequence[Owner], every_row: bool) -> None:
    most_owners, most_kinds = (None, None) if every_row else (_OWNERS_LISTED, _KINDS_LISTED)
    total = waste.totals(owners)
    say(
        f"{count(int(total['jobs']), 'job')}, {total['measured_jobs']} with a measured peak", "bold"
    )
    say(
        f"Of {hours(total['requested_gib_hours'])} GiB-hours requested, "
        f"{hours(total['unused_gib_hours'])} were never used. "
        f"With the advice below, the pool would regain {hours(total['saved_gib_hours'])}."
    )
    say()
    headings = ["owner", "jobs", "requested", "used", "unused", "share", "to regain"]
    table([headings, *map(_row, owners[:most_owners])], on_the_left=[0])
    group_view.say_more(len(owners), most_owners, " owners")
    has_retries = False
    for owner in owners[:most_owners]:
        say()
        say(owner.owner, "bold")
        for group in owner.groups[:most_kinds]:
            _show_kind(group)
            has_retries |= bool(group.recommended_retry_mib)
        group_view.say_more(len(owner.groups), most_kinds, " kinds")
    if has_retries:
        say()
        say(
            f"retry_request_memory needs HTCondor {submitfile.RETRIES_FROM}. For older pools, "
            "`condor_memwatch job --owner USER` has another form."
        )


def _row(owner: Owner) -> list[str]:
    requested, unused = owner.requested_gib_hours, owner.unused_gib_hours
    return [
        owner.owner,
        str(owner.jobs),
        hours(requested),
        hours(owner.used_gib_hours),
        hours(unused),
        f"{unused / requested:.0%}" if requested else "-",
        hours(owner.saved_gib_hours),
    ]


def _show_kind(group: JobGroup) -> None:
    say(
        f"  {group.name}: {count(group.jobs, 'job')} requested "
        f"{hours(group.requested_gib_hours)} GiB-hours, and used {hours(group.used_gib_hours)}"
    )
    group_view.histogram(group, "    ")
    group_view.advise(group, for_older_pools=False, indent="    ")
