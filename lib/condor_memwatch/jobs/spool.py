"""Sets jobs aside in a temporary file, so that each counts once and an owner's come together."""

from __future__ import annotations

import contextlib
import itertools
import marshal
import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from . import batches, merging
from .kinds import KindTraits
from .memory_time import MemoryTime
from .outcome import Outcome
from .record import Record

_ROWS_A_WRITE = 1000


class Spooled(NamedTuple):
    identity: tuple[str, float | None, str]
    global_id: str | None
    changed_at: float
    accounting_group: str
    outcome: Outcome


def _packed(record: Record, outcome: Outcome) -> bytes:
    """The outcome as bytes. Named tuples would need pickle, which takes several times as long."""
    job = record.identity, record.global_id, record.changed_at, record.names.accounting_group
    return marshal.dumps((job, tuple(outcome.traits), tuple(outcome.memory_time), outcome[2:]))


def _unpacked(packed: bytes) -> Spooled:
    job, traits, spent, rest = marshal.loads(packed)
    outcome = Outcome._make((KindTraits._make(traits), MemoryTime._make(spent), *rest))
    return Spooled._make((*job, outcome))


@contextlib.contextmanager
def _failures() -> Iterator[None]:
    """This is no MemwatchError, since that would be taken for a flaw of the file being read."""
    try:
        yield
    except sqlite3.Error as error:
        raise OSError(f"cannot keep the jobs in a temporary file: {error}; set TMPDIR") from None


class Spool:
    def __init__(self) -> None:
        # With no name, SQLite makes a private file only once its cache is full, and unlinks it.
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE jobs (owner INTEGER, checksum INTEGER, job BLOB)")
        self._rows: list[tuple[int, int, bytes]] = []
        self._numbers: dict[str, int] = {}
        self._counts: Counter[str] = Counter()

    def add(self, record: Record, outcome: Outcome) -> None:
        owner = self._numbers.setdefault(record.owner, len(self._numbers))
        self._counts[record.owner] += 1
        self._rows.append((owner, batches.checksum(record), _packed(record, outcome)))
        if len(self._rows) >= _ROWS_A_WRITE:
            self._write()

    def _write(self) -> None:
        with _failures():
            self._database.executemany("INSERT INTO jobs VALUES (?, ?, ?)", self._rows)
        self._rows.clear()

    def batches(self) -> Iterator[tuple[str, list[Spooled]]]:
        """Each owner's jobs. If they are many, they come in parts that are each a fair sample."""
        self._write()
        owners = list(self._counts)

        def batch_of(row: tuple[int, int, bytes]) -> tuple[str, int]:
            number, checksum, _ = row
            return owners[number], batches.number(checksum, self._counts[owners[number]])

        with _failures():
            rows = self._database.execute("SELECT * FROM jobs ORDER BY owner, checksum, rowid")
            for (owner, _), batch in itertools.groupby(rows, batch_of):
                yield owner, merging.latest(_unpacked(job) for _, _, job in batch)
