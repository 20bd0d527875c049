"""Which jobs have a place of their own, and which have borrowed theirs."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Iterator, Sequence

from ..accounting import Job
from ..startd import Slots


class Places:
    """A job has its place once the requests of the jobs up to it fit, and then keeps it."""

    def __init__(self, placed: Iterable[str] = (), borrowers: Iterable[str] = ()) -> None:
        # These hold the jobs' keys. A job that the startd has not listed yet may be in neither.
        self.placed, self.borrowers = set(placed), set(borrowers)
        # For each job, in the order in which they came: what was usable as it started. Its request
        # may be listed only later, when the node has turned short.
        self._first_limits_mib: dict[str, float] = {}
        self._last_limit_mib = math.inf

    def update(self, jobs: Sequence[Job], slots: Slots, ram_mib: int, usable: int | None) -> None:
        """`ram_mib` is the RAM that the slots stand for, and `usable` is the gate's, in MiB."""
        limit_mib = math.inf if usable is None else usable
        self._note_arrivals(jobs, max(limit_mib, self._last_limit_mib))
        self._last_limit_mib = limit_mib
        for job, promised_mib, fits_ram in _running_totals(self._in_order(jobs), slots, ram_mib):
            is_known_borrower = job.key in self.borrowers
            if job.key in self.placed or (is_known_borrower and not job.name):
                continue
            first_limit_mib = 0 if is_known_borrower else self._first_limits_mib[job.key]
            fits = fits_ram and promised_mib <= max(limit_mib, first_limit_mib)
            if job.may_borrow and not fits:
                self.borrowers.add(job.key)
            elif job.name:
                self.borrowers.discard(job.key)
                self.placed.add(job.key)

    def _note_arrivals(self, jobs: Sequence[Job], limit_mib: float) -> None:
        running = {job.key for job in jobs}
        self.placed &= running
        self.borrowers &= running
        known = {key: mib for key, mib in self._first_limits_mib.items() if key in running}
        new = sorted((job for job in jobs if job.key not in known), key=lambda j: -(j.age_s or 0))
        self._first_limits_mib = known | {job.key: limit_mib for job in new}

    def _in_order(self, jobs: Sequence[Job]) -> list[Job]:
        """Those that have a place, or never borrow, come first. The rest come as they started."""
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
