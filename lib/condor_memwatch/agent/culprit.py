"""Who took the memory: a job that is far over its request, an outside process, or a kind of use."""

from __future__ import annotations

from typing import NamedTuple

from ..linux.processes import Outsider
from ..text import size
from . import outside
from .accounting import MARGIN_MIB, Job
from .outside import PROGRAMS, TMPFS
from .sample import Sample

JOB, PROCESS, LENDING = "job", "process", "lending"
# HTCondor's own daemons stay under this, and are not worth naming.
_LEAST_NAMED_MIB = 48
# A process that has grown by this share of what shared memory has is taken to be using that.
_SHARE_MAPPED = 0.8


class Culprit(NamedTuple):
    kind: str  # JOB, PROCESS, LENDING, or one of outside.KINDS
    name: str
    taken_mib: int


class CulpritFinder:
    def __init__(self) -> None:
        self._usual_mib_by_kind: dict[str, int] = {}
        self._usual_mib_by_pid: dict[int, int] = {}
        self._usual_s = -float("inf")

    def note_healthy(self, sample: Sample) -> None:
        """Takes what the outside uses now for the baseline, against which growth counts."""
        if sample.ranked_s > self._usual_s:
            self._usual_mib_by_kind, self._usual_s = outside.by_kind(sample), sample.ranked_s
            self._usual_mib_by_pid = {each.pid: each.memory_mib for each in sample.outsiders}

    def find(self, sample: Sample) -> Culprit | None:
        """Who took the memory. None if many small programs or jobs have each taken a little."""
        now_mib = outside.by_kind(sample)
        grown_mib = {k: mib - self._usual_mib_by_kind.get(k, 0) for k, mib in now_mib.items()}
        gone_mib = max(sum(grown_mib.values()), 0) + sum(job.excess_mib for job in sample.jobs)
        job, process = _runaway(sample), self._most_grown(sample)
        takers = []
        if job:
            takers.append(Culprit(JOB, job.label, job.excess_mib))
        if process:
            takers.append(process)
            if process.taken_mib >= _SHARE_MAPPED * grown_mib.get(TMPFS, 0):
                grown_mib.pop(TMPFS, None)
        # A kind that has grown less than the programs together is not to blame.
        takers += [
            _kind_of_use(kind, mib) for kind, mib in grown_mib.items() if mib > grown_mib[PROGRAMS]
        ]
        taker = max(takers, key=lambda each: each.taken_mib, default=None)
        # Only five outsiders are known, so a program of many workers shows only part of its take.
        # A take that is large in itself need therefore be only a small share of what has gone.
        least_share = 0.02 if taker and taker.taken_mib >= MARGIN_MIB else 0.1
        if taker and taker.taken_mib >= max(_LEAST_NAMED_MIB, least_share * gone_mib):
            return taker
        # The baseline is renewed every 10 minutes, so a slow leak shows almost no growth.
        # What has half of all that is used outside HTCondor is then blamed.
        holders = [Culprit(PROCESS, name, mib) for name, _, mib in sample.outsiders[:1]]
        holders += [_kind_of_use(kind, mib) for kind, mib in now_mib.items() if kind != PROGRAMS]
        least_mib = max(_LEAST_NAMED_MIB, sum(now_mib.values()) / 2, gone_mib + 1)
        return next((holder for holder in holders if holder.taken_mib >= least_mib), None)

    def clause(self, sample: Sample) -> str:
        """The end of a starved node's reason. The slots' ads name the jobs already."""
        job = _runaway(sample)
        if job and (culprit := self.find(sample)) and culprit.kind == JOB:
            used, request = size(job.used_mib), size(job.request_mib)
            return f"; job {job.label} holds {used}, and requested {request}"
        return ""

    def _most_grown(self, sample: Sample) -> Culprit | None:
        def growth_mib(outsider: Outsider) -> int:
            return outsider.memory_mib - self._usual_mib_by_pid.get(outsider.pid, 0)

        most = max(sample.outsiders, key=growth_mib, default=None)
        if most is None:
            return None
        # The workers of one program each take a part.
        workers = (each for each in sample.outsiders if each.name == most.name)
        return Culprit(PROCESS, most.name, sum(map(growth_mib, workers)))


def _kind_of_use(kind: str, mib: int) -> Culprit:
    return Culprit(kind, kind.replace("_", " "), mib)


def _runaway(sample: Sample) -> Job | None:
    far_over = (job for job in sample.jobs if job.is_far_over)
    return max(far_over, key=lambda job: job.excess_mib, default=None)
