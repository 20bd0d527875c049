"""The largest users of memory among some processes, for people to read."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import NamedTuple

import psutil

from . import processes
from .kernel import Kernel


class Consumer(NamedTuple):
    name: str
    pid: int
    user: str | None
    memory_mib: int


def largest(kernel: Kernel, pids: Iterable[int], count: int) -> list[Consumer]:
    psutil.PROCFS_PATH = kernel.root + "/proc"
    sizes = sorted(((processes.held_kib(kernel, pid) // 1024, pid) for pid in pids), reverse=True)
    consumers = []
    for mib, pid in sizes[:count]:
        with contextlib.suppress(psutil.Error, OSError, RuntimeError, ValueError, IndexError):
            process = psutil.Process(pid)
            consumers.append(Consumer(process.name(), pid, process.username(), mib))
    return [consumer for consumer in consumers if consumer.memory_mib]
