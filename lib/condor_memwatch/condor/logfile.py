"""Every event of a log.

htcondor2.JobEventLog stops silently at the first flaw. So the file is cut into events here, and
handed over in batches. When fewer events come back than went in, the next one is the flawed one.
"""

from __future__ import annotations

import contextlib
import itertools
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ..errors import MemwatchError
from .ads import FAILURES, htcondor2

_BATCH = 500
_LONGEST_EVENT = 1 << 20
_LONGEST_PREAMBLE = 1 << 16
_STARTS = re.compile(r"(?P<classic>[0-9]{3} \([0-9]+\.-?[0-9]+\.)|(?P<xml>\s*<c>)|(?P<json>\{)")
_FRAMING = re.compile(r"\s*(\.\.\.|<\?xml.*|<!DOCTYPE.*|</?(classads|eventlog)>|[,\[\]])?\s*$")


class _Text(NamedTuple):
    form: str
    line_number: int
    text: str


def events(lines: Iterable[str], warn: Callable[[str], None]) -> Iterator[Any]:
    for _, same_form in itertools.groupby(_split(lines, warn), key=lambda text: text.form):
        while batch := list(itertools.islice(same_form, _BATCH)):
            size = _BATCH
            while batch:
                parsed = _parse(batch[:size])
                yield from parsed
                is_flawed = len(parsed) < len(batch[:size])
                if is_flawed:
                    warn(f"line {batch[len(parsed)].line_number}: skipped an unreadable event")
                del batch[: len(parsed) + is_flawed]
                # Small batches after a flaw keep a log with many flaws from being read many times.
                size = 1 if is_flawed else 2 * size


def _parse(batch: list[_Text]) -> list[Any]:
    parsed: list[Any] = []
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="memwatch-") as file:
        file.writelines(text.text for text in batch)
        file.flush()
        with contextlib.suppress(*FAILURES), htcondor2.JobEventLog(file.name) as log:
            parsed.extend(log.events(stop_after=0))  # keeps what came before a flaw
    return parsed


def _split(lines: Iterable[str], warn: Callable[[str], None]) -> Iterator[_Text]:
    form, start, length = "", 0, 0
    body: list[str] = []
    preamble: int | None = 0
    stray = 0  # the first of a run of lines that belong to no event
    for number, line in enumerate(lines, start=1):
        opening = _STARTS.match(line)
        if form and ((opening and not line.startswith(" ")) or length > _LONGEST_EVENT):
            yield from _cut_short(form, start, body, warn)
            form = ""
        if not form and opening:
            if stray:
                warn(f"line {stray}: skipped text that is no event")
            form, start, body, length, preamble, stray = (
                opening.lastgroup or "",
                number,
                [],
                0,
                None,
                0,
            )
        if form:
            body.append(line)
            length += len(line)
            if _closes(form, line, is_first=len(body) == 1):
                end = "...\n" if form == "classic" else line.rstrip().rstrip(",") + "\n"
                yield _Text(form, start, "".join(body[:-1]) + end)
                form = ""
        elif not _FRAMING.match(line):
            stray = stray or number
            if preamble is not None and (preamble := preamble + len(line)) > _LONGEST_PREAMBLE:
                break
    if preamble is not None:
        raise MemwatchError("not a job event log" if stray else "the log holds no events")
    if form:
        yield from _cut_short(form, start, body, warn)
    elif stray:
        warn(f"line {stray}: skipped text that is no event, or an event that is cut short")


def _closes(form: str, line: str, is_first: bool) -> bool:
    if form == "classic":
        return line.rstrip() == "..."
    if form == "xml":
        return line.rstrip().endswith("</c>") and (is_first or line.strip() == "</c>")
    return line.rstrip().rstrip(",").endswith("}") and (is_first or line.startswith("}"))


def _cut_short(
    form: str, start: int, body: list[str], warn: Callable[[str], None]
) -> Iterator[_Text]:
    """Keeps the whole lines of an unfinished event. Half a line may hold half a number."""
    warn(f"line {start}: an event is cut short")
    whole = "".join(line for line in body if line.endswith("\n"))
    if form == "classic" and whole:
        yield _Text(form, start, whole + "...\n")
