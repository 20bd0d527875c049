"""The events of a log, in any of its three forms, with the attributes that bear on memory.

htcondor2.JobEventLog needs a plain file, stops silently at the first flaw, and misreads dates in
UTC or without a year. So the text is read here. The attributes have the bindings' names.
"""

from __future__ import annotations

import html
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from . import classic, streams
from .dates import Calendar

# An event's type, its job, its time, and its attributes, which have `get`.
Event = tuple[int, str, int, Any]

_BOUNDARY = re.compile(r"\n(?=[0-9]{3} \(|\{|[ \t]*<c>)")
_HEADER = re.compile(
    r"([0-9]{3}) \((-?[0-9]{1,10})\.(-?[0-9]{1,10})\.[-0-9]+\) ([-/0-9]+[ T][-+:.0-9Z]+) "
)
_FRAMING = re.compile(r"(?:[\s,\[\]]|\.\.\.|<\?xml.*|<!DOCTYPE.*|</?(?:classads|eventlog)>)*")
_XML_VALUE = re.compile(r'<a n="(\w+)">\s*<([irs])>([^<]*)<')
_JSON = json.JSONDecoder(strict=False)


def _texts(chunks: Iterable[str], warn: Callable[[str], None]) -> Iterator[tuple[int, str]]:
    """Each event's line number and text. A classic one lacks its closing dots."""
    for line, text, is_last in streams.split(chunks, _BOUNDARY, warn):
        if text[:3].isdecimal() and text[3:5] == " (":
            body, is_whole, after = text.partition("\n...")
            if not is_whole and is_last:
                body = body.rpartition("\n")[0]  # Half a line may have half a number.
        elif text.startswith("{"):
            body, is_whole, after = text.rpartition("}")
            body += is_whole
        elif text.lstrip().startswith("<c>"):
            body, is_whole, after = text.rpartition("</c>")
            body += is_whole
        else:
            body, is_whole, after = "", "no event", text
        if not is_whole:
            warn(f"line {line}: an event is cut short")
        if body:
            yield line, body
        if after and is_whole and (stray := after[_FRAMING.match(after).end() :]):  # type: ignore[union-attr]
            line += text.count("\n") - stray.count("\n")
            warn(f"line {line}: skipped text that is no event, or an event that is cut short")


def read(
    chunks: Iterable[str], warn: Callable[[str], None], written_at: float | None = None
) -> Iterator[Event]:
    """An event that is about no one job has the job ""."""
    calendar = Calendar(written_at, warn)
    for line, text in _texts(chunks, warn):
        try:
            if header := _HEADER.match(text):
                digits, cluster, proc, stamp = header.groups()
                kind = int(digits)
                found = classic.attributes(kind, text[header.end() :])
            else:
                found = _from_json(text) if text.startswith("{") else _from_xml(text)
                kind, stamp = int(found["EventTypeNumber"]), str(found["EventTime"])
                cluster, proc = found.get("Cluster", -1), found.get("Proc", -1)
            if int(proc) < 0:
                yield kind, "", 0, found
            else:
                yield kind, f"{int(cluster)}.{int(proc)}", calendar.time_of(stamp), found
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            warn(f"line {line}: skipped an unreadable event")


def _from_json(text: str) -> dict[str, Any]:
    found: dict[str, Any] = _JSON.decode(text)
    return {**found.get("ExecuteProps", {}), **found.get("StructuredNotes", {}), **found}


def _from_xml(text: str) -> dict[str, Any]:
    """The attributes of a nested ad count as the event's own."""
    parsers: dict[str, Callable[[str], Any]] = {"i": int, "r": float, "s": html.unescape}
    return {name: parsers[tag](found) for name, tag, found in _XML_VALUE.findall(text)}
