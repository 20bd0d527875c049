"""A file's text, a chunk at a time, whether it is plain, compressed or standard input."""

from __future__ import annotations

import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Callable, Generator, Iterator

from ..errors import MemwatchError

CHUNK = 1 << 16
_GZIP_MAGIC = b"\x1f\x8b"
_WARNINGS_A_FILE = 10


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


def chunks(path: str, advance: Callable[[int], None]) -> Generator[str, None, None]:
    """The path `-` is standard input."""
    try:
        with open(os.dup(0) if path == "-" else path, "rb") as file:
            is_packed = file.peek(2).startswith(_GZIP_MAGIC)
            unpacked = gzip.GzipFile(fileobj=file) if is_packed else file
            text = io.TextIOWrapper(unpacked, encoding="utf-8-sig", errors="replace")
            done = 0
            while chunk := text.read(CHUNK):
                before, done = done, file.tell() if file.seekable() else done + len(chunk)
                advance(done - before)
                yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise MemwatchError(f"the compressed file is damaged: {error}") from None
    except OSError as error:
        raise MemwatchError(error.strerror) from None
