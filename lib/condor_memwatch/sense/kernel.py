"""Reads kernel files under a root, and keeps a note of those that fail."""

from __future__ import annotations

import errno
import os

PAGE_KIB = os.sysconf("SC_PAGE_SIZE") // 1024


class Kernel:
    def __init__(self, root: str = "/") -> None:
        self.root = root.rstrip("/")
        self.faults: dict[str, str] = {}  # by path: files that should work, and do not
        self.absences: dict[str, str] = {}  # by path: files that many kernels lack

    def read(self, path: str) -> bytes:
        # Thrice as fast as open(), which matters across thousands of processes.
        descriptor = os.open(self.root + path, os.O_RDONLY)
        try:
            text = b""
            while chunk := os.read(descriptor, 16384):
                text += chunk
            return text
        finally:
            os.close(descriptor)

    def require(self, path: str, optional: bool = False) -> bytes | None:
        """The file, or None and a note. It starts with a newline, like each later line."""
        try:
            return b"\n" + self.read(path)
        except OSError as error:
            absent = optional and error.errno in (errno.ENOENT, errno.EOPNOTSUPP)
            (self.absences if absent else self.faults)[path] = f"{path}: {error.strerror}"
            return None

    def garbled(self, path: str) -> None:
        self.faults.setdefault(path, f"{path}: cut short or garbled")


def field(text: bytes, name: bytes) -> int | None:
    """The count on the whole line that starts with `name`, which has its separator."""
    start = text.find(b"\n" + name)
    if start < 0:
        return None
    end = text.find(b"\n", start + 1)
    digits = text[start + 1 + len(name) : end].removesuffix(b"kB").strip()
    return int(digits) if end > 0 and digits.isdigit() and len(digits) <= 20 else None
