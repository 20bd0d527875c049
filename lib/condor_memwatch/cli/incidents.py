"""`condor_memwatch incidents`: finds the journals, and prints the report."""

from __future__ import annotations

import argparse
import json
import os
import sqlite3
import time
from collections.abc import Sequence
from typing import Any

from ..admin.incident_report import Harm, Report
from ..admin.incidents import Incident
from ..admin.journals import Journals, Rollout, temporary_database
from ..admin.keeping import KeptJournals
from ..admin.local import TOOLS
from ..agent.config import Config
from ..agent.journal import entries as journal
from ..condor.streams import Listener
from ..errors import MemwatchError
from . import incident_view, progress, times
from .terminal import warn


def run(options: argparse.Namespace) -> int:
    since, until = times.period(options.since, options.until, time.time())
    if options.is_global and options.journals:
        raise MemwatchError("give -global or some nodes and journals, not both")
    # A file is taken before a node of the same name, and no node's name has a slash.
    paths = [name for name in options.journals if os.path.exists(name) or "/" in name]
    nodes = [name for name in options.journals if name not in paths]
    if options.keep is not None and not (nodes or options.is_global):
        raise MemwatchError("--keep saves fetched journals, so give -global or some nodes")
    try:
        with temporary_database() as database:
            report = Report(database, since, until)
            warnings: list[str] = []
            if paths or not (nodes or options.is_global):
                warnings += _add_copies(report, paths or [_log_folder()])
            if nodes or options.is_global:
                warnings += _add_nodes(report, nodes, options)
            warnings += [f"{node}: {report.unreached[node]}" for node in report.lacking]
            for warning in warnings:
                warn(warning)
            if options.json:
                _print_json(report, warnings)
            else:
                incident_view.show(report, lists_all=not options.is_global)
    except sqlite3.OperationalError as error:
        raise MemwatchError(f"cannot sort the journals: {error}; set TMPDIR") from None
    return 0


def _log_folder() -> str:
    try:
        return Config.read(TOOLS).log_folder
    except MemwatchError as error:
        raise MemwatchError(
            f"{error}; away from the node, name it or a copy of its journal"
        ) from None


def _add_copies(report: Report, paths: Sequence[str]) -> list[str]:
    with progress.bar() as listener, temporary_database() as database:
        journals = Journals(database, listener)
        for path in paths:
            if os.path.isdir(path):
                journals.add_folder(path)
            else:
                journals.add_file(path, path)
        report.add(journals)
    return listener.warnings


def _add_nodes(report: Report, typed: Sequence[str], options: argparse.Namespace) -> list[str]:
    """Returns the warnings. It is an error if there are nodes, and none of them has a journal."""
    # Copies of journals can be read on a machine that lacks the bindings.
    from ..admin import fetching
    from ..admin.gathering import Gatherer
    from ..condor.daemons import Daemons

    kept, listener = None if options.keep is None else KeptJournals(options.keep), Listener()
    gatherer = Gatherer(report, Daemons(options.timeout, options.pool), listener, kept)
    sources = gatherer.find(typed)
    with progress.bar("Fetching") as bar:
        bar.expect(len(sources))
        for fetched in fetching.fetch(sources, options.pool, options.timeout):
            gatherer.add(fetched)
            bar.advance(1)
    if report.unreached and report.covered_since is None:
        (node, cause), others = min(report.unreached.items()), len(report.unreached) - 1
        nor = f"; nor did the other {others} answer" if others else ""
        raise MemwatchError(f"{node}: {cause}{nor}")
    return listener.warnings


def _print_json(report: Report, warnings: list[str]) -> None:
    """Prints the report, an incident at a time, since a pool's may not fit in memory."""
    print('{"incidents": [', end="")
    for number, incident in enumerate(report.oldest_first()):
        print(", " if number else "", json.dumps(_plain(incident)), sep="", end="")
    rollout = report.rollout
    rest = {
        "would_have_refused": round(rollout.refused),
        "would_have_refused_killed": round(rollout.refused_killed),
        "would_have_refused_running_at_kill": round(rollout.refused_at_kill),
        "gate_cost_core_hours": round(rollout.idle_core_s / 3600, 3),
        "lending_gained_core_hours": round(rollout.gained_core_s / 3600, 3),
        "lending_redone_core_hours": round(rollout.redone_core_s / 3600, 3),
        **_dry_run(rollout),
        "dry_runs": [{"node": node, **_dry_run(sums)} for node, sums in report.dry_runs()],
        "covered_since": report.covered_since,
        "nodes": [{"node": node, **_figures(harm)} for node, harm in report.worst_nodes()],
        "culprits": [
            {"culprit": name, "kind": kind, "nodes": len(harm.nodes), **_figures(harm)}
            for (name, kind), harm in report.worst_culprits()
        ],
        "unreached": sorted(report.unreached),
        "kept": [
            {"node": node, "saved_at": round(saved_at), "cause": report.unreached[node]}
            for node, saved_at in report.copies()
        ],
        "warnings": warnings,
    }
    print("], " + json.dumps(rest).removeprefix("{"))


def _dry_run(sums: Rollout) -> dict[str, float]:
    return {
        "lending_could_gain_core_hours": round(sums.could_gain_core_s / 3600, 3),
        "would_have_shed": round(sums.would_shed),
    }


def _figures(harm: Harm) -> dict[str, float]:
    return {
        "incidents": harm.incidents,
        "hours": round(harm.hours, 3),
        "oom_kills": harm.oom_kills,
        "victims": harm.victims,
    }


def _plain(incident: Incident) -> dict[str, Any]:
    def names(event: str) -> list[str]:
        return [loss.victim.name for loss in incident.losses if loss.event == event]

    return {
        **incident._asdict(),
        "victims": incident.victims,
        "possible_victims": [victim.name for victim in incident.possible_victims],
        "killed": names("kill"),
        "shed": names("shed"),
        "would_shed": names("would-shed"),
        "losses": [{"time": at, "event": e, **journal.by_key(v)} for at, e, v in incident.losses],
        **{
            name: list(map(journal.by_key, getattr(incident, name)))
            for name in ("outsiders", "jobs", "samples")
        },
    }
