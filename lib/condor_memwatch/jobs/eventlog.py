"""Records from event logs. Event 006 marks a new maximum, so no average comes from it."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, TextIO

from ..pool.daemons import number
from . import logfile
from .record import Record

_EXECUTE, _EVICTED, _TERMINATED, _IMAGE_SIZE, _EXCEPTION = 1, 4, 5, 6, 7
_ABORTED, _HELD, _RELEASED, _AD_INFORMATION = 9, 12, 13, 28
_STATUS_AFTER = {
    _EXECUTE: "running", _EVICTED: "idle", _TERMINATED: "finished", _IMAGE_SIZE: "running",
    _ABORTED: "removed", _HELD: "held", _RELEASED: "idle",
}  # fmt: skip
_INCIDENTS = {
    _EVICTED: ("eviction", "Reason"), _HELD: ("hold", "HoldReason"),
    _ABORTED: ("removal", "Reason"), _EXCEPTION: ("eviction", "Message"),
}  # fmt: skip
_ABOUT_NO_JOB = (8, 35, 36, 37, 38)  # a log's own header, and a cluster's factory


def read(
    file: TextIO, records: dict[str, Record], warn: Callable[[str], None], only: str | None = None
) -> None:
    """Adds to `records`, so that the parts of a rotated log make one story."""
    for event in logfile.events(iter(functools.partial(file.readline, 1 << 16), ""), warn):
        job, kind = f"{event.cluster}.{event.proc}", int(event.type)
        if event.proc >= 0 and kind not in _ABOUT_NO_JOB and only in (None, job):
            if job not in records:
                records[job] = Record(job, from_log=True)
            _apply(records[job], kind, event)


def _apply(record: Record, kind: int, event: Any) -> None:
    def get(name: str) -> float | None:
        found = number(event.get(name))
        return found if found is not None and found >= 0 else None

    if not (kind == _IMAGE_SIZE and record.status != "idle"):  # a last update may follow a hold
        record.status = _STATUS_AFTER.get(kind, record.status)
    if kind == _EXECUTE:
        record.started_at = event.timestamp
    elif kind in (_IMAGE_SIZE, _EVICTED, _TERMINATED):
        mib = get("MemoryUsage")
        if mib is None and (resident_kib := get("ResidentSetSize")):
            mib = -(-resident_kib // 1024)
        if mib is not None:
            record.add_maximum(event.timestamp, mib)
        if pss_kib := get("ProportionalSetSize"):
            record.htcondor_peak_pss_mib = max(
                record.htcondor_peak_pss_mib or 0, round(pss_kib / 1024)
            )
    elif kind == _AD_INFORMATION:
        record.take_samples(get)
    if kind in (_EVICTED, _TERMINATED, _AD_INFORMATION):
        record.request_memory_mib = get("RequestMemory") or record.request_memory_mib
    if kind in (_EVICTED, _TERMINATED, _HELD) and record.started_at is not None:
        run_s = event.timestamp - record.started_at
        record.run_s = run_s if run_s > 0 else None  # old dates have no year
    if kind == _TERMINATED:
        record.note_signal(get("TerminatedBySignal"))
        times = re.findall(r"(\d+) (\d+):(\d+):(\d+)", str(event.get("RunRemoteUsage")))
        if times and record.run_s:
            cpu_s = sum(
                ((int(d) * 24 + int(h)) * 60 + int(m)) * 60 + int(s) for d, h, m, s in times
            )
            record.htcondor_cpu_cores = round(cpu_s / record.run_s, 2)
    if kind in _INCIDENTS:
        name, attribute = _INCIDENTS[kind]
        record.note_reason(name, str(event.get(attribute) or ""))
