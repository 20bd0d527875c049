"""One job's classic events, a function for each, and ads as a history file has them."""

import json

from condor_memwatch.jobs import eventlog
from condor_memwatch.jobs.record import Names, Record
from condor_memwatch.jobs.runs import SUCCEEDED, Run

OVER_SLOT = "memory usage exceeded request_memory"
BYTES = "\t0  -  Run Bytes Sent By Job\n\t0  -  Run Bytes Received By Job\n"


def table(usage="", request="", slot=""):
    return (
        "\tPartitionable Resources :    Usage  Request Allocated \n"
        "\t   GpusMemory (MB)      :     9999     9999      9999 \n"
        f"\t   Memory (MB)          : {usage:>8} {request:>8} {slot:>9} \n"
    )


def submit(notes=None):
    return 0, "Job submitted from host: <127.0.0.1:1?sock=a>\n" + f"    {notes}\n" * bool(notes)


def execute(slot_mib=None, slot="slot1_1"):
    properties = f"\tSlotName: {slot}@node\n\tGpusMemory = 9\n\tMemory = {slot_mib}\n"
    return 1, "Job executing on host: <127.0.0.1:1>\n" + properties * bool(slot_mib)


def grow(mib):
    return 6, f"Image size of job updated: 9\n\t{mib}  -  MemoryUsage of job (MB)\n"


def measure(kib, image_kib=9):
    sizes = f"\t{-(-kib // 1024)}  -  MemoryUsage of job (MB)\n\t{kib}  -  ResidentSetSize of job\n"
    return 6, f"Image size of job updated: {image_kib}\n{sizes}"


def evict(*figures, reason=None, codes=""):
    text = f"Job was evicted.{codes}\n\t(0) CPU times\n{BYTES}" + f"\t{reason}\n" * bool(reason)
    return 4, text + table(*figures) * bool(figures)


def hold(code, subcode=0, reason="stopped"):
    return 12, f"Job was held.\n\t{reason}\n\tCode {code} Subcode {subcode}\n"


def hold_for_memory():
    return hold(21, 102, f"Error from slot1_1@node: {OVER_SLOT}")


def release():
    return 13, "Job was released.\n"


def remove(reason="via condor_rm"):
    return 9, f"Job was aborted.\n\t{reason}\n"


def end(*figures, code=0, signal=None):
    how = f"(1) Normal termination (return value {code})"
    if signal:
        how = f"(0) Abnormal termination (signal {signal})\n\t(0) No core file"
    return 5, f"Job terminated.\n\t{how}\n{BYTES}" + table(*figures) * bool(figures)


def log(*events, job="7.0", day="2026-03-01", from_minute=0):
    """A minute passes between two events."""
    cluster, proc = job.split(".")
    return "".join(
        f"{kind:03} ({cluster:0>3}.{proc:0>3}.000) {day} {10 + n // 60}:{n % 60:02}:00 {text}...\n"
        for n, (kind, text) in enumerate(events, start=from_minute)
    )


def record(*events):
    records, warnings = {}, []
    eventlog.add([log(submit(), *events)], records, warnings.append)
    assert not warnings
    return records["7.0"]


def ad(cluster, owner="ann", request=4096, peak=1024, hours=1, **others):
    return {
        "ClusterId": cluster,
        "ProcId": 0,
        "Owner": owner,
        "JobStatus": 4,
        "Cmd": "/bin/work",
        "RequestMemory": request,
        "MemoryUsage": peak,
        "QDate": 1000,
        "JobCurrentStartDate": 1000,
        "CompletionDate": 1000 + 3600 * hours,
        "ExitCode": 0,
        **others,
    }


def as_long(ads, after="\n"):
    def text(found):
        if isinstance(found, str):
            return '"' + found.replace('"', '\\"') + '"'
        return json.dumps(found)

    return "".join(
        "".join(f"{name} = {text(found)}\n" for name, found in one.items()) + after for one in ads
    )


def as_history(ads):
    return as_long(ads, "*** Offset = 0 ClusterId = 0 ProcId = 0\n")


def finished(request_mib, peak_mib, run_s, **names):
    """The record of a job that succeeded at its first try."""
    runs = [Run(request_mib=request_mib, peak_mib=peak_mib, ending=SUCCEEDED, slot_s=run_s)]
    return Record(
        "7.0", "finished", request_mib, peak_mib, run_s=run_s, runs=runs, names=Names(**names)
    )
