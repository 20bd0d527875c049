"""Records, as the keys of `condor_memwatch job --json`. What is not known is None."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import advice, held, memory_time
from .groups import Grouped
from .record import Record
from .runs import Run

_NO_PSS = "the node does not measure PSS; its admin can run `condor_memwatch install --pss`"
_NO_PSS_IN_LOGS = (
    "a log has PSS only where USE_PSS works, which is not under cgroups; ask by job number, "
    "on a node whose admin has run `condor_memwatch install --pss`"
)


class JobUsage(NamedTuple):
    job: str
    status: str
    request_memory_mib: float | None
    current_memory_mib: float | None
    peak_memory_mib: float | None
    average_memory_mib: float | None
    average_cpu_cores: float | None
    covered_s: float | None
    current_pss_mib: float | None
    peak_pss_mib: float | None
    average_pss_mib: float | None
    run_s: float | None
    htcondor_peak_memory_mib: float | None
    pss_note: str | None
    incidents: list[dict[str, str]]  # Each has a kind and a reason.
    recommended_request_mib: int | None
    recommendation_reason: str
    memory_trouble: str | None = None
    release_command: str | None = None  # Only a job that is wrongly held has this.
    exit_code: int | None = None
    held_commands: Sequence[str] = ()  # Any job that is held for memory has these.
    runs: Sequence[dict[str, Any]] = ()
    note: str | None = None
    node: str | None = None
    is_borrower: bool | None = None
    waits_for_cores: bool = False


def usage_of(record: Record) -> JobUsage:
    return JobUsage(**of_job(record))


def of_job(record: Record) -> dict[str, Any]:
    sampled = record.sampled
    current = sampled if record.status == "running" else {}
    averages = sampled if record.is_half_covered else {}
    peak_pss_mib = sampled.get("peak_pss_mib", record.htcondor_peak_pss_mib)
    no_pss = _NO_PSS_IN_LOGS if record.from_log else _NO_PSS
    request_mib, reason = advice.for_job(record)
    commands = held.commands([record])
    return {
        "job": record.job,
        "status": record.status,
        "request_memory_mib": record.request_memory_mib,
        "current_memory_mib": current.get("current_memory_mib"),
        "peak_memory_mib": record.peak_mib,
        "average_memory_mib": averages.get("average_memory_mib"),
        "average_cpu_cores": averages.get("average_cpu_cores", record.htcondor_cpu_cores),
        "covered_s": sampled.get("covered_s"),
        "current_pss_mib": current.get("current_pss_mib"),
        "peak_pss_mib": peak_pss_mib,
        "average_pss_mib": averages.get("average_pss_mib"),
        "run_s": record.run_s,
        "htcondor_peak_memory_mib": record.htcondor_peak_mib,
        "pss_note": no_pss if peak_pss_mib is None else None,
        "incidents": [{"kind": i.kind, "reason": i.reason} for i in record.incidents],
        "recommended_request_mib": request_mib,
        "recommendation_reason": reason,
        "memory_trouble": record.memory_trouble,
        "release_command": commands[0] if record.is_wrongly_held else None,
        "exit_code": record.exit_code,
        "held_commands": commands,
        "runs": [_of_run(run) for run in record.runs],
        "note": "; ".join(memory_time.notes(record)) or None,
        "node": record.names.node or None,
        "is_borrower": record.is_borrower,
        "waits_for_cores": record.waits_for_cores,
    }


def _of_run(run: Run) -> dict[str, Any]:
    return {
        "request_mib": run.request_mib,
        "limit_mib": run.limit_mib,
        "peak_mib": run.peak_mib,
        "run_s": run.seconds,
        "ending": run.ending,
        "memory_trouble": run.trouble,
    }


def of_jobs(records: Sequence[Record], grouped: Grouped) -> dict[str, Any]:
    peaks = sorted(peak for record in records if (peak := record.peak_mib) is not None)
    compared = [
        (record.request_memory_mib, peak)
        for record in records
        if record.request_memory_mib is not None and (peak := record.peak_mib) is not None
    ]
    wasted = [max(request - peak, 0) for request, peak in compared]
    spent, (request_mib, reason) = grouped.memory_time, grouped.enough_for_all
    shares = {"least": 0, "median": 0.5, "p95": 0.95, "most": 1}
    return {
        "jobs": len(records),
        "measured_jobs": len(peaks),
        "jobs_with_incidents": sum(bool(record.incidents) for record in records),
        "peak_memory_mib": {
            name: peaks[max(math.ceil(share * len(peaks)) - 1, 0)] if peaks else None
            for name, share in shares.items()
        },
        "requested_mib": sum(request for request, _ in compared) if compared else None,
        "wasted_mib": sum(wasted) if wasted else None,
        "wasted_gib_hours": round(spent.unused, 2) if wasted else None,
        **spent.as_report(),
        "recommended_request_mib": request_mib,
        "recommendation_reason": reason,
        "held_commands": held.commands(records),
    }
