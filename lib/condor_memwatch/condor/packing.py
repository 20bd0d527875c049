"""Compressed files and archives, in the formats that every Python can unpack."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import io
import lzma
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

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
_ZIP = b"PK\3\4"
_TAR, _TAR_AT = b"ustar", 257
_DAMAGE = (
    gzip.BadGzipFile,
    lzma.LZMAError,
    zlib.error,
    tarfile.TarError,
    zipfile.BadZipFile,
    EOFError,
)


@contextlib.contextmanager
def failures() -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        cause = getattr(error, "strerror", None)  # bz2 tells of damage by an OSError without one.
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


def is_archive(path: str) -> bool:
    with failures(), open(path, "rb") as file:
        head: bytes = unpacked(file).read(_TAR_AT + len(_TAR))
    return head.startswith(_ZIP) or head[_TAR_AT:] == _TAR


def members(path: str) -> Iterator[tuple[str, float, IO[bytes]]]:
    """The name, time and content of each plain file in a zip or tar archive."""
    with open(path, "rb") as file:
        if file.peek(4).startswith(_ZIP):
            yield from _zip_members(file)
            return
        with tarfile.open(fileobj=unpacked(file), mode="r|") as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    yield member.name, member.mtime, content


def _zip_members(file: IO[bytes]) -> Iterator[tuple[str, float, IO[bytes]]]:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            try:
                content = archive.open(member)
            except RuntimeError as error:  # It has a password, or an unknown compression.
                raise MemwatchError(f"{member.filename} cannot be unpacked: {error}") from None
            yield member.filename, time.mktime((*member.date_time, 0, 0, -1)), content
