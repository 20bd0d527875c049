"""`condor_memwatch waste`."""

from __future__ import annotations

import argparse

from ..condor.daemons import Daemons
from ..errors import MemwatchError
from ..jobs import kinds, waste
from ..jobs.groups import JobGroup
from ..jobs.waste import AccountingGroup, Owner, Waste
from ..text import count
from . import group_view, job_view, progress, reading, spreadsheet
from .group_view import hours
from .terminal import print_json, say, warn

_OWNERS_LISTED = 10
_KINDS_LISTED = 3
_NOT_IN_CSV = ("owner", "name", "submit_lines", "older_submit_lines", "peaks")


def run(options: argparse.Namespace) -> int:
    if sum(map(bool, (options.files, options.is_global, options.name))) > 1:
        raise MemwatchError("give only one of -global, -name and files")
    selection, group_by = reading.selection_of(options), kinds.GroupBy.parse(options.by)
    daemons = Daemons(options.timeout, options.pool, options.name)
    with progress.bar() as listener:
        counter = waste.WasteCounter(daemons, selection, group_by, listener)
        if options.files:
            counter.read_files(options.files)
        elif options.is_global:
            counter.ask_every_schedd()
        else:
            counter.ask_schedd()
        found, warnings = counter.result(), listener.warnings
    for warning in warnings:
        warn(warning)
    if options.json:
        _print_json(found, warnings)
    elif options.csv:
        figures = [name for name in JobGroup._fields if name not in _NOT_IN_CSV]
        groups = (group for owner in found.owners for group in owner.groups)
        rows = ({**group._asdict(), "kind": group.name} for group in groups)
        spreadsheet.write(["owner", "kind", *figures], rows)
    else:
        if found.owners:
            _show(found, options.all)
        else:
            job_view.show_none(selection)
        if warnings:
            job_view.say_partial(warnings)
    return 0


def _print_json(found: Waste, warnings: list[str]) -> None:
    owners = [
        {**owner._asdict(), "groups": [group._asdict() for group in owner.groups]}
        for owner in found.owners
    ]
    print_json(
        {
            "owners": owners,
            "accounting_groups": [group._asdict() for group in found.accounting_groups],
            "summary": waste.totals(found.owners),
            "notes": found.notes,
            "largest_slot_mib": found.largest_slot_mib,
            "warnings": warnings,
            "partial": bool(warnings),
        }
    )


def _show(found: Waste, every_row: bool) -> None:
    most_owners, most_kinds = (None, None) if every_row else (_OWNERS_LISTED, _KINDS_LISTED)
    _show_totals(found)
    _show_tables(found, most_owners)
    for owner in found.owners[:most_owners]:
        if shown := group_view.worth_showing(owner.groups, most_kinds):
            say()
            say(owner.owner, "bold")
            for group in shown:
                _show_kind(group, found.largest_slot_mib)
            group_view.say_more(len(owner.groups), len(shown), "kind")


def _show_totals(found: Waste) -> None:
    total = waste.totals(found.owners)
    say(f"{count(total['jobs'], 'job')}, {total['measured_jobs']} with a measured peak", "bold")
    group_view.say_overuse([group for owner in found.owners for group in owner.groups])
    if total["requested_gib_hours"]:
        saved = total["saved_gib_hours"]
        regained = f" With the advice below, the pool would regain {hours(saved)}."
        say(
            f"Of {hours(total['requested_gib_hours'])} GiB-hours requested, "
            f"{hours(total['unused_gib_hours'])} were never used."
            + (regained if group_view.is_worth_saying(saved) else "")
        )
    group_view.say_lost(total["lost_gib_hours"])
    group_view.say_notes(found.notes)


def _show_tables(found: Waste, most: int | None) -> None:
    headings = ["jobs", "requested", "used", "unused", "share", "lost"]
    if found.accounting_groups:
        say()
        groups = found.accounting_groups[:most]
        rows = [[group.accounting_group or "(none)", *_figures(group)] for group in groups]
        group_view.table([["accounting group", *headings], *rows], ["accounting group"])
        group_view.say_more(len(found.accounting_groups), most, "group")
    say()
    owners = found.owners[:most]
    rows = [[owner.owner, *_figures(owner), _cell(owner.saved_gib_hours)] for owner in owners]
    group_view.table([["owner", *headings, "to regain"], *rows], ["owner"])
    group_view.say_more(len(found.owners), most, "owner")


def _figures(row: Owner | AccountingGroup) -> list[str]:
    requested, unused = row.requested_gib_hours, row.unused_gib_hours
    share = f"{unused / requested:.0%}" if requested else "-"
    spent = map(_cell, (requested, row.used_gib_hours, unused))
    return [str(row.jobs), *spent, share, _cell(row.lost_gib_hours)]


def _cell(gib_hours: float) -> str:
    return hours(gib_hours) if gib_hours else "-"


def _show_kind(group: JobGroup, largest_slot_mib: float | None) -> None:
    say(
        f"  {group.name}: {count(group.jobs, 'job')} requested "
        f"{hours(group.requested_gib_hours)} GiB-hours, and used {hours(group.used_gib_hours)}"
    )
    group_view.histogram(group, "    ")
    group_view.advise(group, largest_slot_mib, indent="    ")
