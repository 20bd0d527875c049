"""`condor_memwatch incidents`, for a terminal."""

from __future__ import annotations

import time

from ..admin.incident_report import Harm, Report
from ..admin.incidents import Incident, Loss
from ..agent import outside
from ..agent.accounting import NOTICEABLE_MIB
from ..agent.journal import entries as journal
from ..text import count, size
from . import times
from .terminal import chart, say, table

_TOLD_IN_FULL = 5
_JOBS_LISTED = 5
_RANKED = 10
_HARM = ["incidents", "lasted", "OOM kills", "victims"]


def show(report: Report, lists_all: bool) -> None:
    _say_copies(report)
    if lists_all:
        _list(report)
    if report.count > 1 or not lists_all:
        _rank(report)
    _rank_dry_runs(report, lists_all)
    _sum_up(report)
    if report.count and not lists_all:
        say("`condor_memwatch incidents NODE` tells one node's.")
    if lacking := report.lacking:
        say(f"This lacks {count(len(lacking), 'node')}: see the warnings above it.", "yellow")


def _say_copies(report: Report) -> None:
    copies = report.copies()
    for node, saved_at in copies[:_RANKED]:
        age = times.duration(time.time() - saved_at)
        copy = f"its copy is {age} old, from {times.shown(saved_at)}"
        say(f"{node}: {report.unreached[node]}; {copy}.", "yellow")
    if len(copies) > _RANKED:
        say(f"  and {len(copies) - _RANKED} more such nodes, which --json lists")


def _list(report: Report) -> None:
    for number, incident in enumerate(report.oldest_first()):
        if number < report.count - _TOLD_IN_FULL:
            say(f"{_heading(incident)}; culprit: {incident.culprit or 'unknown'}")
        else:
            _tell(incident)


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
        _draw(incident)
    _show_worst(incident)
    say(f"Culprit: {incident.culprit or 'no one process, job or kind of use'}")
    for name, pid, mib in outside.worth_naming(incident.outsiders, incident.ram_mib):
        if mib >= NOTICEABLE_MIB:
            _row(mib, f"{name} (pid {pid}), outside HTCondor")
    for job in incident.jobs[:_JOBS_LISTED]:
        _row(job.used_mib, f"{journal.who(job)}, which requested {size(job.request_mib)}")
    if len(incident.jobs) > _JOBS_LISTED:
        say(f"  and {count(len(incident.jobs) - _JOBS_LISTED, 'smaller job')}, which --json lists")
    for loss in incident.losses:
        say(_fate(loss), "red")
    if incident.possible_victims:
        jobs = ", ".join(map(journal.who, incident.possible_victims))
        say(f"It is unclear if a kill struck what ended just then: {jobs}.", "yellow")


def _draw(incident: Incident) -> None:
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


def _show_worst(incident: Incident) -> None:
    # The rows say more exactly what follows a reason's first clause.
    reason = incident.reason.partition(";")[0] if incident.holdings else incident.reason
    if reason or incident.available_mib is not None:
        say(f"At its worst: {reason or size(incident.available_mib) + ' available'}.")
    if not incident.holdings:
        return
    others = dict(incident.holdings)
    if jobs_mib := others.pop("jobs", 0):
        _row(jobs_mib, "HTCondor's jobs")
    for name, mib in outside.largest_first(others):
        _row(mib, f"outside HTCondor: {name}")
    available_mib = incident.available_mib or 0
    beyond_mib = (incident.ram_mib or 0) - sum(incident.holdings.values()) - available_mib
    if beyond_mib > 0:
        _row(beyond_mib, outside.BEYOND_LIMIT)
    _row(available_mib, "available")
    if incident.swap_mib:
        say(f"Besides the RAM, {size(incident.swap_mib)} was in swap.")


def _row(mib: int, label: str) -> None:
    say(f"  {size(mib):>10}  {label}")


def _fate(loss: Loss) -> str:
    is_at_fault = loss.victim.is_at_fault
    ordered = "held" if is_at_fault else "shed"
    verb = {"kill": "killed", "shed": ordered}.get(loss.event, f"would have been {ordered}")
    if loss.victim.was_borrower:
        verb = f"was a borrower, and was {verb}"
    blame = "far over its request" if is_at_fault else "through no fault of its own"
    return (
        f"{times.shown(loss.time, '%H:%M:%S')}  {journal.describe([loss.victim])} {verb}, {blame}"
    )


def _rank(report: Report) -> None:
    nodes = [[node, *_cells(harm)] for node, harm in report.worst_nodes()]
    culprits = [
        [name, *_cells(harm), str(len(harm.nodes))] for (name, _), harm in report.worst_culprits()
    ]
    _show_first(["node", *_HARM], nodes)
    _show_first(["culprit", *_HARM, "nodes"], culprits)


def _rank_dry_runs(report: Report, lists_all: bool) -> None:
    rows = [
        [node, f"{sums.could_gain_core_s / 3600:.1f}", f"{sums.would_shed:.0f}"]
        for node, sums in report.dry_runs()
    ]
    if len(rows) > 1 or not lists_all:
        _show_first(["node", "core-hours to gain", "would have shed"], rows)


def _show_first(headings: list[str], rows: list[list[str]]) -> None:
    if rows:
        say()
        table([headings, *rows[:_RANKED]], on_the_left=(0,))
    if len(rows) > _RANKED:
        say(f"  and {len(rows) - _RANKED} more, which --json lists")


def _cells(harm: Harm) -> list[str]:
    lasted = times.duration(harm.hours * 3600)
    return [str(harm.incidents), lasted, str(harm.oom_kills), str(harm.victims)]


def _sum_up(report: Report) -> None:
    if report.count or report.dry_runs():
        say()
    since = report.covered_since and f" The journal begins at {times.shown(report.covered_since)}."
    say(f"{count(report.count, 'incident')}.{since or ''}", "bold")
    rollout = report.rollout
    if rollout.refused:
        say(
            f"The gate would have kept out {count(round(rollout.refused), 'job')}. Of those, "
            f"{rollout.refused_at_kill:.0f} ran during an OOM kill, and "
            f"{rollout.refused_killed:.0f} died of one."
        )
    if core_hours := round(rollout.idle_core_s / 3600, 3):
        say(f"The gate kept {core_hours:g} core-hours from jobs, at most.")
    if rollout.would_shed:
        say(f"Shedding would have ended {count(round(rollout.would_shed), 'job')}.")
    if core_hours := round(rollout.could_gain_core_s / 3600, 3):
        say(f"Lending could have gained about {core_hours:g} core-hours, if enough jobs waited.")
    if rollout.borrowed_core_s or rollout.redone_core_s:
        gained, redone = (
            round(s / 3600, 3) for s in (rollout.gained_core_s, rollout.redone_core_s)
        )
        say(f"Borrowers gained {gained:g} core-hours. Another {redone:g} had to be redone.")
