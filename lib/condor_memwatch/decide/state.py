"""What the loop remembers from one tick to the next."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..sense.jobs import JobReading
from ..sense.peers import Peers
from . import chronicle, gate, shedding
from .budget import Budget
from .cadence import Told
from .census import Census
from .chronicle import Scene
from .entry import Entry, Story
from .roster import Job
from .tick import Listing, Tick


class State(NamedTuple):
    last: Tick | None = None
    thorough: Tick | None = None  # the last tick with a thorough reading of the node
    scanned: Tick | None = None  # the last with a scan
    named: Tick | None = None  # the last that looked for the largest outsiders
    census: Census | None = None
    gate: gate.State = gate.State()
    budget: Budget = Budget()
    told: Told = Told()
    roster: tuple[Job, ...] = ()
    shedding: shedding.State = shedding.State()
    chronicle: chronicle.State = chronicle.State()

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

    @property
    def scene(self) -> Scene | None:
        return self.last and Scene(
            self.last,
            self.roster,
            self.scanned.now_s if self.scanned else -math.inf,
            (self.named and self.named.outsiders) or (),
            self.named.now_s if self.named else -math.inf,
            self.census.outside_mib if self.census else None,
            self.chronicle.tally.refused_keys,
        )


def resumed(entries: Iterable[Entry], wall_time: float, clock_s: Callable[[], float]) -> State:
    """What a new hook takes over from the journal: the story, and the last order to shed."""
    story, shed = Story(), shedding.State()
    for entry in entries:
        story = story.after(entry)
        if entry.event == "shed" and entry.time <= wall_time + 1:
            for victim in entry.victims:
                held_mib = None if victim.is_at_fault else victim.held_mib
                shed = shedding.after_restart(held_mib, clock_s() - (wall_time - entry.time))
    return State(shedding=shed, chronicle=chronicle.State(story=story))
