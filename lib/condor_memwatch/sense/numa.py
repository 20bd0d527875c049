"""A startd that is bound to some NUMA nodes passes that on to its jobs, which can use no others."""

from __future__ import annotations

import contextlib
import os
import re
from typing import NamedTuple

from .kernel import Fault, Faults, Kernel
from .meminfo import Meminfo

_FOLDER = "/sys/devices/system/node"
_SIZES = (b"MemTotal", b"MemFree", b"Active(file)", b"Inactive(file)", b"SReclaimable")
_ROW = re.compile(rb"\nNode \d+ (\S+): *(\d{1,20}) kB(?=\n)")


class Bound(NamedTuple):
    total_kib: int
    free_kib: int
    cache_kib: int

    def available_kib(self, host: Meminfo) -> int:
        """What is free or cached, less these nodes' share of what the kernel keeps back."""
        kept_kib = max((host.cache_adjusted_kib or 0) - (host.available_kib or 0), 0)
        share = self.total_kib / (host.total_kib or self.total_kib)
        return max(self.free_kib + self.cache_kib - int(share * kept_kib), 0)


def bound_nodes(kernel: Kernel) -> list[int]:
    """The nodes that a cpuset or `numactl --membind` allows us. Empty if that is all of them."""

    def listed(path: str, before: bytes = b"\n") -> set[int]:
        return _numbers(kernel.load(path)[0] or b"", before)

    everything = listed(f"{_FOLDER}/has_memory") or listed(f"{_FOLDER}/online")
    if len(everything) < 2:
        return []
    allowed = everything & (listed("/proc/self/status", b"\nMems_allowed_list:\t") or everything)
    # Each line of numa_maps has the policy, and making the others would be slow.
    with contextlib.suppress(OSError), open(f"{kernel.root}/proc/self/numa_maps", "rb", 0) as maps:
        first = os.read(maps.fileno(), 256).partition(b"\n")[0]
        allowed &= _numbers(first, rb" bind(?:=[a-z|]+)?:") or allowed
    return [] if allowed == everything else sorted(allowed)


def _numbers(text: bytes, before: bytes) -> set[int]:
    """From a list such as 0-3,8."""
    match = re.search(before + rb"([\d,-]+)", text)
    ranges = re.findall(rb"(\d{1,4})(?:-(\d{1,4}))?", match[1] if match else b"")
    return {n for first, last in ranges for n in range(int(first), int(last or first) + 1)}


def measure(kernel: Kernel, nodes: list[int]) -> tuple[Bound | None, Faults]:
    total_kib = free_kib = cache_kib = 0
    for node in nodes:
        path = f"{_FOLDER}/node{node}/meminfo"
        text, faults = kernel.load(path)
        rows = dict(_ROW.findall(text or b""))
        if not rows.keys() >= set(_SIZES):
            return None, faults or (Fault(path),)
        total, free, *caches = (int(rows[name]) for name in _SIZES)
        total_kib, free_kib, cache_kib = total_kib + total, free_kib + free, cache_kib + sum(caches)
    return Bound(total_kib, free_kib, cache_kib) if nodes else None, ()
