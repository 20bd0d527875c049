"""A startd that is bound to some NUMA nodes passes that on to its jobs, which can use no others."""

from __future__ import annotations

import collections
import contextlib
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from .host import Contents
from .kernel import Kernel, Reader

_FOLDER = "/sys/devices/system/node"
_SIZES = (b"MemTotal", b"MemFree", b"Active(file)", b"Inactive(file)", b"SReclaimable")
_ROW = re.compile(rb"(?m)^Node \d+ (\S+): *(\d{1,20})(?: kB)?(?=\n)")


class Sizes(NamedTuple):
    total_kib: int
    free_kib: int
    cache_kib: int
    contents: Contents


def bound_nodes(kernel: Kernel, pid: int | str) -> list[int]:
    """The nodes that a cpuset or `numactl --membind` allows. Empty if that is all of them.

    Any user can see a process's cpuset, but only its own user and root can see a --membind.
    """

    def listed(path: str, before: bytes = b"^") -> set[int]:
        return _numbers(kernel.read_or_empty(path), before)

    everything = listed(f"{_FOLDER}/has_memory") or listed(f"{_FOLDER}/online")
    if len(everything) < 2:
        return []
    allowed = everything & (listed(f"/proc/{pid}/status", b"Mems_allowed_list:\t") or everything)
    # Each line of numa_maps has the policy, and the kernel would be slow to make the other lines.
    with contextlib.suppress(OSError), open(f"{kernel.root}/proc/{pid}/numa_maps", "rb", 0) as maps:
        first = os.read(maps.fileno(), 256).partition(b"\n")[0]
        allowed &= _numbers(first, rb" bind(?:=[a-z|]+)?:") or allowed
    return [] if allowed == everything else sorted(allowed)


def _numbers(text: bytes, before: bytes) -> set[int]:
    """Reads a list such as 0-3,8."""
    match = re.search(before + rb"([\d,-]+)", text)
    ranges = re.findall(rb"(\d{1,4})(?:-(\d{1,4}))?", match[1] if match else b"")
    return {n for first, last in ranges for n in range(int(first), int(last or first) + 1)}


def read_sizes(reader: Reader, nodes: Sequence[int], huge_page_kib: int) -> Sizes | None:
    """Those of these nodes together."""
    if not nodes:
        return None
    sums: collections.Counter[bytes] = collections.Counter()
    for node in nodes:
        path = f"{_FOLDER}/node{node}/meminfo"
        text = reader.required(path)
        if text is None:
            return None
        rows = {name: int(figure) for name, figure in _ROW.findall(text)}
        if not rows.keys() >= set(_SIZES):
            reader.note_garbled(path)
            return None
        sums.update(rows)
    total_kib, free_kib, *caches_kib = (sums[name] for name in _SIZES)
    huge_kib = sums[b"HugePages_Total"] * huge_page_kib
    contents = Contents(sums.get(b"AnonPages"), sums[b"Shmem"], huge_kib)
    return Sizes(total_kib, free_kib, sum(caches_kib), contents)
