"""/proc/meminfo. psutil would give 0 for a missing field, and raises on some real files."""

from __future__ import annotations

import re
from typing import NamedTuple

from .kernel import PAGE_KIB, Fault, Faults, Kernel, field, noting

PATH = "/proc/meminfo"


class Meminfo(NamedTuple):
    total_kib: int | None = None
    free_kib: int | None = None
    available_kib: int | None = None
    cache_adjusted_kib: int | None = None
    swap_free_kib: int | None = None
    huge_anon_kib: int | None = None
    slab_kib: int | None = None  # the reclaimable part


def measure(kernel: Kernel) -> tuple[Meminfo, Faults]:
    text, faults = kernel.load(PATH)
    if text is None:
        return Meminfo(), faults
    is_whole = text.endswith(b"\n")

    def get(name: bytes) -> int | None:
        nonlocal is_whole
        value = field(text, name)
        if value is None and b"\n" + name in text:
            is_whole = False
        return value

    total, free, swap_free = get(b"MemTotal:") or None, get(b"MemFree:"), get(b"SwapFree:")
    buffers, cached = get(b"Buffers:"), get(b"Cached:")
    shmem, slab = get(b"Shmem:"), get(b"SReclaimable:")
    available, huge_anon = get(b"MemAvailable:"), get(b"AnonHugePages:")
    if total is None or free is None or swap_free is None:
        is_whole = False
    elif swap_free > (get(b"SwapTotal:") or 0) and b"\nSwapTotal:" in text:
        swap_free = 0  # a container's runtime has subtracted its way below zero

    cache_adjusted = None
    if not (free is None or buffers is None or cached is None or shmem is None or slab is None):
        cache_adjusted = max(free + buffers + cached + slab - shmem, 0)
    # A container's runtime can show the host's figure beside the container's total.
    if available is None or (total is not None and available > total):
        lists = (get(b"Active(file):"), get(b"Inactive(file):"))
        if lists == (None, None):
            file_kib = max((buffers or 0) + (cached or 0) - (shmem or 0), 0)
        else:
            file_kib = sum(kib or 0 for kib in lists)
        available = _estimate(kernel, free or 0, file_kib, slab or 0) if is_whole else None
    found = Meminfo(total, free, available, cache_adjusted, swap_free, huge_anon, slab)
    return found, () if is_whole else (Fault(PATH),)


read = noting(measure)


def _estimate(kernel: Kernel, free_kib: int, file_kib: int, slab_kib: int) -> int:
    """Works out MemAvailable as Linux 3.14 did, which introduced it."""
    try:
        marks = re.findall(rb"\n\s+low +(\d+)\n", kernel.read("/proc/zoneinfo"))
    except OSError:
        marks = []
    low_kib = sum(map(int, marks)) * PAGE_KIB
    reclaimable = sum(kib - min(kib // 2, low_kib) for kib in (file_kib, slab_kib))
    return max(free_kib - low_kib + reclaimable, 0)


def glance(kernel: Kernel) -> int | None:
    """MemAvailable alone, as cheaply as it can be had."""
    try:
        return field(kernel.read(PATH), b"MemAvailable:")
    except OSError:
        return None
