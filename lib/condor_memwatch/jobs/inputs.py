"""The files that a user names: what each holds, and the order to read them in."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..condor import archives, events, packing, streams
from ..condor.streams import Listener
from ..errors import MemwatchError

_EVENT = re.compile(r'(?:^|\0)[0-9]{3} \(-?[0-9]+\.-?[0-9]+\.|"EventTypeNumber"', re.MULTILINE)
_AD = re.compile(
    r'(?:^|\0)(?:(?:ClusterId|ProcId|JobStatus) = [0-9]|Iwd = ")|"ClusterId" ?:',
    re.MULTILINE | re.IGNORECASE,
)
# These tell an ad without its number from other text, but a submit file may have them too.
_PART_OF_AN_AD = re.compile(r'(?m)^(?:RequestMemory|MemoryUsage) = |"(?:RequestMemory|Owner)" ?:')
_USE_LONG = "save them with -long or -json"
_NO_JOBS = (
    "no job's events or ads begin it; condor_history and condor_q write ads with -long or -json"
)
_FORMS_NOT_READ = {
    re.compile(r'<a n="(?:ClusterId|JobStatus)">'): f"ads in XML are not read; {_USE_LONG}",
    re.compile(r"(?m)(?:^[ \t]+|[;\[] *)(?:ClusterId|JobStatus) = [0-9]+ *(?:;|\s*\])"): (
        f"ads in the new ClassAd syntax are not read; {_USE_LONG}"
    ),
    re.compile(r"(?m)^ *(?:ID +OWNER +SUBMITTED|OWNER +BATCH_NAME +SUBMITTED) "): (
        f"a table of jobs lacks their memory; {_USE_LONG}"
    ),
}
_EPOCH = re.compile(r'(?m)^EpochWriteDate = |"EpochWriteDate" ?:')
_NOTHING = re.compile(r"[\s\[\]]*")
_ROTATION = re.compile(
    rf"(?:\.(?:[0-9]+|old|[0-9]{{8}}T[0-9]{{6}})|-[0-9]{{8}})?(?:\.(?:{packing.SUFFIXES}))?$"
)
_LOOKS_LIKE_OURS = re.compile(r"(?:\.log|EventLog|[./]history)$")
# These are DAGMan's own events, a second copy of the history's ads, and the daemons' state.
_PASSED_BY = (".dagman.log", "epoch_history", "job_queue.log", "Accountantnew.log")


class Input(NamedTuple):
    path: str
    is_named: bool  # The user named it, and not its folder or its archive.
    is_log: bool  # Otherwise it has ads.
    begins_at: float
    written_at: float | None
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
    with contextlib.ExitStack() as copies:
        for file in _in_order(list(_survey(paths, listener, copies))):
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


def _survey(
    paths: Sequence[str], listener: Listener, copies: contextlib.ExitStack
) -> Iterator[Input]:
    seen = set()
    for path, is_named in _files(paths, listener):
        with listener.reading(path), packing.failures(*archives.DAMAGE):
            status = os.fstat(streams.standard_input()) if path == "-" else os.stat(path)
            if (identity := (status.st_dev, status.st_ino)) in seen:
                continue
            seen.add(identity)
            is_plain = stat.S_ISREG(status.st_mode)
            if is_plain and path != "-" and archives.is_archive(path):
                folder = copies.enter_context(tempfile.TemporaryDirectory(prefix="memwatch-"))
                yield from _members(path, folder, listener)
            elif (is_plain or is_named) and (
                file := _examine(path, path, is_named, status, listener)
            ):
                yield file


def _members(archive: str, folder: str, listener: Listener) -> Iterator[Input]:
    """An archive is read as a folder. Its logs are copied out, to be read in their own order."""
    for number, (name, written_at, content) in enumerate(archives.members(archive)):
        if _unrotated(name).endswith(_PASSED_BY):
            continue
        path, copy = os.path.join(archive, name.lstrip("/")), os.path.join(folder, str(number))
        file = None
        with open(copy, "wb") as target:
            # Its start tells whether the rest is needed. A block of bzip2 can be this long.
            target.write(content.read(1 << 20))
            target.flush()
            with listener.reading(path):
                file = _examine(path, copy, False, os.stat(copy), listener)
            if file:
                shutil.copyfileobj(content, target)
        if file:
            yield file._replace(written_at=written_at)
        else:
            os.unlink(copy)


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


def _examine(
    path: str, source: str, is_named: bool, status: os.stat_result, listener: Listener
) -> Input | None:
    """What the file is. None if it is empty, or one of a folder's others, such as jobs' output."""
    is_plain = stat.S_ISREG(status.st_mode)
    chunks: Callable[[], Iterable[str]] = functools.partial(
        streams.chunks, source, listener.advance
    )
    if is_plain and source != "-":
        with contextlib.closing(streams.chunks(source, lambda _: None)) as stream:
            head = _head(stream)
    else:  # A pipe can be read only once.
        rest = iter(chunks())
        head = _head(rest)
        chunks = functools.partial(itertools.chain, [head], rest)
    is_log = _is_log(head, is_expected=is_named or bool(_LOOKS_LIKE_OURS.search(_unrotated(path))))
    if is_log is None:
        return None
    listener.expect(status.st_size if is_plain else 0)
    written_at = status.st_mtime if is_plain else None
    begins_at = math.inf
    if is_log:
        found = events.read([head], lambda _: None, written_at)
        begins_at = next((at for _, job, at, _ in found if job), math.inf)
    return Input(path, is_named, is_log, begins_at, written_at, chunks)


def _head(chunks: Iterator[str]) -> str:
    """A hole of zero bytes shortens the chunk that it is in."""
    head = next(chunks, "")
    return head + next(chunks, "") if "\0" in head else head


def _is_log(head: str, is_expected: bool) -> bool | None:
    """True for events, False for ads, and None for a file that is no loss."""
    if head.startswith("PK\3\4") or "\0ustar" in head[:300]:
        raise MemwatchError("an archive is read only as a file of its own; name it, or unpack it")
    if _EVENT.search(head):
        return True
    if _EPOCH.search(head):
        raise MemwatchError(
            "an epoch history does not say how its jobs ended; "
            "use condor_history -long without -epochs"
        )
    if _AD.search(head) or (is_expected and _PART_OF_AN_AD.search(head)):
        return False
    for form, refusal in _FORMS_NOT_READ.items():
        if form.search(head):
            raise MemwatchError(refusal)
    if is_expected and not (_NOTHING.fullmatch(head) and len(head) < streams.CHUNK):
        cause = _NO_JOBS if streams.is_utf_8(head) else streams.NOT_UTF_8
        raise MemwatchError(f"not a job event log or a history: {cause}")
    return None


def _in_order(files: list[Input]) -> list[Input]:
    """The inputs from old to new, with the parts of a rotated log together."""
    begins_at: dict[str, float] = {}
    for file in files:
        begins_at[file.family] = min(file.begins_at, begins_at.get(file.family, math.inf))

    def place(file: Input) -> tuple[float, str, float, int]:
        # Two parts may begin in one second. The higher number is the older.
        suffix = re.match(r"\.(?:([0-9]{1,9})\b|old)", file.path[len(file.family) :])
        age = int(suffix[1] or 1) if suffix else 0
        return begins_at[file.family], file.family, file.begins_at, -age

    return sorted(files, key=place)
