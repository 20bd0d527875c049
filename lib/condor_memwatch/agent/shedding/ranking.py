"""Which jobs should go, when some must."""

from __future__ import annotations

from collections.abc import Iterable

from ..accounting import MARGIN_MIB, NOTICEABLE_MIB, Job

_GUEST, _FAR_OVER, _SMALL_BORROWER, _OTHER, _TOO_SMALL = range(5)
_JOB_S = 0.25  # A job that a fall would replace sooner than this is too small to help in time.


def can_go(job: Job) -> bool:
    # Evicting one rank of a parallel job ends that rank for good, and the job goes on without it.
    if job.is_parallel:
        return False
    # The startd tells a job from the next by its start, which it knows only to the second.
    is_known = job.slot is not None and job.age_s >= 1
    return job.is_borrower or (is_known and job.used_mib >= NOTICEABLE_MIB)


def can_help(jobs: Iterable[Job], need_mib: int, fall_mib_s: float) -> bool:
    return sum(job.used_mib for job in jobs) >= max(MARGIN_MIB, need_mib / 2, fall_mib_s * _JOB_S)


def rank(jobs: Iterable[Job], need_mib: int, fall_mib_s: float = 0) -> list[Job]:
    """The jobs in the order in which they should go."""

    def place(job: Job) -> tuple[int, float, int, str]:
        tier = _tier(job, fall_mib_s)
        if tier in (_SMALL_BORROWER, _TOO_SMALL):
            cost = -float(job.used_mib)
        elif job.is_far_over:
            cost = -job.excess_mib
        else:
            # Memory beyond the need, and the next second's fall, is no reason to end a job.
            cost = job.age_s * job.cpus / min(job.used_mib, max(need_mib + fall_mib_s, 1))
        return tier, cost, -job.used_mib, job.key

    return sorted(jobs, key=place)


def choose(jobs: Iterable[Job], need_mib: int, fall_mib_s: float = 0) -> list[Job]:
    """As few as free `need_mib`, by rank. All of them, if they cannot."""
    chosen, surplus_mib = [], -need_mib
    for job in rank(jobs, need_mib, fall_mib_s):
        if surplus_mib >= 0:
            break
        chosen.append(job)
        surplus_mib += job.used_mib
    # The last job may be large enough to spare some before it, but never one of an earlier tier.
    for job in reversed(chosen[:-1]):
        tier = _tier(job, fall_mib_s)
        is_same_tier = tier == _tier(chosen[-1], fall_mib_s)
        if job.used_mib <= surplus_mib and is_same_tier and tier != _FAR_OVER:
            chosen.remove(job)
            surplus_mib -= job.used_mib
    return chosen


def _tier(job: Job, fall_mib_s: float) -> int:
    if job.used_mib < max(fall_mib_s * _JOB_S, 1):
        return _SMALL_BORROWER if job.is_borrower else _TOO_SMALL
    if job.is_borrower or job.is_backfill:
        return _GUEST
    return _FAR_OVER if job.is_far_over else _OTHER
