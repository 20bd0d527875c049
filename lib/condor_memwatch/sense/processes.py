"""The process table, read straight from /proc. psutil would cost too much on a full node."""

from __future__ import annotations

import os
from typing import NamedTuple

from .kernel import PAGE_KIB, Kernel, field

TICKS_PER_S = os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    pid: int
    name: bytes
    parent: int
    session: int
    started_ticks: int
    cpu_ticks: int  # its own, and those of the children that it has reaped
    faults: int
    resident_kib: int


def read(kernel: Kernel, pid: int) -> Process | None:
    """None for a process that has gone."""
    try:
        head, _, tail = kernel.read(f"/proc/{pid}/stat").rpartition(b") ")
        stat = tail.split(b" ", 22)
        return Process(
            pid,
            head.partition(b"(")[2],
            int(stat[1]),
            int(stat[3]),
            int(stat[19]),
            int(stat[11]) + int(stat[12]) + int(stat[13]) + int(stat[14]),
            int(stat[7]) + int(stat[9]),
            int(stat[21]) * PAGE_KIB,
        )
    except (OSError, ValueError, IndexError):
        return None


def held_kib(kernel: Kernel, pid: int) -> int:
    """Resident anonymous and shared memory."""
    try:
        status = kernel.read(f"/proc/{pid}/status")
    except OSError:
        return 0
    return (field(status, b"RssAnon:") or 0) + (field(status, b"RssShmem:") or 0)


def real_uid(kernel: Kernel, pid: int) -> int | None:
    text = kernel.load(f"/proc/{pid}/status")[0] or b""
    uid = text.partition(b"\nUid:\t")[2].partition(b"\t")[0]
    return int(uid) if uid.isdigit() else None


def ancestors(kernel: Kernel, pid: int) -> frozenset[int]:
    found: set[int] = set()
    while (process := read(kernel, pid)) and process.parent not in found:
        found.add(pid := process.parent)
    return frozenset(found)


def mount_namespace(kernel: Kernel, pid: int) -> bytes | None:
    """The number of its first mount, which no other namespace has. Any user may read that."""
    try:
        with open(f"{kernel.root}/proc/{pid}/mountinfo", "rb", buffering=0) as mounts:
            return mounts.read(32).partition(b" ")[0] or None
    except OSError:
        return None


def listing(kernel: Kernel) -> dict[int, int]:
    """Every pid, with an inode number that changes when the pid is reused."""
    with os.scandir(kernel.root + "/proc") as entries:
        return {int(entry.name): entry.inode() for entry in entries if entry.name.isdigit()}


def uptime_s(kernel: Kernel) -> float | None:
    try:
        return float(kernel.read("/proc/uptime").split()[0])
    except (OSError, ValueError, IndexError):
        return None
