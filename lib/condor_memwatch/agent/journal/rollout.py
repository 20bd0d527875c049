"""Evidence for a rollout: whom the gate would keep out, or how many cores it keeps idle."""

from __future__ import annotations

from collections.abc import Sequence

from ..accounting import Job
from ..sample import Sample
from ..verdict import Verdict, idle_cores


class Refusals:
    """The ledger that the gate would have kept, under publish-only."""

    def __init__(self) -> None:
        self.refused_keys: set[str] = set()  # The running jobs that the gate would have kept out.
        self._limits_mib: dict[str, int] = {}  # What was usable as each unjudged job started.
        self._known_keys: set[str] | None = None

    def count(self, jobs: Sequence[Job], verdict: Verdict) -> int:
        """Returns how many more of these jobs the gate would have refused."""
        running = {job.key for job in jobs}
        limit_mib = verdict.limit_mib(if_healthy=None)
        if limit_mib is not None and self._known_keys is not None:
            self._limits_mib |= dict.fromkeys(running - self._known_keys, limit_mib)
        self._known_keys = running
        self.refused_keys &= running
        self._limits_mib = {key: mib for key, mib in self._limits_mib.items() if key in running}

        # A job that would have been refused promises nothing. The others' requests must be known.
        others = [job for job in jobs if job.key not in self.refused_keys]
        requests_mib = {job.key: job.request_mib for job in others if job.request_mib is not None}
        if not self._limits_mib or len(requests_mib) < len(others):
            return 0
        promised_mib = sum(mib for key, mib in requests_mib.items() if key not in self._limits_mib)
        refusals = 0
        for job in sorted(others, key=lambda job: job.age_s, reverse=True):
            if job.key not in self._limits_mib:
                continue
            if promised_mib + requests_mib[job.key] > self._limits_mib.pop(job.key):
                self.refused_keys.add(job.key)
                refusals += 1
            else:
                promised_mib += requests_mib[job.key]
        return refusals


def cores_kept_idle(sample: Sample, verdict: Verdict) -> int:
    """The cores that the gate keeps from jobs now, whether or not any job wants them."""
    limit_mib = verdict.limit_mib(if_healthy=None)
    if limit_mib is None or sample.slots is None:
        return 0
    slots = [slot for slot in sample.slots.fixed if not slot.is_backfill]
    return idle_cores(
        free_cores=min(sample.free_cores, sum(slot.cpus for slot in slots if not slot.is_closed)),
        free_mib=sample.slots.offer.total_mib - sample.promised_mib,
        headroom_mib=limit_mib - sample.promised_mib,
    )
