"""Everything that one turn of the loop has seen. A decision depends on nothing else."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from ..sense.consumers import Holder
from ..sense.jobs import JobReading
from ..sense.node import NodeReading
from ..sense.peers import Peers
from .gate import Slots


class Tenant(NamedTuple):
    """The job on a slot, by the names that people know."""

    job: str
    owner: str
    global_id: str


class Slot(NamedTuple):
    name: str
    memory_mib: int
    is_dynamic: bool = False
    is_backfill: bool = False
    is_partitionable: bool = False
    cpus: int = 1
    tenant: Tenant | None = None
    is_closed: bool = False  # by the site, so that it would take no job without the gate either


class Layout(NamedTuple):
    slots: list[Slot]  # dynamic ones too
    totals: Slots
    node: str = ""  # the startd's name

    @property
    def fixed_slots(self) -> list[Slot]:
        """The slots that last as long as the startd."""
        return [slot for slot in self.slots if not slot.is_dynamic]


class Listing(NamedTuple):
    """How far we have got with asking the startd for its slots."""

    layout: Layout | None = None  # its latest answer
    # The jobs that ran when we asked for that. A later job may have a slot of the same name.
    job_keys: frozenset[str] = frozenset()
    is_pending: bool = False
    failure: str = ""  # why the last query failed, if it did
    failures: int = 0  # in a row
    asked_s: float = -math.inf
    took_s: float = 0  # how long the last answer took

    def requests_mib(self, jobs: Iterable[JobReading]) -> dict[str, int]:
        """By job, the size of its slot, where that is known."""
        slots = {slot.name: slot for slot in self.layout.slots} if self.layout else {}
        return {
            job.key: slot.memory_mib
            for job in jobs
            if (slot := slots.get(job.slot or ""))
            and (job.key in self.job_keys or not slot.is_dynamic)
        }


class Scan(NamedTuple):
    """One pass over the node's processes."""

    jobs: tuple[JobReading, ...] | None  # None when some job is out of sight
    began_at: float  # Unix time
    cpu_s: float  # what it cost
    in_sight: tuple[JobReading, ...] | None = None  # the other jobs, while one runs in a VM
    peers: Peers | None = None

    @property
    def seen(self) -> tuple[JobReading, ...] | None:
        return self.in_sight if self.jobs is None else self.jobs


class Feedback(NamedTuple):
    """What an output has to say of the last decision."""

    problem: str = ""
    wants_push: bool = False
    order_delay_s: float = 0  # how long the startd may take to notice an order to shed


class Tick(NamedTuple):
    now_s: float  # monotonic
    wall_time: float
    node: NodeReading
    glanced_kib: int | None = None  # the host's MemAvailable
    is_thorough: bool = True
    scan: Scan | None = None  # None if the plan called for none
    outsiders: tuple[Holder, ...] | None = None  # the largest; None if the plan called for none
    listing: Listing = Listing()
    feedback: tuple[Feedback, ...] = ()
    ended: frozenset[str] = frozenset()  # jobs of the last scan that are known to have gone
    reading_age_s: float = 0  # how long before `now_s` the node was read
