"""Records from event logs. Event 006 marks a new maximum, so no average comes from it."""

from __future__ import annotations

import functools
import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

from ..condor import classic, events
from ..condor.ads import number
from . import rounding
from .record import Names, Record
from .runs import EVICTED, Run

_DYNAMIC_SLOT = re.compile(r"slot[0-9]+_[0-9]+(?:@|$)")
_CPU_TIME = re.compile(r"([0-9]{1,9}) ([0-9]{1,9}):([0-9]{2}):([0-9]{2})")
_NAMES = {"DAGNodeName": "node", "JobBatchName": "batch", "Cmd": "executable"}
_NO_JOB = ".2147483647"  # DAGMan makes up events under this number for a NOOP node.
_SAME_MOMENT_S = 5


def add(
    chunks: Iterable[str],
    records: dict[str, Record],
    warn: Callable[[str], None],
    only: str | None = None,
    log: str = "",
    written_at: float | None = None,
) -> None:
    """Adds to `records`, so that the parts of a rotated log make one story.

    The latest job of a number has that number as its key. `log` is the log's path.
    """
    # Each job's record, and the time up to which an earlier log has told its story.
    met: dict[str, tuple[Record, float]] = {}
    names = Names(log=os.path.basename(log), log_folder=os.path.dirname(log))
    for kind, job, at, found in events.read(chunks, warn, written_at):
        if kind == classic.GENERIC and "Global JobLog" in str(found.get("Info")):
            names = Names()  # The name of a schedd's own log says nothing of its jobs' kind.
        if not job or kind not in _HANDLERS or only not in (None, job) or job.endswith(_NO_JOB):
            continue
        if kind == classic.SUBMIT or job not in met:
            record = _record_for(records, job, kind, at, names)
            met[job] = record, record.changed_at
        record, told_until = met[job]
        if at >= told_until:
            record.changed_at = at
            _HANDLERS[kind](record, at, found)


def _record_for(records: dict[str, Record], job: str, kind: int, at: int, names: Names) -> Record:
    if known := records.get(job):
        is_over = known.has_left_queue and at > known.changed_at
        if kind != classic.SUBMIT and not (is_over and kind == classic.EXECUTE):
            return known
        records[f"{job} #{len(records)}"] = known
    records[job] = Record(job, from_log=True, names=names)
    return records[job]


def distinct(records: Iterable[Record]) -> list[Record]:
    """Each job once, by its fullest story. It may be in its own log, a DAG's and the schedd's."""

    def fullness(record: Record) -> tuple[float, int, bool]:
        return record.changed_at, len(record.packed_maxima), bool(record.names.log)

    kept: dict[object, Record] = {}
    for record in records:
        # Two copies of a log without years may have been given different ones.
        moment = time.localtime(record.submitted_at)[1:6] if record.submitted_at else id(record)
        key = (record.job, moment, record.schedd)
        if key not in kept or fullness(record) > fullness(kept[key]):
            kept[key] = record
    return sorted(kept.values(), key=lambda record: record.submitted_at or record.started_at or 0)


def _figure(found: Any, name: str) -> float | None:
    figure = number(found.get(name))
    return figure if figure and figure > 0 else None


def _open_run(record: Record) -> Run:
    """The run that is under way. It is added if the log begins in the middle of one."""
    if not record.runs:
        record.runs.append(Run())
    return record.runs[-1]


def _take_names(record: Record, found: Any) -> None:
    for attribute, name in _NAMES.items():
        if isinstance(text := found.get(attribute), str):
            record.names = record.names._replace(**{name: text})
    if isinstance(owner := found.get("Owner"), str):
        record.owner = owner


def _submit(record: Record, at: int, found: Any) -> None:
    record.submitted_at = at
    record.schedd = sys.intern(str(found.get("SubmitHost") or "").strip())
    if node := str(found.get("LogNotes")).partition("DAG Node: ")[2]:
        record.names = record.names._replace(node=node)
    _take_names(record, found)


