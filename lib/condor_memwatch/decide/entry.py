"""One entry of the journal, and what the node advertises of its last week's entries."""

from __future__ import annotations

from typing import NamedTuple

from ..sense.consumers import Holder

STORY_S = 7 * 86400
_MOST_ADVERTISED = 100


class Sample(NamedTuple):
    time: float
    available_mib: int
    outside_mib: int | None = None


class JobNote(NamedTuple):
    job: str | None  # None if the startd had not listed it yet
    slot: str | None = None
    owner: str | None = None
    request_mib: int | None = None
    held_mib: int = 0


class Victim(NamedTuple):
    job: str | None
    slot: str | None = None
    owner: str | None = None
    request_mib: int | None = None
    held_mib: int = 0
    global_id: str | None = None
    is_at_fault: bool = False  # it was far over its request
    would_be_refused: bool = False


class Entry(NamedTuple):
    """docs/incidents.md describes the fields."""

    time: float
    event: str  # start, state, kill, shed, would-shed, not-shed or tally
    state: str  # healthy, short or starved
    node: str = ""
    reason: str = ""
    ram_mib: int | None = None
    culprit: str | None = None
    oom_kills: int = 0
    victims: tuple[Victim, ...] = ()
    would_have_refused: int = 0
    refused_at_kill: int = 0
    idle_core_s: float = 0
    outsiders: tuple[Holder, ...] = ()
    jobs: tuple[JobNote, ...] = ()
    samples: tuple[Sample, ...] = ()


class Cleared(NamedTuple):
    """A job that ended through no fault of its own."""

    event: str  # kill or shed
    time: int
    global_id: str


class Story(NamedTuple):
    last_incident: int | None = None  # Unix time
    cleared: tuple[Cleared, ...] = ()

    def after(self, entry: Entry) -> Story:
        if entry.event == "tally" or (entry.event, entry.state) == ("start", "healthy"):
            return self
        ids = [v.global_id for v in entry.victims if v.global_id and not v.is_at_fault]
        cleared = self.cleared
        if entry.event in ("kill", "shed"):
            cleared += tuple(Cleared(entry.event, int(entry.time), name) for name in ids)
        elif entry.event == "not-shed":
            undone = [c for c in cleared if c.event == "shed" and c.global_id in ids][-1:]
            cleared = tuple(c for c in cleared if c not in undone)
        return Story(max(int(entry.time), self.last_incident or 0), cleared[-_MOST_ADVERTISED:])

    def at(self, wall_time: float) -> Story:
        if self.last_incident is None or wall_time - self.last_incident > STORY_S:
            return Story()
        return self._replace(
            cleared=tuple(c for c in self.cleared if wall_time - c.time <= STORY_S)
        )
