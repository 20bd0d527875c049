"""Which jobs should go, when some must."""

from __future__ import annotations

from collections.abc import Iterable

from ..accounting import NOTICEABLE_MIB, Job

_BACKFILL, _OVER_REQUEST, _OTHER = range(3)


def rank(jobs: Iterable[Job], need_mib: int) -> list[Job]:
    """The jobs whose end would free a noticeable amount, the first to go first."""

    def place(job: Job) -> tuple[int, int, float, int, str]:
        work_s = (job.age_s or 0) * job.cpus
        # Memory beyond the need is no reason to end a job.
        cost = work_s / min(job.used_mib, max(need_mib, 1))
        return _tier(job), -job.excess_mib, cost, -job.used_mib, job.key

    return sorted((job for job in jobs if job.used_mib >= NOTICEABLE_MIB), key=place)


def choose(jobs: Iterable[Job], need_mib: int) -> list[Job]:
    """As few as free `need_mib`, by rank, and at least one. All of them, if they cannot."""
    chosen, surplus_mib = [], -need_mib
    for job in rank(jobs, need_mib):
        chosen.append(job)
        surplus_mib += job.used_mib
        if surplus_mib >= 0:
            break
    # The last job may be large enough to spare some before it, but never one of an earlier tier.
    for job in reversed(chosen[:-1]):
        is_same_tier = _tier(job) == _tier(chosen[-1])
        if job.used_mib <= surplus_mib and is_same_tier and _tier(job) != _OVER_REQUEST:
            chosen.remove(job)
            surplus_mib -= job.used_mib
    return chosen


def _tier(job: Job) -> int:
    return _BACKFILL if job.is_backfill else _OVER_REQUEST if job.excess_mib else _OTHER
