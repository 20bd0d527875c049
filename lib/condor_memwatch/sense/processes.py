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


def listing(kernel: Kernel) -> dict[int, int]:
    """Every pid, with an inode number that changes when the pid is reused."""
    with os.scandir(kernel.root + "/proc") as entries:
        return {int(entry.name): entry.inode() for entry in entries if entry.name.isdigit()}


def uptime_s(kernel: Kernel) -> float | None:
    try:
        return float(kernel.read("/proc/uptime").split()[0])
    except (OSError, ValueError, IndexError):
        return None
