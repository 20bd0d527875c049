"""`condor_memwatch job`, for a terminal."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..jobs import advice, groups, report, submitfile
from ..jobs.record import Record
from ..jobs.selection import Selection
from ..text import size
from . import group_view, times
from .terminal import Points, bar, chart, count, say, size_cell, table

_JOBS_LISTED = 10
_KINDS_LISTED = 5


def show(
    records: Sequence[Record],
    followed: Mapping[str, Points] | None = None,
    by: str = "auto",
    every_row: bool = False,
) -> None:
    if len(records) == 1:
        _show_job(records[0], (followed or {}).get(records[0].job, ()))
    else:
        _show_jobs(records, None if every_row else _JOBS_LISTED)
        _show_kinds(groups.of(records, by), None if every_row else _KINDS_LISTED)


def show_none(selection: Selection) -> None:
    owners = f" of {', '.join(selection.owners)}" if selection.owners else ""
    since = "" if selection.since is None else f" since {times.shown(selection.since)}"
    constraint = " meets the constraint" if selection.constraints else ""
    say(f"No job{owners}{since}{constraint}.")


def say_partial(warnings: Sequence[str]) -> None:
    say()
    say(f"This answer is partial: see the {count(len(warnings), 'warning')} above it.", "yellow")


def show_progress(record: Record) -> None:
    job = report.of_job(record)
    sizes_mib = {
        "now": job["current_memory_mib"],
        "peak": job["peak_memory_mib"],
        "average": job["average_memory_mib"],
        "PSS": job["current_pss_mib"],
    }
    figures = [f"{label} {size(mib)}" for label, mib in sizes_mib.items() if mib is not None]
    if job["average_cpu_cores"] is not None:
        figures.append(f"CPU {job['average_cpu_cores']:.2f} cores")
    print(time.strftime("%H:%M:%S"), record.job, record.status, *figures, sep="  ", flush=True)


def _show_job(record: Record, followed: Points) -> None:
    job = report.of_job(record)
    code = f" with exit code {record.exit_code}" if record.exit_code else ""
    ran = f", after {record.run_s:.0f} s" if record.run_s else ""
    say(f"Job {record.job}: {record.status}{code}{ran}", "bold")
    _show_figures(job)
    if job["covered_s"] is not None:
        too_little = "" if record.is_half_covered else ", which is too little for an average"
        say(f"The samples cover {job['covered_s']:.0f} s of the run{too_little}.")
    elif record.started_at and not record.from_log:
        say("No average: the job ended too soon for its node to report, or that has no plugin.")
    if job["pss_note"] and record.started_at and not record.from_log:
        say(f"No PSS: {job['pss_note']}.")
    if len(followed) > 1:
        _chart(followed, record.request_memory_mib, "memory")
    elif record.maxima:
        _chart(record.maxima, record.request_memory_mib, "highest so far")
    if len(record.runs) > 1:
        _show_runs(job["runs"])
    # A hold has the same reason as the eviction before it.
    for incident in {incident.reason: incident for incident in record.incidents}.values():
        say(f"{incident.kind.capitalize()}: {incident.reason}", "red")
    _note_parallel([record])
    _offer_commands([record], None)
    say()
    if (request_mib := job["recommended_request_mib"]) is None:
        say(f"No advice: {job['recommendation_reason']}.")
    else:
        say(f"Next time ({job['recommendation_reason']}):")
        say(submitfile.lines([request_mib])[0], "bold green")


def _show_figures(job: dict[str, Any]) -> None:
    rows = {"request": job["request_memory_mib"], "peak": job["peak_memory_mib"]}
    extras = {
        "average": job["average_memory_mib"],
        "peak PSS": job["peak_pss_mib"],
        "average PSS": job["average_pss_mib"],
        "now": job["current_memory_mib"],
    }
    if job["htcondor_peak_memory_mib"] != job["peak_memory_mib"]:
        extras["MemoryUsage"] = job["htcondor_peak_memory_mib"]
    rows |= {label: mib for label, mib in extras.items() if mib is not None}
    largest = max(mib or 0 for mib in rows.values())
    for label, mib in rows.items():
        drawn = bar(mib or 0, largest, 40, "blue" if label == "request" else "green")
        print(f"  {label:<12}{drawn} {size(mib):>10}")
    cores = job["average_cpu_cores"]
    say(f"  {'CPU':<12}{'unknown' if cores is None else f'{cores:.2f} cores on average'}")


def _show_runs(runs: Sequence[dict[str, Any]]) -> None:
    rows = [["run", "request", "limit", "peak", "time", "ending", "trouble"]]
    for number, run in list(enumerate(runs, start=1))[-_JOBS_LISTED:]:
        took = "-" if run["run_s"] is None else times.duration(run["run_s"])
        sizes = _sizes(run, "request_mib", "limit_mib", "peak_mib")
        rows.append([str(number), *sizes, took, run["ending"] or "-", run["memory_trouble"] or ""])
    table(rows, on_the_left=(5, 6))


def _sizes(figures: dict[str, Any], *keys: str) -> list[str]:
    return [size_cell(figures[key]) for key in keys]


def _chart(points: Points, request_mib: float | None, label: str) -> None:
    title = f"{label}, MiB; the line is the request" if request_mib else f"{label}, MiB"
    minutes = [((at - points[0][0]) / 60, mib) for at, mib in points]
    chart(minutes, title, request_mib, "minutes")


def _show_jobs(records: Sequence[Record], most: int | None) -> None:
    summary = report.of_jobs(records)
    say(f"{count(len(records), 'job')}, {summary['measured_jobs']} with a measured peak", "bold")
    ranked = sorted(records, key=lambda record: (not record.incidents, -(record.peak_mib or 0)))
    headings = ["job", "status", "request", "peak", "average", "peak PSS", "CPU", "trouble"]
    table([headings, *map(_row, ranked[:most])], on_the_left=(0, 1, 7))
    group_view.say_more(len(records), most)
    say()
    spread = summary["peak_memory_mib"]
    for label, mib in spread.items() if summary["measured_jobs"] else ():
        print(f"  {label + ' peak':<12}{bar(mib, spread['most'], 40, 'green')} {size(mib):>10}")
    if summary["requested_mib"]:
        say(
            f"Wasted: {size(summary['wasted_mib'])} of the {size(summary['requested_mib'])} "
            f"requested was never used ({summary['wasted_gib_hours']} GiB-hours)."
        )
    for record in [record for record in ranked if record.incidents][: most and 3]:
        say(f"{record.job} {record.incidents[-1].kind}: {record.incidents[-1].reason}", "red")
    _note_parallel(records)
    _offer_commands(records, most)


def _row(record: Record) -> list[str]:
    job = report.of_job(record)
    keys = ("request_memory_mib", "peak_memory_mib", "average_memory_mib", "peak_pss_mib")
    cores = job["average_cpu_cores"]
    status = f"exit {record.exit_code}" if record.exit_code else record.status
    cpu = "-" if cores is None else f"{cores:.2f}"
    return [record.job, status, *_sizes(job, *keys), cpu, record.memory_trouble or ""]


def _show_kinds(kinds: Sequence[groups.JobGroup], most: int | None) -> None:
    has_many_owners = len({kind.owner for kind in kinds}) > 1
    for kind in kinds[:most]:
        say()
        owner = f" of {kind.owner}" if has_many_owners and kind.owner else ""
        say(f"{kind.name}: {count(kind.jobs, 'job')}{owner}", "bold")
        group_view.advise(kind, for_older_pools=True)
    group_view.say_more(len(kinds), most, " kinds")


def _note_parallel(records: Sequence[Record]) -> None:
    if any(record.is_parallel for record in records):
        say(f"Note: {report.FIRST_NODE_ONLY}.", "yellow")


def _offer_commands(records: Sequence[Record], most: int | None) -> None:
    if jobs := [record.job for record in records if record.is_wrongly_held]:
        say("HTCondor's hold blames the job, but its node was short. To run it again as it is:")
        say(f"condor_release {' '.join(jobs)}", "bold green")
    held = [r for r in records if r.is_held_for_memory and not r.is_wrongly_held]
    fixes = [advice.commands_if_held(r, advice.for_job(r).request_mib) for r in held]
    if fixes := [commands for commands in fixes if commands]:
        say(f"To run {'it' if len(records) == 1 else 'the held jobs'} again, with more memory:")
    for commands in fixes[:most]:
        for command in commands:
            say(command, "bold green")
    group_view.say_more(len(fixes), most)
