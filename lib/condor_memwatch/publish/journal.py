"""An entry as a line of JSON and back, and as a sentence for a log."""

from __future__ import annotations

import json
from typing import Any

from ..decide.entry import Entry, JobNote, Sample, Victim
from ..sense.consumers import Holder
from ..text import printable, size

VERSION = 1
OPENING = '{"version":'  # of every line
_LISTS: dict[str, Any] = {"victims": Victim, "outsiders": Holder, "jobs": JobNote}
_TEXTS = (
    "event",
    "state",
    "node",
    "reason",
    "culprit",
    "job",
    "slot",
    "owner",
    "global_id",
    "name",
)


def line(entry: Entry) -> str:
    """A field at its default is left out."""
    fields = {"version": VERSION, **_changed(entry._replace(time=round(entry.time, 2)))}
    for name in _LISTS.keys() & fields.keys():
        fields[name] = list(map(_changed, fields[name]))
    return json.dumps(fields, separators=(",", ":")) + "\n"


def _changed(record: Any) -> dict[str, Any]:
    defaults = record._field_defaults
    return {k: v for k, v in record._asdict().items() if k not in defaults or v != defaults[k]}


def parse(text: str) -> Entry:
    """Raises ValueError for what is no whole entry. Unknown fields are ignored."""
    try:
        fields = json.loads(text)
        if fields["version"] > VERSION:
            raise ValueError(f"it has format {fields['version']}; upgrade condor-memwatch")
        lists = {
            name: tuple(_record(kind, item) for item in fields.pop(name, ()))
            for name, kind in _LISTS.items()
        }
        rows = fields.pop("samples", ())
        samples = tuple(_record(Sample, dict(zip(Sample._fields, row))) for row in rows)
        entry: Entry = _record(Entry, fields)._replace(samples=samples, **lists)
    except (TypeError, KeyError, AttributeError, RecursionError, json.JSONDecodeError):
        raise ValueError("it is cut short or garbled") from None
    return entry


def _record(kind: Any, fields: dict[str, Any]) -> Any:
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


def describe(job: JobNote | Victim) -> str:
    return f"{who(job)} (using {size(job.held_mib)}, requested {size(job.request_mib)})"


def sentence(entry: Entry) -> str:
    """Empty for an entry that is no news."""
    victims = ", ".join(map(describe, entry.victims))
    if entry.event == "tally" or (entry.event, entry.state) == ("start", "healthy"):
        return ""
    if entry.event == "kill":
        text = f"the node ran out of memory, and the kernel killed {victims or 'a process'}"
    elif entry.event == "not-shed":
        text = f"the startd ignored the order to shed {victims}"
    elif entry.victims:
        verb = "held" if entry.victims[0].is_at_fault else "shed"
        text = f"{'would have ' * (entry.event == 'would-shed')}{verb} {victims}: {entry.reason}"
    else:
        have = f"{size(entry.samples[-1].available_mib)} available" if entry.samples else ""
        text = f"the node is {entry.state}: {entry.reason or have}"
    return printable(text + (f"; culprit: {entry.culprit}" if entry.culprit else ""))
