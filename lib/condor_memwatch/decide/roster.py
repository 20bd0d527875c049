"""The running jobs, with what the scan and the startd each know of them."""

from __future__ import annotations

from typing import NamedTuple

from .gate import MARGIN_MIB
from .tick import Listing, Tenant, Tick


class Job(NamedTuple):
    key: str
    slot: str | None
    held_mib: int
    request_mib: int | None = None  # its slot's size
    age_s: float | None = None  # None while it has no process
    cpus: int = 1
    is_backfill: bool = False
    tenant: Tenant | None = None
    doubtful_mib: int = 0  # the part of `held_mib` that may be shared pages, counted again

    @property
    def name(self) -> str:
        return self.tenant.job if self.tenant else f"on {self.slot}"

    @property
    def excess_mib(self) -> int:
        if self.request_mib is None:
            return 0
        return max(self.held_mib - self.doubtful_mib - self.request_mib, 0)

    @property
    def is_far_over(self) -> bool:
        return self.excess_mib >= max(MARGIN_MIB, (self.request_mib or 0) / 4)


def take(scanned: Tick, listing: Listing) -> tuple[Job, ...]:
    readings = (scanned.scan.seen if scanned.scan else None) or ()
    if not readings:
        return ()
    slots = {slot.name: slot for slot in listing.layout.slots} if listing.layout else {}
    requests_mib = listing.requests_mib(readings)
    # If the jobs seem to hold more than the whole node uses, some pages were counted again.
    held_mib = sum(reading.held_kib for reading in readings) // 1024
    surplus_mib = max(held_mib - (scanned.node.used_mib or held_mib), 0)
    jobs = []
    for reading in readings:
        job = Job(
            reading.key, reading.slot, reading.held_kib // 1024, requests_mib.get(reading.key),
            reading.age_s,
            doubtful_mib=min(surplus_mib, (reading.held_kib - reading.surely_held_kib) // 1024),
        )  # fmt: skip
        if job.request_mib is not None:
            slot = slots[job.slot or ""]
            tenant = slot.tenant if job.key in listing.job_keys else None
            job = job._replace(cpus=slot.cpus, is_backfill=slot.is_backfill, tenant=tenant)
        jobs.append(job)
    return tuple(jobs)
