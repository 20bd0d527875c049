"""The first request and the retries that cost the least memory-time for a kind of job.

A try that is too small is taken to cost its request for the job's whole run, as in Tovar et al.,
"A Job Sizing Strategy for High-Throughput Scientific Workflows" (IEEE TPDS, 2018).
"""

from __future__ import annotations

import math
from collections.abc import Sequence

# The next jobs will differ a little from those seen. This spares most of the retries for that.
SLACK = 1.02
MOST_RETRIED = 0.1
FEWEST_JOBS = 10  # With fewer jobs, not one could be left to a retry.


def step(mib: float) -> int:
    """Rounded up to 128 MiB, and above 16 GiB to about 1%, so that there are few steps."""
    unit = max(128, 1 << max(int(mib).bit_length() - 7, 0))
    return unit * math.ceil(mib / unit)


class Needs:
    """How many jobs need each step, and for how long."""

    def __init__(self) -> None:
        self.jobs: dict[int, int] = {}
        self.seconds: dict[int, float] = {}

    def add(self, need_mib: int, seconds: float, jobs: int = 1) -> None:
        self.jobs[need_mib] = self.jobs.get(need_mib, 0) + jobs
        self.seconds[need_mib] = self.seconds.get(need_mib, 0) + seconds

    def joined(self, other: Needs, above_mib: int) -> Needs:
        """These, and those of the others that are above a size."""
        both = Needs()
        for needs, least_mib in ((self, 0), (other, above_mib)):
            for mib, jobs in needs.jobs.items():
                if mib > least_mib:
                    both.add(mib, needs.seconds[mib], jobs)
        return both

    @property
    def count(self) -> int:
        return sum(self.jobs.values())

    def share_above(self, mib: int) -> float:
        return sum(jobs for need, jobs in self.jobs.items() if need > mib) / max(self.count, 1)

    def cost(self, tries_mib: Sequence[int]) -> float:
        """The memory-time that these tries would take, in MiB-seconds."""
        return sum(
            mib * seconds
            for failed_mib, mib in zip([0, *tries_mib], tries_mib)
            for need, seconds in self.seconds.items()
            if need > failed_mib
        )


def cheapest_tries(needs: Needs, last_mib: int) -> list[int]:
    """A first request and up to two retries. `last_mib` must be enough for every job."""
    # Each step that would do as a first request, and the run time of the jobs that need more.
    longer_s: dict[int, float] = {}
    jobs, seconds, most_retried = 0, 0.0, MOST_RETRIED * needs.count
    for mib in sorted(needs.jobs, reverse=True):
        if jobs <= most_retried:
            longer_s[mib] = seconds
        jobs, seconds = jobs + needs.jobs[mib], seconds + needs.seconds[mib]

    def cost(tries: tuple[int, int]) -> float:
        first, second = tries
        return first * seconds + second * longer_s[first] + last_mib * longer_s[second]

    pairs = [(a, b) for a in longer_s for b in longer_s if a < b or not longer_s[a]]
    first, second = min(pairs, key=cost)
    return [first, *sorted({mib for mib in (second, last_mib) if mib > first})]
