"""Records from the schedd's queue and history."""

from __future__ import annotations

import contextlib
import os
import time

from .. import attributes
from ..condor.ads import STATUSES, Ad, JobId, job_name, number, value
from ..condor.daemons import Daemons
from ..errors import MemwatchError
from .record import Record

_PROJECTION = (
    "ClusterId", "ProcId", "JobStatus", "RequestMemory", "MemoryProvisioned", "MemoryUsage",
    "ResidentSetSize", "ResidentSetSize_RAW", "ImageSize", "ProportionalSetSizeKb",
    "RemoteUserCpu", "RemoteSysCpu",
    "JobCurrentStartDate", "JobCurrentStartExecutingDate", "JobCurrentStartTransferOutputDate",
    "CompletionDate", "EnteredCurrentStatus", "HoldReason", "LastHoldReason", "VacateReason",
    "RemoveReason", "ExitSignal", "RemoteHost", "GlobalJobId", "UserLog", "Iwd", "QDate",
    "ExitCode", "ExitBySignal", "JobRunCount", "LastVacateTime",
    *(attribute.name for attribute in attributes.JOB.values()),
)  # fmt: skip
_MOST_ASKED_LIVE = 20


def in_queue(daemons: Daemons, job_id: JobId) -> list[Ad]:
    return daemons.queued(job_id.constraint, _PROJECTION)


def find(daemons: Daemons, job_id: JobId) -> list[Ad]:
    queued = in_queue(daemons, job_id)
    ended = [] if queued and job_id.proc is not None else daemons.history(job_id, _PROJECTION)
    if not (queued or ended):
        raise MemwatchError(f"{job_id} is in neither the queue nor the history")
    # History runs from new to old, and an older job may have had the same number.
    newest = {value(ad, "ProcId"): ad for ad in [*reversed(ended), *queued]}
    return [newest[proc] for proc in sorted(newest)]


def records(daemons: Daemons, ads: list[Ad]) -> list[Record]:
    """The schedd's figures for a running job are minutes old, so a few startds are asked too."""
    found = [_record(ad) for ad in ads]
    running = [(ad, record) for ad, record in zip(ads, found) if record.status == "running"]
    for ad, record in running if len(running) <= _MOST_ASKED_LIVE else []:
        with contextlib.suppress(MemwatchError):
            slot = daemons.slot_now(str(value(ad, "RemoteHost")))
            if slot is not None and value(slot, "GlobalJobId") == value(ad, "GlobalJobId"):
                record.take_samples(lambda name, slot=slot: number(value(slot, name)))  # type: ignore[misc]
    return found


def log_path(ad: Ad) -> str | None:
    log = value(ad, "UserLog")
    path = os.path.join(str(value(ad, "Iwd")), str(log))
    return path if log and os.path.isfile(path) and os.access(path, os.R_OK) else None


def _record(ad: Ad) -> Record:
    def get(name: str) -> float | None:
        return number(value(ad, name))

    record = Record(job_name(ad), STATUSES.get(value(ad, "JobStatus"), "unknown"))
    # Without request_memory, RequestMemory is a formula that follows the job's use.
    is_literal = number(ad.get("RequestMemory")) is not None
    record.request_memory_mib = (None if is_literal else get("MemoryProvisioned")) or get(
        "RequestMemory"
    )
    if exact_kib := get("ResidentSetSize_RAW"):  # the schedd rounds ResidentSetSize up
        ad["ResidentSetSize"] = exact_kib
    record.htcondor_peak_mib = get("MemoryUsage") or None
    if pss_kib := get("ProportionalSetSizeKb"):
        record.htcondor_peak_pss_mib = round(pss_kib / 1024)
    record.take_samples(get)
    record.started_at = get("JobCurrentStartExecutingDate") or get("JobCurrentStartDate")
    if record.started_at:
        ends = ("JobCurrentStartTransferOutputDate", "CompletionDate", "EnteredCurrentStatus")
        ended_at = next((t for t in map(get, ends) if t and t >= record.started_at), None)
        if record.status == "running":
            ended_at = int(time.time())
        record.run_s = ended_at and max(ended_at - record.started_at, 0)
    if record.run_s and record.status == "finished":
        cpu_s = (get("RemoteUserCpu") or 0) + (get("RemoteSysCpu") or 0)
        record.htcondor_cpu_cores = round(cpu_s / record.run_s, 2)
    record.global_id = value(ad, "GlobalJobId")
    _note_endings(record, ad)
    return record


def _note_endings(record: Record, ad: Ad) -> None:
    changed_at, vacated_at, signal, exit_code, runs = (
        number(value(ad, name))
        for name in (
            "EnteredCurrentStatus",
            "LastVacateTime",
            "ExitSignal",
            "ExitCode",
            "JobRunCount",
        )
    )
    endings: dict[str, tuple[str, float | None]] = {}
    for kind, name, at in (
        ("hold", "HoldReason", changed_at), ("hold", "LastHoldReason", None),
        ("eviction", "VacateReason", vacated_at), ("removal", "RemoveReason", changed_at),
    ):  # fmt: skip
        endings.setdefault(str(value(ad, name) or ""), (kind, at))  # one may be in several
    for reason, (kind, at) in sorted(endings.items(), key=lambda ending: ending[1][1] or 0):
        record.note_reason(kind, reason, at)
    # An eviction leaves its signal in the ad, for good.
    if record.status in ("finished", "held") and value(ad, "ExitBySignal") is not False:
        record.note_signal(signal, changed_at)
    ran_once = (runs or 1) == 1 and record.status in ("running", "finished")
    if changed_at and record.started_at and (signal or exit_code or not ran_once):
        record.note_cut(changed_at)
