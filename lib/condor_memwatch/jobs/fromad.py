"""A record from a job's ad, which has the figures of its last run and the reasons of one before."""

from __future__ import annotations

import math
import sys
import time

from .. import attributes
from ..condor.ads import STATUSES
from ..condor.jobad import JobAd
from . import rounding, submitfile
from .record import Names, Record
from .runs import EVICTED, JOB_POLICY, Run

_WHO = """ClusterId ProcId GlobalJobId Owner User AccountingGroup AcctGroup AcctGroupUser
    JobUniverse JobStatus LastJobStatus RemoteHost AllRemoteHosts MaxHosts CondorVersion"""
_KIND = "Cmd Args Arguments JobBatchName DAGNodeName UserLog Iwd"
_USE = """RequestMemory MemoryProvisioned MemoryUsage ResidentSetSize ResidentSetSize_RAW ImageSize
    ImageSize_RAW ExecutableSize ProportionalSetSizeKb ProportionalSetSizeKb_RAW RemoteUserCpu
    RemoteSysCpu"""
_TIMES = """QDate JobCurrentStartDate JobCurrentStartExecutingDate RemoteWallClockTime
    JobCurrentStartTransferOutputDate CompletionDate LastVacateTime EnteredCurrentStatus
    LastRemoteWallClockTime CheckpointNumber CommittedTime TransferOutFinished"""
_ENDINGS = """ExitCode ExitBySignal ExitSignal JobRunCount NumJobStarts NumHolds RemoveReason
    HoldReason HoldReasonCode HoldReasonSubCode LastHoldReason LastHoldReasonCode
    LastHoldReasonSubCode VacateReason VacateReasonCode VacateReasonSubCode"""
PROJECTION = (
    *f"{_WHO} {_KIND} {_USE} {_TIMES} {_ENDINGS}".split(),
    *(attribute.name for attribute in attributes.JOB.values()),
    attributes.IMAGE_SIZE_IS_PEAK.name,
)
_REASONS = [name for name in _ENDINGS.split() if "Reason" in name and "Sub" not in name]
_OFF_ITS_NODE = ("idle", "held", "removed")
_PARALLEL_UNIVERSE = 11


def record_of(ad: JobAd, chosen_attribute: str = "") -> Record:
    record = Record(
        job=ad.job,
        status=STATUSES.get(ad.number("JobStatus"), "unknown"),
        is_parallel=ad.number("JobUniverse") == _PARALLEL_UNIVERSE,
        global_id=ad.string("GlobalJobId") or None,
        submitted_at=ad.number("QDate"),
        changed_at=_changed_at(ad),
        owner=sys.intern(_owner(ad)),
        schedd=sys.intern(ad.string("GlobalJobId").rsplit("#", 2)[0]),
        takes_retries=submitfile.takes_retries(ad.string("CondorVersion")),
        names=_names(ad, chosen_attribute),
    )
    slot_mib = ad.number("MemoryProvisioned") or None
    # Without request_memory, RequestMemory is a formula that follows the job's use.
    is_by_slot = slot_mib and ad.is_formula("RequestMemory")
    record.request_memory_mib = slot_mib if is_by_slot else ad.number("RequestMemory") or None
    _take_usage(record, ad)
    _take_image_size(record, ad, slot_mib)
    _take_times(record, ad)
    if record.started_at or record.highest_mib or record.status in ("finished", "held"):
        _take_runs(record, ad, slot_mib)
    return record


def _names(ad: JobAd, chosen_attribute: str) -> Names:
    chosen = ad.get(chosen_attribute) if chosen_attribute else None
    return Names(
        node=ad.string("DAGNodeName"),
        batch=sys.intern(ad.string("JobBatchName")),
        executable=sys.intern(ad.string("Cmd")),
        arguments=sys.intern(ad.string("Arguments") or ad.string("Args")),
        chosen="" if chosen is None else str(chosen),
        accounting_group=_accounting_group(ad),
    )


def _take_usage(record: Record, ad: JobAd) -> None:
    resident_kib = ad.number("ResidentSetSize_RAW") or ad.number("ResidentSetSize")
    record.htcondor_peak_mib = ad.memory_usage_mib(resident_kib) or None
    if resident_kib and rounding.is_rounded_kib(resident_kib):
        record.is_peak_rounded = record.htcondor_peak_mib == math.ceil(resident_kib / 1024)
    if pss_kib := ad.number("ProportionalSetSizeKb_RAW") or ad.number("ProportionalSetSizeKb"):
        record.htcondor_peak_pss_mib = round(pss_kib / 1024)
    record.take_samples(ad.number)


