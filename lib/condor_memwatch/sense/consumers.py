"""The largest users of memory among some processes, for people to read."""

from __future__ import annotations

import contextlib
import heapq
import os
import pwd
from collections.abc import Iterable
from typing import NamedTuple

from . import processes
from .kernel import Kernel

_LONGEST_NAME = 15  # the kernel cuts a process's name to this


class Holder(NamedTuple):
    name: str
    pid: int
    memory_mib: int


class Consumer(NamedTuple):
    name: str
    pid: int
    user: str | None
    memory_mib: int


def ranked(kernel: Kernel, pids: Iterable[int], count: int) -> list[Holder]:
    """Those that hold most, largest first."""
    sizes = ((processes.held_kib(kernel, pid) // 1024, pid) for pid in pids)
    return [
        Holder(os.fsdecode(process.name), pid, mib)
        for mib, pid in heapq.nlargest(count, sizes)
        if mib and (process := processes.read(kernel, pid))
    ]


def largest(kernel: Kernel, pids: Iterable[int], count: int) -> list[Consumer]:
    """The same with whole names and users. Looking up a user can block, so the hook does not."""
    consumers = []
    for name, pid, mib in ranked(kernel, pids, count):
        with contextlib.suppress(OSError):  # it has just exited
            consumers.append(Consumer(_whole(name, kernel, pid), pid, _user(kernel, pid), mib))
    return consumers


def _whole(name: str, kernel: Kernel, pid: int) -> str:
    command = os.fsdecode(kernel.read(f"/proc/{pid}/cmdline"))
    program = os.path.basename(command.partition("\0")[0])
    return program if len(name) >= _LONGEST_NAME and program.startswith(name) else name


def _user(kernel: Kernel, pid: int) -> str | None:
    uid = processes.real_uid(kernel, pid)
    try:
        return None if uid is None else pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
