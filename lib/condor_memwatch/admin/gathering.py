"""Adds nodes' journals to a report: fetched where a node answers, and else as they were kept."""

from __future__ import annotations

from collections.abc import Sequence

from ..condor.daemons import Daemons
from ..condor.streams import Listener
from ..errors import MemwatchError
from . import fetching
from .fetching import Fetched, Source
from .incident_report import Report
from .journals import Journals, temporary_database
from .keeping import KeptJournals

_GONE = "it is not in the pool"


class Gatherer:
    def __init__(
        self, report: Report, daemons: Daemons, listener: Listener, kept: KeptJournals | None
    ) -> None:
        self._report, self._daemons, self._listener, self._kept = report, daemons, listener, kept
        self._copies = kept.copies() if kept else {}

    def find(self, typed: Sequence[str]) -> list[Source]:
        """The nodes of these names to fetch, or with none, all. Those that are gone are added."""
        gone = _GONE
        try:
            found = self._in_pool(typed)
        except MemwatchError as error:
            if not self._copies:
                raise
            self._listener.warn(str(error))
            found, gone = {name: [] for name in typed}, "the collector gave no answer"
        sources = {source.node: source for some in found.values() for source in sorted(some)}
        wanted = set() if typed else set(self._copies)
        for name in typed:
            copied = [node for node in self._copies if _is_named(node, name)]
            wanted.update(copied)
            if not (found[name] or copied):
                cause = "no such file, and the pool has no such node; it may be down"
                self._report.unreached[name] = cause
        for node in sorted(wanted - sources.keys()):
            self.add(Fetched(node, [], gone))
        return sorted(sources.values())

    def _in_pool(self, typed: Sequence[str]) -> dict[str, list[Source]]:
        if not typed:
            return {"": fetching.every_node(self._daemons)}
        if not self._daemons.has_collector:
            return {name: [] for name in typed}
        return {name: fetching.nodes_named(self._daemons, name) for name in typed}

    def add(self, fetched: Fetched) -> None:
        node, paths, failure = fetched
        with temporary_database() as database:
            journals = Journals(database, self._listener)
            try:
                if failure:
                    self._report.unreached[node] = failure
                    self._add_copy(journals, node)
                for path in paths:
                    journals.add_file(path, f"the journal of {node}", node)
                if self._kept and not failure and journals.first_time() is not None:
                    self._kept.save(node, paths)
            except MemwatchError as error:
                self._listener.warn(str(error))
            self._report.add(journals)

    def _add_copy(self, journals: Journals, node: str) -> None:
        if copy := self._copies.get(node):
            journals.add_file(copy.path, copy.path, node)
            self._report.copied_at[node] = copy.saved_at


def _is_named(node: str, typed: str) -> bool:
    """A node goes by its own name, its host's, the first part of that, or one of its slots'."""
    host = node.rpartition("@")[2]
    names = {name.lower() for name in (node, host, host.partition(".")[0])}
    return typed.lower() in names or typed.lower().partition("@")[2] == node.lower()
