"""The files that a user names: what each holds, and the order to read them in."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..condor import events, streams
from ..condor.streams import Listener
from ..errors import MemwatchError

_EVENT = re.compile(r'^[0-9]{3} \(-?[0-9]+\.-?[0-9]+\.|"EventTypeNumber"', re.MULTILINE)
_AD = re.compile(
    r'^(?:ClusterId|ProcId|JobStatus) = [0-9]|^Iwd = "|"ClusterId" ?:',
    re.MULTILINE | re.IGNORECASE,
)
_NOTHING = re.compile(r"[\s\[\]]*")
_ROTATION = re.compile(r"(?:\.(?:[0-9]+|old|[0-9]{8}T[0-9]{6}))?(?:\.gz)?$")
_LOOKS_LIKE_OURS = re.compile(r"(?:\.log|EventLog|/history)$")
# These are DAGMan's own events, a second copy of the history's ads, and the daemons' state.
_PASSED_BY = (".dagman.log", "epoch_history", "job_queue.log", "Accountantnew.log")


class Input(NamedTuple):
    path: str
    is_named: bool  # The user named it, and not its folder.
    is_log: bool  # Otherwise it has ads.
    begins_at: float
    chunks: Callable[[], Iterable[str]]

    @property
    def family(self) -> str:
        return _unrotated(self.path)


def _unrotated(path: str) -> str:
    return _ROTATION.sub("", path, count=1)


def read_each(
    paths: Sequence[str],
    use: Callable[[Input, Callable[[str], None]], None],
    listener: Listener,
) -> None:
    """Calls `use` with each file and a `warn` for it. A file that fails is named, and passed by."""
    for file in _in_order(list(_survey(paths, listener))):
        with listener.reading(file.path) as warn:
            use(file, warn)


def nothing_read(paths: Sequence[str], listener: Listener) -> MemwatchError:
    """The error for when no file gave a job."""
    if listener.warnings:
        others = len(listener.warnings) - 1
        more = f" (and {others} more flaws)" if others else ""
        return MemwatchError(listener.warnings[0] + more)
    named = f"{paths[0]} and {len(paths) - 1} more" if len(paths) > 1 else paths[0]
    return MemwatchError(f"{named}: the input holds no events or ads of any job")


def _survey(paths: Sequence[str], listener: Listener) -> Iterator[Input]:
    seen = set()
    for path, is_named in _files(paths, listener):
        try:
            status = os.fstat(streams.standard_input()) if path == "-" else os.stat(path)
            if (identity := (status.st_dev, status.st_ino)) in seen:
                continue
            seen.add(identity)
            is_plain = stat.S_ISREG(status.st_mode)
            if (is_plain or is_named) and (file := _examine(path, is_named, is_plain, listener)):
                listener.expect(status.st_size if is_plain else 0)
                yield file
        except OSError as error:
            listener.warn(f"{path}: {error.strerror}")
        except MemwatchError as error:
            listener.warn(f"{path}: {error}")


def _files(paths: Sequence[str], listener: Listener) -> Iterator[tuple[str, bool]]:
    """Each path, and whether the user named it rather than its folder."""

    def warn(error: OSError) -> None:
        listener.warn(f"{error.filename}: {error.strerror}")

    for path in paths:
        if path == "-" or not os.path.isdir(path):
            yield path, True
            continue
        for folder, subfolders, names in os.walk(path, onerror=warn):
            subfolders.sort()
            kept = (name for name in sorted(names) if not _unrotated(name).endswith(_PASSED_BY))
            yield from ((os.path.join(folder, name), False) for name in kept)


def _examine(path: str, is_named: bool, is_plain: bool, listener: Listener) -> Input | None:
    """None for an empty file, and for a folder's other files, such as its jobs' output."""
    chunks: Callable[[], Iterable[str]] = functools.partial(streams.chunks, path, listener.advance)
    if is_plain and path != "-":
        with contextlib.closing(streams.chunks(path, lambda _: None)) as stream:
            head = next(stream, "")
    else:  # A pipe can be read only once.
        rest = iter(chunks())
        head = next(rest, "")
        chunks = functools.partial(itertools.chain, [head], rest)
    if _EVENT.search(head):
        times = (at for _, job, at, _ in events.read([head], lambda _: None) if job)
        return Input(path, is_named, True, next(times, math.inf), chunks)
    if _AD.search(head):
        return Input(path, is_named, False, math.inf, chunks)
    if _NOTHING.fullmatch(head) and len(head) < streams.CHUNK:
        return None
    if is_named or _LOOKS_LIKE_OURS.search(_unrotated(path)):
        raise MemwatchError("not a job event log or a history: no job's events or ads begin it")
    return None


def _in_order(files: list[Input]) -> list[Input]:
    """From old to new, with the parts of a rotated log together."""
    begins_at: dict[str, float] = {}
    for file in files:
        begins_at[file.family] = min(file.begins_at, begins_at.get(file.family, math.inf))

    def place(file: Input) -> tuple[float, str, float, int]:
        # Two parts may begin in one second. The higher number is the older.
        suffix = re.match(r"\.(?:([0-9]{1,9})\b|old)", file.path[len(file.family) :])
        age = int(suffix[1] or 1) if suffix else 0
        return begins_at[file.family], file.family, file.begins_at, -age

    return sorted(files, key=place)
