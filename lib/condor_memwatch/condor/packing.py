"""Compressed files, in the formats that every Python can unpack."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from ..errors import MemwatchError

SUFFIXES = "gz|bz2|xz|lzma|zst|lz4|lz|Z|7z"

# Each format is known by its first bytes.
_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"]\0\0": lzma.open,
}
_UNPACKED_BY = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"LZIP": "lzip",
    b"\x1f\x9d": "uncompress",
    b"7z\xbc\xaf": "7z",
    b"Rar!": "unrar",
}
_FAILURES = (OSError, EOFError, lzma.LZMAError, zlib.error)


@contextlib.contextmanager
def failures(*other_damage: type[Exception]) -> Iterator[None]:
    failing: tuple[type[Exception], ...] = (*_FAILURES, *other_damage)
    try:
        yield
    except failing as error:
        cause = getattr(error, "strerror", None)  # An OSError of gzip or bz2 has none.
        raise MemwatchError(cause or f"the compressed file is damaged: {error}") from None


def unpacked(file: io.BufferedReader) -> Any:
    head = file.peek(8)
    for magic, tool in _UNPACKED_BY.items():
        if head.startswith(magic):
            raise MemwatchError(f"this form of compression is not read; unpack it with {tool}")
    for magic, opener in _OPENERS.items():
        if head.startswith(magic):
            return opener(file)
    return file
