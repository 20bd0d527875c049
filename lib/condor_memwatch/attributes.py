"""Every attribute that the plugin advertises. The tables in the docs are checked against these."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, Union

from .text import printable

Value = Union[bool, int, float, str, None]
# A node advertises its last incident, and that incident's victims, for a week.
INCIDENTS_ADVERTISED_S = 7 * 86400
VICTIM_LISTS = ("MemwatchVictims", "MemwatchPossibleVictims")


class Attribute(NamedTuple):
    name: str
    unit: str
    meaning: str
    metric: str | None = None  # Its Prometheus name, less the prefix.
    expires: bool = False  # It turns undefined when the hook falls silent.
    reading: str | None = None  # The field of NodeReading that it shows.
    plenty: int | float | bool | None = None  # Its value on a node with no shortage at all.


_AMPLE_MIB = 1 << 30


MACHINE = (
    Attribute(
        "DetectedFreeMemory",
        "MiB",
        "RAM that a new job can get without swapping, cache and ZFS ARC included, "
        "under any cgroup limit",
        metric="available_bytes",
        expires=True,
        reading="available_mib",
        plenty=_AMPLE_MIB,
    ),
    Attribute(
        "CacheAdjustedFreeMemory",
        "MiB",
        "free + buffers + cached + reclaimable slab - shmem, under the same limit",
        metric="cache_adjusted_free_bytes",
        expires=True,
        reading="cache_adjusted_mib",
        plenty=_AMPLE_MIB,
    ),
    Attribute(
        "FreeSwapMemory",
        "MiB",
        "unused swap",
        metric="swap_free_bytes",
        expires=True,
        reading="free_swap_mib",
    ),
    Attribute(
        "NonCondorMemory",
        "MiB",
        "RAM in use outside HTCondor's jobs",
        metric="non_condor_bytes",
        expires=True,
        plenty=0,
    ),
    Attribute(
        "MemoryHeadroom",
        "MiB",
        "what can still be promised to new jobs on this node",
        plenty=_AMPLE_MIB,
    ),
    Attribute(
        "MemoryPressureSome",
        "percent",
        "share of the last 10 s in which some task waited for memory",
        metric="pressure_some_ratio",
        expires=True,
        reading="pressure_some_percent",
        plenty=0.0,
    ),
    Attribute(
        "MemoryPressureFull",
        "percent",
        "share of the last 10 s in which all tasks waited for memory",
        metric="pressure_full_ratio",
        expires=True,
        reading="pressure_full_percent",
        plenty=0.0,
    ),
    Attribute(
        "MemoryStarved",
        "boolean",
        "the node should take no job now",
        metric="starved",
        plenty=False,
    ),
    Attribute("MemoryStarvedReason", "string", "why, in one sentence; empty when not starved"),
    Attribute(
        "MemoryOomKills",
        "count",
        "the kernel's OOM kills since boot",
        metric="oom_kills_total",
        reading="oom_kills",
    ),
    Attribute(
        "MemorySampleTime", "Unix time", "when this was measured", metric="sample_timestamp_seconds"
    ),
    Attribute("MemoryStale", "boolean", "the hook has fallen silent", plenty=False),
    Attribute(
        "MemwatchWithheld", "MiB", "how much of this slot's `Memory` the gate keeps from jobs"
    ),
    Attribute(
        "MemwatchProblem",
        "string",
        "a bad setting, an unreadable file, or a part of the plugin that cannot work",
    ),
    Attribute("MemwatchVersion", "string", "the version of the hook that is running"),
    Attribute("MemwatchMode", "string", "`publish-only`, `gate`, `shed` or `lend`"),
    Attribute(
        "MemwatchLastIncident",
        "Unix time",
        "when an incident last began, changed or ended; on the first slot, for a week",
    ),
    Attribute(
        "MemwatchVictims",
        "string",
        "the last 100 jobs that were killed or shed through no fault of theirs; likewise",
    ),
    Attribute(
        "MemwatchPossibleVictims",
        "string",
        "the last 100 jobs that ended at such a kill, where the node cannot tell if it struck them",
    ),
    Attribute("MemwatchJobsMemory", "MiB", "RAM in use by HTCondor's jobs; on the first slot"),
    Attribute(
        "MemwatchLoanRoom",
        "MiB",
        "with lending: the largest request that this partitionable slot could lend to",
    ),
    Attribute("MemwatchLoanCpus", "count", "the cores that such a borrower could have"),
    Attribute("MemwatchPlaceRoom", "MiB", "the largest request that would have a place there"),
    Attribute("MemwatchLent", "MiB", "with lending: what borrowers requested; on the first slot"),
    Attribute("MemwatchBorrowers", "count", "how many jobs those are; likewise"),
    Attribute("MemwatchRam", "MiB", "the RAM that the slots stand for; likewise"),
    Attribute("MemwatchShort", "boolean", "outside use is beyond the allowance; likewise"),
)

# The starter copies only names of the forms FooUsage, FooAverageUsage and RecentFooUsage.
# The keys are those of `condor_memwatch job --json`.
JOB = {
    "current_memory_mib": Attribute("RecentRealMemoryUsage", "MiB", "RAM at the last sample"),
    "peak_memory_mib": Attribute("RealMemoryUsage", "MiB", "peak memory, with swap"),
    "average_memory_mib": Attribute("RealMemoryAverageUsage", "MiB", "time-weighted average"),
    "average_cpu_cores": Attribute("RealCpusAverageUsage", "cores", "average CPU use"),
    "covered_s": Attribute("SampledSecondsUsage", "seconds", "how much of the run these cover"),
    "current_pss_mib": Attribute("RecentPssUsage", "MiB", "PSS at the last sample"),
    "peak_pss_mib": Attribute("PssUsage", "MiB", "peak PSS"),
    "average_pss_mib": Attribute("PssAverageUsage", "MiB", "time-weighted average PSS"),
}
# The starter copies this one too. It is the same for all the jobs of a node.
IMAGE_SIZE_IS_PEAK = Attribute(
    "ImageSizeIsPeakUsage", "boolean", "the job's `ImageSize` is the peak of its memory"
)


def literal(value: Value) -> str:
    """The value as a ClassAd writes it."""
    if value is None:
        return "undefined"
    if isinstance(value, str):
        # The old and new ClassAd syntaxes disagree on backslashes, so none is written.
        return '"' + printable(value).replace("\\", "/").replace('"', "'") + '"'
    return str(value).lower()


def plain_ad(values: Mapping[str, Value]) -> str:
    return "".join(f"{name} = {literal(value)}\n" for name, value in values.items())
