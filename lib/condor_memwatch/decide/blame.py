"""Who took the memory, and whom the kernel killed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..sense.consumers import Holder
from ..text import size
from .census import NOTICEABLE_MIB
from .gate import MARGIN_MIB
from .roster import Job

_LEAST_NAMED_MIB = 48


class Baseline(NamedTuple):
    """What was held outside HTCondor while the node was healthy."""

    outside_mib: int = 0
    outsiders: tuple[Holder, ...] = ()


def culprit(
    jobs: Sequence[Job], outsiders: Sequence[Holder], outside_mib: int, baseline: Baseline
) -> Job | Holder | None:
    """None if no one job or process took much of what has gone, as when a tmpfs fills."""
    usual_mib = {holder.pid: holder.memory_mib for holder in baseline.outsiders}
    taken: list[tuple[int, Job | Holder]] = [(j.excess_mib, j) for j in jobs if j.is_far_over]
    taken += [(holder.memory_mib - usual_mib.get(holder.pid, 0), holder) for holder in outsiders]
    gone_mib = max(outside_mib - baseline.outside_mib, 0) + sum(job.excess_mib for job in jobs)
    mib, taker = max(taken, key=lambda pair: pair[0], default=(0, None))
    # The workers of one program each take a part.
    if isinstance(taker, Holder):
        mib = sum(m for m, other in taken if isinstance(other, Holder) and other.name == taker.name)
    if mib >= max(_LEAST_NAMED_MIB, gone_mib / (50 if mib >= MARGIN_MIB else 10)):
        return taker
    # A slow leak has hardly grown since the baseline.
    is_leak = outsiders and gone_mib < outsiders[0].memory_mib >= outside_mib / 2
    return outsiders[0] if is_leak and outsiders[0].memory_mib >= _LEAST_NAMED_MIB else None


def clause(found: Job | Holder | None, outsiders: Sequence[Holder]) -> str:
    """The end of a starved node's reason."""
    if isinstance(found, Job):
        held, request = size(found.held_mib), size(found.request_mib)
        return f"; job {found.name} holds {held}, and requested {request}"
    if outsiders and outsiders[0].memory_mib >= _LEAST_NAMED_MIB:
        name, pid, mib = outsiders[0]
        return f"; largest: {name} (pid {pid}), {size(mib)}"
    return ""


def killed(
    before: Sequence[Job], after: Sequence[Job], shed: Collection[str], most: int
) -> list[Job]:
    """The kernel tells only root whom it killed. So these are the jobs that ended or collapsed."""
    left_mib = {job.key: job.held_mib for job in after if job.age_s is not None}

    def lost_mib(job: Job) -> int:
        return job.held_mib - left_mib.get(job.key, 0)

    struck = [
        job
        for job in before
        if job.age_s is not None
        and job.key not in shed
        and (job.key not in left_mib or lost_mib(job) >= max(NOTICEABLE_MIB, job.held_mib / 2))
    ]
    return sorted(struck, key=lost_mib, reverse=True)[:most]
