"""`condor_memwatch job`, for a terminal."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..jobs import advice, held, memory_time, report, submitfile
from ..jobs.groups import Grouped, JobGroup
from ..jobs.record import Record
from ..jobs.selection import Selection
from ..text import count, size
from . import group_view, times
from .terminal import Points, bar, chart, say, size_cell

_JOBS_LISTED = 10
_KINDS_LISTED = 5
_REASONS_SHOWN = 3
_FIRST_REPORT_S = 60  # By now a node with the plugin has nearly always measured a job.


def show(
    records: Sequence[Record],
    grouped: Grouped,
    largest_slot_mib: float | None,
    followed: Mapping[str, Points] | None = None,
    every_row: bool = False,
) -> None:
    if len(records) == 1:
        [record] = records
        _show_job(record, grouped.memory_time.lost, (followed or {}).get(record.job, ()), every_row)
        _advise(record, largest_slot_mib)
    else:
        _show_jobs(records, grouped, None if every_row else _JOBS_LISTED)
        _show_kinds(grouped.groups, largest_slot_mib, None if every_row else _KINDS_LISTED)


def show_none(selection: Selection) -> None:
    owners = f" of {', '.join(selection.owners)}" if selection.owners else ""
    since = "" if selection.since is None else f" since {times.shown(selection.since)}"
    until = "" if selection.until is None else f" until {times.shown(selection.until)}"
    constraint = " meets the constraint" if selection.constraints else ""
    say(f"No job{owners}{since}{until}{constraint}.")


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


def _show_job(record: Record, lost_gib_hours: float, followed: Points, every_row: bool) -> None:
    job = report.of_job(record)
    code = f" with exit code {record.exit_code}" if record.exit_code else ""
    ran = f", after {times.duration(record.run_s)}" if record.run_s else ""
    node = f" (node {record.names.node})" if record.names.node else ""
    say(f"Job {record.job}{node}: {record.status}{code}{ran}", "bold")
    # A hold has the same reason as the eviction before it.
    for incident in {incident.reason: incident for incident in record.incidents}.values():
        say(f"{incident.kind.capitalize()}: {incident.reason}", "red")
    if record.overuse:
        say(f"It used {group_view.times_over(record.overuse)} its request.", "red")
    if record.is_borrower:
        say(
            "It runs on borrowed memory, and goes back to the queue if its node needs that.",
            "yellow",
        )
    if record.waits_for_cores:
        say("It is suspended until cores are free again, since other jobs have the right to them.")
    _show_figures(job)
    if job["covered_s"] is not None:
        too_little = "" if record.is_half_covered else ", which is too little for an average"
        say(f"The samples cover {times.duration(job['covered_s'])} of the run{too_little}.")
    elif record.started_at and not (record.from_log or record.is_node_silent):
        say(_why_no_samples(record))
    if every_row and job["pss_note"] and record.started_at:
        say(f"No PSS: {job['pss_note']}.")
    if len(followed) > 1:
        _chart(followed, record.request_memory_mib, "memory")
    elif record.maxima:
        _chart(record.maxima, record.request_memory_mib, "highest so far")
    if len(record.runs) > 1:
        _show_runs(job["runs"])
    if has_loss := group_view.is_worth_saying(lost_gib_hours):
        lost = group_view.hours(lost_gib_hours)
        say(f"Runs that came to nothing had requested {lost} GiB-hours.")
    notes = memory_time.notes(record)
    group_view.say_notes(note for note in notes if has_loss or note in memory_time.ABOUT_THE_PEAK)
    _offer_commands([record])


def _why_no_samples(record: Record) -> str:
    if (record.run_s or 0) >= _FIRST_REPORT_S:
        return "No average: its node has reported none, and may lack the plugin."
    if record.status in ("running", "suspended"):
        return "No samples yet: the job has just begun."
    return "No average: the job ended too soon for its node to report, or that has no plugin."


def _advise(record: Record, largest_slot_mib: float | None) -> None:
    request_mib, reason = advice.for_job(record)
    say()
    if request_mib is None:
        say(f"No advice: {reason}.")
    else:
        say(f"Next time ({reason}):")
        say(submitfile.lines([request_mib])[0], "bold green")
        group_view.say_if_too_large(request_mib, largest_slot_mib)


def _show_figures(job: dict[str, Any]) -> None:
    sizes_mib = {
        "request": job["request_memory_mib"],
        "peak": job["peak_memory_mib"],
        "average": job["average_memory_mib"],
        "peak PSS": job["peak_pss_mib"],
        "average PSS": job["average_pss_mib"],
        "now": job["current_memory_mib"],
    }
    if job["htcondor_peak_memory_mib"] != job["peak_memory_mib"]:
        sizes_mib["MemoryUsage"] = job["htcondor_peak_memory_mib"]
    rows = {label: mib for label, mib in sizes_mib.items() if mib is not None}
    for label, mib in rows.items():
        drawn = bar(mib, max(rows.values()), 40, "blue" if label == "request" else "green")
        print(f"  {label:<12}{drawn} {size(mib):>10}")
    if (cores := job["average_cpu_cores"]) is not None:
        say(f"  {'CPU':<12}{cores:.2f} cores on average")


def _show_runs(runs: Sequence[dict[str, Any]]) -> None:
    rows = [["run", "request", "limit", "peak", "time", "ending", "trouble"]]
    for number, run in list(enumerate(runs, start=1))[-_JOBS_LISTED:]:
        took = _time_cell(run["run_s"])
        sizes = _sizes(run, "request_mib", "limit_mib", "peak_mib")
        rows.append([str(number), *sizes, took, run["ending"] or "-", run["memory_trouble"] or ""])
    group_view.table(rows, on_the_left=("ending", "trouble"))


def _sizes(figures: dict[str, Any], *keys: str) -> list[str]:
    return [size_cell(figures[key]) for key in keys]


def _time_cell(seconds: float | None) -> str:
    return "-" if seconds is None else times.duration(seconds)


def _chart(points: Points, request_mib: float | None, label: str) -> None:
    title = f"{label}, MiB; the line is the request" if request_mib else f"{label}, MiB"
    began = points[0][0]
    unit, unit_s = times.unit_for(points[-1][0] - began)
    chart([((at - began) / unit_s, mib) for at, mib in points], title, request_mib, unit)


def _show_jobs(records: Sequence[Record], grouped: Grouped, most: int | None) -> None:
    summary = report.of_jobs(records, grouped)
    say(f"{count(len(records), 'job')}, {summary['measured_jobs']} with a measured peak", "bold")
    _show_main_facts(records, grouped, summary)
    say()
    ranked = sorted(records, key=_interest, reverse=True)
    headings = ["job", "node", "status", "request", "peak", "average", "peak PSS", "CPU", "time"]
    rows = [[*headings, "trouble"], *map(_row, ranked[:most])]
    group_view.table(rows, on_the_left=("job", "node", "status", "trouble"))
    group_view.say_more(len(records), most)
    spread = summary["peak_memory_mib"]
    if spread["least"] != spread["most"] and summary["measured_jobs"] > _JOBS_LISTED:
        say()
        for label, mib in spread.items():
            print(f"  {label + ' peak':<12}{bar(mib, spread['most'], 40, 'green')} {size(mib):>10}")
    troubled = [record for record in ranked if record.incidents]
    if most is not None:
        troubled = troubled[:_REASONS_SHOWN]
    for record in troubled:
        say(f"{record.job} {record.incidents[-1].kind}: {record.incidents[-1].reason}", "red")
    group_view.say_notes(grouped.notes)
    _offer_commands(records)


def _show_main_facts(records: Sequence[Record], grouped: Grouped, summary: dict[str, Any]) -> None:
    if stopped := sum(kind.stopped_jobs for kind in grouped.groups):
        say(f"Stopped for memory: {count(stopped, 'job')}.", "red")
    group_view.say_overuse(grouped.groups)
    if failed := [record for record in records if record.exit_code]:
        example = f"{failed[0].job} with exit code {failed[0].exit_code}"
        say(f"Failed: {count(len(failed), 'job')}, {'such as ' * (len(failed) > 1)}{example}.")
    if summary["wasted_mib"]:
        is_sure = not any(map(advice.is_peak_in_doubt, records))
        say(
            f"Wasted: {'' if is_sure else 'up to '}{size(summary['wasted_mib'])} of the "
            f"{size(summary['requested_mib'])} requested was never used "
            f"({group_view.hours(grouped.memory_time.unused)} GiB-hours)."
        )
    group_view.say_lost(grouped.memory_time.lost)


def _interest(record: Record) -> tuple[bool, bool, float, float, bool, bool]:
    has_trouble = bool(record.memory_trouble or record.incidents)
    has_failed = record.status == "held" or bool(record.exit_code)
    peak_mib, has_run = record.peak_mib or 0, bool(record.runs)
    return record.is_held_for_memory, has_trouble, record.overuse, peak_mib, has_failed, has_run


def _row(record: Record) -> list[str]:
    job = report.of_job(record)
    keys = ("request_memory_mib", "peak_memory_mib", "average_memory_mib", "peak_pss_mib")
    cores = job["average_cpu_cores"]
    status = f"exit {record.exit_code}" if record.exit_code else record.status
    if record.is_borrower:
        status = "suspended for cores" if record.waits_for_cores else "borrowing"
    cpu = "-" if cores is None else f"{cores:.2f}"
    took = _time_cell(record.run_s)
    sizes = _sizes(job, *keys)
    return [record.job, record.names.node, status, *sizes, cpu, took, record.memory_trouble or ""]


def _show_kinds(
    kinds: Sequence[JobGroup], largest_slot_mib: float | None, most: int | None
) -> None:
    has_many_owners = len({kind.owner for kind in kinds}) > 1
    shown = group_view.worth_showing(kinds, most)
    for kind in shown:
        say()
        owner = f" of {kind.owner}" if has_many_owners and kind.owner else ""
        say(f"{kind.name}: {count(kind.jobs, 'job')}{owner}", "bold")
        group_view.advise(kind, largest_slot_mib)
    group_view.say_more(len(kinds), len(shown) or None, "kind")


def _offer_commands(records: Sequence[Record]) -> None:
    if commands := held.commands(record for record in records if record.is_wrongly_held):
        say("HTCondor's hold blames the job, but its node was short. To run it again as it is:")
    for command in commands:
        say(command, "bold green")
    if commands := held.commands(record for record in records if not record.is_wrongly_held):
        say(f"To run {'it' if len(records) == 1 else 'the held jobs'} again, with more memory:")
    for command in commands:
        say(command, "bold green")
