"""What the hook knows of its node in one turn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..linux.kills import Kills
from ..linux.node import NodeReading
from ..linux.processes import Outsider
from .accounting import Accounts, Job, requested_mib
from .sensors import Scan
from .startd import Slots

_HIDDEN_JOB = "the ledger is off: a job is hidden, by hidepid or in a virtual machine"


class Sample(NamedTuple):
    now_s: float  # By the monotonic clock, as is every name that ends in _s.
    wall_time: float
    node: NodeReading
    age_s: float = 0  # How long before `now_s` the node was read.
    gap_s: float = 0  # How long before `now_s` the last sample was taken.
    kills: Kills = Kills()
    accounts: Accounts | None = None  # None if a job or the node cannot be measured.
    slots: Slots | None = None
    awaits_slots: bool = False  # The verdict depends on an answer that the startd has yet to give.
    slots_problem: str = ""  # Why the startd does not list its slots, if it does not.
    # The rest may be from an earlier turn.
    jobs: Sequence[Job] = ()
    scan: Scan = Scan(())
    scanned_s: float = -math.inf
    outsiders: Sequence[Outsider] = ()  # The largest first.
    ranked_s: float = -math.inf

    @property
    def is_scanned(self) -> bool:
        return self.scanned_s == self.now_s

    @property
    def problems(self) -> list[str]:
        found = [fault.message for fault in self.node.faults if not fault.is_absence]
        if not self.scan.is_complete:
            found.append(_HIDDEN_JOB)
        if self.slots_problem:
            found.append(self.slots_problem)
        return found

    @property
    def jobs_mib(self) -> int | None:
        return self.accounts.jobs_mib if self.accounts else None

    @property
    def outside_mib(self) -> int | None:
        return self.accounts.outside_mib if self.accounts else None

    @property
    def promised_mib(self) -> int:
        """What the jobs have requested, but for borrowers and those that are not listed yet."""
        return requested_mib(self.jobs) - self.lent_mib

    @property
    def unlisted_jobs(self) -> list[Job]:
        """The jobs that no answer of the startd covers yet."""
        listed = self.slots.job_keys if self.slots else ()
        return [job for job in self.jobs if job.key not in listed]

    @property
    def borrowers(self) -> list[Job]:
        return [job for job in self.jobs if job.is_borrower]

    @property
    def lent_mib(self) -> int:
        return requested_mib(self.borrowers)

    @property
    def cores(self) -> int:
        """Those of all slots. Backfill slots only offer the others' cores again."""
        slots = self.slots.fixed if self.slots else ()
        return sum(slot.cpus for slot in slots if not slot.is_backfill)

    @property
    def free_cores(self) -> int:
        return max(self.cores - sum(job.cpus for job in self.jobs), 0)

    @property
    def borrowed_cores(self) -> int:
        """The cores that borrowers run on. Beyond what the others leave, they are suspended."""
        if not (wanted := sum(job.cpus for job in self.borrowers)):
            return 0
        owed = sum(job.cpus for job in self.jobs) - self.cores
        return max(wanted - max(owed, 0), 0)

    @property
    def own_slots_mib(self) -> int:
        """The RAM that this startd's slots stand for."""
        if self.node.memory is None:
            return 1
        ram_mib = self.node.memory.ram_mib
        real_mib = round(self.slots.offer.real_mib(ram_mib)) if self.slots else ram_mib
        return max(min(real_mib, ram_mib), 1)
