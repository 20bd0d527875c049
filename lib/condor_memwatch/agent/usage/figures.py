"""A running job's peak and time-weighted average."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ... import attributes
from ...linux.jobs import JobReading


class Series(NamedTuple):
    current: float
    peak: float
    average: float
    covered_s: float
    sampled_s: float | None = None  # None after a restart, whose gap does not count as covered.


class Usage(NamedTuple):
    memory_mib: Series
    cpu_cores: float
    cpu_s: float = 0
    pss_mib: Series | None = None
    swap_mib: float = 0  # A job needs this too, so it is part of `memory_mib`.

    def figures(self) -> dict[str, int | float | None]:
        """The figures, by the keys of attributes.JOB, in its order."""
        memory, pss = self.memory_mib, self.pss_mib
        return {
            # The gate takes this one for the RAM that the job would give back.
            "current_memory_mib": round(memory.current - self.swap_mib),
            "peak_memory_mib": round(memory.peak),
            "average_memory_mib": round(memory.average),
            "average_cpu_cores": round(self.cpu_cores, 2),
            "covered_s": round(memory.covered_s),
            "current_pss_mib": round(pss.current) if pss else None,
            "peak_pss_mib": round(pss.peak) if pss else None,
            "average_pss_mib": round(pss.average) if pss else None,
        }

    def assignments(self) -> list[str]:
        """The same, as lines of a ClassAd."""
        return [
            f"{attributes.JOB[key].name}={attributes.literal(value)}"
            for key, value in self.figures().items()
        ]

    @staticmethod
    def restored(by_name: Mapping[str, str], pss_covered_s: float) -> Usage:
        """The reverse of `assignments`. Raises KeyError or ValueError for damaged figures."""

        def get(key: str) -> float:
            return float(by_name[attributes.JOB[key].name])

        def series(kind: str, covered_s: float) -> Series:
            current, peak = get(f"current_{kind}_mib"), get(f"peak_{kind}_mib")
            return Series(current, peak, get(f"average_{kind}_mib"), covered_s)

        has_pss = by_name[attributes.JOB["peak_pss_mib"].name] != "undefined"
        pss = series("pss", pss_covered_s) if has_pss else None
        return Usage(series("memory", get("covered_s")), get("average_cpu_cores"), pss_mib=pss)


def extend(series: Series | None, value: float, now_s: float, unseen_s: float = 0) -> Series:
    """Adds one sample. A first sample stands for the `unseen_s` seconds before it."""
    if series is None:
        return Series(value, value, value, unseen_s, now_s)
    step_s = 0 if series.sampled_s is None else now_s - series.sampled_s
    covered_s = series.covered_s + step_s
    area = series.average * series.covered_s + (series.current + value) / 2 * step_s
    average = area / covered_s if covered_s else value
    return Series(value, max(series.peak, value), average, covered_s, now_s)


def after_scan(last: Usage | None, job: JobReading, now_s: float, gap_s: float) -> Usage | None:
    """Adds a scan, which came `gap_s` after the last. A new job is covered from its start."""
    if not job.has_process:  # The job has yet to start, or its output is being transferred.
        return last
    memory, pss = (last.memory_mib, last.pss_mib) if last else (None, None)
    memory = extend(memory, (job.used_kib + job.swap_kib) / 1024, now_s, min(job.age_s, gap_s))
    # Without a cgroup, an orphan takes its CPU time along when it exits.
    cpu_s = max(job.cpu_s, last.cpu_s if last else 0)
    return Usage(memory, cpu_s / max(job.age_s, 1), cpu_s, pss, job.swap_kib / 1024)
