"""`condor_memwatch job`, for a terminal."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence

import rich.console
import rich.table

from ..jobs import report
from ..jobs.record import NODE_SHORT, Record
from ..text import size
from . import chart
from .chart import Points as Points
from .terminal import bar, count, say

_JOBS_LISTED = 10
_EVENT_006 = (
    "Each event 006 marks a new maximum, summed over the job's processes; none is a sample."
)


def show(records: Sequence[Record], followed: Mapping[str, Points] | None = None) -> None:
    if len(records) == 1:
        _show_job(records[0], (followed or {}).get(records[0].job, ()))
    else:
        _show_jobs(records)


def show_progress(record: Record) -> None:
    job = report.of_job(record)
    figures = [
        f"{label} {size(job[key])}"
        for label, key in (
            ("now", "current_memory_mib"), ("peak", "peak_memory_mib"),
            ("average", "average_memory_mib"), ("PSS", "current_pss_mib"),
        )
        if job[key] is not None
    ]  # fmt: skip
    if job["average_cpu_cores"] is not None:
        figures.append(f"CPU {job['average_cpu_cores']:.2f} cores")
    print(time.strftime("%H:%M:%S"), record.job, record.status, *figures, sep="  ", flush=True)


def _show_job(record: Record, followed: Points) -> None:
    job = report.of_job(record)
    ran = f", after {record.run_s:.0f} s" if record.run_s else ""
    say(f"Job {record.job}: {record.status}{ran}", "bold")
    rows = {
        "request": job["request_memory_mib"], "peak": job["peak_memory_mib"],
        "average": job["average_memory_mib"], "peak PSS": job["peak_pss_mib"],
    }  # fmt: skip
    extras = {"average PSS": job["average_pss_mib"], "now": job["current_memory_mib"]}
    if job["htcondor_peak_memory_mib"] != job["peak_memory_mib"]:
        extras["MemoryUsage"] = job["htcondor_peak_memory_mib"]
    rows |= {label: mib for label, mib in extras.items() if mib is not None}
    largest = max(mib or 0 for mib in rows.values())
    for label, mib in rows.items():
        drawn = bar(mib or 0, largest, 40, "blue" if label == "request" else "green")
        print(f"  {label:<12}{drawn} {size(mib):>10}")
    cores = job["average_cpu_cores"]
    say(f"  {'CPU':<12}{'unknown' if cores is None else f'{cores:.2f} cores on average'}")
    if job["covered_s"] is not None:
        say(f"The samples cover {job['covered_s']:.0f} s of the run.")
    elif record.from_log:
        say("A log holds no average. Ask by job number, for a job that ran with the plugin.")
    elif record.started_at:
        say("No average: the job ended too soon for its node to report, or that has no plugin.")
    if job["pss_note"] and (record.from_log or record.started_at):
        say(f"No PSS: {job['pss_note']}.")
    if len(followed) > 1:
        _chart(followed, record.request_memory_mib, "memory")
    elif record.maxima:
        _chart(record.maxima, record.request_memory_mib, "highest so far")
        say(_EVENT_006)
    for incident in record.incidents:
        say(f"{incident.kind.capitalize()}: {incident.reason}", "red")
    _offer_release([record])
    _advise(job["recommended_request_mib"], job["recommendation_reason"])


def _chart(points: Points, request_mib: float | None, label: str) -> None:
    title = f"{label}, MiB" + "; the line is the request" * bool(request_mib)
    minutes = [((at - points[0][0]) / 60, mib) for at, mib in points]
    chart.draw(minutes, title, request_mib, "minutes")


def _show_jobs(records: Sequence[Record]) -> None:
    summary = report.of_jobs(records)
    say(f"{count(len(records), 'job')}, {summary['measured_jobs']} with a measured peak", "bold")
    table = rich.table.Table(box=None)
    for heading in ("job", "status", "request", "peak", "average", "peak PSS", "CPU", "trouble"):
        table.add_column(
            heading, justify="left" if heading in ("job", "status", "trouble") else "right"
        )
    ranked = sorted(records, key=lambda record: (not record.incidents, -(record.peak_mib or 0)))
    for record in ranked[:_JOBS_LISTED]:
        job = report.of_job(record)
        keys = ("request_memory_mib", "peak_memory_mib", "average_memory_mib", "peak_pss_mib")
        cores = job["average_cpu_cores"]
        sizes = ["-" if job[key] is None else size(job[key]) for key in keys]
        trouble = " ".join(sorted({incident.kind for incident in record.incidents}))
        trouble = NODE_SHORT if record.memory_trouble == NODE_SHORT else trouble
        cpu = "-" if cores is None else f"{cores:.2f}"
        table.add_row(record.job, record.status, *sizes, cpu, trouble)
    rich.console.Console(highlight=False).print(table)
    if len(records) > _JOBS_LISTED:
        say(f" and {len(records) - _JOBS_LISTED} more, which --json lists")
    say()
    spread = summary["peak_memory_mib"]
    for label, mib in spread.items() if summary["measured_jobs"] else ():
        print(f"  {label + ' peak':<12}{bar(mib, spread['most'], 40, 'green')} {size(mib):>10}")
    if summary["requested_mib"]:
        say(
            f"Wasted: {size(summary['wasted_mib'])} of the {size(summary['requested_mib'])} "
            f"requested was never used ({summary['wasted_gib_hours']} GiB-hours)."
        )
    for record in [record for record in ranked if record.incidents][:3]:
        say(f"{record.job} {record.incidents[-1].kind}: {record.incidents[-1].reason}", "red")
    _offer_release(records)
    if any(record.from_log for record in records):
        say(_EVENT_006)
    _advise(summary["recommended_request_mib"], summary["recommendation_reason"])


def _offer_release(records: Sequence[Record]) -> None:
    if jobs := [record.job for record in records if record.is_wrongly_held]:
        say("HTCondor's hold blames the job, but its node was short. To run it again as it is:")
        say(f"condor_release {' '.join(jobs)}", "bold green")


def _advise(request_mib: int | None, reason: str) -> None:
    say()
    if request_mib is None:
        say(f"No advice: {reason}.")
    else:
        say(f"Next time ({reason}):")
        say(f"request_memory = {request_mib}", "bold green")
