"""Sites' own reasons for a hold or a removal, and which of them are memory trouble.

The wordings are made up, after the kinds that sites use. The labels are model-labelled.
"""

import math

import classad2
import pytest

from condor_memwatch.condor.jobad import JobAd
from condor_memwatch.jobs import report, submitfile
from condor_memwatch.jobs.fromad import record_of
from jobs.stories import OVER_SLOT, ad, as_long, execute, grow, hold, record, remove
from jobs.workflows import KILL, rounded_kib

# The job has 8192 MiB. The schedd rounds a peak of 7400 to 9766.
LOW, ROUNDS_TO_OVER, OVER, FAR_OVER = 2100, 7400, 9000, 11000
POLICY = "The system macro SYSTEM_PERIODIC_HOLD expression '{}' evaluated to TRUE"
EITHER = POLICY.format("MemoryUsage > 2 * RequestMemory || time() - JobStartDate > 86400")
ANY_PEAK = (LOW, ROUNDS_TO_OVER, OVER, FAR_OVER)
# Each has its codes, and the peaks with which it is a stop for memory.
REASONS = {
    KILL.format(8192): (34, 102, ANY_PEAK),
    "Error from slot1@disk-7: Job has encountered an out-of-memory event.": (34, 0, ANY_PEAK),
    "Error from slot1@cpu9: Docker job has gone over memory limit of 8192 Mb": (34, 0, ANY_PEAK),
    f"Error from slot1@core.example.org: {OVER_SLOT}": (21, 102, ANY_PEAK),
    "The job went over requested memory": (26, 0, ANY_PEAK),
    "Policy on memory: it used more memory than it requested": (26, 0, ANY_PEAK),
    "MEMORY EXCEEDED": (26, 0, ANY_PEAK),
    "Rule 4 broken. Memory use is too high. Ask for more next time.": (21, 1001, ANY_PEAK),
    "Put on hold due to memory usage 10000000.": (26, 0, ANY_PEAK),
    POLICY.format("JobStatus == 2 && MemoryUsage > RequestMemory"): (26, 0, ANY_PEAK),
    EITHER: (26, 0, [OVER, FAR_OVER]),
    "zu groß": (26, 0, [FAR_OVER]),
    "Policy violation": (26, 102, [ROUNDS_TO_OVER, OVER, FAR_OVER]),
    "Error from slot1@memory01: policy violation": (21, 0, [FAR_OVER]),
    "The job is wasting memory, using less than a fifth of it": (26, 0, [OVER, FAR_OVER]),
    "Too many cores in use: the job kept 6 busy and asked for 1.": (26, 102, []),
    "Error from slot1@big-memory: CPU usage exceeded request_cpus": (21, 101, []),
    "Error from slot1@memory01: disk usage exceeded request_disk": (21, 102, []),
    "Error from slot1@n: Job is using 9KB of space, over the limit of 8KB": (34, 0, []),
    "Job has exceeded request_disk (1.00 GB).": (34, 0, []),
    "GPU memory usage exceeded the limit": (21, 102, []),
    "Ran for over 72 hrs on host bigmem": (21, 0, []),
    POLICY.format("RemoteWallClockTime > 86400"): (26, 0, []),
    POLICY.format("ExitCode != 0"): (26, 0, []),
    "The job seems stuck": (26, 0, []),
    "Error from slot1@memory01: no progress was made": (21, 0, []),
    "via condor_hold (by user memory)": (1, 0, []),
    "Cannot send /data/memory/limit.txt": (12, 2, []),
}
CASES = [(reason, peak_mib) for reason in REASONS for peak_mib in ANY_PEAK]


def held_ad(reason, code, subcode, peak_mib):
    held = {"HoldReason": reason, "HoldReasonCode": code, "HoldReasonSubCode": subcode}
    sizes = {
        "ResidentSetSize_RAW": 1024 * peak_mib,
        "ResidentSetSize": rounded_kib(1024 * peak_mib),
    }
    found = ad(1, request=8192, JobStatus=5, MemoryProvisioned=8192, **held, **sizes)
    del found["MemoryUsage"], found["ExitCode"], found["CompletionDate"]
    return found


@pytest.mark.parametrize(("reason", "peak_mib"), CASES)
def test_a_hold_is_judged_alike_in_a_log_and_in_an_ad(reason, peak_mib):
    code, subcode, peaks = REASONS[reason]
    logged = record(execute(8192), *[grow(peak_mib)] * 3, hold(code, subcode, reason))
    queued = record_of(JobAd.parse(as_long([held_ad(reason, code, subcode, peak_mib)])))
    for found in map(report.usage_of, (logged, queued)):
        assert bool(found.memory_trouble) == bool(found.held_commands) == (peak_mib in peaks)
        assert found.peak_memory_mib == peak_mib