def _execute(record: Record, at: int, found: Any) -> None:
    if record.runs and record.runs[-1].started_at == at and not record.runs[-1].ending:
        return  # Another log has told of this run.
    if record.runs and not record.runs[-1].ending:
        record.runs[-1].ending = EVICTED
    run = Run(at, limit_mib=_figure(found, "Memory"), nodes=record.starting_nodes or 1)
    record.starting_nodes, record.has_new_shadow = 0, bool(record.runs)
    # A dynamic slot is cut to the request. The event that ends the run may have the exact figure.
    if run.limit_mib and _DYNAMIC_SLOT.match(str(found.get("SlotName"))):
        run.request_mib = record.request_memory_mib = run.limit_mib
    record.runs.append(run)
    record.status, record.is_held_for_memory = "running", False
    record.started_at, record.run_s, record.exit_code = at, None, None


def _image_size(record: Record, at: int, found: Any) -> None:
    # A last report of the job's size may follow the end of its run.
    if not record.runs:
        record.status = "running"
    _take_usage(record, at, found)
    run = record.runs[-1]
    _note_alive(run, at)
    if kib := _figure(found, "Size"):
        mib = -(-kib // 1024)
        if record.image_mib and _is_carried_over(record, kib):
            return
        record.image_mib = max(record.image_mib, mib)
        # If the image size has been just the resident size, it is the peak of what MemoryUsage only
        # samples. Old versions, which name no slot here, go on to the virtual size all the same.
        run.has_peak_in_image_size |= kib == found.get("ResidentSetSize")
        if run.has_peak_in_image_size and mib <= (run.limit_mib or 0):
            record.image_peak_mib = max(record.image_peak_mib, mib)
            run.peak_mib = max(run.peak_mib or 0, mib)


def _note_alive(run: Run, at: int) -> None:
    if run.started_at is not None and not run.ending:
        run.slot_s = max(at - run.started_at, 0)


def _is_carried_over(record: Record, kib: float) -> bool:
    return record.has_new_shadow and rounding.is_rounded_kib(kib)


def _take_usage(record: Record, at: int, found: Any) -> None:
    run, mib = _open_run(record), _figure(found, "MemoryUsage")
    resident_kib = _figure(found, "ResidentSetSize")
    if mib is None and resident_kib:
        mib = -(-resident_kib // 1024)
    if mib and mib > (run.peak_mib or 0):
        if record.has_new_shadow and _is_rounding(record, mib, resident_kib):
            run.rounded_mib = mib
            if not record.htcondor_peak_mib:
                record.htcondor_peak_mib, record.is_peak_rounded = mib, True
        else:
            run.peak_mib, run.peaked_at = mib, at
            record.add_maximum(at, mib)
    pss_kib = _figure(found, "ProportionalSetSize")
    if pss_kib and not _is_carried_over(record, pss_kib):
        record.htcondor_peak_pss_mib = max(record.htcondor_peak_pss_mib or 0, round(pss_kib / 1024))


def _is_rounding(record: Record, mib: float, resident_kib: float | None) -> bool:
    """The event that ends a run has only MiB, and there a measurement often falls on a step."""
    if resident_kib and mib == -(-resident_kib // 1024):
        return rounding.is_rounded_kib(resident_kib)
    return mib == record.last_run.rounded_mib or mib in rounding.rounded_mib(
        record.htcondor_peak_mib or mib
    )


def _take_request(record: Record, run: Run, found: Any) -> None:
    if request_mib := _figure(found, "RequestMemory"):
        # A request that follows the job's use may have outgrown the slot that it was given.
        run.request_mib = min(request_mib, run.limit_mib or request_mib)
        record.request_memory_mib = run.request_mib


def _end_run(record: Record, at: int, found: Any) -> Run:
    run = _open_run(record)
    _note_alive(run, at)
    if not run.ending:
        run.ended_at = at
        record.run_s = run.seconds or None
    if at - (run.ended_at or at) <= _SAME_MOMENT_S:
        run.limit_mib = _figure(found, "Memory") or run.limit_mib
        _take_request(record, run, found)
    else:  # The slot and the request are those of a later start, which has no event.
        record.has_new_shadow = True
    _take_usage(record, at, found)
    return run


def _terminated(record: Record, at: int, found: Any) -> None:
    _end_run(record, at, found)
    record.status, record.is_held_for_memory = "finished", False
    record.note_exit(number(found.get("ReturnValue")), _figure(found, "TerminatedBySignal"))
    times = _CPU_TIME.findall(str(found.get("RunRemoteUsage")))
    if times and record.run_s:
        cpu_s = sum([((int(d) * 24 + int(h)) * 60 + int(m)) * 60 + int(s) for d, h, m, s in times])
        record.htcondor_cpu_cores = round(cpu_s / record.run_s, 2)


def _stopped(kind: str, status: str, reason: str, record: Record, at: int, found: Any) -> None:
    """`reason` is the attribute that has it, and the start of its codes' names."""
    was_running, was_finished = record.status == "running", record.status == "finished"
    record.status = status
    if was_finished:  # A job may be removed after its output was fetched.
        return
    run = _end_run(record, at, found) if record.runs or kind == "eviction" else Run()
    ending, code = run.ending, _figure(found, f"{reason}Code")
    subcode, text = _figure(found, f"{reason}SubCode"), str(found.get(reason) or "")
    is_for_memory = record.note_reason(kind, text, code, subcode, run)
    if is_for_memory and not record.runs:  # The log begins after the run's start.
        record.runs.append(run)
    if ending and not (was_running or is_for_memory or run.ended_at == at):
        run.ending = ending  # The job was waiting, and its last run ended otherwise.
    record.is_held_for_memory = is_for_memory and status == "held"
    exit_code, signal = _figure(found, "ReturnValue"), _figure(found, "TerminatedBySignal")
    if exit_code or signal:  # The job ended by itself, and its policy put it back in the queue.
        record.note_exit(exit_code, signal)


def _file_transfer(record: Record, at: int, found: Any) -> None:
    run = record.last_run
    if found.get("Type") == classic.OUTPUT_SENT and run.started_at and not run.ending:
        _note_alive(run, at)
        run.saved_s, run.sent_s = run.sent_s, run.slot_s


def _released(record: Record, at: int, found: Any) -> None:
    record.status, record.is_held_for_memory = "idle", False


def _node_execute(record: Record, at: int, found: Any) -> None:
    """Each node of a parallel job has this event, before the one for the whole job."""
    record.is_parallel = True
    record.starting_nodes = max(record.starting_nodes, int(_figure(found, "Node") or 0) + 1)
    if _DYNAMIC_SLOT.match(str(found.get("SlotName"))):
        record.request_memory_mib = record.request_memory_mib or _figure(found, "Memory")


def _reconnected(record: Record, at: int, found: Any) -> None:
    record.has_new_shadow = True


def _ad_information(record: Record, at: int, found: Any) -> None:
    record.take_samples(lambda name: number(found.get(name)))
    _take_names(record, found)
    if record.status == "running":
        _take_request(record, _open_run(record), found)
    else:
        record.request_memory_mib = _figure(found, "RequestMemory") or record.request_memory_mib


_HANDLERS: dict[int, Callable[[Record, int, Any], None]] = {
    classic.SUBMIT: _submit,
    classic.EXECUTE: _execute,
    classic.IMAGE_SIZE: _image_size,
    classic.TERMINATED: _terminated,
    classic.EVICTED: functools.partial(_stopped, "eviction", "idle", "Reason"),
    classic.SHADOW_EXCEPTION: functools.partial(_stopped, "eviction", "idle", "Message"),
    classic.RECONNECT_FAILED: functools.partial(_stopped, "eviction", "idle", "Reason"),
    classic.HELD: functools.partial(_stopped, "hold", "held", "HoldReason"),
    classic.ABORTED: functools.partial(_stopped, "removal", "removed", "Reason"),
    classic.FILE_TRANSFER: _file_transfer,
    classic.RELEASED: _released,
    classic.RECONNECTED: _reconnected,
    classic.NODE_EXECUTE: _node_execute,
    classic.AD_INFORMATION: _ad_information,
}
