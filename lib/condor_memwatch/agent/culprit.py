"""Who took the memory: a job that is far over its request, or a process outside HTCondor."""

from __future__ import annotations

from collections.abc import Sequence

from ..linux.processes import Outsider
from ..text import size
from .accounting import MARGIN_MIB, Job
from .sampling import Sample

# HTCondor's own daemons stay under this, and are not worth naming.
_LEAST_NAMED_MIB = 48


class CulpritFinder:
    def __init__(self) -> None:
        self._usual_outside_mib = 0
        self._usual_mib_by_pid: dict[int, int] = {}
        self._usual_s = -float("inf")

    def note_healthy(self, sample: Sample) -> None:
        """What the outside uses on a healthy node is the baseline, against which growth counts."""
        if sample.ranked_s > self._usual_s:
            self._usual_outside_mib, self._usual_s = sample.outside_mib or 0, sample.ranked_s
            self._usual_mib_by_pid = {each.pid: each.memory_mib for each in sample.outsiders}

    def find(self, sample: Sample) -> Job | Outsider | None:
        """None if no one job or process took much of what has gone, as when a tmpfs fills."""
        outside_mib = sample.outside_mib or 0
        gone_mib = max(outside_mib - self._usual_outside_mib, 0)
        gone_mib += sum(job.excess_mib for job in sample.jobs)
        taker, taken_mib = self._largest_taker(sample.jobs, sample.outsiders)
        # Only five outsiders are known, so a program of many workers shows only part of its take.
        # A take that is large in itself need therefore be only a small share of what has gone.
        least_share = 0.02 if taken_mib >= MARGIN_MIB else 0.1
        if taken_mib >= max(_LEAST_NAMED_MIB, least_share * gone_mib):
            return taker
        # The baseline is renewed every 10 minutes, so a slow leak shows almost no growth.
        # The largest process is blamed if it has half of all that is used outside HTCondor.
        for largest in sample.outsiders[:1]:
            if largest.memory_mib >= max(_LEAST_NAMED_MIB, outside_mib / 2, gone_mib + 1):
                return largest
        return None

    def clause(self, sample: Sample) -> str:
        """The end of a starved node's reason."""
        if isinstance(job := self.find(sample), Job):
            used, request = size(job.used_mib), size(job.request_mib)
            return f"; job {job.label} holds {used}, and requested {request}"
        for name, pid, mib in sample.outsiders[:1]:
            if mib >= _LEAST_NAMED_MIB:
                return f"; largest: {name} (pid {pid}), {size(mib)}"
        return ""

    def _largest_taker(
        self, jobs: Sequence[Job], outsiders: Sequence[Outsider]
    ) -> tuple[Job | Outsider | None, int]:
        def growth_mib(outsider: Outsider) -> int:
            return outsider.memory_mib - self._usual_mib_by_pid.get(outsider.pid, 0)

        job = max((j for j in jobs if j.is_far_over), key=lambda j: j.excess_mib, default=None)
        outsider = max(outsiders, key=growth_mib, default=None)
        if outsider is None or (job and job.excess_mib >= growth_mib(outsider)):
            return job, job.excess_mib if job else 0
        # The workers of one program each take a part.
        return outsider, sum(growth_mib(each) for each in outsiders if each.name == outsider.name)