def is_released(reason, code, subcode, peak_mib, holds="SystemPolicy = 1", slot_mib=8192):
    lines = "; ".join(submitfile.lines_for_older_pools([8192, 16384, 32768])).lstrip("+")
    job = classad2.ClassAd(f"[{lines}; NumHoldsByReason = [{holds}]]")
    job.update(held_ad(reason, code, subcode, peak_mib))
    job.update({"MemoryUsage": math.ceil(job["ResidentSetSize"] / 1024)})
    job["MemoryProvisioned"] = slot_mib
    return job.eval("periodic_release"), job.eval("request_memory")


@pytest.mark.parametrize(("reason", "peak_mib"), CASES)
def test_the_release_that_we_suggest_fires_only_for_memory(reason, peak_mib):
    code, subcode, peaks = REASONS[reason]
    fires, _ = is_released(reason, code, subcode, peak_mib)
    if not peaks or (peak_mib == LOW and code != 34 and subcode != 102):
        assert fires is False
    elif peak_mib == FAR_OVER or code == 34:
        assert fires is True


def test_an_unreadable_reason_counts_if_it_follows_a_new_peak_above_the_limit():
    stop = hold(26, 0, "zu groß")
    assert record(execute(8192), grow(OVER), stop).memory_trouble == "over-request"
    assert record(execute(8192), grow(LOW), stop).memory_trouble is None


@pytest.mark.parametrize(
    ("holds", "slot_mib", "expected"),
    [
        ("JobOutOfResources = 1", 8192, (True, 16384)),
        ("JobOutOfResources = 1; StartdHeldJob = 1", 16384, (True, 32768)),
        ("SystemPolicy = 3", 8192, (True, 32768)),
        ("StartdHeldJob = 10", 8192, (False, 32768)),
        ("JobOutOfResources = 3", 32768, (False, 32768)),
    ],
)
def test_each_hold_raises_the_request_until_the_last(holds, slot_mib, expected):
    assert is_released(KILL.format(slot_mib), 34, 102, OVER, holds, slot_mib) == expected


@pytest.mark.parametrize(
    ("reason", "peak_mib", "trouble"),
    [
        ("Stopped for its memory use", OVER, "over-request"),
        ("Removed by the site", OVER, "over-request"),
        ("Removed by the site", LOW, None),
        ("Memory use too high (over 3 times the request)", LOW, "over-request"),
        ("It ran for too many days", OVER, None),
        ("via condor_rm (by user ann)", OVER, None),
        ("too much memory (by user root)", OVER, "over-request"),
        ("removed because <OtherJobRemoveRequirements = DAGManJobId =?= 5> fired", OVER, None),
    ],
)
def test_a_removal(reason, peak_mib, trouble):
    assert record(execute(8192), grow(peak_mib), remove(reason)).memory_trouble == trouble


@pytest.mark.parametrize(
    ("reason", "request_mib", "peak_mib", "advised_mib"),
    [
        ("Over the memory limit: asked for 2000MB, took 3100MB.", 2000, 3100, 6272),
        ("Memory limit exceeded: 3.5 GB resident > 2 GB requested", 2048, 3584, 7168),
        ("Memory exceeded. Used 3,100 MiB of 2,000 MiB. Disk: 90 GB.", None, 3100, 6272),
        ("Error from slot1@n2gb: over the memory limit of 4 GB", None, 900, 8192),
        ("Too much memory: it used 3145728 KB", None, 3072, 6144),
        # The schedd has rounded 900 MiB up.
        ("Too much memory: requested 800 MB, used 977 MB", 800, 900, 1920),
    ],
)
def test_a_sites_figures_count(reason, request_mib, peak_mib, advised_mib):
    found = report.usage_of(record(execute(), grow(900), hold(21, 1001, reason)))
    figures = found.request_memory_mib, found.peak_memory_mib, found.recommended_request_mib
    assert figures == (request_mib, peak_mib, advised_mib)


@pytest.mark.parametrize(
    ("reason", "trouble"),
    [
        ("Put on hold due to memory usage 3000000.", "unclear"),
        (POLICY.format("MemoryUsage > 3 * RequestMemory"), "unclear"),
        (POLICY.format("MemoryUsage < 0.2 * RequestMemory"), None),
        (POLICY.format("RequestMemory > 5 * MemoryUsage"), None),
        ("The job over-requested memory", None),
        ("It requested far more memory than it used", None),
        ("stopped", None),
    ],
)
def test_a_hold_in_a_log_that_is_too_old_to_have_the_limit(reason, trouble):
    assert record(execute(), grow(900), hold(26, 0, reason)).memory_trouble == trouble


def test_a_job_that_never_ran_did_not_run_out():
    found = report.usage_of(record(hold(26, 0, "Over the memory limit of 64 GB for this queue")))
    assert (found.memory_trouble, found.runs, found.held_commands) == (None, [], [])
