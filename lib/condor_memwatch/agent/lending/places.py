"""Which jobs have a place of their own, and which have borrowed theirs."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Iterator, Sequence

from ..accounting import Job
from ..sample import Sample
from ..startd import Slots
from .terms import VALID_S

# A place that a job has left is on offer to jobs that never borrow for two negotiation cycles. They
# would otherwise never start on a busy node, since a borrower always moves up into it.
ON_OFFER_S = 120


class Places:
    """Who has a place. A job gets one once the requests up to it fit, and in time keeps it."""

    def __init__(self, placed: Iterable[str] = (), unplaced: Iterable[str] = ()) -> None:
        # All of these go by the jobs' keys. A job that the startd has not listed may be in neither.
        self.placed = set(placed)
        self.unplaced: dict[str, float | None] = dict.fromkeys(unplaced)  # Since when each has fit.
        # For each job, in the order in which they came: what was usable as it started. Its request
        # may be listed only later, when the node has turned short.
        self._first_limits_mib: dict[str, float] = {}
        self._last_limit_mib = math.inf

    @property
    def borrowers(self) -> frozenset[str]:
        return frozenset(key for key, since_s in self.unplaced.items() if since_s is None)

    def can_be_displaced(self, key: str, now_s: float) -> bool:
        since_s = self.unplaced.get(key, -math.inf)
        return since_s is None or now_s - since_s < ON_OFFER_S

    def update(self, sample: Sample, slots: Slots, usable_mib: int | None) -> None:
        limit_mib = math.inf if usable_mib is None else usable_mib
        self._note_arrivals(sample.jobs, max(limit_mib, self._last_limit_mib))
        self._last_limit_mib = limit_mib
        in_order = self._in_order(sample.jobs)
        for job, promised_mib, fits_ram in _running_totals(in_order, slots, sample.own_slots_mib):
            is_new = job.key not in self.placed and job.key not in self.unplaced
            first_limit_mib = self._first_limits_mib[job.key] if is_new else 0
            fits = fits_ram and promised_mib <= max(limit_mib, first_limit_mib)
            if job.key not in self.placed:
                self._judge(job, fits, sample.now_s)

    def _judge(self, job: Job, fits: bool, now_s: float) -> None:
        if job.may_borrow and not fits:
            self.unplaced[job.key] = None
        elif job.name is None:
            return  # Only its request can show that it fits.
        elif job.may_borrow and self.can_be_displaced(job.key, now_s - VALID_S):
            # The startd may still go by an earlier word of the hook's, so it waits for that too.
            self.unplaced[job.key] = self.unplaced[job.key] or now_s
        else:
            self.unplaced.pop(job.key, None)
            self.placed.add(job.key)

    def _note_arrivals(self, jobs: Sequence[Job], limit_mib: float) -> None:
        running = {job.key for job in jobs}
        self.placed &= running
        self.unplaced = {key: since_s for key, since_s in self.unplaced.items() if key in running}
        known = {key: mib for key, mib in self._first_limits_mib.items() if key in running}
        new = sorted((job for job in jobs if job.key not in known), key=lambda j: -j.age_s)
        self._first_limits_mib = known | {job.key: limit_mib for job in new}

    def _in_order(self, jobs: Sequence[Job]) -> list[Job]:
        """The jobs as they started, but first those that have a place or never borrow."""
        by_key = {job.key: job for job in jobs}
        as_started = (by_key[key] for key in self._first_limits_mib)
        return sorted(as_started, key=lambda job: job.may_borrow and job.key not in self.placed)


def _running_totals(jobs: list[Job], slots: Slots, ram_mib: int) -> Iterator[tuple[Job, int, bool]]:
    """Each job, the requests up to it, and whether they meet rule 1 of zz-memwatch.lend.conf."""
    promised_mib, carved_mib = 0, collections.Counter[str]()
    for job in jobs:
        # A job that is not listed yet is taken to request what it uses.
        request_mib = job.request_mib or max(job.used_mib, 1)
        parent = slots.by_name.get(str(job.slot).rpartition("_")[0])
        if parent and parent.is_partitionable:
            carved_mib[parent.name] += request_mib
            share_mib = parent.memory_mib * ram_mib // slots.offer.total_mib
            fits_ram = carved_mib[parent.name] <= share_mib
        else:
            fits_ram = promised_mib + min(request_mib, ram_mib) <= ram_mib
        promised_mib += request_mib
        yield job, promised_mib, fits_ram
