"""The memory that a job requested and used, times how long it had it. All reports add these up."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from .record import Record
from .runs import FAILED, OVER_REQUEST, SUCCEEDED, Run

# These say where the input cannot hold the whole answer.
FIRST_NODE_ONLY = "a parallel job is measured on only its first node, and each node counts as that"
ROUNDED_PEAK = (
    "the peak is the schedd's rounding, which may be half too high; the measurement is the ad's "
    "ResidentSetSize_RAW"
)
UNKNOWN_REQUEST = "what a run requested is not on record, so its memory-time is estimated"
PART_OF_A_RUN = "the log lacks the start or the end of a run, so only what it shows is counted"
CLOSING_FIGURE = (
    "the log has only the closing figure of a short run, which may be far below its peak; ask by "
    "the job's or the DAG's number, or give the job's own log"
)
SILENT_NODE = "its node gave no figures, so these are the schedd's, which may be 15 minutes old"
NO_REQUEST = "the request is not on record, so the job adds no memory-time"
ABOUT_THE_PEAK = (FIRST_NODE_ONLY, ROUNDED_PEAK, CLOSING_FIGURE, SILENT_NODE)


class MemoryTime(NamedTuple):
    """Memory multiplied by time, in GiB-hours."""

    requested: float = 0
    used: float = 0
    unused: float = 0
    lost: float = 0

    def as_report(self) -> dict[str, float]:
        return {f"{name}_gib_hours": round(part, 4) for name, part in zip(self._fields, self)}


def gib_hours(mib_seconds: float) -> float:
    return mib_seconds / (1024 * 3600)


def total(parts: Iterable[MemoryTime]) -> MemoryTime:
    return MemoryTime(*map(sum, zip(*parts)))


def of(record: Record) -> MemoryTime:
    """A job's memory-time. One without a peak adds only to what was lost."""
    peak_mib, request_mib = record.peak_mib, record.request_memory_mib
    requested = used = unused = lost = 0.0
    for run in reversed(record.runs):
        request_mib = _request_mib(run, request_mib, peak_mib)
        if not request_mib:
            continue
        one_mib = gib_hours(run.slot_s * run.nodes)
        if run is not record.runs[-1] or _came_to_nothing(run, record):
            lost += request_mib * gib_hours(run.unsaved_s * run.nodes)
        if peak_mib:
            # A run that was cut short would have needed the job's peak, but cannot have used more
            # than it had.
            used_mib = min(peak_mib, max(request_mib, run.peak_mib or 0))
            requested += request_mib * one_mib
            used += used_mib * one_mib
            unused += max(request_mib - used_mib, 0) * one_mib
    return MemoryTime(requested, used, unused, lost)


def _request_mib(run: Run, next_mib: float | None, peak_mib: float | None) -> float | None:
    """A run's request. One without has the next run's, unless it outgrew a smaller one."""
    if run.request_mib or not run.ran_out:
        return run.request_mib or next_mib
    outgrown_mib = run.limit_mib or (peak_mib if run.trouble == OVER_REQUEST else None)
    return min(filter(None, (outgrown_mib, next_mib)), default=None)


def _came_to_nothing(last: Run, record: Record) -> bool:
    if last.ending == FAILED:
        return last.was_sigkilled or record.status in ("held", "idle")
    return last.ending not in (None, SUCCEEDED)


def notes(record: Record) -> tuple[str, ...]:
    found = []
    if record.is_parallel:
        found.append(FIRST_NODE_ONLY)
    if record.is_peak_rounded and record.peak_mib == record.htcondor_peak_mib:
        found.append(ROUNDED_PEAK)
    if record.has_succeeded and record.highest_mib and _has_only_closing_figure(record):
        found.append(CLOSING_FIGURE)
    if record.is_node_silent:
        found.append(SILENT_NODE)
    if record.has_unknown_requests or any(map(_outgrew_unknown_request, record.runs)):
        found.append(UNKNOWN_REQUEST)
    if record.from_log and any(map(_is_in_part, record.runs)):
        found.append(PART_OF_A_RUN)
    if record.runs and not (record.request_memory_mib or record.last_run.ran_out):
        found.append(NO_REQUEST)
    return tuple(found)


def _has_only_closing_figure(record: Record) -> bool:
    """DAGMan leaves the reports of a job's size out of its nodes log."""
    return record.from_log and not (record.image_mib or record.is_peak_known)


def _outgrew_unknown_request(run: Run) -> bool:
    return run.ran_out and not (run.request_mib or run.limit_mib)


def _is_in_part(run: Run) -> bool:
    """Whether the log lacks an end of it. With no start and no figure, it was a refused claim."""
    return run.seconds is None and bool(run.started_at or run.peak_mib)
