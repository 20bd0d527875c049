"""The files in a tar or zip archive."""

from __future__ import annotations

import tarfile
import time
import zipfile
from collections.abc import Iterator
from typing import IO

from ..errors import MemwatchError
from .packing import unpacked

DAMAGE = (tarfile.TarError, zipfile.BadZipFile)
_ZIP = b"PK\3\4"
_TAR, _TAR_AT = b"ustar", 257


def is_archive(path: str) -> bool:
    with open(path, "rb") as file:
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
