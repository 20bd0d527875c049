"""Which jobs have a place of their own, and which have borrowed theirs."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Sequence

from ..accounting import Job
from ..startd import Slots


class Places:
    """A job has its place once the requests of the jobs up to it fit, and then keeps it."""

    def __init__(self, placed_keys: Iterable[str] = ()) -> None:
        self.placed_keys = set(placed_keys)
        self._order: dict[str, None] = {}  # The jobs' keys, as they came.
        # A job's request may be listed long after it came, and is judged by the limit of that time.
        self._first_limits_mib: dict[str, float] = {}
        self._last_limit_mib = math.inf

    def borrowers(
        self, jobs: Sequence[Job], slots: Slots, ram_mib: int, usable_mib: int | None
    ) -> set[str]:
        """Returns their keys. `ram_mib` is the RAM that the slots stand for."""
        limit_mib = math.inf if usable_mib is None else usable_mib
        found = set()
        promised_mib, by_slot_mib = 0, collections.Counter[str]()
        for job in self._in_order(jobs, limit_mib):
            # A job that is not listed yet is taken to request at least what it uses.
            request_mib = job.request_mib or max(job.used_mib, 1)
            promised_mib += request_mib
            parent = slots.by_name.get(str(job.slot).rpartition("_")[0])
            if parent and parent.is_partitionable:
                by_slot_mib[parent.name] += request_mib
                share_mib = parent.memory_mib * ram_mib // slots.offer.total_mib
                fits_ram = by_slot_mib[parent.name] <= share_mib
            else:
                fits_ram = promised_mib - request_mib + min(request_mib, ram_mib) <= ram_mib
            if job.key in self.placed_keys:
                continue
            first_limit_mib = self._first_limits_mib.get(job.key, 0)
            if job.may_borrow and not (
                fits_ram and promised_mib <= max(limit_mib, first_limit_mib)
            ):
                found.add(job.key)
            elif job.name:
                self.placed_keys.add(job.key)
            if job.name:
                self._first_limits_mib.pop(job.key, None)
        return found

    def _in_order(self, jobs: Sequence[Job], limit_mib: float) -> list[Job]:
        """Those that have a place, or never borrow, come first. The rest come as they started."""
        by_key = {job.key: job for job in jobs}
        for key in self._order.keys() - by_key.keys():
            del self._order[key]
            self._first_limits_mib.pop(key, None)
        self.placed_keys &= by_key.keys()
        new = [job for job in jobs if job.key not in self._order]
        for job in sorted(new, key=lambda job: -(job.age_s or 0)):
            self._order[job.key] = None
            self._first_limits_mib[job.key] = max(limit_mib, self._last_limit_mib)
        self._last_limit_mib = limit_mib
        as_started = (by_key[key] for key in self._order)
        return sorted(
            as_started, key=lambda job: job.may_borrow and job.key not in self.placed_keys
        )