def _take_image_size(record: Record, ad: JobAd, slot_mib: float | None) -> None:
    kib = ad.number("ImageSize_RAW") or ad.amount("ImageSize")
    record.image_mib = mib = math.ceil(kib / 1024)
    if ad.get(attributes.IMAGE_SIZE_IS_PEAK.name) is not True:
        return
    # It begins as the size of the executable, and is in the wrong unit for a Docker job.
    is_measured = kib > ad.amount("ExecutableSize")
    is_measured &= mib >= (record.htcondor_peak_mib or 0) / 2
    # An earlier run may have been on a node where it is the virtual size.
    is_this_nodes = (ad.number("NumJobStarts") or 1) == 1 or mib <= (slot_mib or 0)
    if is_measured and is_this_nodes and not rounding.is_rounded_kib(kib):
        record.image_peak_mib = mib


def _owner(ad: JobAd) -> str:
    return ad.string("Owner") or ad.string("User").partition("@")[0]


def _accounting_group(ad: JobAd) -> str:
    """The negotiator goes by AccountingGroup, which ends in a user's name."""
    charged, group = ad.string("AccountingGroup"), ad.string("AcctGroup")
    if not charged:
        return group
    for user in (ad.string("AcctGroupUser"), _owner(ad)):
        if user and f".{charged}".endswith(f".{user}"):
            return charged[: -len(user)].removesuffix(".")
    return group or charged


def _changed_at(ad: JobAd) -> float:
    return ad.amount("EnteredCurrentStatus") or ad.amount("CompletionDate")


def _take_times(record: Record, ad: JobAd) -> None:
    start = ad.number("JobCurrentStartExecutingDate") or ad.number("JobCurrentStartDate")
    record.started_at = start or None
    if start and record.status in ("running", "suspended"):
        record.run_s = max((ad.number("ServerTime") or int(time.time())) - start, 0)
    elif start:
        record.run_s = _run_s(ad, start)
    if record.run_s is None:
        record.run_s = _last_wall_s(ad)
    if record.run_s and record.status == "finished":
        cpu_s = ad.amount("RemoteUserCpu") + ad.amount("RemoteSysCpu")
        record.htcondor_cpu_cores = round(cpu_s / record.run_s, 2)


def _run_s(ad: JobAd, start: float) -> float | None:
    """How long the last run took. A time from before its start is left from an earlier one."""
    for name in ("JobCurrentStartTransferOutputDate", "CompletionDate", "LastVacateTime"):
        end = ad.amount(name)
        if end > start or (end == start and name != "LastVacateTime"):
            return end - start
    end = ad.amount("EnteredCurrentStatus")
    # The job may have waited on hold since its run, and only its wall clock leaves that out.
    return min(end - start, _last_wall_s(ad) or math.inf) if end >= start else None


def _last_wall_s(ad: JobAd) -> float | None:
    """An ad that lacks the last run's wall clock still has that of all its runs."""
    return ad.number("LastRemoteWallClockTime") or ad.number("RemoteWallClockTime") or None


def _take_runs(record: Record, ad: JobAd, slot_mib: float | None) -> None:
    """One made-up run stands for all those before the last."""
    last, earlier = _last_run(record, slot_mib), Run()
    record.runs = [last]
    if ad.has_any(*_REASONS):
        _take_reasons(record, ad, last, earlier)
    _take_exit(record, ad)
    record.starts = ad.number("NumJobStarts") or ad.number("JobRunCount") or 1
    if earlier.trouble or max(record.starts, ad.number("JobRunCount") or 1) > 1:
        earlier.ending = earlier.ending or EVICTED
        record.runs = [earlier, last]
        # A reason may name the limit of one earlier run, but not of several.
        is_known = earlier.limit_mib and record.starts <= 2
        may_differ = earlier.ran_out or ad.is_formula("RequestMemory")
        record.has_unknown_requests = may_differ and not is_known
    elif not (last.started_at or last.peak_mib or last.trouble or record.status == "finished"):
        record.runs = []  # The job is held, and has never run.
    _take_slot_times(record, ad)
    if record.runs and ad.has_any("CheckpointNumber"):
        _take_checkpoints(record, ad)


