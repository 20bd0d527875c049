"""Records from event logs. Event 006 marks a new maximum, so no average comes from it."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, TextIO

from ..condor import logfile
from ..condor.ads import htcondor2, number
from .record import Record

_Event = htcondor2.JobEventType
_STATUS_AFTER = {
    _Event.EXECUTE: "running",
    _Event.IMAGE_SIZE: "running",
    _Event.JOB_EVICTED: "idle",
    _Event.JOB_RELEASED: "idle",
    _Event.JOB_HELD: "held",
    _Event.JOB_ABORTED: "removed",
    _Event.JOB_TERMINATED: "finished",
}
# What each event is called in a report, and the attribute that has its reason.
_INCIDENTS = {
    _Event.JOB_EVICTED: ("eviction", "Reason"),
    _Event.SHADOW_EXCEPTION: ("eviction", "Message"),
    _Event.JOB_HELD: ("hold", "HoldReason"),
    _Event.JOB_ABORTED: ("removal", "Reason"),
}
# A log's own header is a generic event.
_ABOUT_NO_JOB = (
    _Event.GENERIC, _Event.CLUSTER_SUBMIT, _Event.CLUSTER_REMOVE, _Event.FACTORY_PAUSED,
    _Event.FACTORY_RESUMED,
)  # fmt: skip


def read(
    file: TextIO, records: dict[str, Record], warn: Callable[[str], None], only: str | None = None
) -> None:
    """Adds to `records`, so that the parts of a rotated log make one story."""
    for event in logfile.events(iter(functools.partial(file.readline, 1 << 16), ""), warn):
        job, kind = f"{event.cluster}.{event.proc}", event.type
        if event.proc >= 0 and kind not in _ABOUT_NO_JOB and only in (None, job):
            if job not in records:
                records[job] = Record(job, from_log=True)
            _apply(records[job], kind, event)


def _apply(record: Record, kind: int, event: Any) -> None:
    def get(name: str) -> float | None:
        found = number(event.get(name))
        return found if found is not None and found >= 0 else None

    # A last report of the job's size may follow a hold, and does not mean that it runs again.
    if not (kind == _Event.IMAGE_SIZE and record.status != "idle"):
        record.status = _STATUS_AFTER.get(kind, record.status)
    if kind == _Event.EXECUTE:
        record.started_at = event.timestamp
    elif kind in (_Event.IMAGE_SIZE, _Event.JOB_EVICTED, _Event.JOB_TERMINATED):
        mib = get("MemoryUsage")
        if mib is None and (resident_kib := get("ResidentSetSize")):
            mib = -(-resident_kib // 1024)
        if mib is not None:
            record.add_maximum(event.timestamp, mib)
        if pss_kib := get("ProportionalSetSize"):
            record.htcondor_peak_pss_mib = max(
                record.htcondor_peak_pss_mib or 0, round(pss_kib / 1024)
            )
    elif kind == _Event.JOB_AD_INFORMATION:
        record.take_samples(get)
    if kind in (_Event.JOB_EVICTED, _Event.JOB_TERMINATED, _Event.JOB_AD_INFORMATION):
        record.request_memory_mib = get("RequestMemory") or record.request_memory_mib
    if (
        kind in (_Event.JOB_EVICTED, _Event.JOB_TERMINATED, _Event.JOB_HELD)
        and record.started_at is not None
    ):
        run_s = event.timestamp - record.started_at
        # Old logs have no year, so a run over New Year comes out negative.
        record.run_s = run_s if run_s > 0 else None
    if kind == _Event.JOB_TERMINATED:
        record.note_signal(get("TerminatedBySignal"), event.timestamp)
        if get("TerminatedBySignal") or get("ReturnValue"):  # a script may outlive its child
            record.note_cut(event.timestamp)
        times = re.findall(r"(\d+) (\d+):(\d+):(\d+)", str(event.get("RunRemoteUsage")))
        if times and record.run_s:
            cpu_s = sum(
                ((int(d) * 24 + int(h)) * 60 + int(m)) * 60 + int(s) for d, h, m, s in times
            )
            record.htcondor_cpu_cores = round(cpu_s / record.run_s, 2)
    if kind in _INCIDENTS:
        name, attribute = _INCIDENTS[kind]
        record.note_reason(name, str(event.get(attribute) or ""), event.timestamp)
        record.note_cut(event.timestamp)
