"""Reads journals, in any order and with any overlap, without keeping them in memory."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..agent.journal import entries
from ..agent.journal.entries import Entry
from ..agent.journal.files import NAME
from ..condor import streams
from ..condor.streams import Listener
from ..errors import MemwatchError
from ..text import printable

_WARNINGS_A_FILE = 10
_TABLE = """CREATE TABLE entries (
    node, time, event, state, line, refused, refused_killed, refused_at_kill, idle_core_s,
    borrowed_core_s, redone_core_s, could_gain_core_s, would_shed
)"""
_DISTINCT = "(SELECT min(rowid) AS number, * FROM entries GROUP BY node, time, line)"


class EntryKey(NamedTuple):
    """Enough of an entry to tell which incident it belongs to."""

    node: str
    time: float
    event: str
    state: str
    number: int


class Rollout(NamedTuple):
    refused: float = 0
    refused_killed: float = 0
    refused_at_kill: float = 0
    idle_core_s: float = 0
    borrowed_core_s: float = 0
    redone_core_s: float = 0
    could_gain_core_s: float = 0
    would_shed: float = 0

    @property
    def gained_core_s(self) -> float:
        """A run that was taken back may have begun before the period."""
        return max(self.borrowed_core_s - self.redone_core_s, 0)


def temporary_database() -> contextlib.closing[sqlite3.Connection]:
    """A database without a name, which SQLite keeps on disk and deletes as it is closed."""
    return contextlib.closing(sqlite3.connect(""))


class Journals:
    """An entry that is in two copies counts once."""

    def __init__(self, database: sqlite3.Connection, listener: Listener) -> None:
        self._database, self._listener = database, listener
        database.execute(_TABLE)

    def add_folder(self, folder: str) -> None:
        """A file that is no journal, or cannot be read, is named and left."""
        files = (os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)
        paths = sorted(p for p in files if NAME in os.path.basename(p) and os.path.isfile(p))
        if not paths:
            raise MemwatchError(f"{folder} holds no {NAME}; has the hook run?")
        self._listener.expect(sum(map(os.path.getsize, paths)))
        failures = []
        for path in paths:
            try:
                self.add_file(path, path)
            except MemwatchError as error:
                failures.append(error)
                self._listener.warn(str(error))
        if len(failures) == len(paths) and self.first_time() is None:
            raise failures[0]

    def add_file(self, path: str, name: str, node: str | None = None) -> None:
        """Adds a journal. With a `node`, the entries are that node's, whatever they say."""
        rows = (_row(entry, line, node) for entry, line in self._read(path, name))
        blanks = ", ".join("?" * (5 + len(Rollout._fields)))
        self._database.executemany(f"INSERT INTO entries VALUES ({blanks})", rows)

    def _read(self, path: str, name: str) -> Iterator[tuple[Entry, str]]:
        flaws, is_journal, is_utf_8, warnings = 0, False, True, []
        for number, line in enumerate(_lines(path, name, self._listener), 1):
            # After a crash, a file system may leave zeros where a line was.
            if text := line.strip("\0\ufeff \t"):
                is_journal |= entries.OPENING.startswith(text[: len(entries.OPENING)])
                try:
                    yield entries.parse(text), text
                    is_journal = True
                except ValueError as error:
                    flaws += 1
                    is_utf_8 &= streams.is_utf_8(text)
                    if flaws <= _WARNINGS_A_FILE:
                        warnings.append(f"{name}: line {number} is skipped: {error}")
                    elif not is_journal:
                        break
        if flaws and not is_journal:
            cause = "" if is_utf_8 else f": {streams.NOT_UTF_8}"
            raise MemwatchError(f"{name} is not a condor-memwatch journal{cause}")
        if flaws > _WARNINGS_A_FILE:
            warnings.append(f"{name}: and {flaws - _WARNINGS_A_FILE} more lines")
        self._listener.warnings += warnings

    def keys(self) -> Iterator[EntryKey]:
        """Every entry's key, node by node, from old to new."""
        query = f"SELECT node, time, event, state, number FROM {_DISTINCT} ORDER BY 1, 2, 5"
        for node, *others in self._database.execute(query):
            yield EntryKey(node.decode(errors="surrogatepass"), *others)

    def entries(self, keys: Iterable[EntryKey]) -> Iterator[Entry]:
        for key in keys:
            query = "SELECT line FROM entries WHERE rowid = ?"
            [line] = self._database.execute(query, [key.number]).fetchone()
            yield entries.parse(line)._replace(node=key.node)

    def rollouts(self, since: float, until: float) -> Iterator[tuple[str, Rollout]]:
        """Each node, with its sums over that period."""
        sums = ", ".join(f"total({name})" for name in Rollout._fields)
        query = f"SELECT node, {sums} FROM {_DISTINCT} WHERE time BETWEEN ? AND ? GROUP BY node"
        for node, *counts in self._database.execute(query, [since, until]):
            yield node.decode(errors="surrogatepass"), Rollout(*counts)

    def first_time(self) -> float | None:
        first: float | None = self._database.execute("SELECT min(time) FROM entries").fetchone()[0]
        return first


def _lines(path: str, name: str, listener: Listener) -> Iterator[str]:
    """A line that is too long for an entry comes in pieces."""
    rest = ""
    try:
        for chunk in streams.chunks(path, listener.advance):
            *whole, rest = (rest + chunk).split("\n")
            yield from whole
            if len(rest) > streams.LONGEST_RECORD:
                yield rest
                rest = ""
    except MemwatchError as error:
        raise MemwatchError(f"{name}: {error}") from None
    yield rest


def _row(entry: Entry, line: str, node: str | None) -> tuple[object, ...]:
    killed = entry.victims if entry.event == "kill" else ()
    counts = Rollout(
        refused=entry.would_have_refused,
        refused_killed=sum(victim.would_be_refused for victim in killed),
        refused_at_kill=entry.refused_at_kill,
        idle_core_s=entry.idle_core_s,
        borrowed_core_s=entry.borrowed_core_s,
        redone_core_s=entry.redone_core_s,
        could_gain_core_s=entry.could_gain_core_s,
        would_shed=len(entry.victims) if entry.event == "would-shed" else 0,
    )
    # SQLite takes only text that is valid Unicode, which a JSON string need not be.
    name = (node or entry.node).encode(errors="surrogatepass")
    return name, entry.time, printable(entry.event), printable(entry.state), line, *counts
