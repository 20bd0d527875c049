"""The process table, read straight from /proc, since the hook has only the standard library."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from .kernel import PAGE_KIB, Kernel, Use, counter

TICKS_PER_S = os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    pid: int
    name: bytes
    parent: int
    session: int
    started_ticks: int
    cpu_ticks: int  # Its own, and those of the children that it has reaped.
    faults: int
    resident_kib: int


class Outsider(NamedTuple):
    """A process that belongs to no job."""

    name: str
    pid: int
    memory_mib: int


def read(kernel: Kernel, pid: int) -> Process | None:
    """The process, or None if it has gone."""
    head, _, tail = kernel.read_or_empty(f"/proc/{pid}/stat").rpartition(b") ")
    stat = tail.split(b" ", 22)  # Index 0 is the state, which proc_pid_stat(5) calls field 3.
    try:
        return Process(
            pid=pid,
            name=head.partition(b"(")[2],
            parent=int(stat[1]),
            session=int(stat[3]),
            started_ticks=int(stat[19]),
            cpu_ticks=sum(map(int, stat[11:15])),
            faults=int(stat[7]) + int(stat[9]),
            resident_kib=int(stat[21]) * PAGE_KIB,
        )
    except (ValueError, IndexError):
        return None


def read_use(kernel: Kernel, pid: int) -> Use:
    status = kernel.read_or_empty(f"/proc/{pid}/status")
    anon, shared, swap = (counter(status, name) for name in (b"RssAnon:", b"RssShmem:", b"VmSwap:"))
    return Use(anon + shared, shared, swap)


def are_hidden(kernel: Kernel) -> bool:
    """Whether /proc keeps some users from seeing others' processes, though we may be exempt."""
    mounts = kernel.read_or_empty("/proc/self/mountinfo")
    return bool(re.search(rb"(?m)^(?:\S+ ){4}/proc .*\bhidepid=(?!0|off)", mounts))


def largest(kernel: Kernel, pids: Iterable[int], count: int) -> list[Outsider]:
    """Those that use most, largest first."""
    sizes = [(read_use(kernel, pid).resident_kib // 1024, pid) for pid in pids]
    sizes.sort(reverse=True)
    return [
        Outsider(os.fsdecode(process.name), pid, mib)
        for mib, pid in sizes[:count]
        if mib and (process := read(kernel, pid))
    ]


def real_uid(kernel: Kernel, pid: int | str) -> int | None:
    status = kernel.read_or_empty(f"/proc/{pid}/status")
    uid = status.partition(b"\nUid:\t")[2].partition(b"\t")[0]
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


def inodes_by_pid(kernel: Kernel) -> dict[int, int]:
    """Every pid, with an inode number that changes when the pid is reused."""
    with os.scandir(kernel.root + "/proc") as entries:
        return {int(entry.name): entry.inode() for entry in entries if entry.name.isdigit()}
