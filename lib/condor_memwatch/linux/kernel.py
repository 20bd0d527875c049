"""Reads the kernel's files under a root, and notes what was wrong with those that fail."""

from __future__ import annotations

import errno
import os
import time
from typing import NamedTuple

PAGE_KIB = os.sysconf("SC_PAGE_SIZE") // 1024
# A kernel that was booted without psi=1 has the pressure files, but gives the second error.
_ABSENT = (errno.ENOENT, errno.EOPNOTSUPP)
# A read ends after this many chunks. That is 16 MiB of a file that comes a page at a time.
_CHUNK, _MOST_CHUNKS = 16384, 4096


class Kernel:
    def __init__(self, root: str = "/") -> None:
        self.root = root.rstrip("/")

    def read(self, path: str) -> bytes:
        # This is three times as fast as open(), which matters across thousands of processes.
        descriptor = os.open(self.root + path, os.O_RDONLY)
        try:
            chunks: list[bytes] = []
            while chunk := os.read(descriptor, _CHUNK):
                chunks.append(chunk)
                if len(chunks) > _MOST_CHUNKS:
                    raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
            return b"".join(chunks)
        finally:
            os.close(descriptor)

    def read_or_empty(self, path: str) -> bytes:
        """Reads a file of a process or a job, which may be gone at any moment."""
        try:
            return self.read(path)
        except OSError:
            return b""

    def uptime_s(self) -> float:
        """Now, by the clock of processes' start times. Under lxcfs, /proc/uptime is another."""
        return time.clock_gettime(time.CLOCK_BOOTTIME)


class Fault(NamedTuple):
    path: str
    cause: str
    is_absence: bool = False  # Many kernels lack this file, so nothing is broken.

    @property
    def message(self) -> str:
        return f"{self.path}: {self.cause}"


class Reader:
    """Reads the files of one reading, and collects their faults. A file that fails gives None."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.faults: list[Fault] = []

    def required(self, path: str) -> bytes | None:
        try:
            return self.kernel.read(path)
        except OSError as error:
            self.faults.append(Fault(path, str(error.strerror)))
            return None

    def optional(self, path: str, if_absent: bytes | None = None) -> bytes | None:
        """Reads a file that may be absent. That is noted, unless the caller says what it means."""
        try:
            return self.kernel.read(path)
        except OSError as error:
            is_absence = error.errno in _ABSENT
            if is_absence and if_absent is not None:
                return if_absent
            self.faults.append(Fault(path, str(error.strerror), is_absence))
            return None

    def note_garbled(self, path: str) -> None:
        self.faults.append(Fault(path, "cut short or garbled"))


def field(text: bytes, name: bytes) -> int | None:
    """The number on the line that starts with `name`, or None if that line is not whole.

    `name` includes the colon or space that follows it.
    """
    rest = (b"\n" + text).partition(b"\n" + name)[2]
    value, newline, _ = rest.partition(b"\n")
    digits = value.removesuffix(b"kB").strip()
    return int(digits) if newline and digits.isdigit() and len(digits) <= 20 else None


def counter(text: bytes, name: bytes) -> int:
    """The same, for a figure that counts as 0 where the kernel does not give it."""
    found = field(text, name)
    return 0 if found is None else found


class Use(NamedTuple):
    """What a process or a cgroup holds that the kernel cannot drop, as it can drop cache."""

    resident_kib: int = 0
    shared_kib: int = 0  # This is part of the first.
    swap_kib: int = 0