def _take_slot_times(record: Record, ad: JobAd) -> None:
    """Shares out RemoteWallClockTime, which covers all ended runs and their transfers."""
    if not record.runs:
        return
    ended_s, run_s = ad.amount("RemoteWallClockTime"), record.run_s or 0
    first, last = record.runs[0], record.runs[-1]
    if record.status not in (*_OFF_ITS_NODE, "finished"):
        first.slot_s = ended_s
        last.slot_s = run_s
    elif first is last:
        last.slot_s = ended_s or run_s
    else:
        last.slot_s = ad.number("LastRemoteWallClockTime") or run_s
        first.slot_s = max(ended_s - last.slot_s, 0)
    if record.is_parallel:
        # MaxHosts leaves out the nodes of the cluster's later procs, which have no times.
        listed = ad.string("AllRemoteHosts").count(",") + 1
        first.nodes = last.nodes = listed if listed > 1 else int(ad.number("MaxHosts") or 1)


def _take_checkpoints(record: Record, ad: JobAd) -> None:
    """Shares out CommittedTime, which covers all checkpoints and a run that has finished."""
    first, last, committed_s = record.runs[0], record.runs[-1], ad.amount("CommittedTime")
    sent_s = max(ad.amount("TransferOutFinished") - (last.started_at or math.inf), 0)
    last.saved_s = min(last.slot_s if record.status == "finished" else sent_s, committed_s)
    if first is not last:
        first.saved_s = committed_s - last.saved_s


def _last_run(record: Record, slot_mib: float | None) -> Run:
    run = Run(record.started_at, record.request_memory_mib, slot_mib, record.highest_mib or None)
    if record.is_peak_rounded:
        run.rounded_mib = record.htcondor_peak_mib or 0
        run.peak_mib = max(record.sampled.get("peak_memory_mib", 0), record.image_peak_mib) or None
    if record.status in _OFF_ITS_NODE:
        run.ending = EVICTED
        # condor_qedit, or a retry, may have raised the request since the run.
        if run.request_mib and slot_mib:
            run.request_mib = min(run.request_mib, slot_mib)
    has_ended = record.status in (*_OFF_ITS_NODE, "finished")
    if has_ended and run.started_at and record.run_s is not None:
        run.ended_at = run.started_at + record.run_s
    return run


def _take_reasons(record: Record, ad: JobAd, last: Run, earlier: Run) -> None:
    """Gives each hold, eviction and removal in the ad to the run that it ended."""

    def note(kind: str, name: str, run: Run) -> bool:
        reason, code = ad.string(name), ad.number(f"{name}Code")
        if not (reason or code):
            return False
        return record.note_reason(kind, reason, code, ad.number(f"{name}SubCode"), run)

    # One reason may stand under several names, and must count only once.
    hold, last_hold = ad.string("HoldReason") or None, ad.string("LastHoldReason") or None
    is_off_its_node = record.status in _OFF_ITS_NODE
    if not hold or last_hold != hold:
        note("hold", "LastHoldReason", last if _was_just_held(record, ad) else earlier)
    if ad.string("VacateReason") not in (hold, last_hold):
        note("eviction", "VacateReason", last if is_off_its_node else earlier)
    if is_off_its_node:
        is_for_memory = note("hold", "HoldReason", last)
        record.is_held_for_memory = is_for_memory and record.status == "held"
        note("removal", "RemoveReason", last)


def _take_exit(record: Record, ad: JobAd) -> None:
    """Notes how the job exited, if it did. An eviction leaves its signal in the ad for good."""
    status = record.status
    has_finished = status == "finished" or (status == "removed" and ad.number("CompletionDate"))
    is_held_by_own_policy = status == "held" and ad.number("HoldReasonCode") == JOB_POLICY
    if not (has_finished or is_held_by_own_policy):
        return
    signal = None if ad.get("ExitBySignal") is False else ad.number("ExitSignal")
    code = ad.number("ExitCode")
    if has_finished or code or signal:
        may_be_oom_kill = record.note_exit(code, signal)
        if may_be_oom_kill and is_held_by_own_policy:
            record.is_held_for_memory = True


def _was_just_held(record: Record, ad: JobAd) -> bool:
    """Whether no run has followed its last hold."""
    if record.status not in ("idle", "removed"):
        return False
    starts, holds = ad.number("NumJobStarts") or 1, ad.number("NumHolds") or 1
    return STATUSES.get(ad.number("LastJobStatus")) == "held" or starts <= holds
