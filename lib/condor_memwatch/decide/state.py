"""What the loop remembers from one tick to the next."""

from __future__ import annotations

from typing import NamedTuple

from ..sense.jobs import JobReading
from ..sense.peers import Peers
from . import gate
from .budget import Budget
from .cadence import Told
from .census import Census
from .tick import Listing, Tick


class State(NamedTuple):
    last: Tick | None = None
    thorough: Tick | None = None  # the last tick with a thorough reading of the node
    scanned: Tick | None = None  # the last with a scan
    named: Tick | None = None  # the last that looked for the largest outsider
    census: Census | None = None
    gate: gate.State = gate.State()
    budget: Budget = Budget()
    told: Told = Told()

    @property
    def jobs(self) -> tuple[JobReading, ...] | None:
        """As of the last scan. None when some job is out of sight."""
        return self.scanned.scan.jobs if self.scanned and self.scanned.scan else ()

    @property
    def peers(self) -> Peers | None:
        return self.scanned.scan.peers if self.scanned and self.scanned.scan else None

    @property
    def job_keys(self) -> frozenset[str]:
        return frozenset(job.key for job in self.jobs or ())

    @property
    def listing(self) -> Listing:
        return self.last.listing if self.last else Listing()
