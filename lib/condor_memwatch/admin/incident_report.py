"""The incidents of one node or of thousands, with the nodes and the culprits ranked."""

from __future__ import annotations

import pickle
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..agent.culprit import JOB
from . import incidents
from .incidents import Incident
from .journals import Journals, Rollout


@dataclass
class Harm:
    """What one node has suffered, or one culprit has done."""

    incidents: int = 0
    hours: float = 0
    oom_kills: int = 0
    victims: int = 0
    nodes: set[str] = field(default_factory=set)

    def add(self, incident: Incident) -> None:
        self.incidents += 1
        self.hours += (incident.end - incident.start) / 3600
        self.oom_kills += incident.oom_kills
        self.victims += len(incident.victims)
        self.nodes.add(incident.node)

    @property
    def rank(self) -> tuple[float, ...]:
        """The worst sorts first."""
        return -self.victims, -self.oom_kills, -self.hours, -self.incidents


class Report:
    """The incidents wait in the database, so that only the sums take memory."""

    def __init__(self, database: sqlite3.Connection, since: float, until: float) -> None:
        self._database, self._since, self._until = database, since, until
        database.execute("CREATE TABLE incidents (start, pickled)")
        self.count = 0
        self.rollout = Rollout()
        self.covered_since: float | None = None
        self.unreached: dict[str, str] = {}  # This says why each node gave no whole journal.
        self.copied_at: dict[str, float] = {}  # For some of those, a copy of this time stands in.
        self._by_node: dict[str, Harm] = {}
        self._dry_runs: dict[str, Rollout] = {}  # These are by node.
        self._by_culprit: dict[tuple[str, str | None], Harm] = {}

    def add(self, journals: Journals) -> None:
        """All of a node's journals must come together."""
        for incident in incidents.within(journals, self._since, self._until):
            row = incident.start, pickle.dumps(incident)
            self._database.execute("INSERT INTO incidents VALUES (?, ?)", row)
            self.count += 1
            self._by_node.setdefault(incident.node, Harm()).add(incident)
            if culprit := _culprit(incident):
                self._by_culprit.setdefault(culprit, Harm()).add(incident)
        for node, added in journals.rollouts(self._since, self._until):
            self.rollout = Rollout(*map(sum, zip(self.rollout, added)))
            if added.could_gain_core_s or added.would_shed:
                self._dry_runs[node] = added
        starts = (self.covered_since, journals.first_time())
        self.covered_since = min((time for time in starts if time is not None), default=None)

    @property
    def lacking(self) -> list[str]:
        """The nodes that gave no whole journal, and have no copy."""
        return sorted(self.unreached.keys() - self.copied_at.keys())

    def copies(self) -> list[tuple[str, float]]:
        """The nodes that a copy stands in for, with its time, the newest first."""
        return sorted(self.copied_at.items(), key=lambda copy: (-copy[1], copy[0]))

    def oldest_first(self) -> Iterator[Incident]:
        for [pickled] in self._database.execute("SELECT pickled FROM incidents ORDER BY start"):
            yield pickle.loads(pickled)

    def worst_nodes(self) -> list[tuple[str, Harm]]:
        return sorted(self._by_node.items(), key=lambda row: (row[1].rank, row[0]))

    def dry_runs(self) -> list[tuple[str, Rollout]]:
        """The nodes on which a dry run has found something, the greatest gain first."""
        rows = self._dry_runs.items()
        return sorted(rows, key=lambda row: (-row[1].could_gain_core_s, -row[1].would_shed, row[0]))

    def worst_culprits(self) -> list[tuple[tuple[str, str | None], Harm]]:
        """Each has a name and a kind."""
        return sorted(self._by_culprit.items(), key=lambda row: (row[1].rank, row[0][0]))


def _culprit(incident: Incident) -> tuple[str, str | None] | None:
    """Whom the incident counts against. A job is a culprit only once, so its owner is."""
    if incident.culprit_owner:
        return f"jobs of {incident.culprit_owner}", JOB
    return (incident.culprit, incident.culprit_kind) if incident.culprit else None
