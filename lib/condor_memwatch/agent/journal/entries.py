"""One entry of the journal: its fields, its line of JSON, and its sentence for a log.

docs/reference.md describes the format.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ...linux.processes import Outsider
from ...text import printable, size
from ..accounting import Job
from ..culprit import PROCESS

VERSION = 1
OPENING = '{"version":'  # Every line starts with this.
LONGEST_GAP_S = 600  # An incident that goes on gets an entry at least this often.


class Level(NamedTuple):
    time: float
    available_mib: int
    outside_mib: int | None = None


class JobNote(NamedTuple):
    job: str | None  # None if the startd had not listed it yet.
    slot: str | None = None
    owner: str | None = None
    request_mib: int | None = None
    used_mib: int = 0

    @staticmethod
    def of(job: Job) -> JobNote:
        number, owner = (job.name.number, job.name.owner) if job.name else (None, None)
        return JobNote(number, job.slot, owner, job.request_mib, job.used_mib)


class Victim(NamedTuple):
    job: str | None
    slot: str | None = None
    owner: str | None = None
    request_mib: int | None = None
    used_mib: int = 0
    global_id: str | None = None
    is_at_fault: bool = False  # It was far over its request.
    would_be_refused: bool = False
    was_borrower: bool = False

    @property
    def name(self) -> str:
        return self.job or f"on {self.slot}"

    @staticmethod
    def of(job: Job, would_be_refused: bool = False) -> Victim:
        return Victim(
            **JobNote.of(job)._asdict(),
            global_id=job.name.global_id if job.name else None,
            is_at_fault=job.is_at_fault,
            would_be_refused=would_be_refused,
            was_borrower=job.is_borrower,
        )


class Holding(NamedTuple):
    kind: str  # jobs, or one of outside.KINDS
    memory_mib: int


class Entry(NamedTuple):
    time: float
    event: str  # start, state, low, kill, shed, would-shed, not-shed or tally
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
    outsiders: tuple[Outsider, ...] = ()
    jobs: tuple[JobNote, ...] = ()
    samples: tuple[Level, ...] = ()
    culprit_kind: str | None = None
    possible_victims: tuple[Victim, ...] = ()
    is_limit_ruled_out: bool = False  # None of the possible victims had met its own limit.
    # These three are of the moment that the outsiders and the jobs are.
    available_mib: int | None = None
    holdings: tuple[Holding, ...] = ()
    swap_mib: int = 0
    borrowed_core_s: float = 0
    redone_core_s: float = 0  # The part of that which ended in a loan being taken back.
    could_gain_core_s: float = 0  # What lending's dry run has found.

    @property
    def takes_back_a_shed(self) -> bool:
        """Whether it is the bare `not-shed` by which a journal of up to 1.3.0 undoes a `shed`."""
        return self.event == "not-shed" and not self.reason

    @property
    def is_news(self) -> bool:
        is_quiet_start = (self.event, self.state) == ("start", "healthy")
        return self.event not in ("tally", "low") and not is_quiet_start


_LISTS: dict[str, Any] = {
    "victims": Victim,
    "possible_victims": Victim,
    "outsiders": Outsider,
    "jobs": JobNote,
    "holdings": Holding,
}
_TEXTS = {
    "event",
    "state",
    "node",
    "reason",
    "culprit",
    "culprit_kind",
    "kind",
    "job",
    "slot",
    "owner",
    "global_id",
    "name",
}
# The journal and `incidents --json` have another name for this field.
_KEYS = {"used_mib": "held_mib"}
_FIELDS = {key: field for field, key in _KEYS.items()}


def by_key(record: Any) -> dict[str, Any]:
    return _keyed(record._asdict().items())


def _keyed(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {_KEYS.get(name, name): value for name, value in fields}


def line(entry: Entry) -> str:
    """The entry as JSON, without the fields that are at their defaults."""
    fields = {"version": VERSION, **_changed(entry._replace(time=round(entry.time, 2)))}
    for name in _LISTS.keys() & fields.keys():
        fields[name] = list(map(_changed, fields[name]))
    return json.dumps(fields, separators=(",", ":")) + "\n"


def _changed(record: Any) -> dict[str, Any]:
    defaults = record._field_defaults
    fields = record._asdict().items()
    return _keyed((name, v) for name, v in fields if name not in defaults or v != defaults[name])


def parse(text: str) -> Entry:
    """The reverse of `line`, which ignores unknown fields. What is no entry is a ValueError."""
    try:
        fields = json.loads(text)
        if fields["version"] > VERSION:
            raise ValueError(f"it has format {fields['version']}; upgrade condor-memwatch")
        lists = {
            name: tuple(_record(kind, item) for item in fields.pop(name, ()))
            for name, kind in _LISTS.items()
        }
        rows = fields.pop("samples", ())
        samples = tuple(_record(Level, dict(zip(Level._fields, row))) for row in rows)
        entry: Entry = _record(Entry, fields)._replace(samples=samples, **lists)
    except (TypeError, KeyError, AttributeError, RecursionError, json.JSONDecodeError):
        raise ValueError("it is cut short or garbled") from None
    return entry


def _record(kind: Any, by_key: dict[str, Any]) -> Any:
    fields = {_FIELDS.get(key, key): value for key, value in by_key.items()}
    known = {name: value for name, value in fields.items() if name in kind._fields}
    for name, value in known.items():
        is_number = isinstance(value, (int, float)) and 0 <= value < 1e11
        may_be_null = name == "job" or kind._field_defaults.get(name, 0) is None
        is_right = isinstance(value, str) if name in _TEXTS else is_number
        if not (is_right or (value is None and may_be_null)):
            raise TypeError(name)
    return kind(**known)


def who(job: JobNote | Victim) -> str:
    return f"job {job.job} of {job.owner}" if job.job else f"a job on {job.slot}"


def describe(jobs: Sequence[JobNote | Victim]) -> str:
    return ", ".join(
        f"{who(job)} (using {size(job.used_mib)}, requested {size(job.request_mib)})"
        for job in jobs
    )


def sentence(entry: Entry) -> str:
    """The entry for the startd's log. Anyone can read that, so it names no outside process."""
    victims = describe(entry.victims)
    if entry.event == "kill":
        text = f"the node ran out of memory, and the kernel killed {victims or 'a process'}"
    elif entry.event == "not-shed":
        text = f"did not shed {victims}: {entry.reason}"
    elif entry.event == "shed" and all(victim.was_borrower for victim in entry.victims):
        text = f"took back the loan of {victims}: {entry.reason}"
    elif entry.victims:
        verb = "held" if entry.victims[0].is_at_fault else "shed"
        would = "would have " if entry.event == "would-shed" else ""
        text = f"{would}{verb} {victims}: {entry.reason}"
    else:
        have = f"{size(entry.samples[-1].available_mib)} available" if entry.samples else ""
        text = f"the node is {entry.state}: {entry.reason or have}"
    culprit = "a program outside HTCondor" if entry.culprit_kind == PROCESS else entry.culprit
    return printable(f"{text}; culprit: {culprit}" if culprit else text)
