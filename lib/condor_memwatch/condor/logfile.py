"""Every event of a log as the bindings' own JobEvent, for scripts. `job` uses events.py.

htcondor2.JobEventLog stops silently at the first flaw, so it is handed the events in batches.
When fewer come back than went in, the next one is the flawed one.
"""

from __future__ import annotations

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ..errors import MemwatchError
from .ads import FAILURES, htcondor2
from .events import texts
from .streams import CHUNK

_BATCH = 500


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


def _joined(lines: Iterable[str]) -> Iterator[str]:
    """The splitter scans an unfinished record again with each chunk, so a line is too small."""
    chunk = ""
    for line in lines:
        chunk += line
        if len(chunk) >= CHUNK:
            yield chunk
            chunk = ""
    yield chunk


def _split(lines: Iterable[str], warn: Callable[[str], None]) -> Iterator[_Text]:
    is_empty = True
    for line, text in texts(_joined(lines), warn):
        is_empty = False
        if text[0].isdecimal():
            yield _Text("classic", line, text + "\n...\n")
        else:
            yield _Text("json" if text[0] == "{" else "xml", line, text + "\n")
    if is_empty:
        raise MemwatchError("the log holds no events")
