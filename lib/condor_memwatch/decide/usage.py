"""A running job's peak and time-weighted average. Pure."""

from __future__ import annotations

from typing import NamedTuple


class Series(NamedTuple):
    current: float
    peak: float
    average: float
    covered_s: float
    sampled_s: float | None  # None after a restart: the gap is not counted as covered


class Usage(NamedTuple):
    memory_mib: Series
    cpu_cores: float
    cpu_s: float = 0
    pss_mib: Series | None = None

    def figures(self) -> dict[str, int | float | None]:
        """By the keys of attributes.JOB, in its order."""
        memory, pss = self.memory_mib, self.pss_mib
        return {
            "current_memory_mib": round(memory.current),
            "peak_memory_mib": round(memory.peak),
            "average_memory_mib": round(memory.average),
            "average_cpu_cores": round(self.cpu_cores, 2),
            "covered_s": round(memory.covered_s),
            "current_pss_mib": pss and round(pss.current),
            "peak_pss_mib": pss and round(pss.peak),
            "average_pss_mib": pss and round(pss.average),
        }


def extend(series: Series | None, value: float, now_s: float, unseen_s: float = 0) -> Series:
    """Adds one sample. A first sample stands for the `unseen_s` seconds before it."""
    if series is None:
        return Series(value, value, value, unseen_s, now_s)
    step_s = 0 if series.sampled_s is None else now_s - series.sampled_s
    covered_s = series.covered_s + step_s
    area = series.average * series.covered_s + (series.current + value) / 2 * step_s
    average = area / covered_s if covered_s else value
    return Series(value, max(series.peak, value), average, covered_s, now_s)


def sample(
    usage: Usage | None, held_mib: float, cpu_s: float, age_s: float, now_s: float, gap_s: float
) -> Usage:
    """`gap_s` is the time since the last scan. A job that began since is covered from its start."""
    memory = extend(usage and usage.memory_mib, held_mib, now_s, min(age_s, gap_s))
    # Without a cgroup, an orphan takes its CPU time along when it exits.
    cpu_s = max(cpu_s, usage.cpu_s if usage else 0)
    return Usage(memory, cpu_s / max(age_s, 1), cpu_s, usage and usage.pss_mib)
