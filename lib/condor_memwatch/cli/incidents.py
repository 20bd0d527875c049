"""`condor_memwatch incidents`."""

from __future__ import annotations

import argparse
import time
from typing import Any

from ..admin import incidents
from ..admin.incidents import Incident, Loss, Report
from ..admin.local import TOOLS
from ..agent.accounting import NOTICEABLE_MIB
from ..agent.config import Config
from ..agent.journal import entries as journal
from ..errors import MemwatchError
from ..text import size
from . import times
from .terminal import chart, count, print_json, say, warn

_TOLD_IN_FULL = 5
_JOBS_LISTED = 5


def run(options: argparse.Namespace) -> int:
    since, until = times.period(options.since, options.until, time.time())
    warnings: list[str] = []
    entries = incidents.read(options.journals or [_log_folder()], warnings.append)
    report = incidents.report(entries, since, until)
    for warning in warnings:
        warn(warning)
    if options.json:
        listed = list(map(_plain, report.incidents))
        print_json({**report._asdict(), "incidents": listed, "warnings": warnings})
        return 0
    for incident in report.incidents[:-_TOLD_IN_FULL]:
        say(f"{_heading(incident)}; culprit: {incident.culprit or 'unknown'}")
    for incident in report.incidents[-_TOLD_IN_FULL:]:
        _tell(incident)
    _sum_up(report)
    return 0


def _log_folder() -> str:
    try:
        return Config.read(TOOLS).log_folder
    except MemwatchError as error:
        raise MemwatchError(f"{error}; away from the node, name a copy of its journal") from None


def _plain(incident: Incident) -> dict[str, Any]:
    def names(event: str) -> list[str]:
        return [loss.name for loss in incident.losses if loss.event == event]

    innocent = (x for x in incident.losses if x.event != "would-shed" and not x.victim.is_at_fault)
    return {
        **incident._asdict(),
        "victims": list(dict.fromkeys(loss.name for loss in innocent)),
        "killed": names("kill"),
        "shed": names("shed"),
        "would_shed": names("would-shed"),
        "losses": [{"time": at, "event": e, **journal.by_key(v)} for at, e, v in incident.losses],
        **{
            name: list(map(journal.by_key, getattr(incident, name)))
            for name in ("outsiders", "jobs", "samples")
        },
    }


def _heading(incident: Incident) -> str:
    state = "in danger" if incident.state == "healthy" else incident.state
    lasted = times.duration(incident.end - incident.start)
    lasted += "" if incident.has_ended else " so far"
    kills = f", {count(incident.oom_kills, 'OOM kill')}" if incident.oom_kills else ""
    return f"{times.shown(incident.start)}  {incident.node}  {state}, {lasted}{kills}"


def _tell(incident: Incident) -> None:
    say()
    say(_heading(incident), "bold red" if incident.losses or incident.oom_kills else "bold")
    if incident.samples:
        first, last = incident.samples[0].time, incident.samples[-1].time
        form = "%H:%M:%S" if last - first < 86400 else "%m-%d %H:%M"
        ticks = [(last - first) * quarter / 4 for quarter in range(5)]
        chart(
            [(sample.time - first, sample.available_mib) for sample in incident.samples],
            f"available MiB, of {size(incident.ram_mib)}",
            x_ticks={tick: times.shown(first + tick, form) for tick in ticks},
        )
        lowest = min(incident.samples, key=lambda sample: sample.available_mib)
        say(f"Lowest: {size(lowest.available_mib)}, at {times.shown(lowest.time, form)}.")
    if incident.reason:
        say(f"At its worst: {incident.reason}.")
    say(f"Culprit: {incident.culprit or 'no one process or job; perhaps a tmpfs or the kernel'}")
    for name, pid, mib in incident.outsiders:
        if mib >= NOTICEABLE_MIB:
            say(f"  {size(mib):>10}  {name} (pid {pid}), outside HTCondor")
    for job in incident.jobs[:_JOBS_LISTED]:
        request = size(job.request_mib)
        say(f"  {size(job.used_mib):>10}  {journal.who(job)}, which requested {request}")
    if len(incident.jobs) > _JOBS_LISTED:
        say(f"  and {count(len(incident.jobs) - _JOBS_LISTED, 'smaller job')}, which --json lists")
    for loss in incident.losses:
        say(_fate(loss), "red")


def _fate(loss: Loss) -> str:
    is_at_fault = loss.victim.is_at_fault
    ordered = "held" if is_at_fault else "shed"
    verb = {"kill": "killed", "shed": ordered}.get(loss.event, f"would have been {ordered}")
    blame = "far over its request" if is_at_fault else "through no fault of its own"
    return (
        f"{times.shown(loss.time, '%H:%M:%S')}  {journal.describe([loss.victim])} {verb}, {blame}"
    )


def _sum_up(report: Report) -> None:
    if report.incidents:
        say()
    since = report.covered_since and f" The journal begins at {times.shown(report.covered_since)}."
    say(f"{count(len(report.incidents), 'incident')}.{since or ''}", "bold")
    if report.would_have_refused:
        say(
            f"The gate would have kept out {count(report.would_have_refused, 'job')}. Of those, "
            f"{report.would_have_refused_running_at_kill} ran during an OOM kill, and "
            f"{report.would_have_refused_killed} died of one."
        )
    if report.gate_cost_core_hours:
        say(f"The gate kept {report.gate_cost_core_hours:g} core-hours from jobs, at most.")
