"""A file's text, a chunk or a record at a time. It may be plain, compressed or standard input."""

from __future__ import annotations

import contextlib
import io
import os
import re
import sys
from collections.abc import Callable, Generator, Iterable, Iterator

from ..errors import MemwatchError
from . import packing

CHUNK = 1 << 16
LONGEST_RECORD = 1 << 20
_LONGEST_HOLE = 64 << 20
_HOLE = re.compile("\0+")
_WARNINGS_A_FILE = 10
NOT_UTF_8 = "it is not UTF-8 text; save it as that, or convert it with iconv"


class Listener:
    """Hears of what could not be read, and of how far the reading has come."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    @contextlib.contextmanager
    def reading(self, path: str) -> Iterator[Callable[[str], None]]:
        """Gives a `warn` for one file's countless flaws. A file that fails is named, and left."""
        flaws, last = 0, 0

        def warn(message: str) -> None:
            nonlocal flaws, last
            flaws += 1
            if flaws <= _WARNINGS_A_FILE + 1:
                last = len(self.warnings)
                self.warn(f"{path}: {message}")
            else:
                self.warnings[last] = f"{path}: and {flaws - _WARNINGS_A_FILE} more flaws"

        try:
            yield warn
        except MemwatchError as error:
            self.warn(f"{path}: {error}")

    def expect(self, size: int) -> None:
        """So many more bytes are to be read."""

    def advance(self, size: int) -> None:
        """So many more bytes have been read."""


def standard_input() -> int:
    """If that was closed, descriptor 0 is by now some file or pipe of our own."""
    if sys.__stdin__ is None:
        raise MemwatchError("standard input is closed")
    return 0


def chunks(path: str, advance: Callable[[int], None]) -> Generator[str, None, None]:
    """The path `-` is standard input. A run of zero bytes comes as a single one."""
    with packing.failures(), open(os.dup(standard_input()) if path == "-" else path, "rb") as file:
        text = io.TextIOWrapper(packing.unpacked(file), encoding="utf-8-sig", errors="replace")
        done = zeros = 0
        while chunk := text.read(CHUNK):
            before, done = done, file.tell() if file.seekable() else done + len(chunk)
            advance(done - before)
            if "\0" in chunk:
                chunk = _HOLE.sub("\0", chunk)
            if chunk != "\0":
                yield f"\0{chunk}" if zeros else chunk
                zeros = 0
            elif (zeros := zeros + CHUNK) > _LONGEST_HOLE:
                raise MemwatchError(f"over {_LONGEST_HOLE >> 20} MiB in a row are zero bytes")
        if zeros:
            yield "\0"


def is_utf_8(text: str) -> bool:
    """Whether the text was. UTF-16 decodes without an error, but has a zero for every letter."""
    return "\ufffd" not in text and text.count("\0") <= 2


def split(
    chunks: Iterable[str], boundary: re.Pattern[str], warn: Callable[[str], None]
) -> Iterator[tuple[int, str, bool]]:
    """Each record's first line number, its text, and whether it may be cut short.

    `boundary` must match one newline, and only look at what follows it. A crash can leave a hole
    of zero bytes in a file. That ends a record as the file's end does.
    """
    line, rest = 1, ""
    for chunk in chunks:
        for number, piece in enumerate(chunk.split("\0")):
            if number and (rest or line == 1):
                yield line, rest, True
                line, rest = line + rest.count("\n"), ""
                warn(f"line {line}: skipped a hole of zero bytes")
            *whole, rest = boundary.split(rest + piece)
            for text in whole:
                if len(text) > LONGEST_RECORD:
                    raise too_long(line)
                yield line, text, False
                line += text.count("\n") + 1
            if len(rest) > LONGEST_RECORD:
                raise too_long(line)
    yield line, rest, True


def too_long(line: int) -> MemwatchError:
    return MemwatchError(f"line {line}: a record is over the limit of {LONGEST_RECORD >> 20} MiB")
